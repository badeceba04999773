//! The AuthProxyWorkload kind.

mod container;
mod schema;
mod spec;
mod status;

pub use container::{
    AdminServer, Authentication, Placement, ProxyContainer, RefreshStrategy, RolloutStrategy,
    SecretKey, Telemetry,
};
pub use schema::crd;
pub use spec::{AuthProxyWorkload, AuthProxyWorkloadSpec, Instance, WorkloadSelector};
pub use status::{AuthProxyWorkloadStatus, Repair, WorkloadStatus};

/// The API group, which is also the prefix of the annotation on pods and pod templates.
pub const GROUP: &str = "cloudsql.cloud.google.com";

/// Holds an AuthProxyWorkload until its workloads have been told to drop the proxy.
pub const FINALIZER: &str = "cloudsql.cloud.google.com/AuthProxyWorkload-finalizer";

/// The proxy image of an AuthProxyWorkload that names none and has none on record.
pub const DEFAULT_PROXY_IMAGE: &str = "gcr.io/cloud-sql-connectors/cloud-sql-proxy:2.24.1";

pub(crate) const FIELD_MANAGER: &str = "authproxy-controller";
