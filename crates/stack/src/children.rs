//! Applying an object on behalf of its owner, without taking anything that is someone else's.

use kube::{ResourceExt, core::DynamicObject};
use reconcile_core::{
    apply::{self, Applied, Applier, Apply, Receipts},
    driver::{Context, Error},
    object::{Key, Object, Objects},
};
use serde_json::{Value, json};

use crate::{api::names::OWNER_ANNOTATION, merge};

pub fn is_owned_by(child: &Object, owner: &Object) -> bool {
    child.owner_references().any(|reference| reference.uid == owner.uid())
}

/// Whether `owner` made `child`, which has since lost its reference to it.
pub fn is_disowned(owner: &Object, child: &Object) -> bool {
    let mark = child.annotation(OWNER_ANNOTATION).and_then(|mark| mark.rsplit('/').next());
    mark == Some(owner.uid()) && !is_owned_by(child, owner)
}

/// The object of this name, unless it is missing or another's.
pub async fn find(pass: &Context, objects: &Objects, name: &str) -> Result<Option<Object>, Error> {
    let (applier, owner) = (pass.applier().await?, pass.object());
    Ok(objects.get_live(&owner.sibling(name)).await?.filter(|it| applier.may_control(owner, it)))
}

/// Applies `manifest` in the namespace of the pass's object and under its control, unless a receipt
/// shows that nothing would change. The result may be terminating. Receipts are kept in
/// `status.receipts`, unless the caller has its own.
pub async fn apply(
    pass: &Context,
    objects: &Objects,
    mut manifest: Value,
    own_receipts: Option<&mut Receipts>,
) -> Result<Object, Error> {
    let owner = pass.object();
    let mark = json!({OWNER_ANNOTATION: format!("{}{}", lineage(owner), owner.uid())});
    let metadata = json!({"namespace": owner.namespace(), "annotations": mark});
    merge::strategic(&mut manifest, &json!({"metadata": metadata}));
    let key = Key::of(&manifest);
    let known = own_receipts.as_deref();
    let request = |it| known.into_iter().fold(Apply::controlled_by(it, owner), Apply::unless);
    let mut applied = pass.apply_with(objects, manifest.clone(), request).await;
    if matches!(applied, Err(Error::Apply(apply::Error::NotOurs { .. })))
        && let Some(live) = objects.get(&key).await?.filter(|live| is_restored(owner, live))
    {
        // The fields are now the restorer's, and would stay when we no longer want them.
        let entries = live.metadata_only().parse::<DynamicObject>()?.managed_fields().to_vec();
        let managers = entries.into_iter().filter_map(|entry| entry.manager);
        let heir = managers.fold(pass.applier().await?.clone(), Applier::succeeding);
        manifest["metadata"]["ownerReferences"] = json!([owner.controller_reference()]);
        // Through the pass all the same, so that it is counted and its receipt is kept.
        applied = pass.apply_with(objects, Value::Null, |_| heir.apply(objects, manifest)).await;
    }
    let Applied { outcome, object, receipt, fight, .. } = applied?;
    if let Some(receipts) = own_receipts {
        receipts.extend(receipt);
    }
    let written = object.filter(|_| outcome != apply::Outcome::Slowed);
    written.ok_or_else(|| fight.map_or(Error::Superseded, Error::Fight))
}

/// Whether `object` came back from a backup of what an earlier owner of this name had made. With the
/// present owner's UID, it is only a copy of a child.
fn is_restored(owner: &Object, object: &Object) -> bool {
    let uid = object.annotation(OWNER_ANNOTATION).and_then(|it| it.strip_prefix(&lineage(owner)));
    object.controller().is_none() && uid.is_some_and(|uid| uid != owner.uid())
}

fn lineage(owner: &Object) -> String {
    format!("{}/{}/", owner.kind_name(), owner.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_this_very_owner_made_can_be_disowned() {
        let owner = Object::new(json!({"metadata": {"uid": "u1"}}));
        let disowned = |mark: Option<&str>, owners: Value| {
            let metadata =
                json!({"annotations": {OWNER_ANNOTATION: mark}, "ownerReferences": owners});
            is_disowned(&owner, &Object::new(json!({"metadata": metadata})))
        };
        assert!(disowned(Some("Stack/db/u1"), json!([])));
        assert!(!disowned(Some("Stack/db/u1"), json!([{"uid": "u1"}])));
        assert!(!disowned(Some("Stack/db/u0"), json!([])) && !disowned(None, json!([])));
    }
}
