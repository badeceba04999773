//! Carries out one wave: applies children and patches, and reads references, all at once.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use graph_compiler::{Evaluation, Instructions, LabelRequirement, Node, Reference};
use kube::core::Expression;
use reconcile_core::{
    apply::{self, Applied, Outcome, Receipts},
    driver::{Context, Error, Query},
    object::{ApiError, Key, Object},
    prune::ApplySet,
    watch::Cache,
};
use serde_json::Value;

use super::{
    Assignment,
    nesting::Nesting,
    patch,
    plan::{State, Task, Walk},
    recreate::{self, Remedy},
    run_once::Job,
    stamp,
};
use crate::{instance::Phase, names::annotation};

/// Conflicts of one resource whose end is watched for. A retry finds that of the rest.
const CONFLICTS_WATCHED: usize = 5;
/// How long to wait for something that the server is about to do.
const A_MOMENT: Duration = Duration::from_millis(250);

pub struct Executor<'a> {
    pub context: &'a Context,
    pub set: &'a ApplySet,
    pub assignment: &'a Assignment<'a>,
    pub concurrent_requests: usize,
}

/// The objects of one node.
struct Batch<'a> {
    node: &'a Node,
    confidential: bool,
    cache: Arc<Cache>,
    children: Vec<Child>,
}

struct Child {
    key: Key,
    instructions: Instructions,
    /// Kept only if it may be needed after the apply.
    manifest: Value,
    job: Option<Job>,
}

/// What came of one node's applies.
#[derive(Default)]
struct Tally {
    live: Vec<Object>,
    /// Terminating objects that have a child's name, and are not children.
    leaving: Vec<Object>,
    failures: Vec<State>,
    delay: Option<State>,
}

