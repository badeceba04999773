//! Which object a JSON value is.

use std::fmt;

use serde_json::{Value, json};

use crate::Scope;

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
        if self.find(scope).await.is_none() {
            return;
        }
        let bare = json!({"metadata": {"finalizers": null}});
        let bare = scope.patch(&self.api_version, &self.kind, &self.name, bare).await;
        if !is_terminating(&bare) {
            self.delete(scope).await;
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
