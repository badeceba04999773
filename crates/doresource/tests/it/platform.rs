//! What composites and typed resources take in, and what they hand to an application.

use reconcile_testkit::{eventually, laws::Canary};
use serde_json::json;

use crate::{
    previews::ask,
    world::{
        API, PACKAGE, RESOURCE, World, decoded, id, object, of_type, password_from, reason_of,
        reference, resource, secret,
    },
};

const COMPOSITE: &str = "DoComposite";
const TYPED: &str = "typed.do.pulumi.com/v1alpha1";

#[tokio::test]
async fn a_composite_takes_secrets_and_references_and_publishes_one_secret() {
    let (mut world, canary) = (World::alone(&[]).await, Canary::new());
    world.apply(secret("shop-login", &json!({"password": canary.value()}))).await;
    let network = world.provision(resource("Item", "network", json!({}))).await;
    let mut db = of_type(
        "Item",
        json!({
            "name": "db", "properties": {"key": "${params.key}"}, "initProvider": {"size": "${params.size}"},
            "valuesFrom": password_from("${self.name}-login"), "references": [reference("value", "${params.network}", "id")],
        }),
    );
    let app =
        of_type("Item", json!({"name": "app", "references": [reference("value", "db", "id")]}));
    let url = "db://${resources.db.outputs.password}@${resources.db.id}";
    let define = |db| {
        let outputs = json!({"size": "${resources.db.outputs.size}", "url": url});
        let connection = json!({"name": "${self.name}-db", "data": {"URL": url}});
        object(
            "DoCompositeDefinition",
            "site",
            &json!({"resources": [db, app], "outputs": outputs, "connectionSecret": connection}),
        )
    };
    world.cluster.apply(define(db.clone())).await;
    let shop = |key| {
        let parameters = json!({"key": key, "size": 3, "network": "network"});
        object(COMPOSITE, "shop", &json!({"definition": "site", "parameters": parameters}))
    };
    let theirs = world.apply(secret("shop-db", &json!({"URL": "theirs"}))).await;
    world.apply(shop("1")).await;
    reason_of(&world, API, COMPOSITE, "shop", "Ready", "ConnectionSecretFailed").await;
    assert_eq!(world.get("v1", "Secret", "shop-db").await, theirs);
    world.delete("v1", "Secret", "shop-db").await;
    let ready = world.wait_for_condition(API, COMPOSITE, "shop", "Ready", "True").await;
    assert_eq!(ready["status"]["outputs"], json!({"size": 3, "url": "[secret]"}));
    let made = world.get(API, RESOURCE, "shop-db").await;
    assert_eq!(world.cloud.object(id(&made))["value"], id(&network));
    world.assert_quiet_restart().await;

    let holds = async |password: &str| {
        let wanted = format!("db://{password}@{}", id(&made));
        eventually("the connection Secret", || async {
            let found = world.find("v1", "Secret", "shop-db").await.map(|it| decoded(&it, "URL"));
            if found.as_ref() == Some(&wanted) { Ok(()) } else { Err(format!("{found:?}")) }
        })
        .await;
    };
    world.delete("v1", "Secret", "shop-db").await;
    holds(canary.value()).await;
    let plans = ask(&world, json!({"diff": shop("2")})).await["resources"].take();
    assert_eq!([&plans[0]["action"], &plans[1]["action"]], ["Replace", "Unknown"]);
    canary.assert_contained(&world, &world.controller).await;
    world.apply(secret("shop-login", &json!({"password": "rotated"}))).await;
    holds("rotated").await;

    // Without its Secret the resource has no password, and the URL cannot be made.
    db.as_object_mut().unwrap().remove("valuesFrom");
    world.cluster.apply(define(db)).await;
    let message = reason_of(&world, API, COMPOSITE, "shop", "Ready", "RenderFailed").await;
    assert_eq!(message, "outputs.url: shop-db has no status.outputs.password");
    holds("rotated").await;
    world.delete(API, COMPOSITE, "shop").await;
    world.wait_until_gone("v1", "Secret", "shop-db").await;
    assert_eq!(world.cloud.ids(), [id(&network)]);
}

