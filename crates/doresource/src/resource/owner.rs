//! Finding the other object that manages a resource.

use reconcile_core::object::{Key, Object};
use serde_json::Value;

use super::{
    annotations, decide,
    ledger::{self, Ledger},
    record::{Ownership, Resource},
};
use crate::{
    api::{DoResourceSpec, DoResourceStatus, names, spec_of, status_of},
    reason::Result,
    shared::Shared,
};

/// Outputs that, unlike many ids, name the account too.
const GLOBAL_NAMES: [&str; 2] = ["arn", "selfLink"];

/// Whether two sets of outputs show that they are of different resources, whatever their ids.
pub fn are_distinct(one: &Value, other: &Value) -> bool {
    let differs = |name| one[name].as_str().zip(other[name].as_str()).is_some_and(|(a, b)| a != b);
    GLOBAL_NAMES.into_iter().any(differs)
}

/// The objects, other than one, that could manage a resource of its type.
pub struct Rivals<'a> {
    shared: &'a Shared,
    object: &'a Object,
    token: &'a str,
}

impl<'a> Rivals<'a> {
    pub fn of(shared: &'a Shared, object: &'a Object, spec: &'a DoResourceSpec) -> Self {
        Self { shared, object, token: &spec.token }
    }

    /// The object's record. An older one may hold an adoption that the resource never accepted, or
    /// one by a copy of the manifest that made the resource. Neither proves anything.
    pub async fn load_ledger(&self) -> Result<Ledger> {
        let mut ledger = Ledger::load(&self.shared.store, self.object).await?;
        let is_adopted = |it: &&Resource| it.adopted_as.is_some() && it.created.is_none();
        if let Some(adopted) = ledger.current().filter(is_adopted)
            && ledger.predates_ownership()
            && (adopted.is_unproven() || self.is_made_by_another(adopted).await?)
        {
            let observed = Resource { ownership: Ownership::Observed, ..adopted.clone() };
            ledger.edit(|record| record.current = Some(observed)).await?;
        }
        Ok(ledger)
    }

    async fn is_made_by_another(&self, resource: &Resource) -> Result<bool> {
        let (token, id) = (self.token, &resource.state.id);
        let made = |theirs: &Resource| {
            theirs.state.id == *id
                && theirs.adopted_as.is_none()
                && !are_distinct(&resource.outputs(), &theirs.outputs())
        };
        let others = self.shared.caches.showing(token, id).map(|other| other.key());
        for key in others.filter(|key| self.may_be_owner(key)) {
            if ledger::managed_by(&self.shared.store, &key, token).await?.iter().any(made) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Asks the store, which covers every shard, and then statuses, which cover objects that have
    /// yet to be taken over.
    pub async fn other_owner(&self, resource: &Resource) -> Result<Option<String>> {
        let Some(id) = resource.public_id() else { return Ok(None) };
        if let Some(owner) = self.stored_owner(resource, |_| true).await? {
            return Ok(Some(owner));
        }
        let outputs = resource.outputs();
        let owner = self.shared.caches.showing(self.token, id).find(|other| {
            let manages = |spec: DoResourceSpec| decide::manages(annotations::policy(&spec));
            let shown = || status_of::<DoResourceStatus>(other).outputs.unwrap_or_default().0;
            self.may_be_owner(&other.key())
                && spec_of(other).is_ok_and(manages)
                && !are_distinct(&outputs, &shown())
        });
        Ok(owner.map(|owner| owner.key().to_string()))
    }

    /// The state of an object that is gone counts too, since a restore may be about to bring it back.
    pub async fn stored_owner(
        &self,
        resource: &Resource,
        is_same: impl Fn(&Resource) -> bool,
    ) -> Result<Option<String>> {
        let (store, outputs) = (&self.shared.store, resource.outputs());
        let Some(id) = resource.public_id() else { return Ok(None) };
        let is_ours = |theirs: &Resource| {
            theirs.state.id == id && is_same(theirs) && !are_distinct(&outputs, &theirs.outputs())
        };
        let token = self.token;
        for key in store.managers(token, id).await?.iter().filter(|key| self.may_be_owner(key)) {
            if ledger::managed_by(store, key, token).await?.iter().any(is_ours) {
                return Ok(Some(key.to_string()));
            }
        }
        Ok(None)
    }

    fn may_be_owner(&self, other: &Key) -> bool {
        let listed = self.object.annotation(names::NOT_MANAGED_BY).unwrap_or_default();
        *other != self.object.key() && !listed.split(',').any(|it| it.trim() == other.to_string())
    }
}
