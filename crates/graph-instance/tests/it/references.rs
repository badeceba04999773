//! `externalRef`, and keeping Secret data out of everything else.

use serde_json::{Value, json};

use crate::world::{World, message};

fn map(name: &str, labels: &Value, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": {"value": value}})
}

#[tokio::test]
async fn a_named_reference_is_awaited_followed_and_never_written() {
    let world = World::shared().await;
    world
        .define(
            "Reader",
            r"
schema: {}
resources:
- id: source
  externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: source}}
- id: copy
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: '${source.data}'}
",
        )
        .await;
    let mark = world.settle().await;
    world.instance("Reader", json!({})).await;
    let app = world.reaches("Reader", "IN_PROGRESS").await;
    assert_eq!(
        message(&app, "Ready"),
        format!("resource \"source\": waiting for ConfigMap {}/source to exist", world.name())
    );

    for value in ["one", "two"] {
        world.apply(map("source", &json!({}), value)).await;
        world.wait_for("v1", "ConfigMap", "copy", |copy| copy["data"]["value"] == value).await;
    }
    let calm = world.settle().await;
    world.apply(map("unrelated", &json!({}), "x")).await;
    world.annotate("Reader", "poke", Some("1")).await;
    world.settle().await;
    world.requests(calm).await.assert_at_most(0);

    // A pending expression prunes nothing.
    world.delete("v1", "ConfigMap", "source").await;
    world.reaches("Reader", "IN_PROGRESS").await;
    world.get("v1", "ConfigMap", "copy").await;
    world.apply(map("source", &json!({}), "three")).await;
    world.remove("Reader").await;
    world.writes(mark).await.named("source").assert_quiet();
}

#[tokio::test]
async fn a_selector_follows_objects_in_and_out_across_namespaces() {
    let world = World::shared().await;
    world.define("Collector", r"
schema:
  status: {values: '${found.map(m, m.data.value)}'}
resources:
- id: found
  externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {selector: {matchLabels: {for: '${schema.metadata.namespace}'}}}}
").await;
    assert_eq!(world.converged("Collector", json!({})).await["status"]["values"], json!([]));
    let sees = async |values: Value| {
        world.until("Collector", |app| app["status"]["values"] == values).await
    };
    let (elsewhere, labels) = (world.namespace("zz").await, json!({"for": world.name()}));

    elsewhere.apply(map("a", &labels, "far")).await;
    world.apply(map("b", &labels, "near")).await;
    sees(json!(["near", "far"])).await;
    world.apply(map("b", &json!({}), "near")).await;
    sees(json!(["far"])).await;
    elsewhere.delete("v1", "ConfigMap", "a").await;
    sees(json!([])).await;
}

#[tokio::test]
async fn secret_data_reaches_no_status_event_or_log() {
    const CANARY: &str = "canary with spaces";
    let flags = ["--feature-gates=InstanceConditionEvents=true", "--zap-log-level=10"];
    let mut world = World::dedicated(&flags).await;
    world.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "input"}, "stringData": {"token": CANARY}})).await;
    world.define("Leaky", r"
schema:
  spec: {way: string}
resources:
- id: input
  externalRef: {apiVersion: v1, kind: Secret, metadata: {name: input}}
- id: copy
  template: {apiVersion: v1, kind: Secret, metadata: {name: copy}, data: {token: '${base64.encode(input.data.token)}'}}
- id: parsed
  includeWhen: ['${schema.spec.way == ''expression''}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: parsed}, data: {port: '${string(int(string(copy.data.token)))}'}}
- id: labelled
  includeWhen: ['${schema.spec.way == ''server''}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {token: '${string(copy.data.token)}'}}}
- id: named
  includeWhen: ['${schema.spec.way == ''namespace''}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: named, namespace: '${string(copy.data.token)}'}}
").await;

    let mut seen = String::new();
    for (way, resource) in
        [("expression", "parsed"), ("server", "labelled"), ("namespace", "named")]
    {
        world.instance("Leaky", json!({"way": way})).await;
        let app = world.reaches("Leaky", "ERROR").await;
        assert!(message(&app, "Ready").contains(resource), "{}", app["status"]);
        seen += &app.to_string();
    }
    assert_eq!(
        world.get("v1", "Secret", "copy").await["data"]["token"],
        "Y2FuYXJ5IHdpdGggc3BhY2Vz"
    );
    seen += &json!(world.list("v1", "Event").await).to_string();
    seen += &world.controller().metrics().await.to_string();
    seen += &world.log();
    let leak = seen.lines().find(|line| line.contains("canary") || line.contains("Y2FuYXJ5"));
    assert_eq!(leak, None);
    world.remove("Leaky").await;
}

#[tokio::test]
async fn a_missing_reference_that_nothing_wanted_needs_does_not_hold_up_pruning() {
    const OPTIONAL: &str = r"
schema:
  spec: {wanted: boolean}
resources:
- id: input
  externalRef: {apiVersion: v1, kind: Secret, metadata: {name: input}}
- id: user
  includeWhen: ['${schema.spec.wanted}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: user}, data: {from: '${input.metadata.name}'}}
";
    let world = World::shared().await;
    world.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "input"}})).await;
    world.define("Optional", OPTIONAL).await;
    world.converged("Optional", json!({"wanted": true})).await;
    world.delete("v1", "Secret", "input").await;
    world.says("Optional", "to exist").await;
    assert_eq!(world.children("v1", "ConfigMap").await, ["user"]);

    world.instance("Optional", json!({"wanted": false})).await;
    world.wait_until_gone("v1", "ConfigMap", "user").await;
}
