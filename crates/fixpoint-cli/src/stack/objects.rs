//! The fields that the commands read. The controller's own types would tie this program to Linux.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::Deserialize;

pub const APPROVAL_ANNOTATION: &str = "fixpoint.dev/approved-plan";
const REQUEST_ANNOTATION: &str = "pulumi.com/reconciliation-request";

#[derive(Deserialize)]
pub struct Stack {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub status: StackStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StackStatus {
    observed_generation: Option<i64>,
    observed_reconcile_request: String,
    conditions: Vec<Condition>,
    pub current_update: Option<Named>,
    pub last_update: Option<Named>,
    pub plan: Option<Plan>,
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub id: String,
    pub update: String,
    pub commit: String,
    pub changes: BTreeMap<String, i64>,
    pub resources: Vec<String>,
    pub diff: Diff,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Diff {
    pub properties: Vec<Property>,
    pub config_map: Option<String>,
    pub digest: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Property {
    pub resource: String,
    pub path: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub forces_replacement: bool,
}

#[derive(Deserialize)]
pub struct Update {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub status: UpdateStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UpdateStatus {
    conditions: Vec<Condition>,
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl Stack {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> &str {
        self.metadata.annotations.as_ref().and_then(|all| all.get(key)).map_or("", String::as_str)
    }

    /// Whether the status is about the present spec and request.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == self.metadata.generation
            && self.status.observed_reconcile_request == self.annotation(REQUEST_ANNOTATION)
    }

    /// Whether a run is on its way that has no Update yet.
    pub fn is_preparing(&self) -> bool {
        let is_at_work = self.status.conditions.iter().any(|it| it.reason == "StackProcessing");
        let is_approved = self.status.plan.as_ref().is_some_and(|plan| {
            plan.id == self.annotation(APPROVAL_ANNOTATION)
                && self.status.conditions.iter().any(|it| it.reason == "AwaitingApproval")
        });
        self.status.current_update.is_none() && (is_at_work || is_approved || !self.is_observed())
    }

    /// Why it is stalled, if it is.
    pub fn stall(&self) -> Option<&str> {
        holding(&self.status.conditions, "Stalled")
    }

    /// What its `Ready` condition says.
    pub fn state(&self) -> Option<String> {
        self.status.conditions.iter().find(|it| it.r#type == "Ready").map(|it| it.message.clone())
    }
}

impl Update {
    pub fn is_complete(&self) -> bool {
        holding(&self.status.conditions, "Complete").is_some()
    }

    pub fn failure(&self) -> Option<&str> {
        holding(&self.status.conditions, "Failed")
    }
}

/// The message of a condition, if that is true.
fn holding<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a str> {
    let found = conditions.iter().find(|it| it.r#type == kind && it.status == "True");
    found.map(|it| it.message.as_str())
}

pub fn is_owned_by(child: &ObjectMeta, owner: &ObjectMeta) -> bool {
    child.owner_references.iter().flatten().any(|it| Some(&it.uid) == owner.uid.as_ref())
}
