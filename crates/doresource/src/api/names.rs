//! Labels, annotations and finalizers. All but those under `fixpoint.dev` are shared with doplane.

pub const FIELD_MANAGER: &str = "doplane";
pub const FINALIZER: &str = "do.pulumi.com/finalizer";
pub const TYPED_API_FINALIZER: &str = "do.pulumi.com/typed-api";
/// On a profile, under `--protect-profiles`.
pub const IN_USE_FINALIZER: &str = "fixpoint.dev/in-use";
/// On a composite or typed object, until its children are gone.
pub const CHILDREN_FINALIZER: &str = "fixpoint.dev/children";

pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub const CREATE_PENDING: &str = "crossplane.io/external-create-pending";
pub const CREATE_SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
pub const CREATE_FAILED: &str = "crossplane.io/external-create-failed";
pub const PAUSED: &str = "crossplane.io/paused";
pub const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
pub const RECONCILE_REQUESTED_AT: &str = "crossplane.io/reconcile-requested-at";
pub const APPROVE_REPLACEMENT: &str = "do.pulumi.com/approve-replacement";
/// On a generated CRD: `resource:<token>` or `composite:<definition>`.
pub const CRD_OWNER: &str = "do.pulumi.com/owner";
/// On a child: the annotations that it last received from its parent.
pub const FORWARDED: &str = "fixpoint.dev/forwarded";
/// On a child: the external name that it last received from its parent.
pub const FORWARDED_NAME: &str = "fixpoint.dev/forwarded-name";
/// On a child: the optional spec fields that its parent has set, separated by commas.
pub const RENDERED_FIELDS: &str = "fixpoint.dev/rendered-fields";
/// On a child that has no controller: the `Kind/name` of the parent that may take it back.
pub const CHILD_OF: &str = "fixpoint.dev/child-of";
/// On a composite: its approval of a revision, and a digest of what that revision held.
pub const APPROVED_CONTENT: &str = "fixpoint.dev/approved-content";
/// On a composite: the revision that it stays on, and a digest of what that revision held.
pub const PINNED_CONTENT: &str = "fixpoint.dev/pinned-content";
/// On a resource: objects, as `namespace/name`, that have its id and do not manage its resource.
pub const NOT_MANAGED_BY: &str = "fixpoint.dev/not-managed-by";
/// On a Secret in the runner namespace: the namespaces whose objects may name it.
pub const GRANTED_TO: &str = "fixpoint.dev/granted-to";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const DOPLANE: &str = "doplane";
pub const MANAGED_BY_DOPLANE: &str = "app.kubernetes.io/managed-by=doplane";
pub const COMPOSITE: &str = "do.pulumi.com/composite";
pub const COMPOSITE_RESOURCE: &str = "do.pulumi.com/composite-resource";
pub const VERB: &str = "do.pulumi.com/verb";
/// On our runners: `pool` or `job`.
pub const RUNNER: &str = "fixpoint.dev/runner";

/// Secrets of these types are the controller's own, and no object may name them.
pub const PRIVATE_SECRET_TYPES: &str = "fixpoint.dev/";
pub const STATE_SECRET_TYPE: &str = "fixpoint.dev/doresource-state";
pub const KEYS_SECRET_TYPE: &str = "fixpoint.dev/doresource-runner-keys";

pub const COMPOSITE_KIND: &str = "DoComposite";
pub const TYPED_GROUP: &str = "typed.do.pulumi.com";
pub const TYPED_VERSION: &str = "v1alpha1";
