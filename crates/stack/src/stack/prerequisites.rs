//! Whether the Stacks that a Stack depends on let it run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use operator_shell::flags::duration;
use reconcile_core::object::{Key, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{LastUpdate, Prerequisite, names::REQUEST_ANNOTATION},
    clock::until,
};

/// What the prerequisites say.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Gate {
    /// Why the run must wait. Empty if it need not.
    pub unmet: Vec<String>,
    /// Prerequisites whose success is too old or of an older commit, each with the reconciliation request to give it.
    pub requests: Vec<(String, String)>,
    /// Prerequisites that were recent enough, or have been asked to run.
    pub aged: BTreeSet<String>,
}

/// Judges `wanted` against the Stacks that were `found`, for a run of `stack` at `revision`.
///
/// Age is judged once per run, so it is skipped for those in `aged`. Otherwise a workspace that takes
/// longer to start than a success stays fresh would have its prerequisite rerun without end.
///
/// # Errors
/// If a duration cannot be read.
pub fn gate(
    (stack, revision): (&Object, &str),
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
        let behind = follows_same(stack, &found[name]) && last.last_attempted_commit != revision;
        if behind && stack["spec"]["branch"].as_str().is_none_or(str::is_empty) {
            // It watches the same source, so it is about to run.
            gate.unmet.push(format!("prerequisite {name:?} {BEHIND}"));
        } else if gate.aged.insert(name.clone()) && (too_old || behind) {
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
    } else if !last.succeeded() {
        Err("has failed")
    } else if stack["status"]["currentUpdate"]["purpose"] == "Sync" {
        Err("is running")
    } else if stack.condition("Ready")["status"] == "False" {
        Err("is not ready")
    } else {
        Ok(last)
    }
}

/// What changes when a Stack's outputs do. Those that its status does not show get a new Secret.
pub fn outputs(stack: &Object) -> Option<Value> {
    let (status, last) = (&stack["status"], &stack["status"]["lastUpdate"]);
    // Without a fingerprint it has yet to be taken over, and to name its Secret.
    let known =
        !stack.is_terminating() && last["state"] == "succeeded" && last["fingerprint"].is_string();
    let mut shown = status["outputs"].as_object().into_iter().flatten();
    let hides = shown.any(|(_, value)| value == "[secret]") || status["outputsOmitted"].is_array();
    known.then(|| json!([hides.then_some(&status["outputsSecret"]), status["outputs"]]))
}

/// What a Stack gets its revisions from.
pub fn source_of(stack: &Object) -> Value {
    let spec = &stack["spec"];
    if spec["projectRepo"].as_str().is_some_and(|url| !url.is_empty()) {
        return json!([spec["projectRepo"], spec["branch"], spec["commit"]]);
    }
    let named = spec["fluxSource"].get("sourceRef").or(spec.get("programRef"));
    named.map(|named| json!([stack.namespace(), named])).unwrap_or_default()
}

/// Whether `prerequisite` comes to each revision that `stack` does.
pub fn follows_same(stack: &Object, prerequisite: &Object) -> bool {
    let spec = &prerequisite["spec"];
    let polls = spec["resyncFrequencySeconds"].as_i64().is_none_or(|seconds| seconds >= 0);
    (polls || spec["branch"].is_null()) && source_of(stack) == source_of(prerequisite)
}

/// The index term of the Stacks that name `prerequisite`.
pub fn needed(prerequisite: &Key) -> String {
    format!("needs {prerequisite}")
}

/// The names of a Stack's prerequisites.
pub fn names(stack: &Object) -> impl Iterator<Item = &str> {
    let listed = stack["spec"]["prerequisites"].as_array().into_iter().flatten();
    listed.filter_map(|prerequisite| prerequisite["name"].as_str())
}

/// The shortest way from `stack` back to itself through Stacks that have not succeeded, each of
/// which therefore waits for the next.
pub fn cycle(stack: &Object, find: impl Fn(&str) -> Option<Object>) -> Option<Vec<String>> {
    path(stack, stack.name(), |name| find(name).filter(|next| success(next).is_err()))
}

/// The shortest chain of prerequisites from `stack` to `goal`.
pub fn path(
    stack: &Object,
    goal: &str,
    find: impl Fn(&str) -> Option<Object>,
) -> Option<Vec<String>> {
    let mut seen = BTreeSet::new();
    let mut paths = VecDeque::from([(vec![stack.name().to_owned()], stack.clone())]);
    while let Some((path, end)) = paths.pop_front() {
        for name in names(&end) {
            let Some(next) = find(name) else { continue };
            let path = [path.as_slice(), &[name.to_owned()]].concat();
            if name == goal {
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
        let own = stack("app", &["db"], &Value::Null).1;
        gate((&own, ""), &wanted, &[stack("db", &[], last)].into(), &aged, now)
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
    fn neither_a_take_over_nor_a_new_secret_for_plain_outputs_is_a_change() {
        let of = |fingerprint: Option<&str>, secret: Option<&str>, value: &str| {
            let last = json!({"state": "succeeded", "fingerprint": fingerprint});
            let status =
                json!({"lastUpdate": last, "outputsSecret": secret, "outputs": {"a": value}});
            outputs(&Object::new(json!({"status": status})))
        };
        assert_eq!(of(None, None, "[secret]"), None);
        let ours = |secret, value| of(Some("f"), Some(secret), value).unwrap();
        assert_eq!(ours("old", "1"), ours("new", "1"));
        assert_ne!(ours("old", "1"), ours("old", "2"));
        assert_ne!(ours("old", "[secret]"), ours("new", "[secret]"));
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

    #[test]
    fn one_that_is_running_due_or_behind_on_the_same_source_is_waited_for() {
        let judge = |own: &Value, spec: &Value, mut status: Value| {
            status["lastUpdate"] = ran(1, "succeeded");
            status["lastUpdate"]["lastAttemptedCommit"] = "old".into();
            let db = json!({"metadata": {"generation": 1}, "spec": spec, "status": status});
            let wanted = [Prerequisite { name: "db".into(), requirement: None }];
            let (own, found) =
                (Object::new(json!({"spec": own})), [("db".into(), Object::new(db))]);
            let now = Timestamp::UNIX_EPOCH;
            let gate = gate((&own, "new"), &wanted, &found.into(), &BTreeSet::new(), now).unwrap();
            (gate.unmet.len(), gate.requests.len())
        };
        let git = json!({"projectRepo": "u", "branch": "main"});
        let program = json!({"programRef": {"name": "p"}});
        let run = |purpose| json!({"currentUpdate": {"purpose": purpose}});
        assert_eq!(judge(&git, &program, run("DriftCheck")), (0, 0));
        assert_eq!(judge(&git, &program, run("Sync")), (1, 0));
        let due = json!({"conditions": [{"type": "Ready", "status": "False"}]});
        assert_eq!(judge(&git, &program, due), (1, 0));
        assert_eq!(judge(&program, &program, json!({})), (1, 0));
        assert_eq!(judge(&git, &git, json!({})), (1, 1), "its next poll may be far off");
        let frozen = json!({"projectRepo": "u", "branch": "main", "resyncFrequencySeconds": -1});
        assert_eq!(judge(&git, &frozen, json!({})), (0, 0));
    }
}
