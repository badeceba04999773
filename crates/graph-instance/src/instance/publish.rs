//! Publishes a pass's report: one status write, then the Events and metrics that follow from it.

use reconcile_core::{
    pace::Fight,
    status::{self, Budget, Outcome},
};

use super::{
    Error, Pass,
    report::{Obstacle, Phase, Report, Status, previous_conditions},
};
use crate::{compiler::off_runtime, serving::Release};

/// The most that an instance's status may take.
const STATUS_BYTES: usize = 256 * 1024;

impl Pass<'_> {
    pub(super) async fn publish(
        &mut self,
        report: &mut Report,
        release: Option<&Release>,
    ) -> Result<(), Error> {
        let authored = release.map(|release| release.program.graph.has_author_conditions());
        let (instance, obstacle, evaluation) =
            (self.instance.clone(), report.obstacle.take(), report.evaluation.take());
        let mut status =
            off_runtime(move || Status::new(&instance, obstacle, evaluation, authored)).await;
        if let Err(fight) = self.admit(&status) {
            tracing::warn!("{fight}");
            self.shared.laws.slowed(&fight);
            *report = std::mem::take(report).again_after(fight.retry_after);
            return Ok(());
        }
        let outcome = match self.write_status(&status).await {
            Err(status::Error::Api(error)) if error.code() != Some(422) => {
                self.memory.guard.refund(self.subject(&status));
                return Err(error.into());
            }
            // The author's fields are too large, or do not fit the CRD. That must not go unsaid.
            Err(refusal) => {
                self.memory.guard.refund(self.subject(&status));
                let obstacle = Obstacle::Failed(refusal.to_string());
                status = Status::new(&self.instance, Some(obstacle), None, authored);
                status.fields.clear();
                // A CRD that has just been updated can lag behind its revision.
                if matches!(refusal, status::Error::Api(_)) {
                    report.failure = Some(refusal.to_string());
                }
                self.write_status(&status).await?
            }
            Ok(outcome) => outcome,
        };
        if outcome.is_written() {
            self.announce(&status).await;
        }
        if self.shared.condition_metrics {
            self.holdings.exported =
                Some(self.served.metrics.conditions(self.key.key.clone(), status.conditions));
        }
        Ok(())
    }

    /// A status can feed on itself, through a reference to its own kind.
    fn admit(&self, status: &Status) -> Result<(), Fight> {
        let value = status.to_value();
        if status::is_stored(&self.instance, &value) {
            return Ok(());
        }
        self.memory.guard.admit(self.subject(status), &value, Vec::new)
    }

    /// Changes of state are counted apart, so that a busy rollout does not delay its own end.
    fn subject(&self, status: &Status) -> &'static str {
        let same_state = Phase::of(&self.instance) == Some(status.phase);
        if same_state { "the instance's status" } else { "the instance's state" }
    }

    async fn write_status(&self, status: &Status) -> Result<Outcome, status::Error> {
        let mut value = status.to_value();
        Budget::new(STATUS_BYTES).fit(&mut value)?;
        self.shared.laws.report(&self.served.objects, &self.instance, value).await
    }

    async fn announce(&self, status: &Status) {
        let before = Phase::of(&self.instance);
        if before != Some(status.phase) {
            self.served
                .metrics
                .state_changed(before.map_or("", Phase::as_str), status.phase.as_str());
        }
        for fault in &status.faults {
            tracing::warn!(fault, "the instance is in error");
        }
        let Some(events) = &self.shared.events else { return };
        let previous = previous_conditions(&self.instance);
        for condition in &status.conditions {
            let old = previous
                .iter()
                .find(|old| old.r#type == condition.type_)
                .map(|old| old.status.as_str());
            if old == Some(&condition.status) {
                continue;
            }
            let step =
                format!("{} -> {}: {}", old.unwrap_or("none"), condition.status, condition.reason);
            if condition.status == "True" {
                events.note(&self.instance, &condition.type_, &step).await;
            } else {
                events.warn(&self.instance, &condition.type_, &step).await;
            }
        }
    }
}
