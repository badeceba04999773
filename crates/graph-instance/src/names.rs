//! The names that kro stores in a cluster. Changing any of them breaks take-over and rollback.

use reconcile_core::object::Object;

pub const FINALIZER: &str = "kro.run/finalizer";
pub const GRAPH_FINALIZER: &str = "kro.run/graph-finalizer";
/// The tool's name in the ApplySet tooling annotation.
pub const TOOL: &str = "kro";
pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"), "-fixpoint");

pub mod manager {
    pub const CHILDREN: &str = "kro.run/applyset";
    pub const INVENTORY: &str = "kro.run/applyset-parent";
    pub const LABELLER: &str = "kro.run/labeller";
    /// For everything that is not an apply.
    pub const OTHER: &str = "kro";
}

pub mod label {
    pub const OWNED: &str = "kro.run/owned";
    pub const VERSION: &str = "kro.run/kro-version";
    pub const DEFINITION_ID: &str = "kro.run/resource-graph-definition-id";
    pub const DEFINITION_NAME: &str = "kro.run/resource-graph-definition-name";
    pub const REVISION_HASH: &str = "kro.run/graph-revision-hash";
    pub const INSTANCE_ID: &str = "kro.run/instance-id";
    pub const INSTANCE_NAME: &str = "kro.run/instance-name";
    pub const INSTANCE_NAMESPACE: &str = "kro.run/instance-namespace";
    pub const INSTANCE_GROUP: &str = "kro.run/instance-group";
    pub const INSTANCE_VERSION: &str = "kro.run/instance-version";
    pub const INSTANCE_KIND: &str = "kro.run/instance-kind";
    pub const NODE_ID: &str = "kro.run/node-id";
    pub const COLLECTION_INDEX: &str = "kro.run/collection-index";
    pub const COLLECTION_SIZE: &str = "kro.run/collection-size";
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
}

pub mod annotation {
    pub const APPLY_ORDER: &str = "internal.kro.run/apply-order";
    pub const INVENTORY_HASH: &str = "internal.kro.run/applyset-inventory-hash";
    pub const TOOLING: &str = "applyset.kubernetes.io/tooling";
    pub const RECONCILE: &str = "kro.run/reconcile";
    pub const ALLOW_BREAKING: &str = "kro.run/allow-breaking-changes";
    pub const RECEIPTS: &str = "fixpoint.dev/receipts";
    pub const DELETION_POLICY: &str = graph_compiler::KRO_DELETION_POLICY_ANNOTATION;
    pub const DEPENDENCIES: &str = "fixpoint.dev/dependencies";
    pub const NESTING: &str = "fixpoint.dev/nesting";
    pub const REAPPLY: &str = "fixpoint.dev/reapply";
    pub const PIN: &str = "kro.run/graph-revision";
    pub const ADMITTED: &str = "fixpoint.dev/admitted-revision";
    pub const REVISION_HASH: &str = "fixpoint.dev/revision-hash";
    pub const APPLIED_AS: &str = "fixpoint.dev/applied-as";
    pub const FINISHED_JOBS: &str = "fixpoint.dev/finished-jobs";
    pub const PATCHES: &str = "fixpoint.dev/patches";
}

pub mod gate {
    pub const OMIT: &str = "CELOmitFunction";
    pub const CONDITION_EVENTS: &str = "InstanceConditionEvents";
    pub const CONDITION_METRICS: &str = "InstanceConditionMetrics";
    pub const CONSERVATIVE_CRDS: &str = "ConservativeCRDComparison";
    pub const DELETION_POLICY: &str = "DeletionPolicy";
    pub const GRAPH_KIND: &str = "GraphKind";
    pub const PINNING: &str = "GraphRevisionPinning";
    pub const VERSIONS: &str = "MultiVersionSchema";
}

/// The version label to write. An object keeps the one it has, so that an upgrade writes nothing.
pub fn version_for(object: &Object) -> &str {
    object.label(label::VERSION).unwrap_or(VERSION)
}

/// A name as a label value. Names may have 253 bytes and label values only 63, so a longer one is
/// cut and ends in a digest of the whole.
pub fn label_value(name: &str) -> String {
    const LONGEST: usize = 63;
    if name.len() <= LONGEST {
        return name.to_owned();
    }
    reconcile_core::fingerprint::Fingerprint::default().name(name)
}
