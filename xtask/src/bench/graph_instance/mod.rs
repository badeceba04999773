//! graph-instance beside its floor, and beside kro.

mod fleet;
mod neighbours;
mod rollout;
mod shape;
mod single;
mod stage;
mod tuning;
mod unrelated;

pub use fleet::{fleet, growth};
pub use neighbours::neighbours;
pub use rollout::rollout;
pub use shape::Shape;
pub use single::{chain, collection};
pub use tuning::tuning;
pub use unrelated::unrelated;
