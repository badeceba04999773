//! The `random` provider, whose resources exist in their state alone.

use pulumi_testkit::{loopback, terraform::RANDOM_SCHEMA};
use serde_json::json;

use super::{assert_quiet_polls, install, rebuild, resource, start};
use crate::world::{API, APPROVE, EXTERNAL_NAME, RESOURCE, World, annotated, decoded, id};

const INTEGER: &str = "random:index/integer:Integer";

async fn password(world: &World) -> String {
    decoded(&world.get("v1", "Secret", "login").await, "password")
}

#[tokio::test]
async fn a_value_changes_only_when_asked_to() {
    let pulumi = install(&[RANDOM_SCHEMA]);
    let body = Box::pin(async {
        let mut world = start(pulumi, RANDOM_SCHEMA, json!({})).await;
        let spec = json!({
            "properties": {"length": 24, "special": false},
            "writeConnectionSecretToRef": {"name": "login"},
            "connectionDetails": [{"name": "password", "fromFieldPath": "status.outputs.result"}],
        });
        let made = world.provision(resource("random:index/password:Password", "key", spec)).await;
        let first = password(&world).await;
        assert!(first.len() == 24 && !made.to_string().contains(&first), "{made}");
        assert_quiet_polls(&world, "key").await;

        let range = |min, max| json!({"properties": {"min": min, "max": max}});
        let found = annotated(resource(INTEGER, "found", range(1, 9)), EXTERNAL_NAME, "7,1,9");
        assert_eq!(world.provision(found).await["status"]["outputs"]["result"], 7);

        world.apply(resource(INTEGER, "empty", range(9, 1))).await;
        let message = world.reason("empty", "Ready", "CreatePending").await;
        assert!(message.contains("minimum"), "{message}");
        world.destroy("empty").await;

        // An import of the password's id, which is "none", makes that the password.
        rebuild(&mut world, &["key", "found"]).await;
        assert_eq!(password(&world).await, first);
        let rebuilt = world.get(API, RESOURCE, "key").await;
        assert_eq!(rebuilt["status"]["outputs"]["result"], "[secret]");
        assert_eq!(id(&world.get(API, RESOURCE, "found").await), "7");

        world.respecify("key", json!({"properties": {"length": 32}})).await;
        assert!(world.reason("key", "Ready", "ReplacementRequired").await.contains("length"));
        assert_eq!(password(&world).await, first);
        world.annotate("key", APPROVE, "2").await;
        world.synced("key").await;
        assert_eq!(password(&world).await.len(), 32);

        for name in ["key", "found"] {
            world.destroy(name).await;
        }
        world.wait_for_no_state().await;
    });
    loopback::run("terraform::random::a_value_changes_only_when_asked_to", body).await;
}
