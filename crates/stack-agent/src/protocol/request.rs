use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Options, Secret, Source};

/// One run: bring the workspace to `setup`, then do `operation`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunRequest {
    /// How the workspace should be.
    pub setup: Setup,
    /// The stack to act on. Unless `setup` lists it, it must exist, and gets no config.
    pub stack: String,
    /// What to do.
    pub operation: Operation,
    /// The [copy](super::Outcome::plan_copy) of an up's plan, for a workspace that lacks it.
    pub plan_copy: Option<Secret>,
    /// The operation's flags. Set `refresh` when retrying, so that what is gone is recreated.
    pub options: Options,
    /// What earlier runs may have left behind.
    pub recovery: Recovery,
    /// After this long, setup included, the run is stopped and fails as `TimedOut`.
    pub timeout_seconds: Option<u64>,
}

/// What a run does once the workspace is set up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Operation {
    /// Nothing more. Every stack in the setup is selected or created, and configured.
    #[default]
    Prepare,
    /// Deploy, then read the outputs.
    Up {
        /// Do only what this saved plan allows. Source and config must be as they were for it.
        plan: Option<String>,
    },
    /// Report what an up would change.
    Preview {
        /// Keep the plan in this workspace, and report its id.
        save_plan: bool,
    },
    /// Bring the state in line with the real resources.
    Refresh,
    /// Report how the real resources differ from the state, and change neither.
    DetectDrift,
    /// Only read the outputs.
    ReadOutputs,
    /// Delete every resource.
    Destroy {
        /// Then remove the stack from the backend.
        remove: bool,
    },
}

/// The whole wanted state of a workspace. What an earlier setup had and this one lacks is dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Setup {
    /// The project. `None` keeps whatever the workspace holds.
    pub source: Option<Source>,
    /// Variables for the CLI. They override the agent's own; `--env-file` overrides them.
    pub env: BTreeMap<String, String>,
    /// More variables, whose values are redacted from messages and logs.
    pub secret_env: BTreeMap<String, Secret>,
    /// The backend's URL, whatever the variables or the project say.
    pub backend: Option<String>,
    /// The stacks and their config. Without a program, config is only kept out of messages.
    pub stacks: Vec<StackSettings>,
    /// The CLI's verbosity.
    pub log_level: Option<u32>,
}

/// One stack of a workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StackSettings {
    /// The stack's name.
    pub name: String,
    /// Create it if the backend lacks it.
    pub create: bool,
    /// Used only when creating it.
    pub secrets_provider: Option<String>,
    /// ESC environments to import.
    pub environments: Vec<String>,
    /// Set in order, over the project's own settings for the stack.
    pub config: Vec<ConfigItem>,
}

/// One config value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigItem {
    /// `NAME` or `NAMESPACE:NAME`.
    pub key: String,
    /// The key is a path into a map or list. The value must then be a string.
    pub path: bool,
    /// Encrypt the value. One that is not a string is stored as its JSON text.
    pub secret: bool,
    /// The value, or where to read it.
    pub value: ConfigValue,
}

/// A config value, or where the agent reads it at the start of each run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ConfigValue {
    /// The value itself.
    Literal(Value),
    /// A variable of the CLI's environment.
    Env {
        /// The variable's name.
        name: String,
        /// Parse its text as JSON.
        json: bool,
    },
    /// A file that the agent can see.
    File {
        /// The file's path.
        path: PathBuf,
        /// Parse its text as JSON.
        json: bool,
    },
}

impl std::fmt::Debug for ConfigValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Literal(_) => f.write_str("Literal(..)"),
            Self::Env { name, .. } => write!(f, "Env({name})"),
            Self::File { path, .. } => write!(f, "File({})", path.display()),
        }
    }
}

/// What earlier runs may have left behind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Recovery {
    /// Runs on this stack that were lost with their agent. A lock is released only if it was taken
    /// during one of them, or of this agent's own, by a process that no longer lives.
    pub dead_runs: Vec<DeadRun>,
    /// Let an up forget creates that were cut short, instead of failing as `PendingCreates`. The
    /// resources may exist, and would be orphaned.
    pub clear_pending_creates: bool,
    /// A run has succeeded on this stack, so a destroy fails if it finds one that was never used.
    pub deployed: bool,
}

/// A run whose CLI is known to be dead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadRun {
    /// The [host](super::Info::host) of its agent. In a pod, that is the pod's name.
    pub host: String,
    /// No later than its start.
    pub started: Timestamp,
    /// When it was found dead.
    pub ended: Timestamp,
}
