//! Seeing a change before it is made.

use reconcile_testkit::{condition, laws::Canary, unique};
use serde_json::{Value, json};

use crate::world::{
    API, APPROVE, RESOURCE, World, object, password_from, reference, resource, secret,
};

/// The status of a `DoPreview` with this spec.
pub async fn ask(world: &World, spec: Value) -> Value {
    let name = unique("question");
    world.create(object("DoPreview", &name, &spec)).await;
    world.wait_for(API, "DoPreview", &name, |it| !condition(it, "Ready").is_null()).await["status"]
        .take()
}

#[tokio::test]
async fn a_diff_shows_what_the_provider_would_do_and_changes_nothing() {
    let (mut world, old, new) = (World::start().await, Canary::new(), Canary::new());
    world.apply(secret("old", &json!({"password": old.value()}))).await;
    world.apply(secret("new", &json!({"password": new.value()}))).await;
    let item = |properties: Value, login| {
        resource(
            "Item",
            "db",
            json!({"properties": properties, "valuesFrom": password_from(login)}),
        )
    };
    let diff =
        async |manifest: Value| ask(&world, json!({"diff": manifest})).await["resources"][0].take();
    let first = item(json!({"name": "db", "size": 1}), "old");
    let plan = diff(first.clone()).await;
    assert_eq!(
        (&plan["action"], &plan["changes"][1]),
        (&json!("Create"), &json!({"path": "password", "after": "[secret]"}))
    );

    world.provision(first.clone()).await;
    world.provision(resource("Pair", "pair", json!({"properties": {"name": "north"}}))).await;
    world.settle().await;
    let before = (world.states().await, world.list(API, RESOURCE).await);
    assert_eq!(diff(first).await["action"], "None");
    let plan = diff(item(json!({"name": "db", "size": 2}), "new")).await;
    let changes = json!([{"path": "password", "before": "[secret]", "after": "[secret]"}, {"path": "size", "before": "1", "after": "2"}]);
    assert_eq!((&plan["action"], &plan["changes"]), (&json!("Update"), &changes));
    let replacing = item(json!({"name": "db", "size": 1, "key": "k"}), "old");
    let plan = diff(replacing.clone()).await;
    let changes = json!([{"path": "key", "after": "\"k\"", "replaces": true}]);
    assert_eq!((&plan["action"], &plan["changes"]), (&json!("Replace"), &changes));
    let plan = diff(resource("Pair", "pair", json!({"properties": {"name": "south"}}))).await;
    assert!(plan["action"] == "Replace" && plan["changes"].to_string().contains("res-b"), "{plan}");
    let plan = diff(item(json!({"value": "invalid"}), "old")).await;
    assert!(
        plan["action"] == "Invalid" && plan["message"].to_string().contains("is not allowed"),
        "{plan}"
    );
    let echo = json!({"references": [reference("value", "db", "outputs.echo")]});
    assert_eq!(
        diff(resource("Item", "app", echo)).await["changes"][1],
        json!({"path": "value", "after": "[secret]"})
    );
    assert_eq!((world.states().await, world.list(API, RESOURCE).await), before);
    assert_eq!(world.cloud.mutations(), ["create"; 3]);
    for canary in [old, new] {
        canary.assert_contained(&world, &world.controller).await;
    }

    world.apply(replacing).await;
    world.reason("db", "Ready", "ReplacementRequired").await;
    world.assert_quiet_restart().await;
    let pending = world.get(API, RESOURCE, "db").await["status"]["pendingReplacement"].take();
    assert_eq!(pending, json!({"properties": ["key"]}));
    world.annotate("db", APPROVE, "2").await;
    assert!(world.synced("db").await["status"]["pendingReplacement"].is_null());
}

#[tokio::test]
async fn a_types_inputs_are_listed_and_a_bad_question_is_answered_with_its_cause() {
    let world = World::start().await;
    let answer = ask(&world, json!({"explain": {"type": "fixture:index:Item"}})).await;
    let inputs = answer["inputs"].as_array().unwrap();
    assert!(
        inputs.contains(&json!({"path": "password", "type": "string", "secret": true})),
        "{answer}"
    );
    assert!(inputs.contains(&json!({"path": "tags", "type": "map[string]string"})), "{answer}");
    for (spec, reason) in [
        (json!({"explain": {"type": "fixture:index:Typo"}}), "UnknownResourceType"),
        (json!({"diff": secret("a", &json!({}))}), "InvalidSpec"),
        (json!({"diff": object(RESOURCE, "a", &json!([]))}), "InvalidSpec"),
        (json!({"diff": 7}), "InvalidSpec"),
        (json!({}), "InvalidSpec"),
    ] {
        assert_eq!(ask(&world, spec).await["conditions"][0]["reason"], reason);
    }
}
