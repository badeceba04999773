//! Carries out one wave: applies children and reads references, all at once.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use graph_compiler::{Evaluation, LabelRequirement, Node, Reference};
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
    nesting::Nesting,
    plan::{State, Task, Walk},
    report::Phase,
    stamp,
};
use crate::names::annotation;

/// Conflicts of one resource whose end is watched for. A retry finds that of the rest.
const CONFLICTS_WATCHED: usize = 5;

pub struct Executor<'a> {
    pub context: &'a Context,
    pub set: &'a ApplySet,
    /// The nodes whose objects are told how deep they are nested.
    pub recursive: &'a [usize],
    pub concurrent_requests: usize,
}

struct Batch<'a> {
    node: &'a Node,
    confidential: bool,
    cache: Arc<Cache>,
    keys: Vec<Key>,
}

impl Executor<'_> {
    pub async fn carry_out(&self, wave: Vec<(usize, Task)>, walk: &mut Walk, known: &Receipts) {
        let (program, instance) = (Arc::clone(&walk.planner.program), self.context.object());
        let (mut batches, mut manifests, mut reads) = (Vec::new(), Vec::new(), Vec::new());
        for (index, task) in wave {
            let (node, facts) = (&program.graph.nodes()[index], &program.nodes[index]);
            match task {
                Task::Apply(mut rendered) => {
                    stamp::stamp(&mut rendered, node, instance, self.context.objects().kind());
                    if self.recursive.contains(&index) && !rendered.is_empty() {
                        match Nesting::of(instance)
                            .of_children(self.recursive.len(), rendered.len())
                        {
                            Ok(theirs) => stamp::nest(&mut rendered, theirs),
                            Err(limit) => {
                                walk.planner.states[index] = State::failed(node, limit);
                                continue;
                            }
                        }
                    }
                    let cache = self.context.members(&facts.kind);
                    let keys = rendered.iter().map(Key::of).collect();
                    manifests
                        .extend(rendered.into_iter().map(|manifest| (batches.len(), manifest)));
                    batches.push(Batch { node, confidential: facts.confidential, cache, keys });
                }
                Task::Read(reference) => {
                    let query = query(reference);
                    reads.push((node, query.clone(), self.context.refer(&facts.kind, query)));
                }
            }
        }

        let evaluation = &walk.planner.evaluation;
        let apply = |(batch, manifest): (usize, Value)| {
            self.apply(&batches[batch], manifest, evaluation, known)
        };
        let requests: Vec<_> = manifests.into_iter().map(apply).collect();
        let lookups: Vec<_> = reads.iter().map(|(.., reference)| reference.read()).collect();
        let (results, answers): (Vec<Result<Applied, Error>>, _) = tokio::join!(
            stream::iter(requests).buffered(self.concurrent_requests).collect(),
            join_all(lookups),
        );

        let mut results = results.into_iter();
        for batch in &batches {
            let leaving = self.absorb(batch, results.by_ref().take(batch.keys.len()), walk);
            if let Err(error) = self.await_strangers(batch, &leaving).await {
                walk.planner.states[batch.node.index()] = State::failed(batch.node, error);
            }
        }
        for ((node, query, _), answer) in reads.into_iter().zip(answers) {
            let state = judge_read(node, &query, &answer);
            walk.planner.observe(node.index(), &answer.unwrap_or_default(), state);
        }
    }

    async fn apply(
        &self,
        batch: &Batch<'_>,
        manifest: Value,
        evaluation: &Evaluation,
        known: &Receipts,
    ) -> Result<Applied, Error> {
        // Without a working watch, drift would go unnoticed.
        batch.cache.synced().await?;
        let adapt = |manifest: &mut Value, live: &Object| {
            stamp::keep_version(manifest, live);
            evaluation.keep_live_order(batch.node, manifest, live);
        };
        let (objects, instance) = (batch.cache.objects(), self.context.object());
        let applied = self.context.apply_with(&objects, manifest, |request| {
            request
                .member_of(self.set)
                .looking_first(Phase::of(instance) == Some(Phase::Error))
                .unless(known)
                .salt(instance.annotation(annotation::REAPPLY).unwrap_or_default())
                .adapting(&adapt)
                .confidential(batch.confidential)
        });
        applied.await
    }

    /// Has the instance woken when a terminating object that is no child gives up a child's name.
    /// The watch on children cannot see an object that is in no set.
    async fn await_strangers(&self, batch: &Batch<'_>, leaving: &[Object]) -> Result<(), ApiError> {
        for stranger in leaving {
            let watched = self.context.watch(batch.cache.kind(), Query::Named(stranger.key()));
            // It may have gone before the watch began.
            if !watched.read().await?.iter().any(|found| found.uid() == stranger.uid()) {
                self.context.requeue_after(Duration::ZERO);
            }
        }
        Ok(())
    }

    /// Folds the results for one node's objects into the walk. Returns the terminating objects that
    /// have a child's name, and are not children.
    fn absorb(
        &self,
        batch: &Batch<'_>,
        results: impl Iterator<Item = Result<Applied, Error>>,
        walk: &mut Walk,
    ) -> Vec<Object> {
        let (id, mut leaving) = (batch.node.id(), Vec::new());
        let (mut live, mut failures, mut state) = (Vec::new(), Vec::new(), State::Observed);
        for (key, result) in batch.keys.iter().zip(results) {
            match result {
                Ok(applied) => {
                    match (applied.outcome, &applied.object) {
                        (Outcome::Terminating, Some(object)) if state == State::Observed => {
                            state = State::Deleting(format!(
                                "resource {id:?}: {object} is being deleted"
                            ));
                        }
                        (Outcome::Slowed, _) if state == State::Observed => state = State::Slowed,
                        (Outcome::Created | Outcome::Configured, Some(object)) => {
                            tracing::debug!(%object, outcome = ?applied.outcome, "applied");
                        }
                        _ => {}
                    }
                    walk.receipts.extend(applied.receipt);
                    walk.fights.extend(applied.fight.map(|fight| fight.to_string()));
                    match applied.object {
                        Some(child) if self.set.has_member(&child) => live.push(child),
                        other => leaving.extend(other.filter(Object::is_terminating)),
                    }
                }
                Err(error) => {
                    match &error {
                        Error::Apply(apply::Error::ForeignSet { owner, .. }) => {
                            self.context.watch_set(owner);
                        }
                        Error::Apply(apply::Error::Conflict { .. })
                            if failures.len() < CONFLICTS_WATCHED =>
                        {
                            self.context.watch(batch.cache.kind(), Query::Named(key.clone()));
                        }
                        _ => {}
                    }
                    // A failed update must not blank the status that is projected from the child.
                    live.extend(batch.cache.get(key).filter(|old| self.set.has_member(old)));
                    failures.push(error);
                }
            }
        }
        let state = match &failures[..] {
            [] => state,
            [only] => State::failed(batch.node, only),
            [first, rest @ ..] => {
                State::failed(batch.node, format!("{first} (and {} more items)", rest.len()))
            }
        };
        walk.planner.observe(batch.node.index(), &live, state);
        walk.children.extend(live);
        leaving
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
fn judge_read(node: &Node, query: &Query, answer: &Result<Vec<Object>, ApiError>) -> State {
    match (answer, query) {
        (Err(error), _) => State::failed(node, error),
        (Ok(objects), Query::Named(key)) if objects.is_empty() => {
            let (id, kind) = (node.id(), &node.kind().gvk.kind);
            State::NotReady(format!("resource {id:?}: waiting for {kind} {key} to exist"))
        }
        (Ok(_), _) => State::Observed,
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
