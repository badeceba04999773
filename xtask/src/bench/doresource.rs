//! doresource's warm runners against Jobs and against `pulumi do`, and its memory.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use pulumi_testkit::{Pulumi, programs};
use reconcile_testkit::tools;
use reconcile_testkit::{Cluster, Controller, Scope};
use serde_json::{Value, json};

use super::observer::{Observer, is_ready};
use super::{Bench, figure, float, peak_megabytes};
use crate::command::Run;

const API: &str = "do.pulumi.com/v1alpha1";
const KIND: &str = "DoResource";
const TOKEN: &str = "fixture:index:Item";

/// Needs pods, so it is a scenario of the end-to-end suite.
pub fn pool(bench: &Bench) -> Result<()> {
    let (profile, size) = (bench.profile.as_str(), bench.size(200));
    // The node's driver starts runtimes of its own.
    let run = || crate::e2e::benchmark("doresource", profile, size);
    std::thread::scope(|scope| scope.spawn(run).join())
        .map_err(|_| anyhow!("the node's driver panicked"))?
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
    let (mut observer, started) = (Observer::start(&ns, API, KIND).await?, Instant::now());
    let creates = stream::iter(0..count).map(|at| ns.create(resource(at))).buffer_unordered(16);
    tokio::join!(observer.until(count, is_ready), creates.count()).0?;
    figure("resources", float(count), "");
    figure("until all are ready", started.elapsed().as_secs_f64(), "s");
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
