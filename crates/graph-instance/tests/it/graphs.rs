//! The Graph kind.

use reconcile_testkit::{condition, parse_yaml};
use serde_json::{Value, json};

use crate::{
    accounts::{ALL, account, on},
    world::{KRO, World, config_map, is_judged, message, uid},
};

pub fn graph(name: &str, nodes: &str) -> Value {
    let spec = parse_yaml(&format!("nodes: {nodes}")).remove(0);
    json!({"apiVersion": KRO, "kind": "Graph", "metadata": {"name": name}, "spec": spec})
}

pub async fn graph_says(world: &World, name: &str, text: &str) -> Value {
    world
        .wait_for(KRO, "Graph", name, |it| is_judged(it) && message(it, "Ready").contains(text))
        .await
}

async fn trusting(world: World) -> World {
    account(&world, &world, "default", &world, on("*", &ALL)).await;
    world
}

async fn converged(world: &World, nodes: &str) -> Value {
    world.apply(graph("app", nodes)).await;
    let is_ready = |it: &Value| is_judged(it) && condition(it, "Ready")["status"] == "True";
    world.wait_for(KRO, "Graph", "app", is_ready).await
}

const EVERY_NODE: &str = r#"
- id: teams
  ref: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: HOME, selector: {matchLabels: {role: team}}}}
- id: names
  def: {prefix: outer}
- id: rooms
  forEach: [{team: '${teams}'}]
  def: {name: '${names.prefix}-${team.metadata.name}'}
- id: inner
  graph:
    nodes:
    - id: names
      def: {prefix: inner}
    - id: doors
      forEach: [{room: '${rooms}'}]
      template: {apiVersion: v1, kind: Secret, metadata: {name: '${room.name}'}, stringData: {by: '${names.prefix}'}}
    - id: never
      includeWhen: ['${names.prefix == "outer"}']
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: never}}
- id: index
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: index}
    data: {doors: '${inner.doors.map(it, it.metadata.name + ":" + string(it.data.by)).join(",")}', never: '${string(has(inner.never))}'}
- id: marks
  forEach: [{team: '${teams}'}]
  patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${team.metadata.name}'}, data: {index: '${index.metadata.name}'}}
"#;

#[tokio::test]
async fn all_five_kinds_of_node_follow_their_inputs_stay_quiet_and_are_taken_back() {
    let mut world = trusting(World::dedicated(&["--feature-gates=GraphKind=true"]).await).await;
    for name in ["a", "b"] {
        let mut team = config_map(name, &json!({"own": "kept"}));
        team["metadata"]["labels"] = json!({"role": "team"});
        world.apply(team).await;
    }
    let ready = converged(&world, &EVERY_NODE.replace("HOME", world.name())).await;
    assert_eq!(
        world.config_map("index").await["data"],
        json!({"doors": "outer-a:inner,outer-b:inner", "never": "false"})
    );
    assert_eq!(world.config_map("b").await["data"], json!({"own": "kept", "index": "index"}));
    let status = &ready["status"];
    let made: Vec<_> =
        status["managedResources"].as_array().unwrap().iter().map(|it| &it["nodeID"]).collect();
    assert_eq!(made, ["inner.doors", "inner.doors", "index"]);
    assert_eq!(status["contributions"].as_array().unwrap().len(), 2);
    assert_eq!(
        status["appliedServiceAccount"],
        format!("system:serviceaccount:{}:default", world.name())
    );

    let mark = world.settle().await;
    world.controller().restart();
    world.controller().wait_until_ready().await;
    reconcile_testkit::eventually("a pass over the Graph", || async {
        let requests = world.requests(mark).await;
        requests.iter().any(|it| it.verb == "get" && it.name == "b").then_some(()).ok_or("none")
    })
    .await;
    world.writes(mark).await.assert_quiet();

    world.patch("v1", "ConfigMap", "a", json!({"data": {"index": null}})).await;
    world.wait_for("v1", "ConfigMap", "a", |it| it["data"]["index"] == "index").await;
    world.patch("v1", "ConfigMap", "b", json!({"metadata": {"labels": null}})).await;
    world.wait_for("v1", "ConfigMap", "b", |it| it["data"] == json!({"own": "kept"})).await;
    world.wait_until_gone("v1", "Secret", "outer-b").await;

    // Neither a replace nor a spec that no longer compiles may stop the teardown.
    let broken = graph("app", "[{id: a, def: {b: '${typo}'}}]")["spec"].take();
    world
        .patch(KRO, "Graph", "app", json!({"metadata": {"annotations": null}, "spec": broken}))
        .await;
    graph_says(&world, "app", "typo").await;
    assert_eq!(world.children("v1", "Secret").await, ["outer-a"]);
    world.delete(KRO, "Graph", "app").await;
    world.wait_until_gone(KRO, "Graph", "app").await;
    assert_eq!(world.config_map("a").await["data"], json!({"own": "kept"}));
    assert!(
        world.children("v1", "Secret").await.is_empty()
            && world.children("v1", "ConfigMap").await.is_empty()
    );
}

