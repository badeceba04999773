//! Reconciles instances.
//!
//! A pass labels the instance, walks its graph in waves (decide what can be rendered, then apply it
//! all at once), prunes what is no longer wanted, records what it applied, and reports.

mod act;
mod children;
mod demand;
mod memory;
mod nesting;
mod order;
mod parent;
mod plan;
mod prune;
mod publish;
mod recall;
mod record;
mod references;
mod report;
mod search;
mod stamp;
mod teardown;
mod walk;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use kube::Client;
use operator_shell::{Laws, Next, Shell};
use reconcile_core::{
    apply::Applier,
    events::Events,
    fingerprint,
    object::{ApiError, MAX_DEPTH, Object},
    pace::{Fight, MemoryBudget, Queue, Share},
    prune::ApplySet,
    status,
};

use self::{
    children::Children,
    memory::Holdings,
    order::Dependencies,
    references::References,
    report::{Obstacle, Report},
};
pub use self::{memory::Memory, parent::inputs_differ, stamp::prepare_children};
use crate::{
    flags::Flags,
    names::{annotation, gate, manager},
    serving::{InstanceKey, Mandate, Release, Served, Serving},
};

pub const CONTROLLER: &str = "instance";
/// No watch says when a missing namespace, right or webhook arrives, so a long backoff would be felt.
const LONGEST_CHILD_RETRY: Duration = Duration::from_secs(30);
/// What passes over large instances share. The chart gives the controller 1 GiB.
const SHARED_BYTES: usize = 384 << 20;
/// A pass that needs no more than this, about a hundred small children, never waits for memory.
const SMALL_PASS_BYTES: usize = 2 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Status(#[from] status::Error),
    /// Already reported in the instance's conditions, and worth retrying.
    #[error("{0}")]
    Unfinished(String),
    /// Likewise, but only children failed. As in kro, the error metric does not count that.
    #[error("{0}")]
    Children(String),
}

/// Why a pass ended before its work did.
enum Halt {
    /// The instance is gone, replaced or newer than we thought. The watch will say so.
    Superseded,
    /// Someone keeps undoing our writes to the instance itself.
    Slowed(Fight),
    /// The inventory does not read back as it was written.
    Unrecordable,
    Failed(ApiError),
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

pub struct Instances {
    client: Client,
    queue: Queue<InstanceKey>,
    serving: Arc<Serving>,
    applier: Applier,
    children: Children,
    references: References,
    laws: Laws,
    budget: MemoryBudget,
    /// Requests in flight for one instance.
    concurrent_requests: usize,
    resync: Option<Duration>,
    /// A shard that lists namespaces has no cluster-scoped instances.
    namespaced_only: bool,
    /// Present if changes of conditions are to be announced.
    events: Option<Events>,
    condition_metrics: bool,
}

/// One pass over one instance.
struct Pass<'a> {
    shared: &'a Instances,
    served: &'a Served,
    key: &'a InstanceKey,
    memory: Arc<Memory>,
    /// The instance, as the server last returned it.
    instance: Object,
    set: ApplySet,
    /// The text of the graph's [`Dependencies`], to be recorded.
    dependencies: Option<String>,
    holdings: Holdings,
    share: Share,
}

impl Instances {
    pub fn new(
        shell: &Shell,
        flags: &Flags,
        key: fingerprint::Key,
        serving: Arc<Serving>,
        queue: &Queue<InstanceKey>,
    ) -> Self {
        Self {
            client: shell.client(),
            queue: queue.clone(),
            serving,
            applier: Applier::new(manager::CHILDREN, key),
            children: Children::new(shell.client(), queue.clone()),
            references: References::new(shell.client(), queue.clone()),
            laws: shell.laws(CONTROLLER),
            budget: MemoryBudget::new(SHARED_BYTES, SMALL_PASS_BYTES),
            concurrent_requests: flags.apply_concurrency.get(),
            resync: (flags.resync_seconds > 0).then(|| Duration::from_secs(flags.resync_seconds)),
            namespaced_only: !shell.shard().namespaces().is_empty(),
            events: shell
                .feature_enabled(gate::CONDITION_EVENTS)
                .then(|| Events::new(shell.client(), "graph-instance")),
            condition_metrics: shell.feature_enabled(gate::CONDITION_METRICS),
        }
    }

