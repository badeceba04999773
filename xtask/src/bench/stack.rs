//! What stack adds to a run, and what idle Stacks cost.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use kube::runtime::wait::await_condition;
use reconcile_testkit::{Controller, DEADLINE, Pulumi, Scope, condition, eventually_within};
use serde_json::{Value, json};

use super::{Bench, figure, float, peak_megabytes};
use crate::command::Run;

const V1: &str = "pulumi.com/v1";
const AUTO: &str = "auto.pulumi.com/v1alpha1";

fn body() -> Value {
    json!({
        "configuration": {"size": {"type": "String"}},
        "resources": {"thing": {"type": "fixture:index:Thing", "properties": {"value": "${size}"}}},
        "outputs": {"size": "${thing.value}"},
    })
}

async fn create_program(ns: &Scope) {
    ns.create(json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "app"}, "program": body()})).await;
}

fn stack(name: &str, size: usize) -> Value {
    let spec = json!({"stack": name, "programRef": {"name": "app"}, "config": {"size": format!("size-{size}")}});
    json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": name}, "spec": spec})
}

/// From a config edit to Ready on a warm workspace, against `pulumi up` alone for the same edit.
pub async fn latency(bench: &Bench) -> Result<()> {
    const ROUNDS: usize = 9;
    let (pulumi, (cluster, program)) = (Pulumi::install(), bench.cluster_for("stack").await?);
    let mut command = Command::new(program);
    command.envs(pulumi.env()).args(["--workspace-mode=local", "--workspace-root"]);
    command.arg(pulumi.scratch().join("workspaces"));
    let (user, ns) = (cluster.admin_user("stack").await, cluster.namespace("latency").await);
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;
    create_program(&ns).await;

    let mut project = body();
    (project["name"], project["runtime"]) = ("app".into(), "yaml".into());
    fs::write(pulumi.scratch().join("Pulumi.yaml"), project.to_string())?;
    let cli = |line: &str| {
        let mut cli = Command::new("pulumi");
        cli.envs(pulumi.env()).current_dir(pulumi.scratch()).arg("--non-interactive");
        cli.args(line.split(' ')).stdout_text()
    };
    cli("stack init bare")?;

    let (api, audit) = (ns.api(V1, "Stack").await, cluster.audit());
    let (mut bare, mut ours, mut writes) = (Vec::new(), Vec::new(), 0);
    // In turns, so that both meet the same disturbances. The first round warms both up.
    for round in 0..=ROUNDS {
        cli(&format!("config set size size-{round}"))?;
        let started = Instant::now();
        cli("up --yes --skip-preview")?;
        bare.push(started.elapsed().as_secs_f64());

        let (mark, started) = (audit.mark(), Instant::now());
        ns.apply(stack("dev", round)).await;
        let ready = await_condition(api.clone(), "dev", |stack: Option<&_>| {
            let stack = json!(stack);
            stack["status"]["outputs"]["size"] == format!("size-{round}")
                && condition(&stack, "Ready")["status"] == "True"
        });
        tokio::time::timeout(DEADLINE, ready).await??;
        ours.push(started.elapsed().as_secs_f64());
        audit.settle(&user).await;
        writes = audit.since(mark).await.by(&user).mutating().len();
    }
    let [bare, ours] = [bare, ours].map(|mut times| {
        times[1..].sort_by(f64::total_cmp);
        times[1 + ROUNDS / 2]
    });
    figure("pulumi up alone, median", bare, "s");
    figure("config edit to Ready, median", ours, "s");
    figure("the one against the other", ours / bare, "times");
    figure("writes for one edit, Events included", float(writes), "");
    bench.at_most("time added to pulumi up", ours - bare, 1.0, "s");
    Ok(())
}

/// 1,000 synced Stacks in pod mode, each with an Update, a Workspace, a StatefulSet, a Service and a
/// pod. There is no node, so the record of each run is written here, and the pods stay pending.
pub async fn idle(bench: &Bench) -> Result<()> {
    const STACKS: usize = 1_000;
    let (cluster, program) = bench.cluster_for("stack").await?;
    let (user, ns) = (cluster.admin_user("stack").await, cluster.namespace("idle").await);
    create_program(&ns).await;
    stream::iter(0..STACKS)
        .for_each_concurrent(16, |index| synced(&ns, format!("stack-{index}")))
        .await;

    let flags = ["--agent-image=agent", "--pod-sa-name=default", "--client-qps=-1"];
    let mut controller = Controller::start(program, &user, &flags).await;
    eventually_within(Duration::from_mins(15), "every pod", || async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        let pods = ns.list("v1", "Pod").await.len();
        if pods == STACKS { Ok(()) } else { Err(pods) }
    })
    .await;
    let audit = cluster.audit();
    let mark = audit.settle(&user).await;
    figure("peak memory while their pods are created", peak_megabytes(&controller)?, "MB");

    controller.restart();
    controller.wait_until_ready().await;
    tokio::time::sleep(Duration::from_secs(70)).await;
    let passes = controller
        .metrics()
        .await
        .sum("controller_runtime_reconcile_total", &[("controller", "stack")]);
    ensure!(passes >= Some(float(STACKS)), "only {passes:?} Stacks were looked at");
    bench.at_most(
        "peak memory after a restart among 1,000 Stacks",
        peak_megabytes(&controller)?,
        60.0,
        "MB",
    );
    let requests = audit.since(mark).await.by(&user);
    bench.at_most(
        "writes in the restart and the 70 s after it",
        float(requests.mutating().len()),
        0.0,
        "",
    );
    figure("reads in that time", float(requests.len()), "");
    Ok(())
}

async fn synced(ns: &Scope, name: String) {
    let stack = ns.create(stack(&name, 0)).await;
    let owner = json!({"apiVersion": V1, "kind": "Stack", "name": name, "uid": stack["metadata"]["uid"], "controller": true});
    let metadata = json!({"name": name, "ownerReferences": [owner]});
    let spec = json!({
        "flux": {"url": format!("pulumi-program:/programs/{}/app/1", ns.name())},
        "env": [{"name": "PULUMI_BACKEND_URL", "value": "s3://state"}],
        "stacks": [{"name": name, "create": true, "config": [{"key": "size", "value": "size-0"}]}],
    });
    ns.apply(json!({"apiVersion": AUTO, "kind": "Workspace", "metadata": metadata, "spec": spec}))
        .await;
    let spec = json!({"workspaceName": name, "stackName": name, "type": "up"});
    ns.create(json!({"apiVersion": AUTO, "kind": "Update", "metadata": metadata, "spec": spec}))
        .await;
    let complete = json!({"type": "Complete", "status": "True", "reason": "Updated"});
    ns.patch_status(AUTO, "Update", &name, json!({"conditions": [complete]})).await;
    let last = json!({"name": name, "type": "up", "generation": 1, "state": "succeeded", "lastAttemptedCommit": "1"});
    ns.patch_status(V1, "Stack", &name, json!({"lastUpdate": last})).await;
}
