//! Applying an object on behalf of its owner, without taking anything that is someone else's.

use operator_shell::Laws;
use reconcile_core::{
    apply::{self, Applier, Receipts},
    object::{Key, Object, Objects},
    pace::LoopGuard,
};
use serde_json::Value;

use crate::{error::Halt, lookup::is_name};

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
        manifest: Value,
    ) -> Result<Object, Halt<String>> {
        usable(objects, Key::of(&manifest).name())?;
        let apply = self.applier.apply(objects, manifest).controlled_by(self.owner);
        let apply = apply.unless(self.receipts).guarded_by(self.guard);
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

fn usable<'a>(objects: &Objects, name: &'a str) -> Result<&'a str, Halt<String>> {
    let refusal = || format!("{name:?} cannot be the name of a {}", objects.kind().name());
    Some(name).filter(|name| is_name(name)).ok_or_else(|| Halt::Blocked(refusal()))
}
