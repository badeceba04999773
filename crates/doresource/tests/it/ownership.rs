//! A resource has one managing object, and only that object changes or deletes it.

use reconcile_testkit::condition;
use serde_json::json;

use crate::world::{
    API, APPROVE, EXTERNAL_NAME, RESOURCE, World, annotated, id, reference, resource,
};

#[tokio::test]
async fn what_was_only_named_outlives_its_object() {
    let world = World::start().await;
    let cases = [
        ("typo", json!({"properties": {"sise": 1}}), "ValidationFailed"),
        ("rejected", json!({"properties": {"value": "invalid"}}), "ValidationFailed"),
        ("unlike", json!({"protect": false, "properties": {"key": "2"}}), "ReplacementRequired"),
        (
            "waiting",
            json!({"references": [reference("value", "nobody", "id")]}),
            "WaitingForDependency",
        ),
    ];
    for (name, spec, reason) in cases {
        world.cloud.plant(name, json!({"name": name, "key": "1"}));
        world.apply(annotated(resource("Item", name, spec), EXTERNAL_NAME, name)).await;
        world.reason(name, "Ready", reason).await;
        assert_eq!(id(&world.get(API, RESOURCE, name).await), "");
        world.destroy(name).await;
    }
    assert_eq!((world.cloud.mutations().len(), world.cloud.ids().len()), (0, 4));
    world.wait_for_no_state().await;
}

#[tokio::test]
async fn a_copy_is_refused_until_the_owner_hands_over() {
    let world = World::start().await;
    let live =
        world.provision(resource("Item", "live", json!({"properties": {"size": 500}}))).await;
    let copy = |name, spec| {
        let mut copy = resource("Item", name, spec);
        copy["metadata"]["annotations"] = live["metadata"]["annotations"].clone();
        copy
    };
    for name in ["deleted", "freed", "heir"] {
        world.apply(copy(name, json!({"properties": {"size": 5}}))).await;
        let message = world.reason(name, "Ready", "AlreadyManaged").await;
        assert!(message.contains(&format!("DoResource {}/live", world.name())), "{message}");
    }
    let observer =
        world.provision(copy("observer", json!({"managementPolicies": ["Observe"]}))).await;
    assert_eq!(observer["status"]["outputs"]["size"], 500);
    world.respecify("observer", json!({"managementPolicies": ["*"]})).await;
    world.reason("observer", "Synced", "AlreadyManaged").await;
    world.destroy("observer").await;
    world.destroy("deleted").await;
    assert_eq!(world.cloud.mutations(), ["create"]);

    world.annotate("freed", EXTERNAL_NAME, json!(null)).await;
    let freed = world.synced("freed").await;
    assert_ne!(id(&freed), id(&live));

    world.respecify("live", json!({"managementPolicies": ["Observe"]})).await;
    world.synced("live").await;
    world.poll("heir").await;
    assert_eq!(world.cloud.object(id(&live))["size"], 5);
    world.destroy("heir").await;
    assert_eq!(world.cloud.ids(), [id(&freed)]);
}

#[tokio::test]
async fn a_changed_external_name_is_reported_and_acted_on_once_approved() {
    let world = World::start().await;
    world.cloud.plant("meant", json!({"name": "n"}));
    let made =
        world.provision(annotated(resource("Item", "a", json!({})), EXTERNAL_NAME, "maent")).await;
    world.annotate("a", EXTERNAL_NAME, "meant").await;
    let message = world.reason("a", "Ready", "ExternalNameChanged").await;
    assert!(message.contains(id(&made)) && message.contains("meant"), "{message}");

    world.annotate("a", APPROVE, "1").await;
    let adopted = world.wait_for(API, RESOURCE, "a", |it| id(it) == "meant").await;
    assert_eq!(condition(&adopted, "Ready")["status"], "True");
    assert_eq!(world.events("OrphanedOldResource").await.len(), 1);
    world.destroy("a").await;
    assert_eq!(world.cloud.ids(), [id(&made)]);
}

#[tokio::test]
async fn without_update_only_a_resource_that_matches_is_adopted() {
    let world = World::start().await;
    for (name, size, reason) in [("theirs", 500, "UpdateNotAllowed"), ("ours", 1, "Available")] {
        world.cloud.plant(name, json!({"name": name, "size": size}));
        let spec = json!({"managementPolicies": ["Observe", "Create", "Delete"], "properties": {"size": 1}});
        world.apply(annotated(resource("Item", name, spec), EXTERNAL_NAME, name)).await;
        world.reason(name, "Ready", reason).await;
        world.destroy(name).await;
    }
    assert_eq!(world.cloud.ids(), ["theirs"]);
}
