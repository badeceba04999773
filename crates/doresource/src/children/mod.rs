//! Objects that another object controls: a composite's resources and a typed object's mirror.

pub mod edit;

use reconcile_core::{
    driver::{Context, Pass, Reconciler},
    finalize::ORPHAN,
    object::{GroupKind, Key, Object},
    status::Truth,
    watch::Cache,
};

use self::edit::{Child, edited, failure, title, with_controller};
use crate::{
    api::names,
    conditions,
    reason::{Cause, Reason, Result, Stop, StopExt, compact},
    resource::ledger::Ledger,
    shared::Shared,
};

/// An object's controller, as the server has it.
pub enum Parent {
    /// It has none of our kinds.
    None,
    Present(Object),
    Gone,
}

/// The kind and key that an object's controller reference names.
pub fn controller_of(child: &Object) -> Option<(GroupKind, Key)> {
    let owner = child.controller_owner()?;
    Some((GroupKind::of_api_version(&owner.api_version, &owner.kind), child.sibling(&owner.name)))
}

pub async fn parent_of(shared: &Shared, child: &Object) -> Result<Parent> {
    let Some((kind, key)) = controller_of(child) else { return Ok(Parent::None) };
    let composites = &shared.caches.composites;
    let objects = match shared.typed.get(&kind.to_string()) {
        Some(api) => api.cache.objects(),
        None if kind == composites.kind().group_kind() => composites.objects(),
        None => return Ok(Parent::None),
    };
    let live = objects.get_live(&key).await?.filter(|live| child.is_controlled_by(live));
    Ok(live.map_or(Parent::Gone, Parent::Present))
}

/// The child if it exists. One that the parent does not control is never adopted.
pub fn find(cache: &Cache, parent: &Object, name: &str) -> Result<Option<Object>> {
    match cache.get(&parent.sibling(name)) {
        Some(other) if !other.is_controlled_by(parent) => Err(Reason::ApplyFailed.stop(format!(
            "{other} exists, and is not controlled by {parent}. To hand it over, leave it no other controller, and set its annotation {} to {}",
            names::CHILD_OF,
            title(parent)
        ))),
        ours => Ok(ours),
    }
}

/// Takes back a child that has lost its owner reference, as in a restore. Its stored state must
/// show that it was this parent's, or an annotation must ask for it.
pub async fn reclaim(shared: &Shared, pass: &Context, cache: &Cache, child: &Object) -> Result {
    if child.controller().is_some() || child.is_terminating() {
        return Ok(());
    }
    let (parent, title) = (pass.object(), title(pass.object()));
    let is_ours = child.annotation(names::CHILD_OF) == Some(&title)
        || (cache.kind() == shared.caches.resources.kind()
            && Ledger::load(&shared.store, child).await?.parent() == Some(&title));
    if is_ours {
        // The reference may have just been removed by `--cascade=orphan`.
        pass.confirm_with(|ours, live| ours.resource_version() == live.resource_version()).await?;
        cache.objects().replace(&with_controller(child, parent)).await?;
        pass.events().note(parent, "Rejoined", &format!("took back {child}")).await;
    }
    Ok(())
}

/// Brings a child in line, with no request if it already is.
pub async fn apply(pass: &Context, cache: &Cache, child: &Child) -> Result<Object> {
    find(cache, pass.object(), &child.name)?;
    let edit = |live: &Object| edited(live, pass.object(), child);
    let written = pass.create_or_update(&cache.objects(), &child.name, edit).await;
    written.map_err(|error| Stop::from(error).during(Reason::ApplyFailed))
}

/// Deletes the children of a parent that is being deleted, and waits until they have gone.
pub async fn delete_all<R: Reconciler>(
    shared: &Shared,
    pass: &mut Pass<R>,
    cache: &Cache,
    children: &[Object],
) -> Result {
    let (parent, objects) = (pass.object(), cache.objects());
    // Under `--cascade=orphan`, or with an owner that a restore has replaced, the children are
    // the garbage collector's.
    if children.is_empty()
        || parent.has_finalizer(ORPHAN)
        || matches!(parent_of(shared, parent).await?, Parent::Gone)
    {
        return Ok(());
    }
    for child in children {
        // A pause must reach it first, and so must the end of one.
        let told = edited(child, parent, &Child::default());
        let child = if told == **child { child.clone() } else { objects.replace(&told).await? };
        if !child.is_terminating() {
            pass.delete(&objects, &child).await?;
        }
    }
    let names: Vec<_> = children.iter().map(Object::name).collect();
    let waiting = compact(&format!("deletion waits for {}", names.join(", ")));
    pass.conditions.set("Ready", Truth::False, "Deleting", &waiting);
    if let Some((reason, message)) = children.iter().find_map(failure) {
        pass.conditions.set("Synced", Truth::False, &reason, &message);
    }
    Err(Stop::Waiting(Reason::Deleting, waiting))
}

/// Reports a parent's own failure. A pass that has seen the children has reported on them.
pub fn report<R: Reconciler>(pass: &mut Pass<R>, stop: Option<&Stop>) {
    match stop {
        None | Some(Stop::Waiting(..)) => {}
        Some(stop) if stop.is_conflict() || pass.object().is_terminating() => pass.keep_status(),
        Some(stop) => {
            let cause = Cause::of(stop);
            pass.conditions.set("Ready", Truth::False, &cause.reason.to_string(), &cause.message);
            conditions::fail(pass, "Synced", &cause);
        }
    }
}
