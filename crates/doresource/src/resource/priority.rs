//! Which resources go first while their provider is busy.

use reconcile_core::{object::Object, pace::Priority, status::Truth};

use super::annotations;

/// Fresh while a user waits for an answer, or for a create that has failed. Polls and other retries
/// are background work.
pub fn priority(object: &Object) -> Priority {
    let is_answered = object.current_condition("Synced").is_some_and(|synced| {
        synced.status == Truth::True || (synced.status == Truth::False && object.is_true("Ready"))
    });
    if is_answered && !object.is_terminating() && !annotations::is_read_requested(object) {
        Priority::Background
    } else {
        Priority::Fresh
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Priority::*, *};
    use crate::api::names;

    #[test]
    fn only_what_has_had_its_answer_is_background_work() {
        let of = |mut metadata: Value, synced: Option<(&str, i64)>| {
            metadata["generation"] = json!(2);
            let conditions = Vec::from_iter(synced.map(|(status, generation)| {
                json!({"type": "Synced", "status": status, "observedGeneration": generation})
            }));
            let status = json!({"conditions": conditions, "lastHandledReconcileAt": "noon"});
            priority(&Object::new(json!({"metadata": metadata, "status": status})))
        };
        let synced = Some(("True", 2));
        let requested = |at| json!({"annotations": {names::RECONCILE_REQUESTED_AT: at}});
        assert_eq!(of(json!({}), synced), Background);
        assert_eq!(of(requested("noon"), synced), Background);
        assert_eq!(of(requested("dusk"), synced), Fresh);
        assert_eq!(of(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), synced), Fresh);
        for unanswered in [None, Some(("True", 1)), Some(("Unknown", 2))] {
            assert_eq!(of(json!({}), unanswered), Fresh);
        }
    }

    #[test]
    fn of_retries_only_a_create_overtakes_polls() {
        let failing = |ready: &str| {
            let conditions = json!([
                {"type": "Ready", "status": ready},
                {"type": "Synced", "status": "False", "observedGeneration": 1},
            ]);
            let status = json!({"conditions": conditions});
            priority(&Object::new(json!({"metadata": {"generation": 1}, "status": status})))
        };
        assert_eq!((failing("False"), failing("True")), (Fresh, Background));
    }
}
