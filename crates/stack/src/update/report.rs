//! An Update's conditions.

use reconcile_core::status::{Conditions, Truth};

use super::decide::Stand;
use crate::api::UpdateStatus;

pub fn conditions(stand: &Stand, status: &UpdateStatus, conditions: &mut Conditions) {
    let (progressing, complete) = match stand {
        Stand::Waiting(reason, message) => {
            conditions.set("Progressing", Truth::False, &format!("{reason:?}"), message);
            return unfinished(conditions);
        }
        Stand::Running => {
            conditions.set("Progressing", Truth::True, "Progressing", "");
            return unfinished(conditions);
        }
        // The error's own text varies from try to try, and the status must not follow that.
        Stand::OutOfReach(reason) => {
            let message = format!(
                "its agent is out of reach ({reason:?}), and may still be running it. If the pod \
                 is lost for good, delete it"
            );
            conditions.set("Progressing", Truth::True, "Progressing", &message);
            return unfinished(conditions);
        }
        Stand::Finished => ("Complete", "Updated"),
        Stand::Abandoned(..) => ("Failed", "Failed"),
    };
    conditions.set("Progressing", Truth::False, progressing, "");
    conditions.set("Complete", Truth::True, complete, "");
    match &status.failure {
        Some(failure) => {
            let message = status.message.as_deref().unwrap_or_default();
            conditions.set("Failed", Truth::True, &format!("{:?}", failure.reason), message);
        }
        None => conditions.set("Failed", Truth::False, "UpdateSucceeded", ""),
    }
}

fn unfinished(conditions: &mut Conditions) {
    conditions.set("Complete", Truth::False, "Progressing", "");
    conditions.set("Failed", Truth::False, "Progressing", "");
}
