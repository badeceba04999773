//! The `spec` of a Graph. Doc comments here become the descriptions in the CRD.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    ExternalRef, Gvk, Resource,
    compile::entry,
    definition::{ACCOUNT_NAME, dimensions, free_form, null_as_empty},
    diagnostic::Report,
};

/// Objects, and how they relate. It has no schema and no instances.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
#[non_exhaustive]
pub struct GraphSpec {
    /// The nodes, in any order. Expressions decide which comes first.
    #[schemars(length(min = 1))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["id"]))]
    pub nodes: Vec<GraphNode>,
    /// The ServiceAccount, in the Graph's namespace, that it reads and writes as. The default is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(ACCOUNT_NAME), length(max = 253))]
    pub service_account_name: Option<String>,
}

/// One node. It has exactly one of `template`, `ref`, `def`, `patch` and `graph`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields, extend("x-kubernetes-validations" = json!([{
    "rule": "[has(self.template), has(self.ref), has(self.def), has(self.patch), has(self.graph)].exists_one(it, it)",
    "message": "exactly one of template, ref, def, patch or graph must be provided",
}])))]
#[non_exhaustive]
pub struct GraphNode {
    /// The name by which expressions refer to this node.
    #[schemars(pattern("^[A-Za-z][A-Za-z0-9]*$"))]
    pub id: String,
    /// An object to create. String values may hold `${...}` expressions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub template: Option<Value>,
    /// Existing objects to read and watch. They are never written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#ref: Option<ExternalRef>,
    /// Values for other nodes to read. No object is read or written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub def: Option<Value>,
    /// Fields to set on an existing object, written as a partial manifest. The object is never created or deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub patch: Option<Value>,
    /// More `nodes`, in a scope of their own. Others read them as `${ID.INNER}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub graph: Option<Value>,
    /// Expressions that must all hold for the Graph to be ready. They hold no other node back.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub ready_when: Vec<String>,
    /// Expressions that must all hold, or this node and its dependents are left out.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub include_when: Vec<String>,
    /// Repeats the node. Each entry maps one iterator name to a list; several entries give every combination.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "dimensions")]
    pub for_each: Vec<BTreeMap<String, String>>,
}

impl GraphSpec {
    /// The kinds that [`compile_graph`](crate::compile_graph) will look for in its catalog, sorted, each once.
    pub fn required_kinds(&self) -> Vec<Gvk> {
        entry::required_kinds(&entry::of_graph(self, &mut Report::default()))
    }

    /// Every node, however nested, under the id that [`Node::id`](crate::Node::id) gives it. A `def` or `patch` is its
    /// `template`.
    pub fn resources(&self) -> Vec<Resource> {
        let entries = entry::of_graph(self, &mut Report::default()).into_iter();
        entries.map(|entry| Resource { id: entry.id(), ..entry.resource.into_owned() }).collect()
    }
}
