//! Creating, reading, changing and replacing.

use reconcile_testkit::condition;
use serde_json::{Value, json};

use crate::world::{
    API, APPROVE, EXTERNAL_NAME, RESOURCE, World, annotated, id, reference, resource,
};

#[tokio::test]
async fn at_rest_nothing_is_called_or_written_and_a_poll_writes_nothing() {
    let mut world = World::start().await;
    let source =
        world.provision(resource("Item", "source", json!({"properties": {"value": "v"}}))).await;
    world
        .provision(resource(
            "Item",
            "user",
            json!({"references": [reference("value", "source", "outputs.arn")]}),
        ))
        .await;
    assert_eq!(world.cloud.ids()[0], id(&source));
    assert_eq!(source["metadata"]["annotations"][EXTERNAL_NAME], id(&source));
    assert!(source["status"]["outputs"]["__meta"].is_null());
    assert_eq!(world.cloud.of("create")[1]["inputs"]["value"], source["status"]["outputs"]["arn"]);
    world.assert_quiet_restart().await;

    world.annotate("source", "crossplane.io/poll-interval", "200ms").await;
    world.cloud.wait_for("read", 1).await;
    let mark = world.settle().await;
    world.cloud.wait_for("read", world.cloud.count("read") + 3).await;
    world.cluster.audit().assert_quiet(mark, &world.user).await;
    assert!(
        world.cloud.of("read").iter().all(|read| read["id"] == id(&source)),
        "a dependent was read"
    );
}

#[tokio::test]
async fn a_new_resource_costs_six_writes() {
    let world = World::start().await;
    // It starts the runner and the provider, so that the next create is not reported as slow.
    world.provision(resource("Item", "first", json!({}))).await;
    let mark = world.settle().await;
    world.provision(resource("Item", "second", json!({}))).await;
    world.settle().await;
    let writes = world.cluster.audit().since(mark).await.by(&world.user).mutating();
    // The profile's count of users is written once a second, for however many have come.
    let writes = writes.matching(|write| write.resource != "doproviderconfigs");
    assert_eq!(writes.len(), 6, "{writes}");
}

#[tokio::test]
async fn updates_send_complete_inputs_and_only_changed_values_reach_dependents() {
    let world = World::start().await;
    // Its importer rejects every id, and its Update needs the private state.
    let source = world
        .provision(resource("NoImport", "source", json!({"properties": {"value": "a", "size": 1}})))
        .await;
    let user = world
        .provision(resource(
            "Item",
            "user",
            json!({"references": [reference("value", "source", "outputs.value")]}),
        ))
        .await;

    world.respecify("source", json!({"properties": {"size": null}})).await;
    world.synced("source").await;
    assert!(world.cloud.object(id(&source))["size"].is_null());
    world.settle().await;
    assert!(world.cloud.of("diff").iter().all(|diff| diff["id"] == id(&source)));

    world.respecify("source", json!({"properties": {"value": "b"}})).await;
    world.wait_for(API, RESOURCE, "user", |user| user["status"]["outputs"]["value"] == "b").await;
    assert_eq!(world.cloud.object(id(&user))["value"], "b");
    assert_eq!(world.cloud.mutations(), ["create", "create", "update", "update", "update"]);
}

#[tokio::test]
async fn what_is_gone_is_recreated_and_what_merely_says_so_is_not() {
    let world = World::start().await;
    let first = world.provision(resource("Item", "a", json!({}))).await;
    world.cloud.steer("all.fail-read", "credentials file not found");
    world.annotate("a", "nudge", "1").await;
    assert!(world.reason("a", "Synced", "OperationFailed").await.contains("not found"));
    world.cloud.release("all.fail-read");
    assert_eq!(id(&world.synced("a").await), id(&first));
    assert_eq!(world.cloud.mutations(), ["create"]);

    world.cloud.remove(id(&first));
    let second = world.poll("a").await;
    assert_ne!(id(&second), id(&first));
    assert_eq!(world.cloud.ids(), [id(&second)]);
    assert_eq!(second["metadata"]["annotations"][EXTERNAL_NAME], id(&second));
    assert_eq!(world.events("Drifted").await.len(), 1);

    // An update finds out too.
    world.cloud.remove(id(&second));
    world.respecify("a", json!({"properties": {"value": "new"}})).await;
    assert_eq!(world.cloud.object(id(&world.synced("a").await))["value"], "new");
}

