//! What it asks of the cluster, and what it does when it is refused.

use std::fs;

use reconcile_testkit::Port;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{doctor, leave_stuck, object, stage};

#[tokio::test]
async fn it_only_reads_and_stays_in_its_namespace() {
    let (cluster, ns) = stage().await;
    let (user, audit) = (cluster.admin_user("doctor").await, cluster.audit());
    // More than one page.
    let secrets =
        (0..260).map(|index| ns.create(object("Secret", &format!("s{index}"), json!({}))));
    futures::future::join_all(secrets).await;
    let mark = audit.mark();
    let outcome = doctor(user.kubeconfig(), &format!("-n {} --for 1s -o json", ns.name())).exits(0);

    let requests = audit.since(mark).await.by(&user);
    requests.matching(|r| !matches!(&*r.verb, "get" | "list" | "watch")).assert_at_most(0);
    requests.matching(|r| !r.resource.is_empty() && r.namespace != ns.name()).assert_at_most(0);
    requests.matching(|r| !r.user_agent.starts_with("fixpoint/")).assert_at_most(0);
    let mut diagnosis = outcome.diagnosis();
    let kinds = diagnosis["kinds"].take();
    assert_eq!(kinds, requests.verb("watch").len());
    assert_eq!(requests.resource("secrets").verb("list").len(), 2);
    assert!(diagnosis["watchedSeconds"].take().as_u64().unwrap() >= 1);
    assert_eq!(
        diagnosis,
        json!({
            "apiVersion": "doctor.fixpoint.dev/v1", "kind": "Diagnosis", "namespace": ns.name(),
            "watchedSeconds": null, "interrupted": false, "kinds": null, "objects": 262,
            "changes": 0, "changesPassedOver": 0, "findings": [], "findingsOmitted": 0, "gaps": [],
        })
    );
    assert_eq!(outcome.err, "");
}

#[tokio::test]
async fn it_names_the_kinds_that_it_may_not_read_and_goes_on() {
    let (cluster, ns) = stage().await;
    let user = cluster.user("viewer").await;
    let arguments = format!("-n {} --for 1s -o json", ns.name());
    doctor(user.kubeconfig(), &arguments).exits(2).says("no kind could be read");

    let rule = |resource, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    ns.grant(&user, json!([rule("configmaps", &["list", "watch"]), rule("pods", &["list"])])).await;
    leave_stuck(&ns, object("ConfigMap", "stuck", json!({}))).await;
    let outcome = doctor(user.kubeconfig(), &format!("{arguments} --stuck-after 0")).exits(1);
    assert_eq!(outcome.findings(), ["stuck-deleting stuck"]);
    outcome.says("could not watch Pod: forbidden").says("could not list").says("Deployment.apps");
    let gaps = outcome.diagnosis()["gaps"].as_array().unwrap().clone();
    assert!(gaps.contains(&json!({"name": "Secret", "step": "list", "reason": "forbidden"})));
    assert!(gaps.iter().all(|gap| gap["name"] != "ConfigMap"));

    doctor(user.kubeconfig(), &arguments).exits(0);
    doctor(user.kubeconfig(), &format!("{arguments} --deny-warnings")).exits(1);
}

#[tokio::test]
async fn the_namespace_is_the_contexts_and_what_cannot_run_exits_with_2() {
    let (cluster, ns) = stage().await;
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let mut config: Value =
        serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    config["contexts"][0]["context"]["namespace"] = ns.name().into();
    let good = write("good", config.to_string());
    assert_eq!(doctor(&good, "--for 0 -o json").exits(0).diagnosis()["namespace"], ns.name());

    for (arguments, message) in [
        ("--for 30", "expected a duration"),
        ("--for=-1s", "expected a duration"),
        ("-n a/b", "lower-case letters"),
        ("-n a -A", "cannot be used with"),
        ("-n no-such-place", "there is no namespace no-such-place"),
        ("--context absent", "absent"),
    ] {
        assert_eq!(doctor(&good, arguments).exits(2).says(message).out, "");
    }

    let closed = Port::reserve();
    config["clusters"][0]["cluster"]["server"] = format!("https://{}", closed.address()).into();
    doctor(&write("closed", config.to_string()), "").exits(2).says("cannot examine the cluster at");
    let broken = write("broken", "users:\n- user: {token: canary, ]\n".into());
    assert!(!doctor(&broken, "").exits(2).says("cannot use the kubeconfig").err.contains("canary"));
}
