//! One pass, from the queue and back to it.

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use parking_lot::Mutex;

use super::{
    BoxError, Context, Error, Next, Pass, Reconciler, Stop, Target,
    context::{Held, Record},
    controller::Settings,
    handle::Source,
};
use crate::{
    finalize,
    object::{Decode, Object},
    pace::{Backoff, LoopGuard},
    status::Conditions,
};

/// The watch normally wakes a superseded object sooner.
const SUPERSEDED: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));

type Outcome<R> = Result<Next, Stop<<R as Reconciler>::Reason>>;

pub(super) struct Driver<R> {
    pub reconciler: R,
    pub settings: Arc<Settings>,
}

impl<R: Reconciler> Driver<R> {
    pub async fn reconcile(&self, target: Target) -> Result<Next, BoxError> {
        let Some(source) = self.settings.handle.source(&target.kind) else { return Ok(Next::Done) };
        let rest = source.records.lock().get(&target.key).and_then(|record| record.rests_until);
        if let Some(left) = rest.and_then(|end| end.checked_duration_since(Instant::now())) {
            return Ok(Next::RequeueAfter(left));
        }
        let record = source.records.lock().remove(&target.key);
        let Some(object) = source.cache.get(&target.key) else {
            drop(record);
            self.reconciler.forget(&target).await.map_err(|error| error.to_string())?;
            return Ok(Next::Done);
        };
        let in_shard = self.settings.runtime.in_shard(&object);
        let is_ours = self.reconciler.is_ours(&object, in_shard).await;
        if !is_ours.map_err(|error| error.to_string())? || !self.settings.attends_to(&object) {
            return Ok(Next::Done);
        }
        let record = record.filter(|record| *record.uid == *object.uid());
        let superseded = record.as_ref().map_or(0, |record| record.superseded);
        let (mut pass, earlier) = self.begin(source, target, object, record).await?;
        let started = Instant::now();
        let outcome = self.run(&mut pass).await;
        self.reconciler.finished(&pass, outcome.as_ref().err(), started.elapsed());
        let superseded =
            matches!(outcome, Err(Stop::Superseded)).then(|| superseded.saturating_add(1));
        if let Some(times) = superseded {
            pass.requeue_after(SUPERSEDED.delay(times));
        }
        let (target, requeue) = Self::end(pass, earlier, superseded);
        match outcome {
            Ok(Next::RequeueAfter(delay)) => Ok(requeue.into_iter().chain([delay]).min().into()),
            Err(stop) if stop.is_retried() => {
                if let Some(delay) = requeue {
                    self.settings.handle.queue().add_after(target, delay);
                }
                // As text, since the source of an error may quote more than its message does.
                Err(stop.to_string().into())
            }
            Ok(Next::Done) | Err(_) => Ok(requeue.into()),
        }
    }

    /// Also returns the last pass's watches, which are let go only once this one has its own.
    async fn begin(
        &self,
        source: Arc<Source>,
        target: Target,
        object: Object,
        record: Option<Record>,
    ) -> Result<(Pass<R>, Held), BoxError> {
        let status = match R::read_status(&object) {
            Ok(status) => status,
            Err(error) => {
                self.settings.events.warn(&object, "StatusUnreadable", &error.to_string()).await;
                return Err(error.into());
            }
        };
        let (mut guard, mut state, mut held) = (LoopGuard::default(), None, Held::default());
        if let Some(record) = record {
            drop(record.waits);
            (state, held) = (record.state.downcast().ok().map(|state| *state), record.held);
            // An edit never waits behind an old loop.
            if record.generation == object.generation() {
                guard = record.guard;
            }
        }
        let conditions = Conditions::of(&object);
        let context = Context {
            settings: Arc::clone(&self.settings),
            objects: source.cache.objects().with_client(self.settings.runtime.client()),
            source,
            target,
            object,
            guard,
            stored_receipts: std::sync::OnceLock::new(),
            progress: Mutex::default(),
        };
        Ok((Pass { status, conditions, state: state.unwrap_or_default(), context }, held))
    }

