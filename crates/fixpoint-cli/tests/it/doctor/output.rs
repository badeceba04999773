//! What it prints, and what it must never print.

use std::{path::Path, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use tempfile::TempDir;

use super::{WIDGETS, Watching, doctor, fight, kubectl, leave_stuck, object, stage};
use crate::support::{FIXPOINT, run};

const CANARY: &str = "canary-7f3a9c";

#[tokio::test]
async fn no_secret_data_is_printed_in_any_form() {
    let (cluster, ns) = stage().await;
    let start = async |format| {
        let arguments = format!("-n {} --stuck-after 0 -o {format}", ns.name());
        Watching::start(cluster.kubeconfig(), &arguments).await
    };
    let runs = [start("table").await, start("json").await];
    let secret = |name: &str, value: String| {
        let mut secret =
            object("Secret", name, json!({"data": {"password": STANDARD.encode(&value)}}));
        let manifest =
            object("Secret", name, json!({"stringData": {"password": value}})).to_string();
        secret["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": manifest});
        secret
    };
    let mut large = secret("large", CANARY.repeat(60_000));
    large["metadata"]["annotations"].take();
    ns.create(large).await;
    leave_stuck(&ns, secret("stuck", CANARY.into())).await;
    for _ in 0..4 {
        ns.create(secret("reborn", CANARY.into())).await;
        ns.delete("v1", "Secret", "reborn").await;
    }
    fight(&ns, |side| secret("fought", format!("{CANARY}{side}"))).await;
    fight(&ns, |side| {
        let value = format!("{CANARY}{side}");
        let spec =
            json!({"env": [{"name": "KEY", "value": value}], "manifest": secret("inner", value)});
        object("Widget", "copy", json!({"spec": spec}))
    })
    .await;

    for watching in runs {
        watching.notices("fought").await;
        watching.notices("copy").await;
        let outcome = watching.stop().await.exits(1);
        let printed = outcome.out + &outcome.err;
        for named in
            ["large", "stuck", "reborn", "data.password", "last-applied", "env[name=KEY].value"]
        {
            assert!(printed.contains(named), "no {named} in {printed}");
        }
        for form in [&CANARY[..6], &STANDARD.encode(&CANARY[..6])] {
            assert!(!printed.contains(form), "{printed}");
        }
    }
}

#[tokio::test]
async fn text_from_the_cluster_cannot_steer_a_terminal() {
    const TEXT: &str = "a\x1b[2J\u{9b}\u{202e}\x07\r\n::error::b";
    let (cluster, ns) = stage().await;
    let start = async |format| {
        let arguments = format!("-n {} --stuck-after 0 -o {format}", ns.name());
        Watching::start(cluster.kubeconfig(), &arguments).await
    };
    let runs = [start("table").await, start("json").await];
    leave_stuck(&ns, object("Widget", "stuck", json!({}))).await;
    let status = json!({"conditions": [{"type": TEXT, "status": TEXT, "reason": TEXT}]});
    ns.patch_status(WIDGETS, "Widget", "stuck", status).await;
    // An apply is read as YAML, which refuses some of these.
    ns.create(object("Widget", "fought", json!({"spec": {"a": 1}}))).await;
    for side in ["left", "right"].repeat(3) {
        let containers = json!([{"name": TEXT, "image": format!("{TEXT}{side}")}]);
        let patch = json!({"spec": {TEXT: side, "containers": containers}});
        ns.as_manager(side).patch(WIDGETS, "Widget", "fought", patch).await;
    }

    for watching in runs {
        watching.notices("fought").await;
        let outcome = watching.stop().await.exits(1);
        let printed = outcome.out + &outcome.err;
        assert!(printed.contains("left, right fight over"), "{printed}");
        assert!(printed.matches("[2J").count() >= 6, "{printed}");
        assert!(printed.chars().all(|c| matches!(c, ' '..='~' | '\n')), "{printed:?}");
        assert!(!printed.contains("\n::error"), "{printed}");
    }
}

#[tokio::test]
async fn kubectl_runs_it_as_a_plugin_and_gets_the_table_and_the_exit_code() {
    let (cluster, ns) = stage().await;
    let data = json!({"data": {"index.html": "x".repeat(900 << 10)}});
    ns.create(object("ConfigMap", "site", data)).await;
    let home = TempDir::new().unwrap();
    let mut command = kubectl(&cluster, home.path());
    command.env("PATH", Path::new(env!("CARGO_BIN_EXE_kubectl-fixpoint")).parent().unwrap());
    let outcome =
        run(command.args(["fixpoint", "doctor", "--for", "0", "-n", ns.name()]), "").exits(1);

    let name = ns.name();
    let expected = format!(
        r#"#  FINDING    OBJECT          EVIDENCE
1  oversized  ConfigMap/site  at 87% of its size limit

1. oversized: ConfigMap {name}/site
   - 900 KiB, where the limit on its data is 1024 KiB
   - data["index.html"] is 99% of the object
   What to do: At the limit, every write that adds to it fails. If the field records history, have
   its controller cap it; if it is content, split it or keep it elsewhere.

1 finding in namespace {name}: 3 objects of "#
    );
    assert!(outcome.out.starts_with(&expected), "{}", outcome.out);
}

#[tokio::test]
async fn only_a_terminal_gets_the_progress_bar() {
    let (cluster, ns) = stage().await;
    let arguments = format!("-n {} --for 1s", ns.name());
    assert_eq!(doctor(cluster.kubeconfig(), &arguments).exits(0).err, "");

    let has_script = Command::new("script").arg("--version").output().is_ok();
    assert!(has_script, "this needs util-linux's `script`: apt-get install bsdutils");
    let mut command = Command::new("script");
    command.args(["-qec", &format!(r#""$FIXPOINT" doctor {arguments}"#), "/dev/null"]);
    command.envs([("FIXPOINT", FIXPOINT), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    let shown = run(command.env("KUBECONFIG", cluster.kubeconfig()), "").exits(0).out;
    for state in
        ["watching    [--------------------] 1s left", "watching    [####################]"]
    {
        assert!(shown.contains(state), "{shown:?}");
    }
    assert!(shown.contains("\r\x1b[?7l\x1b[K\x1b[?7hNo findings"), "the bar stays: {shown:?}");
}
