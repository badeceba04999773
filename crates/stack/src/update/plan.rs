//! The Secret that holds a copy of a saved plan, so that its approval outlives the pod.
//!
//! It goes with the Update that made it. The agent checks a copy against the plan's id, so whoever
//! can replace the Secret still cannot change what runs.

use reconcile_core::object::Object;
use serde_json::json;
use stack_agent::protocol::Secret;

use crate::{
    Error,
    api::{UpdateSpec, names::COMPONENT_LABEL},
    context::Context,
    error::Halt,
    lookup::is_name,
};

/// It names the format's version.
const KEY: &str = "plan.v1";

fn name_for(spec: &UpdateSpec, id: &str) -> String {
    format!("{}-plan-{id}", spec.workspace_name)
}

pub async fn keep(
    cx: &Context,
    update: &Object,
    spec: &UpdateSpec,
    (id, copy): (&str, &Secret),
) -> Result<(), Halt<String>> {
    let metadata = json!({
        "name": name_for(spec, id),
        "namespace": update.namespace(),
        "labels": {COMPONENT_LABEL: "plan"},
        "ownerReferences": [update.controller_reference()],
    });
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
        "immutable": true, "data": {KEY: copy},
    });
    match cx.secrets.create(&secret).await {
        // On a conflict, an earlier pass got this far.
        Err(error) if !error.is_conflict() => Err(Halt::of_request(error)),
        _ => Ok(()),
    }
}

/// The copy of the plan that an up is held to, if there is one.
pub async fn copy(
    cx: &Context,
    update: &Object,
    spec: &UpdateSpec,
) -> Result<Option<Secret>, Error> {
    let name = spec.plan.as_ref().map(|id| name_for(spec, id)).filter(|name| is_name(name));
    let Some(name) = name else { return Ok(None) };
    let secret = cx.secrets.get_live(&update.sibling(&name)).await?;
    Ok(secret.and_then(|secret| secret["data"][KEY].as_str().map(Secret::from)))
}
