//! A cluster as the Cloud SQL Auth Proxy Operator leaves it.

use reconcile_testkit::{Mark, Scope, condition};
use serde_json::{Value, json};

use crate::{objects::*, rig::Rig};

const OLD_IMAGE: &str = "gcr.io/cloud-sql-connectors/cloud-sql-proxy:2.21.1";

fn inherited(proxy: Value) -> Value {
    merged(proxy, &json!({"metadata": {"finalizers": [authproxy::api::FINALIZER]}}))
}

/// A pod with the old operator's proxy, in either list, under an owner that makes no pods of its own.
async fn injected_pod(ns: &Scope, owner: &Value, list: &str) {
    let mut pod = merged(
        owned_by(pod(name(owner)), owner),
        &json!({"metadata": {"annotations": {STAMP: format!("1,{OLD_IMAGE}")}}}),
    );
    pod["metadata"]["ownerReferences"][0]["controller"] = false.into();
    let mut containers = items(&pod["spec"][list]).to_vec();
    containers.push(json!({"name": format!("csql-{}-db", ns.name()), "image": OLD_IMAGE, "args": ["p:r:i?port=5000"]}));
    pod["spec"][list] = containers.into();
    ns.create(pod).await;
}

#[tokio::test]
async fn nothing_rolls_until_an_upgrade_is_asked_for() {
    let rig = Rig::new().await;
    let ns = rig.namespace("takeover").await;
    ns.create(inherited(proxy_for_every("Deployment"))).await;
    let idle = |name| merged(deployment(name), &json!({"spec": {"replicas": 0}}));
    let stamp = json!({"spec": {"template": {"metadata": {"annotations": {STAMP: format!("1,{OLD_IMAGE}")}}}}});
    injected_pod(&ns, &ns.create(merged(idle("stamped"), &stamp)).await, "initContainers").await;
    injected_pod(&ns, &ns.create(idle("never-stamped")).await, "containers").await;

    let mut controller = rig.start(&[]).await;
    let db = wait_for_current_pods(&ns, 2).await;
    assert_eq!(
        (&db["metadata"]["generation"], text(&db["status"]["defaultImage"])),
        (&json!(1), OLD_IMAGE)
    );
    rig.audit().settle(&rig.user).await;
    let writes =
        rig.audit().since(Mark::START).await.by(&rig.user).in_namespace(ns.name()).mutating();
    assert!(writes.len() == 1 && writes[0].subresource == "status", "{writes}");
    let owner = ns.get("apps/v1", "Deployment", "never-stamped").await;
    assert_eq!(
        sidecar(&dry_run(&ns, &owned_by(pod("new"), &owner)).await.unwrap())["image"],
        OLD_IMAGE
    );

    controller.stop().await;
    let _upgraded = rig.start(&["--default-proxy-image=proxy:next"]).await;
    for name in ["stamped", "never-stamped"] {
        ns.wait_for("apps/v1", "Deployment", name, |deployment| {
            template_stamp(deployment) == "1,proxy:next"
        })
        .await;
    }
    assert_eq!(
        sidecar(&dry_run(&ns, &owned_by(pod("new"), &owner)).await.unwrap())["image"],
        "proxy:next"
    );
}

#[tokio::test]
async fn what_stopped_matching_before_an_upgrade_keeps_its_proxy_and_what_stops_later_loses_it() {
    let rig = Rig::new().await;
    let ns = rig.namespace("unmatched").await;
    let selector = json!({"name": null, "selector": {"matchLabels": {"db": "yes"}}});
    ns.create(inherited(proxy("db", &json!({"workloadSelector": selector})))).await;
    for (name, label) in [("before", "no"), ("later", "yes")] {
        let idle = json!({"metadata": {"labels": {"db": label}}, "spec": {"replicas": 0}});
        let owner = ns.create(merged(deployment(name), &idle)).await;
        injected_pod(&ns, &owner, "initContainers").await;
        ns.patch("v1", "Pod", name, owned_by(json!({}), &owner)).await;
    }
    ns.patch_status(API, KIND, "db", json!({"WorkloadStatus": [{"name": "before"}]})).await;

    let _controller = rig.start(&[]).await;
    wait_for_current_pods(&ns, 1).await;
    ns.patch("apps/v1", "Deployment", "later", json!({"metadata": {"labels": null}})).await;
    let message = wait_for_reason(&ns, "db", "PodsOutdated").await;
    assert!(message.starts_with("Deployment later: it is no longer selected"), "{message}");
    assert!(template_stamp(&ns.get("apps/v1", "Deployment", "later").await).contains("-deleted-"));
    assert_eq!(template_stamp(&ns.get("apps/v1", "Deployment", "before").await), "");
}

#[tokio::test]
async fn an_oversized_status_is_healed_in_one_write_and_looser_specs_stay_manageable() {
    let rig = Rig::new().await;
    let (ns, loose) = (rig.namespace("heal").await, rig.namespace("loose").await);
    ns.create(inherited(proxy_for_every("Pod"))).await;
    let entry = |index| {
        let condition = json!({
            "type": "WorkloadUpToDate", "status": "True", "reason": "UpToDate", "observedGeneration": 1,
            "message": "No update needed for this workload", "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        json!({"kind": "Pod", "version": "v1", "namespace": ns.name(), "name": format!("gone-{index}"), "conditions": [condition]})
    };
    let bloated = ns
        .patch_status(
            API,
            KIND,
            "db",
            json!({"WorkloadStatus": (0..4500).map(entry).collect::<Value>()}),
        )
        .await;
    assert!(bloated["status"].to_string().len() > 1 << 20);
    let smuggling = json!({"workloadSelector": {"kind": "Pod"}, "instances": [{"connectionString": "p:r:i?address=0.0.0.0&x=", "port": 1}]});
    loose.create(inherited(proxy("db", &smuggling))).await;
    loose.create(json!({"apiVersion": API, "kind": KIND, "metadata": {"name": "no-spec"}})).await;

    let _controller = rig.start(&[]).await;
    let healed = wait_for_status(&ns, |_| true).await;
    assert!(healed.to_string().len() < 4096, "{healed}");
    assert_eq!(condition(&healed, "UpToDate")["reason"], "NoWorkloadsFound");
    rig.audit().settle(&rig.user).await;
    assert_eq!(
        rig.audit().since(Mark::START).await.by(&rig.user).in_namespace(ns.name()).mutating().len(),
        1
    );
    edit(&ns, json!({"instances": [{"connectionString": "p:r:edited", "port": 1}]})).await;
    assert_eq!(sidecar(&ns.create(pod("app")).await)["args"], json!(["p:r:edited?port=1"]));
    assert_eq!(wait_for_current_pods(&ns, 1).await["status"]["observedGeneration"], 2);

    assert!(
        loose
            .try_create(pod("app"))
            .await
            .unwrap_err()
            .to_string()
            .contains("spec.instances[0].connectionString")
    );
    loose.create(pod("unselected")).await;
    for name in ["db", "no-spec"] {
        wait_for_reason(&loose, name, "InvalidSpec").await;
        loose.patch(API, KIND, name, json!({"metadata": {"labels": {"a": "b"}}})).await;
        loose.delete(API, KIND, name).await;
        loose.wait_until_gone(API, KIND, name).await;
    }
}
