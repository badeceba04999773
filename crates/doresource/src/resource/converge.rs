//! Carrying out the steps for a resource that is wanted.

use reconcile_core::{
    external::{self, Presence, System},
    fingerprint::Fingerprint,
    object::Object,
};
use serde_json::json;

use super::{
    adopt, annotations, compare, create,
    decide::{self, Observed, Reading, Step, Wanted},
    desired::Desired,
    inputs,
    managed::{Managed, warn, warn_of_orphan},
    owner,
    record::{MAX_CORRECTIONS, Record, Resource},
    system::stop_of,
    takeover, update, users,
};
use crate::{
    api::{DriftPolicy, names},
    conditions::reason_of,
    reason::{Cause, Reason, Result, Stop, StopExt},
    values::marks,
};

/// More than the longest run, which changes credentials, adopts, replaces and reads.
const MAX_STEPS: usize = 16;

/// What the steps of one pass share.
struct Run<'a> {
    /// As the pass began, whatever annotations have been written or seen since.
    object: &'a Object,
    wanted: Wanted<'a>,
    desired: &'a Desired,
    seen: Observed,
    /// Whether the provider has shown the resource in this pass.
    fresh: bool,
    /// Why it cannot be updated.
    refused: Option<Stop>,
}

/// Succeeds once the resource exists and nothing is left to do, with `status.appliedHash` if the
/// inputs have been applied. `has_settled` is set if the steps came to rest, with or without a stop.
pub async fn converge(
    managed: &mut Managed<'_>,
    object: &Object,
    has_settled: &mut bool,
) -> Result<Option<String>> {
    let (shared, spec) = (&managed.resources.shared, managed.spec);
    create::recover(managed).await?;
    let desired = &Box::pin(inputs::gather(shared, managed.pass.object(), spec)).await?;
    let fresh = Box::pin(takeover::rebuild(managed, desired)).await?;
    tidy(managed, object, desired).await?;

    let (wanted, interval) =
        (annotations::wanted(object, spec), annotations::poll_interval(object));
    let is_due = managed.pass.state.poll.is_due(object.created(), interval) || needs_read(object);
    let seen = Observed { due: is_due && !fresh, ..Observed::default() };
    let mut run = Run { object, wanted, desired, seen, fresh, refused: None };
    for _ in 0..MAX_STEPS {
        observe(managed, &mut run).await?;
        let step = decide::next(&run.wanted, managed.ledger.record(), &run.seen);
        let has_vanished = step == Step::Forget;
        let ending = match step {
            Step::Hold(cause) => Some(cause.into()),
            Step::WaitFor(_) | Step::Rest | Step::Absent if run.refused.is_some() => {
                run.refused.take()
            }
            Step::WaitFor(users) => {
                let message =
                    format!("the deletion of the replaced resource waits for {}", users.join(", "));
                Some(Reason::BlockedByDependents.wait(&message))
            }
            Step::Rest | Step::Absent => at_rest(managed.ledger.current())?,
            step => {
                Box::pin(take(managed, step, &mut run)).await?;
                if !has_vanished {
                    continue;
                }
                let message = "the external resource no longer exists";
                warn(managed.pass, "Drifted", message).await;
                Some(Reason::Missing.wait(message))
            }
        };
        if run.fresh {
            record_settings(managed).await?;
        }
        if run.fresh || run.seen.due {
            managed.pass.state.poll.done(interval);
        }
        *has_settled = !has_vanished;
        let is_applied =
            managed.ledger.current().is_some_and(|it| !desired.differs_from(it.applied.as_ref()));
        let hash =
            || desired.applied_hash(inputs::secret_versions(shared, object, spec).as_deref());
        return ending.map_or_else(|| Ok(is_applied.then(hash)), Err);
    }
    Err(Reason::UpdateFailed.stop("the provider's answers do not lead to a settled state"))
}

/// The provider has answered under the present settings, so a deletion can rely on them.
async fn record_settings(managed: &mut Managed<'_>) -> Result {
    let binding = &managed.provider.binding;
    if !managed.ledger.is_stored() || managed.ledger.is_rebound(binding) {
        return Ok(());
    }
    managed.ledger.bind(binding);
    managed.ledger.edit(|_| ()).await
}

/// Whether a read is due whatever the time.
fn needs_read(object: &Object) -> bool {
    // Only the provider can show that a failure of its own is over, also after a restart.
    let failures = ["ReadFailed", "OperationFailed", "CredentialsChanged"];
    annotations::is_read_requested(object) || failures.contains(&reason_of(object, "Synced"))
}

/// How a pass that has nothing left to do ends, unless it succeeds.
fn at_rest(current: Option<&Resource>) -> Result<Option<Stop>> {
    match current.map(Resource::public_id) {
        Some(Some(_)) => Ok(None),
        Some(None) => Err(Reason::SecretInputInID.stop(
            "the resource exists, but its id holds a secret input and cannot be shown; take names from properties, not from Secrets",
        )),
        None => Ok(Some(Reason::Missing.stop(
            "the external resource does not exist, and spec.managementPolicies does not allow Create",
        ))),
    }
}

