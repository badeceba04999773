//! The `fixpoint_*` metrics, which show whether a controller is quiet, bounded, and deleting only its own.

use std::{collections::HashSet, fmt, sync::Arc};

use parking_lot::Mutex;
use prometheus::{HistogramVec, IntCounterVec, Registry};
use reconcile_core::{
    apply, driver,
    object::{Object, Objects},
    pace::Fight,
    prune, status,
};
use serde_json::Value;

use super::{BYTES, as_sample, counter, histogram};

/// Anyone can invent field managers, so only this many get a series. The rest count as `other`.
const MAX_MANAGERS: usize = 20;
/// For a rival that left no trace, as one that deletes does not.
const UNKNOWN_MANAGER: &str = "unknown";

pub(crate) struct LawMetrics {
    writes: IntCounterVec,
    prunes: IntCounterVec,
    loops: IntCounterVec,
    status_bytes: HistogramVec,
    managers: Mutex<HashSet<String>>,
}

/// Records what `reconcile-core` reports, for one controller. Made by [`Shell::laws`](crate::Shell::laws); cheap to clone.
#[derive(Clone)]
pub struct Laws {
    controller: &'static str,
    metrics: Arc<LawMetrics>,
}

impl LawMetrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let count = |name, help, labels: &[&str]| {
            counter(registry, name, help, &[&["controller"], labels].concat())
        };
        Ok(Self {
            writes: count(
                "fixpoint_writes_total",
                "Writes made, and skipped as needless",
                &["target", "outcome"],
            )?,
            prunes: count(
                "fixpoint_prunes_total",
                "Unwanted objects deleted, released or spared",
                &["outcome"],
            )?,
            loops: count(
                "fixpoint_loops_slowed_total",
                "Writes held back, by rival field manager",
                &["manager"],
            )?,
            status_bytes: histogram(
                registry,
                "fixpoint_status_bytes",
                "Size of statuses",
                &["controller"],
                BYTES,
            )?,
            managers: Mutex::default(),
        })
    }
}

impl Laws {
    /// Creates the controller's series at zero, so that the first event shows as an increase.
    pub(crate) fn new(metrics: &Arc<LawMetrics>, controller: &'static str) -> Self {
        for target in ["object", "status"] {
            for outcome in ["made", "skipped"] {
                metrics.writes.with_label_values(&[controller, target, outcome]);
            }
        }
        for outcome in ["deleted", "released", "spared"] {
            metrics.prunes.with_label_values(&[controller, outcome]);
        }
        metrics.loops.with_label_values(&[controller, UNKNOWN_MANAGER]);
        metrics.status_bytes.with_label_values(&[controller]);
        Self { controller, metrics: Arc::clone(metrics) }
    }

    /// Records an apply. One that was sent counts as made even if it changed nothing; one that was held back by the
    /// loop guard counts as a slowed loop.
    pub fn applied(&self, applied: &apply::Applied) {
        use apply::Outcome::{Configured, Created, Slowed, Unchanged};
        match applied.outcome {
            Created | Configured | Unchanged => self.wrote("object", "made"),
            Slowed => self.count_loop(applied.fight.as_ref().map_or(&[], |fight| &fight.rivals)),
            _ => self.wrote("object", "skipped"),
        }
    }

    /// Ends a pass: writes `status` if it has changed, and records that. Over [`status::MAX_BYTES`], the messages of its
    /// conditions are shortened first.
    ///
    /// # Errors
    /// If the status is still too large, or the request fails.
    pub async fn report(
        &self,
        objects: &Objects,
        object: &Object,
        mut status: Value,
    ) -> Result<status::Outcome, status::Error> {
        status::Budget::new(status::MAX_BYTES).fit(&mut status)?;
        status::write(objects, object, status).await.inspect(|outcome| self.status(*outcome))
    }

    fn status(&self, outcome: status::Outcome) {
        let (outcome, bytes) = match outcome {
            status::Outcome::Written { bytes, .. } => ("made", bytes),
            status::Outcome::Unchanged { bytes, .. } => ("skipped", bytes),
            _ => return,
        };
        self.wrote("status", outcome);
        self.metrics.status_bytes.with_label_values(&[self.controller]).observe(as_sample(bytes));
    }

    /// Records the removal of one object. Waiting for one that is already being deleted counts as nothing.
    pub fn pruned(&self, outcome: prune::Outcome) {
        let outcome = match outcome {
            prune::Outcome::Deleted | prune::Outcome::Deleting => "deleted",
            prune::Outcome::Released => "released",
            prune::Outcome::Spared => "spared",
            _ => return,
        };
        self.metrics.prunes.with_label_values(&[self.controller, outcome]).inc();
    }

    /// Records a write or delete that the loop guard held back. [`applied`](Self::applied) does this for applies.
    pub fn slowed(&self, fight: &Fight) {
        self.count_loop(&fight.rivals);
    }

    fn wrote(&self, target: &str, outcome: &str) {
        self.metrics.writes.with_label_values(&[self.controller, target, outcome]).inc();
    }

    fn count_loop(&self, rivals: &[String]) {
        let count =
            |manager| self.metrics.loops.with_label_values(&[self.controller, manager]).inc();
        if rivals.is_empty() {
            count(UNKNOWN_MANAGER);
        }
        let mut managers = self.metrics.managers.lock();
        for rival in rivals {
            if managers.len() < MAX_MANAGERS {
                managers.insert(rival.clone());
            }
            count(if managers.contains(rival) { rival } else { "other" });
        }
    }
}

impl driver::Metrics for Laws {
    fn applied(&self, applied: &apply::Applied) {
        self.applied(applied);
    }

    fn reported(&self, outcome: status::Outcome) {
        self.status(outcome);
    }

    fn pruned(&self, outcome: prune::Outcome) {
        self.pruned(outcome);
    }

    fn slowed(&self, fight: &Fight) {
        self.slowed(fight);
    }
}

impl fmt::Debug for Laws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Laws").field(&self.controller).finish()
    }
}

#[cfg(test)]
mod tests {
    use prometheus::core::Collector;

    use super::*;

    #[test]
    fn field_managers_cannot_grow_the_series_without_bound() {
        let metrics = Arc::new(LawMetrics::new(&Registry::new()).unwrap());
        let laws = Laws::new(&metrics, "sample");
        for manager in (0..100).chain([0]) {
            laws.count_loop(&[format!("rival-{manager}")]);
        }
        laws.count_loop(&[]);
        assert_eq!(metrics.loops.collect()[0].get_metric().len(), MAX_MANAGERS + 2);
        let count = |manager| metrics.loops.with_label_values(&["sample", manager]).get();
        assert_eq!([count("rival-0"), count("other"), count("unknown")], [2, 80, 1]);
    }
}
