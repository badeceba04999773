//! A resource stays with the credentials that it was made with.

use std::fs;

use serde_json::json;

use crate::{
    cloud::Cloud,
    world::{API, APPROVE, PACKAGE, RESOURCE, World, id, object, resource, secret},
};

/// Adds the profile `name`, whose account is this cloud.
async fn add_profile(world: &World, name: &str, cloud: &Cloud) {
    world.apply(secret(name, &json!({"FIXTURE_DIR": cloud.0}))).await;
    let profile = json!({"package": PACKAGE, "credentialsSecretRef": {"name": name}});
    world.apply(object("DoProviderConfig", name, &profile)).await;
}

#[tokio::test]
async fn other_credentials_are_believed_only_once_they_show_the_resource() {
    let world = World::start().await;
    let elsewhere = Cloud(world.cloud.0.with_file_name("elsewhere"));
    fs::create_dir(&elsewhere.0).unwrap();
    add_profile(&world, "alias", &world.cloud).await;
    add_profile(&world, "elsewhere", &elsewhere).await;
    let switch = async |name, to| world.respecify(name, json!({"providerRef": {"name": to}})).await;

    let mut made = Vec::new();
    for name in ["deleted", "moved"] {
        made.push(world.provision(resource("Item", name, json!({"protect": false}))).await);
        switch(name, "alias").await;
        world.synced(name).await;
        switch(name, "elsewhere").await;
        let message = world.reason(name, "Ready", "CredentialsChanged").await;
        assert!(message.contains("/alias to Secret"), "{message}");
    }
    world.destroy("deleted").await;
    assert_eq!(world.cloud.ids(), [id(&made[1])]);
    assert_eq!(elsewhere.mutations(), [] as [&str; 0]);

    world.annotate("moved", APPROVE, "3").await;
    elsewhere.wait_for_objects(1).await;
    assert_eq!(world.cloud.ids(), [id(&made[1])]);

    world.provision(resource("Unreadable", "blind", json!({}))).await;
    switch("blind", "alias").await;
    world.reason("blind", "Synced", "CredentialsChanged").await;
    world.annotate("blind", APPROVE, "2").await;
    world.synced("blind").await;
    assert_eq!(world.cloud.count("create"), 3);
}

#[tokio::test]
async fn a_missing_secret_stops_the_resource_and_a_rotated_one_does_not() {
    let world = World::start().await;
    let made = world.provision(resource("Item", "a", json!({}))).await;
    world.delete("v1", "Secret", "cloud").await;
    world.reason("a", "Synced", "CredentialsNotReady").await;
    let rotated = json!({"FIXTURE_DIR": world.cloud.0, "FIXTURE_ACCOUNT": "rotated"});
    world.apply(secret("cloud", &rotated)).await;
    world.synced("a").await;
    world.cloud.remove(id(&made));
    world.poll("a").await;
    assert_eq!(world.cloud.of("create")[1]["account"], "rotated");
    world.delete(API, RESOURCE, "a").await;
    world.cloud.wait_for_objects(0).await;
}
