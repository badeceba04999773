//! doresource's warm runners against doplane, Jobs and `pulumi do`, and its memory.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use pulumi_testkit::{Pulumi, programs};
use reconcile_testkit::tools;
use reconcile_testkit::{Cluster, Controller, Scope};
use serde_json::{Value, json};

use super::figures::{OURS, compared};
use super::meter::report_requests;
use super::observer::{Observer, is_ready};
use super::{Bench, figure, float, peak_megabytes};
use crate::command::Run;
use crate::peer::{Peer, doplane::Cloud};

const API: &str = "do.pulumi.com/v1alpha1";
const KIND: &str = "DoResource";
const TOKEN: &str = "fixture:index:Item";

/// 100 resources from no runner to Ready, with providers as local processes.
pub async fn fleet(bench: &Bench) -> Result<()> {
    let count = bench.size(100);
    let ours = converge(bench, None, count).await?;
    if let Some(peer) = &bench.peer {
        let theirs = converge(bench, Some(peer), count).await?;
        figure("doplane's time against ours", theirs / ours, "times");
    }
    Ok(())
}

async fn converge(bench: &Bench, peer: Option<&Peer>, count: usize) -> Result<f64> {
    let (cloud, (cluster, ours)) = (Cloud::new()?, bench.cluster_for("doresource").await?);
    let (user, ns) = (cluster.admin_user("measured").await, cluster.namespace("bench").await);
    let (contender, controller) = match peer {
        None => (OURS, cloud.start_ours(&ours, &user).await),
        Some(peer) => (peer.name.as_str(), cloud.start_upstream(&peer.program, &user).await),
    };
    // The server holds up each create of a kind that is under five seconds old.
    tokio::time::sleep(Duration::from_secs(5)).await;
    let audit = cluster.audit().with_deadline(Duration::from_mins(30));
    let mark = audit.settle(&user).await;
    let seconds = create_all(&ns, count).await?;
    audit.settle(&user).await;
    let (requests, made) = (audit.since(mark).await.by(&user), cloud.objects()?);
    ensure!(made.len() == count, "{contender} made {} resources", made.len());
    compared(contender, "time to Ready", seconds, "s");
    compared(contender, "the manager's peak memory", peak_megabytes(&controller)?, "MB");
    report_requests(contender, "requests", &requests);
    if peer.is_none() {
        let each = |requests: usize| float(requests) / float(count);
        bench.at_most("requests for each resource", each(requests.len()), 7.0, "");
        bench.at_most("writes for each resource", each(requests.mutating().len()), 6.0, "");
    }
    Ok(seconds)
}

/// Returns the seconds until all are Ready.
async fn create_all(ns: &Scope, count: usize) -> Result<f64> {
    let (mut observer, started) = (Observer::start(ns, API, KIND).await?, Instant::now());
    let creates = stream::iter(0..count).map(|at| ns.create(resource(at))).buffer_unordered(16);
    tokio::join!(observer.until(count, is_ready), creates.count()).0?;
    Ok(started.elapsed().as_secs_f64())
}

/// A create as the controller times it, against the command that doplane runs for one.
pub async fn warm(bench: &Bench) -> Result<()> {
    const ROUNDS: usize = 20;
    let (pulumi, (cluster, program)) = (Pulumi::install(), bench.cluster_for("doresource").await?);
    let (controller, ns) = start(&cluster, Command::new(program), &pulumi).await;
    let inputs = pulumi.scratch().join("inputs.pp");
    std::fs::write(&inputs, "value = \"text\"\n")?;
    // A shell's background job ignores SIGINT, and the CLI would then wait 5 s for its plugin to end.
    let mut cli = Command::new("env");
    cli.arg("--default-signal=INT").arg(tools::path(programs::PULUMI)?);
    // The package is a path, because the CLI would look a name up in Pulumi's registry.
    cli.envs(pulumi.env())
        .current_dir(pulumi.scratch())
        .args(["do", TOKEN, "--package"])
        .arg(tools::path(programs::PULUMI_FIXTURE)?);
    cli.args([
        "create",
        "--yes",
        "--stateless",
        "--non-interactive",
        "--input=pcl",
        "--input-file",
    ])
    .arg(inputs);

    let spent = async || {
        controller
            .metrics()
            .await
            .sum("doresource_operation_seconds_sum", &[("verb", "create")])
            .context("no create was timed")
    };
    let (mut cold, mut through_cli) = (0.0, Duration::ZERO);
    // In turns, so that both meet the same disturbances. The first round warms both up.
    for round in 0..=ROUNDS {
        ns.create(resource(round)).await;
        ns.wait_for_condition(API, KIND, &format!("r{round}"), "Ready", "True").await;
        let started = Instant::now();
        cli.stdout_text()?;
        if round == 0 {
            cold = spent().await?;
        } else {
            through_cli += started.elapsed();
        }
    }
    let [warm, cli] =
        [spent().await? - cold, through_cli.as_secs_f64()].map(|all| all * 1e3 / float(ROUNDS));
    figure("a create in a warm runner, mean", warm, "ms");
    figure("a create with pulumi do, mean", cli, "ms");
    bench.at_most("warm runner against pulumi do", warm / cli, 0.1, "times");
    Ok(())
}

pub async fn memory(bench: &Bench) -> Result<()> {
    let count = bench.size(5000);
    let (pulumi, (cluster, program)) = (Pulumi::install(), bench.cluster_for("doresource").await?);
    let (controller, ns) = start(&cluster, Command::new(program), &pulumi).await;
    figure("resources", float(count), "");
    figure("until all are ready", create_all(&ns, count).await?, "s");
    bench.at_most("the manager's peak memory", peak_megabytes(&controller)?, 100.0, "MB");
    Ok(())
}

async fn start(cluster: &Cluster, mut command: Command, pulumi: &Pulumi) -> (Controller, Scope) {
    command.envs(pulumi.env()).args(["--runner-mode=exec", "--metrics-secure=false"]);
    command.arg("--runner-work-dir").arg(pulumi.scratch().join("runners"));
    let mut controller = Controller::spawn(command, &cluster.admin_user("doresource").await);
    controller.wait_until_ready().await;
    (controller, cluster.namespace("bench").await)
}

fn resource(at: usize) -> Value {
    let spec = json!({"type": TOKEN, "package": "fixture@1.0.0", "properties": {"value": "text"}});
    json!({"apiVersion": API, "kind": KIND, "metadata": {"name": format!("r{at}")}, "spec": spec})
}
