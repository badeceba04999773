//! Each of the six faults, beside an object that nearly has it.

use reconcile_core::prune::PART_OF_LABEL;
use serde_json::json;
use tempfile::TempDir;

use super::{WIDGETS, Watching, fight, kubectl, leave_stuck, object, owned_by, snapshot, stage};
use crate::support::run;

#[tokio::test]
async fn a_rewritten_object_comes_with_its_fields_and_managers() {
    let (cluster, ns) = stage().await;
    let widget = |name, spec| object("Widget", name, json!({"spec": spec}));
    let watching = Watching::json(&cluster, &ns).await;
    for side in ["left", "right", "left"] {
        ns.as_manager(side).apply(widget("reverted", json!({"size": side.len()}))).await;
    }
    fight(&ns, |side| widget("fought", json!({"size": side.len(), "calm": true}))).await;
    for order in [["a", "b"], ["b", "a"]].repeat(3) {
        ns.apply(widget("shuffled", json!({"env": order.map(|name| json!({"name": name}))}))).await;
    }
    ns.apply(widget("stamped", json!({}))).await;
    for pass in 0..15 {
        let status = json!({"lastSync": format!("pass {pass}")});
        ns.as_manager("syncer").patch_status(WIDGETS, "Widget", "stamped", status).await;
    }
    watching.notices("stamped").await;

    let outcome = watching.stop().await.exits(1);
    assert_eq!(outcome.findings(), ["rewritten fought", "rewritten shuffled", "rewritten stamped"]);
    let fields = |name| outcome.finding(name)["evidence"]["fields"].take();
    assert_eq!(
        fields("fought"),
        json!([{
            "path": "spec.size", "pattern": "fight", "changes": 4,
            "managers": ["left", "right"], "values": ["4", "5"],
        }])
    );
    for (name, path, pattern, manager) in [
        ("shuffled", "spec.env (order)", "flip", "testkit"),
        ("stamped", "status.lastSync", "churn", "syncer"),
    ] {
        let field = &fields(name)[0];
        assert_eq!(
            [&field["path"], &field["pattern"], &field["managers"][0]],
            [path, pattern, manager]
        );
    }
}

#[tokio::test]
async fn an_object_is_recreated_under_its_name_or_under_generated_ones() {
    let (cluster, ns) = stage().await;
    let owner = owned_by(&ns.create(object("ConfigMap", "owner", json!({}))).await);
    let watching = Watching::json(&cluster, &ns).await;
    let generated = json!({"metadata": {"generateName": "run-", "ownerReferences": owner}});
    for (name, rest, lives) in
        [("twice", json!({}), 3), ("login", json!({}), 4), ("", generated, 11)]
    {
        for _ in 0..lives {
            let secret = ns.as_manager("maker").create(object("Secret", name, rest.clone())).await;
            ns.delete("v1", "Secret", secret["metadata"]["name"].as_str().unwrap()).await;
        }
    }
    watching.process.wait_for_log("/run-").await;

    let outcome = watching.stop().await.exits(1);
    assert_eq!(outcome.findings(), ["recreated login", "recreated run-*"]);
    let evidence = &outcome.finding("login")["evidence"];
    assert_eq!((&evidence["times"], &evidence["managers"]), (&json!(3), &json!(["maker"])));
    assert_eq!(outcome.finding("run-*")["evidence"]["owner"], "ConfigMap owner");
}

#[tokio::test]
async fn generated_objects_pile_up_beyond_what_their_owner_retains() {
    let (cluster, ns) = stage().await;
    for (name, spec) in [("leaky", json!({})), ("tidy", json!({"historyLimit": 50}))] {
        let owner = owned_by(&ns.create(object("Widget", name, json!({"spec": spec}))).await);
        let metadata = json!({"generateName": format!("{name}-"), "ownerReferences": owner});
        for _ in 0..50 {
            ns.create(object("Secret", "", json!({"metadata": metadata}))).await;
        }
    }
    let outcome = snapshot(&cluster, &ns, "").exits(1);
    assert_eq!(outcome.findings(), ["piling-up leaky"]);
    let evidence = &outcome.finding("leaky")["evidence"];
    assert_eq!(
        [&evidence["count"], &evidence["kind"], &evidence["pattern"]],
        [&json!(50), &json!("Secret"), &json!("leaky-*")]
    );
    snapshot(&cluster, &ns, "--pile-size 51").exits(0);
}

