//! Components and source plugins, through the real CLI.

use std::{fs, path::Path};

use doresource_runner::protocol::{Code, Reply, Request, State, as_secret, secret};
use serde_json::{Value, json};

use crate::{
    git,
    harness::{CANARY, World, create, delete, read, update},
};

#[tokio::test]
async fn a_component_keeps_its_parts_through_a_failure_and_takes_text_as_text() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let text = "${pulumi.cwd} $$ $ \"q\" \u{85}\u{2028}\u{7f}😀\n# x: y";
    let inputs =
        json!({"name": "p", "value": secret(json!(CANARY)), "data": {"${key}": [text, "no", 1.5]}});
    world.steer("p-b.fail-create", &format!("no room for {CANARY}"));
    let failure = runner.failed(&create("Pair", inputs.clone())).await;
    assert_eq!((failure.code, failure.indeterminate), (Code::EngineFailed, false), "{failure:?}");
    assert!(
        failure.message.contains("no room for") && !failure.message.contains(CANARY),
        "{failure:?}"
    );
    world.release("p-b.fail-create");

    let state = runner.applied(&update("Pair", &failure.partial.unwrap(), inputs.clone())).await;
    assert_eq!(
        (&*state.id, world.objects()),
        ("urn:pulumi:dev::doplane::fixture:index:Pair::res", 2)
    );
    let first = state.outputs.0["first"].as_str().unwrap();
    assert_eq!(world.read_object(first)["data"], inputs["data"]);
    assert_eq!(world.read_object(first)["value"], CANARY);
    assert_eq!(as_secret(&state.outputs.0["token"]), Some(&json!(format!("token-of-{first}"))));
    assert_eq!(runner.call(&read("Pair", &state)).await, Reply::Unreadable);
    assert_eq!(runner.call(&delete("Pair", &state)).await, Reply::Deleted);
    assert_eq!(world.objects(), 0);
}

/// A plugin in YAML, whose component `site:index:Page` makes one `Item` with this value, and a warning.
fn write_site(folder: &Path, value: &str) {
    let item = json!({"type": "fixture:index:Item", "properties": {"value": value}});
    let noisy = json!({"type": "fixture:index:Thing", "properties": {"logBytes": 3}});
    let page = json!({"inputs": {"title": {"type": "string"}}, "resources": {"item": item, "noisy": noisy}, "outputs": {"arn": "${item.arn}"}});
    fs::create_dir_all(folder).unwrap();
    let manifest = json!({"runtime": "yaml", "name": "site", "components": {"Page": page}});
    fs::write(folder.join("PulumiPlugin.yaml"), manifest.to_string()).unwrap();
    // The pinned YAML host needs a project file even in a plugin, and only one name between the two.
    fs::write(folder.join("Pulumi.yaml"), "runtime: yaml").unwrap();
}

fn value_of_item(world: &World, page: &State) -> Value {
    let id = page.outputs.0["arn"].as_str().unwrap().strip_prefix("arn:fixture:").unwrap();
    world.read_object(id)["value"].take()
}

#[tokio::test]
async fn a_git_plugin_runs_at_its_tag_and_its_resources_are_deleted_after_it_is_gone() {
    let mut world = World::new();
    let source = world.path("site");
    for tag in ["v1.0.0", "v2.0.0"] {
        write_site(&source, &format!("${{title}} at {tag}"));
        git::release(&source, tag);
    }
    git::serve(&mut world, source.clone()).await;
    let of_site = |request| Request {
        package: format!("https://{}/acme/site@v1.0.0", git::HOST),
        token: "site:index:Page".into(),
        ..request
    };
    let state = world.start(&[]).await.applied(&of_site(create("", json!({"title": "one"})))).await;
    assert_eq!(value_of_item(&world, &state), "one at v1.0.0");

    fs::remove_dir_all(&source).unwrap();
    assert_eq!(world.start(&[]).await.call(&of_site(delete("", &state))).await, Reply::Deleted);
    assert_eq!(world.objects(), 0);
}

#[tokio::test]
async fn a_source_plugin_runs_and_its_resources_are_deleted_after_it_is_gone() {
    let world = World::new();
    let (runner, source) = (world.start(&[]).await, world.path("site"));
    write_site(&source, "${title}");
    let of_site = |request| Request {
        package: source.display().to_string(),
        token: "site:index:Page".into(),
        ..request
    };

    let state = runner.applied(&of_site(create("", json!({"title": "one"})))).await;
    assert_eq!(value_of_item(&world, &state), "one");
    assert!(state.warnings.contains(&"xxx".to_owned()), "{:?}", state.warnings);
    let same = runner.call(&of_site(update("", &state, json!({"title": "one"})))).await;
    assert!(matches!(same, Reply::Unchanged(_)), "{same:?}");

    fs::remove_dir_all(&source).unwrap();
    assert_eq!(world.start(&[]).await.call(&of_site(delete("", &state))).await, Reply::Deleted);
    assert_eq!(world.objects(), 0);
}

#[tokio::test]
async fn a_property_cannot_call_a_function_of_the_yaml_language() {
    let world = World::new();
    let runner = world.start(&[]).await;
    for key in ["fn::readFile", "Fn::FileAsset"] {
        let failure = runner
            .failed(&create("Pair", json!({"name": "p", "data": [{key: world.path("log")}]})))
            .await;
        assert!(
            failure.code == Code::InvalidSpec && failure.message.contains("property data"),
            "{failure:?}"
        );
    }
    assert_eq!(world.calls("create").len(), 0);
}
