//! The laws. Bounded status is in `churn`, deleting only what is safe in `repair`, and a failed teardown in `rollout`.

use std::time::Duration;

use reconcile_testkit::{Mark, Port, Request, Scope, eventually};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{Rig, Shared},
};

async fn revisions(ns: &Scope) -> usize {
    ns.list("apps/v1", "ReplicaSet").await.len()
}

#[tokio::test]
async fn quiet_also_after_a_restart_yet_drift_is_repaired() {
    let rig = Rig::new().await;
    let mut controller = rig.start(&[]).await;
    let ns = rig.namespace("quiet").await;
    ns.create(proxy("db", &json!({}))).await;
    ns.create(deployment("app")).await;
    let clashing = json!({"workloadSelector": {"name": "other"}, "instances": [{"connectionString": "p:r:i", "port": 1}]});
    create_all(&ns, ["a", "b"].into_iter().map(|name| proxy(name, &clashing))).await;
    wait_for_reason(&ns, "a", "Conflict").await;
    wait_for_reason(&ns, "b", "Conflict").await;
    let settled = wait_for_current_pods(&ns, 1).await;
    assert_eq!(revisions(&ns).await, 1, "a workload that was born with the proxy is not rolled");

    let mark = rig.audit().settle(&rig.user).await;
    controller.restart();
    controller.wait_until_ready().await;
    eventually("a pass over each", || async {
        let passes = controller.metrics().await.sum("controller_runtime_reconcile_total", &[]);
        if passes >= Some(3.0) { Ok(()) } else { Err(format!("{passes:?}")) }
    })
    .await;
    rig.audit().assert_stays_quiet(&rig.user, Duration::from_secs(3)).await;
    rig.audit().assert_quiet(mark, &rig.user).await;

    ns.patch_status(API, KIND, "db", json!({"pods": 9})).await;
    wait_for_status(&ns, |status| *status == settled["status"]).await;

    // A fault of ours blocks no pod, and nobody has to wait for us to remove a finalizer.
    controller.kill();
    ns.create(pod("bystander")).await;
    ns.delete(API, KIND, "a").await;
    ns.patch(API, KIND, "a", json!({"metadata": {"finalizers": null}})).await;
    ns.wait_until_gone(API, KIND, "a").await;
}

#[tokio::test]
async fn what_is_gone_is_forgotten_and_a_namespace_can_always_be_deleted() {
    let ns = Shared::namespace("gone").await;
    create_all(&ns, ["a", "b"].map(deployment).into_iter()).await;
    wait_for_pods(&ns, 2, |_| true).await;
    ns.create(proxy_for_every("Deployment")).await;
    wait_for_current_pods(&ns, 2).await;

    ns.delete("apps/v1", "Deployment", "a").await;
    let db = wait_for_status(&ns, |status| status["workloads"] == 1 && status["pods"] == 1).await;
    assert_eq!(
        items(&db["status"]["WorkloadStatus"])
            .iter()
            .map(|entry| text(&entry["name"]))
            .collect::<Vec<_>>(),
        ["b"]
    );
    ns.delete("v1", "Namespace", ns.name()).await;
    ns.wait_until_gone("v1", "Namespace", ns.name()).await;
}

#[tokio::test]
async fn secrets_are_neither_read_nor_repeated() {
    const SECRET: &str = "correct-horse-battery";
    let ns = Shared::namespace("secrets").await;
    ns.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"json": SECRET}})).await;
    let identity = json!({"authentication": {"credentialsSecret": {"name": "key", "key": "json"}}});
    ns.create(merged(proxy_for_every("Pod"), &json!({"spec": {"authProxyContainer": identity}})))
        .await;
    let mut app = pod("app");
    app["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": SECRET}]);
    let app = ns.create(app).await;
    let db = wait_for_current_pods(&ns, 1).await;

    let events = Value::from(ns.list("v1", "Event").await);
    for place in [
        sidecar(&app).to_string(),
        db.to_string(),
        events.to_string(),
        ns.controller.log(),
        ns.controller.metrics().await.to_string(),
    ] {
        assert!(!place.contains(SECRET), "{place}");
    }
    let reads = ns.cluster.audit().since(Mark::START).await.by(ns.user).resource("secrets");
    assert!(!reads.is_empty() && reads.iter().all(|read| read.namespace == "default"), "{reads}");
}

#[tokio::test]
async fn killed_after_every_write_it_ends_where_an_undisturbed_run_ends() {
    let rig = Rig::new().await;
    let (server, port) = (rig.user("server").await, Port::reserve());
    rig.authorise(&server, |_| ()).await;
    // This replica only serves the webhooks, so that the other's deaths cost no injection.
    let _server = rig.replica(&server, &["--watch-label-selector=nothing"]).await;
    rig.wait_until_called().await;
    let mut controller =
        rig.replica(&rig.user, &[&format!("--webhook-bind-address={}", port.address())]).await;
    let ns = rig.namespace("crash").await;
    create_all(&ns, ["a", "b"].map(deployment).into_iter()).await;
    wait_for_pods(&ns, 2, |_| true).await;

    let mut crashes = 0;
    let crash_after_each_write = async {
        loop {
            let mark = rig.audit().mark();
            // A dry run stores nothing, so dying after each would never end.
            let stores =
                |request: &Request| request.is_mutating() && !request.uri.contains("dryRun");
            while rig.audit().since(mark).await.by(&rig.user).matching(stores).is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            controller.restart();
            crashes += 1;
        }
    };
    let life = async {
        ns.create(proxy_for_every("Deployment")).await;
        wait_for_current_pods(&ns, 2).await;
        edit(&ns, json!({"authProxyContainer": {"quiet": true}})).await;
        wait_for_current_pods(&ns, 2).await;
        ns.delete(API, KIND, "db").await;
        ns.wait_until_gone(API, KIND, "db").await;
        wait_for_pods(&ns, 2, |pod| !has_proxy(pod)).await;
    };
    tokio::select! {
        () = life => {}
        () = crash_after_each_write => {}
    }
    assert!(crashes >= 3, "only {crashes} crashes");
    assert_eq!(revisions(&ns).await, 2 * 4, "each rolled once for creation, edit and deletion");
}

#[tokio::test]
async fn with_caches_that_lag_by_seconds_pods_are_injected_and_workloads_roll_once() {
    let rig = Rig::new().await;
    let user = rig.user_who_cannot_watch().await;
    let _controller = rig.replica(&user, &[]).await;
    rig.wait_until_called().await;
    let ns = rig.namespace("lag").await;
    ns.create(proxy("db", &json!({}))).await;
    wait_for_status(&ns, |_| true).await;

    ns.create(deployment("app")).await;
    assert!(has_proxy(&wait_for_pods(&ns, 1, |_| true).await[0]));
    assert!(
        !rig.audit()
            .since(Mark::START)
            .await
            .by(&user)
            .resource("replicasets")
            .verb("get")
            .is_empty()
    );
    edit(&ns, json!({"authProxyContainer": {"image": "mine"}})).await;
    wait_for_pods(&ns, 1, |pod| sidecar(pod)["image"] == "mine").await;
    wait_for_current_pods(&ns, 1).await;
    assert_eq!(revisions(&ns).await, 2);
}