#[tokio::test]
async fn an_object_near_the_limit_comes_with_the_field_to_blame() {
    let (cluster, ns) = stage().await;
    let pods = |kib| json!({"pods": vec!["x".repeat(1021); kib]});
    for (name, kib) in [("full", 1300), ("large", 900)] {
        ns.create(object("Widget", name, json!({}))).await;
        ns.patch_status(WIDGETS, "Widget", name, pods(kib)).await;
    }
    let outcome = snapshot(&cluster, &ns, "").exits(1);
    assert_eq!(outcome.findings(), ["oversized full"]);
    let evidence = &outcome.finding("full")["evidence"];
    assert_eq!(
        (&evidence["field"], &evidence["fieldEntries"]),
        (&json!("status.pods"), &json!(1300))
    );

    // The limit that it names is the server's.
    let limit = usize::try_from(evidence["limit"].as_u64().unwrap() >> 10).unwrap();
    let sized = |name, kib| object("Widget", name, json!({"spec": pods(kib)}));
    ns.try_create(sized("under", limit - 8)).await.unwrap();
    let refusal = ns.try_create(sized("over", limit + 8)).await.unwrap_err().to_string();
    assert!(refusal.contains("too large"), "{refusal}");
}

#[tokio::test]
async fn a_stuck_deletion_comes_with_its_finalizer_and_who_added_it() {
    let (cluster, ns) = stage().await;
    leave_stuck(&ns, object("Widget", "stuck", json!({}))).await;
    let living = json!({"metadata": {"finalizers": ["example.com/cleanup"]}});
    ns.create(object("Widget", "living", living)).await;
    snapshot(&cluster, &ns, "").exits(0);

    let outcome = snapshot(&cluster, &ns, "--stuck-after 0").exits(1);
    assert_eq!(outcome.findings(), ["stuck-deleting stuck"]);
    assert_eq!(
        outcome.finding("stuck")["evidence"]["finalizers"],
        json!([{"name": "example.com/cleanup", "managers": ["janitor"]}])
    );
}

#[tokio::test]
async fn a_label_is_inherited_from_a_member_of_kubectls_applyset() {
    let (cluster, home) = (stage().await.0, TempDir::new().unwrap());
    for mode in ["--server-side=true", "--server-side=false"] {
        let ns = cluster.namespace("applyset").await;
        let members =
            ["Widget", "Secret"].map(|kind| object(kind, "member", json!({})).to_string());
        let apply = || {
            let mut command = kubectl(&cluster, home.path());
            command.args(["apply", mode, "--prune", "--applyset=set", "-f-", "-n", ns.name()]);
            run(command.env("KUBECTL_APPLYSET", "true"), members.join("\n")).exits(0);
        };
        apply();
        snapshot(&cluster, &ns, "").exits(0);

        let member = ns.get(WIDGETS, "Widget", "member").await;
        let metadata = json!({
            "labels": member["metadata"]["labels"], "annotations": member["metadata"]["annotations"],
            "ownerReferences": owned_by(&member),
        });
        ns.as_manager("operator")
            .create(object("Secret", "heir", json!({"metadata": metadata})))
            .await;
        let outcome = snapshot(&cluster, &ns, "").exits(1);
        assert_eq!(outcome.findings(), ["inherited-label heir"], "{mode}");
        let named = |group, kind, name| json!({"group": group, "kind": kind, "namespace": ns.name(), "name": name});
        assert_eq!(
            outcome.finding("heir")["evidence"],
            json!({
                "set": member["metadata"]["labels"][PART_OF_LABEL], "managers": ["operator"],
                "parent": named("", "Secret", "set"), "atRisk": true,
                "source": named("doctor.example.com", "Widget", "member"),
            })
        );

        // The risk is real.
        apply();
        ns.wait_until_gone("v1", "Secret", "heir").await;
    }
}
