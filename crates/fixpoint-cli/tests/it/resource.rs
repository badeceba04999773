//! `fixpoint resource` on a real API server, with the test in the controller's place. The
//! controller's tests check its answers, and the end-to-end tests run the two together.

use std::process::Command;

use reconcile_testkit::{Cluster, Scope, eventually, parse_yaml};
use serde_json::{Value, json};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::support::{FIXPOINT, Outcome, run};

const API: &str = "do.pulumi.com/v1alpha1";
const CRDS: [&str; 2] = [
    include_str!("../../../../charts/doresource/files/crds/doresources.do.pulumi.com.yaml"),
    include_str!("../../../../charts/doresource/files/crds/dopreviews.do.pulumi.com.yaml"),
];

fn resource(token: &str, size: u8) -> Value {
    let spec = json!({"type": token, "properties": {"size": size}});
    json!({"apiVersion": API, "kind": "DoResource", "metadata": {"name": "db"}, "spec": spec})
}

/// Answers the one question there is, and returns it.
async fn answer(ns: &Scope, ready: &str, mut status: Value) -> Value {
    let question =
        eventually("a question", || async { ns.list(API, "DoPreview").await.pop().ok_or("none") })
            .await;
    status["conditions"] = json!([{
        "type": "Ready", "status": ready, "reason": "Why", "message": "\u{1b}[2Jbecause",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]);
    ns.patch_status(API, "DoPreview", question["metadata"]["name"].as_str().unwrap(), status).await;
    question["spec"].clone()
}

#[tokio::test]
async fn questions_leave_nothing_behind_and_answers_cannot_steer_the_terminal() {
    let cluster = Cluster::start().await;
    for crd in CRDS {
        cluster.install_crd(parse_yaml(crd).remove(0)).await;
    }
    let ns = cluster.namespace("team").await;
    let start = |arguments: &str, stdin: String| -> JoinHandle<Outcome> {
        let mut command = Command::new(FIXPOINT);
        command.env("KUBECONFIG", cluster.kubeconfig()).arg("resource");
        command.args(arguments.split(' ')).args(["-n", ns.name()]);
        spawn_blocking(move || run(&mut command, stdin))
    };
    let live = ns.create(resource("a:b:C", 1)).await;

    let other = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
    let asked = start("diff -f -", format!("{other}\n---\n{}", resource("a:b:C", 2)));
    let changes = json!([{"path": "size", "before": "1", "after": "2", "replaces": true}, {"path": "\u{1b}]0;x", "after": "[secret]"}]);
    let plan = json!({"name": "db", "type": "a:b:C", "action": "Replace", "changes": changes});
    let spec =
        answer(&ns, "True", json!({"resources": [plan], "omitted": 3})).await["diff"]["spec"]
            .take();
    assert_eq!(
        spec,
        json!({"type": "a:b:C", "properties": {"size": 2}, "deletionPolicy": "Delete"})
    );
    assert_eq!(
        asked.await.unwrap().exits(0).says("Secret login is passed over").out,
        "DoResource db\n  db (a:b:C): replace\n    ~ size: 1 -> 2  (forces replacement)\n    \
         + \\u{1b}]0;x: [secret]\nand at least 3 more changes\n"
    );

    let asked = start("explain a:b:C --provider aws", String::new());
    let input =
        json!({"path": "size", "type": "integer", "required": true, "description": "In GiB."});
    let question = answer(&ns, "True", json!({"inputs": [input]})).await;
    assert_eq!(question["explain"]["providerRef"], json!({"kind": "DoProvider", "name": "aws"}));
    assert_eq!(asked.await.unwrap().exits(0).out, "size (integer, required)\n    In GiB.\n");

    let asked = start("diff -f -", resource("a:b:C", 2).to_string());
    answer(&ns, "False", json!({})).await;
    asked.await.unwrap().exits(1).says("Why: \\u{1b}[2Jbecause");

    let retyped = start("diff -f -", resource("a:b:D", 1).to_string());
    retyped.await.unwrap().exits(1).says("spec.type is immutable");
    let misspelt = resource("a:b:C", 1).to_string().replace("properties", "propertys");
    start("diff -f -", misspelt).await.unwrap().exits(1).says("unknown field \"spec.propertys\"");
    start("explain a:b:C --timeout 2", String::new())
        .await
        .unwrap()
        .exits(2)
        .says("has not answered");
    start("diff -f -", other.to_string()).await.unwrap().exits(2).says("hold no resource");

    assert_eq!(ns.list(API, "DoPreview").await, [] as [Value; 0]);
    assert_eq!(ns.get(API, "DoResource", "db").await, live);
}
