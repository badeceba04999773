//! The status of a resource: a masked, bounded view of its record, and how the pass ended.

use std::time::Duration;

use doresource_runner::protocol::SIGNATURE_KEY;
use reconcile_core::{
    driver::Level,
    status::{Conditions, Truth},
};
use serde_json::Value;

use super::{
    annotations, decide,
    ledger::Ledger,
    record::{MAX_CORRECTIONS, Ownership, Resource},
    state::Pass,
    takeover,
};
use crate::{
    api::{DoResourceSpec, DoResourceStatus, Json},
    conditions::{fail, reason_of, warn_once},
    reason::{Cause, Reason, Stop, StopExt, compact},
    store,
    values::marks,
};

const OUTPUT_BYTES: usize = 128 * 1024;
const CHECKPOINT_BYTES: usize = 256 * 1024;
/// Watches end a wait. These only cover for a change that no watch reports.
const WAITING_BACKSTOP: Duration = Duration::from_mins(1);
const BLOCKED_BACKSTOP: Duration = Duration::from_secs(15);

/// Says that a create is under way. A retry leaves the last failure in view.
pub async fn creating(pass: &mut Pass) {
    let (synced, ready) =
        (pass.object().current_condition("Synced"), reason_of(pass.object(), "Ready"));
    if synced.is_some_and(|it| it.reason == ready && ready.ends_with("Failed")) {
        return;
    }
    pass.conditions.set("Ready", Truth::False, "Creating", "the provider is creating the resource");
    if let Err(error) = pass.report_progress().await {
        tracing::debug!(%error, "a create goes on unannounced");
    }
    pass.conditions = Conditions::of(pass.object());
}

/// Puts the record into the status, with its drift.
pub fn record(pass: &mut Pass, spec: &DoResourceSpec, ledger: &Ledger, is_synced: bool) {
    pass.state.findings.has_record = ledger.is_stored();
    if !ledger.is_stored() {
        return;
    }
    // Until an adoption is complete, nothing may come to depend on the resource.
    let only_observes = !decide::manages(annotations::policy(spec));
    let current = ledger.current().filter(|it| it.ownership == Ownership::Owned || only_observes);
    // A status that the record has yet to take in must not be overwritten.
    if is_synced || takeover::inherited_id(pass.object(), ledger).is_none() {
        show(&mut pass.status, current);
    }
    let Some(drifted) = current.filter(|it| !it.drifted.is_empty()) else { return };
    let paths = drifted.echoes().redact(&drifted.drifted.join(", "));
    let (reason, what) = if drifted.corrections < MAX_CORRECTIONS {
        ("Drifted", "changed from outside".to_owned())
    } else {
        ("DriftNotConverging", format!("still changed after {MAX_CORRECTIONS} corrections"))
    };
    let message = compact(&format!("{what}: {paths}"));
    warn_once(pass, "Drifted", "Drifted", &message);
    pass.conditions.set("Drifted", Truth::True, reason, &message);
}

/// Turns the way that the pass ended into conditions, which are set in alphabetical order.
pub fn ending(pass: &mut Pass, stop: Option<&Stop>) {
    let findings = std::mem::take(&mut pass.state.findings);
    if stop.is_some_and(|stop| stop.is_conflict() || stop.is(Reason::Deferred)) {
        return pass.keep_status();
    }
    if !findings.has_record {
        pass.conditions.keep("Drifted");
    }
    let available = |it: &mut Conditions| {
        it.set("Ready", Truth::True, "Available", "the external resource exists");
    };
    let Some(stop) = stop else {
        available(&mut pass.conditions);
        return synced(pass);
    };
    let (cause, is_deleting) = (Cause::of(stop), pass.object().is_terminating());
    let (reason, message) = (&cause.reason.to_string(), &cause.message);
    let was_synced = Some(pass.status.observed_generation) == pass.object().generation();
    let serves = was_synced && findings.is_complete && !pass.status.id.is_empty();
    if keeps_ready(cause.reason, serves && !is_deleting) {
        pass.conditions.keep("Ready");
    } else {
        pass.conditions.set("Ready", Truth::False, reason, message);
    }
    pass.conditions.keep("Synced");
    match cause.reason {
        // It may not be created, so nothing is left to do.
        Reason::Missing if stop.is_stalled() => synced(pass),
        // It has vanished, and the next pass makes another.
        Reason::Missing => pass.requeue_after(Duration::ZERO),
        Reason::WaitingForDependency => {
            // Whatever failed before is not what holds the resource up now.
            pass.conditions.set("Synced", Truth::Unknown, reason, "");
            pass.requeue_after(WAITING_BACKSTOP);
        }
        Reason::BlockedByDependents => {
            if !is_deleting {
                // Only the deletion of the resource that it has replaced waits.
                available(&mut pass.conditions);
                pass.conditions.set("Synced", Truth::False, reason, message);
            } else if reason_of(pass.object(), "Ready") != reason {
                pass.announce(Level::Normal, reason, message);
            }
            pass.requeue_after(BLOCKED_BACKSTOP);
        }
        Reason::ReconcilePaused => pass.conditions.set("Synced", Truth::False, reason, message),
        Reason::CredentialsNotReady | Reason::SecretNotAllowed if is_deleting => {
            fail(pass, "Synced", &cause);
            // No watch ties a recorded Secret to its resource.
            pass.requeue_after(BLOCKED_BACKSTOP);
        }
        _ => fail(pass, "Synced", &cause),
    }
}

/// Whether a stop leaves `Ready` as it is. `serves` says that the resource is still what this
/// generation asks for, as far as is known.
fn keeps_ready(reason: Reason, serves: bool) -> bool {
    match reason {
        Reason::ReconcilePaused => true,
        Reason::Missing
        | Reason::WaitingForDependency
        | Reason::CreatePending
        | Reason::ExternalNameChanged
        | Reason::AlreadyManaged => false,
        _ => serves,
    }
}

fn synced(pass: &mut Pass) {
    let mut message = "the last operation succeeded";
    if annotations::valid_poll_interval(pass.object()).is_none() {
        message =
            "the annotation crossplane.io/poll-interval is not a positive duration, so 10m is used";
        warn_once(pass, "Synced", "InvalidPollInterval", message);
    }
    pass.conditions.set("Synced", Truth::True, "Synced", message);
    pass.status.observed_generation = pass.object().generation().unwrap_or_default();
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
    let checkpoint = resource.state.checkpoint.as_ref();
    status.engine_state = checkpoint.filter(|it| is_public(it.to_string())).cloned().map(Json);
}

#[cfg(test)]
mod tests {
    use doresource_runner::protocol::secret;
    use serde_json::json;

    use super::*;

    fn shown(resource: Value) -> Value {
        let mut status = DoResourceStatus::default();
        show(&mut status, Some(&serde_json::from_value(resource).unwrap()));
        json!(status)
    }

    #[test]
    fn ready_outlasts_a_pause_and_a_failed_read_but_no_open_question() {
        let kept = |reason| [true, false].map(|serves| keeps_ready(reason, serves));
        assert_eq!(kept(Reason::ReconcilePaused), [true, true]);
        assert_eq!(kept(Reason::ReadFailed), [true, false]);
        assert_eq!(kept(Reason::CreatePending), [false, false]);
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
