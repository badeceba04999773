//! Teardown needs only what the instance recorded.

use kube::api::DeleteParams;
use reconcile_testkit::{Controller, Scope, condition, crd};
use serde_json::json;

use crate::world::{BINARY, DEFINITION, KRO, ONE_CHILD, World, message, uid};

const CRD: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
const LAYERS: &str = r"
schema:
  status: {top: '${top.metadata.name}'}
resources:
- id: input
  externalRef: {apiVersion: v1, kind: Secret, metadata: {name: input}}
- id: base
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {from: '${input.metadata.name}'}}
- id: middle
  template: {apiVersion: GROUP/v1, kind: Gadget, metadata: {name: '${base.metadata.name}-middle'}}
- id: top
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: top}, data: {upon: '${middle.metadata.name}'}}
";

async fn layered() -> World {
    let world = World::shared().await;
    world.install_crd(crd(&world.group, "Gadget")).await;
    world.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "input"}})).await;
    world.define("Layered", LAYERS).await;
    world.converged("Layered", json!({})).await;
    world
}

fn held(by: &[&str]) -> serde_json::Value {
    json!({"metadata": {"finalizers": by}})
}

#[tokio::test]
async fn children_go_in_reverse_order_without_the_inputs_or_the_definition() {
    let world = layered().await;
    world.patch(&world.api(), "Gadget", "base-middle", held(&["example.com/slow"])).await;
    world.delete("v1", "Secret", "input").await;
    world.delete(KRO, DEFINITION, &world.definition_name("Layered")).await;
    world.wait_until_gone(KRO, DEFINITION, &world.definition_name("Layered")).await;

    world.delete(&world.api(), "Layered", "app").await;
    let app = world.reaches("Layered", "DELETING").await;
    let waiting = condition(&app, "ResourcesReady");
    assert_eq!(
        (&waiting["status"], &waiting["reason"]),
        (&json!("Unknown"), &json!("UnderDeletion"))
    );
    assert_eq!(
        waiting["message"],
        format!("waiting for Gadget {}/base-middle to be deleted", world.name())
    );
    assert_eq!(world.children("v1", "ConfigMap").await, ["base"]);

    world.patch(&world.api(), "Gadget", "base-middle", held(&[])).await;
    world.wait_until_gone(&world.api(), "Layered", "app").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_child_that_lingers_holds_back_only_what_it_depends_on_also_without_the_definition() {
    let world = World::shared().await;
    let chains = r"
schema: {}
resources:
- {id: needed, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: needed}}}
- {id: slow, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${needed.metadata.name}-slow'}}}
- {id: free, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: free}}}
- {id: quick, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${free.metadata.name}-quick'}}}
";
    world.define("Chains", chains).await;
    world.converged("Chains", json!({})).await;
    world.patch("v1", "ConfigMap", "needed-slow", held(&["example.com/slow"])).await;
    world.delete(KRO, DEFINITION, &world.definition_name("Chains")).await;
    world.wait_until_gone(KRO, DEFINITION, &world.definition_name("Chains")).await;

    world.delete(&world.api(), "Chains", "app").await;
    world.reaches("Chains", "DELETING").await;
    assert_eq!(world.children("v1", "ConfigMap").await, ["needed", "needed-slow"]);
}

