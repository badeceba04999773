//! What people do to clusters loses nothing and leaks nothing.

use kube::api::{DeleteParams, PostParams};
use reconcile_testkit::{
    Scope,
    tools::{self, Tool},
};
use serde_json::{Value, json};

use crate::world::{ONE_CHILD, PART_OF, World, config_map, uid};

const SHOP: &str = r"
schema:
  spec: {public: boolean | default=false, elsewhere: string}
resources:
- id: settings
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
- id: front
  includeWhen: ['${schema.spec.public}']
  template: {apiVersion: v1, kind: Secret, metadata: {name: front, namespace: '${schema.spec.elsewhere}'}}
";

const LOGIN: &str = r"
schema:
  spec: {users: 'map[string]string'}
resources:
- id: users
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: users}, data: '${schema.spec.users}'}
- id: web
  template:
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec:
      clusterIP: None
      ports: ${schema.spec.users.map(user, {'name':user, 'port':size(user)})}
";

/// What `kubectl get -o yaml` saves, less what ties it to one cluster.
fn export(object: &Value) -> Value {
    let mut export = object.clone();
    export.as_object_mut().unwrap().remove("status");
    let kept = ["name", "labels", "annotations", "finalizers"];
    export["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    export
}

/// As a backup tool does, which puts `managedFields` back afterwards.
async fn restore(into: &Scope, object: &Value, with_managed_fields: bool) -> Value {
    let restored = into.create(export(object)).await;
    if with_managed_fields {
        let text = |field: &Value| field.as_str().unwrap().to_owned();
        let (api, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let patch = json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}});
        into.patch(&api, &kind, &text(&object["metadata"]["name"]), patch).await;
    }
    restored
}

/// As `kubectl replace` does.
async fn replace(world: &World, kind: &str, manifest: &Value) {
    let api = Scope::api(world, &world.api(), kind).await;
    reconcile_testkit::eventually("the replacement", || async {
        let mut manifest = manifest.clone();
        manifest["metadata"]["resourceVersion"] =
            json!(api.get("app").await?.metadata.resource_version);
        api.replace("app", &PostParams::default(), &serde_json::from_value(manifest).unwrap()).await
    })
    .await;
}

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

/// Deletes `app` with `--cascade=orphan`.
async fn orphan(world: &World, kind: &str) {
    let api = Scope::api(world, &world.api(), kind).await;
    api.delete("app", &DeleteParams::orphan()).await.unwrap();
}

#[tokio::test]
async fn no_child_outlives_its_condition_when_the_inventory_is_wiped_or_put_back() {
    let world = World::shared().await;
    let elsewhere = world.cluster.namespace("elsewhere").await;
    world.define("Shop", SHOP).await;
    let older = export(&world.converged("Shop", json!({})).await);
    let mut bare = older.clone();
    bare["metadata"] = json!({"name": "app"});

    for manifest in [&bare, &older] {
        world.converged("Shop", json!({"public": true, "elsewhere": elsewhere.name()})).await;
        elsewhere.get("v1", "Secret", "front").await;
        replace(&world, "Shop", manifest).await;
        elsewhere.wait_until_gone("v1", "Secret", "front").await;
        world.reaches("Shop", "ACTIVE").await;
    }
    let mark = world.settle().await;
    world.annotate("Shop", "touched", Some("1")).await;
    assert!(world.writes(mark).await.is_empty());
}

#[tokio::test]
async fn what_happened_while_the_controller_was_down_is_honoured() {
    let mut world = World::dedicated(&[]).await;
    world.define("Simple", ONE_CHILD).await;
    world.define("Shop", &SHOP.replace("name: settings", "name: shop")).await;
    world.converged("Simple", json!({})).await;
    let child = world.config_map("settings").await;
    let older = export(&world.converged("Shop", json!({})).await);
    world.converged("Shop", json!({"public": true, "elsewhere": "default"})).await;
    world.controller().kill();

    // The garbage collector takes its finalizer off, and someone else writes later.
    orphan(&world, "Simple").await;
    world.patch(&world.api(), "Simple", "app", finalizers(&["kro.run/finalizer"])).await;
    world.annotate("Simple", "touched", Some("1")).await;
    replace(&world, "Shop", &older).await;
    world.delete(&world.api(), "Shop", "app").await;

    world.restart().await;
    for kind in ["Simple", "Shop"] {
        world.wait_until_gone(&world.api(), kind, "app").await;
    }
    assert_eq!(world.children("v1", "ConfigMap").await, ["settings"]);
    assert!(world.within("default").find("v1", "Secret", "front").await.is_none());

    // An instance of the same name has its children back.
    world.converged("Simple", json!({})).await;
    assert_eq!(uid(&world.config_map("settings").await), uid(&child));
    world.remove("Simple").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn an_orphaning_deletion_keeps_the_children() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let child = world.config_map("settings").await;
    orphan(&world, "Simple").await;
    // The garbage collector may not know the kind yet, so the instance can linger.
    reconcile_testkit::eventually("our finalizer to go", || async {
        let app = world.find(&world.api(), "Simple", "app").await.unwrap_or_default();
        let held = app["metadata"]["finalizers"].to_string();
        if held.contains("kro.run") { Err(held) } else { Ok(()) }
    })
    .await;
    assert_eq!(world.config_map("settings").await, child);
}

