//! Generated kinds.

use kube::api::DeleteParams;
use reconcile_testkit::{condition, crd};
use serde_json::{Value, json};

use crate::world::{
    API, APPROVE, PACKAGE, RESOURCE, World, id, object, of_type, reason_of, resource, secret,
};

const TYPED: &str = "typed.do.pulumi.com/v1alpha1";
const DEFINITION: &str = "DoCompositeDefinition";
const CRDS: &str = "apiextensions.k8s.io/v1";
const CRD: &str = "CustomResourceDefinition";

fn typed(api: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn a_typed_resource_is_mirrored_with_its_lifecycle_annotations() {
    let mut world = World::alone(&[]).await;
    world.system.apply(secret("cloud", &json!({"FIXTURE_DIR": world.cloud.0}))).await;
    let profile = json!({"package": PACKAGE, "credentialsSecretRef": {"name": "cloud"}, "typedResources": ["fixture:index:Item", "fixture:index:Unique"]});
    world.cluster.install_crd(crd("typed.do.pulumi.com", "Unique")).await;
    world.cluster.apply(object("DoProvider", "cloud", &profile)).await;
    let served =
        reason_of(&world.cluster, API, "DoProvider", "cloud", "TypedAPIsReady", "TypedAPIsReady")
            .await;
    assert_eq!(served, "serves fixture:index:Item as Item, fixture:index:Unique as IndexUnique");
    let item = |name, properties| typed(TYPED, "Item", name, &json!({"forProvider": properties}));
    world.apply(item("a", json!({"key": "1", "data": {"any": [1]}}))).await;
    assert!(world.try_apply(item("bad", json!({"size": "large"}))).await.is_err());
    let first = world.wait_for_condition(TYPED, "Item", "a", "Ready", "True").await;
    assert_eq!(world.cloud.object(id(&first))["data"], json!({"any": [1]}));
    world
        .cluster
        .wait_for(API, "DoProvider", "cloud", |provider| provider["status"]["dependents"] == 1)
        .await;
    world.assert_quiet_restart().await;

    // The mirror's generation runs ahead of the object's.
    world.respecify("a", json!({"driftPolicy": "Report"})).await;
    world.apply(item("a", json!({"key": "2"}))).await;
    reason_of(&world, TYPED, "Item", "a", "Synced", "ReplacementRequired").await;
    world.patch(TYPED, "Item", "a", json!({"metadata": {"annotations": {APPROVE: "2"}}})).await;
    assert_ne!(
        id(&world.wait_for_condition(TYPED, "Item", "a", "Synced", "True").await),
        id(&first)
    );
    world
        .patch(
            TYPED,
            "Item",
            "a",
            json!({"metadata": {"annotations": {"crossplane.io/paused": "true"}}}),
        )
        .await;
    reason_of(&world, TYPED, "Item", "a", "Synced", "ReconcilePaused").await;

    world.provision(resource("Item", "taken", json!({}))).await;
    world.apply(item("taken", json!({"key": "x"}))).await;
    reason_of(&world, TYPED, "Item", "taken", "Synced", "ApplyFailed").await;
    assert_eq!(world.get(API, RESOURCE, "taken").await["metadata"]["generation"], 1);

    // Orphan is set, and the object deleted, while nobody could tell the mirror.
    for (name, how) in [("back", DeleteParams::background()), ("fore", DeleteParams::foreground())]
    {
        world.apply(item(name, json!({}))).await;
        let made = world.wait_for_condition(TYPED, "Item", name, "Ready", "True").await;
        world.controller.kill();
        world.patch(TYPED, "Item", name, json!({"spec": {"deletionPolicy": "Orphan"}})).await;
        world.api(TYPED, "Item").await.delete(name, &how).await.unwrap();
        world.restart().await;
        world.wait_until_gone(TYPED, "Item", name).await;
        assert!(world.find(API, RESOURCE, name).await.is_none());
        assert!(world.cloud.ids().iter().any(|kept| kept == id(&made)));
    }

    // `kubectl replace` drops the finalizer, so the last policy is never seen.
    world.apply(item("unseen", json!({}))).await;
    world.wait_for_condition(TYPED, "Item", "unseen", "Ready", "True").await;
    world.controller.kill();
    world.patch(TYPED, "Item", "unseen", json!({"metadata": {"finalizers": null}})).await;
    world.delete(TYPED, "Item", "unseen").await;
    world.delete(API, RESOURCE, "unseen").await;
    world.restart().await;
    world.reason("unseen", "Synced", "RemovalRequired").await;
}

#[tokio::test]
async fn a_definition_serves_versions_and_withdraws_its_api_last() {
    let mut world = World::alone(&["--composite-api-groups=example.com"]).await;
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer", "default": 3, "maximum": 9}}});
    let template = of_type("Item", json!({"name": "a", "properties": {"size": "${params.size}"}}));
    let define = |name, mut api: Value| {
        api["parametersSchema"] = schema.clone();
        object(DEFINITION, name, &json!({"resources": [template], "api": api}))
    };
    let site = |version, deprecated: &[&str]| {
        define(
            "site",
            json!({"group": "example.com", "kind": "Site", "version": version, "deprecatedVersions": deprecated}),
        )
    };
    let cluster = world.cluster.clone();
    let served =
        async |name, reason| reason_of(&cluster, API, DEFINITION, name, "APIServed", reason).await;
    cluster.apply(site("v1", &[])).await;
    served("site", "Served").await;
    world
        .apply(typed(
            "example.com/v1",
            "Site",
            "shop",
            &json!({"doplane": {"updatePolicy": "Manual"}}),
        ))
        .await;
    assert_eq!(
        world.wait_for_condition("example.com/v1", "Site", "shop", "Ready", "True").await["status"]
            ["readyResources"],
        "1/1"
    );
    let mirror = world.get(API, "DoComposite", "shop").await;
    assert_eq!(
        (&mirror["spec"]["parameters"], &mirror["spec"]["updatePolicy"]),
        (&json!({"size": 3}), &json!("Manual"))
    );

    cluster.install_crd(crd("example.com", "Their")).await;
    cluster.apply(define("theirs", json!({"group": "example.com", "kind": "Their"}))).await;
    cluster.apply(define("rival", json!({"group": "example.com", "kind": "Site"}))).await;
    cluster.apply(define("outside", json!({"group": "other.example.com", "kind": "Site"}))).await;
    for (name, reason) in
        [("theirs", "CRDConflict"), ("rival", "CRDConflict"), ("outside", "GroupNotAllowed")]
    {
        served(name, reason).await;
        cluster.delete(API, DEFINITION, name).await;
        cluster.wait_until_gone(API, DEFINITION, name).await;
    }
    assert!(
        cluster.get(CRDS, CRD, "theirs.example.com").await["metadata"]["deletionTimestamp"]
            .is_null()
    );

    cluster.apply(site("v2", &["v1"])).await;
    let counts =
        json!([{"name": "v2", "objects": 0}, {"name": "v1", "deprecated": true, "objects": 1}]);
    cluster.wait_for(API, DEFINITION, "site", |site| site["status"]["apiVersions"] == counts).await;
    world.assert_quiet_restart().await;
    cluster.apply(site("v3", &[])).await;
    served("site", "StoredVersionInUse").await;
    world.delete("example.com/v2", "Site", "shop").await;
    served("site", "Served").await;
    assert_eq!(
        cluster.get(CRDS, CRD, "sites.example.com").await["status"]["storedVersions"],
        json!(["v3"])
    );

    world.apply(typed("example.com/v3", "Site", "last", &json!({}))).await;
    cluster.delete(API, DEFINITION, "site").await;
    cluster
        .wait_for(API, DEFINITION, "site", |site| {
            condition(site, "APIServed")["reason"] == "DeletionBlocked"
        })
        .await;
    world.delete("example.com/v3", "Site", "last").await;
    cluster.wait_until_gone(API, DEFINITION, "site").await;
    cluster.wait_until_gone(CRDS, CRD, "sites.example.com").await;
}