#[tokio::test]
async fn a_kind_that_has_vanished_does_not_block_deletion() {
    let world = layered().await;
    world.annotate("Layered", "kro.run/reconcile", Some("suspended")).await;
    world.says("Layered", "suspends").await;
    world.delete(CRD.0, CRD.1, &format!("gadgets.{}", world.group)).await;
    let app = world.says("Layered", "no usable revision").await;
    assert!(message(&app, "GraphResolved").contains("Gadget"));
    world.remove("Layered").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn a_terminating_namespace_empties() {
    let world = layered().await;
    world.delete("v1", "Namespace", world.name()).await;
    world.wait_until_gone(&world.api(), "Layered", "app").await;
}

#[tokio::test]
async fn a_terminating_child_is_waited_for_and_then_recreated() {
    let world = layered().await;
    let old = world.patch("v1", "ConfigMap", "base", held(&["example.com/slow"])).await;
    world.delete("v1", "ConfigMap", "base").await;
    let app = world.says("Layered", "is being deleted").await;
    assert_eq!(condition(&app, "ResourcesReady")["reason"], "ResourceDeleting");

    world.patch("v1", "ConfigMap", "base", held(&[])).await;
    world.reaches("Layered", "ACTIVE").await;
    assert_ne!(uid(&world.config_map("base").await), uid(&old));
}

#[tokio::test]
async fn an_altered_inventory_is_mended_and_blocks_a_deletion_only_without_the_definition() {
    const KINDS: &str = "applyset.kubernetes.io/contains-group-kinds";
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    world.annotate("Simple", KINDS, Some("")).await;
    world.until("Simple", |app| app["metadata"]["annotations"][KINDS] == "ConfigMap").await;

    world.patch("v1", "ConfigMap", "settings", held(&["example.com/slow"])).await;
    world.delete(&world.api(), "Simple", "app").await;
    world.reaches("Simple", "DELETING").await;
    let mark = world.settle().await;
    world.annotate("Simple", KINDS, Some("")).await;
    // It still finds the child, so it has nothing new to say.
    world.writes(mark).await.assert_quiet();

    let definition = world.definition_name("Simple");
    world.delete(KRO, DEFINITION, &definition).await;
    world.wait_until_gone(KRO, DEFINITION, &definition).await;
    let (api, revision) = ("internal.kro.run/v1alpha1", format!("{definition}-r00001"));
    // The garbage collector may have been first.
    let _ = Scope::api(&world, api, "GraphRevision")
        .await
        .delete(&revision, &DeleteParams::default())
        .await;
    world.settle().await;
    world.annotate("Simple", "touched", Some("1")).await;
    world.says("Simple", "does not match the inventory").await;
    world.annotate("Simple", KINDS, Some("ConfigMap")).await;
    world.patch("v1", "ConfigMap", "settings", held(&[])).await;
    world.wait_until_gone(&world.api(), "Simple", "app").await;
}

#[tokio::test]
async fn a_child_that_can_be_listed_but_not_watched_is_still_seen_to_go() {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let mut world = World::dedicated(&[]).await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    world.patch("v1", "ConfigMap", "settings", held(&["example.com/slow"])).await;

    // This user has rights to ConfigMaps in one namespace only.
    let user = world.cluster.user("confined").await;
    let rules =
        |groups: &[&str]| json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let metadata = json!({"name": "core"});
    world.apply(json!({"apiVersion": RBAC, "kind": "Role", "metadata": metadata, "rules": rules(&[""])})).await;
    let binding = json!({
        "apiVersion": RBAC, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "core"}, "subjects": [{"kind": "User", "name": user.name()}],
    });
    world.apply(binding).await;
    let groups = ["kro.run", "internal.kro.run", "apiextensions.k8s.io", &world.group];
    world.cluster.grant(&user, rules(&groups)).await;
    world.adopt(user.name().to_owned(), Controller::start(BINARY, &user, &[]).await);

    world.delete(&world.api(), "Simple", "app").await;
    world.says("Simple", "to be deleted").await;
    world.patch("v1", "ConfigMap", "settings", held(&[])).await;
    world.wait_until_gone(&world.api(), "Simple", "app").await;
}

#[tokio::test]
async fn deleting_a_job_takes_its_pods() {
    let world = World::shared().await;
    world
        .define(
            "Task",
            r"
schema: {}
resources:
- id: job
  template:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: job}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: work, image: work}]}}}
",
        )
        .await;
    world.converged("Task", json!({})).await;
    world.wait_for("batch/v1", "Job", "job", |job| job["status"]["active"] == 1).await;
    let pod = world.list("v1", "Pod").await.remove(0);
    world.remove("Task").await;
    world.wait_until_gone("v1", "Pod", pod["metadata"]["name"].as_str().unwrap()).await;
}

#[tokio::test]
async fn with_crd_deletion_allowed_everything_goes_with_the_definition() {
    let world = World::dedicated(&["--allow-crd-deletion"]).await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    world.cluster.restart_controller_manager();

    world.delete(KRO, DEFINITION, &world.definition_name("Simple")).await;
    world.wait_until_gone(CRD.0, CRD.1, &format!("simples.{}", world.group)).await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
    let revision = format!("{}-r00001", world.definition_name("Simple"));
    world.wait_until_gone("internal.kro.run/v1alpha1", "GraphRevision", &revision).await;
}

#[tokio::test]
async fn a_definition_deleted_with_orphaning_keeps_its_crd_even_if_crd_deletion_is_allowed() {
    let world = World::dedicated(&["--allow-crd-deletion"]).await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    world.cluster.restart_controller_manager();

    let (name, mark) = (world.definition_name("Simple"), world.settle().await);
    let definitions = Scope::api(&world, KRO, DEFINITION).await;
    definitions.delete(&name, &DeleteParams::orphan()).await.unwrap();
    world.wait_until_gone(KRO, DEFINITION, &name).await;
    assert!(world.writes(mark).await.iter().all(|write| write.verb != "delete"));
    let crd = world.get(CRD.0, CRD.1, &format!("simples.{}", world.group)).await;
    assert!(crd["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(world.children("v1", "ConfigMap").await, ["settings"]);
}

#[tokio::test]
async fn a_terminating_stranger_with_a_childs_name_is_waited_for_too() {
    let world = World::shared().await;
    let metadata = json!({"name": "settings", "finalizers": ["example.com/slow"]});
    world.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).await;
    world.delete("v1", "ConfigMap", "settings").await;
    world.define("Simple", ONE_CHILD).await;
    world.instance("Simple", json!({})).await;
    world.says("Simple", "is being deleted").await;
    world.settle().await;

    world.patch("v1", "ConfigMap", "settings", held(&[])).await;
    assert_eq!(world.reaches("Simple", "ACTIVE").await["status"]["seen"], "one");
}
