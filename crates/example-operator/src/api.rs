//! The Site kind.

use std::collections::BTreeMap;

use reconcile_core::driver;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Some pages, each kept in a ConfigMap, and a bucket outside the cluster.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, kube::CustomResource)]
#[kube(group = "example.com", version = "v1", kind = "Site", namespaced, status = "Status")]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub pages: BTreeMap<String, String>,
    pub token_secret: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub pages: Vec<String>,
    pub page_count: usize,
    #[serde(flatten)]
    pub common: driver::Status,
}