#[tokio::test]
async fn readiness_is_reported_but_holds_no_node_back() {
    let world = trusting(World::shared().await).await;
    let nodes = r"
- id: first
  readyWhen: ['${has(first.data)}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: first}}
- id: second
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${first.metadata.name}-next'}}
- id: third
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${first.data.name}'}}
";
    world.apply(graph("app", nodes)).await;
    let waiting = graph_says(&world, "app", "has(first.data)").await;
    assert_eq!(condition(&waiting, "ResourcesConverged")["reason"], "WaitingForReadiness");
    assert_eq!(world.children("v1", "ConfigMap").await, ["first", "first-next"]);
    world.patch("v1", "ConfigMap", "first", json!({"data": {"other": "x"}})).await;
    world
        .wait_for(KRO, "Graph", "app", |it| condition(it, "Ready")["reason"] == "DataPending")
        .await;
    world.patch("v1", "ConfigMap", "first", json!({"data": {"name": "third"}})).await;
    world.wait_for_condition(KRO, "Graph", "app", "Ready", "True").await;
}

#[tokio::test]
async fn a_patch_creates_nothing_takes_no_field_by_force_and_reaches_a_status() {
    let world = trusting(World::shared().await).await;
    let patch = |id: &str, value: &str| {
        format!(
            "[{{id: {id}, patch: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: theirs}}, data: {{{value}}}}}}}]"
        )
    };
    world.apply(graph("app", &patch("one", "own: mine"))).await;
    graph_says(&world, "app", "theirs to exist").await;
    world.apply(config_map("theirs", &json!({"own": "theirs"}))).await;
    graph_says(&world, "app", "conflict").await;
    converged(&world, &patch("one", "more: a")).await;
    converged(&world, &patch("renamed", "more: b")).await;
    assert_eq!(world.config_map("theirs").await["data"], json!({"own": "theirs", "more": "b"}));

    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    world.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})).await;
    let status = "[{id: a, patch: {apiVersion: v1, kind: Service, metadata: {name: web}, status: {loadBalancer: {ingress: [{hostname: web.example.com}]}}}}]";
    converged(&world, status).await;
    let ingress = async || {
        world.get("v1", "Service", "web").await["status"]["loadBalancer"]["ingress"].take()
    };
    assert_eq!(ingress().await[0]["hostname"], "web.example.com");
    world.delete(KRO, "Graph", "app").await;
    world.wait_until_gone(KRO, "Graph", "app").await;
    assert!(ingress().await.is_null());
}

#[tokio::test]
async fn an_object_that_the_status_lists_by_uid_is_taken_over() {
    let world = trusting(World::shared().await).await;
    let made = world.as_manager("predecessor").apply(config_map("old", &json!({}))).await;
    let nodes = "[{id: old, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: old}}}]";
    world.apply(graph("app", nodes)).await;
    graph_says(&world, "app", "already exists").await;
    let listed = json!([{"nodeID": "old", "apiVersion": "v1", "kind": "ConfigMap", "namespace": world.name(), "name": "old", "uid": uid(&made)}]);
    world.patch_status(KRO, "Graph", "app", json!({"managedResources": listed})).await;
    world.wait_for_condition(KRO, "Graph", "app", "Ready", "True").await;
    world.delete(KRO, "Graph", "app").await;
    world.wait_until_gone("v1", "ConfigMap", "old").await;
}

#[tokio::test]
async fn a_graph_that_makes_itself_stops_at_the_limit() {
    let world = trusting(World::shared().await).await;
    // Each reads the spec of the first, and finds a name that is not yet taken.
    let nodes = r#"
- id: seed
  ref: {apiVersion: kro.run/v1alpha1, kind: Graph, metadata: {name: app}}
- id: mark
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: mark-x}}
- id: next
  template:
    apiVersion: kro.run/v1alpha1
    kind: Graph
    metadata: {name: 'g-${mark.metadata.name}'}
    spec: '${json.unmarshal(json.marshal(seed.spec).replace("mark" + "-x", mark.metadata.name + "x"))}'
"#;
    world.apply(graph("app", nodes)).await;
    let last = format!("g-mark-{}", "x".repeat(20));
    graph_says(&world, &last, "limit of 20 levels").await;
    assert_eq!(world.list(KRO, "Graph").await.len(), 21);
}

#[tokio::test]
async fn a_child_that_becomes_a_patch_stays_and_a_copy_leaves_the_patch_alone() {
    let world = trusting(World::shared().await).await;
    let node = |id: &str, how: &str, data: &str| {
        format!(
            "[{{id: {id}, {how}: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: shared}}, data: {{{data}}}}}}}]"
        )
    };
    converged(&world, &node("made", "template", "own: kept")).await;
    let made = world.config_map("shared").await;
    let original = converged(&world, &node("patched", "patch", "more: set")).await;

    let mark = world.settle().await;
    let mut copy = graph("copy", "[{id: a, def: {b: c}}]");
    copy["metadata"]["annotations"] = original["metadata"]["annotations"].clone();
    world.create(copy).await;
    world.wait_for_condition(KRO, "Graph", "copy", "Ready", "True").await;
    world.delete(KRO, "Graph", "copy").await;
    world.wait_until_gone(KRO, "Graph", "copy").await;
    world.writes(mark).await.resource("configmaps").assert_quiet();
    let shared = world.config_map("shared").await;
    assert_eq!(
        (uid(&shared), &shared["data"]),
        (uid(&made), &json!({"own": "kept", "more": "set"}))
    );
}
