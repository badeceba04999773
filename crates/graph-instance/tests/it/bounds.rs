//! No instance can grow without end, or use up what others need.

use reconcile_testkit::eventually;
use serde_json::json;

use crate::world::{World, message};

#[tokio::test]
async fn an_instance_past_the_limit_on_children_or_on_memory_applies_nothing() {
    let world = World::shared().await;
    let collection = |index| {
        format!(
            "- {{id: part{index}, forEach: [{{i: '${{lists.range(schema.spec.size)}}'}}], template: \
             {{apiVersion: GROUP/v1, kind: Part, metadata: {{name: 'p{index}-${{string(i)}}'}}, spec: {{maps: '${{schema.spec.maps}}'}}}}}}\n"
        )
    };
    world.install_crd(reconcile_testkit::crd(&world.group, "Part")).await;
    let resources: String = (0..6).map(collection).collect();
    let schema = "schema: {spec: {size: integer, maps: '[]map[string]string'}}";
    world.define("Fan", &format!("{schema}\nresources:\n{resources}")).await;

    world.instance("Fan", json!({"size": 1000, "maps": []})).await;
    world.says("Fan", "more children than the limit of 5000").await;
    // Little text, but much memory once it is parsed.
    world.instance("Fan", json!({"size": 100, "maps": vec![json!({}); 4000]})).await;
    world.says("Fan", "memory limit of 384 MiB").await;
    assert!(world.children(&world.api(), "Part").await.is_empty());

    // More than a small pass may hold.
    world.converged("Fan", json!({"size": 1, "maps": vec![json!({}); 1000]})).await;
    assert_eq!(world.children(&world.api(), "Part").await.len(), 6);
}

#[tokio::test]
async fn definitions_that_create_each_other_stop_and_say_why() {
    let world = World::shared().await;
    let making = |kind: &str| {
        let child = format!(
            "{{apiVersion: GROUP/v1, kind: {kind}, metadata: {{name: '${{schema.metadata.name}}x'}}}}"
        );
        format!("schema: {{}}\nresources:\n- {{id: next, template: {child}}}")
    };
    world.define("Hen", "schema: {}").await;
    world.define("Egg", &making("Hen")).await;
    world.define("Hen", &making("Egg")).await;
    world.instance("Hen", json!({})).await;

    let last = format!("app{}", "x".repeat(20));
    let is_stopped = |hen: &_| message(hen, "Ready").contains("limit of 20 levels");
    world.wait_for(&world.api(), "Hen", &last, is_stopped).await;
    assert_eq!(world.list(&world.api(), "Egg").await.len(), 10);
    world.remove("Hen").await;
    assert!(world.list(&world.api(), "Egg").await.is_empty());
}

#[tokio::test]
async fn a_status_that_feeds_on_itself_is_slowed() {
    let world = World::shared().await;
    let mirror = r"
schema:
  status: {version: '${itself.metadata.resourceVersion}'}
resources:
- {id: itself, externalRef: {apiVersion: GROUP/v1, kind: Mirror, metadata: {name: app}}}
";
    world.define("Mirror", "schema: {}").await;
    world.define("Mirror", mirror).await;
    world.instance("Mirror", json!({})).await;
    eventually("the guard to step in", || async {
        let is_slowed =
            |line: &str| line.contains(world.name()) && line.contains("status keeps being");
        world.log().lines().any(is_slowed).then_some(()).ok_or("not yet")
    })
    .await;
    // Unguarded, it would never pause.
    world.settle().await;
    world.remove("Mirror").await;
}