impl Executor<'_> {
    pub async fn carry_out(&self, wave: Vec<(usize, Task)>, walk: &mut Walk, known: &Receipts) {
        let (program, access) = (self.assignment.program, &self.assignment.access);
        let (mut batches, mut manifests) = (Vec::new(), Vec::new());
        let (mut reads, mut patches) = (Vec::new(), Vec::new());
        for (index, task) in wave {
            let (node, kind) = (&program.graph.nodes()[index], &program.nodes[index].kind);
            match task {
                Task::Apply(mut rendered) => match self.prepare(node, &mut rendered, walk).await {
                    Ok(batch) => {
                        let numbered = rendered.into_iter().enumerate();
                        manifests.extend(numbered.map(|(at, it)| (batches.len(), at, it)));
                        batches.push(batch);
                    }
                    Err(error) => walk.planner.states[index] = State::failed(node, error),
                },
                Task::Read(reference) => {
                    let query = query(reference);
                    reads.push((node, query.clone(), access.refer(self.context, kind, query)));
                }
                Task::Patch(rendered) => patches.push((node, rendered)),
            }
        }

        let evaluation = &walk.planner.evaluation;
        let apply = |(batch, at, manifest): (usize, usize, Value)| {
            self.apply(&batches[batch], &batches[batch].children[at], manifest, evaluation, known)
        };
        let requests: Vec<_> = manifests.into_iter().map(apply).collect();
        let lookups: Vec<_> = reads.iter().map(|(.., reference)| reference.read()).collect();
        let (results, answers): (Vec<Result<Applied, Error>>, _) = tokio::join!(
            stream::iter(requests).buffered(self.concurrent_requests).collect(),
            join_all(lookups),
        );

        let mut results = results.into_iter();
        for mut batch in batches {
            let mut tally = Tally::default();
            for (child, result) in std::mem::take(&mut batch.children).into_iter().zip(&mut results)
            {
                match result {
                    Ok(applied) => self.absorb(&batch, child, applied, &mut tally, walk),
                    Err(error) => self.absorb_failure(&batch, child, error, &mut tally, walk).await,
                }
            }
            self.conclude(&batch, tally, walk).await;
        }
        for ((node, query, _), answer) in reads.into_iter().zip(answers) {
            let state = match &answer {
                Ok(objects) => judge_read(node, &query, objects),
                Err(error) => self.failure(node, error, walk),
            };
            walk.planner.observe(node.index(), &answer.unwrap_or_default(), state);
        }
        for (node, rendered) in patches {
            self.patch(node, &rendered, walk, known).await;
        }
    }

    /// The state of a node whose request failed. A new kind is served a moment after it is established.
    pub fn failure(&self, node: &Node, error: &ApiError, walk: &Walk) -> State {
        let is_new = node.after().iter().any(|&crd| walk.planner.states[crd] == State::Ready);
        if is_new
            && error.is_not_found()
            && error.to_string().contains("could not find the requested")
        {
            self.context.requeue_after(A_MOMENT);
            let (id, kind) = (node.id(), &node.kind().gvk);
            return State::Pending(format!("resource {id:?}: waiting for {kind} to be served"));
        }
        State::failed(node, error)
    }

    async fn prepare<'n>(
        &self,
        node: &'n Node,
        rendered: &mut [Value],
        walk: &Walk,
    ) -> Result<Batch<'n>, Error> {
        let (instance, recursive) = (self.context.object(), &self.assignment.recursive);
        let facts = &self.assignment.program.nodes[node.index()];
        stamp::stamp(rendered, node, instance, self.context.objects().kind());
        if recursive.contains(&node.index()) && !rendered.is_empty() {
            let theirs = Nesting::of(instance).of_children(recursive.len(), rendered.len());
            stamp::nest(rendered, theirs.map_err(Error::other)?);
        }
        let mut children = Vec::new();
        for manifest in rendered {
            let (instructions, mut job) = (node.instructions(manifest), None);
            if instructions.runs_once {
                let key = if facts.confidential {
                    Some(self.context.fingerprint_key().await?)
                } else {
                    None
                };
                job.insert(Job::new(manifest, self.set, key.as_ref(), &walk.ledger)).hold(manifest);
            }
            let is_needed = instructions.runs_once || instructions.recreates;
            let kept = if is_needed { manifest.clone() } else { Value::Null };
            children.push(Child { key: Key::of(manifest), instructions, manifest: kept, job });
        }
        let cache = self.context.members(&facts.kind);
        Ok(Batch { node, confidential: facts.confidential, cache, children })
    }

    async fn apply(
        &self,
        batch: &Batch<'_>,
        child: &Child,
        manifest: Value,
        evaluation: &Evaluation,
        known: &Receipts,
    ) -> Result<Applied, Error> {
        let Assignment { access, made, .. } = self.assignment;
        // Without a working watch, drift would go unnoticed.
        access.check(self.context, batch.cache.kind(), child.key.namespace()).await?;
        let adapt = |manifest: &mut Value, live: &Object| {
            stamp::keep_version(manifest, live);
            evaluation.keep_live_order(batch.node, manifest, live);
        };
        let initial = stamp::initial_fields(&child.instructions, batch.cache.kind());
        let (objects, instance) = (access.through(batch.cache.objects()), self.context.object());
        let recorded = made.iter().find(|(key, _)| *key == child.key).map(|(_, uid)| *uid);
        let applied = self.context.apply_with(&objects, manifest, |request| {
            request
                .member_of(self.set)
                .recorded_as(recorded)
                .looking_first(Phase::of(instance) == Some(Phase::Error))
                .unless(known)
                .salt(instance.annotation(annotation::REAPPLY).unwrap_or_default())
                .adapting(&adapt)
                .initially(&initial)
                .creating(!child.job.as_ref().is_some_and(Job::has_run))
                .confidential(batch.confidential)
        });
        applied.await
    }

    fn absorb(
        &self,
        batch: &Batch<'_>,
        child: Child,
        applied: Applied,
        tally: &mut Tally,
        walk: &mut Walk,
    ) {
        walk.receipts.extend(applied.receipt);
        walk.fights.extend(applied.fight.map(|fight| fight.to_string()));
        if let Some(job) = child.job {
            let is_gone = applied.object.as_ref().is_none_or(Object::is_terminating);
            let stand_in = job.stand_in(&child.manifest).filter(|_| is_gone);
            let is_as_asked = applied.receipt.is_some();
            if job.note(applied.object.as_ref().filter(|_| is_as_asked), &mut walk.ledger) {
                // The next pass finds it on record, and gives it its TTL.
                self.context.requeue_after(Duration::ZERO);
            }
            if let Some(failed) =
                applied.object.as_ref().filter(|it| !is_gone && it.is_true("Failed"))
            {
                let why = format!("{failed} has failed. Delete it to run it again");
                tally.failures.push(State::failed(batch.node, why));
            }
            walk.jobs.push(job);
            if let Some(stand_in) = stand_in {
                walk.stand_ins.push(stand_in.clone());
                return tally.live.push(stand_in);
            }
        }
        match (applied.outcome, &applied.object) {
            (Outcome::Terminating, Some(object)) => {
                let why = format!("resource {:?}: {object} is being deleted", batch.node.id());
                tally.delay.get_or_insert(State::Deleting(why));
            }
            (Outcome::Slowed, _) => drop(tally.delay.get_or_insert(State::Slowed)),
            (Outcome::Created | Outcome::Configured, Some(object)) => {
                tracing::debug!(%object, outcome = ?applied.outcome, "applied");
            }
            _ => {}
        }
        match applied.object {
            Some(object) if self.set.has_member(&object) => {
                walk.children.push(object.clone());
                tally.live.push(object);
            }
            other => tally.leaving.extend(other.filter(Object::is_terminating)),
        }
    }

    async fn absorb_failure(
        &self,
        batch: &Batch<'_>,
        child: Child,
        error: Error,
        tally: &mut Tally,
        walk: &mut Walk,
    ) {
        let (access, kind) = (&self.assignment.access, batch.cache.kind());
        match &error {
            Error::Apply(apply::Error::ForeignSet { owner, .. }) => self.context.watch_set(owner),
            Error::Apply(apply::Error::Conflict { .. })
                if tally.failures.len() < CONFLICTS_WATCHED =>
            {
                access.watch(self.context, kind, Query::Named(child.key.clone()));
            }
            _ => {}
        }
        let may_read = access.check(self.context, kind, child.key.namespace()).await.is_ok();
        let old = batch.cache.get(&child.key).filter(|old| may_read && self.set.has_member(old));
        let state = match (&error, &old) {
            (Error::Api(error), Some(old)) if !error.immutable_fields().is_empty() => {
                self.immutable(batch, child, old, error).await
            }
            (Error::Api(error), _) => self.failure(batch.node, error, walk),
            _ => State::failed(batch.node, error),
        };
        match state {
            State::Failed(_) | State::Immutable(_) => tally.failures.push(state),
            delay => drop(tally.delay.get_or_insert(delay)),
        }
        // A failed update must not blank the status that is projected from the child.
        tally.live.extend(old.clone());
        walk.children.extend(old);
    }

    async fn immutable(
        &self,
        batch: &Batch<'_>,
        child: Child,
        old: &Object,
        error: &ApiError,
    ) -> State {
        let (id, cause) = (batch.node.id(), recreate::cause(error).unwrap_or_default());
        let refusal =
            |remedy| State::Immutable(format!("{cause}. {remedy}. In resource {id:?}: {error}"));
        match recreate::remedy(&child.instructions, self.set, old) {
            Remedy::Refuse(remedy) => return refusal(remedy),
            Remedy::Wait => {
                return State::Deleting(format!(
                    "resource {id:?}: waiting for {old} to finish, to replace it. If it never will, delete it"
                ));
            }
            Remedy::Recreate => {}
        }
        let objects = self.assignment.access.through(batch.cache.objects());
        let new = (child.manifest, batch.confidential);
        match recreate::make_way(self.context, self.assignment, self.set, (&objects, old), new)
            .await
        {
            Ok(()) => {}
            Err(Error::Superseded) => self.context.requeue_after(A_MOMENT),
            Err(error) => return refusal(error.to_string()),
        }
        State::Deleting(format!("resource {id:?}: {old} is being recreated, as {cause}"))
    }

    async fn conclude(&self, batch: &Batch<'_>, mut tally: Tally, walk: &mut Walk) {
        if let Err(error) = self.await_strangers(batch, &tally.leaving).await {
            tally.failures.push(State::failed(batch.node, error));
        }
        let state = State::of_items(tally.failures).or(tally.delay).unwrap_or(State::Observed);
        walk.planner.observe(batch.node.index(), &tally.live, state);
    }

    /// Has the instance woken when a terminating object that is no child gives up a child's name.
    /// The watch on children cannot see an object that is in no set.
    async fn await_strangers(&self, batch: &Batch<'_>, leaving: &[Object]) -> Result<(), ApiError> {
        for stranger in leaving {
            let query = Query::Named(stranger.key());
            let watched = self.assignment.access.watch(self.context, batch.cache.kind(), query);
            // It may have gone before the watch began.
            if !watched.read().await?.iter().any(|found| found.uid() == stranger.uid()) {
                self.context.requeue_after(Duration::ZERO);
            }
        }
        Ok(())
    }

    async fn patch(&self, node: &Node, rendered: &[Value], walk: &mut Walk, known: &Receipts) {
        let Assignment { access, program, .. } = self.assignment;
        let (mut targets, mut failures, mut missing) = (Vec::new(), Vec::new(), None);
        for fields in rendered {
            let (entry, facts) =
                (patch::entry(self.context.object(), node, fields), &program.nodes[node.index()]);
            match patch::apply(self.context, access, (&entry, facts), fields, known).await {
                Ok(Some((target, receipt))) => {
                    walk.receipts.extend([receipt]);
                    targets.push(target);
                }
                Ok(None) => missing = missing.or_else(|| Some(Key::of(fields))),
                Err(Error::Api(error)) => failures.push(self.failure(node, &error, walk)),
                Err(error) => failures.push(State::failed(node, error)),
            }
        }
        let waits = missing.map(|key| judge_read(node, &Query::Named(key), &[]));
        let state = State::of_items(failures).or(waits).unwrap_or(State::Observed);
        walk.planner.observe(node.index(), &targets, state);
    }
}