/// Brings up to date what needs no provider.
async fn observe(managed: &mut Managed<'_>, run: &mut Run<'_>) -> Result {
    let (seen, binding) = (&mut run.seen, &managed.provider.binding);
    let current = managed.ledger.current();
    let outdated = current.is_some_and(|current| is_outdated(managed, current, run.desired));
    let retiring = current.filter(|_| !managed.ledger.record().retired.is_empty());
    // An optional Secret that comes or goes, as with its namespace, is no cause for a call.
    let is_idle = current.is_some_and(|it| !it.unverified)
        && !(outdated || seen.due || run.fresh || retiring.is_some());
    let recorded = managed.ledger.binding().filter(|recorded| {
        !(binding.has_identity_of(recorded) || (is_idle && binding.has_sources_of(recorded)))
    });
    seen.rebound = recorded.map(|recorded| binding.change_since(recorded));
    seen.moved = recorded.zip(current).and_then(|(recorded, current)| {
        let moves =
            binding.settings.moves_since(&recorded.settings, &marks::revealed(&current.outputs()));
        (!moves.is_empty()).then(|| moves.join(" and "))
    });
    seen.outdated = outdated && run.refused.is_none();
    managed.pass.state.findings.is_complete = !(outdated && decide::manages(run.wanted.policy));
    let (shared, object) = (&managed.resources.shared, run.object);
    if outdated || retiring.is_some() {
        seen.usages = users::usages(&shared.caches, object);
        seen.referrers = users::referrers(&shared.caches, object);
    }
    if let Some(current) = retiring {
        seen.unmoved = users::unmoved(shared, object, current).await?;
    }
    Ok(())
}

async fn take(managed: &mut Managed<'_>, step: Step, run: &mut Run<'_>) -> Result {
    let destroys = match step {
        Step::Create => managed.ledger.current().is_some(),
        _ => matches!(step, Step::DeleteCurrent | Step::DeleteRetired | Step::ReplaceParts),
    };
    if destroys {
        managed.confirm().await?;
    }
    match step {
        Step::Recover => create::recover(managed).await?,
        Step::Import => {
            adopt::import(managed, &run.wanted, run.desired).await?;
            (run.fresh, run.seen.due, run.seen.reading) = (true, false, None);
        }
        Step::Claim(to) => run.seen.owner = adopt::claim(managed, to, run.fresh).await?,
        Step::Disown(to) => managed.ledger.edit_current(|it| it.ownership = to).await?,
        Step::Rebind => rebind(managed, run).await?,
        Step::Read => read(managed, run).await?,
        Step::Compare => compare::compare(managed, run.desired, &mut run.seen).await?,
        Step::Forget => managed.ledger.edit(Record::forget).await?,
        Step::Unlink => managed.ledger.edit(|record| record.current = None).await?,
        Step::StartOver => {
            managed.ledger.bind(&managed.provider.binding);
            let everything = |record: &mut Record| record.retired.extend(record.current.take());
            leave_retired(managed, everything, "the credentials have changed").await?;
            run.seen.reading = None;
        }
        Step::Create | Step::Update | Step::ReplaceParts => apply(managed, &step, run).await?,
        Step::DeleteCurrent => {
            let system = managed.system();
            let deleted = external::delete_current(managed.ledger, &system).await;
            deleted.map_err(|error| stop_of(error).during(Reason::ReplaceFailed))?;
            managed.note("Deleted").await;
            run.seen.replacement = None;
        }
        Step::DeleteRetired => retire(managed).await?,
        Step::OrphanRetired => {
            leave_retired(managed, |_| (), "it was replaced under deletionPolicy Orphan").await?;
        }
        Step::Refuse(cause) => {
            managed.ledger.hold_back(run.seen.pending.take());
            managed.ledger.refuse(attempt(managed, &Step::Update, run), cause.clone()).await?;
            run.refused = Some(cause.into());
        }
        // These end the pass instead.
        Step::Hold(_) | Step::WaitFor(_) | Step::Rest | Step::Absent => {}
    }
    Ok(())
}

async fn rebind(managed: &mut Managed<'_>, run: &Run<'_>) -> Result {
    managed.ledger.bind(&managed.provider.binding);
    let was_needed = run.seen.reading != Some(Reading::Present) || run.seen.moved.is_some();
    let approval = run.wanted.approval.filter(|_| was_needed);
    let edit = managed.ledger.edit(|record| match (&mut record.current, approval) {
        (Some(current), Some(approval)) => current.approval = Some(approval.to_owned()),
        (Some(_), None) => {}
        // What other credentials did not find is worth another look.
        (None, _) => record.gone = None,
    });
    edit.await
}

async fn leave_retired(
    managed: &mut Managed<'_>,
    prepare: impl FnOnce(&mut Record),
    why: &str,
) -> Result {
    let mut left = Vec::new();
    let edit = managed.ledger.edit(|record| {
        prepare(record);
        left = decide::take_retired(record);
    });
    edit.await?;
    for resource in &left {
        warn_of_orphan(managed.pass, resource, why).await;
    }
    Ok(())
}

