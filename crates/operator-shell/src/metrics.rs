//! Prometheus metrics, and shorthands for registering a controller's own in [`Shell::registry`](crate::Shell::registry).

mod laws;

pub(crate) use laws::LawMetrics;
pub use laws::Laws;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, core::Collector,
};

/// Histogram buckets for durations, from a millisecond to ten minutes.
pub const SECONDS: &[f64] = &[
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0,
];

/// Histogram buckets for sizes, from 256 bytes to 16 MiB.
pub const BYTES: &[f64] =
    &[256.0, 1024.0, 4096.0, 16_384.0, 65_536.0, 262_144.0, 1_048_576.0, 4_194_304.0, 16_777_216.0];

/// Registers a counter.
///
/// # Errors
/// If a name is invalid or taken.
pub fn counter(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<IntCounterVec> {
    register(registry, IntCounterVec::new(Opts::new(name, help), labels))
}

/// Registers a gauge.
///
/// # Errors
/// If a name is invalid or taken.
pub fn gauge(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<IntGaugeVec> {
    register(registry, IntGaugeVec::new(Opts::new(name, help), labels))
}

/// Registers a histogram.
///
/// # Errors
/// If a name is invalid or taken.
pub fn histogram(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
    buckets: &[f64],
) -> prometheus::Result<HistogramVec> {
    register(
        registry,
        HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.to_vec()), labels),
    )
}

pub(crate) fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

/// A registry with the metrics of the process itself.
pub(crate) fn new_registry(controller: &str, version: &str) -> prometheus::Result<Registry> {
    let registry = Registry::new();
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
    gauge(
        &registry,
        "fixpoint_build_info",
        "Always 1, labelled with what is running",
        &["name", "version"],
    )?
    .with_label_values(&[controller, version])
    .set(1);
    Ok(registry)
}

#[expect(clippy::cast_precision_loss, reason = "sizes and counts are far below 2^52")]
pub(crate) fn as_sample(count: usize) -> f64 {
    count as f64
}
