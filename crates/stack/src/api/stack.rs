//! What a Stack asks for.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{ConfigMapRef, GitAuth, Named, Ref, schema};

/// A Pulumi stack to keep deployed: where its program is, how to configure it, and when to run it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["stack"]))]
#[expect(clippy::struct_excessive_bools, reason = "the API's own switches")]
pub struct StackSpec {
    /// The Pulumi stack's name, such as `dev` or `acme/shop/dev`.
    pub stack: String,
    /// The state backend's URL. The default is Pulumi Cloud.
    pub backend: String,
    /// A Secret whose key `accessToken` becomes `PULUMI_ACCESS_TOKEN`.
    pub access_token_secret: String,
    /// Environment variables for the CLI. A rotated value reaches the next run, and causes none.
    pub env_refs: BTreeMap<String, Ref>,
    /// ConfigMaps whose keys become environment variables.
    pub envs: Vec<String>,
    /// Secrets whose keys become environment variables.
    pub env_secrets: Vec<String>,
    /// Stack configuration. Values may be any JSON.
    #[schemars(schema_with = "schema::anything")]
    pub config: Value,
    /// Stack configuration held in ConfigMaps. A changed value causes one run.
    pub config_ref: BTreeMap<String, ConfigMapRef>,
    /// Secret configuration, in clear in this object. Prefer `secretsRef`.
    pub secrets: BTreeMap<String, String>,
    /// Secret configuration held in Secrets. A changed value causes one run. A key such as
    /// `db.password` is a path, if `config` or `configRef` has a structured value at `db`.
    pub secrets_ref: BTreeMap<String, Ref>,
    /// The secrets provider with which a missing stack is created.
    pub secrets_provider: String,
    /// Pulumi ESC environments to import.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub environment: Vec<String>,
    /// Fail if the backend lacks the stack, instead of creating it.
    pub use_local_stack_only: bool,

    /// A git repository's URL: HTTP, HTTPS, SSH or scp-style. Needs `branch` or `commit`.
    pub project_repo: String,
    /// The branch or tag to follow, by short or full name.
    pub branch: String,
    /// The commit to deploy.
    pub commit: String,
    /// The project's folder within the repository.
    pub repo_dir: String,
    /// Fetch one commit, without history or tags.
    pub shallow: bool,
    /// Files and folders, from the repository's root. A commit on `branch` that changes none of them
    /// causes no run. `*`, `?`, `[a-z]` and `**` are wildcards, and a leading `!` excludes.
    #[schemars(length(max = 100), inner(length(max = 1024)))]
    pub paths: Vec<String>,
    /// Git credentials, each of type `Secret`.
    pub git_auth: Option<GitAuth>,
    /// A Secret with git credentials, which outranks `gitAuth`: `sshPrivateKey` with an optional
    /// `password`, else `accessToken`, else `username` and `password`.
    pub git_auth_secret: String,
    /// A Flux source to deploy, unless a git field is set.
    pub flux_source: Option<FluxSource>,
    /// A Program to deploy, unless another source is set.
    pub program_ref: Option<Named>,

    /// Start no run, not even a destroy, and do not poll the source. A run in progress goes on.
    pub suspend: bool,
    /// Limit updates and previews to these URNs.
    pub targets: Vec<String>,
    /// Include whatever depends on `targets`.
    pub target_dependents: bool,
    /// Refresh the state in every update and preview.
    pub refresh: bool,
    /// Stacks in this namespace that must be up to date before this one runs. It runs again when
    /// their outputs change.
    pub prerequisites: Vec<Prerequisite>,
    /// Run again every `resyncFrequencySeconds`, even if nothing has changed.
    pub continue_resync_on_commit_match: bool,
    /// How often a branch is polled and, if asked for, the stack is run again. From 0 to 60 means
    /// 60. A negative number turns both off.
    pub resync_frequency_seconds: i64,
    /// The longest wait between retries. The default is a day.
    pub retry_max_backoff_duration_seconds: i64,
    /// Only preview; never change anything.
    pub preview: bool,
    /// Destroy the stack's resources when this object is deleted, if it ever started an update.
    pub destroy_on_finalize: bool,
    /// Run the program during drift checks and that destroy, which then needs the source.
    pub run_program: bool,
    /// The workspace pod's service account. It needs the role `system:auth-delegator`.
    pub service_account_name: String,
    /// A strategic merge patch for the generated Workspace: `metadata` and `spec`.
    #[schemars(schema_with = "schema::object")]
    pub workspace_template: Option<Value>,
    /// A strategic merge patch for each generated Update: `metadata` and `spec`.
    #[schemars(schema_with = "schema::object")]
    pub update_template: Option<Value>,
    /// `Retain` keeps the workspace between runs, and is the default. `Delete` removes it after
    /// each success.
    pub workspace_reclaim_policy: Option<ReclaimPolicy>,
    /// Ignored.
    expect_no_refresh_changes: bool,
    /// Ignored: conflicts are always retried.
    retry_on_update_conflict: bool,

    /// Keep the outputs in a Secret of this name too, with strings unquoted.
    pub write_outputs_to_secret: Option<OutputsSecret>,
    /// Compare the state with the real resources from time to time, without changing either.
    pub drift_detection: Option<DriftDetection>,
    /// Preview first, and update only when the annotation `fixpoint.dev/approved-plan` names
    /// `status.plan.id`. A plan that changes no resource needs no approval.
    pub require_approval: bool,
    /// How many Updates to keep. The default is 10. Those that the status names are always kept.
    pub history_limit: Option<u32>,
    /// Interrupt and fail a run that lasts longer than this. The default is no limit.
    #[schemars(range(min = 1))]
    pub run_timeout_seconds: Option<u32>,
    /// Stop for good after this many retries with the same inputs. The default is to keep trying,
    /// ever more slowly.
    pub retry_limit: Option<u32>,
    /// Make a resource again whose creation was interrupted, instead of stalling. If it was in fact
    /// created, the first is orphaned.
    pub clear_pending_creates: bool,
}

impl StackSpec {
    pub fn uses_git(&self) -> bool {
        let texts =
            [&self.project_repo, &self.branch, &self.commit, &self.repo_dir, &self.git_auth_secret];
        texts.iter().any(|text| !text.is_empty()) || self.git_auth.is_some() || self.shallow
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FluxSource {
    /// An object in this namespace that has `status.artifact`.
    pub source_ref: SourceRef,
    /// The project's folder within the artifact.
    #[serde(default)]
    pub dir: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceRef {
    /// Such as `source.toolkit.fluxcd.io/v1`.
    pub api_version: String,
    /// Such as `GitRepository`.
    pub kind: String,
    /// The object's name.
    pub name: String,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Prerequisite {
    /// The other Stack's name.
    pub name: String,
    /// What is asked of it beyond success.
    pub requirement: Option<Requirement>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    /// If its success is older than this duration, such as `10m`, it is asked to run again first.
    pub succeeded_within_duration: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum ReclaimPolicy {
    Retain,
    Delete,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct OutputsSecret {
    /// The Secret's name. One that belongs to anything else is left alone.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The outputs to include. The default is all of them.
    #[serde(default)]
    pub outputs: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DriftDetection {
    /// The time between checks. The default is an hour.
    #[schemars(range(min = 1))]
    pub interval_seconds: Option<u32>,
    /// `Report` only reports drift, and is the default. `Plan` also plans its repair, which runs once
    /// it is approved, whatever `requireApproval` says.
    pub action: Option<DriftAction>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum DriftAction {
    Report,
    Plan,
}
