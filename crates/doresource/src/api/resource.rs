//! `DoResource` and `DoUsage`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, NameRef, ProviderRef, is_default};

/// The resource that is wanted.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoResource")]
#[kube(shortname = "dores", namespaced, status = "DoResourceStatus")]
#[kube(doc = "One resource of a Pulumi provider.")]
#[kube(printcolumn = r#"{"name":"TYPE","type":"string","jsonPath":".spec.type"}"#)]
#[kube(printcolumn = r#"{"name":"ID","type":"string","jsonPath":".status.id"}"#)]
#[kube(
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"SYNCED","type":"string","jsonPath":".status.conditions[?(@.type=='Synced')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"REASON","type":"string","jsonPath":".status.conditions[?(@.type=='Synced')].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct DoResourceSpec {
    /// The Pulumi type token, such as `aws:s3/bucket:Bucket`. It cannot change.
    #[serde(rename = "type")]
    #[schemars(length(min = 1))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "spec.type is immutable"}
    ]))]
    pub token: String,
    /// The provider's package, such as `aws@7.34.0`. It defaults to the profile's, else to the
    /// token's first part.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: String,
    /// The profile that supplies the package and credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_ref: Option<ProviderRef>,
    /// The resource's inputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub properties: Option<Json>,
    /// Inputs that only a create sets. Later updates keep the values that the resource has, and
    /// a change to them is not drift. Any other input overrides them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init_provider: Option<Json>,
    /// Whether deleting this object, or replacing the resource, deletes the resource.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Unless this is false, a change that replaces the resource waits for approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protect: Option<bool>,
    /// Inputs taken from other resources in this namespace, applied in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<Reference>,
    /// Inputs taken from Secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: Vec<ValueFrom>,
    /// The Secret, in this namespace, that receives the connection details.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write_connection_secret_to_ref: Option<NameRef>,
    /// The keys of the connection Secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub connection_details: Vec<ConnectionDetail>,
    /// What the controller may do. Unset allows everything, and an empty list pauses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub management_policies: Option<Vec<ManagementPolicy>>,
    /// What to do about a resource that was changed from outside. Unset means `Report`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift_policy: Option<DriftPolicy>,
    /// How long the provider may take over a change. Unset leaves it its own limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeouts: Option<Timeouts>,
}

const DURATION: &str = "^([0-9]{1,5}[hms]){1,3}$";

/// Time limits, such as `90s` or `1h30m`. No operation takes more than a day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timeouts {
    /// For a create.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = DURATION))]
    pub create: String,
    /// For an update.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = DURATION))]
    pub update: String,
    /// For a delete.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = DURATION))]
    pub delete: String,
}

/// What becomes of the resource when its object is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would turn the schema's enum into a oneOf")]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
}

/// What to do about drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would turn the schema's enum into a oneOf")]
pub enum DriftPolicy {
    #[default]
    Report,
    Correct,
}

/// An action that the controller may take. `LateInitialize` is accepted and has no effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would turn the schema's enum into a oneOf")]
pub enum ManagementPolicy {
    #[default]
    #[serde(rename = "*")]
    All,
    Observe,
    Create,
    Update,
    Delete,
    LateInitialize,
}

/// An input taken from another resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// Where in the properties the value goes, such as `rules[0].tags["a.b"]`.
    #[schemars(length(min = 1))]
    pub to_path: String,
    /// Where the value comes from.
    pub from: ReferenceSource,
    /// Text to write instead, in which `${value}` stands for the value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: String,
}

/// A field of another resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReferenceSource {
    /// The other resource's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// `status.id`, `status.outputs` or `status.outputs.<path>`.
    #[schemars(length(min = 1))]
    pub field_path: String,
}

/// An input taken from a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValueFrom {
    /// Where in the properties the value goes.
    #[schemars(length(min = 1))]
    pub to_path: String,
    /// The Secret, in the namespace where runners run.
    pub secret_key_ref: SecretKeyRef,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The key.
    #[schemars(length(min = 1))]
    pub key: String,
}

/// One key of the connection Secret. Give either `fromFieldPath` or `value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionDetail {
    /// The key.
    #[schemars(length(min = 1))]
    pub name: String,
    /// `status.id` or `status.outputs.<path>`. A masked output gives its real value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_field_path: String,
    /// A fixed value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
}

/// A masked view of the resource. Its full state is stored privately.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DoResourceStatus {
    /// The provider's id for the resource, or a component's URN.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
    /// The outputs that the schema declares, with `[secret]` in place of secret values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Option<Json>,
    /// Whether the largest outputs were left out. References still see them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs_truncated: bool,
    /// The replacement that the present spec needs, while it is held back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_replacement: Option<PendingReplacement>,
    /// A digest of the inputs last applied, without their secret values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied_hash: String,
    /// A component's checkpoint, if it is small and holds no secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine_state: Option<Json>,
    /// The format of the privately stored state. Unset until the controller has stored any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_version: i32,
    /// The last value of the annotation `crossplane.io/reconcile-requested-at` acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_handled_reconcile_at: String,
    /// The last generation that was synced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// What the controller last found.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// A replacement that has not been carried out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PendingReplacement {
    /// The properties that force it or, of a component, the parts that would be lost. At most 32.
    #[serde(default, skip_serializing_if = "is_default")]
    pub properties: Vec<String>,
    /// Whether the deletion would come before the create.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_first: bool,
}

/// A use of a resource that references do not show.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoUsage")]
#[kube(shortname = "douse", namespaced)]
#[kube(doc = "Blocks the deletion of a DoResource while it exists.")]
#[kube(printcolumn = r#"{"name":"OF","type":"string","jsonPath":".spec.of.name"}"#)]
#[kube(printcolumn = r#"{"name":"REASON","type":"string","jsonPath":".spec.reason"}"#)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct DoUsageSpec {
    /// The resource in use.
    pub of: UsageTarget,
    /// Why, as shown on the resource while its deletion waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

/// A resource in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageTarget {
    /// Its name. It cannot change.
    #[schemars(length(min = 1))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "spec.of.name is immutable"}
    ]))]
    pub name: String,
}
