//! The end of a pass: conditions, the one status write, and Events.

use serde_json::{Value, json};

use super::{Error, Level, Pass, Reconciler, Stop};
use crate::{
    apply::Receipts,
    json,
    object::{Object, Objects},
    status::{self, Conditions, Outcome, Truth},
};

impl<R: Reconciler> Pass<R> {
    /// Sets conditions as kstatus reads them. Without a stop, `Ready` is true unless the pass has
    /// set it. With one, it is false, and `Stalled` or else `Reconciling` is true. A new stop other
    /// than a wait is announced as a Warning.
    pub fn set_ready(&mut self, stop: Option<&Stop<R::Reason>>) {
        let Some(stop) = stop else {
            if self.object.is_terminating() {
                self.keep_status();
            } else if self.conditions.current().iter().all(|condition| condition.type_ != "Ready") {
                self.conditions.set("Ready", Truth::True, "Reconciled", "");
            }
            return;
        };
        let (reason, message) = (stop.reason(), stop.to_string());
        let previous = self.conditions.previous("Ready");
        if !matches!(stop, Stop::Waiting(..))
            && previous.is_none_or(|old| (&old.reason, &old.message) != (&reason, &message))
        {
            self.announce(Level::Warning, &reason, &message);
        }
        let cause = if stop.is_stalled() { "Stalled" } else { "Reconciling" };
        self.conditions.set("Ready", Truth::False, &reason, &message);
        self.conditions.set(cause, Truth::True, &reason, &message);
    }

    /// Writes the status as it stands, ahead of a step that may take minutes. It is still written
    /// at the end of the pass.
    ///
    /// # Errors
    /// If the write fails.
    pub async fn report_progress(&mut self) -> Result<(), Error> {
        let status = self.status_json()?;
        if self.write_status(&status).await?.is_written() {
            let mut shown = (*self.object).clone();
            json::set(&mut shown, &["status"], status);
            self.context.object = Object::new(shown).truncated_if(self.object.is_truncated());
            self.conditions = Conditions::of(&self.object);
        }
        Ok(())
    }

    /// Reports how the pass ended. Returns the stop that the status gives instead, if the server
    /// would not take it.
    pub(super) async fn conclude(
        &mut self,
        reconciler: &R,
        stop: Option<&Stop<R::Reason>>,
    ) -> Result<Option<Stop<R::Reason>>, Error> {
        let refusal = match self.report(reconciler, stop).await {
            Err(Error::Status(error)) => Stop::Failed(Error::Status(error)),
            reported => return reported.map(|()| None),
        };
        // Ready must not stand because the status that denies it was refused.
        self.report_afresh(reconciler, &refusal).await?;
        Ok(Some(refusal))
    }

    /// Reports `stop` on the stored status, without anything that the pass has put into its own.
    pub(super) async fn report_afresh(
        &mut self,
        reconciler: &R,
        stop: &Stop<R::Reason>,
    ) -> Result<(), Error> {
        self.status = R::read_status(&self.object)?;
        self.conditions = Conditions::of(&self.object);
        self.progress.lock().announcements.clear();
        self.report(reconciler, Some(stop)).await
    }

    async fn report(
        &mut self,
        reconciler: &R,
        stop: Option<&Stop<R::Reason>>,
    ) -> Result<(), Error> {
        if !self.progress.lock().keeps_status {
            reconciler.report(self, stop).await;
        }
        if self.progress.lock().keeps_status {
            return Ok(());
        }
        let status = self.status_json()?;
        let subject = subject(&self.object, &status);
        // A status can feed on itself, or be undone by another writer.
        let is_guarded = self.settings.guards_status && !status::is_stored(&self.object, &status);
        if is_guarded && let Err(fight) = self.guard.admit(&subject, &status, Vec::new) {
            tracing::warn!("{fight}");
            self.metrics().slowed(&fight);
            self.requeue_after(fight.retry_after);
            return Ok(());
        }
        let written = self.write_status(&status).await;
        drop(status);
        if is_guarded && written.is_err() {
            self.guard.refund(&subject);
        }
        match written? {
            Outcome::Gone => Ok(()),
            Outcome::Unchanged { .. } => reconciler.reported(self, false).await,
            Outcome::Written { .. } => {
                self.progress.lock().status_written = true;
                self.send_announcements().await;
                reconciler.reported(self, true).await
            }
        }
    }

