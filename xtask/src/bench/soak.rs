//! Each controller with nothing to do, and after a long time of creates, updates and deletes.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::join_all;
use pulumi_testkit::Pulumi;
use reconcile_testkit::{Cluster, Controller, Port, Scope, condition};
use serde_json::{Value, json};

use super::Bench;
use super::figures::{figure, float, median};
use super::graph_instance::Shape;
use super::meter::{private_megabytes, resident_megabytes};

/// The objects that are created, edited and deleted together. Each gets a name of its own.
const BATCH: usize = 4;

struct Running {
    controller: Controller,
    ns: Scope,
    cluster: Cluster,
    _pulumi: Option<Pulumi>,
    _port: Port,
}

/// As the controller stands after one batch is gone.
struct Sample {
    memory: f64,
    objects: f64,
    series: f64,
}

pub async fn idle(bench: &Bench) -> Result<()> {
    for name in ["graph-instance", "authproxy", "stack", "doresource"] {
        let running = start(bench, name).await?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        bench.at_most(name, resident_megabytes(&running.controller)?, 25.0, "MB");
    }
    Ok(())
}

pub async fn graph_instance(bench: &Bench) -> Result<()> {
    let running = start(bench, "graph-instance").await?;
    Shape::five("1").install(&running.cluster).await;
    soak(bench, &running, "Ready", |name, text| vec![Shape::instance(name, text)]).await
}

