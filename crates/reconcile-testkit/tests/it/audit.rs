use std::time::Duration;

use kube::api::{Patch, PatchParams};
use reconcile_testkit::{Cluster, Requests};
use serde_json::json;

use crate::config_map;

#[tokio::test]
async fn counts_exactly_and_filters() {
    let cluster = Cluster::shared().await;
    let (audit, user) = (cluster.audit(), cluster.admin_user("counted").await);
    let (ns, other) = (cluster.namespace("count").await, cluster.namespace("other").await);
    let acting = user.within(ns.name());
    for round in 0..20 {
        let name = format!("c{round}");
        let mark = audit.mark();
        acting.create(config_map(&name)).await;
        acting.get("v1", "ConfigMap", &name).await;
        acting.delete("v1", "ConfigMap", &name).await;
        user.within(other.name()).apply(config_map(&name)).await;
        ns.apply(config_map("by-someone-else")).await;

        let seen = audit.since(mark).await.by(&user).resource("configmaps");
        let summary = |requests: Requests| -> Vec<_> {
            requests.iter().map(|r| format!("{} {}", r.verb, r.code.unwrap())).collect()
        };
        assert_eq!(seen.named(&name).len(), 4, "{seen}");
        assert_eq!(summary(seen.mutating()), ["create 201", "delete 200", "patch 201"]);
        assert_eq!(summary(seen.in_namespace(other.name())), ["patch 201"]);
        assert_eq!(seen.verb("get").len(), 1);
        assert!(seen.resource("configmaps/status").is_empty());
    }
}

#[tokio::test]
async fn reads_and_leases_are_quiet() {
    let cluster = Cluster::shared().await;
    let (audit, user) = (cluster.audit(), cluster.admin_user("reader").await);
    let ns = user.within(cluster.namespace("quiet").await.name());
    let mark = audit.mark();
    ns.list("v1", "Secret").await;
    let lease =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "l"}});
    ns.apply(lease).await;
    audit.assert_quiet(mark, &user).await;
    assert_eq!(audit.since(mark).await.by(&user).resource("leases").len(), 1);
}

#[tokio::test]
#[should_panic(expected = "dryRun=All")]
async fn a_dry_run_is_not_quiet() {
    let cluster = Cluster::shared().await;
    let (audit, user) = (cluster.audit(), cluster.admin_user("dry").await);
    let api = user.within("default").api("v1", "ConfigMap").await;
    let (mark, params) = (audit.mark(), PatchParams::apply("test").dry_run());
    api.patch("dry", &params, &Patch::Apply(config_map("dry"))).await.unwrap();
    audit.assert_quiet(mark, &user).await;
}

#[tokio::test]
#[should_panic(expected = "create /api/v1/namespaces/default/events")]
async fn an_event_is_not_quiet() {
    let cluster = Cluster::shared().await;
    let (audit, user) = (cluster.audit(), cluster.admin_user("events").await);
    let mark = audit.mark();
    user.create(json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": "e"},
        "involvedObject": {"namespace": "default"},
    }))
    .await;
    audit.assert_quiet(mark, &user).await;
}

#[tokio::test]
#[should_panic(expected = "-> 403")]
async fn a_refused_write_is_not_quiet() {
    let cluster = Cluster::shared().await;
    let (audit, user) = (cluster.audit(), cluster.user("refused").await);
    let mark = audit.mark();
    user.try_apply(config_map("refused")).await.unwrap_err();
    audit.assert_quiet(mark, &user).await;
}

#[tokio::test]
#[should_panic(expected = "for writes to stop")]
async fn a_looping_user_never_settles() {
    let cluster = Cluster::shared().await;
    let user = cluster.admin_user("looping").await;
    let ns = user.within(cluster.namespace("loop").await.name());
    ns.apply(config_map("again")).await;
    tokio::spawn(async move {
        loop {
            ns.apply(config_map("again")).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    });
    cluster.audit().with_deadline(Duration::from_secs(1)).settle(&user).await;
}

#[tokio::test]
async fn settling_outlasts_a_burst() {
    let cluster = Cluster::shared().await;
    let (audit, user) = (cluster.audit(), cluster.admin_user("burst").await);
    let ns = user.within(cluster.namespace("burst").await.name());
    let start = audit.mark();
    let burst = async {
        for index in 0..5 {
            ns.apply(config_map(&format!("c{index}"))).await;
        }
    };
    let (settled, ()) = tokio::join!(audit.settle(&user), burst);
    assert_eq!(audit.since(start).await.by(&user).mutating().len(), 5);
    audit.assert_quiet(settled, &user).await;
}