    fn status_json(&self) -> Result<Value, Error> {
        let mut status = serde_json::to_value(&self.status).map_err(Error::other)?;
        if !self.conditions.current().is_empty() {
            json::set(&mut status, &["conditions"], json!(self.conditions.current()));
        }
        let text = |all: Receipts| {
            if all == Receipts::default() { String::new() } else { all.to_string() }
        };
        let receipts = self.receipts().map(text);
        let external = self.progress.lock().external.clone();
        for (field, text) in [("receipts", receipts), ("external", external)] {
            match text {
                Some(text) if text.is_empty() => json::remove(&mut status, "", field),
                Some(text) => json::set(&mut status, &[field], text.into()),
                None => {}
            }
        }
        self.settings.status_budget.fit(&mut status)?;
        Ok(status)
    }

    /// Only a refusal of the status itself is an [`Error::Status`].
    async fn write_status(&self, status: &Value) -> Result<Outcome, Error> {
        let manager = self.settings.status_manager;
        let objects = manager.into_iter().fold(self.objects.clone(), Objects::managed_by);
        let unwritable = match status::replace(&objects, &self.object, status).await {
            Ok((outcome, stored)) => {
                self.metrics().reported(outcome);
                let Some(field) = stored.and_then(|it| self.dropped_field(status, &it)) else {
                    return Ok(outcome);
                };
                Error::other(format!(
                    "the server has dropped status.{field}, which the CRD lacks. Put driver::Status \
                     into the status with #[serde(flatten)], and apply the CRD again"
                ))
            }
            // The object is there, or the outcome would say that it is gone.
            Err(status::Error::Api(error)) if error.is_not_found() => {
                Error::other(format!("{error}: its CRD needs the status subresource"))
            }
            Err(status::Error::Api(error)) if error.code() == Some(403) => error.into(),
            Err(status::Error::Api(error)) if error.code() != Some(422) => return Err(error.into()),
            Err(refusal) => return Err(refusal.into()),
        };
        // The status cannot say so.
        self.events().warn(&self.object, "StatusNotStored", &unwritable.to_string()).await;
        Err(unwritable)
    }

    /// A field that the driver has filled in, and that the server has not kept.
    fn dropped_field(&self, sent: &Value, stored: &Object) -> Option<&'static str> {
        let has_external = self.progress.lock().external.is_some();
        let ours = [
            ("conditions", !self.conditions.current().is_empty()),
            ("receipts", self.receipts().is_some()),
            ("external", has_external),
        ];
        let is_dropped = |field| !sent[field].is_null() && stored["status"][field].is_null();
        ours.into_iter().find(|(field, is_ours)| *is_ours && is_dropped(*field)).map(|it| it.0)
    }
}

/// Changes of state are counted apart, so that a busy rollout does not delay its own end. The state
/// is the conditions' truth, and the fields in which kinds customarily sum it up.
fn subject(object: &Object, status: &Value) -> String {
    fn state(status: &Value) -> impl Iterator<Item = &Value> {
        let conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.map(|it| &it["status"]).chain([&status["state"], &status["phase"]])
    }
    let part = if state(&object["status"]).eq(state(status)) { "status" } else { "state" };
    format!("{object}'s {part}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_state_does_not_wait_behind_a_status_that_churns() {
        let status = |count: u8, state: &str, ready: &str| json!({"count": count, "state": state, "conditions": [{"status": ready}]});
        let object = Object::new(json!({"status": status(1, "ACTIVE", "True")}));
        let churn = subject(&object, &status(2, "ACTIVE", "True"));
        assert_eq!(subject(&object, &status(3, "ACTIVE", "True")), churn);
        assert_ne!(subject(&object, &status(2, "IN_PROGRESS", "True")), churn);
        assert_ne!(subject(&object, &status(2, "ACTIVE", "False")), churn);
    }
}