#[tokio::test]
async fn a_restore_into_another_namespace_rejoins_and_the_original_leaves_it_alone() {
    let world = World::shared().await;
    world.define("Login", LOGIN).await;
    let app = world.converged("Login", json!({"users": {"alice": "1", "bob": "2"}})).await;
    let backup = [world.config_map("users").await, world.get("v1", "Service", "web").await];
    let mut clones = Vec::new();
    for with_managed_fields in [false, true] {
        let clone = world.cluster.namespace("clone").await;
        let users = restore(&clone, &backup[0], with_managed_fields).await;
        restore(&clone, &backup[1], with_managed_fields).await;
        clones.push((clone, users, with_managed_fields));
    }
    // Even when it has to search for its children.
    let mut bare = export(&app);
    (bare["metadata"], bare["spec"]["users"]["bob"]) = (json!({"name": "app"}), json!("3"));
    replace(&world, "Login", &bare).await;
    world.reaches("Login", "ACTIVE").await;

    for (clone, users, with_managed_fields) in &clones {
        restore(clone, &app, *with_managed_fields).await;
        clone.wait_for_condition(&world.api(), "Login", "app", "Ready", "True").await;
        clone.patch(&world.api(), "Login", "app", json!({"spec": {"users": {"bob": null}}})).await;
        let holds = |map: &Value| map["data"] == json!({"alice": "1"});
        assert_eq!(uid(&clone.wait_for("v1", "ConfigMap", "users", holds).await), uid(users));
        let one_port = |web: &Value| web["spec"]["ports"].as_array().unwrap().len() == 1;
        clone.wait_for("v1", "Service", "web", one_port).await;

        clone.delete(&world.api(), "Login", "app").await;
        clone.wait_until_gone(&world.api(), "Login", "app").await;
        assert!(clone.list_labelled("v1", "ConfigMap", PART_OF).await.is_empty());
    }
    assert_eq!(uid(&world.config_map("users").await), uid(&backup[0]));
}

#[tokio::test]
async fn a_restore_in_place_works_in_either_order() {
    let world = World::shared().await;
    world.define("Login", LOGIN).await;
    for child_first in [true, false] {
        let app = world.converged("Login", json!({"users": {"alice": "1", "bob": "2"}})).await;
        let users = export(&world.config_map("users").await);
        world.remove("Login").await;
        if child_first {
            world.create(users.clone()).await;
        }
        world.create(export(&app)).await;
        world.reaches("Login", "ACTIVE").await;
        if !child_first {
            world.as_manager("kubectl").apply(users).await;
            world.settle().await;
        }
        world.patch(&world.api(), "Login", "app", json!({"spec": {"users": {"bob": null}}})).await;
        world
            .wait_for("v1", "ConfigMap", "users", |map| map["data"] == json!({"alice": "1"}))
            .await;
        world.remove("Login").await;
        assert!(world.children("v1", "ConfigMap").await.is_empty());
    }
}

#[tokio::test]
async fn a_child_whose_instance_is_gone_is_taken_over_but_not_deleted() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let left = world.config_map("settings").await;
    world.remove("Simple").await;
    let left = restore(&world, &left, true).await;

    world.define("Heir", ONE_CHILD).await;
    world.converged("Heir", json!({"value": "inherited"})).await;
    world.remove("Heir").await;
    let kept = world.config_map("settings").await;
    assert_eq!((uid(&kept), &kept["data"]["value"]), (uid(&left), &json!("inherited")));
}

#[tokio::test]
async fn a_child_that_is_replaced_with_no_labels_is_repaired() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let api = Scope::api(&world, "v1", "ConfigMap").await;
    let bare = serde_json::from_value(config_map("settings", &json!({"value": "one"}))).unwrap();
    api.replace("settings", &PostParams::default(), &bare).await.unwrap();
    let labelled = |map: &Value| map["metadata"]["labels"][PART_OF].is_string();
    world.wait_for("v1", "ConfigMap", "settings", labelled).await;
}

#[tokio::test]
async fn the_manuals_backup_and_restore_work_as_written() {
    let page = include_str!("../../../../docs/backup-and-restore.md");
    let blocks: Vec<_> =
        page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let [back_up, restore] = blocks[..] else { panic!("the page has {} scripts", blocks.len()) };
    let (world, folder) = (World::shared().await, tempfile::tempdir().unwrap());
    let tools = tools::install(&[Tool::KUBECTL]).unwrap();
    let run = async |script: &str| {
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(folder.path()).env_clear();
        shell
            .env("PATH", &tools)
            .env("HOME", folder.path())
            .env("KUBECONFIG", world.cluster.kubeconfig());
        shell.env("NAMESPACE", world.name()).env("CHILDREN", "configmaps,services");
        let output = shell.env("KIND", format!("logins.{}", world.group)).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    world.define("Login", LOGIN).await;
    world.converged("Login", json!({"users": {"alice": "1", "bob": "2"}})).await;
    world.patch("v1", "ConfigMap", "users", json!({"data": {"generated": "precious"}})).await;

    run(back_up).await;
    world.remove("Login").await;
    run(restore).await;
    world.patch(&world.api(), "Login", "app", json!({"spec": {"users": {"bob": null}}})).await;
    let expected = json!({"alice": "1", "generated": "precious"});
    world.wait_for("v1", "ConfigMap", "users", |map| map["data"] == expected).await;
    world.remove("Login").await;
    assert!(world.children("v1", "Service").await.is_empty());
}

#[tokio::test]
async fn an_instance_that_is_replaced_after_its_definition_went_keeps_its_finalizer() {
    let world = World::shared().await;
    world.define("Simple", crate::world::ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let definition =
        ("kro.run/v1alpha1", "ResourceGraphDefinition", world.definition_name("Simple"));
    world.delete(definition.0, definition.1, &definition.2).await;
    world.wait_until_gone(definition.0, definition.1, &definition.2).await;

    world.patch(&world.api(), "Simple", "app", json!({"metadata": {"finalizers": null}})).await;
    world.until("Simple", |app| app["metadata"]["finalizers"].is_array()).await;
    world.remove("Simple").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}
