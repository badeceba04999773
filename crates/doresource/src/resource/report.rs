//! The status of a resource: a masked, bounded view of its record.

use std::time::Duration;

use doresource_runner::protocol::SIGNATURE_KEY;
use operator_shell::Next;
use reconcile_core::{
    object::Object,
    status::{Conditions, Truth},
};
use serde_json::{Value, json};

use super::{
    BLOCKED, CONTROLLER, Outcome, Pass, annotations,
    converge::MAX_CORRECTIONS,
    decide,
    ledger::Ledger,
    record::{Resource, Standing},
    takeover,
};
use crate::{
    api::{DoResourceStatus, Json, names},
    context::{Context, after, spec_of, status_of},
    fault::{Fault, Reason, compact},
    store,
    values::marks,
};

const OUTPUT_BYTES: usize = 128 * 1024;
const CHECKPOINT_BYTES: usize = 256 * 1024;
/// Watches end a wait. These only cover for a change that no watch reports.
const WAITING_BACKSTOP: Duration = Duration::from_mins(1);
const BLOCKED_BACKSTOP: Duration = Duration::from_secs(15);
const DRAINING: Duration = Duration::from_secs(1);

impl Pass<'_> {
    /// Says that a create is under way. A retry leaves the last failure in view.
    pub(super) async fn report_creating(&mut self) {
        let (object, context) = (&self.object, self.context);
        let synced = object.condition("Synced");
        if synced["reason"] == object.condition("Ready")["reason"]
            && synced["reason"].as_str().is_some_and(|reason| reason.ends_with("Failed"))
            && synced["observedGeneration"].as_i64() == object.generation()
        {
            return;
        }
        let (mut status, mut conditions) =
            (status_of::<DoResourceStatus>(object), Conditions::of(object));
        conditions.set("Ready", Truth::False, "Creating", "the provider is creating the resource");
        status.conditions = conditions.into_vec();
        match context.report(CONTROLLER, &context.watches.resources, object, &status).await {
            Ok(()) => self.interim = Some(json!(status)),
            Err(error) => tracing::debug!(%error, "a create goes on unannounced"),
        }
    }
}

