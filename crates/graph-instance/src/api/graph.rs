//! The Graph kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, Resource};
use reconcile_core::object::GroupKind;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use super::conditions_schema;

/// Objects, and how they relate.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kro.run",
    version = "v1alpha1",
    kind = "Graph",
    namespaced,
    status = "GraphStatus",
    doc = "Makes, reads and patches objects as a ServiceAccount. It needs the GraphKind feature gate.",
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(transparent)]
pub struct GraphSpec {
    spec: graph_compiler::GraphSpec,
}

/// What the controller made of a Graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GraphStatus {
    /// `Accepted`, `ResourcesConverged`, and `Ready`, which sums them up.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "ignore")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,
    /// The first 1,000 objects that it has applied, in the order of their nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_resources: Vec<ManagedResource>,
    /// The objects that its patches may have set fields on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contributions: Vec<Contribution>,
    /// The user that it last acted as, and that its deletion acts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_service_account: Option<String>,
    /// The record of its run-once Jobs that have finished.
    #[serde(rename = "fixpoint.dev/finished-jobs", skip_serializing_if = "Option::is_none")]
    pub finished_jobs: Option<String>,
}

/// An object that a Graph has applied.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedResource {
    /// The node that made it.
    #[serde(rename = "nodeID")]
    pub node_id: String,
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Its UID, unless it was adopted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

/// Some fields of an object that the Graph does not own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contribution {
    /// The object's group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// `status`, if the fields are in that.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    /// The field manager that owns the fields.
    pub field_manager: String,
}

pub fn is_graph(kind: &GroupKind) -> bool {
    kind.group() == Graph::group(&()) && kind.kind() == Graph::kind(&())
}

/// Each pass works them out afresh, and kro's may lack fields that the type needs.
fn ignore<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Condition>, D::Error> {
    IgnoredAny::deserialize(input).map(|_| Vec::new())
}
