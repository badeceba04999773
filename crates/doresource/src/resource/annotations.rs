//! What annotations and management policies ask for, and the annotations that we write.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use reconcile_core::{external::Policy, object::Object};
use serde_json::{Map, Value};

use super::{decide::Wanted, record::Record};
use crate::api::{DeletionPolicy, DoResourceSpec, ManagementPolicy, StatusView, names};

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_mins(10);
/// The annotations that we write, whose changes are no request to us.
const OURS: [&str; 4] =
    [names::EXTERNAL_NAME, names::CREATE_PENDING, names::CREATE_SUCCEEDED, names::CREATE_FAILED];

pub fn policy(spec: &DoResourceSpec) -> Policy {
    let allows = |action| {
        spec.management_policies
            .as_ref()
            .is_none_or(|all| all.contains(&action) || all.contains(&ManagementPolicy::All))
    };
    Policy {
        observe: allows(ManagementPolicy::Observe),
        create: allows(ManagementPolicy::Create),
        update: allows(ManagementPolicy::Update),
        delete: allows(ManagementPolicy::Delete),
    }
}

pub fn wanted<'a>(object: &'a Object, spec: &DoResourceSpec) -> Wanted<'a> {
    Wanted {
        policy: policy(spec),
        orphan: spec.deletion_policy == DeletionPolicy::Orphan,
        protect: spec.protect != Some(false),
        generation: object.generation().unwrap_or_default(),
        approval: approval(object),
        external_name: external_name(object),
    }
}

/// What pauses the resource, if anything does.
pub fn paused_by(object: &Object, spec: &DoResourceSpec) -> Option<&'static str> {
    if object.annotation(names::PAUSED) == Some("true") {
        Some("paused by the annotation crossplane.io/paused")
    } else {
        spec.management_policies
            .as_ref()?
            .is_empty()
            .then_some("paused by an empty spec.managementPolicies")
    }
}

pub fn external_name(object: &Object) -> Option<&str> {
    object.annotation(names::EXTERNAL_NAME).filter(|name| !name.is_empty())
}

pub fn poll_interval(object: &Object) -> Duration {
    valid_poll_interval(object).unwrap_or(DEFAULT_POLL_INTERVAL)
}

/// `None` if the annotation is not a positive duration.
pub fn valid_poll_interval(object: &Object) -> Option<Duration> {
    match object.annotation(names::POLL_INTERVAL) {
        None | Some("") => Some(DEFAULT_POLL_INTERVAL),
        Some(text) => operator_shell::flags::duration(text).ok().filter(|time| !time.is_zero()),
    }
}

/// The approval that stands for this generation: its number, with any suffix after a dot.
pub fn approval(object: &Object) -> Option<&str> {
    object
        .annotation(names::APPROVE_REPLACEMENT)
        .filter(|text| generation_in(text) == object.generation())
}

fn generation_in(approval: &str) -> Option<i64> {
    approval.split('.').next()?.parse().ok()
}

/// The approval that must not work again: the one `used`, or one whose generation has passed.
/// Only its text counts, since a restore counts generations anew.
pub fn spent_approval(object: &Object, used: Option<&str>) -> Option<String> {
    let text = object.annotation(names::APPROVE_REPLACEMENT)?;
    let has_passed = generation_in(text).is_some_and(|it| Some(it) < object.generation());
    (used == Some(text) || has_passed).then(|| text.to_owned())
}

/// The annotations that we do not write. A change to one asks for a read.
pub fn of_others(object: &Object) -> BTreeMap<&str, &str> {
    object.annotations().into_iter().filter(|(key, _)| !OURS.contains(key)).collect()
}

/// Whether a read has been asked for by name, and has yet to be made.
pub fn is_read_requested(object: &Object) -> bool {
    let requested = object.annotation(names::RECONCILE_REQUESTED_AT).filter(|at| !at.is_empty());
    requested.is_some() && requested != StatusView::of(object).last_handled_reconcile_at
}

pub fn stamp(object: &Object, annotation: &str) -> Option<Timestamp> {
    object.annotation(annotation)?.parse().ok()
}

fn last_outcome(object: &Object) -> Option<Timestamp> {
    stamp(object, names::CREATE_SUCCEEDED).max(stamp(object, names::CREATE_FAILED))
}

/// The stamp of a create that no outcome has followed.
pub fn pending_create(object: &Object) -> Option<Timestamp> {
    stamp(object, names::CREATE_PENDING).filter(|pending| Some(*pending) > last_outcome(object))
}

