//! A child that is to be kept survives whatever else is deleted around it.

use reconcile_testkit::Scope;
use serde_json::{Value, json};

use crate::world::{ONE_CHILD, PART_OF, World, uid};

const ORPHAN: &str = "annotations: {fixpoint.dev/deletion-policy: Orphan}";

async fn assert_intact(scope: &Scope, child: &Value) {
    let name = child["metadata"]["name"].as_str().unwrap();
    assert_eq!(uid(&scope.get("v1", "ConfigMap", name).await), uid(child));
    let namespace = scope.get("v1", "Namespace", scope.name()).await;
    assert!(namespace["metadata"]["deletionTimestamp"].is_null(), "{namespace}");
}

#[tokio::test]
async fn a_namespace_stays_while_it_holds_a_child_that_is_wanted_or_was_kept() {
    let world = World::shared().await;
    let space = world.within(&format!("{}-x", world.name()));
    let definition = format!(
        "
schema:
  spec: {{space: boolean, data: boolean}}
resources:
- id: space
  includeWhen: ['${{schema.spec.space}}']
  template: {{apiVersion: v1, kind: Namespace, metadata: {{name: {0}}}}}
- id: data
  includeWhen: ['${{schema.spec.data}}']
  template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: data, namespace: {0}, {ORPHAN}}}}}
",
        space.name()
    );
    world.define("Space", &definition).await;
    world.converged("Space", json!({"space": true, "data": true})).await;
    let data = space.get("v1", "ConfigMap", "data").await;
    for (has_space, has_data) in [(false, true), (true, false)] {
        world.converged("Space", json!({"space": has_space, "data": has_data})).await;
        assert_intact(&space, &data).await;
    }
    world.remove("Space").await;
    assert_intact(&space, &data).await;
}

#[tokio::test]
async fn a_nested_instances_kept_child_keeps_the_outer_ones_namespace() {
    let world = World::shared().await;
    let space = world.within(&format!("{}-x", world.name()));
    let inner = format!(
        "{{schema: {{}}, resources: [{{id: data, template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: data, {ORPHAN}}}}}}}]}}"
    );
    world.define("Inner", &inner).await;
    let outer = format!(
        "
schema: {{}}
resources:
- {{id: space, template: {{apiVersion: v1, kind: Namespace, metadata: {{name: {0}}}}}}}
- {{id: inner, template: {{apiVersion: GROUP/v1, kind: Inner, metadata: {{name: app, namespace: {0}}}, spec: {{}}}}}}
",
        space.name()
    );
    world.define("Outer", &outer).await;
    world.converged("Outer", json!({})).await;
    let data = space.wait_until_exists("v1", "ConfigMap", "data").await;
    world.remove("Outer").await;
    assert_intact(&space, &data).await;
}

#[tokio::test]
async fn a_policy_from_the_spec_counts_before_it_is_applied_and_leaves_no_owner_or_offer() {
    const OWNED: &str = r"
schema:
  spec: {policy: string, wanted: boolean}
resources:
- id: owner
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}
- id: data
  includeWhen: ['${schema.spec.wanted}']
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: data
      annotations: {fixpoint.dev/deletion-policy: '${schema.spec.policy}', fixpoint.dev/adopt: 'true'}
      ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: '${owner.metadata.uid}'}]
";
    let world = World::shared().await;
    world.define("Owned", OWNED).await;
    world.converged("Owned", json!({"policy": "Delete", "wanted": true})).await;
    let data = world.config_map("data").await;
    assert!(data["metadata"]["ownerReferences"].is_array());
    for wanted in [false, true] {
        world.converged("Owned", json!({"policy": "Orphan", "wanted": wanted})).await;
        let metadata = &world.config_map("data").await["metadata"];
        assert!(metadata["ownerReferences"].is_null(), "{metadata}");
        assert_eq!(metadata["annotations"]["fixpoint.dev/adopt"].is_string(), wanted);
    }
    world.remove("Owned").await;
    assert_intact(&world, &data).await;
}

#[tokio::test]
async fn a_template_that_becomes_a_reference_releases_its_object() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let made = world.config_map("settings").await;
    let (schema, _) = ONE_CHILD.split_once("resources:").unwrap();
    let reading = "resources: [{id: settings, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}}]";
    world.define("Simple", &format!("{schema}{reading}")).await;
    let is_released = |map: &Value| map["metadata"]["labels"][PART_OF].is_null();
    world.wait_for("v1", "ConfigMap", "settings", is_released).await;
    world.remove("Simple").await;
    assert_intact(&world, &made).await;
}
