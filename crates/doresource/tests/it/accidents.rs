//! Edits of a definition, restores and outages lose nothing.

use reconcile_testkit::condition;
use serde_json::{Value, json};

use crate::world::{
    API, APPROVE, EXTERNAL_NAME, RESOURCE, World, annotated, id, object, of_type, reason_of,
    resource,
};

const COMPOSITE: &str = "DoComposite";
const DEFINITION: &str = "DoCompositeDefinition";
const TYPED: &str = "typed.do.pulumi.com/v1alpha1";

fn template(kind: &str, name: &str) -> Value {
    of_type(kind, json!({"name": name, "properties": {"key": "${params.key}"}}))
}

async fn define(world: &World, resources: Value) {
    let spec = json!({"api": {"kind": "Shop"}, "resources": resources});
    world.cluster.apply(object(DEFINITION, "shop", &spec)).await;
    world.cluster.wait_for_condition(API, DEFINITION, "shop", "APIServed", "True").await;
}

async fn open_shop(world: &World, key: &str) {
    let metadata = json!({"name": "one"});
    world.apply(json!({"apiVersion": TYPED, "kind": "Shop", "metadata": metadata, "spec": {"key": key}})).await;
}

async fn shop_uses(world: &World, revision: &str) {
    let uses = |shop: &Value| {
        shop["status"]["revision"] == revision && condition(shop, "Ready")["status"] == "True"
    };
    world.wait_for(TYPED, "Shop", "one", uses).await;
}

#[tokio::test]
async fn an_edit_of_a_definition_deletes_nothing_until_it_is_valid_and_approved() {
    let world = World::alone(&[]).await;
    let says = async |reason| reason_of(&world, TYPED, "Shop", "one", "Ready", reason).await;
    define(&world, json!([template("Item", "db")])).await;
    open_shop(&world, "1").await;
    shop_uses(&world, "shop-v1").await;

    define(&world, json!([template("Itme", "db")])).await;
    assert!(says("UnknownResourceType").await.contains("one-db"));
    define(&world, json!([template("Item", "data")])).await;
    assert!(says("RemovalRequired").await.contains("would delete one-db"));
    let mut renamed = template("Item", "data");
    renamed["renamedFrom"] = "db".into();
    define(&world, json!([renamed])).await;
    shop_uses(&world, "shop-v4").await;
    define(&world, json!([template("Item", "data")])).await;
    shop_uses(&world, "shop-v5").await;
    assert_eq!(world.cloud.mutations(), ["create"]);

    // An approval is for one revision, and the old resource outlasts a successor that fails.
    let approve = async |value: &str| {
        world
            .patch(TYPED, "Shop", "one", json!({"metadata": {"annotations": {APPROVE: value}}}))
            .await;
    };
    approve("1.shop-v3").await;
    define(&world, json!([template("Item", "files")])).await;
    assert!(says("RemovalRequired").await.contains("GENERATION.shop-v6"));
    world.cloud.steer("all.fail-create", "over quota");
    approve("1.shop-v6").await;
    assert!(says("OperationFailed").await.contains("one-files: over quota"));
    assert_eq!(world.cloud.count("delete"), 0);
    world.cloud.release("all.fail-create");
    world.wait_until_gone(API, RESOURCE, "one-db").await;

    open_shop(&world, "2").await;
    assert!(says("ReplacementRequired").await.contains("one-files"));
    world.cloud.steer("all.fail-delete", "still attached");
    world.delete(TYPED, "Shop", "one").await;
    let message = reason_of(&world, TYPED, "Shop", "one", "Synced", "DeleteFailed").await;
    assert!(message.contains("still attached"), "{message}");
    world.cloud.release("all.fail-delete");
    world.wait_until_gone(TYPED, "Shop", "one").await;
    assert!(world.cloud.ids().is_empty());
}

#[tokio::test]
async fn a_restore_rejoins_children_and_connection_secrets() {
    let mut world = World::alone(&[]).await;
    define(&world, json!([template("Item", "db")])).await;
    open_shop(&world, "1").await;
    let details = json!([{"name": "token", "fromFieldPath": "status.outputs.token"}]);
    let spec = json!({"writeConnectionSecretToRef": {"name": "out"}, "connectionDetails": details});
    world.provision(resource("Item", "plain", spec)).await;
    shop_uses(&world, "shop-v1").await;
    let db = world.synced("one-db").await;

    let objects = [
        (API, RESOURCE, "one-db"),
        (API, COMPOSITE, "one"),
        (TYPED, "Shop", "one"),
        ("v1", "Secret", "out"),
        (API, RESOURCE, "plain"),
    ];
    // A backup tool drops owner references. An export keeps them, with UIDs that are gone.
    for dropped in ["ownerReferences", ""] {
        world.settle().await;
        world.controller.kill();
        let mut backup = Vec::new();
        for (api, kind, name) in objects {
            backup.push(world.get(api, kind, name).await);
            world.patch(api, kind, name, json!({"metadata": {"finalizers": null}})).await;
            world.delete(api, kind, name).await;
        }
        for mut object in backup {
            object.as_object_mut().unwrap().remove("status");
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|field, _| {
                ![dropped, "uid", "resourceVersion", "managedFields"].contains(&field.as_str())
            });
            world.create(object).await;
        }
        world.restart().await;
        shop_uses(&world, "shop-v1").await;
        let plain = world.synced("plain").await;
        let is_rejoined =
            |out: &Value| out["metadata"]["ownerReferences"][0]["uid"] == plain["metadata"]["uid"];
        world.wait_for("v1", "Secret", "out", is_rejoined).await;
        assert_eq!(id(&world.synced("one-db").await), id(&db));
        assert_eq!(world.cloud.mutations(), ["create", "create"], "{dropped}");
    }
}

