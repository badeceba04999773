//! graph-instance beside its floor, and beside kro.

mod fleet;
mod shape;
mod single;
mod stage;
mod unrelated;

pub use fleet::{fleet, growth};
pub use shape::Shape;
pub use single::{chain, collection};
pub use unrelated::unrelated;
