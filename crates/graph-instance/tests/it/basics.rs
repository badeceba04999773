//! The main path: order, readiness, inclusion, status, metadata and cost.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reconcile_testkit::condition;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::world::{ONE_CHILD, PART_OF, World, message, uid};

const CHAIN: &str = r"
schema:
  spec: {greeting: string | default=hello, colour: string | default=red}
  status: {last: '${third.data.echo}', nested: {first: '${first.metadata.name}'}}
resources:
- id: third
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: third, namespace: '${second.metadata.namespace}'}
    data: {echo: '${second.metadata.name}!'}
- id: second
  template:
    apiVersion: v1
    kind: Secret
    metadata: {name: second}
    stringData: {parent: '${first.metadata.uid}'}
- id: first
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: first}, data: {a: '${schema.spec.greeting}'}}
- id: account
  template:
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: account, labels: {colour: '${schema.spec.colour}', app.kubernetes.io/managed-by: me}}
- id: role
  template: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: '${account.metadata.name}'}}
";

#[tokio::test]
async fn a_ready_chain_costs_its_children_plus_two_and_an_edit_only_what_changes() {
    let world = World::shared().await;
    let definition = world.define("Chain", CHAIN).await;
    assert_eq!(
        definition["status"]["topologicalOrder"],
        json!(["first", "second", "third", "account", "role"])
    );
    assert_eq!(
        definition["status"]["resources"][0],
        json!({"id": "second", "dependencies": [{"id": "first"}]})
    );

    let mark = world.settle().await;
    let app = world.converged("Chain", json!({})).await;
    assert_eq!(app["status"]["last"], "second!");
    assert_eq!(app["status"]["nested"], json!({"first": "first"}));
    let writes = world.writes(mark).await;
    writes.assert_at_most(5 + 2);
    assert_eq!(writes.resource("chains/status").len(), 1, "the whole chain takes one pass");
    assert_eq!(world.requests(mark).await.len(), writes.len(), "nothing is read first");

    let mark = world.settle().await;
    world.converged("Chain", json!({"colour": "blue"})).await;
    let writes = world.writes(mark).await;
    assert_eq!(writes.resource("serviceaccounts").len(), 1);
    assert_eq!((writes.resource("chains/status").len(), writes.len()), (1, 2));
}

#[tokio::test]
async fn labels_annotations_and_managers_are_kros() {
    let world = World::shared().await;
    let definition = world.define("Chain", CHAIN).await;
    let app = world.converged("Chain", json!({})).await;
    let digest = |text: String| URL_SAFE_NO_PAD.encode(Sha256::digest(text));
    let id =
        format!("applyset-{}-v1", digest(format!("app.{}.Chain.{}", world.name(), world.group)));
    let version = &app["metadata"]["labels"]["kro.run/kro-version"];

    assert_eq!(app["metadata"]["finalizers"], json!(["kro.run/finalizer"]));
    assert_eq!(
        app["metadata"]["labels"],
        json!({
            "applyset.kubernetes.io/id": id,
            "kro.run/owned": "true",
            "kro.run/kro-version": version,
            "kro.run/resource-graph-definition-id": uid(&definition),
            "kro.run/resource-graph-definition-name": world.definition_name("Chain"),
        })
    );
    let kinds = "ConfigMap,Role.rbac.authorization.k8s.io,Secret,ServiceAccount";
    let mut annotations = app["metadata"]["annotations"].clone();
    annotations.as_object_mut().unwrap().remove("fixpoint.dev/dependencies").unwrap();
    assert_eq!(
        annotations,
        json!({
            "applyset.kubernetes.io/tooling": format!("kro/{}", version.as_str().unwrap()),
            "applyset.kubernetes.io/contains-group-kinds": kinds,
            "applyset.kubernetes.io/additional-namespaces": "",
            "internal.kro.run/applyset-inventory-hash": format!("sha256:{}", digest(format!("{id}\0{kinds}\0"))),
        })
    );
    let managers = |object: &serde_json::Value| -> Vec<String> {
        let entries = object["metadata"]["managedFields"].as_array().unwrap().iter();
        let mut all: Vec<_> = entries
            .map(|e| format!("{} {}", e["manager"], e["operation"]).replace('"', ""))
            .collect();
        all.sort();
        all
    };
    assert_eq!(managers(&app), ["kro Update", "kro.run/applyset-parent Update", "testkit Apply"]);
    let conditions = app["status"]["conditions"].as_array().unwrap().iter();
    let reasons: Vec<_> =
        conditions.map(|c| json!([c["type"], c["status"], c["reason"]])).collect();
    assert_eq!(
        json!(reasons),
        json!([
            ["InstanceManaged", "True", "Managed"],
            ["GraphResolved", "True", "Resolved"],
            ["ResourcesReady", "True", "AllResourcesReady"],
            ["Ready", "True", "Ready"],
        ])
    );

    let account = world.get("v1", "ServiceAccount", "account").await;
    assert_eq!(
        account["metadata"]["labels"],
        json!({
            "colour": "red",
            PART_OF: id,
            "app.kubernetes.io/managed-by": "kro",
            "kro.run/owned": "true",
            "kro.run/kro-version": version,
            "kro.run/instance-id": uid(&app),
            "kro.run/instance-name": "app",
            "kro.run/instance-namespace": world.name(),
            "kro.run/instance-group": world.group,
            "kro.run/instance-version": "v1",
            "kro.run/instance-kind": "Chain",
            "kro.run/node-id": "account",
        })
    );
    assert_eq!(account["metadata"]["annotations"], json!({"internal.kro.run/apply-order": "2"}));
    assert!(account["metadata"]["ownerReferences"].is_null());
    assert_eq!(managers(&account), ["kro.run/applyset Apply"]);
}

