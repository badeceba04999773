//! `fixpoint doctor` on real API servers.

mod access;
mod faults;
mod innocent;
mod left_behind;
mod outages;
mod output;
mod samples;

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use reconcile_testkit::{Cluster, Process, Scope, crd, tools};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{FIXPOINT, Outcome, run};

const WIDGETS: &str = "doctor.example.com/v1";
/// Programs read these: one may be added, but none renamed or removed without a new version.
const EVIDENCE: [(&str, &str); 7] = [
    ("rewritten", "fields seconds writes"),
    ("recreated", "managers owner seconds times"),
    ("piling-up", "allowance count kind newestSeconds oldestSeconds pattern"),
    ("oversized", "bytes field fieldEntries fieldPercent limit"),
    ("stuck-deleting", "conditions finalizers seconds"),
    ("inherited-label", "atRisk managers parent set source"),
    ("left-behind", "managers parent set"),
];

/// A run that lasts until it is stopped, so that no test races the clock.
struct Watching {
    process: Process,
    out: NamedTempFile,
}

impl Watching {
    /// Returns when every kind has been listed.
    async fn start(kubeconfig: &Path, arguments: &str) -> Self {
        let (out, mut command) = (NamedTempFile::new().unwrap(), Command::new("sh"));
        command.args(["-c", r#"exec "$@" > "$0""#]).arg(out.path());
        command.args([FIXPOINT, "doctor", "--for=1h", "--verbose"]);
        command.args(arguments.split_whitespace()).env("KUBECONFIG", kubeconfig);
        let process = Process::spawn(command);
        process.wait_for_log("watching for").await;
        Self { process, out }
    }

    /// With `-o json`, in one namespace.
    async fn json(cluster: &Cluster, ns: &Scope) -> Self {
        Self::start(cluster.kubeconfig(), &format!("-n {} -o json", ns.name())).await
    }

    /// Waits until a loop has been noticed in the object called `name`.
    async fn notices(&self, name: &str) {
        self.process.wait_for_log(&format!("/{name}\n")).await;
    }

    async fn stop(mut self) -> Outcome {
        let code = self.process.stop().await.code().unwrap();
        Outcome { code, out: fs::read_to_string(&self.out).unwrap(), err: self.process.log() }
    }
}

impl Outcome {
    fn diagnosis(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The check and the object's name of each finding, sorted.
    fn findings(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let line = |f: &Value| format!("{} {}", text(&f["check"]), text(&f["object"]["name"]));
        let mut lines: Vec<_> =
            self.diagnosis()["findings"].as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }

    /// Also checks its shape.
    fn finding(&self, name: &str) -> Value {
        let findings = self.diagnosis()["findings"].as_array().unwrap().clone();
        let finding = findings.into_iter().find(|it| it["object"]["name"] == name).unwrap();
        let keys = |map: &Value| {
            let keys: BTreeSet<_> = map.as_object().unwrap().keys().cloned().collect();
            Vec::from_iter(keys).join(" ")
        };
        let (_, evidence) = EVIDENCE.iter().find(|(check, _)| finding["check"] == *check).unwrap();
        assert_eq!(keys(&finding), "advice check details evidence object summary");
        assert_eq!(keys(&finding["evidence"]), *evidence);
        finding
    }
}

/// A run that ends by itself.
fn doctor(kubeconfig: &Path, arguments: &str) -> Outcome {
    let mut command = Command::new(FIXPOINT);
    command.arg("doctor").args(arguments.split_whitespace());
    run(command.env("KUBECONFIG", kubeconfig), "")
}

/// Lists one namespace, and prints JSON.
fn snapshot(cluster: &Cluster, ns: &Scope, arguments: &str) -> Outcome {
    doctor(cluster.kubeconfig(), &format!("-n {} --for 0 -o json {arguments}", ns.name()))
}

fn kubectl(cluster: &Cluster, home: &Path) -> Command {
    let mut command = Command::new(tools::path(tools::Tool::KUBECTL).unwrap());
    command.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", home);
    command
}

/// The shared cluster, which serves Widgets, and a new namespace.
async fn stage() -> (Cluster, Scope) {
    let cluster = Cluster::shared().await;
    cluster.install_crd(crd("doctor.example.com", "Widget")).await;
    let ns = cluster.namespace("doctor").await;
    (cluster, ns)
}

#[expect(clippy::needless_pass_by_value, reason = "callers write it in place")]
fn object(kind: &str, name: &str, rest: Value) -> Value {
    let api_version = match kind {
        "Widget" => WIDGETS,
        "Deployment" | "StatefulSet" => "apps/v1",
        "Lease" => "coordination.k8s.io/v1",
        "Role" | "ClusterRole" => "rbac.authorization.k8s.io/v1",
        _ => "v1",
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &rest);
    object
}

fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    }])
}

/// The managers `left` and `right` each apply their version three times.
async fn fight(scope: &Scope, version: impl Fn(&str) -> Value) {
    for side in ["left", "right"].repeat(3) {
        scope.as_manager(side).apply(version(side)).await;
    }
}

/// Leaves an object that waits for the finalizer `example.com/cleanup`.
async fn leave_stuck(ns: &Scope, mut object: Value) {
    object["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    ns.as_manager("janitor").create(object.clone()).await;
    let text = |pointer| object.pointer(pointer).unwrap().as_str().unwrap();
    ns.delete(text("/apiVersion"), text("/kind"), text("/metadata/name")).await;
}
