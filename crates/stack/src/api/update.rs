//! One run of the Pulumi CLI.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Location, ProjectInfo, schema};

/// Counts of resources, by operation: `create`, `update`, `delete`, `replace`, `same` and others.
pub type Changes = BTreeMap<String, i64>;

/// Whether any resource is touched.
pub fn has_changes(changes: &Changes) -> bool {
    let idle = |operation: &str| matches!(operation, "same" | "read" | "refresh");
    changes.iter().any(|(operation, count)| *count > 0 && !idle(operation))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UpdateType {
    Up,
    Preview,
    Refresh,
    Destroy,
    #[default]
    #[serde(other)]
    Unknown,
}

impl std::fmt::Display for UpdateType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One run of the Pulumi CLI in a Workspace. It runs once, when the Workspace is ready.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "the CLI's own switches")]
pub struct UpdateSpec {
    /// The Workspace to run in.
    pub workspace_name: String,
    /// The Pulumi stack to run on.
    pub stack_name: String,
    /// `up`, `preview`, `refresh` or `destroy`.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub kind: UpdateType,
    /// How long to keep this object once it is complete, such as `24h`. The default is for ever.
    pub ttl_after_completed: Option<String>,
    /// A message for the stack's history.
    pub message: Option<String>,
    /// How many resource operations may run at once.
    pub parallel: Option<i32>,
    /// Limit the run to these URNs.
    pub target: Vec<String>,
    /// Include whatever depends on `target`. Not for refresh.
    pub target_dependents: bool,
    /// Refresh the state first. Not for refresh.
    pub refresh: bool,
    /// Fail if anything changes. Not for destroy.
    pub expect_no_changes: bool,
    /// Replace these URNs. For up and preview.
    pub replace: Vec<String>,
    /// Go on with other resources after one fails. For up and destroy.
    pub continue_on_error: bool,
    /// Run the program too. For refresh and destroy.
    pub run_program: bool,
    /// After a destroy, remove the stack from the backend.
    pub remove: bool,

    /// Only report what a refresh would find.
    pub preview_only: bool,
    /// Instead of a refresh, only read the outputs into a Secret.
    pub outputs_only: bool,
    /// Save a preview's plan, and name it in `status.plan`. A copy lasts as long as this Update.
    pub save_plan: bool,
    /// Hold an up to this saved plan.
    pub plan: Option<String>,
    /// Interrupt and fail the run after this long.
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u32>,
    /// Repair what earlier, failed runs left behind.
    pub recovery: Option<Recovery>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Recovery {
    /// Runs that are known to be dead. A lock that one of them holds is released; any other is not.
    pub dead_runs: Vec<DeadRun>,
    /// Forget resources whose creation was interrupted. Any that were in fact created are orphaned.
    pub clear_pending_creates: bool,
    /// The stack has been updated, so a destroy fails if it finds a new, empty one in its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deployed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeadRun {
    /// The host name of the pod that it ran in.
    pub host: String,
    /// When it was started.
    #[schemars(schema_with = "schema::time")]
    pub start_time: Timestamp,
    /// When it was found dead.
    #[schemars(schema_with = "schema::time")]
    pub end_time: Timestamp,
}

/// How the run is going, or how it went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// When it started.
    #[schemars(schema_with = "schema::time")]
    pub start_time: Option<Timestamp>,
    /// When it ended.
    #[schemars(schema_with = "schema::time")]
    pub end_time: Option<Timestamp>,
    /// Where the backend shows it.
    pub permalink: Option<String>,
    /// Its message, or why it failed.
    pub message: Option<String>,
    /// The Secret that holds the outputs of a successful up. Updates of one Stack share a Secret for
    /// as long as the outputs stay the same.
    pub outputs: Option<String>,
    /// Outputs that the Secret lacks, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs_omitted: Vec<String>,
    /// The project that it ran.
    pub project_info: Option<ProjectInfo>,
    /// Where the stack that it ran on is kept.
    pub location: Option<Location>,
    /// The agent that it was handed to. No other will run it.
    pub agent: Option<AgentIdentity>,
    /// How many resources each kind of operation touched.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changes: Changes,
    /// The first of the resources that changed, each with its operation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// The name of the plan that it saved.
    pub plan: Option<String>,
    /// The properties that a preview would change.
    pub diff: Option<Diff>,
    /// What did not fail the run, but should be known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What is known of its failure.
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Diff {
    /// At most 20: those that force a replacement, then other edits, then those of new resources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<PropertyChange>,
    /// How many there are in all.
    pub total: i64,
    /// The ConfigMap that has all of them, for `fixpoint stack plan`.
    pub config_map: Option<String>,
    /// The checksum of what that holds, as `sha256:<hex>`.
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PropertyChange {
    /// The resource's URN.
    pub resource: String,
    /// The property, such as `rules[0].port`.
    pub path: String,
    /// Its value now: the start of its JSON, or `[secret]`. Unset if it is added.
    pub old: Option<String>,
    /// Its value afterwards, which may be `[unknown]` until then. Unset if it is removed.
    pub new: Option<String>,
    /// Whether the resource is replaced because of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forces_replacement: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AgentIdentity {
    /// The id of its memory of runs.
    pub instance: String,
    /// Its host name.
    pub host: String,
    /// The UID of its pod, if it has one.
    pub pod: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Failure {
    /// The reason of the Update's `Failed` condition.
    #[schemars(with = "String")]
    pub reason: FailureReason,
    /// The URN of the first resource that failed. The message is then its provider's.
    pub resource: Option<String>,
    /// Resources whose creation was interrupted, and that may exist although the state lacks them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending_creates: Vec<String>,
    /// Whether it was to refresh first, and got no further.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refresh_failed: bool,
    /// This run, if it died and may have left a lock.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dead_runs: Vec<DeadRun>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureReason {
    UpdateFailed,
    UpdateConflict,
    InvalidAccessToken,
    Aborted,
    Canceled,
    TimedOut,
    PlanLost,
    PendingCreates,
    #[default]
    #[serde(other)]
    Unknown,
}

impl FailureReason {
    /// Whether the run was turned away before it could touch a resource.
    pub fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::UpdateConflict | Self::InvalidAccessToken | Self::PlanLost | Self::PendingCreates
        )
    }

    /// Whether the failure says nothing about the program or its inputs.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::UpdateConflict | Self::Aborted | Self::Canceled | Self::PlanLost)
    }
}