/// The compiler has checked the selector's operators.
fn query(reference: Reference) -> Query {
    let expression = |LabelRequirement { key, operator, values, .. }| match operator.as_str() {
        "In" => Expression::In(key, values.into_iter().collect()),
        "NotIn" => Expression::NotIn(key, values.into_iter().collect()),
        "Exists" => Expression::Exists(key),
        _ => Expression::DoesNotExist(key),
    };
    match reference {
        Reference::Named { namespace, name } => Query::Named(Key::new(namespace.as_deref(), &name)),
        Reference::Selected { namespace, selector } => {
            let labels = selector.match_labels.into_iter().map(|(k, v)| Expression::Equal(k, v));
            let others = selector.match_expressions.into_iter().map(expression);
            Query::Selected(namespace, labels.chain(others).collect())
        }
    }
}

/// A named object is waited for, but a selector may well select nothing.
fn judge_read(node: &Node, query: &Query, objects: &[Object]) -> State {
    match query {
        Query::Named(key) if objects.is_empty() => State::missing(node, key),
        _ => State::Observed,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_asks_the_server_for_what_the_definition_says() {
        let rule = |operator| json!({"key": operator, "operator": operator, "values": ["x"]});
        let rules = ["In", "NotIn", "Exists", "DoesNotExist"].map(rule);
        let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": rules});
        let selector: graph_compiler::LabelSelector = serde_json::from_value(selector).unwrap();
        let text = selector.to_string();
        let query = query(Reference::Selected { namespace: None, selector });
        assert!(matches!(query, Query::Selected(None, ours) if ours.to_string() == text));
    }
}
