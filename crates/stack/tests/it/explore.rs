//! Law 7 under the crash explorer. `cargo xtask explore stack` runs every point.

use std::{fs, process::Command};

use pulumi_testkit::Pulumi;
use reconcile_testkit::{
    DEADLINE,
    explore::{Run, Scenario},
};
use serde_json::{Value, json};

use crate::rig::{AUTO, PROGRAM, V1, cluster, count, is_ready};

#[tokio::test]
async fn a_stack_survives_faults() {
    let pulumi = Pulumi::install();
    let controller = |run: &Run| {
        let mut command = Command::new(PROGRAM);
        command.envs(pulumi.env());
        command.env("PULUMI_BACKEND_URL", format!("file://{}", run.folder().display()));
        command.args(["--workspace-mode=local", "--health-probe-bind-address=0"]);
        command.args(["--watch-namespaces", run.name()]);
        command.arg("--workspace-root").arg(run.folder().join("workspaces"));
        command
    };
    Scenario::new("stack", controller)
        // Each agent has its own port and id, and each program's text holds its run's folder.
        .generated(r"^(127\.0\.0\.1:[0-9]+|[0-9a-f]{32}|sha256:[0-9a-f]{64})$")
        // A log has times, and interleaves the CLI's two outputs.
        .ignore("ConfigMap", "/data")
        .outside(outside)
        .step("create", async |run| {
            program(run, "one").await;
            let spec = json!({
                "stack": "dev", "programRef": {"name": "app"}, "destroyOnFinalize": true,
                "writeOutputsToSecret": {"name": "outputs"},
            });
            run.apply(json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": "dev"}, "spec": spec})).await;
            ready_after(run, 1).await;
        })
        .step("update", async |run| {
            program(run, "two").await;
            ready_after(run, 2).await;
        })
        .quiet_restart("restart")
        .step("delete", async |run| {
            run.delete(V1, "Stack", "dev").await;
            run.wait_until_gone(V1, "Stack", "dev").await;
            run.wait_until_gone(AUTO, "Workspace", "dev").await;
            run.wait_until_gone("v1", "Secret", "outputs").await;
            for log in run.list_labelled("v1", "ConfigMap", "auto.pulumi.com/component=log").await {
                run.wait_until_gone("v1", "ConfigMap", log["metadata"]["name"].as_str().unwrap()).await;
            }
        })
        // One wait may span several runs of the CLI.
        .deadline(2 * DEADLINE)
        .sample(2)
        .parallel(4)
        .explore(&cluster().await)
        .await;
}

async fn program(run: &Run, value: &str) {
    let properties = json!({"path": run.folder().join("thing"), "value": value});
    let program = json!({
        "resources": {"thing": {"type": "fixture:index:Thing", "properties": properties}},
        "outputs": {"value": "${thing.value}"},
    });
    run.apply(json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "app"}, "program": program})).await;
}

async fn ready_after(run: &Run, runs: i64) {
    run.wait_for(V1, "Stack", "dev", |stack| is_ready(stack) && count(stack) >= runs).await;
}

/// The resource, every call that its provider got, and what is left on this machine.
fn outside(run: &Run) -> Value {
    let read = |name| fs::read_to_string(run.folder().join(name)).ok();
    let has = |path: &str| run.folder().join(path).exists();
    json!({
        "thing": read("thing"),
        "calls": read("thing.calls"),
        "state": has(".pulumi/stacks/app/dev.json"),
        "workspace": has(&format!("workspaces/{}/dev", run.name())),
    })
}
