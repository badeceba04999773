//! Which object a JSON value is, and what it says.

use std::collections::BTreeSet;
use std::fmt;

use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};

use crate::scope::found;
use crate::{OrFail, Scope};

const HOLDER: &str = "testkit.fixpoint.dev/hold";

/// Names an object within a scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Id {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl Id {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            name: text(&object["metadata"]["name"]),
        }
    }

    pub async fn find(&self, scope: &Scope) -> Option<Value> {
        scope.find(&self.api_version, &self.kind, &self.name).await
    }

    pub async fn delete(&self, scope: &Scope) {
        scope.delete(&self.api_version, &self.kind, &self.name).await;
    }

    /// Deletes it, if it exists, without waiting for its controller.
    pub async fn destroy(&self, scope: &Scope) {
        let api = scope.api(&self.api_version, &self.kind).await;
        // The garbage collector may get there first.
        found(api.delete(&self.name, &DeleteParams::background()).await)
            .or_fail(format_args!("delete {self}"));
        self.release(scope).await;
    }

    /// Sends a merge patch, unless it is gone.
    pub async fn try_patch(&self, scope: &Scope, patch: Value) {
        let api = scope.api(&self.api_version, &self.kind).await;
        let params = PatchParams { field_manager: Some(HOLDER.into()), ..PatchParams::default() };
        found(api.patch(&self.name, &params, &Patch::Merge(patch)).await)
            .or_fail(format_args!("patch {self}"));
    }

    /// Gives it a finalizer that no controller removes.
    pub async fn hold(&self, scope: &Scope) {
        let metadata = json!({"name": self.name, "finalizers": [HOLDER]});
        let held = json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata});
        scope.as_manager(HOLDER).apply(held).await;
    }

    /// Removes its finalizers, if it is being deleted.
    pub async fn release(&self, scope: &Scope) {
        if self.find(scope).await.is_some_and(|object| is_terminating(&object)) {
            self.try_patch(scope, json!({"metadata": {"finalizers": null}})).await;
        }
    }

    /// The API group and the plural, as the audit log has them.
    pub async fn resource(&self, scope: &Scope) -> (&str, String) {
        let api = scope.api(&self.api_version, &self.kind).await;
        let plural = api.resource_url().rsplit('/').next().unwrap_or_default().to_owned();
        (self.api_version.split_once('/').map_or("", |(group, _)| group), plural)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

pub(super) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn is_owned_by(object: &Value, parent: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| owner["uid"] == parent["metadata"]["uid"])
}

pub(super) fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

/// Whether a condition has a message with `words` in it, and is not about an earlier generation.
pub(super) fn says(object: &Value, words: &str) -> bool {
    object["status"]["conditions"].as_array().into_iter().flatten().any(|condition| {
        let observed = &condition["observedGeneration"];
        let message = condition["message"].as_str().unwrap_or_default();
        (observed.is_null() || *observed == object["metadata"]["generation"])
            && !message.is_empty()
            && message.contains(words)
    })
}

/// All of it but its metadata and status.
pub(super) fn content(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    let fields = fields.filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status"));
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// What a backup keeps of it, for any namespace.
pub(super) fn export(object: &Value) -> Value {
    let mut export = content(object);
    for field in ["name", "generateName", "labels", "annotations", "finalizers"] {
        export["metadata"][field] = object["metadata"][field].clone();
    }
    if object["kind"] == "Job" {
        export["spec"]["manualSelector"] = true.into();
    }
    export
}

pub(super) fn one_of_each_kind<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut kinds = BTreeSet::new();
    objects.filter(|object| kinds.insert(Id::of(object).kind)).collect()
}
