//! Definitions and Graphs that act as a ServiceAccount get its rights, and no more.

use reconcile_testkit::{Scope, condition, unique};
use serde_json::{Value, json};

use crate::{
    graphs::{graph, graph_says},
    world::{KRO, ONE_CHILD, World, config_map, message},
};

pub const ALL: [&str; 6] = ["get", "list", "watch", "create", "patch", "delete"];

/// Creates the account `name` in `home`, and gives it `rules` in `scope`.
pub async fn account(world: &World, home: &Scope, name: &str, scope: &Scope, rules: Value) {
    home.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}))
        .await;
    let user = world
        .cluster
        .user_named(&format!("system:serviceaccount:{}:{name}", home.name()), None)
        .await;
    scope.grant(&user, rules).await;
}

pub fn on(resource: &str, verbs: &[&str]) -> Value {
    json!([{"apiGroups": ["*"], "resources": [resource], "verbs": verbs}])
}

async fn revoke_all(scope: &Scope) {
    let rbac = "rbac.authorization.k8s.io/v1";
    for binding in scope.list(rbac, "RoleBinding").await {
        scope.delete(rbac, "RoleBinding", binding["metadata"]["name"].as_str().unwrap()).await;
    }
}

#[tokio::test]
async fn a_definition_acts_as_its_account_on_every_revision_and_after_it_is_deleted() {
    let world = World::shared().await;
    world.define("App", ONE_CHILD).await;
    let limited = format!(
        "serviceAccountName: maker{}",
        ONE_CHILD.replace("name: settings}", "name: settings, labels: {a: b}}")
    );
    world.define("App", &limited).await;
    let pinned = json!({"name": "app", "annotations": {"kro.run/graph-revision": "1"}});
    world.apply(json!({"apiVersion": world.api(), "kind": "App", "metadata": pinned})).await;
    world.says("App", &format!("ServiceAccount {}/maker does not exist", world.name())).await;

    account(&world, &world, "maker", &world, on("configmaps", &["get", "list"])).await;
    world.says("App", r#"maker" cannot patch resource "configmaps""#).await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
    account(&world, &world, "maker", &world, on("configmaps", &ALL)).await;
    world.annotate("App", "kro.run/graph-revision", None).await;
    world.reaches("App", "ACTIVE").await;

    // An edit that is refused does not take the account away.
    world.submit(world.definition("App", &ONE_CHILD.replace("spec.value", "spec.typo"))).await;
    revoke_all(&world).await;
    world.settle().await;
    world.instance("App", json!({"value": "two"})).await;
    world.says("App", r#"maker" cannot list resource "configmaps""#).await;
    account(&world, &world, "maker", &world, on("configmaps", &ALL)).await;

    world.delete(KRO, "ResourceGraphDefinition", &world.definition_name("App")).await;
    world.wait_until_gone(KRO, "ResourceGraphDefinition", &world.definition_name("App")).await;
    revoke_all(&world).await;
    world.settle().await;
    world.delete(&world.api(), "App", "app").await;
    world.says("App", r#"maker" cannot delete resource "configmaps""#).await;
    account(&world, &world, "maker", &world, on("configmaps", &ALL)).await;
    world.wait_until_gone(&world.api(), "App", "app").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn what_is_cached_for_one_account_is_not_shown_to_another() {
    let world = World::shared().await;
    let secret = unique("word");
    world.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"word": secret}})).await;
    let copier = |name: &str| {
        let nodes = format!(
            r"
- id: login
  ref: {{apiVersion: v1, kind: Secret, metadata: {{name: login}}}}
- id: copy
  template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{word: '${{string(login.data.word)}}'}}}}
"
        );
        let mut graph = graph(name, &nodes);
        graph["spec"]["serviceAccountName"] = name.into();
        graph
    };
    account(&world, &world, "trusted", &world, on("*", &ALL)).await;
    account(&world, &world, "nosy", &world, on("configmaps", &ALL)).await;
    world.apply(copier("trusted")).await;
    assert_eq!(world.config_map("trusted").await["data"]["word"], secret);
    world.apply(copier("nosy")).await;
    graph_says(&world, "nosy", r#"nosy" cannot get resource "secrets""#).await;
    assert!(world.find("v1", "ConfigMap", "nosy").await.is_none());
}

#[tokio::test]
async fn a_child_is_no_longer_read_once_the_right_is_gone_and_the_namespace_can_still_go() {
    let world = World::shared().await;
    let elsewhere = world.cluster.namespace("elsewhere").await;
    account(&world, &world, "default", &world, on("configmaps", &ALL)).await;
    account(&world, &world, "default", &elsewhere, on("configmaps", &ALL)).await;
    world.apply(config_map("theirs", &json!({"own": "kept"}))).await;
    let nodes = r"
- id: far
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: ELSEWHERE}}
- id: near
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: near}, data: {seen: '${far.?data.?note.orValue(far.metadata.name)}'}}
- id: mark
  patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {a: b}}
";
    world.apply(graph("spy", &nodes.replace("ELSEWHERE", elsewhere.name()))).await;
    world.wait_for_condition(KRO, "Graph", "spy", "Ready", "True").await;
    revoke_all(&elsewhere).await;
    world.settle().await;
    elsewhere.patch("v1", "ConfigMap", "far", json!({"data": {"note": "private"}})).await;
    graph_says(&world, "spy", r#"cannot list resource "configmaps""#).await;
    assert_eq!(world.config_map("near").await["data"]["seen"], "far");

    elsewhere.delete("v1", "ConfigMap", "far").await;
    world.cluster.delete("v1", "Namespace", world.name()).await;
    world.wait_until_gone(KRO, "Graph", "spy").await;
}

#[tokio::test]
async fn nothing_acts_as_the_controller_itself() {
    let mut world = World::without_controller().await;
    let own =
        world.cluster.user_named("system:serviceaccount:default:own", Some("system:masters")).await;
    let flags = ["--feature-gates=GraphKind=true"];
    world.adopt(
        own.name().to_owned(),
        reconcile_testkit::Controller::start(crate::world::BINARY, &own, &flags).await,
    );
    let home = world.cluster.within("default");
    home.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}}))
        .await;
    let mut graph =
        graph("sly", "[{id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}]");
    graph["spec"]["serviceAccountName"] = "own".into();
    home.apply(graph).await;
    let refused = home.wait_for_condition(KRO, "Graph", "sly", "Accepted", "False").await;
    assert_eq!(condition(&refused, "Ready")["reason"], "InvalidGraph");
    assert!(message(&refused, "Ready").contains("the controller's own"));
    assert!(home.find("v1", "ConfigMap", "a").await.is_none());
}
