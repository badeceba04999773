//! The immutable Secret that holds an up's outputs.

use reconcile_core::{
    driver::Stop,
    object::{Object, Objects},
};
use serde_json::json;

use crate::{
    api::{
        StackSummary, Update,
        names::{COMPONENT_LABEL, UPDATE_LABEL},
    },
    merge,
    outputs::Outputs,
    stop::{if_refused, stall},
};

const LABEL_BYTES: usize = 63;

pub fn name_for(update: &str) -> String {
    format!("{update}-stack-outputs")
}

/// Returns the name of a Secret with these outputs: the Stack's present one if they are unchanged.
///
/// A Stack owns the Secrets of its Updates, so that one can outlive the Update that made it without
/// ever being rewritten. An Update that restores the present one makes it under the same name.
pub async fn keep(
    secrets: &Objects,
    update: &Update,
    stack: Option<&Object>,
    outputs: &Outputs,
) -> Result<String, Stop<()>> {
    let keeper = stack.unwrap_or(update);
    let present = stack.and_then(|stack| stack.status::<StackSummary>().ok()?.outputs_secret);
    let own_name = present
        .clone()
        .filter(|_| update.spec.outputs_only)
        .unwrap_or_else(|| name_for(update.name()));
    let fits = async |name: &str| {
        let secret = secrets.get_live(&update.sibling(name)).await.map_err(if_refused)?;
        let fits = |secret: Object| {
            secret.is_controlled_by(keeper)
                && !secret.is_terminating()
                && Outputs::from_secret(&secret) == *outputs
        };
        Ok::<_, Stop<()>>(secret.is_some_and(fits))
    };
    if let Some(present) = present
        && fits(&present).await?
    {
        return Ok(present);
    }
    let label = Some(update.name()).filter(|name| name.len() <= LABEL_BYTES);
    let metadata = json!({
        "name": own_name,
        "namespace": update.namespace(),
        "labels": {COMPONENT_LABEL: "update", UPDATE_LABEL: label},
        "ownerReferences": [keeper.controller_reference()],
    });
    let mut secret = outputs.to_secret();
    merge::strategic(&mut secret, &json!({"metadata": metadata}));
    match secrets.create(&secret).await {
        Ok(_) => Ok(own_name),
        // An earlier pass got this far.
        Err(error) if error.is_conflict() && fits(&own_name).await? => Ok(own_name),
        Err(error) if error.is_conflict() => Err(stall(error.to_string())),
        Err(error) => Err(if_refused(error)),
    }
}
