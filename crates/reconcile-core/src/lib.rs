//! The parts of a Kubernetes controller that make it converge and then stop.
//!
//! | Module | What it gives |
//! |---|---|
//! | [`driver`] | A controller that keeps the laws for its author. It stands on all the rest |
//! | [`object`] | Objects of any kind, typed or not, and requests for them |
//! | [`watch`] | Compact caches that read their own writes |
//! | [`apply`] | Server-side apply that sends nothing when nothing would change |
//! | [`prune`] | Deleting only what we provably applied, and ordered teardown |
//! | [`status`] | Stable conditions, bounded lists, and no write when nothing changed |
//! | [`events`] | Events that are counted in place when they repeat |
//! | [`external`] | The lifecycle of things outside the cluster, with no blind create or delete |
//! | [`finalize`] | Finalizers that survive conflicts and terminating namespaces |
//! | [`pace`] | A priority queue, backoff, and a guard against write loops |
//! | [`fingerprint`] | Stable digests of named inputs, and names made from them |
//! | [`history`] | Retention by count and age |
//!
//! Each of the rest can be used alone, with a plain [`kube::Client`], and reports what it did as data. Choose
//! a `k8s-openapi` version feature in your binary.

pub mod apply;
pub mod driver;
pub mod events;
pub mod external;
pub mod finalize;
pub mod fingerprint;
pub mod history;
mod json;
mod managed;
pub mod object;
pub mod pace;
pub mod prune;
pub mod status;
pub mod watch;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../ADOPTING.md")]
struct CompiledGuides;