/// A stamp for a new create that reads as pending, whatever clock wrote the last outcome.
pub fn next_stamp(object: &Object) -> Timestamp {
    let after =
        last_outcome(object).and_then(|last| last.checked_add(Duration::from_millis(1)).ok());
    Timestamp::now().max(after.unwrap_or_default())
}

/// The annotations that lag behind the record.
pub fn due(object: &Object, record: &Record) -> Map<String, Value> {
    let mut due = Map::new();
    let settled = pending_create(object).filter(|_| record.intent.is_none());
    let current = record.current.as_ref();
    let made = settled.is_some() && current.is_some_and(|resource| resource.stamp == settled);
    if let Some(pending) = settled {
        let outcome = if made { names::CREATE_SUCCEEDED } else { names::CREATE_FAILED };
        due.insert(outcome.into(), Timestamp::now().max(pending).to_string().into());
    }
    // A create that was only interrupted counts as failed too, and must leave no mark once redone.
    if made && object.annotation(names::CREATE_FAILED).is_some() {
        due.insert(names::CREATE_FAILED.into(), Value::Null);
    }
    // A name that someone has set since is left alone, so that it is neither lost nor fought over.
    let is_stale = |name| {
        current.is_some_and(|it| it.answers_to(name)) || record.adoptable(Some(name)).is_none()
    };
    if let Some(id) = current.and_then(|resource| resource.public_id())
        && external_name(object).is_none_or(|name| made && name != id && is_stale(name))
    {
        due.insert(names::EXTERNAL_NAME.into(), id.into());
    }
    due
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::resource::record::Resource;

    const EARLY: &str = "2026-01-01T00:00:00Z";
    const FUTURE: &str = "2999-01-01T00:00:00Z";

    fn annotated(annotations: &Value) -> Object {
        Object::new(json!({"metadata": {"generation": 3, "annotations": annotations}}))
    }

    #[test]
    fn an_approval_names_the_generation() {
        for (text, valid) in
            [("3", true), ("3.again", true), ("2", false), ("33", false), ("", false)]
        {
            assert_eq!(
                approval(&annotated(&json!({names::APPROVE_REPLACEMENT: text}))).is_some(),
                valid,
                "{text}"
            );
        }
    }

    #[test]
    fn a_new_stamp_is_pending_even_after_an_outcome_from_a_fast_clock() {
        let mut annotations = json!({names::CREATE_PENDING: EARLY, names::CREATE_FAILED: FUTURE});
        assert_eq!(pending_create(&annotated(&annotations)), None);
        annotations[names::CREATE_PENDING] =
            next_stamp(&annotated(&annotations)).to_string().into();
        assert!(pending_create(&annotated(&annotations)).is_some());
    }

    #[test]
    fn a_settled_create_is_stamped_with_its_outcome_and_name() {
        let object = annotated(&json!({names::CREATE_PENDING: EARLY, names::EXTERNAL_NAME: "old"}));
        let mut record = Record::default();
        assert_eq!(due(&object, &record).keys().collect::<Vec<_>>(), [names::CREATE_FAILED]);
        let mut made = Resource { stamp: EARLY.parse().ok(), ..Resource::default() };
        made.state.id = "new".into();
        record.current = Some(made.clone());
        assert!(!due(&object, &record).contains_key(names::EXTERNAL_NAME), "set during the create");
        record.current = Some(Resource { supersedes: Some("old".into()), ..made });
        let due = due(&object, &record);
        assert!(due[names::EXTERNAL_NAME] == "new" && due.contains_key(names::CREATE_SUCCEEDED));
        assert!(!due.contains_key(names::CREATE_FAILED));
    }

    #[test]
    fn a_create_that_succeeds_removes_the_stamp_of_one_that_failed() {
        let object =
            annotated(&json!({names::CREATE_FAILED: EARLY, names::CREATE_PENDING: FUTURE}));
        let mut record = Record::default();
        record.current = Some(Resource { stamp: FUTURE.parse().ok(), ..Resource::default() });
        assert_eq!(due(&object, &record).get(names::CREATE_FAILED), Some(&Value::Null));
    }

    #[test]
    fn an_approval_stays_spent_until_its_text_changes() {
        let spent = |text: &str, used| {
            spent_approval(&annotated(&json!({names::APPROVE_REPLACEMENT: text})), used).is_some()
        };
        assert!(spent("4", Some("4")) && spent("3", Some("3")) && spent("2", None));
        assert!(!spent("3.2", Some("3")) && !spent("4", None));
        assert_eq!(spent_approval(&annotated(&json!({})), Some("3")), None);
    }
}
