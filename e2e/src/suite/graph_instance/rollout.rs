//! Rollouts and Graphs, with real pods and the chart's own roles.

use reconcile_testkit::condition;
use serde_json::{Value, json};

use super::{API, CONTROLLER};
use crate::harness::Bed;

const KRO: &str = "kro.run/v1alpha1";
const NAMES: [&str; 2] = ["first", "second"];

pub async fn an_autoscalers_count_survives_and_a_bad_image_halts(bed: &Bed) {
    bed.install(CONTROLLER, json!({})).await;
    let define = async |image: &str, message: &str, reason: &str| {
        let deadline = if reason == "Halted" { "3" } else { "600" };
        let text = include_str!("scaled.yaml").replace("IMAGE", image).replace("MESSAGE", message);
        bed.apply_yaml(&text.replace("DEADLINE", deadline)).await;
        let has_ended = |it: &Value| {
            let rolled_out = condition(it, "RolledOut");
            rolled_out["reason"] == reason
                && rolled_out["observedGeneration"] == it["metadata"]["generation"]
        };
        bed.wait_for(KRO, "ResourceGraphDefinition", "e2e-scaled", has_ended).await;
    };
    let (ns, image) = (bed.namespace("scaled").await, bed.image("fixture"));
    define(&image, "one", "Complete").await;
    for name in NAMES {
        ns.apply(json!({"apiVersion": API, "kind": "Scaled", "metadata": {"name": name}})).await;
    }
    let mut generations = Vec::new();
    for name in NAMES {
        let scaled =
            ns.wait_for("apps/v1", "Deployment", name, |it| it["status"]["availableReplicas"] == 2);
        generations.push(scaled.await["metadata"]["generation"].as_i64().unwrap_or_default());
    }

    define(&image, "two", "Complete").await;
    for (name, before) in NAMES.into_iter().zip(generations) {
        let deployment = ns.get("apps/v1", "Deployment", name).await;
        assert_eq!(
            [&deployment["spec"]["replicas"], &deployment["status"]["updatedReplicas"]],
            [2, 2]
        );
        // A reset that the autoscaler has since repaired would have taken one more.
        assert_eq!(deployment["metadata"]["generation"], before + 1);
    }

    // The old pods go on serving, and the definition has no readyWhen.
    define("absent", "three", "Halted").await;
    let spared = ns.get("apps/v1", "Deployment", NAMES[1]).await;
    assert_eq!(spared["spec"]["template"]["spec"]["containers"][0]["image"], image);
    for name in NAMES {
        ns.delete(API, "Scaled", name).await;
        ns.wait_until_gone(API, "Scaled", name).await;
    }
    bed.delete(KRO, "ResourceGraphDefinition", "e2e-scaled").await;
    bed.wait_until_gone(KRO, "ResourceGraphDefinition", "e2e-scaled").await;
}

pub async fn a_graph_works_with_aggregated_rbac(bed: &Bed) {
    let values =
        json!({"rbac": {"mode": "aggregation"}, "config": {"featureGates": {"GraphKind": true}}});
    bed.install(CONTROLLER, values).await;
    let ns = bed.namespace("graph").await;
    ns.apply_yaml(
        r"
apiVersion: kro.run/v1alpha1
kind: Graph
metadata: {name: notes}
spec:
  nodes: [{id: note, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}}}]
",
    )
    .await;
    ns.wait_for(KRO, "Graph", "notes", |it| condition(it, "Ready")["reason"] == "ApplyFailed")
        .await;
    ns.apply_yaml(
        r"
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: notes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: default}]
",
    )
    .await;
    ns.wait_for_condition(KRO, "Graph", "notes", "Ready", "True").await;
    ns.get("v1", "ConfigMap", "note").await;
    ns.delete(KRO, "Graph", "notes").await;
    ns.wait_until_gone(KRO, "Graph", "notes").await;
    assert!(ns.find("v1", "ConfigMap", "note").await.is_none());
}
