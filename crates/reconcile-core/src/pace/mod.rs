//! When to work: a priority [`Queue`] with per-key [`Backoff`], and a [`LoopGuard`] that slows a
//! controller down when its writes do not stick.
//!
//! ```
//! use reconcile_core::pace::{Priority, Queue};
//!
//! # tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
//! let queue = Queue::default();
//! queue.add("found at start-up", Priority::Background);
//! queue.add("just edited", Priority::Fresh);
//!
//! let work = queue.next().await;
//! assert_eq!(*work.key(), "just edited");
//! work.done();
//! # });
//! ```

mod backoff;
mod budget;
mod guard;
mod lane;
mod limiter;
mod queue;
mod schedule;
mod timer;

pub use backoff::Backoff;
pub use budget::{MemoryBudget, Share};
pub use guard::{Fight, LoopGuard};
pub use lane::Group;
pub use limiter::{Limiter, Permit};
pub use queue::{Priority, Queue, Stats, Work};
pub use timer::Timer;
