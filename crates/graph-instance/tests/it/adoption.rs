//! An object that already exists is left alone, unless someone asks for it to be adopted.

use serde_json::{Value, json};

use crate::world::{ONE_CHILD, PART_OF, World, config_map, message, uid};

const ADOPT: &str = "fixpoint.dev/adopt";

/// One ConfigMap that is named by the instance, with these annotations.
fn named_child(annotations: &str) -> String {
    format!(
        r"
schema:
  spec: {{name: string}}
resources:
- id: child
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {{name: '${{schema.spec.name}}', annotations: {annotations}}}
    data: {{ours: '1'}}
"
    )
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

#[tokio::test]
async fn an_existing_object_is_a_conflict_until_it_is_offered_and_then_outlives_the_instance() {
    let world = World::shared().await;
    let reader = "- {id: reader, template: {apiVersion: v1, kind: Secret, metadata: {name: '${settings.metadata.name}'}}}";
    world.define("Simple", &format!("{ONE_CHILD}{reader}")).await;
    let theirs = json!({"value": "theirs", "more": "1"});
    let existing = world.as_manager("someone").apply(config_map("settings", &theirs)).await;

    world.instance("Simple", json!({})).await;
    let app = world.reaches("Simple", "ERROR").await;
    for part in [&format!("ConfigMap {}/settings", world.name()), "someone", "adopt=true"] {
        assert!(message(&app, "Ready").contains(part), "{part}: {:#}", app["status"]);
    }
    assert!(app["status"]["seen"].is_null());
    assert!(world.find("v1", "Secret", "settings").await.is_none());
    let mark = world.settle().await;
    world.annotate("Simple", "touched", Some("1")).await;
    world.writes(mark).await.assert_quiet();
    world.remove("Simple").await;
    assert_eq!(world.config_map("settings").await, existing);

    world.instance("Simple", json!({})).await;
    world.reaches("Simple", "ERROR").await;
    world.patch("v1", "ConfigMap", "settings", annotated(ADOPT, "true")).await;
    assert_eq!(world.reaches("Simple", "ACTIVE").await["status"]["seen"], "one");
    world.converged("Simple", json!({"value": "two"})).await;
    world.remove("Simple").await;
    let released = world.config_map("settings").await;
    assert_eq!(uid(&released), uid(&existing));
    assert_eq!(released["data"], json!({"value": "two", "more": "1"}));
    assert!(released["metadata"]["labels"][PART_OF].is_null());
    assert!(world.find("v1", "Secret", "settings").await.is_none());
}

#[tokio::test]
async fn a_template_adopts_but_deletes_only_what_it_made_or_is_told_to() {
    let world = World::shared().await;
    world.define("Keeper", &named_child("{fixpoint.dev/adopt: 'true'}")).await;
    let deleting = "{fixpoint.dev/adopt: 'true', kro.run/deletion-policy: Delete}";
    world.define("Owner", &named_child(deleting)).await;
    for name in ["kept", "doomed"] {
        world.create(config_map(name, &json!({}))).await;
    }
    world.converged("Keeper", json!({"name": "kept"})).await;
    world.converged("Keeper", json!({"name": "made"})).await;
    world.converged("Owner", json!({"name": "doomed"})).await;
    world.remove("Keeper").await;
    world.remove("Owner").await;
    for (name, stays) in [("kept", true), ("made", false), ("doomed", false)] {
        assert_eq!(world.find("v1", "ConfigMap", name).await.is_some(), stays, "{name}");
    }

    let owner = world.config_map("kept").await;
    let mut controlled = config_map("controlled", &json!({}));
    controlled["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "name": "kept", "uid": uid(&owner), "controller": true,
    }]);
    let controlled = world.create(controlled).await;
    world.instance("Owner", json!({"name": "controlled"})).await;
    world.says("Owner", "controlled by ConfigMap kept").await;
    world.remove("Owner").await;
    assert_eq!(world.config_map("controlled").await, controlled);
}

