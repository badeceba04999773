//! A controller that keeps the laws for its author.
//!
//! Implement [`Reconciler`] with your decisions, and describe the rest with a [`Controller`], which
//! `operator-shell` makes and runs.
//!
//! ```
//! use k8s_openapi::api::core::v1::{ConfigMap, Service};
//! use kube::{ResourceExt, api::ObjectMeta};
//! use reconcile_core::driver::{self, Next, Pass, Reconciler, Stop};
//!
//! /// Gives each Service a copy of the ConfigMap `defaults`.
//! struct Defaults;
//!
//! impl Reconciler for Defaults {
//!     type Kind = Service;
//!     type Status = driver::Status;
//!     type Reason = &'static str;
//!     type State = ();
//!
//!     async fn apply(
//!         &self,
//!         service: Service,
//!         pass: &mut Pass<Self>,
//!     ) -> Result<Next, Stop<&'static str>> {
//!         let defaults: ConfigMap = pass.require("defaults").await?;
//!         let metadata = ObjectMeta { name: Some(service.name_any()), ..Default::default() };
//!         pass.apply(&ConfigMap { metadata, data: defaults.data, ..Default::default() }).await?;
//!         Ok(Next::Done)
//!     }
//! }
//! ```
//!
//! # One pass
//! 1. The object is read from its cache. One that is gone, or in another shard, is forgotten.
//! 2. If it is being deleted, the server confirms that, and [`Reconciler::clean_up`] runs unless
//!    the deletion orphans its dependents. Once that succeeds, the finalizer goes.
//! 3. Otherwise it gets the finalizer and is decoded, and [`Reconciler::apply`] runs. If that
//!    succeeds, the children that it did not apply are pruned.
//! 4. [`Reconciler::report`] turns the outcome into conditions. The status is written if it has
//!    changed, and only then are the pass's [announcements](Context::announce) sent.
//! 5. What the pass read stays watched until a later pass no longer reads it.
//!
//! # Cancellation
//! A pass can be dropped at any `.await`, as when leadership is lost. Its object is queued again,
//! and its [state](Reconciler::State) is lost.

mod children;
mod context;
mod controller;
mod cycle;
mod deletion;
mod external;
mod handle;
mod inputs;
mod kinds;
mod reconciler;
mod references;
mod report;
mod runtime;
mod stop;
mod topics;
mod watches;

pub use context::{Context, Level};
pub use controller::Controller;
pub use external::External;
pub use handle::{Handle, Target};
pub use kinds::{Kinds, Served};
pub use reconciler::{Pass, Reconciler, Status};
pub use references::{Query, Reader, Reference};
pub use runtime::{BoxError, Metrics, Reconcile, Runtime};
pub use stop::{Error, Next, Reason, Stop};
pub use watches::Watches;
