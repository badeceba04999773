//! The loop that takes keys from a queue and reconciles them while this replica leads.

mod metrics;

use std::{fmt::Display, hash::Hash, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
pub(crate) use metrics::WorkerMetrics;
use metrics::{Ending, Series};
use reconcile_core::{
    pace::{Queue, Work},
    watch::caught_up,
};
use tokio::task::JoinSet;
use tracing::{Instrument, Span, field::Empty};

use crate::{
    Next, Scope, Shell, Term,
    error::{BoxError, Chain},
};

/// Reconciles the keys of one queue. Made by [`Shell::worker`].
#[must_use = "a worker does nothing until it is run"]
pub struct Worker<K> {
    shell: Shell,
    controller: &'static str,
    queue: Queue<K>,
    scope: Scope,
    concurrency: usize,
    series: Arc<Series>,
}

impl<K: Clone + Eq + Hash + Display + Send + Sync + 'static> Worker<K> {
    pub(crate) fn new(shell: &Shell, controller: &'static str, queue: Queue<K>) -> Self {
        let observed = queue.clone();
        let series = Arc::new(shell.worker_metrics().add(controller, move || observed.stats()));
        Self {
            shell: shell.clone(),
            controller,
            queue,
            scope: Scope::Shard,
            concurrency: 1,
            series,
        }
        .concurrency(1)
    }

    /// Sets which leadership the work needs. The default is [`Scope::Shard`].
    pub fn scope(mut self, scope: Scope) -> Self {
        self.scope = scope;
        self
    }

    /// Sets how many keys are reconciled at once. The default, and the least, is 1. A [fair](Queue::fair) queue
    /// adds up to as many [spare workers](Queue::next_within) while these are stuck.
    pub fn concurrency(mut self, concurrency: usize) -> Self {
        self.concurrency = concurrency.max(1);
        self.series.set_concurrency(self.concurrency);
        self
    }

    /// Like [`run`](Self::run), for an `async fn(Arc<S>, K)` or a method that takes `self: Arc<Self>`.
    pub async fn run_with<S, F, E>(self, state: Arc<S>, reconcile: fn(Arc<S>, K) -> F)
    where
        S: Send + Sync + 'static,
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.run(move |key| reconcile(Arc::clone(&state), key)).await;
    }

    /// Calls `reconcile` for each key that the queue gives, until shutdown. Start it once the caches have synced.
    ///
    /// # Guarantees
    /// - Keys are taken only while this replica leads. When a term ends, running reconciles are dropped at their next
    ///   `.await` and their keys are queued again; work resumes with the next term.
    /// - After an outage, no key is taken until the core's watches have [caught up](caught_up).
    /// - An error or a panic is logged, and that key alone is retried with the queue's backoff. The error's text is
    ///   logged and traced, so it must hold no secret.
    /// - Each reconcile is its own task, and the root span of its own trace. Requests appear beneath it, except from
    ///   tasks that it spawns without [`Instrument::in_current_span`].
    /// - On shutdown no more keys are taken, and this returns once the running reconciles have ended.
    ///
    /// # Cancellation
    /// Dropping the future cancels the running reconciles, and queues their keys again.
    pub async fn run<F, E>(self, reconcile: impl Fn(K) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let _draining = self.shell.hold_shutdown();
        let reconcile = Arc::new(reconcile);
        let mut running = JoinSet::new();
        let dispatch = async {
            loop {
                while running.try_join_next().is_some() {}
                caught_up().await;
                let term = self.shell.leadership(self.scope).acquired().await;
                let next = self.queue.next_within(self.concurrency);
                let Some(work) = term.run(next).await else { continue };
                if caught_up().now_or_never().is_none() {
                    // An outage began during the wait. Dropped work is queued again.
                    continue;
                }
                let (reconcile, key) = (Arc::clone(&reconcile), work.key().clone());
                // At the level of errors, so that they name their object however little else is logged.
                let span = tracing::error_span!(
                    parent: None,
                    "reconcile",
                    controller = self.controller,
                    object = %key,
                    otel.status_code = Empty,
                );
                let attempt = async move { reconcile(key).await.map_err(Into::into) };
                running
                    .spawn(settle(work, term, Arc::clone(&self.series), attempt).instrument(span));
            }
        };
        tokio::select! {
            biased;
            () = self.shell.shutdown_requested() => {}
            () = dispatch => {}
        }
        while running.join_next().await.is_some() {}
    }
}

impl<K> std::fmt::Debug for Worker<K> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker").field("controller", &self.controller).finish_non_exhaustive()
    }
}

/// Runs one reconcile, and tells the queue, the metrics and the log how it ended.
async fn settle<K: Clone + Eq + Hash>(
    work: Work<K>,
    term: Term,
    series: Arc<Series>,
    attempt: impl Future<Output = Result<Next, BoxError>>,
) {
    let timer = series.start(work.waited());
    let (ending, error) = match term.run(AssertUnwindSafe(attempt).catch_unwind()).await {
        None => return tracing::debug!("cancelled, as leadership was lost"),
        Some(Ok(Ok(Next::Done))) => {
            timer.finish(Ending::Success);
            return work.done();
        }
        Some(Ok(Ok(Next::RequeueAfter(delay)))) => {
            timer.finish(Ending::RequeueAfter);
            return work.again_after(delay);
        }
        Some(Ok(Err(error))) => (Ending::Error, Chain(&*error).to_string()),
        Some(Err(_)) => (Ending::Panic, "it panicked".to_owned()),
    };
    timer.finish(ending);
    let retry_in = work.failed();
    tracing::error!(error, retry_in = format_args!("{retry_in:.1?}"), "reconcile failed");
    Span::current().record("otel.status_code", "ERROR");
}