#[tokio::test]
async fn a_new_resource_that_does_not_show_yet_is_not_made_again() {
    let world = World::with(&["--creation-grace-period=1h"]).await;
    let made = world.provision(resource("Item", "a", json!({}))).await;
    world.cloud.remove(id(&made));
    assert_eq!(id(&world.poll("a").await), id(&made));
    assert_eq!((world.cloud.count("read"), world.cloud.count("create")), (1, 1));
}

#[tokio::test]
async fn drift_is_reported_then_corrected_on_request_but_not_for_ever() {
    let world = World::start().await;
    let made =
        world.provision(resource("Item", "a", json!({"properties": {"value": "ours"}}))).await;
    let tamper = || {
        let mut object = world.cloud.object(id(&made));
        object["value"] = "theirs".into();
        world.cloud.put(id(&made), &object);
    };
    tamper();
    let drifted = world.poll("a").await;
    assert_eq!(condition(&drifted, "Drifted")["message"], "changed from outside: value");
    assert_eq!(world.cloud.count("update"), 0);

    world.respecify("a", json!({"driftPolicy": "Correct"})).await;
    assert!(condition(&world.synced("a").await, "Drifted").is_null());
    assert_eq!(world.cloud.object(id(&made))["value"], "ours");
    for _ in 0..4 {
        tamper();
        world.poll("a").await;
    }
    world.reason("a", "Drifted", "DriftNotConverging").await;
    assert_eq!(world.cloud.count("update"), 3);
}

#[tokio::test]
async fn an_initial_value_is_set_by_each_create_and_then_left_alone() {
    let world = World::start().await;
    let spec = json!({"protect": false, "driftPolicy": "Correct", "initProvider": {"size": 1, "value": "overridden"}, "properties": {"value": "a"}});
    let made = world.provision(resource("Item", "a", spec)).await;
    let size_and_value = |resource: &Value| {
        let object = world.cloud.object(id(resource));
        json!([object["size"], object["value"]])
    };
    assert_eq!(size_and_value(&made), json!([1, "a"]));

    let mut scaled = world.cloud.object(id(&made));
    scaled["size"] = 5.into();
    world.cloud.put(id(&made), &scaled);
    assert!(condition(&world.poll("a").await, "Drifted").is_null());
    world.respecify("a", json!({"initProvider": {"size": 2}})).await;
    world.synced("a").await;
    assert_eq!(world.cloud.count("check"), 1);

    world.respecify("a", json!({"properties": {"value": "b"}})).await;
    assert_eq!(size_and_value(&world.synced("a").await), json!([5, "b"]));
    world.respecify("a", json!({"properties": {"key": "replace"}})).await;
    assert_eq!(size_and_value(&world.synced("a").await), json!([2, "b"]));
}

#[tokio::test]
async fn a_replacement_needs_an_approval_and_uses_it_up() {
    let mut world = World::start().await;
    world.provision(resource("Item", "source", json!({"properties": {"value": "1"}}))).await;
    let old = world
        .provision(resource(
            "Item",
            "a",
            json!({"references": [reference("key", "source", "outputs.value")]}),
        ))
        .await;
    world.respecify("source", json!({"properties": {"value": "2"}})).await;
    assert!(world.reason("a", "Synced", "ReplacementRequired").await.contains("changing key"));
    world.assert_quiet_restart().await;

    world.annotate("a", APPROVE, "1").await;
    let new = world.synced("a").await;
    assert_eq!(world.cloud.mutations()[3..], ["create", "delete"]);
    assert_ne!(new["status"]["outputs"]["name"], old["status"]["outputs"]["name"]);
    assert_eq!(world.cloud.of("delete")[0]["id"], id(&old));

    world.respecify("source", json!({"properties": {"value": "3"}})).await;
    assert!(world.reason("a", "Synced", "ReplacementRequired").await.contains("has been used"));
    world.annotate("a", APPROVE, "1.2").await;
    assert_eq!(world.synced("a").await["status"]["outputs"]["key"], "3");
}

