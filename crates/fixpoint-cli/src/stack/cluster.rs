//! The requests that the commands make, all in one namespace.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Client,
    api::{Patch, PatchParams},
    core::Request,
};
use reconcile_core::object::{ApiError, Key, Kind, Objects};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::objects::{APPROVAL_ANNOTATION, Stack, Update};

const PATIENCE: Duration = Duration::from_mins(1);
const LATE: &str = "the API server did not answer in time";

pub struct Cluster {
    client: Client,
    pub namespace: String,
}

impl Cluster {
    pub fn new(client: Client, namespace: String) -> Self {
        Self { client, namespace }
    }

    pub async fn stack(&self, name: &str) -> Result<Stack> {
        let found = self.get(Kind::new("pulumi.com", "v1", "Stack", "stacks", true), name).await?;
        found.with_context(|| format!("there is no Stack {name} in namespace {}", self.namespace))
    }

    pub async fn update(&self, name: &str) -> Result<Option<Update>> {
        self.get(Kind::new("auto.pulumi.com", "v1alpha1", "Update", "updates", true), name).await
    }

    pub async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>> {
        self.get(Kind::of::<ConfigMap>(), name).await
    }

    /// The annotation names the plan, so it cannot approve one that has replaced it meanwhile.
    pub async fn approve(&self, stack: &Stack, plan: &str) -> Result<()> {
        let metadata =
            json!({"uid": stack.metadata.uid, "annotations": {APPROVAL_ANNOTATION: plan}});
        let params =
            PatchParams { field_manager: Some("fixpoint".into()), ..PatchParams::default() };
        let stacks =
            Request::new(format!("/apis/pulumi.com/v1/namespaces/{}/stacks", self.namespace));
        let request =
            stacks.patch(stack.name(), &params, &Patch::Merge(json!({"metadata": metadata})))?;
        let answer =
            timeout(PATIENCE, self.client.request::<Value>(request)).await.context(LATE)?;
        answer.map(drop).map_err(|error| ApiError::from_kube("approve the plan", error).into())
    }

    async fn get<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<Option<T>> {
        let (objects, key) =
            (Objects::new(self.client.clone(), kind), Key::new(Some(&self.namespace), name));
        if !key.is_addressable() {
            return Ok(None);
        }
        let found = timeout(PATIENCE, objects.get_live(&key)).await.context(LATE)??;
        Ok(found.map(|object| object.parse()).transpose()?)
    }
}
