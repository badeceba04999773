//! An instance's status, from how its pass ended. No I/O.

use graph_compiler::Evaluation;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use reconcile_core::{
    driver::Level,
    object::Object,
    status::{Conditions, Truth},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    children::{Reason, ledger::Ledger, summarize},
    names::annotation,
    rollout::Marks,
};

const MANAGED: &str = "InstanceManaged";
const RESOLVED: &str = "GraphResolved";
const RESOURCES_READY: &str = "ResourcesReady";
const NOT_READY: &str = "NotReady";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    Active,
    #[default]
    InProgress,
    Error,
    Deleting,
}

impl Phase {
    pub fn of(instance: &Object) -> Option<Self> {
        let (all, state) =
            ([Self::Active, Self::InProgress, Self::Error, Self::Deleting], state(instance));
        all.into_iter().find(|phase| state == phase.as_str())
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "ACTIVE",
            Self::InProgress => "IN_PROGRESS",
            Self::Error => "ERROR",
            Self::Deleting => "DELETING",
        }
    }
}

/// The stored `status.state`, or null.
fn state(instance: &Object) -> Value {
    #[derive(Default, Deserialize)]
    struct View {
        state: Value,
    }
    instance.status::<View>().unwrap_or_default().state
}

fn previous_conditions(instance: &Object) -> Vec<graph_compiler::Condition> {
    #[derive(Default, Deserialize)]
    struct View {
        conditions: Vec<graph_compiler::Condition>,
    }
    instance.status::<View>().unwrap_or_default().conditions
}

/// Whether the status shows that the instance may have children.
pub fn was_walked(instance: &Object) -> bool {
    instance.find_condition(RESOURCES_READY).is_some()
        || matches!(Phase::of(instance), Some(Phase::Active | Phase::InProgress))
}

