//! Keeps a watch on the instances of each generated CRD, and the graph that they run.
//!
//! It only reads, so it runs on every replica and does not care who wrote the revisions.

mod served;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use operator_shell::{Scope, Shell};
use parking_lot::Mutex;
use reconcile_core::{
    driver::{BoxError, Kinds},
    object::{ApiError, Key, Kind, Object},
    pace::{Backoff, Priority},
};

pub use self::served::{CompiledRevision, DesiredRevision, Served};
use self::served::{GeneratedKind, established_kind, switch};
use crate::{
    compiler::{Compiler, Program},
    flags::Flags,
    kinds::{KindResolver, ResolveError},
    metrics::Metrics,
    names::{label_value, manager},
    sources::{Sources, declares, newest_revision, revision_number},
};

const CONCURRENCY: usize = 4;
const RETRY_WATCH: Duration = Duration::from_secs(1);

/// How serving a definition's kind is going on this replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Starting,
    /// The revision in use.
    Running(i64),
    CannotWatch(ApiError),
}

pub struct Serving {
    shell: Shell,
    pub sources: Sources,
    pub compiler: Arc<Compiler>,
    pub metrics: Arc<Metrics>,
    /// By CRD name.
    pub kinds: Kinds<GeneratedKind>,
    /// By definition name. It is also held while `kinds` change, as a CRD can change hands.
    health: Mutex<HashMap<String, Health>>,
}

impl Serving {
    pub fn new(shell: &Shell, flags: &Flags, metrics: Arc<Metrics>) -> Self {
        let (resolver, options) =
            (KindResolver::new(shell.client()), flags.compiler_options(shell));
        Self {
            shell: shell.clone(),
            sources: Sources::new(&shell.client_for(Scope::Cluster)),
            compiler: Arc::new(Compiler::new(resolver, options, Arc::clone(&metrics))),
            metrics,
            kinds: Kinds::new(Backoff::new(flags.first_retry, flags.longest_retry)),
            health: Mutex::default(),
        }
    }

    /// Whether the server still has `revision`, which a restore of etcd can take back.
    pub async fn is_current(&self, revision: &CompiledRevision) -> Result<bool, ApiError> {
        let live = self.sources.revisions.objects().get_live(&revision.source.0).await?;
        Ok(live.is_some_and(|live| live.uid() == revision.source.1))
    }

    /// The nodes of `program` whose objects are, or lead to, instances of `served`.
    pub fn recursive_nodes(&self, program: &Program, served: &Served) -> Vec<usize> {
        let recursive = program.templates().filter(|(_, kind)| self.leads_to(kind, served));
        recursive.map(|(index, _)| index).collect()
    }

    fn leads_to(&self, kind: &Kind, served: &Served) -> bool {
        let (mut seen, mut next) = (HashSet::new(), vec![kind.clone()]);
        while let Some(kind) = next.pop() {
            let crd = format!("{}.{}", kind.plural(), kind.group());
            if crd == *served.name {
                return true;
            }
            if let Some(other) = self.kinds.get(&crd).filter(|_| seen.insert(crd))
                && let DesiredRevision::Compiled(revision) = other.data.desired()
            {
                next.extend(revision.program.templates().map(|(_, kind)| kind.clone()));
            }
        }
        false
    }

    pub fn health(&self, definition: &str) -> Health {
        self.health.lock().get(definition).cloned().unwrap_or(Health::Starting)
    }

    /// Gives every existing CRD one turn. Failures are left to [`run`](Self::run).
    pub async fn warm_up(&self) {
        let turn = |name: String| async move { drop(self.sync(&name).await) };
        stream::iter(self.sources.names_with_crds()).for_each_concurrent(CONCURRENCY, turn).await;
    }

    pub async fn run(self: Arc<Self>) {
        let worker = || async {
            loop {
                let work = self.sources.wake.serving.next().await;
                let (this, name) = (Arc::clone(&self), work.key().clone());
                // A task of its own keeps a panic to this one definition.
                let synced = tokio::spawn(async move { this.sync(&name).await }).await;
                match synced.map_err(BoxError::from).and_then(|synced| Ok(synced?)) {
                    Ok(None) => work.done(),
                    Ok(Some(delay)) => work.again_after(delay),
                    Err(error) => {
                        tracing::warn!(definition = work.key(), %error, "cannot serve; retrying");
                        work.failed();
                    }
                }
            }
        };
        futures::future::join_all(std::iter::repeat_with(worker).take(CONCURRENCY)).await;
    }

