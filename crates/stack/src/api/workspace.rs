//! Where a project is checked out and run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentIdentity, GitHubApp, KeySelector, schema};

/// A project's source, environment and stacks, and the pod that runs the Pulumi CLI on them.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkspaceSpec {
    /// The pod's service account. It needs the role `system:auth-delegator`.
    #[schemars(extend("default" = "default"))]
    pub service_account_name: String,
    /// `restricted` or `baseline`: the pod security standard that the pod meets.
    #[schemars(extend("default" = "restricted"))]
    pub security_profile: String,
    /// An image with the Pulumi CLI and the project's language.
    pub image: String,
    /// When to pull it.
    pub image_pull_policy: String,
    /// The requests and limits of the container `pulumi`. Missing requests are 100m and 64Mi.
    #[schemars(schema_with = "schema::object")]
    pub resources: Option<Value>,
    /// A commit of a git repository.
    pub git: Option<GitSource>,
    /// An archive, as Flux serves them.
    pub flux: Option<ArchiveSource>,
    /// A folder that the image or a volume already holds.
    pub local: Option<LocalSource>,
    /// A project with no program, which is enough to destroy a stack.
    pub project_info: Option<ProjectInfo>,
    /// The backend's URL. It outranks `PULUMI_BACKEND_URL` and the project's own.
    pub backend: String,
    /// Environment variables, as for a container.
    #[schemars(schema_with = "schema::named_objects")]
    pub env: Vec<Value>,
    /// Sources of environment variables, as for a container.
    #[schemars(schema_with = "schema::objects")]
    pub env_from: Vec<Value>,
    /// A strategic merge patch for the pod: `metadata` and `spec`.
    #[schemars(schema_with = "schema::object")]
    pub pod_template: Option<Value>,
    /// Additions to the pod's Service.
    pub service_template: Option<ServiceTemplate>,
    /// The CLI's verbosity. Above 9 it logs secrets.
    pub pulumi_log_level: i32,
    /// The stacks to select or create, and their configuration.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub stacks: Vec<WorkspaceStack>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GitSource {
    /// The repository's URL.
    pub url: String,
    /// The commit.
    #[serde(rename = "ref")]
    reference: String,
    /// The commit, if `ref` is empty.
    revision: String,
    /// The project's folder within the repository.
    pub dir: String,
    /// Fetch one commit, without history or tags.
    pub shallow: bool,
    /// Where the credentials are.
    pub auth: Option<GitCredentials>,
}

impl GitSource {
    pub fn commit(&self) -> &str {
        if self.reference.is_empty() { &self.revision } else { &self.reference }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GitCredentials {
    /// An SSH key.
    pub ssh_private_key: Option<KeySelector>,
    /// A user name.
    pub username: Option<KeySelector>,
    /// That user's password, or the SSH key's passphrase.
    pub password: Option<KeySelector>,
    /// A token, sent as the password of user `git`.
    pub token: Option<KeySelector>,
    /// A GitHub App installation.
    pub github_app: Option<GitHubApp<KeySelector>>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ArchiveSource {
    /// The address of a `.tar.gz`, or that of a Program in this namespace.
    pub url: String,
    /// Its checksum: `sha256`, `sha384`, `sha512` or `blake3`, a colon, and hex digits.
    pub digest: String,
    /// The project's folder within it.
    pub dir: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LocalSource {
    /// The project's folder.
    pub dir: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectInfo {
    /// The project's name.
    pub name: String,
    /// Its language runtime.
    pub runtime: String,
}

impl From<stack_agent::protocol::ProjectInfo> for ProjectInfo {
    fn from(project: stack_agent::protocol::ProjectInfo) -> Self {
        Self { name: project.name, runtime: project.runtime }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServiceTemplate {
    /// Labels and annotations.
    pub metadata: Labelling,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Labelling {
    /// Labels. The controller's own win.
    pub labels: BTreeMap<String, String>,
    /// Annotations.
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["name"]))]
pub struct WorkspaceStack {
    /// The stack's name.
    pub name: String,
    /// Create the stack if the backend lacks it.
    pub create: bool,
    /// The secrets provider to create it with.
    pub secrets_provider: String,
    /// Pulumi ESC environments to import.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub environment: Vec<String>,
    /// Configuration, set in this order.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["key"]))]
    pub config: Vec<ConfigItem>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["key"], "x-kubernetes-map-type" = "atomic"))]
pub struct ConfigItem {
    /// The key. Without a colon, it is in the project's namespace.
    pub key: String,
    /// Read the key as a path into a map or list.
    pub path: bool,
    /// Encrypt the value.
    pub secret: bool,
    /// The value: any JSON. If it is an object, a JSON object in `secretKeyRef` is laid over it.
    #[schemars(schema_with = "schema::anything")]
    pub value: Option<Value>,
    /// Where to find the value.
    pub value_from: Option<ConfigSource>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ConfigSource {
    /// An environment variable of the workspace.
    pub env: String,
    /// A file in the workspace.
    pub path: String,
    /// A key of a Secret, read afresh for each run.
    pub secret_key_ref: Option<KeySelector>,
    /// A key of a ConfigMap, read afresh for each run.
    pub config_map_key_ref: Option<KeySelector>,
    /// Read the value as JSON instead of as a string.
    pub json: bool,
}

/// Where a Pulumi stack is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Location {
    /// The stack's name.
    pub stack: String,
    /// The backend's URL, unless it is or holds a secret.
    pub backend: Option<String>,
    /// A keyed digest of the backend, project and stack. Unset if an earlier operator ran it.
    pub identity: Option<String>,
    /// The ESC environments that it imports.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub environment: Vec<String>,
}

/// Whether the workspace can run Updates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkspaceStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// Where its agent listens.
    pub address: Option<String>,
    /// The version of its Pulumi CLI.
    pub pulumi_version: Option<String>,
    /// The project that it holds.
    pub project_info: Option<ProjectInfo>,
    /// Where its stacks are kept.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locations: Vec<Location>,
    /// The agent that was last set up.
    pub agent: Option<AgentIdentity>,
    /// Keyed digests of the objects last applied for it, which spare writes while they hold.
    pub receipts: Option<String>,
}

impl WorkspaceStatus {
    pub fn location_of(&self, stack: &str) -> Option<Location> {
        self.locations.iter().find(|location| location.stack == stack).cloned()
    }
}
