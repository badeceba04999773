//! `DoProvider` and `DoProviderConfig`, together called profiles.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NameRef, is_default};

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
    /// The types that may use this profile: tokens, modules such as `s3/bucket`, or `s3/*`.
    /// Empty allows all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_resources: Vec<String>,
    /// Type tokens to serve as kinds of their own. Only a `DoProvider` does so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub typed_resources: Vec<String>,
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