/// `behind` says that something which the spec asks for is known to be missing.
pub(super) async fn report(
    context: &Context,
    object: &Object,
    ledger: Option<&Ledger<'_>>,
    outcome: Result<Outcome, Fault>,
    behind: bool,
) -> Result<Next, Fault> {
    let mut status: DoResourceStatus = status_of(object);
    let mut conditions = Conditions::of(object);
    let ledger = ledger.filter(|ledger| ledger.is_stored());
    // Until an adoption is complete, nothing may come to depend on the resource.
    let observes =
        || spec_of(object).is_ok_and(|spec| !decide::manages(annotations::policy(&spec)));
    let current =
        ledger.and_then(Ledger::current).filter(|it| it.standing == Standing::Owned || observes());
    // A status that the record has yet to take in must not be overwritten.
    let is_behind = |ledger: &Ledger<'_>| takeover::inherited_id(object, ledger).is_some();
    if ledger.is_some_and(|ledger| matches!(outcome, Ok(Outcome::Synced(_))) || !is_behind(ledger))
    {
        show(&mut status, current);
    }
    conditions.keep("Ready");
    conditions.keep("Synced");
    let next = match outcome {
        Ok(Outcome::Released | Outcome::Queued) => return Ok(Next::Done),
        Ok(Outcome::Draining) => return Ok(Next::RequeueAfter(DRAINING)),
        Err(fault) if fault.reason == Reason::Conflict => return Err(fault),
        Ok(Outcome::Synced(applied_hash)) => {
            status.applied_hash = applied_hash.unwrap_or(status.applied_hash);
            conditions.set("Ready", Truth::True, "Available", "the external resource exists");
            Ok(synced(context, object, &mut status, &mut conditions).await)
        }
        Ok(Outcome::Retiring(message)) => {
            conditions.set("Ready", Truth::True, "Available", "the external resource exists");
            conditions.set("Synced", Truth::False, BLOCKED, &compact(&message));
            until_next_poll(context, object, &mut status);
            let is_news = object["status"]["id"].as_str().unwrap_or_default() != status.id;
            Ok(Next::RequeueAfter(if is_news { Duration::ZERO } else { BLOCKED_BACKSTOP }))
        }
        Ok(Outcome::Absent) => {
            let message = "the external resource does not exist, and spec.managementPolicies does not allow Create";
            conditions.set("Ready", Truth::False, "Missing", message);
            Ok(synced(context, object, &mut status, &mut conditions).await)
        }
        Ok(Outcome::Vanished) => {
            let message = "the external resource no longer exists";
            conditions.set("Ready", Truth::False, "Missing", message);
            context.events.warn(object, "Drifted", message).await;
            Ok(Next::RequeueAfter(Duration::ZERO))
        }
        Ok(Outcome::Waiting(message)) => {
            conditions.set("Ready", Truth::False, "WaitingForDependency", &compact(&message));
            // Whatever failed before is not what holds the resource up now.
            conditions.set("Synced", Truth::Unknown, "WaitingForDependency", "");
            Ok(Next::RequeueAfter(WAITING_BACKSTOP))
        }
        Ok(Outcome::Blocked(message)) => {
            if conditions.previous("Ready").is_none_or(|ready| ready.reason != BLOCKED) {
                context.events.note(object, BLOCKED, &message).await;
            }
            conditions.set("Ready", Truth::False, BLOCKED, &compact(&message));
            Ok(Next::RequeueAfter(BLOCKED_BACKSTOP))
        }
        Err(fault) if fault.reason == Reason::ReconcilePaused => {
            conditions.set("Synced", Truth::False, &fault.reason.to_string(), &fault.message);
            Ok(Next::Done)
        }
        Ok(Outcome::Held(fault)) => {
            failed(context, object, &fault, false, &mut conditions).await;
            Ok(until_next_poll(context, object, &mut status))
        }
        Err(fault) => {
            let was_synced = Some(status.observed_generation) == object.generation();
            let serves = was_synced && !behind && !status.id.is_empty() && !object.is_terminating();
            let is_undecided = matches!(
                fault.reason,
                Reason::CreatePending | Reason::ExternalNameChanged | Reason::AlreadyManaged
            );
            failed(context, object, &fault, serves && !is_undecided, &mut conditions).await;
            let needs_secret =
                matches!(fault.reason, Reason::CredentialsNotReady | Reason::SecretNotAllowed);
            if needs_secret && object.is_terminating() {
                // No watch ties a recorded Secret to its resource.
                Ok(Next::RequeueAfter(BLOCKED_BACKSTOP))
            } else {
                after(fault)
            }
        }
    };
    match current {
        Some(current) if !current.drifted.is_empty() => {
            drifted(context, object, current, &mut conditions).await;
        }
        None if ledger.is_none() => _ = conditions.keep("Drifted"),
        _ => {}
    }
    status.conditions = conditions.into_vec();
    status.conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    context.report(CONTROLLER, &context.watches.resources, object, &status).await?;
    next
}

/// `serves` says that the resource is still what this generation asks for, as far as is known.
async fn failed(
    context: &Context,
    object: &Object,
    fault: &Fault,
    serves: bool,
    conditions: &mut Conditions,
) {
    context.fail(object, conditions, "Synced", fault).await;
    if !serves {
        conditions.set("Ready", Truth::False, &fault.reason.to_string(), &fault.message);
    }
}

async fn synced(
    context: &Context,
    object: &Object,
    status: &mut DoResourceStatus,
    conditions: &mut Conditions,
) -> Next {
    const INVALID_INTERVAL: &str =
        "the annotation crossplane.io/poll-interval is not a positive duration, so 10m is used";
    let message = if annotations::poll_interval(object).is_some() {
        "the last operation succeeded"
    } else {
        INVALID_INTERVAL
    };
    if message == INVALID_INTERVAL
        && conditions.previous("Synced").is_none_or(|synced| synced.message != message)
    {
        context.events.warn(object, "InvalidPollInterval", message).await;
    }
    conditions.set("Synced", Truth::True, "Synced", message);
    status.observed_generation = object.generation().unwrap_or_default();
    until_next_poll(context, object, status)
}

