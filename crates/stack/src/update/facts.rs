//! What an Update's stored form says, for every controller that reads one.

use std::time::Duration;

use jiff::Timestamp;
use operator_shell::flags::duration;
use reconcile_core::object::{Key, Object};

use crate::{
    api::{CurrentUpdate, kinds, names},
    clock,
    context::holds,
};

pub fn is_complete(update: &Object) -> bool {
    holds(update, "Complete")
}

pub fn is_started(update: &Object) -> bool {
    holds(update, "Progressing")
}

pub fn workspace_key(update: &Object) -> Key {
    update.sibling(update["spec"]["workspaceName"].as_str().unwrap_or_default())
}

/// What its Stack recorded on it.
pub fn run_of(update: &Object) -> Option<CurrentUpdate> {
    serde_json::from_str(update.annotation(names::RUN_ANNOTATION)?).ok()
}

/// The name of the Update whose result `stack` has yet to record.
pub fn awaited_by(stack: &Object) -> Option<&str> {
    stack["status"]["currentUpdate"]["name"].as_str()
}

/// What is left of a complete Update's time to live, if it has one.
pub fn time_left(update: &Object, now: Timestamp) -> Option<Duration> {
    let ttl = duration(update["spec"]["ttlAfterCompleted"].as_str()?).ok()?;
    Some(clock::until(Some(since(update, "Complete")?), ttl, now))
}

/// When a condition last changed.
pub fn since(update: &Object, kind: &str) -> Option<Timestamp> {
    update.condition(kind)["lastTransitionTime"].as_str()?.parse().ok()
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
