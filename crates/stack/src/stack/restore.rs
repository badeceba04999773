//! Making a deleted outputs Secret again, from the stack's state.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Pass,
    decide::Order,
    due::Cause,
    phase::{Obstacle, Stall},
};
use crate::{
    api::{Purpose, UpdateStatus, UpdateType},
    error::{Explain, Halt},
    lookup::Holder,
};

const RETRY: Duration = Duration::from_mins(5);

impl Pass<'_> {
    /// The run that reads the outputs again, if their Secret is gone. It changes no resource.
    pub(super) async fn lost_outputs(&mut self) -> Result<Option<Order>, Halt<Obstacle>> {
        // With `preview`, the spec may name another stack than the one that had them.
        let name = self.status.outputs_secret.as_ref().filter(|_| !self.spec.preview);
        let Some(name) = name else { return Ok(None) };
        let lost = |why: &str| Obstacle(Stall::OutputsLost, format!("Secret {name:?}: {why}"));
        let found = self.lookup.object(&Holder::Secret.kind(), name).await;
        match found.explain(|why| lost(&why))? {
            Some(secret) if secret.is_terminating() => {
                return Err(Halt::Blocked(lost("it is being deleted, and a finalizer holds it")));
            }
            Some(_) => return Ok(None),
            None => {}
        }
        if let Some((why, _)) = self.memo.restore.as_ref().filter(|(_, at)| at.elapsed() < RETRY) {
            return Err(Halt::Blocked(lost(&format!("it is gone, and cannot be restored: {why}"))));
        }
        Ok(Some(Order {
            cause: Cause::OutputsLost,
            changed: vec!["outputsSecret".to_owned()],
            purpose: Purpose::RestoreOutputs,
            kind: UpdateType::Refresh,
            refresh: false,
            plan: None,
        }))
    }

    pub(super) fn note_restore(&mut self, result: &UpdateStatus) {
        let why = result.failure.as_ref().map(|_| result.message.clone().unwrap_or_default());
        self.memo.restore = why.map(|why| (why, Instant::now()));
    }
}
