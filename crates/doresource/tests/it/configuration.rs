//! A profile's configuration, and what a change to it does.

use reconcile_testkit::laws::Canary;
use serde_json::{Value, json};

use crate::world::{API, APPROVE, RESOURCE, World, reason_of, resource, secret};

const PROFILE: &str = "DoProviderConfig";

async fn configure(world: &World, spec: Value) {
    world.patch(API, PROFILE, "cloud", json!({"spec": spec})).await;
}

fn token_from(secret: &str) -> Value {
    json!([{"toPath": "token", "secretKeyRef": {"name": secret, "key": "token"}}])
}

#[tokio::test]
async fn settings_secrets_and_files_reach_the_provider_and_outlast_their_sources() {
    let (mut world, canary) = (World::start().await, Canary::new());
    world.apply(secret("login", &json!({"token": canary.value()}))).await;
    world.apply(secret("cloud", &json!({"FIXTURE_DIR": world.cloud.0, "key.json": "{}\n"}))).await;
    let files = json!([{"key": "key.json", "variable": "FIXTURE_FILE"}]);
    let config = json!({"region": "west", "defaultTags": {"team": "red"}});
    configure(
        &world,
        json!({"config": config, "configFrom": token_from("login"), "credentialFiles": files}),
    )
    .await;
    world.wait_for_condition(API, PROFILE, "cloud", "Ready", "True").await;
    world.provision(resource("Item", "item", json!({}))).await;
    let configured = world.cloud.of("configure").remove(0);
    let expected =
        json!({"region": "west", "defaultTags": {"team": "red"}, "token": canary.value()});
    assert_eq!((&configured["inputs"], &configured["id"]), (&expected, &json!("{}\n")));

    // A component's parts get them too.
    world.provision(resource("Pair", "pair", json!({"properties": {"name": "p"}}))).await;
    let regions =
        |call| world.cloud.of(call).iter().map(|it| it["region"].clone()).collect::<Vec<_>>();
    assert_eq!(regions("create"), ["west"; 3]);

    world.cloud.steer("bad.fail-create", &format!("{} has expired", canary.value()));
    world.apply(resource("Item", "bad", json!({"properties": {"name": "bad"}}))).await;
    assert!(
        world.reason("bad", "Ready", "OperationFailed").await.contains("(redacted) has expired")
    );
    world.destroy("bad").await;
    canary.assert_contained(&world, &world.controller).await;
    world.assert_quiet_restart().await;

    world.apply(secret("login", &json!({"token": "rotated"}))).await;
    world.settle().await;
    let last_token = || world.cloud.of("configure").pop().unwrap()["inputs"]["token"].to_string();
    world.destroy("pair").await;
    assert!(last_token().contains("rotated"), "{}", last_token());

    world.delete(API, PROFILE, "cloud").await;
    world.delete("v1", "Secret", "login").await;
    world.reason("item", "Synced", "ProviderNotFound").await;
    world.destroy("item").await;
    assert!(
        world.cloud.of("delete").iter().all(|it| it["region"] == "west")
            && world.cloud.ids().is_empty()
    );
    assert!(last_token().contains("rotated"), "{}", last_token());
}

#[tokio::test]
async fn another_region_needs_an_approval_and_other_changes_do_not() {
    let world = World::start().await;
    configure(&world, json!({"config": {"region": "west"}})).await;
    world.wait_for_condition(API, PROFILE, "cloud", "Ready", "True").await;
    for name in ["kept", "deleted"] {
        world.provision(resource("Item", name, json!({"protect": false}))).await;
    }
    // Another endpoint must show each resource, and new tags are offered to each.
    configure(&world, json!({"config": {"endpoint": "private"}})).await;
    world.cloud.wait_for("read", 2).await;
    world.settle().await;
    let checks = world.cloud.count("check");
    configure(&world, json!({"config": {"defaultTags": {"a": "b"}}})).await;
    world.cloud.wait_for("check", checks + 2).await;
    world.settle().await;

    configure(&world, json!({"config": {"region": "east"}})).await;
    for name in ["kept", "deleted"] {
        let message = world.reason(name, "Synced", "CredentialsChanged").await;
        assert!(message.contains("config.region, and name another region"), "{message}");
    }
    world.destroy("deleted").await;
    assert_eq!(world.cloud.of("delete")[0]["region"], "west");
    world.annotate("kept", APPROVE, "1").await;
    world.synced("kept").await;
    world.destroy("kept").await;
    assert_eq!(world.cloud.of("delete")[1]["region"], "east");
    assert_eq!(world.cloud.mutations(), ["create", "create", "delete", "delete"]);
}

