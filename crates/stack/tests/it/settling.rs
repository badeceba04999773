//! Quiet and bounded: a Stack runs when an input changes, and leaves nothing behind.

use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use reconcile_testkit::condition;
use serde_json::json;

use crate::rig::{AUTO, Rig, V1, count, is_ready, last};

#[tokio::test]
async fn a_succeeded_stack_is_ready_and_then_writes_nothing() {
    let mut rig = Rig::start().await;
    let stack = rig.deploy("one", json!({"writeOutputsToSecret": {"name": "outputs"}})).await;
    assert_eq!(rig.read("thing"), "one");
    assert_eq!(stack["status"]["outputs"], json!({"value": "one"}));
    assert_eq!(stack["status"]["projectInfo"], json!({"name": "app", "runtime": "yaml"}));
    assert_eq!(stack["status"]["conditions"].as_array().unwrap().len(), 1);
    assert_eq!(
        (&last(&stack)["state"], &last(&stack)["lastSuccessfulCommit"]),
        (&json!("succeeded"), &json!("1"))
    );
    let update = rig.update(&stack, "lastUpdate").await;
    assert_eq!(update["spec"]["message"], "Initial stack update");
    assert_eq!(condition(&update, "Failed")["reason"], "UpdateSucceeded");
    assert_eq!(rig.get(V1, "Program", "app").await["status"]["artifact"]["revision"], "1");

    for (name, seconds) in [("zero", 0), ("sixty", 60)] {
        rig.stack(name, json!({"stack": name, "resyncFrequencySeconds": seconds})).await;
        rig.wait_for(V1, "Stack", name, is_ready).await;
    }
    let mark = rig.settle().await;
    for name in ["dev", "zero", "sixty"] {
        // A timer that should not exist would now fire.
        rig.backdate(name).await;
        for (version, kind) in [(V1, "Stack"), (AUTO, "Workspace")] {
            rig.patch(version, kind, name, json!({"metadata": {"labels": {"team": "a"}}})).await;
        }
    }
    rig.assert_quiet_since(mark).await;
    rig.restart().await;
    rig.assert_quiet_since(mark).await;
    let agent = rig.folder("dev");
    assert!(rig.controller.stop().await.success());
    assert!(
        stack_agent::LocalAgent::attach(&agent).unwrap().is_none(),
        "idle agents end with the controller"
    );
    rig.restart().await;
    rig.assert_quiet_since(mark).await;
    assert_eq!(rig.updates().await.len(), 3);

    let metrics = rig.controller.metrics().await;
    assert_eq!(
        [metrics.sum("stacks_active", &[]), metrics.sum("stacks_failing", &[])],
        [Some(3.0), Some(0.0)]
    );
    rig.delete(V1, "Stack", "zero").await;
    rig.wait_until_gone(V1, "Stack", "zero").await;
    rig.request("again").await;
    assert_eq!(last(&rig.ready_after(2).await)["changedInputs"], json!(["request"]));
    assert_eq!(rig.controller.metrics().await.sum("stacks_reconciling", &[("name", "zero")]), None);
}

#[tokio::test]
async fn a_config_edit_costs_thirteen_writes() {
    let rig = Rig::start().await;
    let mut program = rig.thing("${size}");
    program["configuration"] = json!({"size": {"type": "String"}});
    rig.program(program).await;
    rig.stack("dev", json!({"config": {"size": "small"}})).await;
    rig.ready_after(1).await;
    rig.announces("Initialized", "set up").await;
    let mark = rig.settle().await;
    rig.stack("dev", json!({"config": {"size": "large"}})).await;
    assert_eq!(rig.ready_after(2).await["status"]["outputs"]["value"], "large");
    rig.settle().await;

    let writes = rig.cluster.audit().since(mark).await.by(&rig.user).mutating();
    assert_eq!(writes.resource("events").len(), 2, "{writes}");
    // On a slow machine, the Workspace's status and the log are also written on the way.
    let (statuses, logs) = (writes.resource("workspaces/status"), writes.resource("configmaps"));
    statuses.assert_at_most(2);
    let made = writes.matching(|write| write.code != Some(409));
    assert!(made.len() + 2 <= 13 + statuses.len() + logs.len(), "{writes}");
}

