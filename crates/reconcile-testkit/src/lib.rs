//! A real Kubernetes control plane for tests, with request counting.
//!
//! [`laws`] checks any controller binary against nine laws, and [`explore`] injects faults into
//! any scenario. A test of your own looks like this:
//!
//! ```no_run
//! use reconcile_testkit::{Cluster, Controller};
//! use serde_json::json;
//!
//! # async fn example() {
//! let cluster = Cluster::shared().await;
//! let user = cluster.admin_user("widgets").await;
//! let mut controller = Controller::start("target/debug/widget-controller", &user, &[]).await;
//!
//! let ns = cluster.namespace("quiet").await;
//! ns.apply(json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}))
//!     .await;
//! ns.wait_for_condition("example.com/v1", "Widget", "w", "Ready", "True").await;
//!
//! let audit = cluster.audit();
//! let mark = audit.settle(&user).await;
//! controller.restart();
//! controller.wait_until_ready().await;
//! audit.settle(&user).await;
//! audit.since(mark).await.by(&user).in_namespace(ns.name()).assert_quiet();
//! # }
//! ```
//!
//! # Panics
//!
//! Like `assert!`, everything outside [`tools`] fails the test by panicking, with the cause.

#![expect(clippy::panic, clippy::missing_panics_doc, reason = "a test fails by panicking")]

mod audit;
mod cluster;
mod control_plane;
mod controller;
pub mod explore;
pub mod laws;
mod metrics;
mod pki;
mod port;
mod process;
mod sandbox;
mod scope;
pub mod tools;
mod user;
mod wait;
mod webhook;

use std::error::Error;
use std::fmt::Display;

pub use audit::{Audit, Mark, Request, Requests};
pub use cluster::{Cluster, Snapshot};
pub use control_plane::Options;
pub use controller::Controller;
pub use metrics::Metrics;
pub use port::Port;
pub use process::Process;
pub use scope::{Scope, condition, crd, parse_yaml};
pub use user::User;
pub use wait::{DEADLINE, eventually, eventually_within};
pub use webhook::Webhook;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// `prefix`, a dash and eight random lower-case letters.
pub fn unique(prefix: &str) -> String {
    let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(8).collect();
    format!("{prefix}-{suffix}")
}

trait OrFail<T> {
    /// Unwraps, or panics with "cannot `action`" and the chain of causes.
    fn or_fail(self, action: impl Display) -> T;
}

impl<T, E: Error> OrFail<T> for Result<T, E> {
    #[track_caller]
    fn or_fail(self, action: impl Display) -> T {
        match self {
            Ok(value) => value,
            Err(error) => {
                let causes = std::iter::successors(Some(&error as &dyn Error), |&e| e.source());
                let causes: Vec<_> = causes.map(ToString::to_string).collect();
                panic!("cannot {action}: {}", causes.join(": "))
            }
        }
    }
}
