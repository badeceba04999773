//! What an Update's stored form says, for every controller that reads one.

use std::time::Duration;

use jiff::Timestamp;
use operator_shell::flags::duration;
use reconcile_core::object::{Key, Object};
use serde::Deserialize;

use crate::{
    api::{CurrentUpdate, StackSummary, kinds, names},
    clock,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    workspace_name: &'a str,
    ttl_after_completed: Option<&'a str>,
}

pub fn is_complete(update: &Object) -> bool {
    update.is_true("Complete")
}

pub fn is_started(update: &Object) -> bool {
    update.is_true("Progressing")
}

pub fn workspace_key(update: &Object) -> Key {
    update.sibling(update.spec::<Spec<'_>>().unwrap_or_default().workspace_name)
}

/// What its Stack recorded on it.
pub fn run_of(update: &Object) -> Option<CurrentUpdate> {
    serde_json::from_str(update.annotation(names::RUN_ANNOTATION)?).ok()
}

/// The name of the Update whose result `stack` has yet to record.
pub fn awaited_by(stack: &Object) -> Option<String> {
    Some(stack.status::<StackSummary>().ok()?.current_update?.name)
}

/// What is left of a complete Update's time to live, if it has one.
pub fn time_left(update: &Object, now: Timestamp) -> Option<Duration> {
    let ttl = duration(update.spec::<Spec<'_>>().ok()?.ttl_after_completed?).ok()?;
    Some(clock::until(Some(since(update, "Complete")?), ttl, now))
}

/// When a condition last changed.
pub fn since(update: &Object, kind: &str) -> Option<Timestamp> {
    update.find_condition(kind)?.since
}

/// The index term of the Updates that a Stack owns.
pub fn of_stack(uid: &str) -> String {
    format!("stack {uid}")
}

/// The index term of a Workspace's unfinished Updates.
pub fn pending_in(workspace: &Key) -> String {
    format!("pending {workspace}")
}

pub fn terms(update: &Object) -> Vec<String> {
    let stack = update.owner_of_kind(&kinds::stack()).map(|(_, uid)| of_stack(uid));
    stack
        .into_iter()
        .chain((!is_complete(update)).then(|| pending_in(&workspace_key(update))))
        .collect()
}