#[tokio::test]
async fn a_typed_resource_takes_secrets_references_and_initial_values() {
    let mut world = World::alone(&[]).await;
    world.system.apply(secret("cloud", &json!({"FIXTURE_DIR": world.cloud.0}))).await;
    let tokens = ["fixture:index:Item", "fixture:index:Pair"];
    let profile = json!({"package": PACKAGE, "credentialsSecretRef": {"name": "cloud"}, "typedResources": tokens});
    world.cluster.apply(object("DoProvider", "cloud", &profile)).await;
    reason_of(&world.cluster, API, "DoProvider", "cloud", "TypedAPIsReady", "TypedAPIsReady").await;
    let typed = |kind, spec| json!({"apiVersion": TYPED, "kind": kind, "metadata": {"name": "db"}, "spec": spec});

    // A required input must be given, or may come from elsewhere.
    let refusal = world.try_apply(typed("Pair", json!({"forProvider": {}}))).await.unwrap_err();
    assert!(refusal.to_string().contains("spec.forProvider.name: Required"), "{refusal}");
    let mut pair = typed(
        "Pair",
        json!({"forProvider": {}, "references": [reference("name", "absent", "id")]}),
    );
    pair["metadata"]["name"] = "pair".into();
    world.apply(pair).await;

    world.apply(secret("login", &json!({"password": "hunter22"}))).await;
    let network = world.provision(resource("Item", "network", json!({}))).await;
    let mut spec = json!({
        "forProvider": {}, "initProvider": {"size": 3}, "valuesFrom": password_from("login"),
        "references": [reference("value", "network", "id")], "writeConnectionSecretToRef": {"name": "out"},
        "connectionDetails": [{"name": "password", "fromFieldPath": "status.outputs.password"}],
    });
    world.apply(typed("Item", spec.clone())).await;
    let made = world
        .cloud
        .object(id(&world.wait_for_condition(TYPED, "Item", "db", "Ready", "True").await));
    assert_eq!(
        json!([made["size"], made["password"], made["value"]]),
        json!([3, "hunter22", id(&network)])
    );
    assert_eq!(decoded(&world.get("v1", "Secret", "out").await, "password"), "hunter22");
    world.assert_quiet_restart().await;

    spec["forProvider"]["key"] = "k".into();
    let edited = typed("Item", spec);
    assert_eq!(ask(&world, json!({"diff": edited})).await["resources"][0]["action"], "Replace");
    world.apply(edited).await;
    world
        .wait_for(TYPED, "Item", "db", |it| {
            it["status"]["pendingReplacement"]["properties"][0] == "key"
        })
        .await;
}

#[tokio::test]
async fn the_secret_waits_for_its_users_and_is_repaired_while_a_child_waits() {
    let world = World::alone(&[]).await;
    world.apply(secret("login", &json!({"password": "the-first"}))).await;
    let source = of_type("Item", json!({"name": "source", "valuesFrom": password_from("login")}));
    let password = "${resources.source.outputs.password}";
    let properties = json!({"name": "db", "key": "${params.key}", "password": password});
    let db = of_type("Item", json!({"name": "db", "properties": properties}));
    let connection = json!({"name": "out", "data": {"password": password}});
    let spec = json!({"resources": [source, db], "connectionSecret": connection});
    world.cluster.apply(object("DoCompositeDefinition", "site", &spec)).await;
    let shop =
        |key| object(COMPOSITE, "shop", &json!({"definition": "site", "parameters": {"key": key}}));
    world.apply(shop("1")).await;
    world.wait_for_condition(API, COMPOSITE, "shop", "Ready", "True").await;
    let published =
        async || decoded(&world.wait_until_exists("v1", "Secret", "out").await, "password");

    world.cloud.steer("db.hold-update", "");
    world.apply(secret("login", &json!({"password": "the-second"}))).await;
    world.cloud.wait_for("update", 2).await;
    let message = reason_of(&world, API, COMPOSITE, "shop", "Ready", "ChildrenNotReady").await;
    assert_eq!(message, "shop-db has yet to apply the values that it refers to");
    assert_eq!(published().await, "the-first");
    world.cloud.release("db.hold-update");
    world.wait_for_condition(API, COMPOSITE, "shop", "Ready", "True").await;
    assert_eq!(published().await, "the-second");

    // As `kubectl replace` with a bare manifest leaves it.
    let bare = json!({"metadata": {"labels": null, "ownerReferences": null}});
    world.patch(API, RESOURCE, "shop-db", bare).await;
    let is_back = |it: &serde_json::Value| it["metadata"]["labels"].is_object();
    let child = world.wait_for(API, RESOURCE, "shop-db", is_back).await;
    assert_eq!(child["metadata"]["ownerReferences"][0]["name"], "shop");

    world.apply(shop("2")).await;
    reason_of(&world, API, COMPOSITE, "shop", "Ready", "ReplacementRequired").await;
    world.delete("v1", "Secret", "out").await;
    assert_eq!(published().await, "the-second");
}