/// Reads the current resource, and stores its state. Absence is left to the next step.
async fn read(managed: &mut Managed<'_>, run: &mut Run<'_>) -> Result {
    let Some(current) = managed.ledger.current() else { return Ok(()) };
    let is_namesake = |found: &Resource| {
        run.seen.rebound.is_some() && owner::are_distinct(&current.outputs(), &found.outputs())
    };
    let (reading, found) = match managed.system().read(current).await {
        Presence::Present(found) if !is_namesake(&found) => (Reading::Present, Some(found)),
        Presence::Present(_) | Presence::Absent => (Reading::Absent, None),
        Presence::Unreadable => (Reading::Unreadable, Some(current.clone())),
        Presence::Unreachable(cause) => return Err(cause.into()),
    };
    if let Some(found) = found {
        managed.ledger.edit_current(|it| *it = Resource { unverified: false, ..found }).await?;
    }
    (run.fresh, run.seen.due, run.seen.reading) = (true, false, Some(reading));
    Ok(())
}

/// Creates or updates, unless this very attempt is known to fail.
async fn apply(managed: &mut Managed<'_>, step: &Step, run: &mut Run<'_>) -> Result {
    let attempt = attempt(managed, step, run);
    let applied = match managed.ledger.refusal(&attempt) {
        Some(cause) => Err(cause.clone().into()),
        None => Box::pin(send(managed, step, run)).await,
    };
    let Err(failure) = applied else { return Ok(()) };
    if failure.is(Reason::ValidationFailed) {
        managed.ledger.refuse(attempt, Cause::of(&failure)).await?;
    }
    if !failure.is_stalled() || managed.ledger.current().is_none() {
        return Err(failure);
    }
    run.refused = Some(failure);
    Ok(())
}

async fn send(managed: &mut Managed<'_>, step: &Step, run: &mut Run<'_>) -> Result {
    let blank = Resource {
        approval: run.object.annotation(names::APPROVE_REPLACEMENT).map(Into::into),
        supersedes: run.wanted.external_name.map(Into::into),
        ..managed.checked(run.desired).await?
    };
    run.seen.replacement = None;
    if *step == Step::Create {
        Box::pin(create::create(managed, blank, run.desired)).await?;
    } else {
        let replaces_parts = *step == Step::ReplaceParts;
        update::update(managed, blank, run.desired, replaces_parts, &mut run.seen).await?;
    }
    if run.seen.replacement.is_none() {
        (run.fresh, run.seen.due) = (true, false);
    }
    Ok(())
}

/// A digest of all that the answer to a step depends on.
fn attempt(managed: &Managed<'_>, step: &Step, run: &Run<'_>) -> String {
    let circumstances = json!([
        format!("{step:?}"),
        run.object.generation(),
        run.object.annotation(names::APPROVE_REPLACEMENT),
        run.object.annotation(names::RECONCILE_REQUESTED_AT),
        managed.provider.binding.revision(),
        &run.desired.digest,
        [&run.seen.usages, &run.seen.referrers],
    ]);
    Fingerprint::default().with("attempt", &circumstances).to_string()
}

async fn retire(managed: &mut Managed<'_>) -> Result {
    let system = managed.system();
    let Err(error) = external::retire(managed.ledger, &system).await else { return Ok(()) };
    system.keep_remains(managed.ledger).await?;
    let (stop, old) = (stop_of(error), managed.ledger.record().retired.last());
    let id = old.and_then(Resource::public_id).unwrap_or_default();
    let message = format!("the replaced resource {id} is not yet deleted: {stop}");
    Err(if stop.is_conflict() { stop } else { Reason::ReplaceFailed.stop(message) })
}

fn is_outdated(managed: &Managed<'_>, current: &Resource, desired: &Desired) -> bool {
    let corrects = managed.spec.drift_policy == Some(DriftPolicy::Correct)
        && current.corrections < MAX_CORRECTIONS;
    desired.differs_from(current.applied.as_ref())
        || current.state.incomplete
        || (corrects && !current.drifted.is_empty())
}

/// Keeps a stored record up with what needs no provider: the binding, the UID after a restore,
/// secrets that have become readable, and a withdrawn approval.
async fn tidy(managed: &mut Managed<'_>, object: &Object, desired: &Desired) -> Result {
    if !managed.ledger.is_stored() {
        return Ok(());
    }
    let edit = managed.ledger.edit_current(|current| {
        if desired.digest.unknown.is_empty()
            && current.applied.as_ref().is_some_and(|applied| {
                !applied.unknown.is_empty() && !desired.differs_from(Some(applied))
            })
        {
            current.applied = Some(desired.digest.clone());
            current.sensitive.extend(desired.sensitive());
        }
        if current.created.is_none() && current.secret_paths.is_empty() {
            current.secret_paths.clone_from(&desired.secret_paths);
        }
        current.approval = annotations::spent_approval(object, current.approval.as_deref());
    });
    edit.await
}
