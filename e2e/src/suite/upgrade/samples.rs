//! Records what a release stores, once. The crates' `samples::` tests read it.

use std::fs;
use std::process::Command;

use reconcile_testkit::{Process, Scope, parse_yaml};
use serde_json::{Value, json};

use super::tenant::Tenant;
use crate::harness::{Bed, Previous, name_of};

const OURS: [&str; 6] = ["Shop", "AuthProxyWorkload", "Stack", "Program", "Update", "DoResource"];

/// `stack` is that controller's namespace.
pub async fn record(bed: &Bed, previous: &Previous, tenant: &Tenant<'_>, stack: &Scope) {
    if !previous.folder.join("fixpoint").exists() {
        return;
    }
    let mut objects = tenant.ns.everything().await;
    objects.retain(holds_a_format);
    objects.extend(tenant.states().await);
    objects.push(stack.get("v1", "Secret", "stack-fingerprint-key").await);
    let ns = bed.namespace("samples").await;
    objects.push(site(bed, previous, &ns).await);
    let diagnosis = diagnosis(bed, previous, &ns).await;

    let folder = previous.folder.join("samples");
    fs::create_dir(&folder).expect("a folder for samples");
    let lines: Vec<_> = objects.iter().map(|object| format!("{object}\n")).collect();
    fs::write(folder.join("objects.jsonl"), lines.concat()).expect("room for samples");
    fs::write(folder.join("doctor.json"), diagnosis).expect("room for samples");
}

fn holds_a_format(object: &Value) -> bool {
    let is_child = object["metadata"]["labels"]["applyset.kubernetes.io/part-of"].is_string();
    match object["kind"].as_str().unwrap_or_default() {
        "Deployment" | "Service" | "ConfigMap" => is_child,
        "Secret" => name_of(object) == "token" || name_of(object).contains("-plan-"),
        kind => OURS.contains(&kind),
    }
}

/// The tutorial's operator is what keeps a record in `fixpoint.dev/external`.
async fn site(bed: &Bed, previous: &Previous, ns: &Scope) -> Value {
    let program = previous.folder.join("site-controller");
    let printed = Command::new(&program).arg("crds").output().expect("the operator to start");
    let crd = parse_yaml(&String::from_utf8_lossy(&printed.stdout)).remove(0);
    bed.install_crd_for_scenario(crd).await;
    let buckets = tempfile::tempdir().expect("a temporary folder");
    let mut command = bed.on_host(&program);
    command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
    command.args(["--watch-namespaces", ns.name(), "--buckets"]).arg(buckets.path());
    command.env("POD_NAMESPACE", ns.name());
    let _operator = Process::spawn(command);
    ns.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"token": "t"}})).await;
    let spec = json!({"pages": {"home": "Welcome"}, "tokenSecret": "login"});
    ns.create(json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "blog"}, "spec": spec})).await;
    ns.wait_for_condition("example.com/v1", "Site", "blog", "Ready", "True").await
}

/// Doctor's report on a deletion that is stuck.
async fn diagnosis(bed: &Bed, previous: &Previous, ns: &Scope) -> Vec<u8> {
    let metadata = json!({"name": "stuck", "finalizers": ["example.com/cleanup"]});
    let stuck = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    ns.as_manager("janitor").create(stuck).await;
    ns.delete("v1", "ConfigMap", "stuck").await;
    let mut doctor = bed.on_host(&previous.folder.join("fixpoint"));
    doctor.args(["doctor", "-n", ns.name(), "-o", "json", "--for=2s", "--stuck-after=1s"]);
    let output = doctor.output().expect("doctor to start");
    ns.patch("v1", "ConfigMap", "stuck", json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