#[tokio::test]
async fn edits_that_race_with_every_write_of_a_run_cause_no_second_run() {
    let rig = Rig::start().await;
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({})).await;
    let edit = async {
        for round in 0.. {
            let labels = json!({"metadata": {"labels": {"round": round.to_string()}}});
            rig.patch(V1, "Stack", "dev", labels.clone()).await;
            for kind in ["Workspace", "Update"] {
                for object in rig.list(AUTO, kind).await {
                    let name = object["metadata"]["name"].as_str().unwrap();
                    rig.patch(AUTO, kind, name, labels.clone()).await;
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        _ = rig.ready_after(1) => {}
        () = edit => unreachable!(),
    }
    let mark = rig.settle().await;
    rig.assert_quiet_since(mark).await;
    assert_eq!((rig.updates().await.len(), rig.read("thing.calls")), (1, "create\n".into()));
}

#[tokio::test]
async fn fifty_timed_resyncs_stay_ready_and_leave_one_secret() {
    let rig = Rig::start().await;
    rig.program(json!({"outputs": {"value": "steady"}})).await;
    rig.stack("dev", json!({"continueResyncOnCommitMatch": true})).await;
    let first = rig.ready_after(1).await;
    let secrets = rig.output_secrets().await;
    let version = first["metadata"]["resourceVersion"].as_str().unwrap();
    let params = WatchParams::default().timeout(290);
    let api = rig.api(V1, "Stack").await;
    let mut versions = api.watch(&params, version).await.unwrap().boxed();

    for run in 2..=51 {
        rig.backdate("dev").await;
        loop {
            let event =
                tokio::time::timeout(reconcile_testkit::DEADLINE, versions.next()).await.unwrap();
            let Some(Ok(WatchEvent::Modified(stack))) = event else {
                if event.is_none() {
                    versions = api.watch(&params, "").await.unwrap().boxed();
                    if count(&rig.get(V1, "Stack", "dev").await) == run {
                        break;
                    }
                }
                continue;
            };
            let stack = json!(stack);
            assert!(is_ready(&stack), "{stack:#}");
            assert!(rig.updates().await.len() <= 10);
            if count(&stack) == run {
                break;
            }
        }
    }
    let stack = rig.ready_after(51).await;
    assert_eq!(
        rig.update(&stack, "lastUpdate").await["spec"]["message"],
        "Resync time elapsed: 1m0s"
    );
    assert_eq!(secrets.len(), 1);
    assert_eq!(rig.output_secrets().await, secrets, "the same Secret, at the same version");
    assert_eq!(rig.updates().await.len(), 10);
    assert!(stack["status"].to_string().len() < first["status"].to_string().len() + 50);
}

#[tokio::test]
async fn a_reclaimed_workspace_leaves_no_agent_and_comes_back_for_the_next_run() {
    let rig = Rig::start().await;
    let mut program = rig.thing("one");
    program["outputs"]["hidden"] = json!({"fn::secret": "kept"});
    rig.program(program).await;
    rig.stack("dev", json!({"workspaceReclaimPolicy": "Delete", "secrets": {"k": "v"}})).await;
    for run in 1..=2 {
        rig.ready_after(run).await;
        rig.wait_until_gone(AUTO, "Workspace", "dev").await;
        let gone = || {
            std::future::ready(if rig.folder("dev").exists() { Err("its folder") } else { Ok(()) })
        };
        reconcile_testkit::eventually("the agent to go", gone).await;
        if run == 1 {
            rig.request("again").await;
        }
    }
    assert_eq!(count(&rig.ready_after(2).await), 2, "a new workspace reads the old one's secrets");
    assert_eq!(rig.output_secrets().await.len(), 1);
}

#[tokio::test]
async fn a_standby_keeps_nothing_of_objects_that_have_come_and_gone() {
    let (cluster, pulumi) = (crate::rig::cluster().await, pulumi_testkit::Pulumi::install());
    let mut rig = Rig::with(cluster, pulumi, &["--leader-elect"]).await;
    rig.wait_until_exists("coordination.k8s.io/v1", "Lease", "operator.pulumi.com").await;
    rig.controller.kill();
    let held = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}});
    rig.patch("coordination.k8s.io/v1", "Lease", "operator.pulumi.com", held).await;
    rig.restart().await;
    let queued = async |keys: f64| {
        reconcile_testkit::eventually("the queues' depth", || async {
            let depth = rig.controller.metrics().await.sum("workqueue_depth", &[]);
            if depth == Some(keys) { Ok(()) } else { Err(format!("{depth:?}")) }
        })
        .await;
    };
    rig.program(rig.thing("one")).await;
    rig.stack("dev", json!({})).await;
    queued(2.0).await;
    rig.delete(V1, "Stack", "dev").await;
    rig.delete(V1, "Program", "app").await;
    queued(0.0).await;
}

#[tokio::test]
async fn a_shard_runs_only_its_own_stacks_and_their_workspaces_follow_them() {
    let flags = ["--watch-label-selector=shard=blue"];
    let rig =
        Rig::with(crate::rig::cluster().await, pulumi_testkit::Pulumi::install(), &flags).await;
    rig.program(rig.thing("one")).await;
    let mark = rig.settle().await;
    rig.stack("dev", json!({})).await;
    rig.assert_quiet_since(mark).await;
    let label = async |shard: &str| {
        rig.patch(V1, "Stack", "dev", json!({"metadata": {"labels": {"shard": shard}}})).await;
    };
    label("blue").await;
    rig.ready_after(1).await;

    let mark = rig.settle().await;
    label("green").await;
    rig.assert_quiet_since(mark).await;
    rig.patch(AUTO, "Workspace", "dev", json!({"spec": {"pulumiLogLevel": 1}})).await;
    rig.assert_quiet_since(mark).await;
}
