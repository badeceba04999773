#![expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AuthProxyWorkloadStatus, ProxyContainer, RolloutStrategy};

/// Which pods get a Cloud SQL Auth Proxy, and which database instances it serves.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "cloudsql.cloud.google.com",
    version = "v1",
    kind = "AuthProxyWorkload",
    doc = "Adds a Cloud SQL Auth Proxy to the pods of the workloads that it selects.",
    namespaced,
    status = "AuthProxyWorkloadStatus",
    printcolumn(name = "Selects", type_ = "string", json_path = ".spec.workloadSelector.kind"),
    printcolumn(name = "Workloads", type_ = "integer", json_path = ".status.workloads"),
    printcolumn(name = "Pods", type_ = "integer", json_path = ".status.pods"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.currentPods"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["instances", "workloadSelector"]))]
#[non_exhaustive]
pub struct AuthProxyWorkloadSpec {
    /// The workloads whose pods get the proxy. Cannot be changed.
    pub workload_selector: WorkloadSelector,
    /// The database instances that the proxy listens for.
    #[schemars(length(min = 1))]
    pub instances: Vec<Instance>,
    /// Settings of the proxy container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_proxy_container: Option<ProxyContainer>,
}

/// Selects workloads in the same namespace, by name or by their own labels.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["kind"]))]
#[non_exhaustive]
pub struct WorkloadSelector {
    /// Pod, Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or CronJob; or any other owner of pods, written with
    /// its API group, such as `Rollout.argoproj.io`.
    #[schemars(pattern(r"\w+(\.\w+)*"))]
    pub kind: String,
    /// The name of one workload. Set either this or `selector`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Matches the labels of the workload itself, not those of its pod template. An empty selector matches all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

/// One database instance, and the TCP port or Unix socket on which the pod reaches it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Instance {
    /// The instance connection name, `project:region:instance`, or a DNS name that resolves to one.
    pub connection_string: String,
    /// The TCP port to listen on. Without it, the first free port from 5000 is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub port: Option<i32>,
    /// An environment variable to set to the port, in every container.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub port_env_name: String,
    /// An environment variable to set to `127.0.0.1`, in every container.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host_env_name: String,
    /// The absolute path of a Unix socket to listen on instead of a port. Its directory is shared by every container.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unix_socket_path: String,
    /// An environment variable to set to the socket path, in every container.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unix_socket_path_env_name: String,
    /// Log in to the database as the proxy's IAM identity.
    #[serde(rename = "autoIAMAuthN", skip_serializing_if = "Option::is_none")]
    pub auto_iam_authn: Option<bool>,
    /// Connect to the instance's private address.
    #[serde(rename = "privateIP", skip_serializing_if = "Option::is_none")]
    pub private_ip: Option<bool>,
    /// Connect through Private Service Connect. Excludes `privateIP`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub psc: Option<bool>,
}

impl AuthProxyWorkloadSpec {
    /// The container settings, all unset if the spec has none.
    pub(crate) fn settings(&self) -> &ProxyContainer {
        static UNSET: std::sync::LazyLock<ProxyContainer> =
            std::sync::LazyLock::new(ProxyContainer::default);
        self.auth_proxy_container.as_ref().unwrap_or(&UNSET)
    }

    pub(crate) fn rollout_strategy(&self) -> RolloutStrategy {
        self.settings().rollout_strategy.unwrap_or(RolloutStrategy::Workload)
    }
}
