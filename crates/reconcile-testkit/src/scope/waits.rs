//! Waits on objects. Each failure shows the object as it was last seen.

use serde_json::Value;

use super::{Scope, found};
use crate::eventually_within;

/// The entry of `status.conditions` with this type, or `Null`.
pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == condition_type).unwrap_or(&Value::Null)
}

impl Scope {
    /// Waits until the object exists and `holds` for it, and returns it.
    pub async fn wait_for(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        self.wait_until(api_version, kind, name, "to be as expected", holds).await
    }

    /// Waits until the object exists, and returns it.
    pub async fn wait_until_exists(&self, api_version: &str, kind: &str, name: &str) -> Value {
        self.wait_until(api_version, kind, name, "to exist", |_| true).await
    }

    /// Waits until a condition has `status`, and returns the object.
    /// A condition that names an earlier generation does not count.
    pub async fn wait_for_condition(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        condition_type: &str,
        status: &str,
    ) -> Value {
        let goal = format!("to have {condition_type}={status}");
        self.wait_until(api_version, kind, name, &goal, |object| {
            let condition = condition(object, condition_type);
            let observed = &condition["observedGeneration"];
            condition["status"] == status
                && (observed.is_null() || *observed == object["metadata"]["generation"])
        })
        .await
    }

    /// Waits until the object does not exist.
    pub async fn wait_until_gone(&self, api_version: &str, kind: &str, name: &str) {
        self.kind(api_version, kind).await;
        eventually_within(self.deadline, &format!("{kind} {name} to be gone"), || async {
            match found(self.try_get(api_version, kind, name).await) {
                Ok(None) => Ok(()),
                Ok(Some(object)) => Err(show(object)),
                Err(error) => Err(error.to_string()),
            }
        })
        .await;
    }

    async fn wait_until(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        goal: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        // First, so that a kind that is never served is reported as that.
        self.kind(api_version, kind).await;
        eventually_within(self.deadline, &format!("{kind} {name} {goal}"), || async {
            let object = self.try_get(api_version, kind, name).await.map_err(|e| e.to_string())?;
            if holds(&object) { Ok(object) } else { Err(show(object)) }
        })
        .await
    }
}

fn show(mut object: Value) -> String {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    format!("{object:#}")
}
