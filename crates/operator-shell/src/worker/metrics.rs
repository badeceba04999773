//! controller-runtime's `controller_runtime_*` and `workqueue_*` metrics, so that existing dashboards work.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus::{
    GaugeVec, Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};
use reconcile_core::pace::Stats;

use crate::metrics::{SECONDS, as_sample, counter, gauge, histogram, register};

const CONTROLLER: &[&str] = &["controller"];
const QUEUE: &[&str] = &["controller", "name"];

pub(crate) struct WorkerMetrics {
    results: IntCounterVec,
    errors: IntCounterVec,
    panics: IntCounterVec,
    time: HistogramVec,
    concurrency: IntGaugeVec,
    active: IntGaugeVec,
    retries: IntCounterVec,
    waiting: HistogramVec,
    working: HistogramVec,
    queues: Queues,
}

impl WorkerMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let count = |name, help, labels| counter(registry, name, help, labels);
        let time = |name, help, labels| histogram(registry, name, help, labels, SECONDS);
        let level = |name, help| gauge(registry, name, help, CONTROLLER);
        Ok(Self {
            results: count(
                "controller_runtime_reconcile_total",
                "Reconciles by result",
                &["controller", "result"],
            )?,
            errors: count(
                "controller_runtime_reconcile_errors_total",
                "Reconciles that failed",
                CONTROLLER,
            )?,
            panics: count(
                "controller_runtime_reconcile_panics_total",
                "Reconciles that panicked",
                CONTROLLER,
            )?,
            time: time(
                "controller_runtime_reconcile_time_seconds",
                "Duration of reconciles",
                CONTROLLER,
            )?,
            concurrency: level(
                "controller_runtime_max_concurrent_reconciles",
                "Reconciles that may run at once",
            )?,
            active: level("controller_runtime_active_workers", "Reconciles running now")?,
            retries: count("workqueue_retries_total", "Keys queued again after a delay", QUEUE)?,
            waiting: time(
                "workqueue_queue_duration_seconds",
                "Time that keys waited for a worker",
                QUEUE,
            )?,
            working: time(
                "workqueue_work_duration_seconds",
                "Time that keys spent with a worker",
                QUEUE,
            )?,
            queues: register(registry, Queues::new())?,
        })
    }

    /// Creates every series of one controller, at zero.
    pub fn add(
        &self,
        controller: &'static str,
        stats: impl Fn() -> Stats + Send + 'static,
    ) -> Series {
        self.queues.sources.lock().insert(controller, Box::new(stats));
        let result = |result| self.results.with_label_values(&[controller, result]);
        result("requeue");
        Series {
            successes: result("success"),
            requeues: result("requeue_after"),
            failures: result("error"),
            errors: self.errors.with_label_values(&[controller]),
            panics: self.panics.with_label_values(&[controller]),
            time: self.time.with_label_values(&[controller]),
            concurrency: self.concurrency.with_label_values(&[controller]),
            active: self.active.with_label_values(&[controller]),
            retries: self.retries.with_label_values(&[controller; 2]),
            waiting: self.waiting.with_label_values(&[controller; 2]),
            working: self.working.with_label_values(&[controller; 2]),
        }
    }
}

/// The series of one controller.
pub(crate) struct Series {
    successes: IntCounter,
    requeues: IntCounter,
    failures: IntCounter,
    errors: IntCounter,
    panics: IntCounter,
    time: Histogram,
    concurrency: IntGauge,
    active: IntGauge,
    retries: IntCounter,
    waiting: Histogram,
    working: Histogram,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Success,
    RequeueAfter,
    Error,
    Panic,
}

/// A running reconcile. One that is cancelled counts toward no result.
pub(super) struct Timer<'a> {
    series: &'a Series,
    started: Instant,
}

impl Series {
    pub(super) fn set_concurrency(&self, concurrency: usize) {
        self.concurrency.set(concurrency.try_into().unwrap_or(i64::MAX));
    }

    pub(super) fn start(&self, waited: Duration) -> Timer<'_> {
        self.waiting.observe(waited.as_secs_f64());
        self.active.inc();
        Timer { series: self, started: Instant::now() }
    }
}

impl Timer<'_> {
    pub fn finish(self, ending: Ending) {
        let series = self.series;
        let seconds = self.started.elapsed().as_secs_f64();
        series.time.observe(seconds);
        series.working.observe(seconds);
        let counters: &[&IntCounter] = match ending {
            Ending::Success => &[&series.successes],
            Ending::RequeueAfter => &[&series.requeues, &series.retries],
            Ending::Error => &[&series.failures, &series.errors, &series.retries],
            Ending::Panic => &[&series.failures, &series.errors, &series.retries, &series.panics],
        };
        for counter in counters {
            counter.inc();
        }
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.series.active.dec();
    }
}

type Source = Box<dyn Fn() -> Stats + Send>;

/// Reads the queues when scraped, so that nothing has to tick at rest.
#[derive(Clone)]
struct Queues {
    sources: Arc<Mutex<HashMap<&'static str, Source>>>,
    adds: IntCounterVec,
    depth: GaugeVec,
    unfinished: GaugeVec,
    longest: GaugeVec,
}

impl Queues {
    fn new() -> prometheus::Result<Self> {
        let gauge = |name: &str, help: &str| GaugeVec::new(Opts::new(name, help), QUEUE);
        Ok(Self {
            sources: Arc::default(),
            adds: IntCounterVec::new(
                Opts::new("workqueue_adds_total", "Times that a key began to wait"),
                QUEUE,
            )?,
            depth: gauge("workqueue_depth", "Keys waiting for a worker")?,
            unfinished: gauge(
                "workqueue_unfinished_work_seconds",
                "Time spent so far on all running reconciles",
            )?,
            longest: gauge(
                "workqueue_longest_running_processor_seconds",
                "Age of the oldest running reconcile",
            )?,
        })
    }

    fn parts(&self) -> [&dyn Collector; 4] {
        [&self.adds, &self.depth, &self.unfinished, &self.longest]
    }
}

impl Collector for Queues {
    fn desc(&self) -> Vec<&Desc> {
        self.parts().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        for (&controller, source) in self.sources.lock().iter() {
            let (stats, labels) = (source(), &[controller; 2]);
            let adds = self.adds.with_label_values(labels);
            adds.inc_by(stats.adds.saturating_sub(adds.get()));
            self.depth.with_label_values(labels).set(as_sample(stats.depth));
            self.unfinished.with_label_values(labels).set(stats.unfinished.as_secs_f64());
            self.longest.with_label_values(labels).set(stats.longest_running.as_secs_f64());
        }
        self.parts().into_iter().flat_map(Collector::collect).collect()
    }
}
