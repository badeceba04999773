//! Builds, tests and demonstrates Fixpoint.

fn main() {}
