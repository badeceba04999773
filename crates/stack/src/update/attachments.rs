//! The `ConfigMaps` that hold a run's log and a plan's diff. Each goes with its Update.
//!
//! The agent has redacted both, so whoever may view the namespace may read them.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::ConfigMap;
use reconcile_core::{
    driver::{Error, Stop},
    object::{Object, Objects},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stack_agent::protocol::Transcript;

use crate::{
    api::names::COMPONENT_LABEL,
    lookup, merge,
    stop::{if_refused, stall},
};

/// It names the format's version.
const DIFF_KEY: &str = "diff.v1.gz";
const LOG_VERSION: &str = "1";

/// Brings `UPDATE-log` up to date.
pub async fn keep_log(maps: &Objects, update: &Object, log: &Transcript) -> Result<(), Stop<()>> {
    let lines = log.lines.to_string();
    let data =
        [("version", LOG_VERSION), ("head", &log.head), ("tail", &log.tail), ("lines", &lines)];
    let data = BTreeMap::from(data.map(|(key, text)| (key.to_owned(), text.to_owned())));
    let content = json!({"data": data});
    match find_or_create(maps, update, "log", &content).await? {
        found if found.parse::<ConfigMap>()?.data == Some(data) => Ok(()),
        behind => maps.update(&behind, content).await.map(drop).map_err(if_refused),
    }
}

/// Stores a diff that is in base64, and returns its `ConfigMap`'s name and its digest.
pub async fn keep_diff(
    maps: &Objects,
    update: &Object,
    packed: &str,
) -> Result<(String, String), Stop<()>> {
    let digest = Sha256::digest(STANDARD.decode(packed).map_err(Error::other)?);
    let content = json!({"immutable": true, "binaryData": {DIFF_KEY: packed}});
    let stored = find_or_create(maps, update, "diff", &content).await?;
    Ok((stored.name().to_owned(), format!("sha256:{}", hex::encode(digest))))
}

async fn find_or_create(
    maps: &Objects,
    update: &Object,
    component: &str,
    content: &Value,
) -> Result<Object, Stop<()>> {
    let name = format!("{}-{component}", update.name());
    match lookup::live(maps, &update.sibling(&name)).await.map_err(if_refused)? {
        Some(found) if found.is_controlled_by(update) => Ok(found),
        Some(found) => Err(stall(format!("{found} belongs to something else"))),
        None => {
            let metadata = json!({
                "name": name,
                "namespace": update.namespace(),
                "labels": {COMPONENT_LABEL: component},
                "ownerReferences": [update.controller_reference()],
            });
            let mut map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            merge::strategic(&mut map, content);
            maps.create(&map).await.map_err(if_refused)
        }
    }
}
