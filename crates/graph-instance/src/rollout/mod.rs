//! Which revision each instance runs, and how a new one spreads. No I/O.
//!
//! An instance chooses its revision by itself, from its definition's [`Policy`] and its own
//! [`Marks`]. Under `Progressive`, the replica that leads the definitions admits a few at a time by
//! annotating them. So nothing is counted in memory alone, and shards need not know of each other.

mod policy;
mod progress;
mod settling;

pub use self::{
    policy::{Marks, Policy},
    progress::{Progress, ROLLED_OUT, Stage, Standing},
    settling::unsettled,
};
