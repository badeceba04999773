//! Decisions and reports, without a cluster.

use std::sync::Arc;

use reconcile_core::{driver::Reason as _, object::Object, status::Conditions};
use serde_json::{Value, json};

use super::{
    decide::{Plan, Policy, State, decide, teardown},
    observe::{Observed, Workload},
    report::{self, Finding, Reason},
    status,
};
use crate::{api::DEFAULT_PROXY_IMAGE, inject::Refusal, kind::Kind, member::Member, proxy::Proxy};

const STAMP: &str = "cloudsql.cloud.google.com/db";
const MARK: &str = "fixpoint.dev/csql-db";
const POLICY: Policy = Policy { requested_image: None, repair_budget: 2 };

fn proxy() -> Proxy {
    Proxy { generation: 2, recorded_image: Some("img".into()), ..Proxy::example("db", &json!({})) }
}

fn manual() -> Proxy {
    Proxy::example("db", &json!({"authProxyContainer": {"rolloutStrategy": "None"}}))
}

fn member(kind: &Kind, mut object: Value, changes: &Value) -> Arc<Member> {
    json_patch::merge(&mut object, changes);
    Arc::new(Member::summarise(kind, &Object::new(object)))
}

/// A pod of ReplicaSet `rs`, which has the proxy if it has a stamp.
fn pod(name: &str, stamp: Option<&str>, changes: &Value) -> Arc<Member> {
    let pod = json!({
        "metadata": {
            "name": name, "uid": name, "creationTimestamp": "2026-01-01T00:00:00Z",
            "annotations": {"cloudsql.cloud.google.com/db": stamp},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "rs", "uid": "rs", "controller": true}],
        },
        "spec": {"containers": [{"name": stamp.map_or("app", |_| "csql-ns-db"), "image": "img", "args": ["p:r:i?port=1"]}]},
    });
    member(&Kind::Pod, pod, changes)
}

fn workload(kind: &Kind, stamp: Option<&str>, pods: &[Option<&str>], changes: &Value) -> Workload {
    let template = json!({"metadata": {"annotations": {"cloudsql.cloud.google.com/db": stamp}}, "spec": {"containers": []}});
    let object = json!({"metadata": {"name": "app"}, "spec": {"template": template}});
    let pods = pods.iter().enumerate().map(|(at, stamp)| pod(&at.to_string(), *stamp, &json!({})));
    Workload { member: member(kind, object, changes), pods: pods.collect(), refusal: None }
}

fn deployment(stamp: Option<&str>, pods: &[Option<&str>]) -> Observed {
    observed(workload(&Kind::Deployment, stamp, pods, &json!({})))
}

fn observed(workload: Workload) -> Observed {
    Observed { workloads: vec![workload], ..Observed::default() }
}

fn plan(observed: &Observed) -> Plan<'_> {
    decide(&proxy(), observed, &POLICY)
}

fn state(observed: &Observed) -> State {
    plan(observed).workloads[0].state.clone()
}

fn failing(name: &str) -> Arc<Member> {
    let ended = json!({"state": {"terminated": {"reason": "Error"}}});
    pod(name, None, &json!({"status": {"containerStatuses": [ended]}}))
}

fn with_pods(pods: Vec<Arc<Member>>) -> Observed {
    observed(Workload { pods, ..workload(&Kind::Deployment, Some("2,img"), &[], &json!({})) })
}

#[test]
fn a_template_is_stamped_only_if_it_or_its_pods_are_behind() {
    let (old, new) = (Some("1,img"), Some("2,img"));
    for (template, pods, expected) in [
        (new, vec![new], State::UpToDate),
        (None, vec![new], State::UpToDate),
        (None, vec![], State::UpToDate),
        (None, vec![new, None], State::NeedsRollout),
        (None, vec![old], State::NeedsRollout),
        (old, vec![], State::NeedsRollout),
        (old, vec![new], State::UpToDate),
        (Some("2-deleted-2026-01-01T00:00:00Z,img"), vec![new], State::NeedsRollout),
        (Some("2-deleted-2026-01-01T00:00:00Z,img"), vec![], State::NeedsRollout),
        (new, vec![old, new], State::Rolling),
        (Some("2,other"), vec![Some("2,other")], State::Waiting),
    ] {
        assert_eq!(state(&deployment(template, &pods)), expected, "{template:?} {pods:?}");
    }
}

#[test]
fn what_cannot_or_must_not_roll_waits() {
    let controlled = json!({"metadata": {"ownerReferences": [{"controller": true}]}});
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    for (kind, stamp, changes) in [
        (Kind::Job, None, json!({})),
        (Kind::ReplicaSet, None, controlled),
        (Kind::StatefulSet, Some("2,img"), on_delete),
    ] {
        let observed = observed(workload(&kind, stamp, &[None], &changes));
        assert_eq!(state(&observed), State::Waiting, "{kind}");
    }
    assert_eq!(
        decide(&manual(), &deployment(None, &[None]), &POLICY).workloads[0].state,
        State::Waiting
    );
}

