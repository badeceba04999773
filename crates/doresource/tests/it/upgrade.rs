//! State that was stored before ownership was recorded still opens, and is protected.

use std::io::{Read, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use crate::world::{API, EXTERNAL_NAME, RESOURCE, World, annotated, id, resource};

const PAUSED: &str = "crossplane.io/paused";
const LATER_FIELDS: [&str; 7] =
    ["standing", "supersedes", "unverified", "parent", "restored", "ambient", "ownPlugins"];

fn drop_later_fields(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !LATER_FIELDS.contains(&name.as_str()));
        fields.values_mut().for_each(drop_later_fields);
    }
}

/// Kills the controller, and puts all state into the first format.
async fn downgrade(world: &mut World) {
    world.settle().await;
    world.controller.kill();
    for state in world.states().await {
        let (packed, mut text) = (state["data"]["state"].as_str().unwrap(), String::new());
        GzDecoder::new(&STANDARD.decode(packed).unwrap()[..]).read_to_string(&mut text).unwrap();
        let mut document = serde_json::from_str(&text).unwrap();
        drop_later_fields(&mut document);
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(document.to_string().as_bytes()).unwrap();
        let patch = json!({
            "metadata": {"labels": {"fixpoint.dev/manages": null}},
            "data": {"state": STANDARD.encode(encoder.finish().unwrap())},
        });
        world
            .system
            .patch("v1", "Secret", state["metadata"]["name"].as_str().unwrap(), patch)
            .await;
    }
}

#[tokio::test]
async fn a_copy_is_refused_before_the_owners_state_has_been_stored_again() {
    let mut world = World::start().await;
    let live = world.provision(resource("Item", "live", json!({}))).await;
    downgrade(&mut world).await;
    world.annotate("live", PAUSED, "true").await;
    for name in ["manifest", "backup"] {
        let mut copy = resource("Item", name, json!({"properties": {"size": 5}}));
        copy["metadata"]["annotations"] = live["metadata"]["annotations"].clone();
        world.create(copy).await;
    }
    world.patch_status(API, RESOURCE, "backup", live["status"].clone()).await;
    world.restart().await;
    for name in ["backup", "manifest"] {
        assert!(world.reason(name, "Ready", "AlreadyManaged").await.contains("/live"));
        world.destroy(name).await;
    }
    world.annotate("live", PAUSED, json!(null)).await;
    assert_eq!(id(&world.poll("live").await), id(&live));
    world.assert_quiet_restart().await;
    assert_eq!(world.cloud.mutations(), ["create"]);
    world.destroy("live").await;
    assert!(world.cloud.ids().is_empty());
}

#[tokio::test]
async fn an_earlier_adoption_counts_unless_it_was_refused_or_a_copys() {
    const EXCUSED: &str = "fixpoint.dev/not-managed-by";
    let mut world = World::start().await;
    let live = world.provision(resource("Item", "live", json!({}))).await;
    let naming = |name, id, spec| annotated(resource("Item", name, spec), EXTERNAL_NAME, id);
    // The annotation lets it adopt what any copy once could.
    let owner = format!("{}/live", world.name());
    world.provision(annotated(naming("copy", id(&live), json!({})), EXCUSED, &owner)).await;
    for (name, key) in [("adopted", "1"), ("refused", "2")] {
        world.cloud.plant(name, json!({"name": name, "key": "1"}));
        world.apply(naming(name, name, json!({"properties": {"key": key}}))).await;
    }
    world.synced("adopted").await;
    world.reason("refused", "Ready", "ReplacementRequired").await;

    downgrade(&mut world).await;
    world.annotate("copy", EXCUSED, json!(null)).await;
    for name in ["copy", "adopted", "refused"] {
        world.delete(API, RESOURCE, name).await;
    }
    world.restart().await;
    for name in ["copy", "adopted", "refused"] {
        world.wait_until_gone(API, RESOURCE, name).await;
    }
    assert_eq!(world.cloud.ids(), [id(&live), "refused"]);
}
