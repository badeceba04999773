//! Telling which changes matter. Waking an object costs a comparison, never a provider call.

use std::{sync::Arc, time::Duration};

use reconcile_core::{
    driver::Handle,
    object::{Key, Object},
    watch::{Change, Origin},
};

/// How long a count waits for further changes before it is written.
const COUNTS_SETTLE: Duration = Duration::from_secs(1);

pub fn same_spec(old: &Object, new: &Object) -> bool {
    (old.generation(), old.deleted(), old.labels())
        == (new.generation(), new.deleted(), new.labels())
}

pub fn same_spec_and_annotations(old: &Object, new: &Object) -> bool {
    same_spec(old, new) && old.annotations() == new.annotations()
}

/// The object before and after, if it [differs](Change::differs).
pub fn unlike_versions(change: &Change<'_>, is_same: fn(&Object, &Object) -> bool) -> Vec<Object> {
    if change.differs(is_same) { change.versions().collect() } else { Vec::new() }
}

/// A handler for `Controller::watches` that passes over the first list, since each object's own
/// first list queues it.
pub fn after_start<S, T: Default>(
    shared: &Arc<S>,
    affected: fn(&S, &Change<'_>) -> T,
) -> impl Fn(&Change<'_>) -> T + use<S, T> {
    let shared = Arc::clone(shared);
    move |it| if it.origin() == Origin::InitialList { T::default() } else { affected(&shared, it) }
}

/// A handler that soon wakes the objects whose count of users may have changed.
pub fn recount<F>(handle: &Handle, affected: F) -> impl Fn(&Change<'_>) + use<F>
where
    F: Fn(&Change<'_>) -> Vec<Key>,
{
    let handle = handle.clone();
    move |it| affected(it).into_iter().for_each(|key| handle.wake_after(key, COUNTS_SETTLE))
}
