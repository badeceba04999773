//! How far a rollout has got.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far the newest revision has got. Instances that are being deleted do not count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// The revision that is being rolled out.
    pub revision: i64,
    /// How many instances there are.
    #[schemars(with = "i64")]
    pub instances: usize,
    /// How many have that revision as their target.
    #[schemars(with = "i64")]
    pub updated: usize,
    /// How many of the updated are ready on it.
    #[schemars(with = "i64")]
    pub ready: usize,
    /// How many of the updated are in `ERROR`.
    #[schemars(with = "i64")]
    pub failing: usize,
    /// How many are left out, being pinned to another revision or suspended.
    #[schemars(with = "i64")]
    pub held: usize,
    /// The wave whose turn it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<String>,
    /// When an instance was last updated or got ready, while the rollout is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_progress_time: Option<Time>,
}
