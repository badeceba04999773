//! The kinds that the controller installs.

mod definition;
mod graph;
mod rollout;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

pub use self::{
    definition::{
        CompileStatus, DefinitionStatus, GraphRevision, ResourceGraphDefinition, RevisionView,
        declared_kind,
    },
    graph::{Contribution, Graph, GraphStatus, ManagedResource, is_graph},
    rollout::RolloutStatus,
};

/// Looser than the standard condition, as kro's is: only type and status are required.
fn conditions_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "required": ["status", "type"],
            "properties": {
                "type": {"type": "string", "description": "What the condition is about."},
                "status": {"type": "string", "description": "`True`, `False` or `Unknown`."},
                "reason": {"type": "string", "description": "Why, for programs."},
                "message": {"type": "string", "description": "Why, for people."},
                "lastTransitionTime": {
                    "type": "string",
                    "format": "date-time",
                    "description": "When the status last changed.",
                },
                "observedGeneration": {
                    "type": "integer",
                    "format": "int64",
                    "minimum": 0,
                    "description": "The generation that it speaks of.",
                },
            },
        },
    })
}

/// The CRDs of ResourceGraphDefinition, GraphRevision and Graph.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![ResourceGraphDefinition::crd(), GraphRevision::crd()];
    // kro accepts an object without a spec, so we must too.
    for version in crds.iter_mut().flat_map(|crd| &mut crd.spec.versions) {
        if let Some(root) = version.schema.as_mut().and_then(|s| s.open_api_v3_schema.as_mut()) {
            root.required = None;
        }
    }
    crds.push(Graph::crd());
    crds
}
