//! Who uses a resource, and so holds up its deletion.

use reconcile_core::object::Object;

use super::{
    annotations, decide, graph, inputs,
    ledger::Ledger,
    record::{Record, Resource},
};
use crate::{
    api::{DoUsageSpec, StatusView, spec_of},
    caches::Caches,
    reason::Result,
    shared::Shared,
};

/// More would not fit in a message.
const MAX_NAMED: usize = 50;

pub fn usages(caches: &Caches, object: &Object) -> Vec<String> {
    let named = |usage: Object| match usage.spec::<DoUsageSpec>().map(|it| it.reason) {
        Ok(reason) if !reason.is_empty() => format!("DoUsage {} ({reason})", usage.name()),
        _ => format!("DoUsage {}", usage.name()),
    };
    let usages = caches.usages_of(&object.key()).filter(|usage| !usage.is_terminating());
    usages.map(named).take(MAX_NAMED).collect()
}

/// What keeps the object from being deleted.
pub fn blockers(caches: &Caches, object: &Object) -> Vec<String> {
    let sibling = |name: &str| caches.resources.get(&object.sibling(name));
    let referrers =
        caches.referrers(&object.key()).filter(|it| graph::blocks(it, object, &sibling));
    [usages(caches, object), names(referrers)].concat()
}

/// The objects that refer to this one, and may have a resource.
pub fn referrers(caches: &Caches, object: &Object) -> Vec<String> {
    names(live_referrers(caches, object))
}

/// The referrers that have not applied the values of `current`.
pub(super) async fn unmoved(
    shared: &Shared,
    object: &Object,
    current: &Resource,
) -> Result<Vec<String>> {
    // They take their values from our status.
    let shown = shared.caches.resources.get(&object.key());
    if shown.is_none_or(|shown| StatusView::of(&shown).id != current.public_id()) {
        return Ok(referrers(&shared.caches, object));
    }
    for referrer in live_referrers(&shared.caches, object) {
        // One is reason enough, and each costs a request.
        if !has_moved(shared, &referrer).await? {
            return Ok(vec![referrer.name().to_owned()]);
        }
    }
    Ok(Vec::new())
}

fn live_referrers(caches: &Caches, object: &Object) -> impl Iterator<Item = Object> {
    caches.referrers(&object.key()).filter(|it| it.name() != object.name() && graph::may_exist(it))
}

async fn has_moved(shared: &Shared, referrer: &Object) -> Result<bool> {
    has_applied_and(shared, referrer, |record| record.retired.is_empty()).await
}

/// Whether its resource has the values that its references have now.
pub async fn has_applied(shared: &Shared, referrer: &Object) -> Result<bool> {
    has_applied_and(shared, referrer, |_| true).await
}

async fn has_applied_and(
    shared: &Shared,
    referrer: &Object,
    holds: fn(&Record) -> bool,
) -> Result<bool> {
    let Ok(spec) = spec_of(referrer) else { return Ok(false) };
    if !decide::manages(annotations::policy(&spec)) {
        return Ok(true);
    }
    let Ok(desired) = inputs::gather(shared, referrer, &spec).await else { return Ok(false) };
    let ledger = Ledger::load(&shared.store, referrer).await?;
    let is_applied =
        |it: &Resource| !it.state.incomplete && !desired.differs_from(it.applied.as_ref());
    Ok(holds(ledger.record()) && ledger.current().is_some_and(is_applied))
}

fn names(objects: impl Iterator<Item = Object>) -> Vec<String> {
    objects.map(|object| object.name().to_owned()).take(MAX_NAMED).collect()
}
