//! Pruning and status while some resource is refused or not ready.

use reconcile_testkit::condition;
use serde_json::json;

use crate::world::{World, config_map, message};

const GATE: &str = r"
schema:
  spec:
    ready: string | default=yes
    motto: string | default=a
    open: boolean | default=true
    name: string | default=first
    extras: '[]string | default=[]'
  status: {address: '${front.data.address}', read: '${input.data.value}'}
resources:
- id: workload
  readyWhen: ['${workload.data.ready == ''yes''}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: workload}, data: {ready: '${schema.spec.ready}'}}
- id: front
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${workload.metadata.name}-front'}, data: {address: here}}
- id: input
  externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${workload.metadata.name}-input'}}
- id: extras
  forEach: [{extra: '${schema.spec.extras}'}]
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${extra}'}, data: {of: '${workload.metadata.name}'}}
- id: plaque
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: plaque}, immutable: true, data: {motto: '${schema.spec.motto}'}}
- id: door
  includeWhen: ['${schema.spec.open}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: door}}
- id: named
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${schema.spec.name}'}}
";

async fn gate(spec: serde_json::Value) -> World {
    let world = World::shared().await;
    world.apply(config_map("workload-input", &json!({"value": "1"}))).await;
    world.define("Gate", GATE).await;
    world.converged("Gate", spec).await;
    world
}

#[tokio::test]
async fn what_is_switched_off_goes_beside_a_refused_child_and_an_unready_one() {
    let world = gate(json!({"extras": ["x", "y"]})).await;
    world
        .instance("Gate", json!({"ready": "no", "motto": "b", "open": false, "extras": ["x"]}))
        .await;
    world.reaches("Gate", "ERROR").await;
    let left = ["first", "plaque", "workload", "workload-front", "x"];
    assert_eq!(world.children("v1", "ConfigMap").await, left);
}

#[tokio::test]
async fn a_renamed_child_stays_until_its_successor_exists() {
    let world = gate(json!({})).await;
    world.instance("Gate", json!({"name": "Not_A_Name"})).await;
    world.reaches("Gate", "ERROR").await;
    world.get("v1", "ConfigMap", "first").await;
    world.converged("Gate", json!({"name": "second"})).await;
    assert!(world.find("v1", "ConfigMap", "first").await.is_none());
}

#[tokio::test]
async fn a_status_field_stays_for_as_long_as_its_object_has_the_value() {
    let world = gate(json!({})).await;
    world.instance("Gate", json!({"ready": "no"})).await;
    let status = world.reaches("Gate", "IN_PROGRESS").await["status"].take();
    assert_eq!((&status["address"], &status["read"]), (&json!("here"), &json!("1")));

    world.patch("v1", "ConfigMap", "workload-front", json!({"data": {"address": "there"}})).await;
    world.until("Gate", |app| app["status"]["address"] == "there").await;
    world.delete("v1", "ConfigMap", "workload-front").await;
    world.until("Gate", |app| app["status"]["address"].is_null()).await;
}

#[tokio::test]
async fn a_failure_shows_beside_the_authors_conditions_for_as_long_as_it_lasts() {
    let world = World::shared().await;
    let own = r"
schema:
  status:
    conditions:
    - ${runtime.newCondition({type:'Served', status:'True', reason:'Fine', message:child.metadata.name})}
resources:
- {id: child, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}}
";
    world.create(config_map("taken", &json!({}))).await;
    world.define("Authored", own).await;
    world.instance("Authored", json!({})).await;
    let app = world.reaches("Authored", "ERROR").await;
    assert!(message(&app, "ResourcesReady").contains("taken: it already exists"));

    world.delete("v1", "ConfigMap", "taken").await;
    assert!(condition(&world.reaches("Authored", "ACTIVE").await, "ResourcesReady").is_null());
}
