//! What is admitted, what is refused, and what the user is told.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use reconcile_testkit::{
    eventually,
    tools::{self, Tool},
};
use serde_json::{Value, json};

use crate::{objects::*, rig::Shared, service};

/// Everything that kubectl prints.
fn kubectl(ns: &Shared, args: &[&str], input: &Value) -> String {
    let mut kubectl = Command::new(tools::path(Tool::KUBECTL).unwrap());
    let cache = tempfile::tempdir().unwrap();
    kubectl.arg("--kubeconfig").arg(ns.cluster.kubeconfig()).arg("--cache-dir").arg(cache.path());
    kubectl.args(["--namespace", ns.name()]).args(args);
    let mut child = kubectl
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn faulty_fields(refusal: kube::Error) -> Vec<String> {
    let kube::Error::Api(status) = refusal else { panic!("{refusal}") };
    assert_eq!((status.code, &*status.reason), (422, "Invalid"), "{}", status.message);
    status.details.unwrap().causes.into_iter().map(|cause| cause.field).collect()
}

#[tokio::test]
async fn an_invalid_object_is_refused_with_every_fault() {
    let ns = Shared::namespace("invalid").await;
    let spec = json!({
        "workloadSelector": {"selector": {}},
        "instances": [
            {"connectionString": "p:r:i?address=0.0.0.0", "port": 70_000},
            {"connectionString": "p:r:i", "unixSocketPath": "relative", "privateIP": true, "psc": true},
        ],
    });
    let mut expected = vec![
        "spec.workloadSelector",
        "spec.instances[0].connectionString",
        "spec.instances[0].port",
        "spec.instances[1].psc",
        "spec.instances[1].unixSocketPath",
    ];
    assert_eq!(faulty_fields(ns.try_create(proxy("db", &spec)).await.unwrap_err()), expected);

    let against_the_schema =
        json!({"authProxyContainer": {"refreshStrategy": "eager", "maxConnections": -1}});
    expected.extend([
        "spec.authProxyContainer.refreshStrategy",
        "spec.authProxyContainer.maxConnections",
    ]);
    assert_eq!(
        faulty_fields(
            ns.try_create(proxy("db", &merged(spec, &against_the_schema))).await.unwrap_err()
        ),
        expected
    );

    ns.create(proxy("db", &json!({}))).await;
    let moved = proxy("db", &json!({"workloadSelector": {"name": "other"}}));
    assert_eq!(
        faulty_fields(ns.try_apply(moved).await.unwrap_err()),
        ["spec.workloadSelector.name"]
    );
}

#[tokio::test]
async fn defaults_are_the_inherited_ones_and_nothing_else_touches_the_spec() {
    let ns = Shared::namespace("defaults").await;
    let bare = proxy("bare", &json!({}));
    assert_eq!(ns.create(bare.clone()).await["spec"], bare["spec"]);

    ns.create(proxy("db", &json!({"authProxyContainer": {"quiet": false, "rolloutStrategy": ""}})))
        .await;
    let db = wait_for_status(&ns, |_| true).await;
    assert_eq!(
        db["spec"]["authProxyContainer"],
        json!({"quiet": false, "rolloutStrategy": "Workload", "refreshStrategy": "background"})
    );
    assert_eq!(
        (&db["metadata"]["generation"], &db["metadata"]["finalizers"]),
        (&json!(1), &json!([authproxy::api::FINALIZER]))
    );
}

#[tokio::test]
async fn a_clash_names_both_in_a_warning_a_condition_an_event_and_the_refusal() {
    let ns = Shared::namespace("clash").await;
    let instances = json!([{"connectionString": "p:r:i", "port": 5432}]);
    ns.create(proxy("db", &json!({"instances": instances}))).await;
    ns.create(deployment("app")).await;
    let running = wait_for_pods(&ns, 1, has_proxy).await;
    wait_for_current_pods(&ns, 1).await;

    let elsewhere =
        proxy("elsewhere", &json!({"instances": instances, "workloadSelector": {"name": "other"}}));
    assert!(!kubectl(&ns, &["create", "-f", "-"], &elsewhere).contains("Warning"));
    let selector =
        json!({"kind": "Pod", "name": null, "selector": {"matchLabels": {"app": "app"}}});
    let printed = kubectl(
        &ns,
        &["create", "-f", "-"],
        &proxy("second", &json!({"instances": instances, "workloadSelector": selector})),
    );
    let clash = "PortConflict: AuthProxyWorkload second needs port 5432, which AuthProxyWorkload db also uses";
    assert!(printed.contains(&format!("Warning: {clash}")), "{printed}");

    for name in ["db", "second"] {
        assert!(wait_for_reason(&ns, name, "Conflict").await.ends_with(clash));
    }
    eventually("an Event for each", || async {
        Some(events(&ns, "Conflict").await).filter(|events| events.len() == 2).ok_or("not yet")
    })
    .await;
    let copy = json!({"metadata": {"labels": {"app": "app"}, "ownerReferences": running[0]["metadata"]["ownerReferences"]}});
    assert!(
        dry_run(&ns, &merged(pod("copy"), &copy)).await.unwrap_err().to_string().contains(clash)
    );
    assert!(!has_proxy(&dry_run(&ns, &pod("bystander")).await.unwrap()));

    edit(&ns, json!({"authProxyContainer": {"quiet": true}})).await;
    wait_for_status(&ns, |_| true).await;
    ns.settled_writes().await.resource("deployments").assert_quiet();
    ns.delete(API, KIND, "second").await;
    wait_for_current_pods(&ns, 1).await;
    let table = kubectl(&ns, &["get", "authproxyworkload", "db"], &Value::Null);
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(
        words[..8],
        ["NAME", "SELECTS", "WORKLOADS", "PODS", "CURRENT", "READY", "REASON", "AGE"]
    );
    assert_eq!(words[8..15], ["db", "Deployment", "1", "1", "1", "True", "FinishedReconcile"]);
}

#[tokio::test]
async fn a_bad_request_gets_a_clear_refusal_and_harms_nothing() {
    let ns = Shared::namespace("bad-request").await;
    ns.create(proxy_for_every("Pod")).await;
    let client = service::client(&service::bundle(&ns.cluster).await);
    let review = |object: &Value| service::review(ns.name(), object).to_string();
    let deep = review(&json!("HERE"))
        .replace("\"HERE\"", &format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)));
    for (path, body, code, cause) in [
        ("/mutate-pods", String::new(), 400, "not an AdmissionReview"),
        (
            "/mutate-pods",
            "{\"apiVersion\": \"admission.k8s.io/v1\"}".into(),
            400,
            "missing field `request`",
        ),
        ("/mutate-pods", review(&json!(7)), 400, "not a pod"),
        ("/mutate-pods", review(&json!({"spec": 7})), 400, "not a pod"),
        ("/mutate-pods", deep, 400, "recursion limit"),
        ("/mutate-pods", " ".repeat(8 << 20), 413, "exceeds the limit of 7340032 bytes"),
        (
            "/validate-cloudsql-cloud-google-com-v1-authproxyworkload",
            review(&json!({"spec": 7})),
            400,
            "not an AuthProxyWorkload",
        ),
        ("/convert", review(&pod("a")), 404, "no webhook"),
    ] {
        let answer = client.post(format!("{}{path}", ns.url)).body(body).send().await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        assert!(
            status == code && text.contains(cause),
            "expected {code} {cause}, got {status} {text}"
        );
    }
    assert_eq!(client.get(format!("{}/mutate-pods", ns.url)).send().await.unwrap().status(), 405);
    assert_eq!(ns.controller.probe("/readyz").await, Some(200));
    assert!(has_proxy(&ns.create(pod("after")).await));
}
