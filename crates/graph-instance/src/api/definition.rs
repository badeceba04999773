//! ResourceGraphDefinition and GraphRevision.

use graph_compiler::DefinitionSpec;
use kube::CustomResource;
use reconcile_core::object::{GroupKind, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{RolloutStatus, conditions_schema};

/// A new kind, and the resources that each of its instances stands for.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "kro.run",
    version = "v1alpha1",
    kind = "ResourceGraphDefinition",
    shortname = "rgd",
    status = "DefinitionStatus",
    doc = "Defines a new kind, and the resources that each of its instances stands for.",
    printcolumn = r#"{"name":"APIVERSION","type":"string","jsonPath":".spec.schema.apiVersion"}"#,
    printcolumn = r#"{"name":"KIND","type":"string","jsonPath":".spec.schema.kind"}"#,
    printcolumn = r#"{"name":"STATE","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"ROLLOUT","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"RolledOut\")].reason"}"#,
    printcolumn = r#"{"name":"TOPOLOGICALORDER","type":"string","priority":1,"jsonPath":".status.topologicalOrder"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(transparent)]
pub struct ResourceGraphDefinitionSpec {
    spec: DefinitionSpec,
}

/// What the controller made of a definition.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionStatus {
    /// `Active` while this version of the definition is being served, else `Inactive`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// The number of the newest GraphRevision ever issued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_issued_revision: Option<i64>,
    /// The newest revision that every instance has been ready on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_rolled_out_revision: Option<i64>,
    /// How far the newest revision has got. Without `spec.rollout`, it is there only until that is done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    #[serde(flatten)]
    pub graph: CompileStatus,
}

/// One accepted version of a definition. It cannot be changed.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "internal.kro.run",
    version = "v1alpha1",
    kind = "GraphRevision",
    shortname = "gr",
    status = "CompileStatus",
    doc = "One accepted version of a ResourceGraphDefinition. The controller writes these.",
    selectable = ".spec.snapshot.name",
    printcolumn = r#"{"name":"RGD","type":"string","priority":1,"jsonPath":".spec.snapshot.name"}"#,
    printcolumn = r#"{"name":"REVISION","type":"integer","jsonPath":".spec.revision"}"#,
    printcolumn = r#"{"name":"HASH","type":"string","priority":1,"jsonPath":".metadata.labels.kro\\.run/graph-revision-hash"}"#,
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "spec is immutable"}]))]
pub struct GraphRevisionSpec {
    /// Its place in the definition's history, from 1.
    #[schemars(range(min = 1))]
    revision: i64,
    /// The definition as it was.
    snapshot: Snapshot,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Snapshot {
    /// The definition's name.
    name: String,
    /// The definition's generation.
    generation: i64,
    /// The definition's spec.
    spec: DefinitionSpec,
}

/// The outcome of compiling a definition.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompileStatus {
    /// What holds and what does not. `Ready` comes last, and sums up the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition>,
    /// The resources' ids, each after those that it depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topological_order: Vec<String>,
    /// The resources that depend on others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Dependent>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Dependent {
    /// The resource's id.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The resources that its expressions mention.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The other resource's id.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
}

/// A GraphRevision's spec. Its snapshot can take a megabyte, and is read only as far as `S` asks.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "S: Default + Deserialize<'de>"))]
pub struct RevisionView<'a, S = IgnoredAny> {
    pub revision: i64,
    #[serde(borrow)]
    pub snapshot: SnapshotView<'a, S>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "S: Default + Deserialize<'de>"))]
pub struct SnapshotView<'a, S> {
    pub name: &'a str,
    pub generation: i64,
    pub spec: S,
}

impl<'a, S: Default + Deserialize<'a>> RevisionView<'a, S> {
    pub fn of(revision: &'a Object) -> Self {
        revision.spec().unwrap_or_default()
    }
}

/// The kind that a definition declares, whether or not the rest of it is valid.
pub fn declared_kind(definition: &Object) -> GroupKind {
    #[derive(Deserialize)]
    struct Spec {
        schema: Names,
    }
    #[derive(Default, Deserialize)]
    struct Names {
        kind: String,
        group: Option<String>,
    }
    let Names { kind, group } = definition.spec().map(|it: Spec| it.schema).unwrap_or_default();
    GroupKind::new(group.as_deref().filter(|group| !group.is_empty()).unwrap_or("kro.run"), &kind)
}

impl DefinitionStatus {
    /// The part of a definition's status that no pass can work out afresh.
    pub fn stored(definition: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct View {
            state: String,
            last_issued_revision: Option<i64>,
            last_rolled_out_revision: Option<i64>,
            rollout: Option<RolloutStatus>,
        }
        let View { state, last_issued_revision, last_rolled_out_revision, rollout } =
            definition.status().unwrap_or_default();
        Self {
            state,
            last_issued_revision,
            last_rolled_out_revision,
            rollout,
            graph: CompileStatus::default(),
        }
    }
}

impl CompileStatus {
    /// The shape of `graph`, with no conditions yet.
    pub fn of(graph: &graph_compiler::Graph) -> Self {
        let dependents = graph.nodes().iter().filter(|node| !node.dependencies().is_empty());
        let dependent = |node: &graph_compiler::Node| Dependent {
            id: node.id().to_owned(),
            dependencies: node.dependencies().iter().cloned().map(|id| Dependency { id }).collect(),
        };
        Self {
            conditions: Vec::new(),
            topological_order: graph.nodes().iter().map(|node| node.id().to_owned()).collect(),
            resources: dependents.map(dependent).collect(),
        }
    }
}
