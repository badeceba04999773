//! Gets projects from where they are kept.

pub mod git;
