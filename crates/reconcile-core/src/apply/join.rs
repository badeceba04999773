//! What it takes for an existing object to become, and stay, a member of a set.

use serde_json::{Value, json};

use super::{
    Apply,
    claim::{self, Claim, Rival},
};
use crate::{
    json, managed,
    object::{ApiError, Object},
    prune::{ADOPTED_ANNOTATION, ApplySet, PART_OF_LABEL, keeps},
};

impl Apply<'_> {
    /// Asks the server about the parent of `live`, if that is in another set.
    pub(super) async fn rival(&self, set: &ApplySet, live: &Object) -> Rival {
        let parent = Self::other_set(set, live).and_then(|id| Self::parent_of(set, live, id));
        let Some(parent) = parent else { return Rival::Unknown };
        match parent.find(self.objects.client()).await {
            Ok(Some(found)) => Rival::Present(found),
            Ok(None) => Rival::Gone,
            Err(_) => Rival::Unknown,
        }
    }

    /// Adjusts `request` so that applying it cannot make a kept object deletable.
    pub(super) fn respect_policy(&self, request: &mut Value, live: Option<&Object>, claim: Claim) {
        let Some(set) = self.set else { return };
        let mut kept_by_others = false;
        if let Some(live) = live {
            if claim::is_adopted(claim, live) {
                json::set(request, &["metadata", "annotations", ADOPTED_ANNOTATION], "true".into());
            }
            let ours = managed::applied_by(live, &self.applier.manager);
            for key in set.policies() {
                let policy = &live["metadata"]["annotations"][key];
                // Someone has asked on the live object for it to be kept. That is not drift.
                if keeps(policy) && !managed::owns_annotation(ours, key) {
                    kept_by_others = true;
                    if !keeps(&request["metadata"]["annotations"][key]) {
                        json::remove(request, "/metadata/annotations", key);
                    }
                }
            }
        }
        // The garbage collector knows no policy.
        if kept_by_others || set.is_kept(request) {
            json::remove(request, "/metadata", "ownerReferences");
        }
    }

    /// Whether an export of the member has been applied on top of it, and shares its fields.
    pub(super) fn is_shared(&self, live: &Object) -> bool {
        self.set.is_some() && managed::shares_label(live, &self.applier.manager, PART_OF_LABEL)
    }

    /// Makes ours the fields that a predecessor or a restore wrote, so that the apply which follows
    /// can remove them. Usually there are none, and nothing is sent.
    pub(super) async fn take_over(
        &self,
        live: &Object,
        request: &Value,
        claim: Claim,
    ) -> Result<Object, ApiError> {
        let (manager, mut live) = (&self.applier.manager, live.clone());
        if let Some(entries) = managed::inherit(&live, manager, &self.applier.predecessors) {
            live =
                self.objects.update(&live, json!({"metadata": {"managedFields": entries}})).await?;
        }
        if self.set.is_none() {
            return Ok(live);
        }
        let mut metadata = json!({});
        if let Some(entries) = managed::reclaim(&live, manager, PART_OF_LABEL, request) {
            metadata["managedFields"] = entries;
        }
        // A restored reference has its owner's old UID, and an object can have only one controller.
        let given = || request["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let is_stale = |old: &Value| {
            given().any(|new| claim::same_owner(old, new) && old["uid"] != new["uid"])
        };
        if claim != Claim::Member && live.owners().any(is_stale) {
            metadata["ownerReferences"] =
                live.owners().filter(|old| !is_stale(old)).cloned().collect();
        }
        if metadata == json!({}) {
            return Ok(live);
        }
        self.objects.update(&live, json!({"metadata": metadata})).await
    }
}
