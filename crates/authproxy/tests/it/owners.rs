//! Owners that are not built in, and owners that make no sense.

use serde_json::{Value, json};

use crate::{objects::*, rig::Shared};

const GROUP: &str = "owners.example.com";

fn custom(kind: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}, "spec": {"template": {"spec": pod_spec()}}})
}

#[tokio::test]
async fn a_custom_owner_is_selected_through_another_and_rolled() {
    let ns = Shared::namespace("custom").await;
    for kind in ["Rollout", "Revision"] {
        ns.install_crd(reconcile_testkit::crd(GROUP, kind)).await;
    }
    ns.create(proxy("db", &json!({"workloadSelector": {"kind": format!("Rollout.{GROUP}")}})))
        .await;
    let rollout = ns.create(custom("Rollout", "app")).await;
    wait_for_status(&ns, |status| status["workloads"] == 1).await;
    ns.settled_writes().await.resource("rollouts").assert_quiet();
    let revision = ns.create(owned_by(custom("Revision", "app-1"), &rollout)).await;
    ns.create(owned_by(workload("ReplicaSet", "app-1"), &revision)).await;

    wait_for_pods(&ns, 1, has_proxy).await;
    let entry = wait_for_current_pods(&ns, 1).await["status"]["WorkloadStatus"][0].clone();
    assert_eq!((&entry["kind"], &entry["version"]), (&rollout["kind"], &rollout["apiVersion"]));

    edit(&ns, json!({"authProxyContainer": {"quiet": true}})).await;
    ns.wait_for(&format!("{GROUP}/v1"), "Rollout", "app", |rollout| {
        template_stamp(rollout) == format!("2,{IMAGE}")
    })
    .await;
    assert_eq!(
        wait_for_reason(&ns, "db", "PodsOutdated").await,
        "0 of 1 pods have the current proxy"
    );
}

#[tokio::test]
async fn a_kind_that_cannot_be_read_is_reported_and_blocks_neither_pods_nor_deletion() {
    let ns = Shared::namespace("unreadable").await;
    ns.install_crd(reconcile_testkit::crd(GROUP, "Private")).await;
    for (name, kind, cause) in
        [("forbidden", "Private", "is forbidden"), ("absent", "Typo", "no namespaced kind Typo")]
    {
        ns.create(proxy(name, &json!({"workloadSelector": {"kind": format!("{kind}.{GROUP}")}})))
            .await;
        let message = wait_for_reason(&ns, name, "KindUnavailable").await;
        assert!(message.contains(cause), "{message}");
    }
    let owner = ns.create(custom("Private", "app")).await;
    assert!(!has_proxy(&ns.create(owned_by(pod("app"), &owner)).await));
    for name in ["forbidden", "absent"] {
        ns.delete(API, KIND, name).await;
        ns.wait_until_gone(API, KIND, name).await;
    }
}

#[tokio::test]
async fn a_cycle_of_owners_is_walked_once() {
    let ns = Shared::namespace("cycle").await;
    let suspended = |name| merged(job(name), &json!({"spec": {"suspend": true}}));
    let first = ns.create(suspended("first")).await;
    let second = ns.create(owned_by(suspended("second"), &first)).await;
    ns.patch("batch/v1", "Job", "first", owned_by(json!({}), &second)).await;
    ns.create(proxy("db", &json!({"workloadSelector": {"kind": "Job", "name": "first"}}))).await;

    let mut app = owned_by(pod("app"), &second);
    app["metadata"]["ownerReferences"][0]["controller"] = false.into();
    assert!(has_proxy(&ns.create(app).await));
    wait_for_current_pods(&ns, 1).await;
}
