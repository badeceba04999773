//! Whether the Stacks that a Stack depends on let it run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use operator_shell::flags::duration;
use reconcile_core::{
    apply,
    driver::{Error, Stop},
    object::{Key, Object},
    status::Truth,
};
use serde_json::{Value, json};

use super::{
    conditions::{RECHECK, Reason, invalid},
    due::PREREQUISITE,
    scope::Scope,
};
use crate::{
    api::{
        CurrentUpdate, LastUpdate, Prerequisite, Purpose, StackSpec, StackStatus,
        names::{PREREQUISITE_MANAGER, REQUEST_ANNOTATION},
        request_of,
    },
    clock::{self, until},
};

/// The prerequisites that exist, by name.
pub type Found = BTreeMap<String, Object>;

/// The due run, and the prerequisites whose age has been judged for it.
pub type Judged = (Option<CurrentUpdate>, BTreeSet<String>);

pub async fn find(cx: Scope<'_>) -> Result<Found, Error> {
    let mut found = Found::new();
    for Prerequisite { name, .. } in &cx.stack.spec.prerequisites {
        let key = cx.stack.sibling(name);
        let mut other = cx.other_stack(&key);
        if other.is_none() {
            if cx.shared.is_sharded {
                cx.pass.requeue_after(RECHECK);
            }
            other = cx.shared.stacks.live(&key).await?;
        }
        found.extend(other.map(|other| (name.clone(), other)));
    }
    Ok(found)
}

/// The source's newest revision, and the prerequisites that need no run to be at it.
pub type Newest<'a> = (&'a str, &'a BTreeSet<String>);

/// Stops until the prerequisites let `run` start, and asks those that are behind to run.
pub async fn wait(
    cx: Scope<'_>,
    found: &Found,
    run: &CurrentUpdate,
    newest: Newest<'_>,
    (judged_for, aged): &mut Judged,
) -> Result<(), Stop<Reason>> {
    // A prerequisite that is asked to run may change its outputs, and must not be asked again.
    let due = CurrentUpdate { fingerprint: None, changed_inputs: Vec::new(), ..run.clone() };
    if judged_for.as_ref() != Some(&due) {
        *judged_for = Some(due);
        let just_ran = |input: &String| input.strip_prefix(PREREQUISITE).map(str::to_owned);
        *aged = run.changed_inputs.iter().map(just_ran).collect::<Option<_>>().unwrap_or_default();
    }
    let (stack, stacks) = (cx.stack, cx.shared.stacks.cache.objects());
    let gate = gate((stack, newest), &stack.spec.prerequisites, found, aged, clock::now());
    let gate = gate.map_err(invalid)?;
    for (name, request) in gate.requests {
        let annotation = json!({"metadata": {"annotations": {REQUEST_ANNOTATION: request}}});
        apply::amend(&stacks, &found[&name], PREREQUISITE_MANAGER, annotation).await?;
    }
    *aged = gate.aged;
    if gate.unmet.is_empty() {
        return Ok(());
    }
    Err(match cycle(stack, |name| cx.other_stack(&stack.sibling(name))) {
        Some(cycle) => invalid(format!("prerequisites form a cycle: {}", cycle.join(" -> "))),
        None => Stop::Waiting(Reason::PrerequisiteNotSatisfied, gate.unmet.join("; ")),
    })
}

/// What the prerequisites say.
#[derive(Debug, Default, PartialEq, Eq)]
struct Gate {
    /// Why the run must wait. Empty if it need not.
    unmet: Vec<String>,
    /// Prerequisites whose success is too old or of an older commit, each with the reconciliation request to give it.
    requests: Vec<(String, String)>,
    /// Prerequisites that were recent enough, or have been asked to run.
    aged: BTreeSet<String>,
}

