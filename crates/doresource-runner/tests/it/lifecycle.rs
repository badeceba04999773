//! Each operation, against the fixture's awkward types.

use std::fs;

use doresource_runner::protocol::{Code, Operation, Reply, Request, secret};
use serde_json::json;

use crate::harness::{
    CANARY, World, create, credentials, delete, import, properties, read, request, schema, update,
};

#[tokio::test]
async fn private_state_is_carried_from_create_through_update_to_delete() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let state = runner.applied(&create("Item", json!({"value": "one", "size": 3}))).await;
    assert!(state.outputs.0.contains_key("__meta"));
    assert_eq!(state.outputs.0["size"].to_string(), "3");

    let same = update("Item", &state, json!({"value": "one", "size": 3}));
    assert_eq!(runner.call(&same).await, Reply::Unchanged(state.clone()));
    let changed = runner.applied(&update("Item", &state, json!({"value": "two"}))).await;
    assert_eq!((&changed.id, &changed.inputs.0["name"]), (&state.id, &state.inputs.0["name"]));
    assert_eq!(world.read_object(&state.id).get("size"), None, "a removed input is removed");

    assert_eq!(runner.call(&delete("Item", &changed)).await, Reply::Deleted);
    let calls: Vec<_> =
        world.all_calls().iter().map(|it| it["call"].as_str().unwrap().to_owned()).collect();
    assert_eq!(
        calls.join(" "),
        "schema configure check create check diff check diff update delete"
    );
    assert_eq!(world.objects(), 0);
}

#[tokio::test]
async fn a_new_runner_deletes_an_unreadable_resource_with_no_schema_and_no_read() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let state = runner.applied(&create("Unreadable", json!({"name": "a"}))).await;
    assert_eq!(runner.call(&read("Unreadable", &state)).await, Reply::Unreadable);
    assert_eq!(runner.call(&import("Unreadable", &state.id)).await, Reply::Unreadable);

    let before = world.all_calls().len();
    assert_eq!(world.start(&[]).await.call(&delete("Unreadable", &state)).await, Reply::Deleted);
    let calls = world.all_calls().split_off(before);
    assert_eq!(calls.iter().map(|it| &it["call"]).collect::<Vec<_>>(), ["configure", "delete"]);
    assert_eq!(calls[1]["state"]["__meta"], state.outputs.0["__meta"]);
    assert_eq!(calls[1]["inputs"], json!({"name": "a"}));
}

#[tokio::test]
async fn the_seed_decides_generated_names() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let mut names = Vec::new();
    for seed in ["a", "a", "b"] {
        let operation = Operation::Create { inputs: properties(json!({})), seed: seed.into() };
        names.push(runner.applied(&request("Item", operation)).await.inputs.0["name"].clone());
    }
    assert!(names[0].as_str().unwrap().starts_with("demo-"));
    assert!(names[0] == names[1] && names[1] != names[2], "{names:?}");
}

#[tokio::test]
async fn the_provider_decides_on_replacement_and_its_order() {
    let world = World::new();
    let runner = world.start(&[]).await;
    for (kind, delete_first) in [("Item", false), ("Unique", true)] {
        let state = runner.applied(&create(kind, json!({"name": "a", "key": "1"}))).await;
        let reply = runner
            .call(&update(kind, &state, json!({"name": "a", "key": "2", "value": "x"})))
            .await;
        assert_eq!(reply, Reply::NeedsReplacement { paths: vec!["key".into()], delete_first });
    }
    assert!(world.calls("update").is_empty() && world.calls("delete").is_empty());
    let taken = runner.failed(&create("Unique", json!({"name": "a"}))).await;
    assert_eq!((taken.code, taken.indeterminate), (Code::AlreadyExists, false));
}

#[tokio::test]
async fn drift_is_named_and_an_update_corrects_it() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let inputs = json!({"name": "a", "value": "wanted", "password": secret(json!(CANARY))});
    let state = runner.applied(&create("NoImport", inputs.clone())).await;
    assert_eq!(runner.present(&read("NoImport", &state)).await, (state.clone(), vec![]));

    let mut object = world.read_object(&state.id);
    object["value"] = "edited".into();
    fs::write(world.object(&state.id), object.to_string()).unwrap();
    let (seen, drifted) = runner.present(&read("NoImport", &state)).await;
    assert_eq!((drifted, &seen.inputs), (vec!["value".to_owned()], &state.inputs));
    assert_eq!(seen.observed_inputs.as_ref().unwrap().0["password"], secret(json!(CANARY)));
    assert_eq!(runner.applied(&update("NoImport", &seen, inputs)).await, state);
}

