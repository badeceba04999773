//! What a Stack reports.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Changes, DeadRun, Diff, Failure, Location, ProjectInfo, UpdateType, schema};

/// What has run, what is running, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StackStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The value of `pulumi.com/reconciliation-request` that it describes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub observed_reconcile_request: String,
    /// The outputs of the last successful update. Secret ones read `[secret]`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::map")]
    pub outputs: Map<String, Value>,
    /// The immutable Secret that holds those outputs in full, as JSON.
    pub outputs_secret: Option<String>,
    /// Outputs that could not be stored, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs_omitted: Vec<String>,
    /// The Secret last written for `writeOutputsToSecret`.
    pub written_secret: Option<WrittenSecret>,
    /// The project, recorded so that a destroy needs no source.
    pub project_info: Option<ProjectInfo>,
    /// Where the stack that the spec names is kept, as last seen.
    pub location: Option<Location>,
    /// What the last update acted on. A destroy acts on the same, and without this there is none.
    pub deployed: Option<Deployed>,
    /// The Stack that it had to leave the Pulumi stack to. An edit or a request lifts this.
    pub conflict: Option<Hold>,
    /// The identity of another Pulumi stack than the deployed one, to which its settings now lead.
    /// A request confirms the move.
    pub moved: Option<Hold>,
    /// The last destroy that had to do without the source.
    pub source_free_destroy: Option<SourceFreeDestroy>,
    /// How many runs have finished. The next Update's name is derived from it.
    pub run_count: Option<i64>,
    /// A keyed digest of the Workspace last applied, which spares a write while it holds.
    pub workspace_receipt: Option<String>,
    /// The run in progress.
    pub current_update: Option<CurrentUpdate>,
    /// The last finished run, other than a plan, a drift check or a reading of outputs.
    pub last_update: Option<LastUpdate>,
    /// Runs of any purpose that died, and whose lock no later run has got past.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dead_runs: Vec<DeadRun>,
    /// The plan that waits for approval.
    pub plan: Option<Plan>,
    /// The last drift check.
    pub drift: Option<Drift>,
    /// The branch's newest commit, if it caused no run because it changed none of `paths`.
    pub skipped: Option<Skipped>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Skipped {
    /// The commit.
    pub commit: String,
    /// The commit that it was compared with: that of the waiting plan, or of the last run.
    pub since: String,
}

/// What others must know of a Stack, even if the rest of its status cannot be read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StackSummary {
    pub outputs_secret: Option<String>,
    pub project_info: Option<ProjectInfo>,
    pub location: Option<Location>,
    pub deployed: Option<Deployed>,
    pub conflict: Option<Hold>,
    pub current_update: Option<CurrentUpdate>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hold {
    /// What it is about.
    pub subject: String,
    /// The generation at which it was seen.
    pub generation: i64,
    /// The reconciliation request at which it was seen.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reconcile_request: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Deployed {
    /// Where the stack is kept.
    pub location: Location,
    /// The source revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub commit: String,
    /// The UID that this Stack had then.
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceFreeDestroy {
    /// The name of its Update.
    pub update: String,
    /// The generation that it is for.
    pub generation: i64,
    /// The reconciliation request that it answers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reconcile_request: String,
    /// Why the source could not be used.
    pub reason: String,
}

/// Why a Stack started a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Purpose {
    #[default]
    Sync,
    Plan,
    DriftCheck,
    RestoreOutputs,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CurrentUpdate {
    /// The Update's name.
    pub name: String,
    /// The generation that it runs.
    pub generation: i64,
    /// The reconciliation request that it answers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reconcile_request: String,
    /// The source revision that it runs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub commit: String,
    /// What it is for.
    pub purpose: Purpose,
    /// Digests of its inputs. Those of secrets are keyed.
    pub fingerprint: Option<String>,
    /// The inputs whose change caused it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_inputs: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    Succeeded,
    #[default]
    #[serde(other)]
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LastUpdate {
    /// The Update's name.
    pub name: String,
    /// `up`, `preview` or `destroy`.
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub kind: UpdateType,
    /// The generation that it ran.
    pub generation: i64,
    /// The reconciliation request that it answered.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reconcile_request: String,
    /// `succeeded` or `failed`.
    #[schemars(with = "String")]
    pub state: RunState,
    /// Why it failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The source revision that it ran.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_attempted_commit: String,
    /// The source revision of the last success.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_successful_commit: String,
    /// Where the backend shows the run.
    pub permalink: Option<String>,
    /// When its result was taken in.
    #[schemars(schema_with = "schema::time")]
    pub last_resync_time: Option<Timestamp>,
    /// How many times these inputs have been run again, and failed.
    #[schemars(with = "i64")]
    pub failures: u32,
    /// Digests of its inputs. Those of secrets are keyed.
    pub fingerprint: Option<String>,
    /// The inputs whose change caused it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_inputs: Vec<String>,
    /// How many resources each kind of operation touched.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changes: Changes,
    /// What is known of its failure.
    pub failure: Option<Failure>,
}

impl LastUpdate {
    pub fn succeeded(&self) -> bool {
        self.state == RunState::Succeeded
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    /// What to set `fixpoint.dev/approved-plan` to. No other plan has the same id.
    pub id: String,
    /// The Update that made it.
    pub update: String,
    /// Its name in the workspace, and the end of the name of the Secret that holds a copy.
    pub saved_as: String,
    /// Digests of the inputs that it was made from. If any changes, a new plan replaces it.
    pub fingerprint: String,
    /// The source revision that it was made from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub commit: String,
    /// Whether it was made with a refresh, as the update then is.
    pub refresh: bool,
    /// How many resources each kind of operation would touch.
    pub changes: Changes,
    /// The first of the resources that would change, each with its operation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// The properties that would change.
    pub diff: Option<Diff>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Drift {
    /// The Update that checked.
    pub update: String,
    /// When its result was taken in.
    #[schemars(schema_with = "schema::time")]
    pub last_check_time: Option<Timestamp>,
    /// How many resources were found the `same`, changed (`update`) or gone (`delete`).
    pub changes: Changes,
    /// The first of the resources that differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// Why the check failed, if it did.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WrittenSecret {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// A keyed digest of what was written, which spares a write while it holds.
    pub receipt: String,
}
