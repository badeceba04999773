use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Diff, Failure, Secret, Transcript};

/// An agent's description of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Info {
    /// Names the agent's memory of runs. While it is the same, a run that the agent does not know
    /// never started there, or is older than the last [`MAX_RUNS`](super::MAX_RUNS).
    pub instance: String,
    /// The host name that the CLI writes into locks.
    pub host: String,
    /// The id of the run in progress.
    pub active_run: Option<String>,
}

/// A run, in progress or finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Run {
    /// The id that it was started under.
    pub id: String,
    /// When it started.
    pub started: Timestamp,
    /// How far it has come.
    pub phase: Phase,
    /// What it has printed so far.
    #[serde(default)]
    pub log: Transcript,
    /// Present once it has finished. It never changes afterwards.
    pub outcome: Option<Outcome>,
}

/// The step that a run is at, or ended in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// Getting the source.
    Fetching,
    /// Installing the project's dependencies.
    Installing,
    /// Selecting and configuring stacks.
    Initializing,
    /// Doing the operation.
    Running,
}

/// How a run ended. Only `outputs`, `plan_copy` and `locations` hold secrets, and everything is bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// When it ended.
    pub ended: Timestamp,
    /// `None` means success.
    pub failure: Option<Failure>,
    /// The CLI's version, without a leading `v`.
    pub pulumi_version: Option<String>,
    /// The project that the workspace holds.
    pub project: Option<ProjectInfo>,
    /// Where each stack that the run set up is kept, by its name in the request.
    pub locations: BTreeMap<String, Location>,
    /// Whether it was to refresh first, and failed before it began anything else.
    pub refresh_failed: bool,
    /// A link to the run in the backend's console.
    pub permalink: Option<String>,
    /// Resources by what happened to them, or would: `create`, `update`, `delete`, `same`, ...
    pub counts: BTreeMap<String, u64>,
    /// The first resources that changed, or would, or have drifted.
    pub changes: Vec<Change>,
    /// The id of the saved plan.
    pub plan: Option<String>,
    /// That plan in base64, unless it is too large. With it, another workspace can run the plan.
    pub plan_copy: Option<Secret>,
    /// What a preview would change, if anything.
    pub diff: Option<Diff>,
    /// After a successful up, all outputs. `None` if they are too large or deep, as `warnings` says.
    pub outputs: Option<BTreeMap<String, Output>>,
    /// URNs whose creation was cut short. They may exist without being in the state.
    pub pending_creates: Vec<String>,
    /// Whether the lock of a dead run was released.
    pub released_lock: bool,
    /// Things that the user should know, which did not fail the run.
    pub warnings: Vec<String>,
}

impl Outcome {
    /// How many resources changed, or would, or have drifted.
    pub fn changed(&self) -> u64 {
        let changing = self.counts.iter().filter(|(op, _)| !matches!(op.as_str(), "same" | "read"));
        changing.map(|(_, count)| count).sum()
    }
}

/// Where a stack is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    /// The backend's URL, unless it is or holds a secret.
    pub backend: Option<String>,
    /// Equal for the same stack of the same backend, given the same file system.
    pub identity: Secret,
    /// The path of a `file://` backend, as its URL gives it.
    pub folder: Option<Secret>,
    /// The ESC environments that the stack imports.
    pub environments: Vec<String>,
}

/// What happened to one resource, or would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// `create`, `update`, `delete`, `replace`, ...
    pub op: String,
    /// The resource.
    pub urn: String,
}

/// A project's name and language.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectInfo {
    /// The name.
    pub name: String,
    /// The language, such as `yaml`.
    pub runtime: String,
}

/// One output of a stack.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The value, secrets in clear.
    pub value: Value,
    /// Whether any part of it is secret.
    pub secret: bool,
}

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.secret { f.write_str("[secret]") } else { write!(f, "{}", self.value) }
    }
}
