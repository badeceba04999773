//! Injects the Cloud SQL Auth Proxy into pods, in place of the Cloud SQL Auth Proxy Operator.
//!
//! Every replica keeps a summary of the cluster's pods and their owners (`caches`) and serves the webhooks
//! (`admission`), which put proxies in new pods (`inject`). The leader also rolls workloads, repairs pods that missed
//! injection, and reports (`reconcile`).

mod admission;
pub mod api;
mod caches;
mod control;
mod flags;
mod inject;
mod kind;
mod lineage;
mod member;
mod proxy;
mod reconcile;
mod resources;
mod select;
mod stamp;
mod syntax;
mod takeover;
mod validate;
mod view;

/// Runs `authproxy-controller` with this process's arguments.
pub fn main() -> std::process::ExitCode {
    flags::operator().run(control::control)
}
