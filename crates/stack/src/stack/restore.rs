//! Making a deleted outputs Secret again, from the stack's state.

use std::time::Duration;

use reconcile_core::driver::Stop;
use tokio::time::Instant;

use super::{conditions::Reason, decide::Order, due::Cause, scope::Scope};
use crate::{
    api::{Purpose, StackStatus, UpdateStatus, UpdateType},
    lookup,
    stop::{Explain, stall},
};

const RETRY: Duration = Duration::from_mins(5);

/// Why, and when, the last restore failed.
pub type LastFailure = Option<(String, Instant)>;

pub fn failure_of(result: &UpdateStatus) -> LastFailure {
    result.failure.as_ref().map(|_| (result.message.clone().unwrap_or_default(), Instant::now()))
}

/// The run that reads the outputs again, if their Secret is gone. It changes no resource.
pub async fn order(
    cx: Scope<'_>,
    status: &StackStatus,
    failed: &LastFailure,
) -> Result<Option<Order>, Stop<Reason>> {
    // With `preview`, the spec may name another stack than the one that had them.
    let name = status.outputs_secret.as_ref().filter(|_| !cx.stack.spec.preview);
    let Some(name) = name else { return Ok(None) };
    let failed = failed.as_ref().filter(|(_, at)| at.elapsed() < RETRY);
    let order = lookup::secret(cx.pass, name).await.and_then(|secret| match (secret, failed) {
        (Some(secret), _) if secret.is_terminating() => {
            Err(stall("it is being deleted, and a finalizer holds it"))
        }
        (Some(_), _) => Ok(None),
        (None, Some((why, _))) => Err(stall(format!("it is gone, and cannot be restored: {why}"))),
        (None, None) => Ok(Some(Order {
            cause: Cause::OutputsLost,
            changed: vec!["outputsSecret".to_owned()],
            purpose: Purpose::RestoreOutputs,
            kind: UpdateType::Refresh,
            refresh: false,
            plan: None,
        })),
    });
    order.stall_about(Reason::OutputsLost, &format!("Secret {name:?}"))
}