#[tokio::test]
async fn neither_copied_annotations_nor_copied_labels_make_an_object_ours() {
    let world = World::shared().await;
    world.define("Copier", &named_child("'${schema.metadata.annotations}'")).await;
    let child = {
        world.converged("Copier", json!({"name": "first"})).await;
        world.config_map("first").await
    };
    let mut lookalike = config_map("lookalike", &json!({"theirs": "1"}));
    lookalike["metadata"]["labels"] = child["metadata"]["labels"].clone();
    let strangers =
        [world.create(lookalike).await, world.create(config_map("plain", &json!({}))).await];

    world.annotate("Copier", ADOPT, Some("true")).await;
    for stranger in &strangers {
        let name = stranger["metadata"]["name"].as_str().unwrap();
        world.instance("Copier", json!({"name": name})).await;
        world.says("Copier", &format!("{name}: it already exists")).await;
        assert_eq!(world.config_map(name).await, *stranger);
    }
}

#[tokio::test]
async fn an_instance_is_never_its_own_child_and_never_deletes_its_namespace() {
    let world = World::shared().await;
    let asked = "annotations: {fixpoint.dev/adopt: 'true', kro.run/deletion-policy: Delete}";
    let home = format!(
        "
schema: {{}}
resources:
- {{id: home, template: {{apiVersion: v1, kind: Namespace, metadata: {{name: '${{schema.metadata.namespace}}', {asked}}}}}}}
"
    );
    world.define("Greedy", &home).await;
    world.converged("Greedy", json!({})).await;
    let itself = format!(
        "- {{id: itself, template: {{apiVersion: GROUP/v1, kind: Greedy, metadata: {{name: app, {asked}}}}}}}"
    );
    world.define("Greedy", &format!("{home}{itself}")).await;
    let app = world.says("Greedy", "its own child").await;
    assert!(app["metadata"]["labels"][PART_OF].is_null());

    world.remove("Greedy").await;
    let namespace = world.get("v1", "Namespace", world.name()).await;
    assert!(namespace["metadata"]["deletionTimestamp"].is_null());
    assert!(namespace["metadata"]["labels"][PART_OF].is_null());
}

#[tokio::test]
async fn a_child_marked_to_be_kept_stays_with_its_namespace_and_can_come_back() {
    const POLICY: &str = "kro.run/deletion-policy";
    const SPACE: &str = r"
schema:
  spec: {wanted: boolean | default=true}
resources:
- id: space
  template: {apiVersion: v1, kind: Namespace, metadata: {name: '${schema.metadata.namespace}-x'}}
- id: data
  includeWhen: ['${schema.spec.wanted}']
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: data, namespace: '${space.metadata.name}', annotations: {kro.run/deletion-policy: Delete}}
- id: late
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: late}}
";
    let world = World::shared().await;
    let space = world.within(&format!("{}-x", world.name()));
    world.define("Space", SPACE).await;
    world.converged("Space", json!({})).await;
    let data = space.patch("v1", "ConfigMap", "data", annotated(POLICY, "Orphaned")).await;
    world.settle().await;

    for wanted in [false, true] {
        world.converged("Space", json!({"wanted": wanted})).await;
        let now = space.get("v1", "ConfigMap", "data").await;
        assert_eq!(
            (uid(&now), now["metadata"]["labels"][PART_OF].is_string()),
            (uid(&data), wanted)
        );
    }

    // This policy never reaches the child.
    world.annotate("Space", "kro.run/reconcile", Some("suspended")).await;
    world.says("Space", "suspends").await;
    let kept = "name: late, annotations: {kro.run/deletion-policy: Orphaned}";
    world.define("Space", &SPACE.replace("name: late", kept)).await;
    world.settle().await;
    world.remove("Space").await;
    world.get("v1", "ConfigMap", "late").await;
    assert_eq!(uid(&space.get("v1", "ConfigMap", "data").await), uid(&data));
    let namespace = world.get("v1", "Namespace", space.name()).await;
    assert!(namespace["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn a_copy_of_another_instances_child_is_a_stranger_even_once_that_instance_is_gone() {
    let world = World::shared().await;
    world.define("First", &named_child("{}")).await;
    world.define("Second", &named_child("{}")).await;
    world.converged("First", json!({"name": "original"})).await;
    let mut copy = config_map("copy", &json!({"ours": "mine"}));
    copy["metadata"]["labels"] = world.config_map("original").await["metadata"]["labels"].take();
    let copy = world.create(copy).await;
    world.remove("First").await;

    world.instance("Second", json!({"name": "copy"})).await;
    world.says("Second", "adopt=true").await;
    assert_eq!(world.config_map("copy").await, copy);
    world.patch("v1", "ConfigMap", "copy", annotated(ADOPT, "true")).await;
    world.reaches("Second", "ACTIVE").await;
}
