//! Gauges of Stacks and Programs. They follow the caches, so a series goes with its object.

use operator_shell::{
    metrics::gauge,
    prometheus::{self, IntGauge, IntGaugeVec, Registry},
};
use reconcile_core::watch::Change;

use crate::api::StackStatus;

#[derive(Clone)]
pub struct Gauges {
    stacks: IntGauge,
    programs: IntGauge,
    failing: IntGaugeVec,
    reconciling: IntGaugeVec,
}

impl Gauges {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let total = |name, help| {
            gauge(registry, name, help, &[])?.get_metric_with_label_values::<&str>(&[])
        };
        let each = |name, help| gauge(registry, name, help, &["namespace", "name"]);
        Ok(Self {
            stacks: total("stacks_active", "Stacks that exist")?,
            programs: total("programs_active", "Programs that exist")?,
            failing: each("stacks_failing", "1 if the Stack's last run failed")?,
            reconciling: each("stacks_reconciling", "1 while the Stack is Reconciling")?,
        })
    }

    pub fn stack(&self, change: &Change<'_>) {
        count(&self.stacks, change);
        let labels = [change.object().namespace().unwrap_or_default(), change.object().name()];
        if let Some(stack) = change.after() {
            let last = stack.status::<StackStatus>().unwrap_or_default().last_update;
            let failed = last.is_some_and(|last| !last.succeeded());
            self.failing.with_label_values(&labels).set(failed.into());
            self.reconciling.with_label_values(&labels).set(stack.is_true("Reconciling").into());
        } else {
            let _ = self.failing.remove_label_values(&labels);
            let _ = self.reconciling.remove_label_values(&labels);
        }
    }

    pub fn program(&self, change: &Change<'_>) {
        count(&self.programs, change);
    }
}

fn count(gauge: &IntGauge, change: &Change<'_>) {
    gauge.add(i64::from(change.after().is_some()) - i64::from(change.before().is_some()));
}