pub async fn authproxy(bench: &Bench) -> Result<()> {
    let objects = |name: &str, text: &str| {
        let labels = json!({"app": name});
        let pod = json!({"containers": [{"name": "app", "image": "app"}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let workload = json!({"replicas": 2, "strategy": {"type": "Recreate"}, "selector": {"matchLabels": labels}, "template": template});
        let instance =
            json!({"connectionString": format!("project:region:{text}"), "portEnvName": "PORT"});
        let proxy = json!({"workloadSelector": {"kind": "Deployment", "name": name}, "instances": [instance]});
        vec![
            object("cloudsql.cloud.google.com/v1", "AuthProxyWorkload", name, &proxy),
            object("apps/v1", "Deployment", name, &workload),
        ]
    };
    soak(bench, &start(bench, "authproxy").await?, "UpToDate", objects).await
}

pub async fn stack(bench: &Bench) -> Result<()> {
    let running = start(bench, "stack").await?;
    let program = json!({
        "configuration": {"size": {"type": "String"}},
        "resources": {"thing": {"type": "fixture:index:Thing", "properties": {"value": "${size}"}}},
        "outputs": {"size": "${thing.value}"},
    });
    running.ns.apply(json!({"apiVersion": "pulumi.com/v1", "kind": "Program", "metadata": {"name": "app"}, "program": program})).await;
    let objects = |name: &str, text: &str| {
        let spec = json!({"stack": name, "programRef": {"name": "app"}, "config": {"size": text}, "destroyOnFinalize": true});
        vec![object("pulumi.com/v1", "Stack", name, &spec)]
    };
    soak(bench, &running, "Ready", objects).await
}

pub async fn doresource(bench: &Bench) -> Result<()> {
    let objects = |name: &str, text: &str| {
        let spec = json!({"type": "fixture:index:Item", "package": "fixture@1.0.0", "properties": {"value": text}});
        vec![object("do.pulumi.com/v1alpha1", "DoResource", name, &spec)]
    };
    soak(bench, &start(bench, "doresource").await?, "Ready", objects).await
}

async fn start(bench: &Bench, name: &str) -> Result<Running> {
    let ((cluster, program), port) = (bench.cluster_for(name).await?, Port::reserve());
    let pulumi = ["stack", "doresource"].contains(&name).then(Pulumi::install);
    let mut command = Command::new(program);
    command.envs(pulumi.iter().flat_map(Pulumi::env)).arg("--metrics-secure=false");
    let folder = pulumi.as_ref().map(|pulumi| pulumi.scratch().join("work")).unwrap_or_default();
    match name {
        "authproxy" => command.arg(format!("--webhook-url=https://{}", port.address())),
        "stack" => command.args(["--workspace-mode=local", "--workspace-root"]).arg(folder),
        "doresource" => command.args(["--runner-mode=exec", "--runner-work-dir"]).arg(folder),
        _ => &mut command,
    };
    let mut controller = Controller::spawn(command, &cluster.admin_user(name).await);
    controller.wait_until_ready().await;
    let ns = cluster.namespace("soak").await;
    Ok(Running { controller, ns, cluster, _pulumi: pulumi, _port: port })
}

/// The first of `objects` is the one whose condition `ready` is waited for.
async fn soak(
    bench: &Bench,
    Running { controller, ns, .. }: &Running,
    ready: &str,
    objects: impl Fn(&str, &str) -> Vec<Value>,
) -> Result<()> {
    let live_and_die = async |name: String| {
        let mut applied = Vec::new();
        for text in ["first", "second"] {
            applied = join_all(objects(&name, text).into_iter().map(|it| ns.apply(it))).await;
            let (version, kind) = kind_of(&applied[0]);
            let is_done = |it: &Value| {
                let report = condition(it, ready);
                report["status"] == "True"
                    && report["observedGeneration"] == it["metadata"]["generation"]
            };
            ns.wait_for(version, kind, &name, is_done).await;
        }
        for (version, kind) in applied.iter().map(kind_of) {
            ns.delete(version, kind, &name).await;
            ns.wait_until_gone(version, kind, &name).await;
        }
    };
    let (period, started) = (Duration::from_mins(30).mul_f64(bench.scale), Instant::now());
    let (mut samples, mut earlier, mut known) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut left = Vec::new();
    while started.elapsed() < period {
        let names = (0..BATCH).map(|index| format!("it-{}-{index}", samples.len()));
        join_all(names.map(&live_and_die)).await;
        // Events expire by themselves, after an hour.
        let present = ns.everything().await.into_iter().filter(|it| it["kind"] != "Event");
        let present: HashSet<_> = present.map(|it| describe(&it)).collect();
        // The garbage collector may not have reached this batch yet. A leak outlasts the next one.
        left = present.intersection(&earlier).cloned().collect();
        earlier = present;
        let series = series(&controller.metrics().await.to_string());
        if started.elapsed() > period / 3 {
            series.difference(&known).for_each(|name| eprintln!("A new series: {name}"));
        }
        known = series;
        let memory = private_megabytes(controller)?;
        samples.push(Sample { memory, objects: float(left.len()), series: float(known.len()) });
    }
    eprintln!("These outlasted the last batch: {left:#?}");
    ensure!(samples.len() >= 6, "only {} batches were done, too few for a trend", samples.len());
    figure("objects created, edited and deleted", float(samples.len() * BATCH), "");
    let (memory, objects, series) = (
        trend(&samples, |sample| sample.memory),
        trend(&samples, |sample| sample.objects),
        trend(&samples, |sample| sample.series),
    );
    figure("heap and stacks in the last third", memory.1, "MB");
    bench.at_most("that against the second third", memory.1 / memory.0, 1.05, "times");
    bench.at_most("objects gained", objects.1 - objects.0, 0.0, "");
    bench.at_most("metric series gained", series.1 - series.0, 0.0, "");
    Ok(())
}

fn describe(object: &Value) -> String {
    let [name, uid] = ["name", "uid"].map(|field| object["metadata"][field].as_str());
    format!("{} {} ({})", kind_of(object).1, name.unwrap_or_default(), uid.unwrap_or_default())
}

/// The name and labels of each series in a scrape.
fn series(scrape: &str) -> HashSet<String> {
    let samples = scrape.lines().filter(|line| !line.starts_with('#'));
    samples.filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned())).collect()
}

/// The medians of the second and the last third. The first is for warming up.
fn trend(samples: &[Sample], measure: fn(&Sample) -> f64) -> (f64, f64) {
    let (values, third): (Vec<_>, _) = (samples.iter().map(measure).collect(), samples.len() / 3);
    (median(&values[third..2 * third]), median(&values[2 * third..]))
}

fn object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn kind_of(object: &Value) -> (&str, &str) {
    ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default()).into()
}