/// Judges `wanted` against the Stacks that were `found`, for a run of `stack` at `revision`.
///
/// Age is judged once per run, so it is skipped for those in `aged`. Otherwise a workspace that takes
/// longer to start than a success stays fresh would have its prerequisite rerun without end.
///
/// # Errors
/// If a duration cannot be read.
fn gate(
    (stack, (revision, unaffected)): (&Object, Newest<'_>),
    wanted: &[Prerequisite],
    found: &Found,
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
        let behind = follows_same(stack, &found[name])
            && last.last_attempted_commit != revision
            && !unaffected.contains(name);
        if behind && spec_of(stack).branch.is_empty() {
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
    let StackStatus { last_update, current_update, .. } = stack.status().unwrap_or_default();
    let (last, request) = (last_update.ok_or("has not finished a run")?, request_of(stack));
    if stack.is_terminating() {
        Err("is being deleted")
    } else if spec_of(stack).suspend {
        Err("is suspended")
    } else if Some(last.generation) != stack.generation() || last.reconcile_request != request {
        Err(BEHIND)
    } else if !last.succeeded() {
        Err("has failed")
    } else if current_update.is_some_and(|run| run.purpose == Purpose::Sync) {
        Err("is running")
    } else if stack.find_condition("Ready").is_some_and(|ready| ready.status == Truth::False) {
        Err("is not ready")
    } else {
        Ok(last)
    }
}

/// What changes when a Stack's outputs do. Those that its status does not show get a new Secret.
pub fn outputs(stack: &Object) -> Option<Value> {
    let status: StackStatus = stack.status().ok()?;
    // Without a fingerprint it has yet to be taken over, and to name its Secret.
    let last = status.last_update.filter(|last| last.fingerprint.is_some())?;
    let hides =
        status.outputs.values().any(|it| it == "[secret]") || !status.outputs_omitted.is_empty();
    let shown = Some(status.outputs).filter(|outputs| !outputs.is_empty());
    (!stack.is_terminating() && last.succeeded())
        .then(|| json!([status.outputs_secret.filter(|_| hides), shown]))
}

/// The spec of any Stack. One that does not fit its CRD never runs, and so asks for nothing.
pub fn spec_of(stack: &Object) -> StackSpec {
    stack.spec().unwrap_or_default()
}

/// What a Stack gets its revisions from.
pub fn source_of(stack: &Object, spec: &StackSpec) -> Value {
    if !spec.project_repo.is_empty() {
        json!([spec.project_repo, spec.branch, spec.commit])
    } else if let Some(named) = spec.flux_source.as_ref().map(|flux| &flux.source_ref) {
        json!([stack.namespace(), named.api_version, named.kind, named.name])
    } else {
        json!(spec.program_ref.as_ref().map(|named| (stack.namespace(), &named.name)))
    }
}

/// Whether `prerequisite` comes to each revision that `stack` does.
pub fn follows_same(stack: &Object, prerequisite: &Object) -> bool {
    let spec = spec_of(prerequisite);
    (spec.resync_frequency_seconds >= 0 || spec.branch.is_empty())
        && source_of(stack, &spec_of(stack)) == source_of(prerequisite, &spec)
}

/// The index term of the Stacks that name `prerequisite`.
pub fn needed(prerequisite: &Key) -> String {
    format!("needs {prerequisite}")
}

/// The shortest way from `stack` back to itself through Stacks that have not succeeded, each of
/// which therefore waits for the next.
fn cycle(stack: &Object, find: impl Fn(&str) -> Option<Object>) -> Option<Vec<String>> {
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
        for Prerequisite { name, .. } in &spec_of(&end).prerequisites {
            let Some(next) = find(name) else { continue };
            let path = [path.as_slice(), std::slice::from_ref(name)].concat();
            if name == goal {
                return Some(path);
            }
            if seen.insert(name.clone()) {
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
        gate((&own, ("", &BTreeSet::new())), &wanted, &[stack("db", &[], last)].into(), &aged, now)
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
            let gate = gate(
                (&own, ("new", &BTreeSet::new())),
                &wanted,
                &found.into(),
                &BTreeSet::new(),
                now,
            )
            .unwrap();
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
