//! What a controller and an agent say to each other: JSON over HTTPS, with a bearer token.
//!
//! | Call | Body | Answer |
//! |---|---|---|
//! | `GET /v1/info` | | [`Info`] |
//! | `PUT /v1/runs/ID` | [`RunRequest`] | [`Run`]; 409 while another is active |
//! | `GET /v1/runs/ID` | | [`Run`]; 404 if unknown |
//! | `GET /v1/runs/ID/result` | | [`Run`], once it has finished or half a minute has passed |
//! | `POST /v1/runs/ID/cancel` | | [`Run`] |

mod diff;
mod failure;
mod request;
mod run;
mod secret;
mod source;
mod text;
mod transcript;

pub use diff::{Diff, PropertyChange};
pub use failure::{Failure, Reason};
pub use pulumi_driver::Options;
pub use request::{
    ConfigItem, ConfigValue, DeadRun, Operation, Recovery, RunRequest, Setup, StackSettings,
};
pub use run::{Change, Info, Location, Outcome, Output, Phase, ProjectInfo, Run};
pub use secret::Secret;
pub use source::{Artifact, GitAuth, GitRemote, GitSource, Source};
pub(crate) use text::{bounded, printable};
pub use transcript::Transcript;

/// The largest request or answer, in bytes.
pub const MAX_BODY_BYTES: usize = 16 << 20;
/// The longest message or other text in an [`Outcome`], in bytes.
pub const MAX_MESSAGE_BYTES: usize = 2048;
/// The most that a stack's outputs may take as JSON, in bytes. No Secret holds more.
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// The largest packed plan of which an [`Outcome`] has a copy, in bytes. It fits in a Secret.
pub const MAX_PLAN_BYTES: usize = 1_000_000;
/// The most entries in any list of an [`Outcome`].
pub const MAX_LISTED: usize = 20;
/// How many finished runs an agent remembers.
pub const MAX_RUNS: usize = 32;