#[tokio::test]
async fn a_bad_profile_is_named_with_its_path_before_anything_is_changed() {
    let world = World::start().await;
    world.apply(secret("login", &json!({"other": "x"}))).await;
    let files = json!([{"key": "key.json", "variable": "A"}]);
    for (spec, reason, words) in [
        (
            json!({"config": {"regoin": "west"}}),
            "InvalidConfig",
            "spec.config.regoin is not a setting",
        ),
        (
            json!({"config": {"defaultTags": {"a": 1}}}),
            "InvalidConfig",
            "spec.config.defaultTags.a must be",
        ),
        (
            json!({"configFrom": token_from("login")}),
            "CredentialsNotReady",
            "spec.configFrom[0]: Secret",
        ),
        (json!({"credentialFiles": files}), "CredentialsNotReady", "under the key key.json"),
        (json!({"runner": {"image": "a"}}), "InvalidRunner", "spec.runner needs runner pods"),
        (
            json!({"plugin": {"checksums": {"plan9-mips": "0"}}}),
            "ChecksumMismatch",
            "has none for linux-",
        ),
    ] {
        configure(&world, spec.clone()).await;
        let ready = if reason == "CredentialsNotReady" { reason } else { "SchemaUnavailable" };
        let message = reason_of(&world, API, PROFILE, "cloud", "Ready", ready).await;
        assert!(message.contains(words) || message.ends_with("lacks key.json"), "{message}");
        world.apply(resource("Item", "item", json!({}))).await;
        let message = world.reason("item", "Ready", reason).await;
        assert!(message.contains(words), "{message}");
        world.destroy("item").await;
        configure(&world, spec.as_object().unwrap().keys().map(|key| (key, Value::Null)).collect())
            .await;
    }
    assert_eq!(world.cloud.mutations(), [] as [&str; 0]);

    // The Secret's key is all that it waits for.
    configure(&world, json!({"configFrom": token_from("login")})).await;
    reason_of(&world, API, PROFILE, "cloud", "Ready", "CredentialsNotReady").await;
    world.apply(resource("Item", "item", json!({}))).await;
    world.reason("item", "Ready", "CredentialsNotReady").await;
    world.apply(secret("login", &json!({"token": "at last"}))).await;
    world.wait_for_condition(API, RESOURCE, "item", "Ready", "True").await;
}

#[tokio::test]
async fn a_region_from_a_secret_cannot_lead_a_deletion_astray() {
    let world = World::start().await;
    world.apply(secret("place", &json!({"region": "north"}))).await;
    let source = json!({"toPath": "region", "secretKeyRef": {"name": "place", "key": "region"}});
    configure(&world, json!({"configFrom": [source]})).await;
    world.wait_for_condition(API, PROFILE, "cloud", "Ready", "True").await;
    world.provision(resource("Item", "item", json!({}))).await;
    world.apply(secret("place", &json!({"region": "south"}))).await;
    world.reason("item", "Synced", "CredentialsChanged").await;
    world.destroy("item").await;
    assert_eq!(world.cloud.of("delete")[0]["region"], "north");
}

#[tokio::test]
async fn settings_that_have_never_worked_do_not_hold_up_a_deletion() {
    let world = World::start().await;
    world.provision(resource("Item", "item", json!({}))).await;
    configure(&world, json!({"config": {"defaultTags": {"team": "red"}}})).await;
    world.cloud.wait_for("check", 2).await;
    world.settle().await;
    configure(&world, json!({"plugin": {"checksums": {"plan9-mips": "0"}}})).await;
    reason_of(&world, API, PROFILE, "cloud", "SchemaFetched", "ChecksumMismatch").await;
    world.annotate("item", "crossplane.io/reconcile-requested-at", "now").await;
    world.reason("item", "Synced", "ChecksumMismatch").await;

    world.delete(API, PROFILE, "cloud").await;
    world.reason("item", "Synced", "ProviderNotFound").await;
    world.destroy("item").await;
    let (delete, configured) = (world.cloud.of("delete").remove(0), world.cloud.of("configure"));
    let used = configured.iter().find(|it| it["pid"] == delete["pid"]).unwrap();
    assert_eq!(used["inputs"], json!({"defaultTags": {"team": "red"}}));
    assert_eq!(world.cloud.ids(), [] as [&str; 0]);
}
