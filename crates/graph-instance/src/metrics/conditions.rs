//! How long each instance's conditions have had their status, worked out at each scrape.

use std::sync::{Arc, Weak};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use operator_shell::prometheus::{
    self, GaugeVec, Opts, Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};
use parking_lot::Mutex;
use reconcile_core::object::Key;

/// One instance's conditions. Dropping it ends their series.
pub struct Snapshot {
    gvr: Arc<str>,
    key: Key,
    conditions: Vec<Condition>,
}

#[derive(Clone)]
pub struct Ages {
    gauges: GaugeVec,
    snapshots: Arc<Mutex<Vec<Weak<Snapshot>>>>,
}

impl Ages {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let options = Opts::new(
            "instance_condition_current_status_seconds",
            "How long a condition of an instance has had its present status.",
        );
        let labels = ["gvr", "namespace", "name", "condition_type", "condition_status", "reason"];
        let ages = Self { gauges: GaugeVec::new(options, &labels)?, snapshots: Arc::default() };
        registry.register(Box::new(ages.clone()))?;
        Ok(ages)
    }

    pub fn export(&self, gvr: Arc<str>, key: Key, conditions: Vec<Condition>) -> Arc<Snapshot> {
        let snapshot = Arc::new(Snapshot { gvr, key, conditions });
        let mut snapshots = self.snapshots.lock();
        // Sweeping before each growth keeps the list bounded even if nobody scrapes.
        if snapshots.len() == snapshots.capacity() {
            snapshots.retain(|known| known.strong_count() > 0);
            let live = snapshots.len();
            snapshots.reserve(live);
        }
        snapshots.push(Arc::downgrade(&snapshot));
        snapshot
    }
}

impl Collector for Ages {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let now = jiff::Timestamp::now();
        let snapshots = self.snapshots.lock();
        for snapshot in snapshots.iter().filter_map(Weak::upgrade) {
            let Snapshot { gvr, key, conditions } = &*snapshot;
            for Condition { type_, status, reason, last_transition_time, .. } in conditions {
                let namespace = key.namespace().unwrap_or_default();
                self.gauges
                    .with_label_values(&[&**gvr, namespace, key.name(), type_, status, reason])
                    .set(now.duration_since(last_transition_time.0).as_secs_f64());
            }
        }
        let families = self.gauges.collect();
        self.gauges.reset();
        families
    }
}