    /// Brings what is served for one definition in line with the caches. Returns when to look again.
    async fn sync(&self, name: &str) -> Result<Option<Duration>, ResolveError> {
        let definition = self.sources.definition(name).filter(|found| !found.is_terminating());
        let (mut health, mut again) = (None, None);
        for (crd, served) in self.watch_instances(name) {
            let Some(definition) = definition.as_ref().filter(|found| declares(found, &crd)) else {
                // It cannot fail, as nothing is listed.
                let _ = switch(&self.kinds, &served, DesiredRevision::Absent, &crd).await;
                continue;
            };
            let (desired, lacks_kind) = self.desired_revision(definition).await?;
            again = lacks_kind.then(|| self.compiler.retry_missing_after());
            let revision = desired.compiled().map(|revision| revision.number);
            let switched = switch(&self.kinds, &served, desired, &crd).await;
            health = match switched.and(served.cache.synced().await) {
                Ok(()) => revision.map(Health::Running),
                Err(error) => {
                    again = Some(RETRY_WATCH);
                    // A new kind is established a moment before it is served, and the storage of a
                    // changed one takes a moment to start.
                    (!matches!(error.code(), Some(404 | 429))).then_some(Health::CannotWatch(error))
                }
            };
        }
        self.publish(name, health.as_ref());
        if self.sources.definition(name).is_none() {
            self.compiler.forget(name);
        }
        Ok(again)
    }

    /// Starts and stops watches to match the definition's established CRDs.
    fn watch_instances(&self, name: &str) -> Vec<(Object, Served)> {
        let (owner, crds) = (label_value(name), self.sources.crds_of(name));
        let _turn = self.health.lock();
        for served in self.kinds.all().into_iter().filter(|served| served.data.owner == owner) {
            let crd = crds.iter().find(|crd| crd.uid() == served.data.crd_uid);
            if crd.and_then(established_kind).as_ref() != Some(served.cache.kind()) {
                self.kinds.withdraw(&served.name);
            }
        }
        let serve = |crd: &Object| {
            let kind = established_kind(crd)?;
            let data = GeneratedKind::new(crd, owner.clone(), self.metrics.of_kind(&kind));
            let watch = self.shell.watch_shard(kind).managed_by(manager::OTHER);
            Some(self.kinds.serve(crd.name(), watch, data))
        };
        let mut watched = Vec::new();
        for crd in crds {
            let running = self.kinds.get(crd.name()).filter(|served| served.data.owner == owner);
            watched.extend(running.or_else(|| serve(&crd)).map(|served| (crd, served)));
        }
        self.metrics.serving(self.kinds.all().len());
        watched
    }

    /// What instances should run, and whether installing a kind could change that.
    async fn desired_revision(
        &self,
        definition: &Object,
    ) -> Result<(DesiredRevision, bool), ResolveError> {
        let name = definition.name();
        let revisions = self.sources.revisions_of(name);
        let newest =
            newest_revision(definition, &revisions).filter(|r| r.is_controlled_by(definition));
        let compiled = self.compiler.compile(name, newest.unwrap_or(definition)).await?;
        Ok(match (compiled, newest) {
            (Ok(program), Some(revision)) => {
                let compiled = CompiledRevision {
                    program,
                    number: revision_number(revision),
                    source: (revision.key(), revision.uid().to_owned()),
                    definition_name: label_value(name),
                    definition_uid: definition.uid().to_owned(),
                };
                (DesiredRevision::Compiled(Arc::new(compiled)), false)
            }
            (Ok(_), None) => (DesiredRevision::Absent, false),
            (Err(rejection), _) => {
                let message =
                    format!("ResourceGraphDefinition {name} has no usable revision: {rejection}");
                (DesiredRevision::Invalid(message), rejection.lacks_kind)
            }
        })
    }

    fn publish(&self, name: &str, health: Option<&Health>) {
        let before = match health.cloned() {
            Some(health) => self.health.lock().insert(name.to_owned(), health),
            None => self.health.lock().remove(name),
        };
        if before.as_ref() != health {
            self.sources.wake.handle.wake(Key::new(None, name), Priority::Fresh);
        }
    }
}
