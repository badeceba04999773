//! A Terraform provider behind Pulumi's real bridge, on each of Terraform's two SDKs.
//! `xtask/tools/pulumi-bridge/bridged/main.go` describes it.

use std::fs;

use pulumi_testkit::programs::PULUMI_BRIDGED;
use reconcile_testkit::{condition, tools};
use serde_json::{Value, json};

use crate::world::{
    EXTERNAL_NAME, PENDING, RESOURCE, World, annotated, id, object, password_from, secret,
};

async fn start() -> World {
    let (program, world) = (tools::path(PULUMI_BRIDGED).unwrap(), World::start().await);
    let credentials = json!({"BRIDGED_DIR": world.cloud.0, "password": "hunter22"});
    world.apply(secret("bridged", &credentials)).await;
    let profile = json!({"package": program, "credentialsSecretRef": {"name": "bridged"}});
    world.apply(object("DoProviderConfig", "bridged", &profile)).await;
    world
}

/// An object that is named after its type.
fn file(kind: &str, properties: &Value) -> Value {
    let spec = json!({
        "type": format!("bridged:index:{kind}"),
        "providerRef": {"kind": "DoProviderConfig", "name": "bridged"},
        "properties": properties,
    });
    object(RESOURCE, &kind.to_lowercase(), &spec)
}

fn content(world: &World, resource: &Value) -> Option<String> {
    fs::read_to_string(world.cloud.0.join(id(resource))).ok()
}

#[tokio::test]
async fn a_type_without_an_importer_goes_through_its_whole_life() {
    let world = start().await;
    for kind in ["SdkNoImport", "FrameworkNoImport"] {
        let (name, mut manifest) = (&kind.to_lowercase(), file(kind, &json!({"content": "one"})));
        manifest["spec"]["valuesFrom"] = password_from("bridged");
        let made = world.provision(manifest).await;
        assert!(id(&made).starts_with(name) && !made.to_string().contains("hunter22"), "{made}");
        let polled = world.poll(name).await;
        assert!(condition(&polled, "Drifted").is_null(), "{polled}");

        world.respecify(name, json!({"properties": {"content": "two"}})).await;
        assert_eq!(id(&world.synced(name).await), id(&made), "the generated name is kept");
        assert_eq!(content(&world, &made).unwrap(), "two");

        fs::write(world.cloud.0.join(id(&made)), "theirs").unwrap();
        let drifted = world.poll(name).await;
        assert_eq!(condition(&drifted, "Drifted")["message"], "changed from outside: content");
        world.respecify(name, json!({"driftPolicy": "Correct"})).await;
        world.synced(name).await;
        assert_eq!(content(&world, &made).unwrap(), "two");

        fs::remove_file(world.cloud.0.join(id(&made))).unwrap();
        let remade = world.poll(name).await;
        assert_eq!(content(&world, &remade).unwrap(), "two");

        world.respecify(name, json!({"properties": {"name": name}})).await;
        assert!(world.reason(name, "Synced", "ReplacementRequired").await.contains("name"));
        world.respecify(name, json!({"protect": false})).await;
        let replaced = world.synced(name).await;
        assert_eq!((id(&replaced), content(&world, &remade)), (name.as_str(), None));
        world.destroy(name).await;
        assert_eq!(content(&world, &replaced), None);
    }
}

#[tokio::test]
async fn each_type_is_adopted_and_taken_over_without_a_change() {
    let mut world = start().await;
    let kinds = ["Sdk", "SdkNoImport", "Framework", "FrameworkNoImport"];
    for kind in kinds {
        let name = format!("found-{}", kind.to_lowercase());
        fs::write(world.cloud.0.join(&name), "found").unwrap();
        let manifest = file(kind, &json!({"name": name, "content": "found"}));
        let adopted = world.provision(annotated(manifest, EXTERNAL_NAME, &name)).await;
        assert_eq!(id(&adopted), name);
    }

    world.lose_state().await;
    world.restart().await;
    for name in kinds.map(str::to_lowercase) {
        let annotations = &world.poll(&name).await["metadata"]["annotations"];
        assert!(annotations["crossplane.io/external-create-succeeded"].is_null(), "{annotations}");
    }
    for reason in ["Created", "Updated", "Replaced", "Drifted"] {
        assert_eq!(world.events(reason).await, [] as [Value; 0]);
    }
    for name in kinds.map(str::to_lowercase) {
        // The name must now be remembered, as a generated one would.
        world.respecify(&name, json!({"properties": {"name": null, "content": "ours"}})).await;
        let updated = world.synced(&name).await;
        assert_eq!(content(&world, &updated).unwrap(), "ours");
        world.destroy(&name).await;
        assert_eq!(content(&world, &updated), None);
    }

    for kind in ["Sdk", "SdkNoImport", "Framework"] {
        let absent = annotated(file(kind, &json!({"content": "new"})), EXTERNAL_NAME, "absent");
        assert_eq!(content(&world, &world.provision(absent).await).unwrap(), "new");
    }
}

#[tokio::test]
async fn a_failed_create_is_retried_only_where_the_bridge_would_report_what_it_made() {
    let mut world = start().await;
    let into_folder =
        |kind: &str| file(kind, &json!({"name": format!("new/{kind}"), "content": "x"}));
    for kind in ["Sdk", "Framework", "FrameworkNoImport"] {
        world.apply(into_folder(kind)).await;
    }
    world.reason("sdk", "Synced", "OperationFailed").await;
    for name in ["framework", "frameworknoimport"] {
        let message = world.reason(name, "Ready", "CreatePending").await;
        assert!(message.contains("no such file or directory"), "{message}");
    }
    fs::create_dir(world.cloud.0.join("new")).unwrap();
    world.restart().await;
    world.synced("sdk").await;
    world.destroy("frameworknoimport").await;
    assert_eq!(world.events("PossibleLeak").await.len(), 1);
    assert_eq!(fs::read_dir(world.cloud.0.join("new")).unwrap().count(), 1);

    world.annotate("framework", PENDING, json!(null)).await;
    assert_eq!(content(&world, &world.synced("framework").await).unwrap(), "x");
}