#[tokio::test]
async fn a_child_whose_status_does_not_show_its_resource_is_protected_too() {
    let mut world = World::alone(&[]).await;
    define(&world, json!([template("Item", "db")])).await;
    open_shop(&world, "1").await;
    shop_uses(&world, "shop-v1").await;

    // As after a restore that has yet to bring back the credentials.
    world.controller.kill();
    world.delete("v1", "Secret", "cloud").await;
    world.patch_status(API, RESOURCE, "one-db", json!({"id": null, "conditions": null})).await;
    world.restart().await;
    world.reason("one-db", "Synced", "CredentialsNotReady").await;
    define(&world, json!([template("Item", "data")])).await;
    let message = reason_of(&world, TYPED, "Shop", "one", "Ready", "RemovalRequired").await;
    assert!(message.contains("would delete one-db"), "{message}");
}

#[tokio::test]
async fn after_etcd_is_restored_nothing_outside_is_deleted_or_changed() {
    let mut world = World::alone(&[]).await;
    let sized = |name, size| resource("Item", name, json!({"properties": {"size": size}}));
    let edited = world.provision(sized("edited", 1)).await;
    world.provision(sized("deleted", 1)).await;
    world.settle().await;
    let snapshot = world.cluster.snapshot().await;
    world.provision(sized("edited", 2)).await;
    world.destroy("deleted").await;
    let later = world.provision(sized("later", 1)).await;

    let before = world.cloud.mutations().len();
    world.controller.kill();
    world.cluster.restore(&snapshot).await;
    world.restart().await;
    assert_eq!(condition(&world.poll("edited").await, "Drifted")["status"], "True");
    assert_eq!(world.cloud.object(id(&edited))["size"], 2);
    assert_eq!(world.cloud.object(id(&world.poll("deleted").await))["size"], 1);
    let adopted = world.provision(annotated(sized("later", 1), EXTERNAL_NAME, id(&later))).await;
    assert_eq!(id(&adopted), id(&later));
    assert_eq!(world.cloud.mutations()[before..], ["create"]);
}

#[tokio::test]
async fn a_renamed_child_survives_a_restore_without_state_and_an_unseen_orphan_policy() {
    let mut world = World::alone(&[]).await;
    define(&world, json!([template("Item", "db")])).await;
    let spec = json!({"definition": "shop", "parameters": {"key": "1"}});
    world.apply(object(COMPOSITE, "one", &spec)).await;
    let db = world.synced("one-db").await;
    let mut renamed = template("Item", "data");
    renamed["renamedFrom"] = "db".into();
    define(&world, json!([renamed])).await;
    world.settle().await;

    // The garbage collector deletes the child, whose owner's UID is gone.
    world.lose_state().await;
    world.patch(API, COMPOSITE, "one", json!({"metadata": {"finalizers": null}})).await;
    world.patch_status(API, RESOURCE, "one-db", json!({"id": null, "outputs": null})).await;
    world.delete(API, COMPOSITE, "one").await;
    world
        .wait_for(API, RESOURCE, "one-db", |it| it["metadata"]["deletionTimestamp"].is_string())
        .await;
    world.create(object(COMPOSITE, "one", &spec)).await;
    world.restart().await;
    let one = world.wait_for_condition(API, COMPOSITE, "one", "Ready", "True").await;
    assert_eq!(one["status"]["resources"][0]["id"], id(&db));

    world.controller.kill();
    renamed["deletionPolicy"] = "Orphan".into();
    let orphaning = json!({"spec": {"resources": [renamed]}});
    world.cluster.patch(API, DEFINITION, "shop", orphaning).await;
    world.delete(API, COMPOSITE, "one").await;
    world.restart().await;
    world.wait_until_gone(API, COMPOSITE, "one").await;
    assert_eq!(world.cloud.mutations(), ["create"]);
}
