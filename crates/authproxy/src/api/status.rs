use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is selected now, and how much of it runs the current proxy. Its size has a fixed limit.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuthProxyWorkloadStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `UpToDate` is true once every workload that needs to roll has been told to. `Ready` is true once those
    /// rollouts have replaced every pod, no workload is left without pods, and no proxy is failing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many workloads are selected.
    pub workloads: Option<u32>,
    /// How many pods are selected, not counting those that have finished or are terminating.
    pub pods: Option<u32>,
    /// How many of those pods have the proxy exactly as it is now specified.
    pub current_pods: Option<u32>,
    /// The image used while the spec names none. It changes only when the controller is asked to upgrade proxies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_image: Option<String>,
    /// Up to 50 of the selected workloads: those that need attention first, then by name.
    #[serde(rename = "WorkloadStatus", skip_serializing_if = "Vec::is_empty")]
    pub workload_status: Vec<WorkloadStatus>,
    /// Failing pods that were deleted to get them a working proxy. An entry counts against its owner's budget
    /// until a newer pod is seen with the proxy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
}

/// One selected workload.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadStatus {
    /// Its kind.
    pub kind: String,
    /// Its API version, such as `apps/v1`.
    pub version: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// `WorkloadUpToDate` is true if all its pods run the current proxy.
    pub conditions: Vec<Condition>,
}

/// The pods of one owner that were deleted so that they would come back with the proxy.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repair {
    /// The owner's kind, with its API group unless it is built in.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
    /// The UIDs of the pods. Each is recorded here before it is deleted.
    pub pods: Vec<String>,
    /// When the newest selected pod had been created at that point.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest_pod_time: Option<Time>,
}
