//! Law 7 under the crash explorer. `cargo xtask explore authproxy` runs every point.

use std::{process::Command, sync::Mutex};

use reconcile_testkit::{
    Port,
    explore::{Run, Scenario},
};
use serde_json::json;

use crate::{
    objects::*,
    repair::fail,
    rig::{PROGRAM, Rig, unregistered},
};

#[tokio::test]
async fn certificates_rollouts_and_repairs_survive_faults() {
    let rig = Rig::new().await;
    webhooks(&rig).sample(1).explore(&rig).await;

    // As with the chart's two replicas, admission goes on while the one that reconciles is down.
    let _admitter = rig.start(&["--watch-label-selector=matches-nothing"]).await;
    let ports = Mutex::default();
    rollout(reconciler("rollout", &rig, &ports)).sample(4).explore(&rig).await;
    repair(reconciler("repair", &rig, &ports)).sample(2).explore(&rig).await;
}

fn command(run: &Run) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
    command.args(["--watch-namespaces", run.name()]);
    command
}

/// A first start, which issues the certificate and registers the webhooks.
fn webhooks(rig: &Rig) -> Scenario<'_> {
    let registering = |run: &Run| {
        let mut command = command(run);
        command.args(["--webhook-url", &rig.url()]);
        command
    };
    Scenario::new("webhooks", registering)
        .ignore("Secret", "/data")
        .ignore("MutatingWebhookConfiguration", "/webhooks/*/clientConfig/caBundle")
        .ignore("ValidatingWebhookConfiguration", "/webhooks/*/clientConfig/caBundle")
        // The calls show that the certificate and the bundles agree.
        .step("start", async |_| rig.wait_until_called().await)
        .quiet_restart("restart")
}

/// A controller that keeps to its run's namespace, and leaves the webhook configurations alone.
fn reconciler<'a>(name: &str, rig: &Rig, ports: &'a Mutex<Vec<Port>>) -> Scenario<'a> {
    let controller = |run: &Run| unregistered(command(run), run.folder(), ports);
    Scenario::new(name, controller).user(&rig.user).parallel(4)
}

/// Each rollout leaves a ReplicaSet, so one too many is an extra object.
fn rollout(scenario: Scenario<'_>) -> Scenario<'_> {
    scenario
        .generated(TEMPLATE_HASH)
        // A mark begins with when the AuthProxyWorkload was created.
        .generated(r"\b\d{10},")
        .step("create", async |run| {
            run.create(deployment("app")).await;
            wait_for_pods(run, 1, |_| true).await;
            run.create(proxy("db", &json!({}))).await;
            wait_for_current_pods(run, 1).await;
        })
        .step("update", async |run| {
            edit(run, json!({"authProxyContainer": {"image": "mine"}})).await;
            wait_for_current_pods(run, 1).await;
        })
        .quiet_restart("restart")
        .step("delete", async |run| {
            run.delete(API, KIND, "db").await;
            run.wait_until_gone(API, KIND, "db").await;
            wait_for_pods(run, 1, |pod| !has_proxy(pod)).await;
        })
}

/// A failing pod that missed injection is replaced, and the budget that this took is given back.
fn repair(scenario: Scenario<'_>) -> Scenario<'_> {
    scenario.step("create", async |run| {
        run.create(workload("ReplicaSet", "app")).await;
        fail(run, &wait_for_pods(run, 1, |_| true).await[0], "Running").await;
        run.create(proxy_for_every("Pod")).await;
        wait_for_status(run, |status| status["currentPods"] == 1 && status["repairs"].is_null())
            .await;
    })
}