/// The revision that a pass ran.
#[derive(Clone, Copy)]
pub struct Revisions {
    pub target: i64,
    /// Whether all of it is in place.
    pub is_applied: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Status {
    /// All that is stored: the author's fields, the state and the conditions.
    fields: Map<String, Value>,
    #[serde(skip)]
    pub phase: Phase,
    #[serde(skip)]
    pub conditions: Vec<Condition>,
    /// Why the state is `ERROR`, which the author's conditions may not show.
    #[serde(skip)]
    pub faults: Vec<String>,
}

impl Status {
    /// The status that follows this one. Without an `evaluation`, the author's part stays as it is.
    /// `authored` says whether the definition has conditions of its own, if that is known.
    pub fn next(
        mut self,
        instance: &Object,
        mut cause: Option<(Reason, String)>,
        mut evaluation: Option<Evaluation>,
        authored: Option<bool>,
    ) -> Self {
        if let Some(evaluation) = &mut evaluation {
            let projected = evaluation.status_after(&self.fields.clone().into());
            if projected.errors.is_empty() {
                self.fields = projected.fields;
            } else if !cause.as_ref().is_some_and(|(reason, _)| reason.is_failure()) {
                let errors = projected.errors.iter().map(ToString::to_string);
                cause = Some((Reason::ExpressionFailed, summarize(errors.collect())));
            }
        }
        self.phase = phase(instance, cause.as_ref().map(|(reason, _)| *reason));
        self.conditions = built_in(instance, cause.as_ref());
        let is_unresolved = matches!(cause, Some((Reason::NoGraph | Reason::NoAccount, _)));
        self.faults.extend(cause.and_then(|(reason, why)| reason.is_failure().then_some(why)));
        let previous = previous_conditions(instance);
        let authored = authored.unwrap_or_else(|| {
            !previous.is_empty() && previous.iter().all(|c| c.r#type != MANAGED)
        });
        if authored {
            self.use_authors_conditions(instance, evaluation, &previous, is_unresolved);
        }
        let conditions = self.conditions.iter().map(|condition| {
            let mut condition = json!(condition);
            // As in kro, a reason or message that the author did not give is absent.
            if authored && let Some(fields) = condition.as_object_mut() {
                fields.retain(|_, value| *value != "");
            }
            condition
        });
        self.fields.insert("state".to_owned(), self.phase.as_str().into());
        self.fields.insert("conditions".to_owned(), conditions.collect());
        self
    }

    /// Adds the controller's own fields. Those that the pass says nothing of stay as `instance` has them.
    pub fn with_records(
        mut self,
        instance: &Object,
        revisions: Option<Revisions>,
        ledger: Option<Ledger>,
        receipts: Option<String>,
    ) -> Self {
        // After a walk that had no such numbers to report, any fields of these names are the author's.
        if revisions.is_some() || ledger.is_none() {
            let stored = Marks::of(instance);
            let target = revisions.map(|it| it.target).or(stored.target);
            let applied =
                revisions.filter(|it| it.is_applied).map(|it| it.target).or(stored.applied);
            for (field, number) in [("targetGraphRevision", target), ("graphRevision", applied)] {
                self.fields.extend(number.map(|number| (field.to_owned(), number.into())));
            }
        }
        let stored =
            || instance["status"].get(annotation::RECEIPTS).filter(|_| ledger.is_none()).cloned();
        let receipts = receipts.map(Value::from).or_else(stored);
        self.fields.extend(receipts.map(|text| (annotation::RECEIPTS.to_owned(), text)));
        self.fields.remove(annotation::FINISHED_JOBS);
        let finished = ledger.unwrap_or_else(|| Ledger::of(instance)).finished_text();
        self.fields
            .extend(finished.map(|text| (annotation::FINISHED_JOBS.to_owned(), text.into())));
        self
    }

    fn use_authors_conditions(
        &mut self,
        instance: &Object,
        evaluation: Option<Evaluation>,
        previous: &[graph_compiler::Condition],
        is_unresolved: bool,
    ) {
        let mut conditions = Conditions::of(instance);
        let built_in: Vec<graph_compiler::Condition> =
            Vec::deserialize(json!(self.conditions)).unwrap_or_default();
        let set = |conditions: &mut Conditions, new: &graph_compiler::Condition| {
            conditions.set(&new.r#type, Truth::parse(&new.status), &new.reason, &new.message);
        };
        let mut explains_a_fault = !self.faults.is_empty();
        if let Some(mut evaluation) = evaluation {
            let is_ours = |c: &&graph_compiler::Condition| {
                ((c.r#type == RESOURCES_READY && c.reason == NOT_READY) || c.r#type == RESOLVED)
                    && Phase::of(instance) == Some(Phase::Error)
            };
            let theirs: Vec<_> = previous.iter().filter(|c| !is_ours(c)).cloned().collect();
            let authored = evaluation.conditions(&built_in, &theirs);
            explains_a_fault &= authored.conditions.iter().all(|c| c.r#type != RESOURCES_READY);
            for condition in &authored.conditions {
                if !(authored.carried_over.contains(&condition.r#type)
                    && conditions.keep(&condition.r#type))
                {
                    set(&mut conditions, condition);
                }
            }
            if !authored.errors.is_empty() {
                self.phase = Phase::Error;
                self.faults.extend(authored.errors.iter().map(ToString::to_string));
            }
        } else {
            for condition in previous.iter().filter(|c| c.r#type != RESOLVED) {
                conditions.keep(&condition.r#type);
            }
        }
        // The author's conditions cannot be relied on to name the cause.
        if self.phase == Phase::Deleting || explains_a_fault {
            let ours = built_in.iter().filter(|c| c.r#type == RESOURCES_READY);
            ours.for_each(|c| set(&mut conditions, c));
        }
        // Nor may their last `Ready` stand for an instance that nothing is keeping up to date.
        let is_shown = |c: &&graph_compiler::Condition| {
            c.r#type == RESOLVED
                || (c.r#type == "Ready" && previous.iter().any(|old| old.r#type == "Ready"))
        };
        built_in
            .iter()
            .filter(is_shown)
            .filter(|_| is_unresolved)
            .for_each(|c| set(&mut conditions, c));
        self.conditions = conditions.into_vec();
    }

    /// An Event for each condition whose status differs from the one that `instance` shows.
    pub fn transitions(&self, instance: &Object) -> Vec<(Level, &str, String)> {
        let previous = previous_conditions(instance);
        let events =
            self.conditions.iter().filter_map(|Condition { type_, status, reason, .. }| {
                let old = previous.iter().find(|old| old.r#type == *type_);
                let old = old.map_or("none", |old| &old.status);
                let level =
                    if status == Truth::True.as_str() { Level::Normal } else { Level::Warning };
                (old != status)
                    .then(|| (level, type_.as_str(), format!("{old} -> {status}: {reason}")))
            });
        events.collect()
    }
}

fn phase(instance: &Object, reason: Option<Reason>) -> Phase {
    match reason {
        None => Phase::Active,
        Some(Reason::NotReady | Reason::DataPending | Reason::ResourceDeleting) => {
            Phase::InProgress
        }
        Some(Reason::Suspended) => Phase::of(instance).unwrap_or(Phase::InProgress),
        Some(Reason::UnderDeletion) => Phase::Deleting,
        Some(
            Reason::Unmanaged
            | Reason::NoGraph
            | Reason::NoAccount
            | Reason::ExpressionFailed
            | Reason::ResourceFailed,
        ) => Phase::Error,
    }
}

fn built_in(instance: &Object, cause: Option<&(Reason, String)>) -> Vec<Condition> {
    use Truth::{False, True, Unknown};

    let why = cause.map_or("every resource is ready", |(_, why)| why);
    let managed = Some((True, "Managed", "the instance has its finalizer and labels"));
    let resolved = Some((True, "Resolved", "a revision of the definition is in use"));
    let resources = |truth, reason| [managed, resolved, Some((truth, reason, why))];
    let verdicts = match cause.map(|(reason, _)| reason) {
        None => resources(True, "AllResourcesReady"),
        Some(Reason::Unmanaged) => [Some((False, "ManagementFailed", why)), None, None],
        Some(Reason::NoGraph) => [None, Some((False, "ResolutionFailed", why)), None],
        Some(Reason::NoAccount) => [None, Some((False, "AccountUnavailable", why)), None],
        Some(Reason::Suspended) => resources(False, "ReconciliationSuspended"),
        Some(
            Reason::ExpressionFailed
            | Reason::ResourceFailed
            | Reason::NotReady
            | Reason::DataPending,
        ) => resources(False, NOT_READY),
        Some(Reason::ResourceDeleting) => resources(False, "ResourceDeleting"),
        Some(Reason::UnderDeletion) => [None, None, Some((Unknown, "UnderDeletion", why))],
    };
    let mut conditions = Conditions::of(instance);
    for (kind, verdict) in [MANAGED, RESOLVED, RESOURCES_READY].into_iter().zip(verdicts) {
        match verdict {
            Some((truth, reason, message)) => conditions.set(kind, truth, reason, message),
            None if conditions.keep(kind) => {}
            None => conditions.set(kind, Unknown, "AwaitingReconciliation", ""),
        }
    }
    conditions.summarize("Ready", "Ready");
    conditions.into_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_has_its_state_and_without_a_walk_the_authors_fields_stay() {
        let instance = Object::new(json!({"status": {"state": "ACTIVE", "url": "kept"}}));
        for (reason, state, ready) in [
            (Reason::Unmanaged, "ERROR", "ManagementFailed"),
            (Reason::NoGraph, "ERROR", "ResolutionFailed"),
            (Reason::Suspended, "ACTIVE", "ReconciliationSuspended"),
            (Reason::ResourceFailed, "ERROR", "NotReady"),
            (Reason::ResourceDeleting, "IN_PROGRESS", "ResourceDeleting"),
        ] {
            let stored: Status = instance.status().unwrap();
            let new = json!(stored.next(&instance, Some((reason, "why".into())), None, None));
            let found = [&new["state"], &new["conditions"][3]["reason"], &new["url"]];
            assert_eq!(found, [state, ready, "kept"]);
        }
    }
}
