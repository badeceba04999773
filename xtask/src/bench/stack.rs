//! What stack adds to a run, and what idle Stacks cost.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use kube::api::ListParams;
use kube::runtime::wait::await_condition;
use pulumi_testkit::Pulumi;
use reconcile_testkit::{
    Cluster, Controller, DEADLINE, Port, Scope, User, condition, eventually_within,
};
use serde_json::{Value, json};

use super::{Bench, figure, float, peak_megabytes};
use crate::command::Run;

const V1: &str = "pulumi.com/v1";
const AUTO: &str = "auto.pulumi.com/v1alpha1";
const PATIENCE: Duration = Duration::from_hours(1);

fn body(secret_output: bool) -> Value {
    let mut body = json!({
        "configuration": {"size": {"type": "String"}},
        "resources": {"thing": {"type": "fixture:index:Thing", "properties": {"value": "${size}"}}},
        "outputs": {"size": "${thing.value}"},
    });
    if secret_output {
        body["outputs"]["password"] = json!({"fn::secret": "${thing.value}"});
    }
    body
}

async fn apply_program(ns: &Scope, body: &Value) {
    ns.apply(
        json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "app"}, "program": body}),
    )
    .await;
}

fn stack(name: &str, size: usize) -> Value {
    let spec = json!({"stack": name, "programRef": {"name": "app"}, "config": {"size": format!("size-{size}")}});
    json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": name}, "spec": spec})
}

/// From a config edit to Ready on a warm workspace, against `pulumi up` alone for the same edit.
pub async fn latency(bench: &Bench) -> Result<()> {
    let (pulumi, (cluster, program)) = (Pulumi::install(), bench.cluster_for("stack").await?);
    let mut command = Command::new(program);
    command.envs(pulumi.env()).args(["--workspace-mode=local", "--workspace-root"]);
    command.arg(pulumi.scratch().join("workspaces"));
    let user = cluster.admin_user("stack").await;
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;
    // A secret output costs one more run of the CLI, which has to derive the key.
    for (name, secret_output) in [("plain", false), ("secret", true)] {
        let (bare, ours, writes) =
            edits(&cluster, &user, &pulumi, name, body(secret_output)).await?;
        figure(&format!("{name} outputs: pulumi up alone, median"), bare, "s");
        figure(&format!("{name} outputs: config edit to Ready, median"), ours, "s");
        figure(&format!("{name} outputs: the one against the other"), ours / bare, "times");
        let what = format!("{name} outputs: writes for one edit, Events included");
        bench.at_most(&what, float(writes), 10.0, "");
        bench.at_most(&format!("{name} outputs: time added to pulumi up"), ours - bare, 1.0, "s");
    }
    Ok(())
}

/// The median seconds of an edit without and with the controller, and its writes for the last one.
async fn edits(
    cluster: &Cluster,
    user: &User,
    pulumi: &Pulumi,
    name: &str,
    mut project: Value,
) -> Result<(f64, f64, usize)> {
    const ROUNDS: usize = 9;
    let ns = cluster.namespace(name).await;
    apply_program(&ns, &project).await;
    (project["name"], project["runtime"]) = ("app".into(), "yaml".into());
    fs::write(pulumi.scratch().join("Pulumi.yaml"), project.to_string())?;
    let cli = |line: &str| {
        let mut cli = Command::new("pulumi");
        cli.envs(pulumi.env()).current_dir(pulumi.scratch()).arg("--non-interactive");
        cli.args(line.split(' ')).stdout_text()
    };
    cli(&format!("stack init bare-{name}"))?;

    let (api, audit) = (ns.api(V1, "Stack").await, cluster.audit());
    let (mut bare, mut ours, mut writes) = (Vec::new(), Vec::new(), 0);
    // In turns, so that both meet the same disturbances. The first round warms both up.
    for round in 0..=ROUNDS {
        cli(&format!("config set --stack=bare-{name} size size-{round}"))?;
        let started = Instant::now();
        cli(&format!("up --stack=bare-{name} --yes --skip-preview"))?;
        bare.push(started.elapsed().as_secs_f64());

        let (mark, started) = (audit.mark(), Instant::now());
        ns.apply(stack(name, round)).await;
        let ready = await_condition(api.clone(), name, |stack: Option<&_>| {
            let stack = json!(stack);
            stack["status"]["outputs"]["size"] == format!("size-{round}")
                && condition(&stack, "Ready")["status"] == "True"
        });
        tokio::time::timeout(DEADLINE, ready).await??;
        ours.push(started.elapsed().as_secs_f64());
        audit.settle(user).await;
        writes = audit.since(mark).await.by(user).mutating().len();
    }
    let [bare, ours] = [bare, ours].map(|mut times| {
        times[1..].sort_by(f64::total_cmp);
        times[1 + ROUNDS / 2]
    });
    Ok((bare, ours, writes))
}

