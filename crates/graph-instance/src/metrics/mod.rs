//! kro's metrics that describe behaviour. A series goes when what it describes does.

mod conditions;

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use operator_shell::{
    metrics::{SECONDS, counter, gauge, histogram},
    prometheus::{
        self, HistogramVec, IntCounterVec, IntGaugeVec, Registry,
        core::{Collector, MetricVec, MetricVecBuilder},
    },
};
use reconcile_core::object::{Key, Kind};

const NO_LABELS: &[&str] = &[];

pub struct Metrics {
    builds: IntCounterVec,
    build_seconds: HistogramVec,
    build_errors: IntCounterVec,
    definition_states: IntCounterVec,
    deletions: IntCounterVec,
    deletion_seconds: HistogramVec,
    revisions_issued: IntCounterVec,
    revisions_collected: IntCounterVec,
    kinds_served: IntGaugeVec,
    instances: InstanceSeries,
}

#[derive(Clone)]
struct InstanceSeries {
    reconciles: IntCounterVec,
    seconds: HistogramVec,
    errors: IntCounterVec,
    states: IntCounterVec,
    resolved: IntCounterVec,
    unresolved: IntCounterVec,
    conditions: conditions::Ages,
}

impl Metrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let count = |name, help, labels: &[&str]| counter(registry, name, help, labels);
        let time = |name, help, labels: &[&str]| histogram(registry, name, help, labels, SECONDS);
        let (name, gvr) = (&["name"], &["gvr"]);
        Ok(Self {
            builds: count("rgd_graph_build_total", "Compilations of a definition.", name)?,
            build_seconds: time(
                "rgd_graph_build_duration_seconds",
                "Time to compile a definition.",
                name,
            )?,
            build_errors: count(
                "rgd_graph_build_errors_total",
                "Compilations that found faults.",
                name,
            )?,
            definition_states: count(
                "rgd_state_transitions_total",
                "Changes of a definition's state.",
                &["name", "from", "to"],
            )?,
            deletions: count("rgd_deletions_total", "Definitions finalized.", NO_LABELS)?,
            deletion_seconds: time(
                "rgd_deletion_duration_seconds",
                "Time to finalize a definition.",
                NO_LABELS,
            )?,
            revisions_issued: count(
                "rgd_graph_revision_issue_total",
                "Revisions issued.",
                &["reason"],
            )?,
            revisions_collected: count(
                "rgd_graph_revision_gc_deleted_total",
                "Old revisions deleted.",
                NO_LABELS,
            )?,
            kinds_served: gauge(
                registry,
                "dynamic_controller_gvr_count",
                "Generated kinds being watched.",
                NO_LABELS,
            )?,
            instances: InstanceSeries {
                reconciles: count("instance_reconcile_total", "Passes over instances.", gvr)?,
                seconds: time("instance_reconcile_duration_seconds", "Time for one pass.", gvr)?,
                errors: count("instance_reconcile_errors_total", "Passes that failed.", gvr)?,
                states: count(
                    "instance_state_transitions_total",
                    "Changes of an instance's state.",
                    &["gvr", "from_state", "to_state"],
                )?,
                resolved: count(
                    "instance_graph_resolution_success_total",
                    "Passes that had a graph to run.",
                    gvr,
                )?,
                unresolved: count(
                    "instance_graph_resolution_failures_total",
                    "Passes that had no usable revision.",
                    &["gvr", "reason"],
                )?,
                conditions: conditions::Ages::register(registry)?,
            },
        })
    }

    pub fn built(&self, name: &str, took: Duration, valid: bool) {
        self.builds.with_label_values(&[name]).inc();
        self.build_seconds.with_label_values(&[name]).observe(took.as_secs_f64());
        self.build_errors.with_label_values(&[name]).inc_by(u64::from(!valid));
    }

    pub fn definition_state(&self, name: &str, from: &str, to: &str) {
        if from != to {
            let from = if ["Active", "Inactive"].contains(&from) { from } else { "" };
            self.definition_states.with_label_values(&[name, from, to]).inc();
        }
    }

    pub fn definition_deleted(&self, took: Duration) {
        self.deletions.with_label_values(NO_LABELS).inc();
        self.deletion_seconds.with_label_values(NO_LABELS).observe(took.as_secs_f64());
    }

    pub fn revision_issued(&self, is_only_one: bool) {
        let reason = if is_only_one { "no_revision" } else { "spec_changed" };
        self.revisions_issued.with_label_values(&[reason]).inc();
    }

    pub fn revision_collected(&self) {
        self.revisions_collected.with_label_values(NO_LABELS).inc();
    }

    pub fn serving(&self, kinds: usize) {
        self.kinds_served.with_label_values(NO_LABELS).set(kinds.try_into().unwrap_or(i64::MAX));
    }

    pub fn forget_definition(&self, name: &str) {
        remove_series(&self.build_seconds, "name", name);
        for counters in [&self.builds, &self.build_errors, &self.definition_states] {
            remove_series(counters, "name", name);
        }
    }

    pub fn of_kind(&self, kind: &Kind) -> KindMetrics {
        let gvr = format!("{}, Resource={}", kind.api_version(), kind.plural());
        KindMetrics { gvr: gvr.into(), series: self.instances.clone() }
    }
}

/// The series of one generated kind, which are removed when this is dropped.
pub struct KindMetrics {
    gvr: Arc<str>,
    series: InstanceSeries,
}

impl KindMetrics {
    pub fn reconciled(&self, took: Duration, failed: bool) {
        let gvr = &[&*self.gvr];
        self.series.reconciles.with_label_values(gvr).inc();
        self.series.seconds.with_label_values(gvr).observe(took.as_secs_f64());
        self.series.errors.with_label_values(gvr).inc_by(u64::from(failed));
    }

    pub fn resolution(&self, succeeded: bool) {
        if succeeded {
            self.series.resolved.with_label_values(&[&*self.gvr]).inc();
        } else {
            self.series.unresolved.with_label_values(&[&*self.gvr, "failed"]).inc();
        }
    }

    pub fn state_changed(&self, from: &str, to: &str) {
        self.series.states.with_label_values(&[&*self.gvr, from, to]).inc();
    }

    /// Exports how long each condition has had its status, for as long as the result is kept.
    pub fn conditions(&self, key: Key, conditions: Vec<Condition>) -> Arc<conditions::Snapshot> {
        self.series.conditions.export(Arc::clone(&self.gvr), key, conditions)
    }
}

impl Drop for KindMetrics {
    fn drop(&mut self) {
        let InstanceSeries { reconciles, seconds, errors, states, resolved, unresolved, .. } =
            &self.series;
        remove_series(seconds, "gvr", &self.gvr);
        for counters in [reconciles, errors, states, resolved, unresolved] {
            remove_series(counters, "gvr", &self.gvr);
        }
    }
}

fn remove_series<T: MetricVecBuilder>(vector: &MetricVec<T>, label: &str, value: &str) {
    for family in vector.collect() {
        for series in family.get_metric() {
            let labels: std::collections::HashMap<&str, &str> =
                series.get_label().iter().map(|pair| (pair.name(), pair.value())).collect();
            if labels.get(label) == Some(&value) {
                // It fails only if the series has just been removed.
                let _ = vector.remove(&labels);
            }
        }
    }
}
