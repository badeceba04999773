//! Objects as doplane leaves them. They are written here from its source: doplane itself is not run.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::world::{
    API, EXTERNAL_NAME, RESOURCE, World, annotated, decoded, id, object, of_type, password_from,
    reference, resource, secret,
};

fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

fn owner(parent: &Value) -> Value {
    json!([{"apiVersion": API, "kind": parent["kind"], "name": parent["metadata"]["name"], "uid": parent["metadata"]["uid"], "controller": true}])
}

/// Creates a resource whose id is its name, both in the cloud and as a synced object.
async fn leave(world: &World, manifest: Value, applied_hash: &str, mut outputs: Value) -> Value {
    let name = manifest["metadata"]["name"].as_str().unwrap().to_owned();
    (outputs["id"], outputs["name"]) = (name.as_str().into(), format!("{name}-generated").into());
    let mut real = outputs.clone();
    real["token"] = "the-real-token".into();
    world.cloud.plant(&name, real);
    outputs["token"] = "[secret]".into();
    let mut manifest = annotated(manifest, EXTERNAL_NAME, &name);
    manifest["metadata"]["finalizers"] = json!(["do.pulumi.com/finalizer"]);
    let made = world.as_manager("manager").create(manifest).await;
    world.patch_status(API, RESOURCE, &name, json!({"id": name, "outputs": outputs, "appliedHash": applied_hash, "observedGeneration": 1})).await;
    made
}

