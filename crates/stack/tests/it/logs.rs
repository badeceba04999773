//! A run's log, and `fixpoint stack logs`.

use pulumi_testkit::{Pulumi, languages};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::{
    command::Approver,
    rig::{AUTO, Rig, V1, assert_mentions, cluster, last},
};

/// Prints a secret that only the state knows, and later, on a signal, far too much.
const TALKATIVE: &str = r#"
import os, pulumi

made = pulumi.Output.secret(os.urandom(4).hex() + "-canary")
first = pulumi.CustomResource("fixture:index:Thing", "first", {"value": made})

def talk(values):
    pulumi.log.info(f"the password is {values[1]}\x1b[2J")
    return "told"

def flood(_):
    for block in range(20):
        pulumi.log.info("\n".join(f"line {block * 1000 + n} " + "x" * 40 for n in range(1000)))

told = pulumi.Output.all(first.id, made).apply(talk)
path = pulumi.Config().require("path")
second = pulumi.CustomResource("fixture:index:Thing", "second", {"path": path, "value": told})
pulumi.export("done", second.id.apply(flood))
"#;

#[tokio::test]
async fn a_log_is_followed_while_it_runs_and_is_bounded_and_redacted() {
    let pulumi = Pulumi::install_with_language(languages::PYTHON);
    let sdk = pulumi.path_of(languages::PYTHON_SDK);
    let rig = Rig::with(cluster().await, pulumi, &[]).await;
    let approver = Approver::of(&rig).await;
    std::fs::create_dir(rig.path("app")).unwrap();
    rig.write("app/Pulumi.yaml", "name: app\nruntime: {name: python, options: {virtualenv: venv}}");
    rig.write("app/requirements.txt", "pulumi\n");
    rig.write("app/__main__.py", TALKATIVE);
    rig.write("thing.hold-create", "");
    let spec = json!({
        "stack": "dev", "config": {"path": rig.path("thing")},
        "envRefs": {"PYTHONPATH": {"type": "Literal", "literal": {"value": sdk}}},
        "workspaceTemplate": {"spec": {"local": {"dir": rig.path("app")}}},
    });
    rig.apply(
        json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": "dev"}, "spec": spec}),
    )
    .await;

    let mut following = approver.spawn("logs dev --follow");
    let (mut output, mut followed) =
        (BufReader::new(following.stdout.take().unwrap()), String::new());
    let read = async {
        while !followed.contains("the password is") {
            assert_ne!(output.read_line(&mut followed).await.unwrap(), 0, "{followed}");
        }
        rig.remove("thing.hold-create");
        output.read_to_string(&mut followed).await.unwrap();
    };
    tokio::time::timeout(4 * reconcile_testkit::DEADLINE, read).await.unwrap();
    assert!(following.wait().await.unwrap().success());

    rig.ready_after(1).await;
    let whole = approver.run("logs dev", 0).await.out;
    assert!(whole.len() < 260 << 10, "{}", whole.len());
    for log in [followed, whole] {
        for part in ["the password is [secret]\\u{1b}[2J", " lines are left out]", "Duration: "] {
            assert!(log.contains(part), "no {part:?} in {}", &log[..log.floor_char_boundary(3000)]);
        }
        assert!(log.matches("Updating (dev)").count() == 1 && !log.contains("-canary"));
    }
}

#[tokio::test]
async fn a_log_outlives_its_pod_and_goes_with_its_update() {
    let mut rig = Rig::start().await;
    let approver = Approver::of(&rig).await;
    rig.write("thing.hold-create", "");
    rig.program(rig.thing("one")).await;
    let spec = json!({"retryLimit": 0, "historyLimit": 1, "clearPendingCreates": true});
    rig.stack("dev", spec).await;
    let running = rig.until(|stack| stack["status"]["currentUpdate"].is_object()).await;
    let lost = running["status"]["currentUpdate"]["name"].as_str().unwrap();
    let stored = format!("{lost}-log");
    rig.wait_for_calls("create\n").await;
    rig.wait_for("v1", "ConfigMap", &stored, |it| {
        it["data"].to_string().contains("thing creating")
    })
    .await;
    rig.lose_workspace().await;
    rig.says("dev", "Stalled", "UpdateFailed", "its workspace was lost").await;
    let said = approver.run("logs dev", 0).await;
    assert!(said.out.contains("thing creating") && said.err.contains("was lost"), "{said:?}");

    // Someone takes the next log over.
    rig.request("again").await;
    let running = rig.until(|stack| stack["status"]["currentUpdate"].is_object()).await;
    let name = format!("{}-log", running["status"]["currentUpdate"]["name"].as_str().unwrap());
    rig.wait_for("v1", "ConfigMap", &name, |it| it["data"].to_string().contains("thing creating"))
        .await;
    rig.wait_for_calls("create\ncreate\n").await;
    let theirs = json!({"metadata": {"ownerReferences": null}, "data": {"head": "theirs"}});
    let theirs = rig.patch("v1", "ConfigMap", &name, theirs).await;
    rig.remove("thing.hold-create");
    let stack = rig.ready_after(2).await;
    assert_eq!(rig.get("v1", "ConfigMap", &name).await, theirs);
    let update = rig.get(AUTO, "Update", last(&stack)["name"].as_str().unwrap()).await;
    assert_mentions(&update["status"]["warnings"], "the log could not be stored");
    assert!(approver.run("logs dev", 1).await.err.contains("belongs to something else"));

    rig.wait_until_gone("v1", "ConfigMap", &stored).await;
    assert!(approver.run(&format!("logs dev --update {lost}"), 1).await.err.contains("no Update"));
}

#[tokio::test]
async fn the_log_of_an_earlier_success_does_not_hide_a_stall() {
    let rig = Rig::start().await;
    let approver = Approver::of(&rig).await;
    rig.deploy("one", json!({})).await;
    assert_eq!(approver.run("logs dev", 0).await.err, "");
    rig.delete(V1, "Program", "app").await;
    rig.says("dev", "Stalled", "SourceUnavailable", "").await;
    let said = approver.run("logs dev --follow --deny-warnings", 1).await;
    assert!(said.out.contains("Updating (dev)") && said.err.contains("no Program"), "{said:?}");
}
