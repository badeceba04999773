//! Law 7 under the crash explorer. `cargo xtask explore graph-instance` runs every point.

use std::process::Command;

use reconcile_testkit::{
    explore::{Run, Scenario},
    parse_yaml,
};
use serde_json::{Value, json};

use crate::world::{BINARY, DEFINITION, KRO, ONE_CHILD, World, is_judged};

const REVISIONS: &str = "internal.kro.run/v1alpha1";

/// The update changes one child, renames another, and drops the only one of its kind.
const APP: &str = r"
schema:
  spec: {name: string, secret: boolean}
  status: {last: '${last.metadata.name}'}
resources:
- id: first
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: first}, data: {next: '${schema.spec.name}'}}
- id: last
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${first.data.next}'}}
- id: secret
  includeWhen: ['${schema.spec.secret}']
  template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: '${first.data.next}'}}
";

#[tokio::test]
async fn definitions_and_instances_survive_faults() {
    let mut world = World::without_controller().await;
    // So that its garbage collector knows GraphRevisions.
    world.cluster.restart_controller_manager();
    definition().sample(2).explore(&world.cluster).await;

    world.start(&[]).await;
    world.define("App", APP).await;
    world.settle().await;
    world.controller().kill();
    instance(&world.api()).sample(8).parallel(4).explore(&world.cluster).await;
}

fn scenario<'a>(name: &str) -> Scenario<'a> {
    let controller = |run: &Run| {
        let mut command = Command::new(BINARY);
        command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
        command.args(["--allow-crd-deletion", "--rgd-max-graph-revisions=1"]);
        command.args(["--watch-namespaces", run.name()]);
        command
    };
    Scenario::new(name, controller)
}

fn definition<'a>() -> Scenario<'a> {
    let define = async |run: &Run, fields: Value| {
        let mut spec = parse_yaml(ONE_CHILD).remove(0);
        let status = spec["schema"]["status"].take();
        spec["schema"] = json!({
            "group": "example.com", "apiVersion": "v1", "kind": "Site", "spec": fields, "status": status,
        });
        let metadata = json!({"name": run.name()});
        run.apply(
            json!({"apiVersion": KRO, "kind": DEFINITION, "metadata": metadata, "spec": spec}),
        )
        .await;
        let defined = run.wait_for_condition(KRO, DEFINITION, run.name(), "Ready", "True").await;
        let revision = revision(run, defined["metadata"]["generation"].as_i64().unwrap());
        run.wait_for_condition(REVISIONS, "GraphRevision", &revision, "Ready", "True").await;
    };
    scenario("definition")
        .step("create", async move |run| define(run, json!({"value": "string"})).await)
        .step("update", async move |run| {
            define(run, json!({"value": "string", "added": "integer"})).await;
            run.wait_until_gone(REVISIONS, "GraphRevision", &revision(run, 1)).await;
        })
        .quiet_restart("restart")
        .step("delete", async |run| {
            run.delete(KRO, DEFINITION, run.name()).await;
            run.wait_until_gone(KRO, DEFINITION, run.name()).await;
            run.wait_until_gone(REVISIONS, "GraphRevision", &revision(run, 2)).await;
            let crd = "CustomResourceDefinition";
            run.wait_until_gone("apiextensions.k8s.io/v1", crd, "sites.example.com").await;
        })
}

fn revision(run: &Run, number: i64) -> String {
    graph_compiler::revision_name(run.name(), number)
}

fn instance(api: &str) -> Scenario<'_> {
    let specify = async move |run: &Run, name: &str, secret: bool| {
        let spec = json!({"name": name, "secret": secret});
        run.apply(
            json!({"apiVersion": api, "kind": "App", "metadata": {"name": "app"}, "spec": spec}),
        )
        .await;
        run.wait_for(api, "App", "app", |app| {
            is_judged(app) && app["status"]["state"] == "ACTIVE" && app["status"]["last"] == name
        })
        .await;
    };
    scenario("instance")
        // It covers the namespace's name.
        .ignore("App", "/metadata/annotations/internal.kro.run~1applyset-inventory-hash")
        // The first inventory is patched in with the finalizer. After a failure it is applied.
        .ignore("App", "/metadata/managedFields")
        .step("create", async move |run| specify(run, "a", true).await)
        .step("update", async move |run| specify(run, "b", false).await)
        .quiet_restart("restart")
        .step("delete", async move |run| {
            run.delete(api, "App", "app").await;
            run.wait_until_gone(api, "App", "app").await;
        })
}