#[tokio::test]
async fn an_unchanged_fleet_sees_no_mutation_and_no_new_revision() {
    let mut world = World::alone(&[]).await;
    world.controller.kill();
    let login = world.apply(secret("login", &json!({"password": "hunter22"}))).await;
    let version = login["metadata"]["resourceVersion"].as_str().unwrap();
    let salted = hash(&format!(
        "{}login={version};",
        hash(r#"{"password":"doplane:secret-input","value":"\u003c"}"#)
    ));
    let details = json!([{"name": "token", "fromFieldPath": "status.outputs.token"}]);
    let spec = json!({"properties": {"value": "<"}, "valuesFrom": password_from("login"), "writeConnectionSecretToRef": {"name": "out"}, "connectionDetails": details});
    let db = leave(
        &world,
        resource("NoImport", "db", spec),
        &salted,
        json!({"value": "<", "echo": "password=hunter22"}),
    )
    .await;
    let mut out = secret("out", &json!({"token": "a good value"}));
    out["metadata"]["ownerReferences"] = owner(&db);
    world.create(out).await;
    let masked = json!({"protect": false, "references": [reference("key", "db", "outputs.token")]});
    leave(
        &world,
        resource("Item", "app", masked),
        &hash(r#"{"key":"[secret]"}"#),
        json!({"key": "[secret]"}),
    )
    .await;

    let definition = json!({"resources": [of_type("Item", json!({"name": "a", "properties": {"size": "${params.size}"}}))]});
    world.cluster.create(object("DoCompositeDefinition", "site", &definition)).await;
    world
        .cluster
        .create(object(
            "DoCompositeDefinitionRevision",
            "site-v4",
            &json!({"definitionName": "site", "revision": 4, "definition": definition}),
        ))
        .await;
    let shop = world
        .create(object(
            "DoComposite",
            "shop",
            &json!({"definition": "site", "parameters": {"size": 2}}),
        ))
        .await;
    let mut child = resource("Item", "shop-a", json!({"properties": {"size": 2}}));
    child["metadata"]["ownerReferences"] = owner(&shop);
    child["metadata"]["labels"] = json!({"do.pulumi.com/composite": "shop", "do.pulumi.com/composite-resource": "a", "app.kubernetes.io/managed-by": "doplane"});
    leave(&world, child, &hash(r#"{"size":2}"#), json!({"size": 2})).await;

    let mark = world.cluster.audit().mark();
    world.restart().await;
    let db = world.synced("db").await;
    assert_eq!(
        [
            &db["status"]["appliedHash"],
            &db["status"]["outputs"]["token"],
            &db["status"]["outputs"]["echo"]
        ],
        [&salted, "[secret]", "[secret]"]
    );
    world.synced("app").await;
    assert_eq!(
        world.wait_for_condition(API, "DoComposite", "shop", "Ready", "True").await["status"]["revision"],
        "site-v4"
    );
    assert_eq!(decoded(&world.get("v1", "Secret", "out").await, "token"), "a good value");
    world.assert_quiet_restart().await;
    let writes = world.cluster.audit().since(mark).await.by(&world.user);
    let edits =
        writes.matching(|write| write.group == "do.pulumi.com" && write.subresource.is_empty());
    // The composite gets its finalizer.
    edits.matching(|write| write.name != "shop").assert_quiet();
    assert_eq!(world.get(API, "DoComposite", "shop").await["metadata"]["generation"], 1);
    assert_eq!((world.cloud.mutations().len(), world.cloud.count("check")), (0, 0));

    // The imported state is good for an update, under the name that was generated.
    world.patch(API, "DoComposite", "shop", json!({"spec": {"parameters": {"size": 3}}})).await;
    world.wait_for(API, RESOURCE, "shop-a", |child| child["status"]["outputs"]["size"] == 3).await;
    assert_eq!(world.cloud.object("shop-a")["name"], "shop-a-generated");
    assert_eq!(world.cloud.mutations(), ["update"]);
}

#[tokio::test]
async fn what_doplane_was_deleting_is_deleted_from_status_and_never_by_its_external_name_alone() {
    let mut world = World::start().await;
    world.controller.kill();
    let file = world.cloud.0.join("thing");
    std::fs::write(&file, "").unwrap();
    let mut thing = resource("Thing", "thing", json!({"valuesFrom": password_from("gone")}));
    let mut unrecorded =
        annotated(resource("Item", "unrecorded", json!({})), EXTERNAL_NAME, "made");
    world.cloud.plant("made", json!({"name": "made"}));
    for manifest in [&mut thing, &mut unrecorded] {
        manifest["metadata"]["finalizers"] = json!(["do.pulumi.com/finalizer"]);
        world.create(manifest.clone()).await;
    }
    world
        .patch_status(API, RESOURCE, "thing", json!({"id": "thing", "outputs": {"path": file}}))
        .await;
    for name in ["thing", "unrecorded"] {
        world.delete(API, RESOURCE, name).await;
    }
    world.restart().await;
    for name in ["thing", "unrecorded"] {
        world.wait_until_gone(API, RESOURCE, name).await;
    }
    assert_eq!(std::fs::read_to_string(file.with_extension("calls")).unwrap(), "delete\n");
    assert!(!file.exists());
    assert_eq!(world.cloud.ids(), ["made"]);
    assert_eq!(world.events("NotDeleted").await.len(), 1);
}

#[tokio::test]
async fn a_create_job_of_doplanes_is_waited_for_and_never_repeated_blindly() {
    let mut world = World::start().await;
    world.controller.kill();
    let operation = r#"{"verb":"create","token":"fixture:index:Item"}"#;
    let name = format!("do-create-{}", hash(&format!("{}/a\0{operation}", world.name())));
    let container = json!({"name": "doplane", "image": "none", "env": [{"name": "DOPLANE_OP", "value": operation}]});
    let labels = json!({"app.kubernetes.io/managed-by": "doplane", "do.pulumi.com/verb": "create"});
    let spec = json!({"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}});
    world.system.create(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}, "spec": spec})).await;
    world.create(resource("Item", "a", json!({}))).await;
    world.restart().await;
    let other = world.provision(resource("Item", "b", json!({}))).await;
    world
        .system
        .patch("batch/v1", "Job", &name, json!({"spec": {"activeDeadlineSeconds": 1}}))
        .await;
    assert!(world.reason("a", "Synced", "CreatePending").await.contains(&name));
    assert_eq!(world.cloud.ids(), [id(&other)]);
    world.system.delete("batch/v1", "Job", &name).await;
    world.synced("a").await;
}
