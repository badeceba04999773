//! Any Pulumi resource as a Kubernetes object, on doplane's manifests.
//!
//! [`api`] holds the kinds, and [`run`] reconciles them. Each kind has a module of its own, and the
//! rest is shared: `binding` picks a package and credentials, `runners` finds the process or pod
//! that runs the provider, `store` keeps what it returned, and `watches` says what to look at again.

pub mod api;
mod binding;
mod children;
mod composite;
mod context;
mod controller;
mod definition;
mod events;
mod fault;
mod flags;
mod lanes;
mod openapi;
mod profile;
mod provider;
mod resource;
mod runners;
mod schemas;
mod secrets;
mod store;
mod timers;
mod typed;
mod values;
mod watches;

pub use controller::{Error, operator, run};
pub use flags::{Flags, NamespaceMode, RunnerMode};
