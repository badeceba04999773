//! `DoProvider` and `DoProviderConfig`, together called profiles.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, NameRef, ValueFrom, is_default};

/// A profile for the whole cluster.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoProvider")]
#[kube(shortname = "doprov", status = "ProfileStatus")]
#[kube(doc = "A provider package and its credentials, for any namespace.")]
#[kube(printcolumn = r#"{"name":"PACKAGE","type":"string","jsonPath":".spec.package"}"#)]
#[kube(
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"REASON","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"DEPENDENTS","type":"integer","jsonPath":".status.dependents"}"#)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct DoProviderSpec {
    /// Its settings.
    #[serde(flatten)]
    pub profile: Profile,
}

/// A profile for one namespace.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoProviderConfig")]
#[kube(shortname = "doprovcfg", namespaced, status = "ProfileStatus")]
#[kube(doc = "A provider package and its credentials, for one namespace.")]
#[kube(printcolumn = r#"{"name":"PACKAGE","type":"string","jsonPath":".spec.package"}"#)]
#[kube(
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"REASON","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"DEPENDENTS","type":"integer","jsonPath":".status.dependents"}"#)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct DoProviderConfigSpec {
    /// Its settings.
    #[serde(flatten)]
    pub profile: Profile,
}

/// What both kinds of profile hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    /// The provider's package, such as `aws@7.34.0`.
    #[schemars(length(min = 1))]
    pub package: String,
    /// The Secret whose keys become the provider's environment variables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials_secret_ref: Option<NameRef>,
    /// Keys that the Secret must have for the profile to be ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credential_keys: Vec<String>,
    /// Keys of that Secret that become files instead of variables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credential_files: Vec<CredentialFile>,
    /// The provider's configuration, such as `region`. Its keys are those of the package's schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Option<Json>,
    /// Parts of the configuration taken from Secrets, which are in the namespace of the credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_from: Vec<ValueFrom>,
    /// Where the plugin comes from, if not from its publisher on trust.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugin: Option<PluginSource>,
    /// Settings for the pods that run the provider, over those of the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub runner: RunnerTemplate,
    /// The types that may use this profile: tokens, modules such as `s3/bucket`, or `s3/*`.
    /// Empty allows all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_resources: Vec<String>,
    /// Type tokens to serve as kinds of their own. Only a `DoProvider` does so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub typed_resources: Vec<String>,
}

/// A credential that the provider reads from a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CredentialFile {
    /// The key of the credentials Secret whose text the file holds.
    #[schemars(length(min = 1))]
    pub key: String,
    /// The variable that holds the file's path, such as `GOOGLE_APPLICATION_CREDENTIALS`.
    #[schemars(regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub variable: String,
}

/// A mirror and checksums for a plugin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginSource {
    /// The URL of a folder with the plugin's archives. It may hold `${NAME}`, `${VERSION}`, `${OS}`
    /// and `${ARCH}`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = "^https?://"))]
    pub mirror: Option<String>,
    /// The SHA-256 of the archive in hex, for each platform such as `linux-amd64`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksums: BTreeMap<String, String>,
}

/// Settings for runner pods. Each has the form that it has in a Pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunnerTemplate {
    /// The service account, in the namespace where the runner runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: String,
    /// An image that is built on the runner's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: String,
    /// The container's requests and limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Option<Json>,
    /// Variables of the runner and its plugins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<Json>,
    /// Further volumes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: Vec<Json>,
    /// Where the container mounts them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_mounts: Vec<Json>,
    /// Labels that a node must have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that the pod tolerates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Vec<Json>,
    /// Further rules of placement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub affinity: Option<Json>,
    /// The pod's priority class.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: String,
    /// Further labels of the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Annotations of the pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

/// Names a profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderRef {
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its kind.
    #[serde(default)]
    pub kind: ProviderKind,
}

/// A kind of profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would turn the schema's enum into a oneOf")]
pub enum ProviderKind {
    #[default]
    DoProvider,
    DoProviderConfig,
}

/// Whether the profile can be used. Resources do not wait for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProfileStatus {
    /// The package as the plugin describes itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: Option<PackageStatus>,
    /// Whether the plugin runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugin: Option<PluginStatus>,
    /// When the schema of this generation and package version was first fetched.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("format" = "date-time"))]
    pub last_schema_fetch_time: String,
    /// How many resources name this profile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependents: i32,
    /// The last generation that was checked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// What the controller last found.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A package's identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PackageStatus {
    /// Its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Its version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
}

/// A plugin's availability.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginStatus {
    /// Whether it could be started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: bool,
    /// Where runners mount the shared plugin cache, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_path: String,
}
