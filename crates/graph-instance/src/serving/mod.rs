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
    driver::{BoxError, Error, Kinds},
    object::{ApiError, Key, Kind, Object},
    pace::{Backoff, Priority},
};

pub use self::served::{CompiledRevision, DesiredRevision, Offer, Served};
use self::served::{GeneratedKind, established_kind, has_room, switch};
use crate::{
    account::NamedAccount,
    api::RevisionView,
    compiler::{Compiler, Owner, Program, Rejection},
    flags::Flags,
    kinds::{KindResolver, ResolveError},
    metrics::Metrics,
    names::{label_value, manager},
    rollout::{Marks, Policy},
    sources::{Sources, declares, newest_revision, revision_number},
};

/// The name of the CRD of Graphs.
pub const GRAPHS: &str = "graphs.kro.run";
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

    /// The revision that `instance` should run.
    pub async fn revision_for(
        &self,
        offer: &Offer,
        instance: &Object,
    ) -> Result<Result<CompiledRevision, Rejection>, Error> {
        let name = &offer.definition_name;
        let number = match offer.policy.choose(&Marks::of(instance)) {
            Ok(number) if number == offer.newest.number => return Ok(Ok(offer.newest.clone())),
            Ok(number) => number,
            Err(message) => return Ok(Err(Rejection { message, lacks_kind: false })),
        };
        let revisions = &self.sources.revisions;
        let named = revisions.get(&Key::new(None, &graph_compiler::revision_name(name, number)));
        let any = || revisions.indexed(name).find(|it| revision_number(it) == number);
        // Its removal is about to change the offer.
        let revision = named.or_else(any).ok_or(Error::Superseded)?;
        Ok(match self.compiler.compile_older(name, &revision).await.map_err(Error::other)? {
            Ok(program) => Ok(compiled(program, &revision)),
            Err(rejection) => {
                let message = format!(
                    "revision {number} of ResourceGraphDefinition {name} is unusable: {rejection}"
                );
                Err(Rejection { message, ..rejection })
            }
        })
    }

    /// The nodes of `program` whose objects are, or may lead to, objects of the CRD called `own`.
    pub fn recursive_nodes(&self, program: &Program, own: &str) -> Vec<usize> {
        let recursive = program.templates().filter(|(_, kind)| self.leads_to(kind, own));
        recursive.map(|(index, _)| index).collect()
    }

    fn leads_to(&self, kind: &Kind, own: &str) -> bool {
        let (mut seen, mut next) = (HashSet::new(), vec![kind.clone()]);
        while let Some(kind) = next.pop() {
            let crd = format!("{}.{}", kind.plural(), kind.group());
            // A Graph can make anything.
            if crd == own || crd == GRAPHS {
                return true;
            }
            if let Some(other) = self.kinds.get(&crd).filter(|_| seen.insert(crd))
                && let DesiredRevision::Offered(offer) = other.data.desired()
            {
                next.extend(offer.newest.program.templates().map(|(_, kind)| kind.clone()));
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
            let (desired, lacks_kind) = self.desired_revision(definition, &crd).await?;
            again = lacks_kind.then(|| self.compiler.retry_missing_after());
            let revision = desired.offer().map(|offer| offer.newest.number);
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
            self.compiler.forget(&Owner::Definition(name.to_owned()));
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
        crd: &Object,
    ) -> Result<(DesiredRevision, bool), ResolveError> {
        let name = definition.name();
        let revisions = self.sources.revisions_of(name);
        let newest =
            newest_revision(definition, &revisions).filter(|r| r.is_controlled_by(definition));
        self.compiler.retain_older(name, |uid| revisions.iter().any(|kept| kept.uid() == uid));
        let owner = Owner::Definition(name.to_owned());
        let result = self.compiler.compile(&owner, newest.unwrap_or(definition)).await?;
        Ok(match (result, newest.zip(Policy::of(definition, &revisions))) {
            (Ok(program), Some((revision, policy))) => {
                let offer = Offer {
                    newest: compiled(program, revision),
                    policy,
                    account: RevisionView::<Option<NamedAccount>>::of(revision).snapshot.spec,
                    has_room: has_room(crd),
                    definition_name: name.to_owned(),
                    definition_uid: definition.uid().to_owned(),
                };
                (DesiredRevision::Offered(Arc::new(offer)), false)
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

fn compiled(program: Arc<Program>, revision: &Object) -> CompiledRevision {
    let source = (revision.key(), revision.uid().to_owned());
    CompiledRevision { program, number: revision_number(revision), source }
}
