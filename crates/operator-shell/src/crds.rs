//! Waiting until the cluster has this release's CRDs.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use reconcile_core::object::{Key, Objects};

use crate::Shell;

impl Shell {
    /// Waits while one of `crds` is missing, or its status lacks a field of ours, as an older
    /// release's may. The server would silently drop such a field. Without the right to get a CRD,
    /// it warns and goes on.
    pub async fn await_crds(&self, crds: &[CustomResourceDefinition]) {
        let definitions = Objects::of::<CustomResourceDefinition>(self.client());
        for ours in crds {
            let (key, mut warned) = (Key::of_resource(ours), false);
            loop {
                let fault = match definitions.get_live(&key).await {
                    Ok(Some(theirs)) if theirs.parse().is_ok_and(|it| fits(&it, ours)) => break,
                    Err(error) if error.code() == Some(403) => {
                        break tracing::warn!(%error, "trusting that the CRD is this release's");
                    }
                    Ok(Some(_)) => "it lacks fields of this release".to_owned(),
                    Ok(None) => "it is not installed".to_owned(),
                    Err(error) => error.to_string(),
                };
                if !std::mem::replace(&mut warned, true) {
                    let remedy = format!("apply what `{}-controller crds` prints", self.name());
                    tracing::warn!("waiting for CRD {key}: {fault}; {remedy}");
                }
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        }
    }
}

fn fits(theirs: &CustomResourceDefinition, ours: &CustomResourceDefinition) -> bool {
    status_of(ours).is_none_or(|ours| status_of(theirs).is_some_and(|theirs| covers(theirs, ours)))
}

fn status_of(crd: &CustomResourceDefinition) -> Option<&JSONSchemaProps> {
    let stored = crd.spec.versions.iter().find(|version| version.storage)?;
    stored.schema.as_ref()?.open_api_v3_schema.as_ref()?.properties.as_ref()?.get("status")
}

fn covers(theirs: &JSONSchemaProps, ours: &JSONSchemaProps) -> bool {
    let field = |name| theirs.properties.as_ref()?.get(name);
    let mut fields = ours.properties.iter().flatten();
    fields.all(|(name, ours)| field(name).is_some_and(|theirs| covers(theirs, ours)))
}