const GATED: &str = r#"
schema:
  spec: {extra: boolean | default=true}
  status: {phase: '${gate.status.phase}', follower: '${follower.metadata.name}'}
resources:
- id: gate
  readyWhen: ['${gate.status.phase == "Open"}']
  template: {apiVersion: GROUP/v1, kind: Gate, metadata: {name: gate}}
- id: follower
  includeWhen: ['${schema.spec.extra}']
  template: {apiVersion: v1, kind: Secret, metadata: {name: '${gate.metadata.name}-follower'}}
- id: last
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${follower.metadata.name}'}}
"#;

async fn gated() -> World {
    let world = World::shared().await;
    world.install_crd(reconcile_testkit::crd(&world.group, "Gate")).await;
    world.define("Gated", GATED).await;
    world.instance("Gated", json!({})).await;
    world
}

#[tokio::test]
async fn dependents_wait_for_readiness_without_polling() {
    let world = gated().await;
    let app = world.reaches("Gated", "IN_PROGRESS").await;
    assert_eq!(condition(&app, "Ready")["reason"], "NotReady");
    let said = message(&app, "Ready");
    assert!(said.contains("\"gate\"") && said.contains("gate.status.phase == \"Open\""), "{said}");
    assert!(world.children("v1", "Secret").await.is_empty());

    let mark = world.settle().await;
    world.settle().await;
    world.settle().await;
    world.requests(mark).await.assert_at_most(0);

    world.patch_status(&world.api(), "Gate", "gate", json!({"phase": "Open"})).await;
    let app = world.reaches("Gated", "ACTIVE").await;
    assert_eq!(
        (&app["status"]["phase"], &app["status"]["follower"]),
        (&json!("Open"), &json!("gate-follower"))
    );

    // Losing and regaining readiness neither prunes nor rewrites the dependents.
    let mark = world.settle().await;
    for (phase, state) in [("Shut", "IN_PROGRESS"), ("Open", "ACTIVE")] {
        world.patch_status(&world.api(), "Gate", "gate", json!({"phase": phase})).await;
        world.reaches("Gated", state).await;
    }
    let writes = world.writes(mark).await;
    assert_eq!((writes.len(), writes.resource("gateds/status").len()), (2, 2), "{writes}");
}

#[tokio::test]
async fn a_false_include_when_prunes_the_node_and_its_dependents() {
    let world = gated().await;
    world.wait_until_exists(&world.api(), "Gate", "gate").await;
    world.patch_status(&world.api(), "Gate", "gate", json!({"phase": "Open"})).await;
    world.reaches("Gated", "ACTIVE").await;

    let mark = world.settle().await;
    let app = world.converged("Gated", json!({"extra": false})).await;
    assert!(app["status"]["follower"].is_null());
    let kinds = &app["metadata"]["annotations"]["applyset.kubernetes.io/contains-group-kinds"];
    assert_eq!(*kinds, format!("Gate.{}", world.group));
    let deleted: Vec<_> =
        world.writes(mark).await.verb("delete").iter().map(|r| r.resource.clone()).collect();
    assert_eq!(deleted, ["configmaps", "secrets"], "dependents go first");
}

