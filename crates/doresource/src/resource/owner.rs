//! Finding the other object that manages a resource.

use reconcile_core::object::Key;
use serde_json::Value;

use super::{
    Pass, annotations, decide,
    record::{self, Resource},
};
use crate::{
    api::{DoResourceSpec, names},
    context::spec_of,
    fault::Fault,
};

/// Outputs that, unlike many ids, name the account too.
const GLOBAL_NAMES: [&str; 2] = ["arn", "selfLink"];

/// Whether two sets of outputs show that they are of different resources, whatever their ids.
pub fn are_distinct(one: &Value, other: &Value) -> bool {
    let differs = |name| one[name].as_str().zip(other[name].as_str()).is_some_and(|(a, b)| a != b);
    GLOBAL_NAMES.into_iter().any(differs)
}

impl Pass<'_> {
    /// Asks the store, which covers every shard, and then statuses, which cover objects that have
    /// yet to be taken over.
    pub async fn other_owner(&self, resource: &Resource) -> Result<Option<String>, Fault> {
        let Some(id) = resource.public_id() else { return Ok(None) };
        if let Some(owner) = self.stored_owner(resource, |_| true).await? {
            return Ok(Some(owner));
        }
        let outputs = resource.outputs();
        let owner = self.context.watches.showing(&self.spec.token, id).find(|other| {
            let manages = |spec: DoResourceSpec| decide::manages(annotations::policy(&spec));
            self.may_be_owner(&other.key())
                && spec_of(other).is_ok_and(manages)
                && !are_distinct(&outputs, &other["status"]["outputs"])
        });
        Ok(owner.map(|owner| owner.key().to_string()))
    }

    /// The state of an object that is gone counts too, since a restore may be about to bring it back.
    pub async fn stored_owner(
        &self,
        resource: &Resource,
        is_same: impl Fn(&Resource) -> bool,
    ) -> Result<Option<String>, Fault> {
        let (store, outputs) = (&self.context.store, resource.outputs());
        let Some(id) = resource.public_id() else { return Ok(None) };
        let is_ours = |theirs: &Resource| {
            theirs.state.id == id && is_same(theirs) && !are_distinct(&outputs, &theirs.outputs())
        };
        let token = &self.spec.token;
        for key in store.managers(token, id).await?.iter().filter(|key| self.may_be_owner(key)) {
            if record::managed_by(store, key, token).await?.iter().any(is_ours) {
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