/// Also notes that any request for a read has been met.
fn until_next_poll(context: &Context, object: &Object, status: &mut DoResourceStatus) -> Next {
    object
        .annotation(names::RECONCILE_REQUESTED_AT)
        .unwrap_or_default()
        .clone_into(&mut status.last_handled_reconcile_at);
    Next::RequeueAfter(context.polls.remaining(&object.key()))
}

async fn drifted(
    context: &Context,
    object: &Object,
    resource: &Resource,
    conditions: &mut Conditions,
) {
    let paths = resource.echoes().redact(&resource.drifted.join(", "));
    let (reason, message) = if resource.corrections < MAX_CORRECTIONS {
        ("Drifted", format!("changed from outside: {paths}"))
    } else {
        (
            "DriftNotConverging",
            format!("still changed after {MAX_CORRECTIONS} corrections: {paths}"),
        )
    };
    let message = compact(&message);
    if conditions.previous("Drifted").is_none_or(|known| known.message != message) {
        context.events.warn(object, "Drifted", &message).await;
    }
    conditions.set("Drifted", Truth::True, reason, &message);
}

fn show(status: &mut DoResourceStatus, resource: Option<&Resource>) {
    status.state_version = store::VERSION;
    let Some((resource, id)) =
        resource.and_then(|resource| Some((resource, resource.public_id()?)))
    else {
        (status.id, status.applied_hash) = Default::default();
        (status.outputs, status.engine_state, status.outputs_truncated) = (None, None, false);
        return;
    };
    id.clone_into(&mut status.id);
    let mut outputs = resource.lost_outputs.clone();
    if let Value::Object(known) = marks::masked(&resource.outputs()) {
        outputs.extend(known);
    }
    let mut sizes: Vec<_> = outputs
        .iter()
        .map(|(name, value)| (name.len() + value.to_string().len(), name.clone()))
        .collect();
    sizes.sort();
    let (mut total, count) = (0, outputs.len());
    for (size, name) in sizes {
        total += size;
        if total > OUTPUT_BYTES {
            outputs.remove(&name);
        }
    }
    status.outputs_truncated = outputs.len() < count;
    status.outputs = Some(Json(outputs.into()));
    // Kept for a return to doplane. Secrets in it are encrypted with an empty passphrase.
    let is_public = |text: String| {
        text.len() <= CHECKPOINT_BYTES
            && !text.contains(SIGNATURE_KEY)
            && resource.sensitive.is_empty()
    };
    status.engine_state = resource
        .state
        .checkpoint
        .clone()
        .filter(|checkpoint| is_public(checkpoint.to_string()))
        .map(Json);
}

#[cfg(test)]
mod tests {
    use doresource_runner::protocol::secret;

    use super::*;

    fn shown(resource: Value) -> Value {
        let mut status = DoResourceStatus::default();
        show(&mut status, Some(&serde_json::from_value(resource).unwrap()));
        json!(status)
    }

    #[test]
    fn the_largest_outputs_give_way() {
        let outputs = json!({"blob": "x".repeat(OUTPUT_BYTES), "key": secret("k".into())});
        let status = shown(
            json!({"state": {"id": "a", "outputs": outputs}, "lostOutputs": {"old": "[secret]"}}),
        );
        assert_eq!(status["outputs"], json!({"id": "a", "key": "[secret]", "old": "[secret]"}));
        assert_eq!(status["outputsTruncated"], true);
    }

    #[test]
    fn nothing_that_holds_a_secret_is_shown() {
        let checkpoint = |value| {
            shown(json!({"state": {"id": "urn", "checkpoint": {"a": value}}}))["engineState"]
                .clone()
        };
        assert_eq!(
            [checkpoint(json!(1)), checkpoint(secret(json!(1)))],
            [json!({"a": 1}), Value::Null]
        );
        assert_eq!(
            shown(json!({"state": {"id": "db-hunter22"}, "sensitive": ["hunter22"]})),
            json!({"stateVersion": 1})
        );
    }
}
