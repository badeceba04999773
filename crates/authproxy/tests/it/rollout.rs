//! Which workloads roll, and how often.

use reconcile_testkit::condition;
use serde_json::json;

use crate::{
    objects::*,
    rig::{Shared, on_both_kinds},
};

#[tokio::test]
async fn creating_editing_and_deleting_each_roll_a_deployment_once() {
    let ns = Shared::namespace("roll").await;
    ns.create(deployment("app")).await;
    wait_for_pods(&ns, 1, |pod| !has_proxy(pod)).await;

    ns.create(proxy("db", &json!({}))).await;
    let db = wait_for_current_pods(&ns, 1).await;
    assert_eq!(condition(&db, "UpToDate")["message"], "Reconciled 1 matching workloads complete");
    let mut entry = db["status"]["WorkloadStatus"][0].clone();
    entry["conditions"][0]["lastTransitionTime"].take();
    let up_to_date = json!({
        "type": "WorkloadUpToDate", "status": "True", "reason": "UpToDate", "message": "No update needed for this workload",
        "observedGeneration": 1, "lastTransitionTime": null,
    });
    assert_eq!(
        entry,
        json!({"kind": "Deployment", "version": "apps/v1", "namespace": ns.name(), "name": "app", "conditions": [up_to_date]})
    );

    edit(&ns, json!({"authProxyContainer": {"image": "mine"}})).await;
    wait_for_pods(&ns, 1, |pod| {
        sidecar(pod)["image"] == "mine" && pod["metadata"]["annotations"][STAMP] == "2,"
    })
    .await;

    ns.delete(API, KIND, "db").await;
    ns.wait_until_gone(API, KIND, "db").await;
    wait_for_pods(&ns, 1, |pod| !has_proxy(pod)).await;
    let stamp = template_stamp(&ns.get("apps/v1", "Deployment", "app").await).to_owned();
    assert!(stamp.starts_with("3-deleted-20") && stamp.ends_with("Z,"), "{stamp}");
    assert_eq!(
        ns.settled_writes()
            .await
            .resource("deployments")
            .matching(|write| write.code == Some(200))
            .len(),
        3
    );
    assert_eq!(ns.list("apps/v1", "ReplicaSet").await.len(), 4);
}

#[tokio::test]
async fn a_workload_loses_the_proxy_with_its_label_and_gets_it_back() {
    on_both_kinds("stray", async |ns, kind| {
        let label = |value: Option<&str>| json!({"metadata": {"labels": {"db": value}}});
        let selector = json!({"name": null, "selector": {"matchLabels": {"db": "yes"}}});
        ns.create(proxy_for(kind, &json!({"workloadSelector": selector}))).await;
        ns.create(merged(rolling(kind), &label(Some("yes")))).await;
        for value in [None, Some("no")] {
            wait_for_current_pods(ns, 1).await;
            ns.patch("apps/v1", kind, "app", label(value)).await;
            wait_for_pods(ns, 1, |pod| !has_proxy(pod)).await;
            wait_for_reason(ns, "db", "NoWorkloadsFound").await;
            ns.patch("apps/v1", kind, "app", label(Some("yes"))).await;
        }
        wait_for_current_pods(ns, 1).await;
        assert_eq!(ns.rollouts().await, 4);
    })
    .await;
}

#[tokio::test]
async fn what_must_not_roll_is_left_alone_and_counted_truthfully() {
    let ns = Shared::namespace("no-roll").await;
    ns.create(deployment("app")).await;
    ns.create(job("app")).await;
    wait_for_pods(&ns, 2, |_| true).await;
    for spec in [
        proxy_for_every("ReplicaSet")["spec"].clone(),
        proxy_for_every("Job")["spec"].clone(),
        proxy("", &json!({"authProxyContainer": {"rolloutStrategy": "None"}}))["spec"].clone(),
    ] {
        ns.create(
            json!({"apiVersion": API, "kind": KIND, "metadata": {"name": "db"}, "spec": spec}),
        )
        .await;
        let db = wait_for_status(&ns, |status| status["pods"] == 1).await;
        assert_eq!(condition(&db, "Ready")["message"], "0 of 1 pods have the current proxy");
        assert_eq!(
            db["status"]["WorkloadStatus"][0]["conditions"][0]["reason"],
            "AwaitingReplacement"
        );
        ns.delete(API, KIND, "db").await;
        ns.wait_until_gone(API, KIND, "db").await;
    }
    ns.settled_writes()
        .await
        .matching(|write| write.resource != "authproxyworkloads")
        .assert_quiet();
    assert_eq!(ns.list("apps/v1", "ReplicaSet").await.len(), 1);
}

