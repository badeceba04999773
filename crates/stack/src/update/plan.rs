//! The Secret that holds a copy of a saved plan, so that its approval outlives the pod.
//!
//! It goes with the Update that made it. The agent checks a copy against the plan's id, so whoever
//! can replace the Secret still cannot change what runs.

use base64::{Engine, engine::general_purpose::STANDARD};
use reconcile_core::{
    driver::{Error, Stop},
    object::Objects,
};
use serde_json::json;
use stack_agent::protocol::Secret;

use crate::{
    api::{Update, names::COMPONENT_LABEL},
    lookup,
    stop::if_refused,
};

/// It names the format's version.
const KEY: &str = "plan.v1";

fn name_for(update: &Update, id: &str) -> String {
    format!("{}-plan-{id}", update.spec.workspace_name)
}

pub async fn keep(
    secrets: &Objects,
    update: &Update,
    (id, copy): (&str, &Secret),
) -> Result<(), Stop<()>> {
    let metadata = json!({
        "name": name_for(update, id),
        "namespace": update.namespace(),
        "labels": {COMPONENT_LABEL: "plan"},
        "ownerReferences": [update.controller_reference()],
    });
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
        "immutable": true, "data": {KEY: copy},
    });
    match secrets.create(&secret).await {
        // On a conflict, an earlier pass got this far.
        Err(error) if !error.is_conflict() => Err(if_refused(error)),
        _ => Ok(()),
    }
}

/// The copy of the plan that an up is held to, if there is one.
pub async fn copy(secrets: &Objects, update: &Update) -> Result<Option<Secret>, Error> {
    let Some(id) = &update.spec.plan else { return Ok(None) };
    let secret = lookup::live(secrets, &update.sibling(&name_for(update, id))).await?;
    Ok(secret.and_then(|secret| secret.secret_entry(KEY)).map(|copy| STANDARD.encode(copy).into()))
}
