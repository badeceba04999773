//! Carries out one wave: applies children and reads references, all at once.

use std::sync::Arc;

use futures::{StreamExt, future::join_all, stream};
use graph_compiler::{Evaluation, Node, Reference};
use reconcile_core::{
    apply::{self, Applied, Outcome, Receipts},
    object::{ApiError, Key, Object, Objects},
    prune::{PART_OF_LABEL, Verdict},
    watch::Cache,
};
use serde_json::Value;

use super::{
    Pass,
    plan::{State, Task},
    references::Lease,
    stamp,
    walk::Walk,
};
use crate::names::annotation;

/// Requests in flight for one instance.
pub const CONCURRENT_REQUESTS: usize = 16;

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
            stream::iter(requests).buffered(CONCURRENT_REQUESTS).collect(),
            join_all(leases.into_iter().map(Lease::read)),
        );

        let mut results = results.into_iter();
        for batch in &batches {
            let first = walk.children.len();
            self.absorb(batch, results.by_ref().take(batch.keys.len()), walk);
            if let Err(error) = self.await_strangers(batch, &walk.children[first..]).await {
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
            .unless(known)
            .salt(self.instance.annotation(annotation::REAPPLY).unwrap_or_default())
            .guarded_by(&self.memory.guard)
            .adapting(&adapt)
            .confidential(batch.confidential)
            .send()
            .await
    }

    /// Has the instance woken when a terminating object that is in no set gives up a child's name.
    /// The watch on children cannot see those.
    async fn await_strangers(
        &mut self,
        batch: &Batch<'_>,
        live: &[Object],
    ) -> Result<(), ApiError> {
        let is_stranger =
            |object: &&Object| object.is_terminating() && object.label(PART_OF_LABEL).is_none();
        for stranger in live.iter().filter(is_stranger) {
            let (namespace, name) =
                (stranger.namespace().map(str::to_owned), stranger.name().to_owned());
            let reference = Reference::Named { namespace, name };
            let lease = self.shared.references.lease(batch.objects.kind(), reference, self.key);
            // It may have gone before the lease began.
            if !lease.read().await?.iter().any(|found| found.uid() == stranger.uid()) {
                lease.wake();
            }
            self.holdings.references.push(lease);
        }
        Ok(())
    }

    /// Folds the results for one node's objects into the walk.
    fn absorb(
        &mut self,
        batch: &Batch<'_>,
        results: impl Iterator<Item = Result<Applied, apply::Error>>,
        walk: &mut Walk,
    ) {
        let id = batch.node.id();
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
                    live.extend(applied.object);
                }
                Err(error) => {
                    if let apply::Error::ForeignSet { owner, .. } = &error {
                        self.holdings
                            .subscriptions
                            .push(self.shared.children.subscribe(owner, self.key));
                    }
                    // A failed update must not blank the status that is projected from the child.
                    live.extend(
                        batch.cache.get(key).filter(|old| self.set.judge(old) != Verdict::Spare),
                    );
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