/// 1,000 synced Stacks in pod mode, each with an Update, a Workspace, a StatefulSet, a Service, a
/// Secret and a pod. There is no node, so what a run and a started pod leave behind is written here.
pub async fn idle(bench: &Bench) -> Result<()> {
    // Kubernetes' own controllers take time in the square of a namespace's pods.
    const PER_NAMESPACE: usize = 1_000;
    let stacks = bench.size(1_000);
    let (cluster, program) = bench.cluster_for("stack").await?;
    let (user, mut namespaces) = (cluster.admin_user("stack").await, Vec::new());
    for index in 0..stacks.div_ceil(PER_NAMESPACE) {
        let ns = cluster.namespace(&format!("idle-{index}")).await;
        apply_program(&ns, &body(false)).await;
        namespaces.push(ns);
    }
    // An idle controller calls no agent. If it did, it would get no further than this closed port.
    let closed = Port::reserve();
    let agents = format!("--workspace-localhost={}", closed.address());
    let flags = [
        "--agent-image=agent",
        "--pod-sa-name=default",
        "--client-qps=-1",
        "--metrics-secure=false",
        &agents,
    ];
    let without_stacks = peak_megabytes(&*Controller::start(&program, &user, &flags).await)?;

    let audit = cluster.audit().with_deadline(PATIENCE);
    let place = |index: usize| (&namespaces[index / PER_NAMESPACE], format!("stack-{index}"));
    let names = || stream::iter((0..stacks).map(place));
    names().for_each_concurrent(16, |(ns, name)| synced(ns, name)).await;

    let mut controller = Controller::start(program, &user, &flags).await;
    for (index, ns) in namespaces.iter().enumerate() {
        wait_for_pods(ns, PER_NAMESPACE.min(stacks - index * PER_NAMESPACE)).await;
    }
    audit.settle(&user).await;
    figure("peak memory while their pods are created", peak_megabytes(&controller)?, "MB");
    controller.kill();
    names().for_each_concurrent(16, |(ns, name)| started(ns, name)).await;

    let mark = audit.mark();
    controller.restart();
    controller.wait_until_ready().await;
    for kind in ["stack", "workspace", "update"] {
        eventually_within(PATIENCE, &format!("a pass over every {kind}"), || async {
            let metrics = controller.metrics().await;
            let passes = metrics.sum("controller_runtime_reconcile_total", &[("controller", kind)]);
            if passes >= Some(float(stacks)) { Ok(()) } else { Err(format!("{passes:?}")) }
        })
        .await;
    }
    // Longer than the shortest resync period.
    tokio::time::sleep(Duration::from_secs(70)).await;
    let peak = peak_megabytes(&controller)?;
    figure("peak memory after a restart", peak, "MB");
    figure("of that, for each Stack", 1e3 * (peak - without_stacks) / float(stacks), "KB");
    let requests = audit.since(mark).await.by(&user);
    let writes = float(requests.mutating().len());
    bench.at_most("writes in the restart and the 70 s after it", writes, 0.0, "");
    figure("reads in that time", float(requests.len()) - writes, "");
    for (version, kind) in [(V1, "Stack"), (AUTO, "Workspace")] {
        let mut ready = 0;
        for ns in &namespaces {
            let all = ns.list(version, kind).await;
            ready += all.iter().filter(|one| condition(one, "Ready")["status"] == "True").count();
        }
        ensure!(ready == stacks, "only {ready} {kind}s are Ready");
    }
    Ok(())
}

async fn wait_for_pods(ns: &Scope, count: usize) {
    let pods = ns.api("v1", "Pod").await;
    eventually_within(PATIENCE, "every pod", || async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let page = pods.list_metadata(&ListParams::default().limit(1)).await;
        let page = page.map_err(|error| error.to_string())?;
        let others = page.metadata.remaining_item_count.and_then(|count| count.try_into().ok());
        let found = page.items.len() + others.unwrap_or(0);
        if found == count { Ok(()) } else { Err(found.to_string()) }
    })
    .await;
}

/// Shows the pod as running, and its Workspace as set up.
async fn started(ns: &Scope, name: String) {
    let (pod, since) = (format!("{name}-workspace-0"), "2020-01-01T00:00:00Z");
    let container = |name: &str, state: Value| json!({"name": name, "image": "image", "imageID": "", "ready": true, "restartCount": 0, "state": state});
    let done = json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": since, "finishedAt": since}});
    let status = json!({
        "phase": "Running", "podIP": "127.0.0.1",
        "initContainerStatuses": [container("bootstrap", done.clone()), container("fetch", done)],
        "containerStatuses": [container("pulumi", json!({"running": {"startedAt": since}}))],
    });
    let uid = ns.patch_status("v1", "Pod", &pod, status).await["metadata"]["uid"].take();
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "Succeeded", "message": "",
        "observedGeneration": 1, "lastTransitionTime": since,
    });
    let status = json!({
        "address": format!("{name}-workspace.{}:50051", ns.name()), "conditions": [ready],
        "agent": {"instance": uid, "host": pod, "pod": uid}, "pulumiVersion": "3.277.0",
        "projectInfo": {"name": "app", "runtime": "yaml"},
    });
    ns.patch_status(AUTO, "Workspace", &name, status).await;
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
