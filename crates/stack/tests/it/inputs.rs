//! Config, credentials, and specs that cannot be honoured.

use serde_json::{Value, json};

use crate::rig::{AUTO, Rig, V1, assert_mentions, count, last, secret_ref};

async fn config_map(rig: &Rig, data: Value) {
    rig.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data})).await;
}

#[tokio::test]
async fn a_changed_referenced_value_causes_one_run_in_the_same_agent() {
    let rig = Rig::start().await;
    let mut program = rig.thing("${plain} ${size} ${password}");
    let text = json!({"type": "String"});
    program["configuration"] =
        json!({"plain": text, "size": text, "password": text, "zones": {"type": "List<String>"}});
    program["outputs"]["zones"] = "${zones}".into();
    rig.program(program).await;
    let spec = json!({
        "config": {"plain": "--flag"},
        "configRef": {"size": {"name": "settings", "key": "size"}, "zones": {"name": "settings", "key": "zones", "json": true}},
        "secretsRef": {"password": secret_ref("login", "password")},
    });
    rig.stack("dev", spec).await;
    rig.says(
        "dev",
        "Stalled",
        "ReferenceUnavailable",
        r#"configRef.size: ConfigMap "settings" does not exist"#,
    )
    .await;
    config_map(&rig, json!({"size": "small", "zones": "[a"})).await;
    rig.says("dev", "Stalled", "ReferenceUnavailable", "configRef.zones: the value is not JSON")
        .await;
    config_map(&rig, json!({"size": "small", "zones": "[\"a\"]\r\n"})).await;
    rig.secret("login", json!({"password": "first-password"})).await;
    let stack = rig.ready_after(1).await;
    assert_eq!(rig.read("thing"), "--flag small first-password");
    assert_eq!(stack["status"]["outputs"], json!({"value": "[secret]", "zones": ["a"]}));
    let agent = rig.agent().pid();

    config_map(&rig, json!({"size": "large", "zones": "[\"a\"]"})).await;
    assert_eq!(last(&rig.ready_after(2).await)["changedInputs"], json!(["configRef.size"]));
    rig.secret("login", json!({"password": "second-password"})).await;
    assert_eq!(last(&rig.ready_after(3).await)["changedInputs"], json!(["secretsRef.password"]));
    assert_eq!(rig.read("thing"), "--flag large second-password");

    let mark = rig.settle().await;
    rig.secret("login", json!({"password": "second-password", "other": "key"})).await;
    rig.assert_quiet_since(mark).await;
    assert_eq!((rig.updates().await.len(), rig.agent().pid()), (3, agent));
}

#[tokio::test]
async fn a_rotated_credential_reaches_the_next_run_without_causing_one() {
    let rig = Rig::start().await;
    // A backend's URL is a credential whose use shows.
    let backend = |name: &str| {
        std::fs::create_dir(rig.path(name)).unwrap();
        json!({"PULUMI_BACKEND_URL": format!("file://{}", rig.path(name).display())})
    };
    rig.secret("backend", backend("first")).await;
    rig.deploy("one", json!({"envSecrets": ["backend"]})).await;
    assert!(rig.path("first/.pulumi/stacks/app/dev.json").exists());

    let mark = rig.settle().await;
    rig.secret("backend", backend("second")).await;
    rig.assert_quiet_since(mark).await;
    rig.request("again").await;
    assert_eq!(count(&rig.ready_after(2).await), 2);
    assert!(rig.path("second/.pulumi/stacks/app/dev.json").exists());
}

#[tokio::test]
async fn secrets_stay_in_secrets() {
    const CANARY: &str = "canary-5f0c1d";
    let rig = Rig::start().await;
    rig.secret("login", json!({"password": CANARY, "token": format!("token-{CANARY}")})).await;
    let mut program = rig.thing("${password}");
    program["configuration"] = json!({"password": {"type": "String"}});
    rig.program(program).await;
    rig.write("thing.fail-create", &format!("login {CANARY} and token-{CANARY} were refused"));
    let spec = json!({
        "secretsRef": {"password": secret_ref("login", "password")},
        "envRefs": {"TOKEN": secret_ref("login", "token")},
        "retryMaxBackoffDurationSeconds": 3600,
    });
    rig.stack("dev", spec).await;
    let failed = rig.says("dev", "Reconciling", "RetryingAfterFailure", "were refused").await;
    rig.remove("thing.fail-create");
    rig.request("again").await;
    rig.until(|stack| last(stack)["state"] == "succeeded").await;
    assert_eq!(rig.read("thing"), CANARY);

    let mut visible = format!("{failed}{}{}", rig.controller.log(), rig.controller.metrics().await);
    visible.push_str(&std::fs::read_to_string(rig.folder("dev").join("agent.log")).unwrap());
    for (version, kind) in [(V1, "Stack"), (AUTO, "Workspace"), (AUTO, "Update"), ("v1", "Event")] {
        let objects = rig.list(version, kind).await;
        assert!(!objects.is_empty(), "no {kind}");
        visible.push_str(&json!(objects).to_string());
    }
    assert!(!visible.contains(CANARY), "{visible}");
}

