//! Filling in what upstream's operator does not record.

use reconcile_core::object::Object;
use serde::Deserialize;

use super::{history, scope::Scope};
use crate::api::{Deployed, Failure, FailureReason, Location, StackStatus, UpdateSpec, UpdateType};

pub fn adopt(cx: Scope<'_>, status: &mut StackStatus) {
    // Unless the status names it, it is pruned.
    if status.outputs_secret.is_none() && !status.outputs.is_empty() {
        let mut updates = cx.own_updates();
        history::rank(&mut updates, status, "");
        status.outputs_secret = updates.iter().find_map(history::secret_of).map(str::to_owned);
    }
    // We note the location before any run.
    if status.location.is_none() && status.deployed.is_none() {
        status.deployed = deployment(cx, status);
    }
}

fn deployment(cx: Scope<'_>, status: &StackStatus) -> Option<Deployed> {
    let (spec, last) = (&cx.stack.spec, status.last_update.as_ref()?);
    let is_up = |it: &Object| it.spec().is_ok_and(|it: UpdateSpec| it.kind == UpdateType::Up);
    let has_updated = last.kind != UpdateType::Preview
        || !status.outputs.is_empty()
        || (!spec.preview && !last.succeeded() && !last.last_successful_commit.is_empty())
        || cx.own_updates().iter().any(is_up);
    let (stack, environment) = (spec.stack.clone(), spec.environment.clone());
    // A destroy records no revision of its own.
    let attempted = Some(&last.last_attempted_commit).filter(|commit| !commit.is_empty());
    has_updated.then(|| Deployed {
        location: Location { stack, environment, ..Location::default() },
        commit: attempted.unwrap_or(&last.last_successful_commit).clone(),
        uid: cx.stack.uid().to_owned(),
    })
}

/// The failure of an Update that has it only in a condition.
pub fn failure(update: &Object) -> Option<Failure> {
    let failed = update.find_condition("Failed").filter(|_| update.is_true("Failed"))?;
    let reason = FailureReason::deserialize(&serde_json::Value::from(failed.reason));
    Some(Failure { reason: reason.unwrap_or_default(), ..Failure::default() })
}
