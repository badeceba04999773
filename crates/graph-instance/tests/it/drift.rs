//! Repairing children, and backing off from a rival.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use reconcile_testkit::{condition, eventually_within};
use serde_json::json;

use crate::world::{ONE_CHILD, World, message, targets, uid};

const THREE: &str = r"
schema:
  spec: {keys: 'map[string]string'}
resources:
- id: secret
  template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: '${schema.spec.keys}'}
- id: settings
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {secret: '${secret.metadata.name}'}}
- id: bystander
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: bystander}, data: {a: b}}
";

#[tokio::test]
async fn an_edited_or_deleted_child_is_repaired_and_no_other_is_written() {
    let world = World::shared().await;
    world.define("Three", THREE).await;
    world.converged("Three", json!({"keys": {"user": "me", "old": "x"}})).await;

    let mark = world.settle().await;
    world.patch("v1", "Secret", "login", json!({"data": {"user": "eW91"}})).await;
    world.wait_for("v1", "Secret", "login", |secret| secret["data"]["user"] == "bWU=").await;
    assert_eq!(targets(&world.writes(mark).await), ["patch secrets/login"]);

    for damage in [json!({"data": null}), json!({"metadata": {"labels": null}})] {
        let (mark, before) = (world.settle().await, world.config_map("settings").await);
        world.patch("v1", "ConfigMap", "settings", damage).await;
        world
            .wait_for("v1", "ConfigMap", "settings", |map| {
                map["data"] == before["data"]
                    && map["metadata"]["labels"] == before["metadata"]["labels"]
            })
            .await;
        assert_eq!(targets(&world.writes(mark).await), ["patch configmaps/settings"]);
    }

    let (mark, before) = (world.settle().await, world.get("v1", "Secret", "login").await);
    world.delete("v1", "Secret", "login").await;
    let after = world.wait_until_exists("v1", "Secret", "login").await;
    assert_ne!(uid(&after), uid(&before));
    assert_eq!(targets(&world.writes(mark).await), ["patch secrets/login", "patch threes/app"]);

    // A field that is not ours is no drift, and a key dropped from stringData really goes.
    let mark = world.settle().await;
    world.patch("v1", "ConfigMap", "bystander", json!({"data": {"theirs": "1"}})).await;
    world.writes(mark).await.assert_quiet();
    world.converged("Three", json!({"keys": {"user": "me"}})).await;
    assert_eq!(world.get("v1", "Secret", "login").await["data"], json!({"user": "bWU="}));
}

#[tokio::test]
async fn a_fight_decays_to_a_write_a_minute_names_the_rival_and_ends_with_it() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let mark = world.settle().await;

    let (rival, api) = (
        world.as_manager("stubborn-rival"),
        Api::<ConfigMap>::namespaced(world.client(), world.name()),
    );
    let rival = tokio::spawn(async move {
        let config = watcher::Config::default().fields("metadata.name=settings");
        let mut versions = watcher(api, config).applied_objects().boxed();
        while let Some(map) = versions.try_next().await.unwrap() {
            if map.data.unwrap()["value"] != "theirs" {
                rival
                    .patch("v1", "ConfigMap", "settings", json!({"data": {"value": "theirs"}}))
                    .await;
            }
        }
    });
    let app = world.says("Simple", "field manager stubborn-rival").await;
    assert_eq!(condition(&app, "Ready")["status"], "False");
    assert!(message(&app, "Ready").contains("ConfigMap"));

    // The sixth round is the last before the longest wait.
    let rounds = async |count: usize| {
        eventually_within(Duration::from_mins(4), "a round of the fight", || async {
            let repairs = world.requests(mark).await.mutating().resource("configmaps");
            if repairs.len() >= count { Ok(repairs) } else { Err(repairs) }
        })
        .await
    };
    drop(rounds(6).await);
    world.until("Simple", |app| app["status"]["seen"] == "theirs").await;
    let lull = world.settle().await;
    assert_eq!(world.config_map("settings").await["data"]["value"], "theirs");
    rival.abort();

    let repairs = rounds(7).await;
    assert!(repairs[6].received.duration_since(repairs[5].received).as_secs() >= 60, "{repairs}");
    let first_after_lull = world.requests(lull).await.mutating()[0].clone();
    assert_eq!(
        first_after_lull.received, repairs[6].received,
        "nothing else was written meanwhile"
    );
    let app = world.reaches("Simple", "ACTIVE").await;
    assert_eq!(app["status"]["seen"], "one");
}

#[tokio::test]
async fn a_template_that_feeds_on_its_own_writes_is_slowed() {
    let world = World::shared().await;
    world
        .define(
            "Echo",
            r"
schema: {}
resources:
- id: seen
  externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {selector: {matchLabels: {echo: 'yes'}}}}
- id: echo
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: echo, labels: {echo: 'yes'}}
    data: {last: '${seen.map(m, m.metadata.resourceVersion).join()}'}
",
        )
        .await;
    let mark = world.settle().await;
    world.instance("Echo", json!({})).await;
    world.says("Echo", "slowed down").await;
    world.writes(mark).await.resource("configmaps").assert_at_most(33);
    world.remove("Echo").await;
}
