//! Applying an object on behalf of its owner, without taking anything that is someone else's.

use operator_shell::Laws;
use reconcile_core::{
    apply::{self, Applier, Receipts},
    object::{Key, Object, Objects},
    pace::LoopGuard,
};
use serde_json::{Value, json};

use crate::{api::names::OWNER_ANNOTATION, error::Halt, lookup::is_name, merge};

/// Whether `owner` made `child`, which has since lost its reference to it.
pub fn is_disowned(owner: &Object, child: &Object) -> bool {
    let mark = child.annotation(OWNER_ANNOTATION).and_then(|mark| mark.rsplit('/').next());
    mark == Some(owner.uid()) && child.owners().all(|it| it["uid"] != owner.uid())
}

pub struct Children<'a> {
    pub owner: &'a Object,
    pub applier: &'a Applier,
    pub laws: &'a Laws,
    pub guard: &'a LoopGuard,
    pub receipts: &'a mut Receipts,
}

impl Children<'_> {
    /// The object of this name, unless it is missing or another's.
    pub async fn find(
        &self,
        objects: &Objects,
        name: &str,
    ) -> Result<Option<Object>, Halt<String>> {
        let key = self.owner.sibling(usable(objects, name)?);
        let found = objects.get_live(&key).await.map_err(Halt::of_request)?;
        Ok(found.filter(|object| self.applier.may_control(self.owner, object)))
    }

    /// Applies `manifest` in the owner's namespace and under its control, unless a receipt shows that
    /// nothing would change. The result may be terminating.
    pub async fn apply(
        &mut self,
        objects: &Objects,
        mut manifest: Value,
    ) -> Result<Object, Halt<String>> {
        usable(objects, Key::of(&manifest).name())?;
        let mark = format!("{}{}", self.lineage(), self.owner.uid());
        merge::strategic(
            &mut manifest,
            &json!({"metadata": {"annotations": {OWNER_ANNOTATION: mark}}}),
        );
        let apply = self.applier.apply(objects, manifest.clone()).controlled_by(self.owner);
        let mut applied = apply.unless(self.receipts).guarded_by(self.guard).send().await;
        if matches!(applied, Err(apply::Error::NotOurs { .. }))
            && let Some(live) = objects.get(&self.owner.sibling(Key::of(&manifest).name())).await?
            && self.is_restored(&live)
        {
            // The fields are now the restorer's, and would stay when we no longer want them.
            let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
            let managers = entries.filter_map(|entry| entry["manager"].as_str());
            let heir = managers.fold(self.applier.clone(), Applier::succeeding);
            manifest["metadata"]["namespace"] = self.owner.namespace().into();
            manifest["metadata"]["ownerReferences"] = json!([self.owner.controller_reference()]);
            applied = heir.apply(objects, manifest).send().await;
        }
        let applied = applied.map_err(|error| match error {
            apply::Error::Api(error) => Halt::of_request(error),
            other => Halt::Blocked(other.to_string()),
        })?;
        self.laws.applied(&applied);
        self.receipts.extend(applied.receipt);
        match (applied.object, applied.fight) {
            (Some(object), _) if applied.outcome != apply::Outcome::Slowed => Ok(object),
            (_, fight) => {
                Err(Halt::Blocked(fight.map(|fight| fight.to_string()).unwrap_or_default()))
            }
        }
    }

    /// Whether `object` came back from a backup of what an earlier owner of this name had made. With
    /// the present owner's UID, it is only a copy of a child.
    fn is_restored(&self, object: &Object) -> bool {
        let uid =
            object.annotation(OWNER_ANNOTATION).and_then(|it| it.strip_prefix(&self.lineage()));
        object.controller().is_none() && uid.is_some_and(|uid| uid != self.owner.uid())
    }

    fn lineage(&self) -> String {
        format!("{}/{}/", self.owner["kind"].as_str().unwrap_or_default(), self.owner.name())
    }
}

fn usable<'a>(objects: &Objects, name: &'a str) -> Result<&'a str, Halt<String>> {
    let refusal = || format!("{name:?} cannot be the name of a {}", objects.kind().name());
    Some(name).filter(|name| is_name(name)).ok_or_else(|| Halt::Blocked(refusal()))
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
