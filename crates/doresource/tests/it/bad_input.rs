//! What cannot work gets a condition that names the cause, and reaches no provider.

use doresource_runner::protocol::SIGNATURE_KEY;
use serde_json::{Value, json};

use crate::world::{
    API, EXTERNAL_NAME, PACKAGE, RESOURCE, World, annotated, object, password_from, reference,
    resource, secret,
};

/// Manifests, each with its reason and a part of its message.
fn mistakes() -> Vec<(Value, &'static str, &'static str)> {
    let asset = json!({SIGNATURE_KEY: "c44067f5952c0a294b673a41bacd8c17", "path": "notes.txt"});
    let item = |spec| resource("Item", "", spec);
    vec![
        (
            item(json!({"properties": {"tags": {"a.b": 1}}})),
            "ValidationFailed",
            "tags[\"a.b\"] must be of type string",
        ),
        (item(json!({"properties": {"value": "invalid"}})), "ValidationFailed", "value"),
        (
            item(json!({"properties": {"size": 9_007_199_254_740_993_i64}})),
            "InvalidProperties",
            "size is an integer beyond 2^53",
        ),
        (
            item(json!({"properties": {"data": [asset]}})),
            "InvalidProperties",
            "data[0] carries Pulumi's signature",
        ),
        (
            item(json!({"initProvider": {"data": asset}})),
            "InvalidProperties",
            "spec.initProvider: property data",
        ),
        (
            item(json!({"initProvider": {"size": "large"}})),
            "ValidationFailed",
            "size must be of type integer",
        ),
        (item(json!({"properties": "text"})), "InvalidProperties", "not an object"),
        (
            item(
                json!({"references": [reference(&format!("data.{SIGNATURE_KEY}"), "source", "id")]}),
            ),
            "InvalidProperties",
            "signature",
        ),
        (
            item(json!({"references": [reference("a..b", "source", "id")]})),
            "InvalidReferences",
            "empty part",
        ),
        (
            item(json!({"references": [reference("value", "source", "outputs.typo")]})),
            "InvalidReferences",
            "no output typo",
        ),
        (
            item(json!({"references": [reference("value", "source", "conditions")]})),
            "InvalidReferences",
            "must be status.id",
        ),
        (
            item(
                json!({"properties": {"password": []}, "valuesFrom": [{"toPath": "password[0]", "secretKeyRef": {"name": "login", "key": "password"}}]}),
            ),
            "InvalidValuesFrom",
            "item 0",
        ),
        (
            item(json!({"valuesFrom": password_from("elsewhere")})),
            "SecretInputMissing",
            "elsewhere",
        ),
        (item(json!({"package": "fixture@2.0.0"})), "ProviderPackageMismatch", "fixture@2.0.0"),
        (resource("Nothing", "", json!({})), "UnknownResourceType", "fixture:index:Nothing"),
        (
            resource(
                "Pair",
                "",
                json!({"properties": {"name": "p"}, "valuesFrom": [{"toPath": "value", "secretKeyRef": {"name": "login", "key": "password"}}]}),
            ),
            "ValuesFromUnsupported",
            "component",
        ),
        (
            object(RESOURCE, "", &json!({"type": "x:y:Z", "package": " ./plugin"})),
            "PackageNotAllowed",
            "./plugin",
        ),
        (
            object(RESOURCE, "", &json!({"type": "x:y:Z", "providerRef": {"name": "none"}})),
            "ProviderNotFound",
            "DoProvider none",
        ),
    ]
}

#[tokio::test]
async fn each_mistake_is_named_and_nothing_is_created_or_retried() {
    let mut world = World::with(&["--runner-namespace-mode=resource"]).await;
    world.provision(resource("Item", "source", json!({}))).await;
    world.apply(secret("login", &json!({"password": "hunter22"}))).await;
    world.system.apply(secret("elsewhere", &json!({"password": "hunter22"}))).await;
    for (at, (mut manifest, reason, cause)) in mistakes().into_iter().enumerate() {
        let name = format!("case-{at}");
        manifest["metadata"]["name"] = name.as_str().into();
        world.apply(manifest).await;
        let message = world.reason(&name, "Synced", reason).await;
        assert!(message.contains(cause), "{name}: {message}");
    }
    let (mark, checks) = (world.settle().await, world.cloud.count("check"));
    world.restart().await;
    world.poll("source").await;
    world.settle().await;
    world
        .cluster
        .audit()
        .since(mark)
        .await
        .by(&world.user)
        .matching(|request| request.name != "source")
        .assert_quiet();
    assert_eq!((world.cloud.mutations().len(), world.cloud.count("check")), (1, checks));
    for at in 0..mistakes().len() {
        world.destroy(&format!("case-{at}")).await;
    }
}

#[tokio::test]
async fn an_allow_list_cannot_be_evaded() {
    let world = World::alone(&["--require-provider-ref"]).await;
    world.system.apply(secret("cloud", &json!({"FIXTURE_DIR": world.cloud.0}))).await;
    let profile = json!({"package": PACKAGE, "credentialsSecretRef": {"name": "cloud"}, "allowedResources": ["fixture:index:Item"]});
    world.cluster.apply(object("DoProvider", "cloud", &profile)).await;
    let through_provider = |kind: &str, name| {
        object(
            RESOURCE,
            name,
            &json!({"type": format!("fixture:index:{kind}"), "providerRef": {"name": "cloud"}}),
        )
    };
    world.provision(through_provider("Item", "allowed")).await;
    world.apply(resource("Item", "own-profile", json!({}))).await;
    world.reason("own-profile", "Synced", "ProviderRequired").await;

    world.cloud.plant("precious", json!({"name": "precious"}));
    let mut sly = annotated(through_provider("Unique", "sly"), EXTERNAL_NAME, "precious");
    sly["metadata"]["finalizers"] = json!(["do.pulumi.com/finalizer"]);
    world.apply(sly).await;
    world.reason("sly", "Synced", "ResourceNotAllowed").await;
    world.destroy("sly").await;

    // What was allowed once can be deleted, also without its profile.
    world.cluster.delete(API, "DoProvider", "cloud").await;
    world.reason("allowed", "Synced", "ProviderNotFound").await;
    world.destroy("allowed").await;
    assert_eq!(world.cloud.ids(), ["precious"]);
}

#[tokio::test]
async fn the_controllers_secrets_need_a_grant_also_at_deletion() {
    let world = World::start().await;
    let credentials = secret("provider-credentials", &json!({"FIXTURE_DIR": world.cloud.0}));
    let grant = async |to| {
        world.system.apply(annotated(credentials.clone(), "fixpoint.dev/granted-to", to)).await;
    };
    grant("another").await;
    world
        .apply(object(RESOURCE, "a", &json!({"type": "fixture:index:Item", "package": PACKAGE})))
        .await;
    world.reason("a", "Synced", "SecretNotAllowed").await;
    grant(world.name()).await;
    world.synced("a").await;

    // As after an upgrade from a release that asked for no grant.
    grant("another").await;
    world.reason("a", "Synced", "SecretNotAllowed").await;
    world.delete(API, RESOURCE, "a").await;
    assert!(
        world.reason("a", "Synced", "SecretNotAllowed").await.contains("fixpoint.dev/granted-to")
    );
    assert_eq!(world.cloud.mutations(), ["create"]);
    grant("*").await;
    world.wait_until_gone(API, RESOURCE, "a").await;
    assert!(world.cloud.ids().is_empty());
}
