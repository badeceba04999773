//! Applying an object on behalf of its owner, without taking anything that is someone else's.

use operator_shell::Laws;
use reconcile_core::{
    apply::{self, Applier, Receipts},
    object::{Key, Object, Objects},
    pace::LoopGuard,
};
use serde_json::{Value, json};

use crate::{api::names::MANAGER, error::Halt, lookup::is_name, owner};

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
        let (kind, key) = (objects.kind().name(), owner::sibling(self.owner, name));
        if !is_name(name) {
            return Err(Halt::Blocked(format!("{name:?} cannot be the name of a {kind}")));
        }
        // A cache that is filtered by our labels lacks exactly the objects that are not ours.
        let found = match objects.get(&key).await.map_err(Halt::of_request)? {
            None => objects.get_live(&key).await.map_err(Halt::of_request)?,
            cached => cached,
        };
        match found {
            Some(object) if !is_for(self.owner, &object) => Err(Halt::Blocked(format!(
                "{kind} {name:?} already exists, and is not this {}'s",
                self.owner["kind"].as_str().unwrap_or("object")
            ))),
            found => Ok(found),
        }
    }

    /// Applies `manifest` in the owner's namespace and under its control, unless a receipt shows that
    /// nothing would change. The result may be terminating.
    pub async fn apply(
        &mut self,
        objects: &Objects,
        mut manifest: Value,
    ) -> Result<Object, Halt<String>> {
        self.find(objects, Key::of(&manifest).name()).await?;
        manifest["metadata"]["namespace"] = self.owner.namespace().into();
        let references = json!({"metadata": {"ownerReferences": [owner::controller(self.owner)]}});
        crate::merge::strategic(&mut manifest, &references);
        let apply =
            self.applier.apply(objects, manifest).unless(self.receipts).guarded_by(self.guard);
        let applied = apply.send().await.map_err(|error| match error {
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
}

/// Whether `owner` controls the object, or nothing does and this operator applied it.
fn is_for(owner: &Object, object: &Object) -> bool {
    let mut managers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let ours = |entry: &Value| entry["manager"] == MANAGER && entry["operation"] == "Apply";
    owner::controls(owner, object) || (object.controller().is_none() && managers.any(ours))
}