#[tokio::test]
async fn a_failure_is_reported_spares_the_other_workloads_and_keeps_the_finalizer() {
    let ns = Shared::namespace("frozen").await;
    create_all(&ns, ["a-frozen", "b"].map(deployment).into_iter()).await;
    wait_for_pods(&ns, 2, |_| true).await;
    let freeze = ns.freeze("a-frozen").await;

    ns.create(proxy_for_every("Deployment")).await;
    let message = wait_for_reason(&ns, "db", "RolloutFailed").await;
    assert!(
        message.starts_with("Deployment a-frozen: ") && message.contains("change freeze"),
        "{message}"
    );
    wait_for_status(&ns, |status| status["currentPods"] == 1).await;

    ns.patch("apps/v1", "Deployment", "a-frozen", json!({"spec": {"replicas": 2}})).await;
    wait_for_status(&ns, |status| status["currentPods"] == 2).await;
    ns.delete(API, KIND, "db").await;
    let held = wait_for_status(&ns, |_| true).await;
    assert!(text(&condition(&held, "Ready")["message"]).contains("change freeze"), "{held}");
    ns.delete("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", &freeze).await;
    ns.wait_until_gone(API, KIND, "db").await;
}

impl Shared {
    /// Forbids stamping one Deployment, and returns the name of the policy's binding.
    async fn freeze(&self, deployment: &str) -> String {
        let api = "admissionregistration.k8s.io/v1";
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"], "resourceNames": [deployment]});
        let check = json!({"expression": "object.spec.template == oldObject.spec.template", "message": "change freeze"});
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [check]});
        self.create(json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": self.name()}, "spec": spec})).await;
        let spec = json!({"policyName": self.name(), "validationActions": ["Deny"]});
        self.create(json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": self.name()}, "spec": spec})).await;

        let (deployments, params) =
            (self.api("apps/v1", "Deployment").await, kube::api::PatchParams::default().dry_run());
        let patch = kube::api::Patch::Merge(
            json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}),
        );
        reconcile_testkit::eventually("the freeze", || async {
            deployments.patch(deployment, &params, &patch).await.err().ok_or("not yet")
        })
        .await;
        self.name().to_owned()
    }
}

#[tokio::test]
async fn a_stamp_that_is_put_back_again_and_again_is_slowed_and_its_rival_named() {
    let ns = Shared::namespace("fight").await;
    let pinned = merged(
        deployment("app"),
        &json!({"spec": {"replicas": 0, "template": {"metadata": {"annotations": {STAMP: "0,"}}}}}),
    );
    let rival = ns.as_manager("gitops");
    rival.apply(pinned.clone()).await;
    ns.create(proxy("db", &json!({}))).await;
    for _ in 0..5 {
        ns.wait_for("apps/v1", "Deployment", "app", |app| template_stamp(app) != "0,").await;
        rival.apply(pinned.clone()).await;
    }
    let message = wait_for_reason(&ns, "db", "RolloutFailed").await;
    assert!(message.contains("keeps being changed by field manager gitops"), "{message}");
}

#[tokio::test]
async fn an_undone_rollout_stays_undone() {
    on_both_kinds("undo", async |ns, kind| {
        let first = ns.create(rolling(kind)).await;
        wait_for_pods(ns, 1, |_| true).await;
        ns.create(proxy_for(kind, &json!({}))).await;
        wait_for_current_pods(ns, 1).await;
        let earlier = ns.get("apps/v1", kind, name(&first)).await["spec"]["template"].take();
        edit(ns, json!({"authProxyContainer": {"quiet": true}})).await;
        let before = wait_for_current_pods(ns, 1).await;

        ns.patch("apps/v1", kind, "app", json!({"spec": {"template": earlier}})).await;
        assert_eq!(ns.rollouts().await, 2);
        assert_eq!(wait_for_current_pods(ns, 1).await["spec"], before["spec"]);
    })
    .await;
}