#[test]
fn a_workload_whose_pods_would_be_refused_is_not_rolled() {
    let mut observed = deployment(Some("1,img"), &[]);
    observed.workloads[0].refusal = Some(Arc::new(Refusal::Conflicts(Vec::new())));
    assert_eq!(state(&observed), State::Refused);
}

#[test]
fn the_running_image_is_kept_until_an_upgrade_is_asked_for() {
    let new = Proxy { recorded_image: None, ..proxy() };
    let image = |observed: &Observed| decide(&new, observed, &POLICY).default_image.unwrap();
    assert_eq!(image(&deployment(Some("1,template"), &[Some("1,pod")])), "template");
    assert_eq!(image(&deployment(None, &[Some("1,a"), Some("1,a"), Some("1,b")])), "a");
    assert_eq!(image(&deployment(Some("3-deleted-x,gone"), &[])), DEFAULT_PROXY_IMAGE);

    let (running, upgrade) =
        (deployment(Some("2,img"), &[]), Policy { requested_image: Some("next".into()), ..POLICY });
    let plan = decide(&proxy(), &running, &upgrade);
    assert_eq!(plan.workloads[0].state, State::NeedsRollout);
    assert_eq!(plan.workloads[0].annotations.as_deref(), Some(&json!({STAMP: "2,next"})));
    assert!(!plan.may_roll, "not before every replica can know the image");
    let recorded = Proxy { recorded_image: Some("next".into()), ..proxy() };
    assert!(decide(&recorded, &running, &upgrade).may_roll);
}

#[test]
fn a_restamped_pod_is_judged_by_its_container() {
    let selecting = |connection| {
        let spec = json!({"workloadSelector": {"kind": "Pod"}, "instances": [{"connectionString": connection, "port": 1}]});
        Proxy { recorded_image: Some("img".into()), ..Proxy::example("db", &spec) }
    };
    let restamped = pod("app", Some("1,img"), &json!({}));
    let observed =
        observed(Workload { member: Arc::clone(&restamped), pods: vec![restamped], refusal: None });
    assert_eq!(decide(&selecting("p:r:i"), &observed, &POLICY).current_pods, 1);
    assert_eq!(decide(&selecting("p:r:other"), &observed, &POLICY).current_pods, 0);
}

#[test]
fn deletion_stamps_what_may_have_the_proxy_once() {
    let deleted = Proxy { generation: 3, deleted: Some("T".into()), ..proxy() };
    for (template, pods, stamped) in [
        (Some("2,img"), vec![None], true),
        (None, vec![Some("2,img")], true),
        (None, vec![None], false),
        (Some("3-deleted-T,other"), vec![Some("2,img")], false),
        (Some("9-deleted-earlier,img"), vec![Some("2,img")], true),
    ] {
        let observed = deployment(template, &pods);
        let (workloads, stamp) = teardown(&deleted, &observed);
        assert_eq!(
            (!workloads.is_empty(), stamp),
            (stamped, json!({STAMP: "3-deleted-T,img"})),
            "{template:?} {pods:?}"
        );
    }
}

#[test]
fn a_repair_is_recorded_before_it_is_made_and_the_budget_returns_with_a_good_pod() {
    let mut observed = with_pods(vec![failing("a"), failing("b"), failing("c")]);
    let first = plan(&observed).repairs;
    assert_eq!(
        (first.delete.len(), first.over_budget, &first.ledger[0].pods),
        (0, 1, &vec!["a".to_owned(), "b".to_owned()])
    );
    observed.repairs = first.ledger;
    assert_eq!(plan(&observed).repairs.delete.len(), 2);

    observed.workloads[0].pods =
        vec![failing("c"), failing("d"), pod("old", Some("2,img"), &json!({}))];
    let spent = plan(&observed).repairs;
    assert_eq!((spent.delete.len(), spent.over_budget, &spent.ledger), (0, 2, &observed.repairs));

    let newer = json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:01Z"}});
    observed.workloads[0].pods.push(pod("new", Some("2,img"), &newer));
    assert_eq!(plan(&observed).repairs.ledger[0].pods, ["c", "d"]);
}

