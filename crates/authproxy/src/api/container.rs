use k8s_openapi::api::core::v1::{Container, ResourceRequirements, SecurityContext};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Settings of the proxy container.
// Core types are held as JSON, so that they reach the pod exactly as they were stored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProxyContainer {
    /// The proxy image. Without it, the image in `status.defaultImage` is used.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// A whole container to inject in place of the generated one. Only its name is replaced; `instances` and the
    /// other settings here, except `placement` and `rolloutStrategy`, then have no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Container>")]
    pub container: Option<Value>,
    /// Replaces the default requests of 1 CPU and 2Gi of memory, which are fitted to the namespace's limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<ResourceRequirements>")]
    pub resources: Option<Value>,
    /// Replaces the default security context, which meets the `restricted` Pod Security profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<SecurityContext>")]
    pub security_context: Option<Value>,
    /// `NativeSidecar` starts the proxy before every init container. `Container` appends it to the ordinary
    /// containers. Without it, the proxy is a native sidecar from Kubernetes 1.29 on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// `Workload` rolls the selected workloads when this object changes. `None` leaves running pods alone. Cannot be
    /// changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout_strategy: Option<RolloutStrategy>,
    /// `background` renews the proxy's certificates ahead of time. `lazy` renews them when a connection needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh_strategy: Option<RefreshStrategy>,
    /// The most connections that the proxy accepts. 0 means no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_connections: Option<i64>,
    /// Seconds that the proxy waits for open connections to close after SIGTERM.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_sigterm_delay: Option<i64>,
    /// Seconds that the proxy keeps accepting connections after SIGTERM.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub min_sigterm_delay: Option<i64>,
    /// The URL of the Cloud SQL Admin API.
    #[serde(rename = "sqlAdminAPIEndpoint", skip_serializing_if = "String::is_empty")]
    pub sql_admin_api_endpoint: String,
    /// Log errors only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet: Option<bool>,
    /// The proxy's admin server, which listens on localhost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_server: Option<AdminServer>,
    /// The identity that the proxy uses. Without it, the proxy uses the pod's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<Authentication>,
    /// Health checks, metrics and traces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
}

impl ProxyContainer {
    pub(crate) fn credentials_secret(&self) -> Option<&SecretKey> {
        self.authentication.as_ref()?.credentials_secret.as_ref()
    }
}

/// Where in the pod the proxy runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub enum Placement {
    /// An init container that keeps running.
    NativeSidecar,
    /// An ordinary container.
    Container,
    /// Any other value. Admission refuses it.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// Whether a change rolls the selected workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub enum RolloutStrategy {
    /// Change the pod template, so that the workload's own strategy replaces its pods.
    Workload,
    /// Leave the workload alone. Only new pods get the change.
    None,
    /// Any other value. Admission refuses it.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// When the proxy renews its certificates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RefreshStrategy {
    /// When a connection needs it.
    Lazy,
    /// Ahead of time.
    Background,
    /// Any other value. Admission refuses it.
    #[serde(other)]
    #[schemars(skip)]
    Unknown,
}

/// The proxy's admin server.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdminServer {
    /// The port to listen on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub port: Option<i32>,
    /// `Debug` serves Go profiles. `QuitQuitQuit` serves the shutdown endpoint, which is on in any case.
    #[serde(rename = "enableAPIs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub enable_apis: Vec<String>,
}

/// The identity that the proxy uses.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Authentication {
    /// Service accounts to impersonate: the target first, then its delegates.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub impersonation_chain: Vec<String>,
    /// A credentials file from a Secret in the same namespace. It is mounted in the proxy container only, and the
    /// controller never reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret: Option<SecretKey>,
}

/// One key of a Secret.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct SecretKey {
    /// The name of the Secret.
    pub name: String,
    /// The key that holds the file.
    pub key: String,
}

/// Health checks, metrics and traces of the proxy.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Telemetry {
    /// The port for health checks and Prometheus metrics. Without it, the first free port from 9801 is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_port: Option<i32>,
    /// Serve Prometheus metrics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<bool>,
    /// The prefix of Prometheus metric names. Implies `prometheus`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus_namespace: Option<String>,
    /// The project whose quota pays for Admin API calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota_project: Option<String>,
    /// The project that receives Cloud Monitoring metrics and Cloud Trace spans.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry_project: Option<String>,
    /// The prefix of Cloud Monitoring metric names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry_prefix: Option<String>,
    /// Trace one request in this many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry_sample_rate: Option<i64>,
    /// Send nothing to Cloud Trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_traces: Option<bool>,
    /// Send nothing to Cloud Monitoring.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_metrics: Option<bool>,
}
