//! What must hold after any accident.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde_json::Value;

use super::Accident;
use crate::Scope;
use crate::laws::holdings::Holdings;
use crate::laws::object::{Id, content, says, uid};
use crate::laws::{Run, Verdict};

pub(super) struct Aftermath {
    pub accident: Accident,
    /// What the object had at edit 1. It must come to have as much again, and no more.
    pub usual: Holdings,
    /// What no edit takes away, and so no accident may.
    pub precious: Holdings,
    /// What the user asked to keep, which may outlive the object.
    pub orphans: Holdings,
    /// The stops that the controller made.
    stops: RefCell<BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Ready,
    Gone,
}

impl Aftermath {
    pub fn new(accident: Accident, usual: Holdings, precious: Holdings) -> Self {
        Self { accident, usual, precious, orphans: Holdings::default(), stops: RefCell::default() }
    }

    pub fn when(&self) -> String {
        format!("after {}", self.accident)
    }

    /// The object must work as before, take one more `edit`, and leave nothing when it is deleted.
    pub async fn judge(&self, run: &Run<'_>, edit: usize) -> Verdict {
        let (when, object) = (self.when(), (&run.scope, &run.id));
        if !self.reaches(run, object, Goal::Ready, &when).await? {
            let now = Holdings::of(run).await;
            if now.things.len() > self.usual.things.len() {
                return Err(format!("{when}, it stopped, but only after it made {:?}", now.things));
            }
            return Ok(self.evidence());
        }
        self.is_as_usual(run, &when).await?;

        let when = format!("{when} and an edit");
        // As `kubectl edit` does. An apply would keep the fields that the accident's manager set.
        run.put(|live| {
            let mut edited = (run.subject.manifest)(edit);
            let mut metadata = live["metadata"].clone();
            json_patch::merge(&mut metadata, &edited["metadata"]);
            edited["metadata"] = metadata;
            edited
        })
        .await;
        if !self.reaches(run, object, Goal::Ready, &when).await? {
            return Ok(self.evidence());
        }
        self.is_as_usual(run, &when).await?;
        self.keeps_no_old_field(run, &when).await?;

        let when = format!("{} and the object's deletion", self.when());
        run.id.delete(&run.scope).await;
        self.reaches(run, object, Goal::Gone, &when).await?;
        let nothing_left = async || {
            let mut left = Holdings::of(run).await;
            left.children.retain(|child| !has(&self.orphans.children, child));
            left.things.retain(|id| !self.orphans.things.contains(id));
            if left.is_empty() { Ok(()) } else { Err(format!("{:?} leaked", left.names())) }
        };
        run.collected().await;
        run.wait(&when, nothing_left).await?;
        Ok(self.evidence())
    }

    /// Waits for an object to reach `goal`, through any stop that the subject has declared. Returns
    /// false if it ends at a stop that has no remedy.
    pub async fn reaches(
        &self,
        run: &Run<'_>,
        (scope, id): (&Scope, &Id),
        goal: Goal,
        when: &str,
    ) -> Verdict<bool> {
        let mut stops = run.subject.stops.clone();
        stops.retain(|stop| stop.accident == self.accident);
        // Law 4 allows no dead end in a deletion.
        stops.retain(|stop| goal == Goal::Ready || stop.remedy.is_some());
        loop {
            let arrived = async || match (id.find(scope).await, goal) {
                (None, Goal::Gone) => Ok(None),
                (None, Goal::Ready) => Err(format!("{id} is gone")),
                (Some(object), Goal::Ready) if (run.subject.is_ready)(&object) => Ok(None),
                (Some(object), _) => match stops.iter().position(|stop| says(&object, &stop.words))
                {
                    None => Err(format!(
                        "{id} is not {}, with the status {}",
                        if goal == Goal::Gone { "gone" } else { "ready" },
                        object["status"],
                    )),
                    stop => Ok(stop),
                },
            };
            let arrived = run.wait(when, arrived).await;
            let is_deleted =
                goal == Goal::Gone && (scope.name(), id) == (run.scope.name(), &run.id);
            if !is_deleted {
                run.settle().await;
                self.precious.intact(run, when).await?;
            }
            let Some(index) = arrived? else { return Ok(true) };
            let stop = stops.remove(index);
            let Some(remedy) = stop.remedy else {
                // It may have said so only in passing.
                let is_ready = id.find(scope).await.is_some_and(|now| (run.subject.is_ready)(&now));
                self.stops.borrow_mut().extend((!is_ready).then_some(stop.words));
                return Ok(is_ready);
            };
            self.stops.borrow_mut().insert(stop.words);
            scope.patch(&id.api_version, &id.kind, &id.name, remedy).await;
        }
    }

    pub async fn is_as_usual(&self, run: &Run<'_>, when: &str) -> Verdict<()> {
        let usual = self.usual.counts();
        let as_many = async || {
            let mut now = Holdings::of(run).await;
            if now.children.len() > self.usual.children.len() {
                let is_precious = |child: &Value| has(&self.precious.children, child);
                now.children
                    .retain(|child| is_precious(child) || !has(&self.orphans.children, child));
            }
            if now.things.len() > self.usual.things.len() {
                now.things.retain(|id| !self.orphans.things.contains(id));
            }
            if now.counts() == usual {
                return Ok(());
            }
            let has_more = now.counts().iter().zip(usual).any(|(now, usual)| *now > usual);
            let fault = if has_more { "something leaked" } else { "something is missing" };
            Err(format!("{fault}: it has {:?}, and had {:?}", now.names(), self.usual.names()))
        };
        run.wait(when, as_many).await
    }

    /// Each edit is equally large, so a child that has grown holds what an earlier one asked for.
    async fn keeps_no_old_field(&self, run: &Run<'_>, when: &str) -> Verdict<()> {
        for child in run.children().await {
            let (id, now) = (Id::of(&child), content(&child));
            let before =
                self.usual.children.iter().find(|before| Id::of(before) == id).map(content);
            if let Some(before) = before.filter(|before| fields(&now) > fields(before)) {
                return Err(format!("{when}, a field leaked: {id} has {now}, and had {before}"));
            }
        }
        Ok(())
    }

    pub fn evidence(&self) -> String {
        let stops = self.stops.borrow();
        if stops.is_empty() {
            format!("{}, it carried on", self.when())
        } else {
            format!("{}, it stopped and said {:?}", self.when(), Vec::from_iter(&*stops))
        }
    }
}

fn has(objects: &[Value], object: &Value) -> bool {
    objects.iter().any(|other| uid(other) == uid(object))
}

fn fields(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(fields).sum(),
        Value::Object(entries) => entries.values().map(fields).sum(),
        _ => 1,
    }
}