#[tokio::test]
async fn the_provider_decides_the_order_and_an_old_resource_is_kept_until_deleted() {
    let world = World::start().await;
    let spec = |key| json!({"protect": false, "properties": {"name": "n", "key": key}});
    world.provision(resource("Unique", "unique", spec("1"))).await;
    world.provision(resource("Unique", "unique", spec("2"))).await;
    assert_eq!(world.cloud.mutations(), ["create", "delete", "create"]);

    let old = world.provision(resource("Item", "item", spec("1"))).await;
    world.cloud.steer("all.fail-delete", "still attached");
    world.apply(resource("Item", "item", spec("2"))).await;
    assert!(world.reason("item", "Synced", "ReplaceFailed").await.contains(id(&old)));
    world.cloud.release("all.fail-delete");
    assert_eq!(world.cloud.ids().len(), 3);
    let new = world.synced("item").await;
    assert_eq!(world.cloud.ids(), ["n", id(&new)]);
}

#[tokio::test]
async fn a_failed_create_is_retried_under_the_same_name_and_a_half_made_one_is_completed() {
    let world = World::start().await;
    world.provision(resource("HalfCreated", "half", json!({}))).await;
    assert_eq!(world.cloud.mutations(), ["create", "update"]);

    world.cloud.steer("all.fail-create", "over quota");
    world.apply(resource("Item", "item", json!({}))).await;
    world.reason("item", "Ready", "OperationFailed").await;
    world.cloud.release("all.fail-create");
    let made = world.synced("item").await;
    assert!(
        world.cloud.of("create")[1..]
            .iter()
            .all(|create| create["name"] == made["status"]["outputs"]["name"])
    );
    assert_eq!(world.cloud.ids().len(), 2);
}

#[tokio::test]
async fn adoption_applies_the_properties_and_absence_leads_to_a_create() {
    let world = World::start().await;
    world.cloud.plant("there", json!({"name": "n", "value": "old"}));
    let adopting = |kind, name| {
        annotated(
            resource(kind, name, json!({"properties": {"value": "new"}})),
            EXTERNAL_NAME,
            name,
        )
    };
    assert_eq!(id(&world.provision(adopting("Item", "there")).await), "there");
    assert_eq!(world.cloud.object("there")["value"], "new");
    assert_eq!(id(&world.provision(adopting("Unreadable", "unverified")).await), "unverified");
    assert_eq!(world.cloud.mutations(), ["update"]);

    assert_ne!(id(&world.provision(adopting("EchoImport", "absent")).await), "absent");
    world.apply(adopting("NoImport", "rejected")).await;
    world.reason("rejected", "Synced", "OperationFailed").await;
    assert_eq!(world.cloud.mutations(), ["update", "create"]);
}

#[tokio::test]
async fn an_observer_publishes_outputs_and_absence_and_never_mutates() {
    let world = World::start().await;
    let spec = json!({"managementPolicies": ["Observe"], "properties": {"value": "ignored"}});
    world.apply(annotated(resource("Item", "a", spec), EXTERNAL_NAME, "theirs")).await;
    world.reason("a", "Ready", "Missing").await;
    world.cloud.plant("theirs", json!({"name": "n", "value": "seen"}));
    assert_eq!(world.poll("a").await["status"]["outputs"]["value"], "seen");
    world.destroy("a").await;
    assert_eq!((world.cloud.mutations().len(), world.cloud.ids().len()), (0, 1));
    world.wait_for_no_state().await;
}

