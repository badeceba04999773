//! Carries out one wave: applies children and reads references, all at once.

use std::sync::Arc;

use futures::{StreamExt, future::join_all, stream};
use graph_compiler::{Evaluation, Node, Reference};
use reconcile_core::{
    apply::{self, Applied, Outcome, Receipts},
    object::{ApiError, Key, Object, Objects},
    watch::Cache,
};
use serde_json::Value;

use super::{
    Pass,
    nesting::Nesting,
    plan::{State, Task},
    references::Lease,
    report::Phase,
    stamp,
    walk::Walk,
};
use crate::names::annotation;

/// Conflicts of one resource whose end is watched for. A retry finds that of the rest.
const CONFLICTS_WATCHED: usize = 5;

struct Batch<'a> {
    node: &'a Node,
    confidential: bool,
    cache: Arc<Cache>,
    objects: Objects,
    keys: Vec<Key>,
}

impl Pass<'_> {
    pub(super) async fn carry_out(
        &mut self,
        wave: Vec<(usize, Task)>,
        walk: &mut Walk,
        known: &Receipts,
    ) {
        let program = Arc::clone(&walk.planner.program);
        let (mut batches, mut manifests, mut reads) = (Vec::new(), Vec::new(), Vec::new());
        for (index, task) in wave {
            let (node, facts) = (&program.graph.nodes()[index], &program.nodes[index]);
            match task {
                Task::Apply(mut rendered) => {
                    stamp::stamp(&mut rendered, node, &self.instance, self.served.objects.kind());
                    if walk.recursive.contains(&index) && !rendered.is_empty() {
                        let ours = Nesting::of(&self.instance);
                        match ours.of_children(walk.recursive.len(), rendered.len()) {
                            Ok(theirs) => stamp::nest(&mut rendered, theirs),
                            Err(limit) => {
                                let why = format!("resource {:?}: {limit}", node.id());
                                walk.planner.states[index] = State::Failed(why);
                                continue;
                            }
                        }
                    }
                    let (cache, objects) = self.children(&facts.kind);
                    let keys = rendered.iter().map(Key::of).collect();
                    manifests
                        .extend(rendered.into_iter().map(|manifest| (batches.len(), manifest)));
                    batches.push(Batch {
                        node,
                        confidential: facts.confidential,
                        cache,
                        objects,
                        keys,
                    });
                }
                Task::Read(reference) => {
                    let missing = missing(node, &reference);
                    reads.push((
                        node,
                        missing,
                        self.shared.references.lease(&facts.kind, reference, self.key),
                    ));
                }
            }
        }

        let evaluation = &walk.planner.evaluation;
        let apply = |(batch, manifest): (usize, Value)| {
            self.apply(&batches[batch], manifest, evaluation, known)
        };
        let requests: Vec<_> = manifests.into_iter().map(apply).collect();
        let leases: Vec<&Lease> = reads.iter().map(|(.., lease)| lease).collect();
        let (results, answers): (Vec<Result<Applied, apply::Error>>, _) = tokio::join!(
            stream::iter(requests).buffered(self.shared.concurrent_requests).collect(),
            join_all(leases.into_iter().map(Lease::read)),
        );

        let mut results = results.into_iter();
        for batch in &batches {
            let leaving = self.absorb(batch, results.by_ref().take(batch.keys.len()), walk);
            if let Err(error) = self.await_strangers(batch, &leaving).await {
                let why = format!("resource {:?}: {error}", batch.node.id());
                walk.planner.states[batch.node.index()] = State::Failed(why);
            }
        }
        for ((node, missing, lease), result) in reads.into_iter().zip(answers) {
            let (objects, state) = judge_read(node, missing, result);
            walk.planner.observe(node.index(), &objects, state);
            self.holdings.references.push(lease);
        }
    }

    async fn apply(
        &self,
        batch: &Batch<'_>,
        manifest: Value,
        evaluation: &Evaluation,
        known: &Receipts,
    ) -> Result<Applied, apply::Error> {
        // Without a working watch, drift would go unnoticed.
        batch.cache.synced().await?;
        let adapt = |manifest: &mut Value, live: &Object| {
            stamp::keep_version(manifest, live);
            evaluation.keep_live_order(batch.node, manifest, live);
        };
        let request = self.shared.applier.apply(&batch.objects, manifest);
        request
            .member_of(&self.set)
            .looking_first(Phase::of(&self.instance) == Some(Phase::Error))
            .unless(known)
            .salt(self.instance.annotation(annotation::REAPPLY).unwrap_or_default())
            .guarded_by(&self.memory.guard)
            .adapting(&adapt)
            .confidential(batch.confidential)
            .send()
            .await
    }

    /// Has the instance woken when a terminating object that is no child gives up a child's name.
    async fn await_strangers(
        &mut self,
        batch: &Batch<'_>,
        leaving: &[Object],
    ) -> Result<(), ApiError> {
        for stranger in leaving {
            let lease = self.watch_stranger(batch, &stranger.key());
            // It may have gone before the lease began.
            if !lease.read().await?.iter().any(|found| found.uid() == stranger.uid()) {
                lease.wake();
            }
            self.holdings.strangers.push(lease);
        }
        Ok(())
    }

    /// The watch on children cannot see an object that is in no set.
    fn watch_stranger(&self, batch: &Batch<'_>, key: &Key) -> Lease {
        let (namespace, name) = (key.namespace().map(str::to_owned), key.name().to_owned());
        let reference = Reference::Named { namespace, name };
        self.shared.references.lease(batch.objects.kind(), reference, self.key)
    }

    /// Folds the results for one node's objects into the walk. Returns the terminating objects that
    /// have a child's name, and are not children.
    fn absorb(
        &mut self,
        batch: &Batch<'_>,
        results: impl Iterator<Item = Result<Applied, apply::Error>>,
        walk: &mut Walk,
    ) -> Vec<Object> {
        let (id, mut leaving) = (batch.node.id(), Vec::new());
        let (mut live, mut failures, mut state) = (Vec::new(), Vec::new(), State::Observed);
        for (key, result) in batch.keys.iter().zip(results) {
            match result {
                Ok(applied) => {
                    self.shared.laws.applied(&applied);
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
                    walk.fights.extend(applied.fight);
                    match applied.object {
                        Some(child) if self.set.has_member(&child) => live.push(child),
                        other => leaving.extend(other.filter(Object::is_terminating)),
                    }
                }
                Err(error) => {
                    match &error {
                        apply::Error::ForeignSet { owner, .. } => {
                            let subscription = self.shared.children.subscribe(owner, self.key);
                            self.holdings.subscriptions.push(subscription);
                        }
                        apply::Error::Conflict { .. } if failures.len() < CONFLICTS_WATCHED => {
                            let lease = self.watch_stranger(batch, key);
                            self.holdings.strangers.push(lease);
                        }
                        _ => {}
                    }
                    // A failed update must not blank the status that is projected from the child.
                    live.extend(batch.cache.get(key).filter(|old| self.set.has_member(old)));
                    failures.push(error);
                }
            }
        }
        if let Some((first, rest)) = failures.split_first() {
            let more = if rest.is_empty() {
                String::new()
            } else {
                format!(" (and {} more items)", rest.len())
            };
            state = State::Failed(format!("resource {id:?}: {first}{more}"));
        }
        walk.planner.observe(batch.node.index(), &live, state);
        walk.children.extend(live);
        leaving
    }
}

/// What to say if the reference finds nothing. A selector may well select nothing.
fn missing(node: &Node, reference: &Reference) -> Option<String> {
    let Reference::Named { namespace, name } = reference else { return None };
    let (kind, key) = (&node.kind().gvk.kind, Key::new(namespace.as_deref(), name));
    Some(format!("resource {:?}: waiting for {kind} {key} to exist", node.id()))
}

fn judge_read(
    node: &Node,
    missing: Option<String>,
    result: Result<Vec<Object>, ApiError>,
) -> (Vec<Object>, State) {
    match (result, missing) {
        (Err(error), _) => {
            (Vec::new(), State::Failed(format!("resource {:?}: {error}", node.id())))
        }
        (Ok(objects), Some(waiting)) if objects.is_empty() => (objects, State::NotReady(waiting)),
        (Ok(objects), _) => (objects, State::Observed),
    }
}