    async fn run(&self, pass: &mut Pass<R>) -> Outcome<R> {
        let work = async {
            if pass.object.is_terminating() {
                Box::pin(self.clean_up(pass)).await.map(|()| Next::Done)
            } else {
                Box::pin(self.apply(pass)).await
            }
        };
        let outcome = match AssertUnwindSafe(work).catch_unwind().await {
            Ok(outcome) => outcome,
            Err(panic) => {
                // An earlier Ready must not stand. The panic's own text may hold a secret.
                let stop = Error::other("the controller has panicked; see its log").into();
                let _ = Box::pin(pass.report_afresh(&self.reconciler, &stop)).await;
                resume_unwind(panic)
            }
        };
        if matches!(outcome, Err(Stop::Superseded)) {
            return outcome;
        }
        let refusal = Box::pin(pass.conclude(&self.reconciler, outcome.as_ref().err())).await?;
        match refusal {
            Some(refusal) if !outcome.as_ref().is_err_and(Stop::is_retried) => Err(refusal),
            _ => outcome,
        }
    }

    async fn apply(&self, pass: &mut Pass<R>) -> Outcome<R> {
        if let Some(finalizer) = self.settings.finalizer.filter(|_| self.settings.adds_finalizer) {
            let held = finalize::add(&pass.objects, &pass.object, finalizer).await?;
            Self::restart_from(pass, held)?;
        }
        if !self.settings.owned.is_empty() {
            pass.watch_set(pass.apply_set().id());
        }
        let outcome = self.reconciler.apply(R::Kind::decode(&pass.object)?, pass).await;
        let is_waiting = matches!(outcome, Err(Stop::Waiting(..)));
        if outcome.is_ok() || (is_waiting && pass.progress.lock().prunes_anyway) {
            pass.prune().await?;
        }
        outcome
    }

    async fn clean_up(&self, pass: &mut Pass<R>) -> Result<(), Stop<R::Reason>> {
        // After etcd is put back in time, a cache still shows deletions that were undone.
        if self.settings.confirms_deletion {
            let confirmed = finalize::confirm(&pass.objects, &pass.object).await?;
            Self::restart_from(pass, confirmed)?;
            pass.progress.lock().deletion_confirmed = true;
        }
        if !self.settings.attends_to(&pass.object) {
            pass.keep_status();
            return Ok(());
        }
        if !self.settings.cleans_up_orphans && pass.orphaning().await? == Some(true) {
            tracing::info!("its dependents stay, as --cascade=orphan asks");
        } else {
            self.reconciler.clean_up(pass).await?;
        }
        if let Some(name) = self.settings.finalizer.filter(|name| pass.object.has_finalizer(name)) {
            finalize::release(&pass.objects, &pass.object, name).await?;
            pass.send_announcements().await;
            pass.keep_status();
        }
        Ok(())
    }

    /// Bases a pass that has decided nothing yet on the server's version of its object.
    fn restart_from(pass: &mut Pass<R>, live: Option<Object>) -> Result<(), Error> {
        let live = live.ok_or(Error::Superseded)?;
        if live.resource_version() != pass.object.resource_version() {
            pass.status = R::read_status(&live).map_err(|_| Error::Superseded)?;
            pass.conditions = Conditions::of(&live);
            pass.context.object = live;
        }
        Ok(())
    }

    /// Keeps what the next pass needs. Returns when that is due at the latest.
    fn end(pass: Pass<R>, earlier: Held, superseded: Option<u32>) -> (Target, Option<Duration>) {
        let Context { settings, source, target, object, guard, progress, .. } = pass.context;
        let progress = progress.into_inner();
        // A superseded pass may not have come to read anything.
        let mut held = if superseded.is_some() { earlier } else { progress.held };
        held.subscriptions.shrink_to_fit();
        held.references.shrink_to_fit();
        held.members.shrink_to_fit();
        held.others.shrink_to_fit();
        let rest = settings.rest.filter(|_| progress.status_written);
        let record = Record {
            uid: object.uid().into(),
            generation: object.generation(),
            guard,
            state: Box::new(pass.state),
            held,
            waits: progress.waits,
            superseded: superseded.unwrap_or_default(),
            rests_until: rest.and_then(|rest| Instant::now().checked_add(rest)),
        };
        // If the object went meanwhile, the pass that this caused drops the record.
        source.records.lock().insert(target.key.clone(), record);
        (target, progress.requeue)
    }
}
