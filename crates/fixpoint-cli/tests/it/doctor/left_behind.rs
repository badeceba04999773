//! Members of an ApplySet that outlive its parent.

use reconcile_core::{
    object::Object,
    prune::{ApplySet, PART_OF_LABEL},
};
use serde_json::json;

use super::{WIDGETS, doctor, object, snapshot, stage};

const MANAGER: &str = "kro.run/applyset";

#[tokio::test]
async fn only_a_true_member_whose_parent_is_seen_to_be_gone_is_reported() {
    let (cluster, ns) = stage().await;
    let parent = Object::new(ns.create(object("Widget", "tent", json!({}))).await);
    let labels = json!({"metadata": {"labels": {
        PART_OF_LABEL: ApplySet::of(&parent, MANAGER).id(),
        "kro.run/instance-group": "doctor.example.com", "kro.run/instance-kind": "Widget",
        "kro.run/instance-namespace": ns.name(), "kro.run/instance-name": "tent",
    }}});
    for (manager, name) in [(MANAGER, "peg"), (MANAGER, "released"), ("mirror", "copy")] {
        ns.as_manager(manager).apply(object("ConfigMap", name, labels.clone())).await;
    }
    let release = json!({"metadata": {"labels": {PART_OF_LABEL: null}}});
    ns.patch("v1", "ConfigMap", "released", release).await;
    assert_eq!(snapshot(&cluster, &ns, "").exits(0).findings(), [""; 0]);

    ns.delete(WIDGETS, "Widget", "tent").await;
    let outcome = snapshot(&cluster, &ns, "").exits(1);
    assert_eq!(outcome.findings(), ["left-behind peg"]);
    assert_eq!(
        outcome.finding("peg")["evidence"]["parent"],
        json!({"group": "doctor.example.com", "kind": "Widget", "namespace": ns.name(), "name": "tent"})
    );

    let user = cluster.user("reader").await;
    ns.grant(&user, json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]))
        .await;
    let blind = doctor(user.kubeconfig(), &format!("-n {} --for 0 -o json", ns.name())).exits(0);
    assert!(blind.diagnosis()["objects"].as_u64() >= Some(3), "{}", blind.out);
}
