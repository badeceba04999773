//! Composites and the revisions of their definitions.

use serde_json::{Value, json};

use crate::world::{
    API, APPROVE, EXTERNAL_NAME, RESOURCE, World, id, object, of_type, reason_of, resource,
};

const COMPOSITE: &str = "DoComposite";
const DEFINITION: &str = "DoCompositeDefinition";

async fn define(world: &World, resources: Value) {
    world.cluster.apply(object(DEFINITION, "site", &json!({"resources": resources}))).await;
}

async fn ready(world: &World, name: &str, revision: u32) -> Value {
    world
        .wait_for(API, COMPOSITE, name, |composite| {
            composite["status"]["revision"] == format!("site-v{revision}")
        })
        .await;
    world.wait_for_condition(API, COMPOSITE, name, "Ready", "True").await
}

#[tokio::test]
async fn a_composite_owns_only_what_it_renders() {
    let mut world = World::alone(&[]).await;
    world.cloud.plant("old-db", json!({"name": "db", "key": "1"}));
    let db = of_type(
        "Item",
        json!({"name": "db", "externalName": "old-db", "properties": {"key": "${params.key}"}}),
    );
    let app = |kind| {
        of_type(
            kind,
            json!({"name": "app", "properties": {"value": "${self.name} uses ${resources.db.id}"}}),
        )
    };
    world
        .apply(object(
            COMPOSITE,
            "shop",
            &json!({"definition": "site", "parameters": {"key": "1"}}),
        ))
        .await;
    reason_of(&world, API, COMPOSITE, "shop", "Synced", "DefinitionNotFound").await;
    define(&world, json!([db, app("Item")])).await;
    assert_eq!(ready(&world, "shop", 1).await["status"]["readyResources"], "2/2");
    assert_eq!(world.synced("shop-app").await["status"]["outputs"]["value"], "shop uses old-db");
    world.cluster.wait_for(API, DEFINITION, "site", |site| site["status"]["composites"] == 1).await;
    world.assert_quiet_restart().await;

    // An approval is forwarded, and the external name of the replaced resource does not come back.
    world.respecify("shop-app", json!({"protect": false, "properties": {"size": 1}})).await;
    world.patch(API, COMPOSITE, "shop", json!({"spec": {"parameters": {"key": "2"}}})).await;
    world.reason("shop-db", "Synced", "ReplacementRequired").await;
    world.patch(API, COMPOSITE, "shop", json!({"metadata": {"annotations": {APPROVE: "2"}}})).await;
    world.synced("shop-db").await;
    world.settle().await;
    let (new_db, app_now) = (world.synced("shop-db").await, world.synced("shop-app").await);
    assert!(
        id(&new_db) != "old-db" && new_db["metadata"]["annotations"][EXTERNAL_NAME] == id(&new_db)
    );
    assert_eq!(
        (&app_now["spec"]["protect"], &app_now["spec"]["properties"]),
        (&json!(false), &json!({}))
    );

    // A look-alike has a child's labels, and even its name is wanted later.
    let mut copy = resource("Item", "shop-copy", json!({}));
    copy["metadata"]["labels"] = new_db["metadata"]["labels"].clone();
    let copy = world.provision(copy).await;
    define(&world, json!([db, app("Unique")])).await;
    ready(&world, "shop", 2).await;
    assert_eq!(world.synced("shop-app").await["spec"]["type"], "fixture:index:Unique");
    world.respecify("shop-app", json!({"protect": false})).await;
    define(&world, json!([db, of_type("Item", json!({"name": "copy"}))])).await;
    reason_of(&world, API, COMPOSITE, "shop", "Synced", "ApplyFailed").await;
    world.get(API, RESOURCE, "shop-app").await;
    define(&world, json!([db])).await;
    world.wait_until_gone(API, RESOURCE, "shop-app").await;

    world.delete(API, COMPOSITE, "shop").await;
    world.wait_until_gone(API, RESOURCE, "shop-db").await;
    assert_eq!(world.cloud.ids(), [id(&copy)]);
    assert_eq!(world.synced("shop-copy").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn ten_revisions_are_kept_besides_those_in_use() {
    let world = World::alone(&[]).await;
    let version =
        |n: u32| json!([of_type("Item", json!({"name": "a", "properties": {"size": n}}))]);
    let composite = |name, mut spec: Value| {
        spec["definition"] = "site".into();
        object(COMPOSITE, name, &spec)
    };
    define(&world, version(1)).await;
    world.apply(composite("manual", json!({"updatePolicy": "Manual"}))).await;
    world.apply(composite("automatic", json!({}))).await;
    ready(&world, "manual", 1).await;
    for n in 2..=14 {
        define(&world, version(n)).await;
        ready(&world, "automatic", n).await;
        if n == 3 {
            world.apply(composite("pinned", json!({"revisionRef": {"name": "site-v2"}}))).await;
        }
    }
    let revisions = world.cluster.list(API, "DoCompositeDefinitionRevision").await;
    let mut kept: Vec<_> =
        revisions.iter().map(|revision| revision["spec"]["revision"].as_u64().unwrap()).collect();
    kept.sort_unstable();
    assert_eq!(kept, [1, 2, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]);
    for (name, size) in [("manual-a", 1), ("pinned-a", 2), ("automatic-a", 14)] {
        assert_eq!(world.synced(name).await["status"]["outputs"]["size"], size);
    }
    world.apply(composite("pinned", json!({"revisionRef": {"name": "site-v3"}}))).await;
    reason_of(&world, API, COMPOSITE, "pinned", "Ready", "RevisionNotFound").await;
    define(
        &world,
        json!([of_type("Item", json!({"name": "a", "properties": {"size": "${params.size}"}}))]),
    )
    .await;
    assert!(
        reason_of(&world, API, COMPOSITE, "automatic", "Synced", "RenderFailed")
            .await
            .contains("params.size")
    );
}