    pub async fn reconcile(self: Arc<Self>, key: InstanceKey) -> Result<Next, Error> {
        let key = &key;
        let Some(served) = self.serving.served(&key.crd) else { return Ok(Next::Done) };
        let in_shard = !self.namespaced_only || key.key.namespace().is_some();
        let Some(instance) = served.cache.get(&key.key).filter(|_| in_shard) else {
            served.forget(&key.key);
            return Ok(Next::Done);
        };
        let started = Instant::now();
        let mandate = served.mandate();
        let graph = mandate.release().map(|release| &release.program.graph);
        let set = stamp::set_of(&instance, graph);
        // Before anything is read, so that no change can fall between the read and the watch.
        let subscriptions = vec![self.children.subscribe(set.id(), key)];
        let holdings = Holdings { subscriptions, ..Holdings::default() };
        let memory = served.memory(&instance);
        let mut pass = Pass {
            shared: &self,
            served: &served,
            key,
            memory,
            instance,
            set,
            dependencies: graph.and_then(|graph| Dependencies::of(graph).to_text()),
            holdings,
            share: self.budget.share(),
        };
        let result = pass.run(&mandate).await;
        pass.memory.hold(pass.holdings);
        let failed = !matches!(result, Ok(_) | Err(Error::Children(_)));
        served.metrics.reconciled(started.elapsed(), failed);
        result
    }
}

impl Pass<'_> {
    async fn run(&mut self, mandate: &Mandate) -> Result<Next, Error> {
        let outcome = match mandate {
            _ if self.instance.is_terminating() => self.tear_down(mandate.release()).await,
            Mandate::FinalizeOnly => match self.stay_held().await {
                Err(Halt::Failed(error)) => return Err(error.into()),
                _ => Err(Halt::Superseded),
            },
            Mandate::Fail(why) => {
                self.served.metrics.resolution(false);
                self.stay_held().await.map(|()| Report::blocked(Obstacle::Unresolved(why.clone())))
            }
            Mandate::Run(release) => {
                self.served.metrics.resolution(true);
                self.converge(release).await
            }
        };
        let mut report = match outcome {
            Ok(report) => report,
            Err(Halt::Superseded) => return Ok(Next::Done),
            Err(Halt::Unrecordable) => Report::blocked(Obstacle::Unmanaged(
                "a child's kind or namespace cannot be recorded in the inventory".to_owned(),
            )),
            Err(Halt::Slowed(fight)) => {
                self.shared.laws.slowed(&fight);
                Report::blocked(Obstacle::Unmanaged(fight.to_string()))
                    .again_after(fight.retry_after)
            }
            Err(Halt::Failed(error)) if self.instance.is_terminating() => {
                Report::blocked(Obstacle::UnderDeletion(error.to_string()))
                    .failing(error.to_string())
            }
            Err(Halt::Failed(error)) => {
                Report::blocked(Obstacle::Unmanaged(error.to_string())).failing(error.to_string())
            }
        };
        let walked = report.evaluation.is_some();
        self.publish(&mut report, mandate.release()).await?;
        if let Some(failure) = report.failure {
            let latest =
                report.again_after.into_iter().chain(walked.then_some(LONGEST_CHILD_RETRY));
            latest.for_each(|delay| self.shared.queue.add_after(self.key.clone(), delay));
            return Err(if walked { Error::Children(failure) } else { Error::Unfinished(failure) });
        }
        Ok(report.again_after.into_iter().chain(self.shared.resync).min().into())
    }

    async fn converge(&mut self, release: &Release) -> Result<Report, Halt> {
        self.memory.begin(&self.instance, release.revision);
        if let Some(other_tool) = record::foreign_tool(&self.instance, &self.set) {
            return Ok(Report::blocked(Obstacle::Unmanaged(other_tool.to_string())));
        }
        self.claim(release).await?;
        if self.instance.is_truncated() {
            let why = format!("the instance nests deeper than the limit of {MAX_DEPTH} levels");
            return Ok(Report::blocked(Obstacle::Unresolved(why)));
        }
        if !record::is_whole(&self.instance, &self.set)
            && !record::is_new(&self.instance, &self.set)
        {
            let found = self.search(Some(&release.program)).await?;
            self.record(&found, &self.stored_receipts()).await?;
        }
        let setting = self.instance.annotation(annotation::RECONCILE).unwrap_or_default();
        if ["suspended", "disabled"].iter().any(|word| setting.eq_ignore_ascii_case(word)) {
            self.record(&self.recorded(), &self.stored_receipts()).await?;
            return Ok(Report::blocked(Obstacle::Suspended));
        }

        let walk = self.walk(&release.program).await?;
        let (mut walk, pruned) = self.prune(release, walk).await?;
        let inputs_changed = self.record(&pruned.inventory, &walk.receipts).await?;
        self.memory.saved(&walk.receipts);
        walk.fights.extend(pruned.fights);
        let mut report = Report::of(walk, &pruned.failures);
        if inputs_changed {
            report = report.again_after(Duration::ZERO);
        }
        Ok(report)
    }
}
