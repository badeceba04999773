//! What a pass found, and the status that says so. No I/O.

use std::time::Duration;

use graph_compiler::Evaluation;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use reconcile_core::{
    object::{ApiError, Object},
    status::{Conditions, Truth},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{plan::State, walk::Walk};

const MANAGED: &str = "InstanceManaged";
const RESOLVED: &str = "GraphResolved";
const RESOURCES_READY: &str = "ResourcesReady";
const NOT_READY: &str = "NotReady";
const CAUSES_NAMED: usize = 5;

/// What keeps an instance from being ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Its own metadata cannot be written.
    Unmanaged(String),
    /// There is no graph to run.
    Unresolved(String),
    Suspended,
    Failed(String),
    Waiting(String),
    ChildDeleting(String),
    UnderDeletion(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Active,
    InProgress,
    Error,
    Deleting,
}

impl Phase {
    pub fn of(instance: &Object) -> Option<Self> {
        let all = [Self::Active, Self::InProgress, Self::Error, Self::Deleting];
        all.into_iter().find(|phase| instance["status"]["state"] == phase.as_str())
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

#[derive(Default)]
pub struct Report {
    pub obstacle: Option<Obstacle>,
    /// What was observed, if the graph was walked to its end. Without it, the author's part of the
    /// status stays as it is.
    pub evaluation: Option<Evaluation>,
    /// Set if trying again may help.
    pub failure: Option<String>,
    pub again_after: Option<Duration>,
}

impl Report {
    pub fn blocked(obstacle: Obstacle) -> Self {
        Self { obstacle: Some(obstacle), ..Self::default() }
    }

    pub fn of(walk: Walk, prune_failures: &[ApiError]) -> Self {
        let (mut failed, mut deleting, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for state in walk.planner.states {
            match state {
                State::Failed(why) => failed.push(why),
                State::Deleting(why) => deleting.push(why),
                State::NotReady(why) | State::Pending(why) => waiting.push(why),
                _ => {}
            }
        }
        failed.extend(prune_failures.iter().map(ToString::to_string));
        waiting.splice(..0, walk.fights.iter().map(ToString::to_string));
        // A fatal expression gives the same result until an input changes, so it is not retried.
        let failure = (!failed.is_empty()).then(|| summarize(failed.clone()));
        failed.splice(..0, walk.fatal.iter().map(ToString::to_string));
        let obstacle = if !failed.is_empty() {
            Some(Obstacle::Failed(summarize(failed)))
        } else if !deleting.is_empty() {
            Some(Obstacle::ChildDeleting(summarize([deleting, waiting].concat())))
        } else {
            (!waiting.is_empty()).then(|| Obstacle::Waiting(summarize(waiting)))
        };
        Self {
            obstacle,
            evaluation: walk.fatal.is_none().then_some(walk.planner.evaluation),
            failure,
            again_after: walk.fights.iter().map(|fight| fight.retry_after).min(),
        }
    }

    pub fn failing(mut self, failure: String) -> Self {
        self.failure = Some(failure);
        self
    }

    pub fn again_after(mut self, delay: Duration) -> Self {
        self.again_after = Some(self.again_after.map_or(delay, |other| other.min(delay)));
        self
    }
}

/// Joins the first few causes, and counts the rest.
pub fn summarize(mut causes: Vec<String>) -> String {
    if causes.len() > CAUSES_NAMED {
        let more = format!("and {} more", causes.len() - CAUSES_NAMED);
        causes.splice(CAUSES_NAMED.., [more]);
    }
    causes.join("; ")
}

pub struct Status {
    pub fields: Map<String, Value>,
    pub phase: Phase,
    pub conditions: Vec<Condition>,
    /// Why the state is `ERROR`, which the author's conditions may not show.
    pub faults: Vec<String>,
    authored: bool,
}

impl Status {
    /// `authored` says whether the definition has conditions of its own, if that is known.
    pub fn new(
        instance: &Object,
        mut obstacle: Option<Obstacle>,
        mut evaluation: Option<Evaluation>,
        authored: Option<bool>,
    ) -> Self {
        let mut fields = instance["status"].as_object().cloned().unwrap_or_default();
        if let Some(projected) =
            evaluation.as_mut().map(|known| known.status_after(&instance["status"]))
        {
            if projected.errors.is_empty() {
                fields = projected.fields;
            } else if !matches!(obstacle, Some(Obstacle::Failed(_))) {
                let errors = projected.errors.iter().map(ToString::to_string);
                obstacle = Some(Obstacle::Failed(summarize(errors.collect())));
            }
        }
        let mut status = Self {
            fields,
            phase: phase(instance, obstacle.as_ref()),
            conditions: built_in(instance, obstacle.as_ref()),
            faults: if let Some(Obstacle::Failed(why)) = &obstacle {
                vec![why.clone()]
            } else {
                Vec::new()
            },
            authored: false,
        };
        let previous = previous_conditions(instance);
        let looks_authored =
            || !previous.is_empty() && previous.iter().all(|c| c.r#type != MANAGED);
        if authored.unwrap_or_else(looks_authored) {
            status.authored = true;
            status.use_authors_conditions(instance, evaluation, &previous);
        }
        status
    }

    fn use_authors_conditions(
        &mut self,
        instance: &Object,
        evaluation: Option<Evaluation>,
        previous: &[graph_compiler::Condition],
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
                c.r#type == RESOURCES_READY
                    && c.reason == NOT_READY
                    && instance["status"]["state"] == "ERROR"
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
            for condition in previous {
                conditions.keep(&condition.r#type);
            }
        }
        // The author's conditions cannot be relied on to name the cause.
        if self.phase == Phase::Deleting || explains_a_fault {
            let ours = built_in.iter().filter(|c| c.r#type == RESOURCES_READY);
            ours.for_each(|c| set(&mut conditions, c));
        }
        self.conditions = conditions.into_vec();
    }

    pub fn to_value(&self) -> Value {
        let mut fields = self.fields.clone();
        fields.insert("state".to_owned(), self.phase.as_str().into());
        let conditions = self.conditions.iter().map(|condition| {
            let mut condition = json!(condition);
            // As in kro, a reason or message that the author did not give is absent.
            if self.authored
                && let Some(fields) = condition.as_object_mut()
            {
                fields.retain(|_, value| *value != "");
            }
            condition
        });
        fields.insert("conditions".to_owned(), conditions.collect());
        Value::Object(fields)
    }
}

pub fn previous_conditions(instance: &Object) -> Vec<graph_compiler::Condition> {
    Vec::deserialize(&instance["status"]["conditions"]).unwrap_or_default()
}

fn phase(instance: &Object, obstacle: Option<&Obstacle>) -> Phase {
    match obstacle {
        None => Phase::Active,
        Some(Obstacle::Unmanaged(_) | Obstacle::Unresolved(_) | Obstacle::Failed(_)) => {
            Phase::Error
        }
        Some(Obstacle::Waiting(_) | Obstacle::ChildDeleting(_)) => Phase::InProgress,
        Some(Obstacle::Suspended) => Phase::of(instance).unwrap_or(Phase::InProgress),
        Some(Obstacle::UnderDeletion(_)) => Phase::Deleting,
    }
}

fn built_in(instance: &Object, obstacle: Option<&Obstacle>) -> Vec<Condition> {
    use Truth::{False, True, Unknown};

    let managed = Some((True, "Managed", "the instance has its finalizer and labels"));
    let resolved = Some((True, "Resolved", "the newest revision of the definition is in use"));
    let resources = |truth, reason, message| [managed, resolved, Some((truth, reason, message))];
    let verdicts = match obstacle {
        None => resources(True, "AllResourcesReady", "every resource is ready"),
        Some(Obstacle::Unmanaged(why)) => {
            [Some((False, "ManagementFailed", why.as_str())), None, None]
        }
        Some(Obstacle::Unresolved(why)) => {
            [None, Some((False, "ResolutionFailed", why.as_str())), None]
        }
        Some(Obstacle::Suspended) => resources(
            False,
            "ReconciliationSuspended",
            "annotation kro.run/reconcile suspends reconciliation",
        ),
        Some(Obstacle::Failed(why) | Obstacle::Waiting(why)) => resources(False, NOT_READY, why),
        Some(Obstacle::ChildDeleting(why)) => resources(False, "ResourceDeleting", why),
        Some(Obstacle::UnderDeletion(why)) => {
            [None, None, Some((Unknown, "UnderDeletion", why.as_str()))]
        }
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
