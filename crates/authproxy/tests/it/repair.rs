//! Pods that missed injection. Without a kubelet, the tests report the failures themselves.

use reconcile_testkit::{Mark, Port, Scope, eventually};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{Rig, Shared, on_both_kinds},
    service::Service,
};

pub async fn fail(ns: &Scope, pod: &Value, phase: &str) {
    let container = json!({
        "name": "app", "image": "app", "imageID": "", "ready": false, "restartCount": 1,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    });
    ns.patch_status(
        "v1",
        "Pod",
        name(pod),
        json!({"phase": phase, "containerStatuses": [container]}),
    )
    .await;
}

#[tokio::test]
async fn only_a_failing_pod_that_will_be_replaced_is_deleted() {
    let ns = Shared::namespace("repair").await;
    ns.create(merged(workload("ReplicaSet", "app"), &json!({"spec": {"replicas": 2}}))).await;
    let [failing, healthy] = <[Value; 2]>::try_from(wait_for_pods(&ns, 2, |_| true).await).unwrap();
    let owner = ns
        .create(merged(job("owner"), &json!({"spec": {"managedBy": "example.com/nobody"}})))
        .await;
    let (bare, finished) =
        (ns.create(pod("bare")).await, ns.create(owned_by(pod("finished"), &owner)).await);
    for (pod, phase) in [(&failing, "Running"), (&bare, "Running"), (&finished, "Failed")] {
        fail(&ns, pod, phase).await;
    }

    ns.create(proxy_for_every("Pod")).await;
    wait_for_status(&ns, |status| status["currentPods"] == 1 && status["repairs"].is_null()).await;
    let deletions = ns.settled_writes().await.resource("pods").verb("delete");
    assert_eq!(
        deletions.iter().map(|deletion| &*deletion.name).collect::<Vec<_>>(),
        [name(&failing)]
    );
    assert!(!has_proxy(&ns.get("v1", "Pod", name(&healthy)).await));
    assert!(events(&ns, "PodDeleted").await[0].contains(name(&failing)));
}

#[tokio::test]
async fn an_older_pod_stays_if_it_is_a_jobs_or_nothing_may_roll() {
    let rows = [
        (job("app"), "Workload"),
        (rolling("Deployment"), "None"),
        (rolling("StatefulSet"), "None"),
    ];
    futures::future::join_all(rows.map(async |(workload, strategy)| {
        let ns = Shared::namespace("older").await;
        ns.create(workload.clone()).await;
        fail(&ns, &wait_for_pods(&ns, 1, |_| true).await[0], "Running").await;
        let settings = json!({"authProxyContainer": {"rolloutStrategy": strategy}});
        ns.create(proxy_for(text(&workload["kind"]), &settings)).await;
        let db = wait_for_status(&ns, |status| status["pods"] == 1).await;
        assert!(db["status"]["repairs"].is_null(), "{db}");
        ns.settled_writes().await.resource("pods").assert_quiet();
    }))
    .await;
}

#[tokio::test]
async fn a_proxy_that_is_down_is_reported_and_only_a_stale_socket_replaces_its_pod() {
    on_both_kinds("socket", async |ns, kind| {
        let instances = json!([{"connectionString": "p:r:i", "unixSocketPath": "/a/b"}]);
        ns.create(proxy_for(kind, &json!({"instances": instances}))).await;
        ns.create(rolling(kind)).await;
        let pods = wait_for_pods(ns, 1, has_proxy).await;
        let end_with = async |message: &str| {
            let status = |name: &Value, state: Value| {
                json!({"name": name, "image": "a", "imageID": "", "containerID": "a://1", "ready": false, "restartCount": 1, "state": state})
            };
            let ended = json!({"terminated": {"exitCode": 1, "message": message}});
            let status = json!({
                "initContainerStatuses": [status(&sidecar(&pods[0])["name"], ended)],
                "containerStatuses": [status(&json!("app"), json!({"running": {}}))],
            });
            ns.patch_status("v1", "Pod", name(&pods[0]), status).await;
        };
        end_with("could not find default credentials").await;
        assert!(wait_for_reason(ns, "db", "ProxyFailing").await.contains(name(&pods[0])));
        assert!(ns.get(API, KIND, "db").await["status"]["repairs"].is_null());

        end_with("listen unix /a/b: bind: address already in use").await;
        wait_for_pods(ns, 1, |pod| pod["metadata"]["uid"] != uids(&pods)[0]).await;
        wait_for_reason(ns, "db", "FinishedReconcile").await;
    })
    .await;
}