#[test]
fn only_failing_replaceable_injectable_pods_without_the_proxy_are_repaired() {
    let repaired = |observed: &Observed| !plan(observed).repairs.ledger.is_empty();
    let looping = json!([{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let in_init = json!({"status": {"initContainerStatuses": looping}});
    let bare =
        json!({"metadata": {"ownerReferences": null}, "status": {"containerStatuses": looping}});
    assert!(repaired(&with_pods(vec![pod("a", None, &in_init)])));
    assert!(!repaired(&with_pods(vec![
        pod("a", None, &json!({})),
        pod("b", Some("1,img"), &in_init),
        pod("c", None, &bare)
    ])));
    assert!(!repaired(&Observed {
        blocker: Some(Finding::new(Reason::NamespaceExcluded, "")),
        ..with_pods(vec![failing("a")])
    }));
    assert!(!pod("a", None, &json!({"status": {"phase": "Failed"}})).live);
}

fn with_digest(stamp: &str, digest: &str) -> Arc<Member> {
    let annotations = json!({"fixpoint.dev/proxies": format!("v1:csql-ns-db={digest}")});
    pod("a", Some(stamp), &json!({"metadata": {"annotations": annotations}}))
}

fn older() -> Value {
    json!({"metadata": {"creationTimestamp": "2024-01-01T00:00:00Z"}})
}

#[test]
fn a_pod_with_the_right_stamp_and_the_wrong_proxy_is_rolled_once_by_a_mark() {
    let mut unproven = older();
    unproven["spec"] =
        json!({"containers": [{"name": "csql-ns-db", "image": "img", "args": ["p:r:old?port=1"]}]});
    let mut restored = older();
    restored["metadata"]["annotations"] = json!({STAMP: "2,img"});
    for pod in [
        with_digest("2,img", "other"),
        with_digest("7,img", "other"),
        pod("a", None, &json!({"metadata": {"annotations": {STAMP: "2,img"}}})),
        pod("a", Some("2,img"), &unproven),
        pod("a", None, &restored),
    ] {
        let observed = with_pods(vec![Arc::clone(&pod)]);
        let plan = self::plan(&observed);
        let annotations = json!({STAMP: "2,img", MARK: proxy().mark()});
        assert_eq!(
            (plan.current_pods, plan.workloads[0].annotations.as_deref()),
            (0, Some(&annotations))
        );

        let marked = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        let rolling =
            Workload { pods: vec![pod], ..workload(&Kind::Deployment, None, &[], &marked) };
        assert_eq!(state(&self::observed(rolling)), State::Rolling);
    }
}

#[test]
fn the_same_proxy_under_a_new_object_rolls_nothing() {
    let mut inherited = older();
    let env = json!([{"name": "DB_PORT", "value": "1"}]);
    inherited["spec"] = json!({"containers": [{"name": "csql-ns-db", "image": "img", "args": ["p:r:i?port=1"], "env": env}]});
    let pods = vec![with_digest("7,img", &proxy().digest), pod("b", Some("2,img"), &inherited)];
    assert_eq!(state(&with_pods(pods)), State::UpToDate);
}

#[test]
fn a_workload_that_wants_pods_and_has_none_is_not_ready() {
    let reason = |replicas: u32| {
        let changes = json!({"spec": {"replicas": replicas}});
        ready(&observed(workload(&Kind::StatefulSet, None, &[], &changes))).reason.name()
    };
    assert_eq!([reason(1), reason(0)], ["PodsMissing", "FinishedReconcile"]);
}

#[test]
fn a_rollout_that_stalls_on_refused_pods_gives_the_reason() {
    let failure =
        json!({"type": "ReplicaFailure", "reason": "FailedCreate", "message": "no room to surge"});
    let stalled = json!({"status": {"conditions": [failure]}});
    let observed = observed(workload(&Kind::Deployment, Some("2,img"), &[Some("1,img")], &stalled));
    let ready = ready(&observed);
    assert_eq!(
        (&*ready.reason.name(), &*ready.message),
        ("PodsRefused", "Deployment app: no room to surge")
    );
}

fn ready(observed: &Observed) -> Finding {
    status::findings(observed, &plan(observed)).1
}

#[test]
fn refused_replicas_are_not_ready_also_when_the_rest_are_current() {
    let failure = json!({"type": "ReplicaFailure", "reason": "FailedCreate", "message": "full"});
    for (paused, pods) in [(false, vec![Some("2,img")]), (true, vec![])] {
        let changes = json!({"spec": {"paused": paused}, "status": {"conditions": [failure]}});
        let observed = observed(workload(&Kind::Deployment, Some("2,img"), &pods, &changes));
        assert_eq!(ready(&observed).reason.name(), "PodsRefused");
    }
}

#[test]
fn a_proxy_that_has_started_nowhere_is_not_ready() {
    let mounting = json!({"initContainerStatuses": [{"name": "csql-ns-db", "state": {"waiting": {"reason": "PodInitializing"}}}]});
    let unscheduled = json!({"conditions": [{"type": "PodScheduled", "status": "False"}]});
    for status in [mounting, unscheduled] {
        let waiting = pod("a", Some("2,img"), &json!({"status": status}));
        assert_eq!(ready(&with_pods(vec![Arc::clone(&waiting)])).reason.name(), "ProxyStarting");
        let scaling_up = with_pods(vec![waiting, pod("b", Some("2,img"), &json!({}))]);
        assert_eq!(ready(&scaling_up).reason.name(), "FinishedReconcile");
    }
}

#[test]
fn one_pod_that_missed_injection_is_named_and_rolls_no_other() {
    let missed = pod("a", None, &json!({"metadata": {"annotations": {STAMP: "2,img"}}}));
    let observed = with_pods(vec![missed, pod("b", Some("2,img"), &json!({}))]);
    assert_eq!(state(&observed), State::Rolling);
    assert!(ready(&observed).message.contains("Pod a missed injection: delete it"));
}

#[test]
fn only_an_old_pod_that_was_never_ready_is_taken_out_of_a_stateful_sets_way() {
    let (start, later) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
    let partition = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
    for (spec, stamp, unready_since, deleted) in [
        (json!({}), None, start, true),
        (json!({}), Some("1,img"), start, true),
        (json!({}), Some("2,img"), start, false),
        (json!({}), None, later, false),
        (json!({"podManagementPolicy": "Parallel"}), None, start, false),
        (json!({"updateStrategy": {"type": "OnDelete"}}), None, start, false),
        (partition, None, start, false),
    ] {
        let ready =
            json!({"type": "Ready", "status": "False", "lastTransitionTime": unready_since});
        let status = json!({"status": {"startTime": start, "conditions": [ready]}});
        let set = workload(&Kind::StatefulSet, Some("2,img"), &[], &json!({"spec": spec}));
        let observed = observed(Workload { pods: vec![pod("a", stamp, &status)], ..set });
        let ledger = plan(&observed).repairs.ledger;
        assert_eq!(!ledger.is_empty(), deleted, "{spec} {stamp:?} {unready_since}");
    }
}

#[test]
fn an_older_pod_is_not_repaired_if_it_runs_once_or_nothing_may_roll() {
    for (proxy, restart, is_older, repaired) in [
        (&proxy(), "Always", true, true),
        (&proxy(), "Never", true, false),
        (&proxy(), "OnFailure", true, false),
        (&proxy(), "Never", false, true),
        (&manual(), "Always", true, false),
        (&manual(), "Always", false, true),
    ] {
        let mut changes = if is_older { older() } else { json!({}) };
        changes["spec"] = json!({"restartPolicy": restart});
        changes["status"] =
            json!({"containerStatuses": [{"state": {"terminated": {"reason": "Error"}}}]});
        let observed = with_pods(vec![pod("a", None, &changes)]);
        let ledger = decide(proxy, &observed, &POLICY).repairs.ledger;
        assert_eq!(!ledger.is_empty(), repaired, "{restart} {is_older} {:?}", proxy.spec);
    }
}

#[test]
fn status_is_capped_puts_problems_first_and_repeats_exactly() {
    let named =
        |index: usize| json!({"metadata": {"name": format!("{index:04}{}", "x".repeat(249))}});
    let stamp = |index| Some(if index == 2999 { "1,img" } else { "2,img" });
    let each = |index| workload(&Kind::Deployment, stamp(index), &[], &named(index));
    let observed = Observed { workloads: (0..3000).map(each).collect(), ..Observed::default() };
    let plan = self::plan(&observed);
    let report = |stored: &Value| {
        let object = Object::new(json!({"metadata": {"generation": 2}, "status": stored}));
        let (mut conditions, (up_to_date, ready)) =
            (Conditions::of(&object), status::findings(&observed, &plan));
        report::set_conditions(&mut conditions, &up_to_date, &ready);
        let mut status =
            json!(status::describe(&object, &object.status().unwrap(), &observed, &plan));
        status["conditions"] = json!(conditions.current());
        status::budget().fit(&mut status).unwrap();
        status
    };
    let status = report(&Value::Null);
    assert!(status.to_string().len() <= 32 * 1024);
    assert_eq!(status["workloads"], 3000);
    let entries = status["WorkloadStatus"].as_array().unwrap();
    let listed: Vec<_> = entries.iter().map(|it| &it["name"].as_str().unwrap()[..4]).collect();
    assert_eq!((listed.len(), &listed[..3]), (50, &["2999", "0000", "0001"][..]));
    assert_eq!(
        status["conditions"][0]["message"],
        "Reconciled 3000 matching workloads. 1 workloads need updates"
    );

    let stamped = status["conditions"][0]["lastTransitionTime"].as_str().unwrap();
    let aged: Value =
        serde_json::from_str(&status.to_string().replace(stamped, "2020-01-01T00:00:00Z")).unwrap();
    assert_eq!(report(&aged), aged);
}