#[tokio::test]
async fn suspension_keeps_the_status_and_stops_repair_but_not_deletion() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;

    world.annotate("Simple", "kro.run/reconcile", Some("Suspended")).await;
    let app = world.says("Simple", "suspends").await;
    assert_eq!(condition(&app, "ResourcesReady")["reason"], "ReconciliationSuspended");
    assert_eq!(app["status"]["seen"], "one");
    let mark = world.settle().await;
    world.patch("v1", "ConfigMap", "settings", json!({"data": {"value": "by hand"}})).await;
    world.writes(mark).await.assert_quiet();

    world.annotate("Simple", "kro.run/reconcile", None).await;
    world.wait_for("v1", "ConfigMap", "settings", |map| map["data"]["value"] == "one").await;
    world.annotate("Simple", "kro.run/reconcile", Some("disabled")).await;
    world.says("Simple", "suspends").await;
    world.remove("Simple").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn copying_the_instances_metadata_follows_edits_and_settles() {
    let world = World::shared().await;
    world.define("Copier", r"
schema: {}
resources:
- id: copy
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: copy, labels: '${schema.metadata.labels}', annotations: '${schema.metadata.annotations}'}
    data: {all: '${json.marshal(schema.metadata.annotations)}'}
").await;
    let mark = world.settle().await;
    world.converged("Copier", json!({})).await;
    world.writes(mark).await.assert_at_most(1 + 4);

    world
        .patch(&world.api(), "Copier", "app", json!({"metadata": {"labels": {"team": "a"}}}))
        .await;
    let copy = world
        .wait_for("v1", "ConfigMap", "copy", |copy| copy["metadata"]["labels"]["team"] == "a")
        .await;
    assert!(copy["metadata"]["labels"]["applyset.kubernetes.io/id"].is_null());
    assert_eq!(world.writes(mark).await.resource("configmaps").len(), 2);
}

#[tokio::test]
async fn a_refused_child_is_reported_and_retried_for_ever() {
    let flags = [
        "--dynamic-controller-rate-limiter-min-delay=1ms",
        "--dynamic-controller-rate-limiter-max-delay=20ms",
    ];
    let mut world = World::dedicated(&flags).await;
    world
        .define(
            "Simple",
            &ONE_CHILD.replace("{name: settings}", "{name: settings, namespace: later}"),
        )
        .await;
    world.instance("Simple", json!({})).await;
    let app = world.reaches("Simple", "ERROR").await;
    assert_eq!(
        message(&app, "Ready"),
        "resource \"settings\": cannot apply ConfigMap later/settings: namespaces \"later\" not found"
    );

    world.wait_for_passes(30.0).await;
    let metrics = world.controller().metrics().await;
    assert_eq!(metrics.sum("instance_reconcile_errors_total", &[]), Some(0.0));
    world
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}}))
        .await;
    world.reaches("Simple", "ACTIVE").await;
}

#[tokio::test]
async fn a_refused_child_does_not_wait_out_a_long_backoff() {
    let world = World::dedicated(&["--dynamic-controller-rate-limiter-min-delay=1000s"]).await;
    let spec = ONE_CHILD.replace("{name: settings}", "{name: settings, namespace: later}");
    world.define("Simple", &spec).await;
    world.instance("Simple", json!({})).await;
    world.reaches("Simple", "ERROR").await;
    world.settle().await;
    world
        .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}}))
        .await;
    world.reaches("Simple", "ACTIVE").await;
}

#[tokio::test]
async fn the_gates_add_events_and_metrics_that_end_with_the_instance() {
    let mut world = World::dedicated(&[
        "--feature-gates=InstanceConditionEvents=true,InstanceConditionMetrics=true",
    ])
    .await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    world.settle().await;
    let events = world.list("v1", "Event").await;
    let ready = events.iter().find(|event| event["reason"] == "Ready").unwrap();
    assert_eq!(
        (events.len(), &ready["type"], &ready["message"]),
        (4, &json!("Normal"), &json!("none -> True: Ready"))
    );
    let labels = [("name", "app"), ("condition_type", "Ready"), ("condition_status", "True")];
    let metrics = world.controller().metrics().await;
    assert!(metrics.sum("instance_condition_current_status_seconds", &labels).unwrap() > 0.0);
    assert_eq!(
        metrics.sum("instance_state_transitions_total", &[("to_state", "ACTIVE")]),
        Some(1.0)
    );

    // Nothing in the metrics remembers what is gone.
    world.remove("Simple").await;
    world
        .delete(crate::world::KRO, crate::world::DEFINITION, &world.definition_name("Simple"))
        .await;
    world
        .delete(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("simples.{}", world.group),
        )
        .await;
    let group = world.group.clone();
    let controller = &*world.controller();
    reconcile_testkit::eventually("the series to go", || async {
        let scrape = controller.metrics().await.to_string();
        scrape
            .lines()
            .find(|line| line.contains(&group))
            .map_or(Ok(()), |line| Err(line.to_owned()))
    })
    .await;
}
