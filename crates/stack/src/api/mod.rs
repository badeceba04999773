//! The four kinds. Doc comments on their fields are the CRDs' descriptions.
//!
//! Conditions are not part of the status types: `reconcile_core::status::Conditions` keeps them.

mod crds;
mod program;
mod reference;
mod resource;
mod schema;
mod stack;
mod stack_status;
mod update;
mod workspace;

pub use crds::crds;
pub use program::*;
pub use reference::*;
pub use resource::*;
pub use stack::*;
pub use stack_status::*;
pub use update::*;
pub use workspace::*;

pub mod kinds {
    use reconcile_core::object::Kind;

    pub fn stack() -> Kind {
        Kind::new("pulumi.com", "v1", "Stack", "stacks", true)
    }

    pub fn program() -> Kind {
        Kind::new("pulumi.com", "v1", "Program", "programs", true)
    }

    pub fn workspace() -> Kind {
        Kind::new("auto.pulumi.com", "v1alpha1", "Workspace", "workspaces", true)
    }

    pub fn update() -> Kind {
        Kind::new("auto.pulumi.com", "v1alpha1", "Update", "updates", true)
    }
}

/// Names that users, and upstream's operator, rely on.
pub mod names {
    pub const MANAGER: &str = "pulumi-kubernetes-operator";
    pub const PREREQUISITE_MANAGER: &str = "pulumi-kubernetes-operator/prerequisite-request";
    pub const FINALIZER: &str = "finalizer.stack.pulumi.com";

    pub const REQUEST_ANNOTATION: &str = "pulumi.com/reconciliation-request";
    pub const APPROVAL_ANNOTATION: &str = "fixpoint.dev/approved-plan";
    /// On an Update: what its Stack will record as `currentUpdate`, as JSON.
    pub const RUN_ANNOTATION: &str = "fixpoint.dev/run.v1";
    /// On a child: `KIND/NAME/UID` of its owner. Unlike an owner reference, it survives a restore.
    pub const OWNER_ANNOTATION: &str = "fixpoint.dev/owner";
    /// On an outputs Secret: its secret keys, as a sorted JSON array.
    pub const SECRET_KEYS_ANNOTATION: &str = "pulumi.com/secrets";

    /// In the Secret that holds an SSH key: the host keys to trust.
    pub const KNOWN_HOSTS_KEY: &str = "known_hosts";

    pub const STACK_COMPONENT_LABEL: &str = "pulumi.com/component";
    pub const STACK_LABEL: &str = "pulumi.com/stack-name";
    pub const COMPONENT_LABEL: &str = "auto.pulumi.com/component";
    pub const WORKSPACE_LABEL: &str = "auto.pulumi.com/workspace-name";
    pub const UPDATE_LABEL: &str = "auto.pulumi.com/update-name";
}