#[tokio::test]
async fn nothing_is_rolled_or_deleted_where_nothing_is_injected() {
    let shared = Shared::namespace("unused").await;
    let ns = shared.within("kube-system");
    ns.create(deployment("app")).await;
    let pods = wait_for_pods(&ns, 1, |_| true).await;
    fail(&ns, &pods[0], "Running").await;
    ns.create(proxy("db", &json!({}))).await;

    wait_for_reason(&ns, "db", "NamespaceExcluded").await;
    assert!(
        wait_for_status(&ns, |status| status["pods"] == 1).await["status"]["repairs"].is_null()
    );
    assert_eq!(ns.get("apps/v1", "Deployment", "app").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn with_the_webhook_unreachable_the_budget_ends_the_deleting_also_across_a_restart() {
    let (rig, port) = (Rig::new().await, Port::reserve());
    let service = Service::listen(&rig.port).await;
    service.lead_to(&[&port]);
    let mut controller = rig
        .start(&[&format!("--webhook-bind-address={}", port.address()), "--repair-budget=2"])
        .await;
    let ns = rig.namespace("budget").await;
    ns.create(proxy_for_every("Pod")).await;
    wait_for_status(&ns, |_| true).await;
    let held = rig.namespace("held").await;
    held.create(proxy("db", &json!({}))).await;

    service.lead_to(&[]);
    controller.restart();
    controller.wait_until_ready().await;
    ns.create(workload("ReplicaSet", "app")).await;
    let mut last = String::new();
    for _ in 0..3 {
        let pod = wait_for_pods(&ns, 1, |pod| name(pod) != last && !has_proxy(pod)).await.remove(0);
        fail(&ns, &pod, "Running").await;
        last = name(&pod).to_owned();
    }
    wait_for_reason(&ns, "db", "RepairBudgetSpent").await;
    controller.restart();
    controller.wait_until_ready().await;
    rig.audit().settle(&rig.user).await;
    assert_eq!(
        rig.audit().since(Mark::START).await.by(&rig.user).resource("pods").verb("delete").len(),
        2
    );

    held.create(deployment("app")).await;
    wait_for_reason(&held, "db", "WebhookUnavailable").await;
    assert_eq!(template_stamp(&held.get("apps/v1", "Deployment", "app").await), "");

    service.lead_to(&[&port]);
    eventually("a pod with the proxy", || async {
        dry_run(&ns, &pod("proof")).await.ok().filter(has_proxy).ok_or("none yet")
    })
    .await;
    ns.create(pod("proof")).await;
    wait_for_pods(&ns, 2, has_proxy).await;
    wait_for_current_pods(&held, 1).await;
}

#[tokio::test]
async fn a_stateful_set_that_waits_on_a_pod_without_its_database_moves_on() {
    let ns = Shared::namespace("ordered").await;
    ns.create(workload("StatefulSet", "app")).await;
    wait_for_pods(&ns, 1, |_| true).await;
    let start = "2026-01-01T00:00:00Z";
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": start});
    let status = json!({"phase": "Running", "startTime": start, "conditions": [unready]});
    ns.patch_status("v1", "Pod", "app-0", status).await;

    ns.create(proxy_for("StatefulSet", &json!({}))).await;
    wait_for_current_pods(&ns, 1).await;
    assert_eq!(events(&ns, "PodDeleted").await.len(), 1);
}
