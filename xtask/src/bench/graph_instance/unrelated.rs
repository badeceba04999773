//! graph-instance's memory beside objects that it does not use.

use std::path::Path;

use anyhow::Result;
use futures::{StreamExt, stream};
use reconcile_testkit::{Cluster, Controller, Scope, User, crd, eventually};
use serde_json::{Map, Value, json};

use super::shape::API;
use crate::bench::meter::{peak_megabytes, resident_megabytes};
use crate::bench::{Bench, figure};

const IN_FLIGHT: usize = 16;

/// Its kinds include Secrets, by template and by reference, and one of the unrelated CRDs' group.
const DEFINITION: &str = r"
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: bundle}
spec:
  schema:
    apiVersion: v1alpha1
    kind: Bundle
    status: {done: '${last.metadata.name}'}
  resources:
  - id: input
    externalRef: {apiVersion: v1, kind: Secret, metadata: {name: input}}
  - id: login
    template: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.metadata.name}'}, stringData: {from: '${input.metadata.name}'}}
  - id: account
    template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: '${schema.metadata.name}'}}
  - id: settings
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${login.metadata.name}'}, data: {a: b}}
  - id: role
    template: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: '${account.metadata.name}'}}
  - id: last
    template: {apiVersion: bulk.example.com/v1, kind: Gadget, metadata: {name: '${settings.metadata.name}'}}
";

/// Peak memory of a controller that serves one instance, before and after the cluster fills up.
pub async fn unrelated(bench: &Bench) -> Result<()> {
    let (cluster, program) = bench.cluster_for("graph-instance").await?;
    let (controller, user, ns) = start(&cluster, &program).await;
    ns.apply(bundle(0)).await;
    ns.wait_for_condition(API, "Bundle", "bundle-0", "Ready", "True").await;
    drop(controller);
    let mut alone = after_one_pass(&program, &user).await;
    let without = peak_megabytes(&alone)?;
    bench.at_most("resident with one instance at rest", resident_megabytes(&alone)?, 25.0, "MB");

    let fields: Map<String, Value> = (0..500)
        .map(|index| {
            (format!("field{index}"), json!({"type": "string", "description": "word ".repeat(80)}))
        })
        .collect();
    for index in 0..200 {
        let mut large = crd("bulk.example.com", &format!("Bulk{index}"));
        large["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
            json!({"spec": {"type": "object", "properties": fields}});
        cluster.create(large).await;
    }
    let secret = |index: usize| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("other-{index}")}, "stringData": {"value": "x".repeat(2048)}});
    create_all(&ns, (0..10_000).map(secret)).await;
    let while_arriving = peak_megabytes(&alone)?;
    alone.kill();
    let restarted = peak_megabytes(&*after_one_pass(&program, &user).await)?;

    figure("peak with nothing else in the cluster", without, "MB");
    bench.at_most(
        "more while 200 CRDs and 10,000 Secrets arrive",
        while_arriving - without,
        20.0,
        "MB",
    );
    bench.at_most("more when started beside them", restarted - without, 20.0, "MB");
    Ok(())
}

async fn start(cluster: &Cluster, program: &Path) -> (Controller, User, Scope) {
    let (user, ns) = (cluster.admin_user("graph-instance").await, cluster.namespace("bench").await);
    let controller = Controller::start(program, &user, &[]).await;
    cluster.install_crd(crd("bulk.example.com", "Gadget")).await;
    ns.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "input"}})).await;
    cluster.apply_yaml(DEFINITION).await;
    cluster.wait_for_condition(API, "ResourceGraphDefinition", "bundle", "Ready", "True").await;
    (controller, user, ns)
}

async fn after_one_pass(program: &Path, user: &User) -> Controller {
    let controller = Controller::start(program, user, &[]).await;
    eventually("a pass", || async {
        controller.metrics().await.sum("instance_reconcile_total", &[]).ok_or("none")
    })
    .await;
    controller
}

async fn create_all(ns: &Scope, objects: impl Iterator<Item = Value>) {
    stream::iter(objects)
        .for_each_concurrent(IN_FLIGHT, |object| async { drop(ns.create(object).await) })
        .await;
}

fn bundle(index: usize) -> Value {
    json!({"apiVersion": API, "kind": "Bundle", "metadata": {"name": format!("bundle-{index}")}})
}
