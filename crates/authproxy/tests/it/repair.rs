//! Pods that missed injection. Without a kubelet, the tests report the failures themselves.

use reconcile_testkit::{Mark, Port, Scope, eventually};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{Rig, Shared},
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
    let deletions = ns.settled_writes().await.resource("pods");
    assert_eq!(
        deletions.iter().map(|deletion| &*deletion.name).collect::<Vec<_>>(),
        [name(&failing)]
    );
    assert!(!has_proxy(&ns.get("v1", "Pod", name(&healthy)).await));
    assert!(events(&ns, "PodDeleted").await[0].contains(name(&failing)));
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

    service.lead_to(&[&port]);
    eventually("a pod with the proxy", || async {
        dry_run(&ns, &pod("proof")).await.ok().filter(has_proxy).ok_or("none yet")
    })
    .await;
    ns.create(pod("proof")).await;
    wait_for_pods(&ns, 2, has_proxy).await;
}
