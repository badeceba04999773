//! The Secret that `writeOutputsToSecret` asks for.

use k8s_openapi::api::core::v1::Secret;
use reconcile_core::{
    apply::Receipts,
    driver::{Context, Stop},
};
use serde_json::json;

use super::scope::Scope;
use crate::{
    api::{StackStatus, UpdateType, WrittenSecret, names},
    children, lookup,
    outputs::Outputs,
    stop::{if_refused, stall},
};

/// Writes the Secret, and deletes one that the spec no longer names.
pub async fn write(
    Scope { shared, pass, stack }: Scope<'_>,
    status: &mut StackStatus,
) -> Result<(), Stop<()>> {
    let wanted = stack.spec.write_outputs_to_secret.as_ref();
    if let Some(written) = &status.written_secret
        && wanted.is_none_or(|wanted| wanted.name != written.name)
    {
        let old = lookup::secret(pass, &written.name).await?;
        if let Some(old) = old.filter(|it| it.uid() == written.uid && it.is_controlled_by(stack)) {
            pass.delete(&shared.secrets, &old).await.map_err(if_refused)?;
        }
        status.written_secret = None;
    }
    let Some(wanted) = wanted else { return Ok(()) };
    let Some(outputs) = present_outputs(pass, status).await? else { return Ok(()) };
    let name = wanted.name.clone();
    if let Some(existing) = lookup::secret(pass, &name).await?
        && existing.parse::<Secret>()?.immutable == Some(true)
    {
        return Err(stall(format!("Secret {name:?} already exists, and is immutable")));
    }
    let mut receipts = Receipts::parse(status.written_secret.as_ref().map_or("", |it| &it.receipt));
    let labels = json!({names::STACK_COMPONENT_LABEL: "stack", names::STACK_LABEL: stack.name()});
    let data = outputs.plain_data(&wanted.outputs);
    let secret = json!({"metadata": {"name": name, "labels": labels}, "data": data});
    let written = children::apply(pass, &shared.secrets, secret, Some(&mut receipts)).await;
    let written = written.map_err(if_refused)?;
    let uid = written.uid().to_owned();
    status.written_secret = Some(WrittenSecret { name, uid, receipt: receipts.to_string() });
    if written.is_terminating() {
        return Err(stall(format!("{written} is being deleted, and a finalizer holds it")));
    }
    Ok(())
}

/// `None` if they are not known, which must not empty the Secret.
async fn present_outputs(
    pass: &Context,
    status: &StackStatus,
) -> Result<Option<Outputs>, Stop<()>> {
    if let Some(name) = &status.outputs_secret {
        return Ok(lookup::secret(pass, name).await?.as_ref().map(Outputs::from_secret));
    }
    let last = status.last_update.as_ref();
    let updated = last.is_some_and(|last| last.succeeded() && last.kind == UpdateType::Up);
    Ok((updated && status.outputs.is_empty() && status.outputs_omitted.is_empty())
        .then(Outputs::default))
}
