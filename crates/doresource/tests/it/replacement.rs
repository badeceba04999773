//! What a replacement may delete, and when.

use serde_json::{Value, json};

use crate::world::{API, APPROVE, World, id, object, reference, resource};

fn keyed(kind: &str, name: &str, key: &str, policy: &str) -> Value {
    let properties = json!({"name": name, "key": key});
    resource(
        kind,
        name,
        json!({"protect": false, "deletionPolicy": policy, "properties": properties}),
    )
}

#[tokio::test]
async fn the_old_resource_stays_until_its_referrers_have_moved_and_its_usages_are_gone() {
    let world = World::start().await;
    let old = world.provision(keyed("Item", "db", "1", "Delete")).await;
    let spec =
        json!({"properties": {"name": "app"}, "references": [reference("value", "db", "id")]});
    let app = world.provision(resource("Item", "app", spec)).await;
    world.cloud.steer("app.hold-update", "");
    world.apply(keyed("Item", "db", "2", "Delete")).await;
    assert!(world.reason("db", "Synced", "BlockedByDependents").await.ends_with("waits for app"));
    world.apply(object("DoUsage", "backup", &json!({"of": {"name": "db"}}))).await;
    world.settle().await;
    world.cloud.release("app.hold-update");
    let waits_for_usage =
        |db: &Value| db["status"].to_string().contains("waits for DoUsage backup\"");
    let new = world.wait_for(API, "DoResource", "db", waits_for_usage).await;
    assert_eq!(world.cloud.object(id(&app))["value"], id(&new));
    assert_eq!(world.cloud.count("delete"), 0);

    world.delete(API, "DoUsage", "backup").await;
    world.synced("db").await;
    assert_eq!(world.cloud.of("delete")[0]["id"], id(&old));
}

#[tokio::test]
async fn orphan_keeps_what_is_replaced_and_bars_a_replacement_that_deletes_first() {
    let world = World::start().await;
    for key in ["1", "2"] {
        world.provision(keyed("Item", "item", key, "Orphan")).await;
    }
    assert_eq!(world.events("OrphanedOldResource").await.len(), 1);
    world.provision(keyed("Unique", "unique", "1", "Orphan")).await;
    world.apply(keyed("Unique", "unique", "2", "Orphan")).await;
    assert!(world.reason("unique", "Ready", "ReplacementRequired").await.contains("Orphan"));

    world.apply(object("DoUsage", "use", &json!({"of": {"name": "unique"}}))).await;
    world.settle().await;
    world.apply(keyed("Unique", "unique", "2", "Delete")).await;
    assert!(world.reason("unique", "Ready", "ReplacementRequired").await.contains("DoUsage use"));
    assert_eq!(world.cloud.count("delete"), 0);
    world.delete(API, "DoUsage", "use").await;
    assert_eq!(world.synced("unique").await["status"]["outputs"]["key"], "2");
}

#[tokio::test]
async fn a_components_parts_are_replaced_only_with_approval() {
    let world = World::start().await;
    let pair = |name| resource("Pair", "pair", json!({"properties": {"name": name}}));
    world.provision(pair("north")).await;
    world.apply(pair("south")).await;
    let message = world.reason("pair", "Synced", "ReplacementRequired").await;
    assert!(message.contains("parts res-a, res-b"), "{message}");
    assert_eq!(world.cloud.mutations(), ["create", "create"]);
    world.annotate("pair", APPROVE, "2").await;
    world.synced("pair").await;
    let ids = world.cloud.ids();
    assert!(ids.len() == 2 && ids.iter().all(|id| id.starts_with("south")), "{ids:?}");
}
