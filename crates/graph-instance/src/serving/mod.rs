//! Keeps a watch on the instances of each generated CRD, and the graph that they run.
//!
//! It only reads, so it runs on every replica and does not care who wrote the revisions.

mod served;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use operator_shell::Shell;
use parking_lot::Mutex;
use reconcile_core::{
    object::{ApiError, GroupKind, Kind, Object},
    pace::{Priority, Queue},
};

pub use served::{InstanceKey, Mandate, Release, Served};

use crate::{
    compiler::Compiler,
    kinds::ResolveError,
    metrics::Metrics,
    names::label_value,
    sources::{Sources, Wake, declares, newest_revision, revision_number},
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
    sources: Arc<Sources>,
    compiler: Arc<Compiler>,
    wake: Wake,
    instances: Queue<InstanceKey>,
    metrics: Arc<Metrics>,
    /// By CRD name.
    served: Mutex<HashMap<Arc<str>, Arc<Served>>>,
    /// By definition name.
    health: Mutex<HashMap<String, Health>>,
}

impl Serving {
    pub fn new(
        shell: Shell,
        sources: Arc<Sources>,
        compiler: Arc<Compiler>,
        wake: Wake,
        instances: Queue<InstanceKey>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (served, health) = (Mutex::default(), Mutex::default());
        Self { shell, sources, compiler, wake, instances, metrics, served, health }
    }

    pub fn served(&self, crd: &str) -> Option<Arc<Served>> {
        self.served.lock().get(crd).cloned()
    }

    /// Whether the server still has the revision of `release`, which a restore of etcd can take back.
    pub async fn is_current(&self, release: &Release) -> Result<bool, ApiError> {
        let live = self.sources.revisions.objects().get_live(&release.source.key()).await?;
        Ok(live.is_some_and(|live| live.uid() == release.source.uid()))
    }

    /// The kinds that any kept revision of the definition of `served` has templates for.
    pub fn templated_kinds(&self, served: &Served) -> BTreeSet<GroupKind> {
        self.sources.templated_kinds(&served.owner)
    }

    /// Whether objects of `kind` are, or lead to, instances of `served`.
    pub fn leads_to(&self, kind: &Kind, served: &Served) -> bool {
        let (mut seen, mut next) = (HashSet::new(), vec![kind.clone()]);
        while let Some(kind) = next.pop() {
            let crd = format!("{}.{}", kind.plural(), kind.group());
            if crd == *served.name {
                return true;
            }
            let mandate =
                self.served(&crd).filter(|_| seen.insert(crd)).map(|other| other.mandate());
            if let Some(Release { program, .. }) = mandate.as_ref().and_then(Mandate::release) {
                let nodes = program.graph.nodes().iter().zip(&program.nodes);
                let templates = nodes.filter(|(node, _)| !node.is_external());
                next.extend(templates.map(|(_, facts)| facts.kind.clone()));
            }
        }
        false
    }

    pub fn health(&self, definition: &str) -> Health {
        self.health.lock().get(definition).cloned().unwrap_or(Health::Starting)
    }

    /// Gives every existing CRD one turn. Failures are left to [`run`](Self::run).
    pub async fn warm_up(&self) {
        let names = stream::iter(self.sources.names_with_crds());
        names
            .for_each_concurrent(CONCURRENCY, |name| async move { drop(self.sync(&name).await) })
            .await;
    }

    pub async fn run(self: Arc<Self>) {
        let worker = || async {
            loop {
                let work = self.wake.serving.next().await;
                let (this, name) = (Arc::clone(&self), work.key().clone());
                // A task of its own keeps a panic to this one definition.
                let failure = match tokio::spawn(async move { this.sync(&name).await }).await {
                    Ok(Ok(None)) => {
                        work.done();
                        continue;
                    }
                    Ok(Ok(Some(delay))) => {
                        work.again_after(delay);
                        continue;
                    }
                    Ok(Err(error)) => error.to_string(),
                    Err(panic) => panic.to_string(),
                };
                tracing::warn!(definition = work.key(), error = failure, "cannot serve; retrying");
                work.failed();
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
                served.set_mandate(Mandate::FinalizeOnly);
                continue;
            };
            let (mandate, lacks_kind) = self.mandate(definition).await?;
            again = lacks_kind.then(|| self.compiler.retry_missing_after());
            let revision = mandate.release().map(|release| release.revision);
            let switched = served.switch_to(mandate, &crd).await;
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
    fn watch_instances(&self, name: &str) -> Vec<(Object, Arc<Served>)> {
        let owner = label_value(name);
        let crds = self.sources.crds_of(name);
        let mut all = self.served.lock();
        all.retain(|_, served| served.owner != owner || crds.iter().any(|crd| served.is_for(crd)));
        let mut watched = Vec::new();
        for crd in crds {
            if all.get(crd.name()).is_none_or(|served| served.owner != owner) {
                let started = Served::start(&self.shell, &crd, &self.instances, &self.metrics);
                all.extend(started.map(|served| (Arc::clone(&served.name), Arc::new(served))));
            }
            watched.extend(all.get(crd.name()).map(|served| (crd.clone(), Arc::clone(served))));
        }
        self.metrics.serving(all.len());
        watched
    }

    /// What instances should do, and whether installing a kind could change that.
    async fn mandate(&self, definition: &Object) -> Result<(Mandate, bool), ResolveError> {
        let name = definition.name();
        let revisions = self.sources.revisions_of(name);
        let newest =
            newest_revision(definition, &revisions).filter(|r| r.is_controlled_by(definition));
        let compiled = match newest {
            Some(found) => {
                self.compiler.compile(name, found, &found["spec"]["snapshot"]["spec"]).await?
            }
            None => self.compiler.compile(name, definition, &definition["spec"]).await?,
        };
        Ok(match (compiled, newest) {
            (Ok(program), Some(revision)) => {
                let release = Release {
                    program,
                    revision: revision_number(revision),
                    source: revision.metadata_only(),
                    definition_name: label_value(name),
                    definition_uid: definition.uid().to_owned(),
                };
                (Mandate::Run(Arc::new(release)), false)
            }
            (Ok(_), None) => (Mandate::FinalizeOnly, false),
            (Err(rejection), _) => {
                let message =
                    format!("ResourceGraphDefinition {name} has no usable revision: {rejection}");
                (Mandate::Fail(message), rejection.lacks_kind)
            }
        })
    }

    fn publish(&self, name: &str, health: Option<&Health>) {
        let before = match health.cloned() {
            Some(health) => self.health.lock().insert(name.to_owned(), health),
            None => self.health.lock().remove(name),
        };
        if before.as_ref() != health {
            self.wake.definitions.add(name.to_owned(), Priority::Fresh);
        }
    }
}
