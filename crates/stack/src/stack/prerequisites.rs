//! Whether the Stacks that a Stack depends on let it run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use operator_shell::flags::duration;
use reconcile_core::object::Object;
use serde::Deserialize;

use crate::{
    api::{LastUpdate, Prerequisite, names::REQUEST_ANNOTATION},
    clock::until,
};

/// What the prerequisites say.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Gate {
    /// Why the run must wait. Empty if it need not.
    pub unmet: Vec<String>,
    /// Prerequisites whose success is too old, each with the reconciliation request to give it.
    pub requests: Vec<(String, String)>,
    /// Prerequisites that were recent enough, or have been asked to run.
    pub aged: BTreeSet<String>,
}

/// Judges `wanted` against the Stacks that were `found`.
///
/// Age is judged once per run, so it is skipped for those in `aged`. Otherwise a workspace that takes
/// longer to start than a success stays fresh would have its prerequisite rerun without end.
///
/// # Errors
/// If a duration cannot be read.
pub fn gate(
    wanted: &[Prerequisite],
    found: &BTreeMap<String, Object>,
    aged: &BTreeSet<String>,
    now: Timestamp,
) -> Result<Gate, String> {
    let mut gate = Gate { aged: aged.clone(), ..Gate::default() };
    for Prerequisite { name, requirement } in wanted {
        let within = requirement.as_ref().and_then(|r| r.succeeded_within_duration.as_deref());
        let within = within.map(duration).transpose().map_err(|error| {
            format!("prerequisite {name:?}: succeededWithinDuration is invalid: {error}")
        })?;
        let last = match found.get(name).ok_or("does not exist").and_then(success) {
            Ok(last) => last,
            Err(fault) => {
                gate.unmet.push(format!("prerequisite {name:?} {fault}"));
                continue;
            }
        };
        let too_old = within.is_some_and(|age| until(last.last_resync_time, age, now).is_zero());
        if gate.aged.insert(name.clone()) && too_old {
            gate.requests.push((name.clone(), format!("after-{}", last.name)));
            gate.unmet.push(format!("prerequisite {name:?} {BEHIND}"));
        }
    }
    Ok(gate)
}

const BEHIND: &str = "has yet to run again";

fn success(stack: &Object) -> Result<LastUpdate, &'static str> {
    let last = Option::<LastUpdate>::deserialize(&stack["status"]["lastUpdate"]);
    let last = last.ok().flatten().ok_or("has not finished a run")?;
    let request = stack.annotation(REQUEST_ANNOTATION).unwrap_or_default();
    if stack.is_terminating() {
        Err("is being deleted")
    } else if Some(last.generation) != stack.generation() || last.reconcile_request != request {
        Err(BEHIND)
    } else if last.succeeded() {
        Ok(last)
    } else {
        Err("has failed")
    }
}

/// The names of a Stack's prerequisites.
pub fn names(stack: &Object) -> impl Iterator<Item = &str> {
    let listed = stack["spec"]["prerequisites"].as_array().into_iter().flatten();
    listed.filter_map(|prerequisite| prerequisite["name"].as_str())
}

/// The shortest way from `stack` back to itself through Stacks that have not succeeded, each of
/// which therefore waits for the next.
pub fn cycle(stack: &Object, find: impl Fn(&str) -> Option<Object>) -> Option<Vec<String>> {
    let mut seen = BTreeSet::new();
    let mut paths = VecDeque::from([(vec![stack.name().to_owned()], stack.clone())]);
    while let Some((path, end)) = paths.pop_front() {
        for name in names(&end) {
            let Some(next) = find(name).filter(|next| success(next).is_err()) else { continue };
            let path = [path.as_slice(), &[name.to_owned()]].concat();
            if name == stack.name() {
                return Some(path);
            }
            if seen.insert(name.to_owned()) {
                paths.push_back((path, next));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stack(name: &str, needs: &[&str], last: &Value) -> (String, Object) {
        let needs: Vec<_> = needs.iter().map(|name| json!({"name": name})).collect();
        let stack = json!({
            "metadata": {"name": name, "generation": 1},
            "spec": {"prerequisites": needs},
            "status": {"lastUpdate": last},
        });
        (name.to_owned(), Object::new(stack))
    }

    fn ran(generation: i64, state: &str) -> Value {
        let time = "2030-01-01T00:00:00Z";
        json!({"name": "u1", "generation": generation, "state": state, "lastResyncTime": time})
    }

    fn judge(last: &Value, within: &str, aged: &[&str]) -> Result<Gate, String> {
        let wanted = json!([{"name": "db", "requirement": {"succeededWithinDuration": within}}]);
        let wanted: Vec<Prerequisite> = serde_json::from_value(wanted).unwrap();
        let aged = aged.iter().map(|name| (*name).to_owned()).collect();
        let now = "2030-01-01T00:10:00Z".parse().unwrap();
        gate(&wanted, &[stack("db", &[], last)].into(), &aged, now)
    }

    #[test]
    fn only_a_success_of_the_present_generation_counts() {
        let unmet = |last| judge(&last, "1h", &[]).unwrap().unmet.join("");
        assert_eq!(unmet(ran(1, "succeeded")), "");
        assert_eq!(unmet(ran(1, "failed")), r#"prerequisite "db" has failed"#);
        assert_eq!(unmet(ran(0, "succeeded")), r#"prerequisite "db" has yet to run again"#);
        assert_eq!(unmet(Value::Null), r#"prerequisite "db" has not finished a run"#);
        assert!(judge(&Value::Null, "soon", &[]).unwrap_err().contains("succeededWithinDuration"));
    }

    #[test]
    fn an_old_success_is_asked_to_run_again_once() {
        let first = judge(&ran(1, "succeeded"), "5m", &[]).unwrap();
        assert_eq!(first.requests, [("db".to_owned(), "after-u1".to_owned())]);
        assert!(first.aged.contains("db") && !first.unmet.is_empty());
        let second = judge(&ran(1, "succeeded"), "0s", &["db"]).unwrap();
        assert!(second.requests.is_empty() && second.unmet.is_empty());
    }

    #[test]
    fn a_cycle_is_reported_by_its_members_while_they_wait_for_each_other() {
        let mut all: BTreeMap<_, _> = [("a", "b"), ("b", "c"), ("c", "a"), ("outside", "a")]
            .map(|(name, needs)| stack(name, &[needs], &Value::Null))
            .into();
        let of = |all: &BTreeMap<String, Object>, name| cycle(&all[name], |n| all.get(n).cloned());
        assert_eq!(of(&all, "a").unwrap(), ["a", "b", "c", "a"]);
        assert_eq!(of(&all, "outside"), None);
        all.extend([stack("c", &["a"], &ran(1, "succeeded"))]);
        assert_eq!(of(&all, "a"), None);
    }
}
