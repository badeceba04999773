//! The Pulumi CLI and its event log, typed.

mod options;
mod project;

pub use options::Options;
pub use project::{Project, ProjectError};