#[tokio::test]
async fn a_pause_stops_everything_including_deletion() {
    let world = World::start().await;
    world.apply(resource("Item", "a", json!({"managementPolicies": []}))).await;
    world.reason("a", "Synced", "ReconcilePaused").await;
    world.provision(resource("Item", "a", json!({}))).await;
    world.annotate("a", "crossplane.io/paused", "true").await;
    world.delete(API, RESOURCE, "a").await;
    world.reason("a", "Synced", "ReconcilePaused").await;
    assert_eq!(world.cloud.mutations(), ["create"]);
    world.annotate("a", "crossplane.io/paused", "false").await;
    world.wait_until_gone(API, RESOURCE, "a").await;
    assert!(world.cloud.ids().is_empty());
}

#[tokio::test]
async fn state_beyond_one_secret_is_stored_and_status_stays_small() {
    let world = World::start().await;
    let mut random = fastrand::Rng::with_seed(7);
    let blob: String = std::iter::repeat_with(|| random.alphanumeric()).take(900_000).collect();
    let big =
        world.provision(resource("Item", "big", json!({"properties": {"data": [blob]}}))).await;
    assert!(big["status"].to_string().len() < 4096 && big["status"]["outputsTruncated"] == true);
    let parts = world.states().await.len();
    assert!(parts > 1);

    world.respecify("big", json!({"properties": {"value": "again"}})).await;
    world.synced("big").await;
    assert_eq!(world.states().await.len(), parts, "parts of the earlier state are left");
    let user = world
        .provision(resource(
            "Item",
            "user",
            json!({"references": [reference("value", "big", "outputs.data[0]")]}),
        ))
        .await;
    assert!(world.cloud.object(id(&user))["value"] == blob);

    world.destroy("user").await;
    world.destroy("big").await;
    assert!(world.cloud.of("delete")[1]["state"]["data"][0] == blob);
    world.wait_for_no_state().await;
}

#[tokio::test]
async fn a_component_keeps_its_text_and_the_state_of_a_failed_run() {
    let world = World::start().await;
    world.cloud.steer("p-b.fail-create", "not yet");
    world
        .apply(resource(
            "Pair",
            "pair",
            json!({"properties": {"name": "p", "value": "${not.yaml}"}}),
        ))
        .await;
    world.reason("pair", "Synced", "EngineFailed").await;
    world.cloud.release("p-b.fail-create");
    let pair = world.synced("pair").await;
    assert!(id(&pair).starts_with("urn:pulumi:dev::doplane::"), "{pair}");
    assert_eq!(pair["status"]["outputs"]["token"], "[secret]");
    let ids = world.cloud.ids();
    assert_eq!((ids.len(), &world.cloud.object(&ids[0])["value"]), (2, &json!("${not.yaml}")));
    // Deleting a part that is already gone fails, and must not fail for ever.
    world.cloud.remove(&ids[0]);
    world.destroy("pair").await;
    assert!(world.cloud.ids().is_empty());
}

#[tokio::test]
async fn a_slow_create_shows_and_has_only_the_limit_that_its_spec_sets() {
    let world = World::with(&["--runner-timeout=5s"]).await;
    world.cloud.steer("all.hold-create", "");
    world.apply(resource("Item", "patient", json!({}))).await;
    world.reason("patient", "Ready", "Creating").await;
    world.apply(resource("Item", "hasty", json!({"timeouts": {"create": "1s"}}))).await;
    world.reason("hasty", "Synced", "CreatePending").await;
    world.cloud.release("all.hold-create");
    assert_eq!(condition(&world.synced("patient").await, "Ready")["status"], "True");

    world.provision(resource("Thing", "noisy", json!({"properties": {"logBytes": 3}}))).await;
    assert_eq!(world.events("ProviderWarning").await[0]["message"], "xxx");
}
