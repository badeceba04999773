//! Status depends on what exists now. `cargo xtask bench authproxy-churn` does the same with more pods.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};

use crate::{objects::*, rig::Shared};

const LIMIT: usize = 64 * 1024;

fn long_named_pod(index: usize) -> Value {
    pod(&format!("{}-{index}", "p".repeat(240)))
}

#[tokio::test]
async fn pods_come_and_go_and_leave_no_trace() {
    let ns = Shared::namespace("churn").await;
    let created = ns.create(proxy_for_every("Pod")).await;
    let survivors = create_all(&ns, (0..3).map(long_named_pod)).await;
    let come_and_go = |index| {
        let ns = &ns;
        async move { ns.delete("v1", "Pod", name(&ns.create(long_named_pod(index)).await)).await }
    };
    stream::iter(3..403).for_each_concurrent(8, come_and_go).await;

    let writes = ns.settled_writes().await.resource("authproxyworkloads/status");
    let db = wait_for_current_pods(&ns, 3).await;
    let listed: BTreeSet<_> =
        items(&db["status"]["WorkloadStatus"]).iter().map(|entry| text(&entry["name"])).collect();
    assert_eq!(listed, survivors.iter().map(name).collect());
    assert!(writes.len() > 1, "the churn was never seen");
    for pair in writes.windows(2) {
        assert!(pair[1].received.duration_since(pair[0].received).as_secs() >= 1, "{writes}");
    }

    let api = ns.api(API, KIND).await;
    let mut versions = api
        .watch(&WatchParams::default(), text(&created["metadata"]["resourceVersion"]))
        .await
        .unwrap()
        .boxed();
    while let Some(event) = versions.next().await {
        let Ok(WatchEvent::Modified(version)) = event else { continue };
        assert!(json!(version).to_string().len() < LIMIT);
        if version.metadata.resource_version.as_deref()
            == db["metadata"]["resourceVersion"].as_str()
        {
            return;
        }
    }
    panic!("the watch ended before the last version");
}

#[tokio::test]
async fn with_many_pods_alive_the_totals_are_right_and_the_list_is_capped() {
    let ns = Shared::namespace("crowd").await;
    ns.create(pod("z-without-proxy")).await;
    ns.create(proxy_for_every("Pod")).await;
    create_all(&ns, (0..300).map(long_named_pod)).await;

    let db = wait_for_status(&ns, |status| status["pods"] == 301).await;
    let status = &db["status"];
    assert_eq!((&status["workloads"], &status["currentPods"]), (&json!(301), &json!(300)));
    assert_eq!(
        (items(&status["WorkloadStatus"]).len(), text(&status["WorkloadStatus"][0]["name"])),
        (50, "z-without-proxy")
    );
    assert!(db.to_string().len() < LIMIT);
}
