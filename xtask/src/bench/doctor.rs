//! `fixpoint doctor`'s memory on a large, busy cluster.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use reconcile_testkit::{Cluster, Process, Scope, crd};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Map, Value, json};

use super::{Bench, figure, float, peak_megabytes};
use crate::command::Run;
use crate::workspace;

const API: &str = "bulk.example.com/v1";
/// Each is a finding. That many make a report that is larger than a pipe holds.
const PILES: usize = 400;

/// Peak memory to list 50,000 objects, follow a change to 10,000 of them, and write the report.
pub async fn memory(bench: &Bench) -> Result<()> {
    let program = workspace::build("fixpoint-cli", "fixpoint", &bench.profile)?;
    let cluster = Cluster::start().await;
    let pile = bench.size(50).max(2);
    // With twice as many Secrets, and as many ConfigMaps again.
    let widgets = PILES * pile / 2;
    let ns = fill(&cluster, widgets, pile).await;

    // Through a pipe, so that the process lives until its report has been read.
    let folder = tempfile::tempdir()?;
    let fifo = folder.path().join("report");
    Command::new("mkfifo").arg(&fifo).run()?;
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec "$@" > "$0""#]).arg(&fifo).arg(program);
    command.args(["doctor", "-A", "--for=1h", "--verbose", "--output=json"]);
    command.arg(format!("--pile-size={pile}"));
    command.env("KUBECONFIG", cluster.kubeconfig());
    let doctor = Process::spawn(command);
    let mut report = File::open(&fifo)?;
    doctor.wait_for_log("watching for").await;
    figure("peak after the lists", peak_megabytes(&doctor)?, "MB");

    let resize = async |name: &str, size: usize| {
        ns.patch(API, "Widget", name, json!({"spec": {"size": size}})).await;
    };
    in_parallel(widgets, async |index| resize(&format!("widget-{index}"), 1).await).await;
    // When it notices this loop, it has had every change before it.
    let last = format!("widget-{}", widgets - 1);
    for turn in 0..6 {
        resize(&last, turn % 2).await;
    }
    doctor.wait_for_log(&last).await;

    if let Some(pid) = Pid::from_raw(doctor.id().try_into()?) {
        kill_process(pid, Signal::TERM)?;
    }
    let mut text = vec![0];
    report.read_exact(&mut text)?;
    let peak = peak_megabytes(&doctor)?;
    report.read_to_end(&mut text)?;

    let diagnosis: Value = serde_json::from_slice(&text)?;
    let count = |field: &str| serde_json::from_value::<usize>(diagnosis[field].clone());
    let (objects, changes) = (count("objects")?, count("changes")?);
    let findings = diagnosis["findings"].as_array().map_or(0, Vec::len);
    ensure!(diagnosis["gaps"] == json!([]), "it has gaps: {}", diagnosis["gaps"]);
    ensure!(objects >= 5 * widgets, "it saw only {objects} objects");
    ensure!(changes >= widgets, "it saw only {changes} changes");
    ensure!(findings == PILES + 1, "it has {findings} findings");
    figure("objects seen", float(objects), "");
    figure("changes seen", float(changes), "");
    bench.at_most("changes passed over", float(count("changesPassedOver")?), 0.0, "");
    bench.at_most("peak memory", peak, 100.0, "MB");
    Ok(())
}

/// Each object is of a sort that costs memory: it has many fields, an owner, or an ApplySet's label.
async fn fill(cluster: &Cluster, widgets: usize, pile: usize) -> Scope {
    cluster.install_crd(crd("bulk.example.com", "Widget")).await;
    let ns = cluster.namespace("bench").await;
    let spec: Map<_, _> = (0..40).map(|at| (format!("field{at}"), json!("some text"))).collect();
    let owners = in_parallel(widgets, async |index| {
        let name = format!("widget-{index}");
        let widget =
            json!({"apiVersion": API, "kind": "Widget", "metadata": {"name": name}, "spec": spec});
        let uid = ns.create(widget).await["metadata"]["uid"].take();
        json!([{"apiVersion": API, "kind": "Widget", "name": name, "uid": uid}])
    })
    .await;
    let set = json!({"applyset.kubernetes.io/part-of": format!("applyset-{}-v1", "a".repeat(43))});
    let data = json!({"value": "x".repeat(2048)});
    for (kind, labels) in [("Secret", json!({})), ("ConfigMap", set)] {
        in_parallel(PILES * pile, async |index| {
            let metadata = json!({
                "name": format!("generated-{index:08}"), "labels": labels,
                "ownerReferences": owners[index / pile],
            });
            ns.create(
                json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data}),
            )
            .await;
        })
        .await;
    }
    ns
}

async fn in_parallel<T>(count: usize, work: impl AsyncFn(usize) -> T) -> Vec<T> {
    stream::iter(0..count).map(|index| work(index)).buffered(16).collect().await
}