#[tokio::test]
async fn a_spec_that_cannot_be_honoured_says_why_and_runs_nothing() {
    let rig = Rig::start().await;
    rig.program(rig.thing("one")).await;
    let elsewhere =
        json!({"type": "Secret", "secret": {"name": "s", "key": "k", "namespace": "kube-system"}});
    let cases = [
        (
            json!({"envRefs": {"X": {"type": "Env", "env": {"name": "HOME"}}}}),
            "SpecInvalid",
            "only Literal and Secret",
        ),
        (json!({"secretsRef": {"k": elsewhere}}), "SpecInvalid", "another namespace"),
        (
            json!({"secretsRef": {"k": secret_ref("../../x", "k")}}),
            "ReferenceUnavailable",
            "cannot be the name of a Secret",
        ),
        (
            json!({"envSecrets": ["under_score"]}),
            "ReferenceUnavailable",
            "cannot be the name of a Secret",
        ),
        (
            json!({"envSecrets": ["absent"]}),
            "ReferenceUnavailable",
            r#"Secret "absent" does not exist"#,
        ),
        (json!({"config": "text"}), "SpecInvalid", "config must be a map"),
        (
            json!({"projectRepo": "https://127.0.0.1:1/x"}),
            "SpecInvalid",
            "exactly one of branch and commit",
        ),
        (json!({"workspaceTemplate": {"spec": {"imagee": "x"}}}), "SpecInvalid", "imagee"),
        (
            json!({"serviceAccountName": "deployer", "workspaceTemplate": {"spec": {"image": "x"}}}),
            "SpecInvalid",
            "serviceAccountName, image cannot be honoured with --workspace-mode=local",
        ),
        (json!({"useLocalStackOnly": true}), "WorkspaceFailed", "InitializationFailed"),
    ];
    for (index, (spec, reason, words)) in cases.into_iter().enumerate() {
        let name = format!("case-{index}");
        rig.stack(&name, spec).await;
        rig.says(&name, "Stalled", reason, words).await;
    }
    assert!(rig.updates().await.is_empty());
    assert!(
        !rig.path("backend/.pulumi/stacks/app/case-8.json").exists(),
        "useLocalStackOnly creates no stack"
    );

    let long = json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": "n".repeat(43)}, "spec": {"stack": "s"}});
    assert_mentions(
        &rig.try_create(long).await.unwrap_err().to_string().into(),
        "at most 42 characters",
    );
}

#[tokio::test]
async fn what_is_too_deep_to_read_whole_is_not_run_in_part() {
    let rig = Rig::start().await;
    let deep = (0..130).fold(json!("core"), |inner, _| json!([inner]));
    // The testkit's own client could not read the answers.
    let (client, namespace) = (rig.cluster.client(), rig.name().to_owned());
    let send = async |plural: &str, name: &str, patch: Value| {
        let path = format!("/apis/{V1}/namespaces/{namespace}/{plural}/{name}");
        let request =
            http::Request::patch(path).header("content-type", "application/merge-patch+json");
        let request = request.body(patch.to_string().into_bytes()).unwrap();
        client.request_text(request).await.unwrap();
    };
    rig.deploy("one", json!({})).await;
    send("programs", "app", json!({"program": {"outputs": {"deep": deep}}})).await;
    let stack =
        rig.says("dev", "Stalled", "SpecInvalid", "app is nested more than 127 levels").await;
    assert_eq!(count(&stack), 1);

    send("stacks", "dev", json!({"spec": {"config": {"deep": deep}}})).await;
    rig.controller.wait_for_log("dev is nested more than 127 levels").await;
    assert_eq!(rig.updates().await.len(), 1);
}

#[tokio::test]
async fn a_stack_name_that_looks_like_a_flag_is_a_name() {
    let rig = Rig::start().await;
    rig.deploy("one", json!({"stack": "--help"})).await;
    assert!(rig.path("backend/.pulumi/stacks/app/--help.json").exists());
}