#[tokio::test]
async fn only_an_empty_id_is_absence() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let state = runner.applied(&create("Item", json!({"name": "a"}))).await;
    assert_eq!(runner.present(&import("Item", &state.id)).await.0, state);

    world.steer("a.fail-read", "credentials file not found: 404");
    assert_eq!(runner.failed(&read("Item", &state)).await.code, Code::OperationFailed);
    assert_eq!(runner.failed(&import("NoImport", &state.id)).await.code, Code::OperationFailed);
    assert_eq!(runner.failed(&import("Item", "")).await.code, Code::InvalidSpec);
    world.release("a.fail-read");

    fs::remove_file(world.object(&state.id)).unwrap();
    assert_eq!(runner.call(&read("Item", &state)).await, Reply::Absent);
    assert_eq!(runner.call(&import("EchoImport", "nothing")).await, Reply::Absent);
    let refused = runner.failed(&delete("Item", &state)).await;
    assert!(refused.message.ends_with("not found") && !refused.indeterminate, "{refused:?}");

    world.steer("all.fail-import", "Resource Import Not Implemented");
    assert_eq!(runner.call(&import("Item", "any")).await, Reply::Unreadable);
}

#[tokio::test]
async fn a_half_created_resource_keeps_its_state_however_large_and_is_completed() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let inputs =
        json!({"name": "a", "value": "x".repeat(1 << 20), "password": secret(json!(CANARY))});
    let failure = runner.failed(&create("HalfCreated", inputs.clone())).await;
    assert_eq!(failure.message, "never became ready; probe failed for password=(redacted)");
    assert!(!failure.indeterminate);
    let partial = failure.partial.unwrap();
    assert!(partial.incomplete && world.object(&partial.id).exists());
    assert_eq!(partial.outputs.0["password"], secret(json!(CANARY)));

    let (seen, _) = runner.present(&read("HalfCreated", &partial)).await;
    let whole = runner.applied(&update("HalfCreated", &seen, inputs)).await;
    assert_eq!((whole.incomplete, world.calls("update").len(), world.objects()), (false, 1, 1));
}

#[tokio::test]
async fn secrets_are_marked_in_state_and_absent_from_messages_and_logs() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let inputs = json!({"name": "a", "password": "by-schema", "tags": {"k": secret(json!(CANARY)), "plain": "p"}});
    let state = runner.applied(&create("Item", inputs)).await;
    assert_eq!(
        world.calls("create")[0]["inputs"]["tags"]["k"],
        CANARY,
        "the provider takes no marks"
    );
    let outputs = &state.outputs.0;
    assert_eq!(outputs["tags"], json!({"k": secret(json!(CANARY)), "plain": "p"}));
    assert_eq!(outputs["password"], secret(json!("by-schema")));
    assert_eq!(outputs["token"], secret(json!(format!("token-of-{}", state.id))));
    assert_eq!(
        outputs["login"],
        json!({"user": "admin", "pin": secret(json!(format!("pin-of-{}", state.id)))})
    );

    world.steer("a.fail-delete", &format!("{CANARY}, token-of-{} and the-access-key", state.id));
    let credentials = credentials(&[("ACCESS_KEY", "the-access-key\n")]);
    let failure = runner.failed(&Request { credentials, ..delete("Item", &state) }).await;
    assert_eq!(failure.message, "(redacted), (redacted) and (redacted)");
    let log = world.log();
    assert!(log.contains("OperationFailed") && !log.contains(CANARY), "{log}");
}

#[tokio::test]
async fn a_schema_needs_no_configuration_and_is_fetched_once() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let Reply::Schema(found) = runner.call(&schema("fixture")).await else { panic!("no schema") };
    assert_eq!((&*found.name, &*found.version), ("fixture", "1.0.0"));
    assert_eq!(found.resource.unwrap().input_properties["size"].kind, "integer");
    let unknown = Request { token: "fixture:index:Nope".into(), ..schema("fixture") };
    assert!(matches!(runner.call(&unknown).await, Reply::Schema(it) if it.resource.is_none()));
    assert_eq!(world.all_calls().len(), 1);
}
