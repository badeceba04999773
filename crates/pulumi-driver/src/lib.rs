//! The Pulumi CLI, its event log and the [provider] protocol, typed.
//!
//! ```no_run
//! use pulumi_driver::{Cli, Operation, Options};
//!
//! # async fn example() -> Result<(), pulumi_driver::Error> {
//! let cli = Cli::new("my-project", [("PULUMI_BACKEND_URL".into(), "file://.".into())].into());
//! let stack = cli.stack("dev");
//! let (report, verdict) = stack.run(Operation::Up { plan: None }, &Options::default()).await;
//! println!("{:?}", report.counts);
//! verdict
//! # }
//! ```

mod child;
mod cli;
mod config;
mod error;
pub mod events;
mod interrupt;
mod options;
mod outputs;
pub mod processes;
mod project;
pub mod provider;
mod report;
mod stack;
mod state;
mod supervise;

pub use child::Stop;
pub use cli::Cli;
pub use config::{InlineConfig, Setting};
pub use error::{Error, LockHolder};
pub use options::{Operation, Options};
pub use outputs::Output;
pub use project::{Project, ProjectError, imported_environments};
pub use report::Report;
pub use semver::Version;
pub use stack::Stack;
pub use state::Unsettled;
