//! `DoPreview`, through which `fixpoint resource` asks the controller.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, ProviderRef, is_default};

/// A question for a provider. Give either `diff` or `explain`.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoPreview")]
#[kube(namespaced, status = "PreviewStatus")]
#[kube(doc = "A question that changes nothing. It is answered once, and deleted after 15 minutes.")]
#[kube(
    printcolumn = r#"{"name":"REASON","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct DoPreviewSpec {
    /// The manifest of a resource, composite or typed object in this namespace, as it would be stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diff: Option<Json>,
    /// The type whose inputs to list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explain: Option<ExplainRequest>,
}

/// A type, and where to look it up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExplainRequest {
    /// The Pulumi type token.
    #[serde(rename = "type")]
    #[schemars(length(min = 1))]
    pub token: String,
    /// The provider's package.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: String,
    /// The profile. Without it or a package, any that serves the token's package is used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_ref: Option<ProviderRef>,
}

/// The answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreviewStatus {
    /// What would happen to each resource.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<ResourcePlan>,
    /// The type's inputs, sorted by path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Vec<InputDescription>,
    /// How many changes or inputs were left out, beyond the first 500.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: i32,
    /// `Ready` is true once there is an answer, and false if there can be none.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What would happen to one resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourcePlan {
    /// The name of its `DoResource`.
    pub name: String,
    /// Its Pulumi type token.
    #[serde(rename = "type")]
    pub token: String,
    /// What would be done. `Unknown` depends on something else, and `Invalid` would be refused.
    pub action: Action,
    /// What else there is to know.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The properties that would change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changes: Vec<PropertyChange>,
}

/// What would be done to a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would turn the schema's enum into a oneOf")]
pub enum Action {
    #[default]
    None,
    Create,
    Update,
    Replace,
    Delete,
    Unknown,
    Invalid,
}

/// A change to one property. Values are JSON of at most 200 bytes, or `[secret]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PropertyChange {
    /// The property, or a component's part.
    pub path: String,
    /// Its present value, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<String>,
    /// Its new value, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<String>,
    /// Whether this change forces a replacement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: bool,
}

/// One input of a type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InputDescription {
    /// Such as `rules[].port`.
    pub path: String,
    /// Such as `[]string`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it must be given, if what holds it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
    /// Whether its value is always secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    /// The start of its description.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
}
