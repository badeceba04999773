//! Deleting a resource from its recorded state. Nothing here resolves an input.

use reconcile_core::external;
use serde::Deserialize;

use super::{
    annotations, create,
    decide::{self, Teardown, Wanted},
    ledger::Ledger,
    managed::{Managed, warn, warn_of_orphan},
    record::{Ownership, Record},
    state::{Pass, Resources},
    system::stop_of,
    takeover,
};
use crate::{
    api::{DeletionPolicy, DoResourceSpec, names, view},
    binding::{Binder, Binding},
    children::{self, Parent},
    composite::revision,
    provider::Provider,
    reason::{Reason, Result, StopExt, compact},
};

/// A typed object's spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParentView {
    deletion_policy: DeletionPolicy,
}

/// Deletes what is to go with an object whose deletion is confirmed, and that nothing uses.
pub async fn tear_down(
    resources: &Resources,
    pass: &mut Pass,
    spec: &DoResourceSpec,
    ledger: &mut Ledger,
) -> Result {
    let (shared, object) = (&*resources.shared, pass.object().clone());
    let mut wanted = annotations::wanted(&object, spec);
    let mut is_unasked = false;
    match children::parent_of(shared, &object).await? {
        // The backup held an owner reference, and the garbage collector has acted on it.
        Parent::Gone if ledger.is_restored() => {
            let message = "its owner's UID has changed in a restore, so the resource and its state are kept for the object that the owner makes next";
            if let Some(name) = wanted.external_name {
                ledger.leave_name(name).await?;
            }
            warn(pass, "OwnerGone", message).await;
            return Ok(());
        }
        // The policy may not have reached us before the deletion did.
        Parent::Present(parent) => {
            wanted.orphan |= view::<ParentView>(&parent).deletion_policy == DeletionPolicy::Orphan
                || revision::orphans(&shared.caches, &parent, &object);
        }
        // A typed object sets this annotation only once it has our finalizer.
        Parent::Gone => {
            is_unasked = object.annotation(names::CHILD_OF).is_some()
                && object.controller_owner().is_some_and(|it| it.kind != names::COMPOSITE_KIND);
        }
        Parent::None => {}
    }
    if wanted.policy.delete && !wanted.orphan {
        takeover::rebuild_for_deletion(shared, &object, spec, ledger).await?;
    }
    if is_unasked {
        decide::may_delete_unasked(&wanted, ledger.record())?;
    }
    if decide::next_in_teardown(&wanted, ledger.record()) != Teardown::Release {
        let binding =
            bind(&shared.binder, object.namespace().unwrap_or_default(), spec, ledger).await?;
        let provider =
            &Provider::new(shared, binding, &spec.token).with_timeouts(spec.timeouts.clone());
        let mut managed = Managed { resources, pass, spec, ledger, provider };
        let deleted = Box::pin(delete(&mut managed, &wanted)).await;
        managed.acknowledge().await;
        deleted.map_err(|it| {
            if it.is(Reason::CreatePending) { it } else { it.during(Reason::DeleteFailed) }
        })?;
    }
    warn_of_leftovers(pass, &wanted, ledger).await;
    // The emptied record goes once the object has, so a crash here repeats no delete.
    if ledger.is_stored() && !ledger.record().is_empty() {
        ledger.edit(|record| *record = Record::default()).await?;
    }
    Ok(())
}

/// Warns of what stays although nobody asked for that.
async fn warn_of_leftovers(pass: &Pass, wanted: &Wanted<'_>, ledger: &Ledger) {
    for old in &ledger.record().retired {
        warn_of_orphan(pass, old, "it was replaced, and not yet deleted").await;
    }
    let is_unadopted = match ledger.current() {
        Some(current) => current.ownership != Ownership::Owned,
        None => {
            !ledger.is_stored()
                && (wanted.external_name.is_some()
                    || annotations::pending_create(pass.object()).is_some())
        }
    };
    if is_unadopted && wanted.policy.delete && !wanted.orphan {
        let message =
            "nothing is deleted, as nothing shows that this object created or adopted the resource";
        warn(pass, "NotDeleted", message).await;
    }
}

/// The credentials that the resource was made with. While the object still has those, its
/// present package is used, so that a broken one can be mended.
async fn bind(
    binder: &Binder,
    namespace: &str,
    spec: &DoResourceSpec,
    ledger: &Ledger,
) -> Result<Binding> {
    let admitted = binder.bind_resource(namespace, spec).await;
    match (admitted, ledger.binding()) {
        (Err(stop), _) if !stop.is_stalled() => Err(stop),
        (Ok(now), _) if !ledger.is_rebound(&now) => Ok(now),
        (_, Some(recorded)) => binder.rebind(recorded, spec).await,
        (_, None) => binder.bind_leniently(namespace, spec).await,
    }
}

async fn delete(managed: &mut Managed<'_>, wanted: &Wanted<'_>) -> Result {
    loop {
        let (record, system) = (managed.ledger.record(), managed.system());
        let (last, deleted) = match decide::next_in_teardown(wanted, record) {
            Teardown::Release => return Ok(()),
            Teardown::Recover => {
                settle(managed).await?;
                continue;
            }
            Teardown::DeleteRetired => {
                (record.retired.last().cloned(), external::retire(managed.ledger, &system).await)
            }
            Teardown::DeleteCurrent => {
                (record.current.clone(), external::delete_current(managed.ledger, &system).await)
            }
        };
        system.keep_remains(managed.ledger).await?;
        deleted.map_err(stop_of)?;
        let id = last.as_ref().and_then(|it| it.public_id()).unwrap_or_default();
        let message = format!("Deleted {} {id}", managed.spec.token);
        managed.pass.events().note(managed.pass.object(), "Deleted", &message).await;
    }
}

/// A create that the provider has ended will tell no more, and does not hold up a deletion.
async fn settle(managed: &mut Managed<'_>) -> Result {
    let Err(stop) = create::recover(managed).await else { return Ok(()) };
    let failure = managed.ledger.record().intent.as_ref().and_then(|it| it.failure.as_ref());
    let Some(cause) = failure.filter(|_| stop.is(Reason::CreatePending)) else {
        return Err(stop);
    };
    let message = compact(&format!("a failed create may have left a resource behind: {cause}"));
    warn(managed.pass, "PossibleLeak", &message).await;
    managed.ledger.edit(|record| record.intent = None).await
}
