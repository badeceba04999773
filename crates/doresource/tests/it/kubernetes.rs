//! Pulumi's own Kubernetes provider, on the test's cluster.

use pulumi_testkit::Pulumi;
use reconcile_testkit::condition;
use serde_json::json;

use crate::world::{RESOURCE, World, decoded, id, object, secret};

#[tokio::test]
async fn a_secret_with_a_generated_name_is_created_read_recreated_and_deleted() {
    let world = World::with_tools(Pulumi::install_with_kubernetes(), &[], &[]).await;
    let kubeconfig = std::fs::read_to_string(world.cluster.kubeconfig()).unwrap();
    world
        .apply(secret(
            "cluster",
            &json!({"KUBECONFIG_CONTENT": kubeconfig, "password": "canary-51c0de"}),
        ))
        .await;
    let profile =
        json!({"package": "kubernetes@4.24.0", "credentialsSecretRef": {"name": "cluster"}});
    world.apply(object("DoProviderConfig", "cluster", &profile)).await;
    let spec = json!({
        "type": "kubernetes:core/v1:Secret",
        "providerRef": {"kind": "DoProviderConfig", "name": "cluster"},
        "properties": {"metadata": {"namespace": world.name(), "labels": {"tier": "a"}}},
        "valuesFrom": [{"toPath": "stringData.password", "secretKeyRef": {"name": "cluster", "key": "password"}}],
    });
    let made = world.provision(object(RESOURCE, "login", &spec)).await;
    let name = |resource| id(resource).split_once('/').unwrap().1;
    assert_eq!(decoded(&world.get("v1", "Secret", name(&made)).await, "password"), "canary-51c0de");

    world.respecify("login", json!({"properties": {"metadata": {"labels": {"tier": "b"}}}})).await;
    assert_eq!(id(&world.synced("login").await), id(&made));
    assert_eq!(world.get("v1", "Secret", name(&made)).await["metadata"]["labels"]["tier"], "b");
    let polled = world.poll("login").await;
    assert!(condition(&polled, "Drifted").is_null(), "{polled}");
    assert!(
        !polled.to_string().contains("canary-51c0de") && !polled.to_string().contains("Y2FuYXJ5"),
        "{polled}"
    );

    world.delete("v1", "Secret", name(&made)).await;
    let remade = world.poll("login").await;
    world.get("v1", "Secret", name(&remade)).await;
    world.destroy("login").await;
    assert!(world.find("v1", "Secret", name(&remade)).await.is_none());
}
