//! Who owns a run, and what happens when anyone dies.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use reconcile_testkit::eventually;
use serde_json::json;
use stack_agent::protocol::{DeadRun, MAX_RUNS, Operation, Phase, Reason, Source};
use stack_agent::{ClientError, LocalAgent};

use crate::rig::{Rig, UP, assert_contains, fetch, from_source, script};

#[tokio::test]
async fn a_run_outlives_its_caller_and_runs_once() {
    let mut rig = Rig::start().await;
    let up = rig.thing(UP, json!({}));
    rig.start_held("first", &up, "create").await;

    let found = LocalAgent::attach(&rig.path("agent")).unwrap().unwrap();
    let again = found.client().start("first", &up).await.unwrap();
    assert_eq!((again.phase, again.outcome), (Phase::Running, None));
    let info = found.client().info().await.unwrap();
    assert_eq!(info.active_run.as_deref(), Some("first"));
    let second = found.client().start("second", &up).await;
    assert!(matches!(second, Err(ClientError::Busy(id)) if id == "first"));
    assert_eq!(found.client().get("second").await.unwrap(), None);

    rig.remove("thing.hold-create");
    let outcome = rig.outcome("first").await;
    assert_eq!(outcome.failure, None);

    rig.agent.kill().await.unwrap();
    rig.relaunch("agent").await;
    assert_eq!(rig.client().info().await.unwrap().instance, info.instance);
    assert_eq!(rig.client().start("first", &up).await.unwrap().outcome, Some(outcome));
    assert_eq!(rig.read("thing.calls"), "create\n");
}

#[tokio::test]
async fn a_lost_pod_leaves_a_lock_that_is_released_only_if_provably_ours() {
    let mut rig = Rig::start().await;
    let mut up = rig.thing(UP, json!({}));
    let started = Timestamp::now();
    rig.start_held("lost", &up, "create").await;
    let old = rig.client().info().await.unwrap();
    let dead = DeadRun { host: old.host.clone(), started, ended: Timestamp::now() };
    let doomed = rig.agent.clone();

    rig.relaunch("another").await;
    assert_ne!(rig.client().info().await.unwrap().instance, old.instance);
    assert_eq!(rig.client().get("lost").await.unwrap(), None);
    up.recovery.dead_runs = vec![dead.clone()];
    rig.fail(&up, Reason::UpdateConflict).await;

    let cli = rig.locks()[0]["pid"].clone();
    doomed.kill().await.unwrap();
    wait_until_dead(&cli.to_string()).await;
    rig.remove("thing.hold-create");
    up.recovery.dead_runs.clear();
    rig.fail(&up, Reason::UpdateConflict).await;

    up.recovery.dead_runs = vec![dead];
    let foreign = rig.locks_dir().join("foreign.json");
    let lock = json!({"pid": cli, "username": "ada", "hostname": "laptop", "timestamp": started});
    fs::write(&foreign, lock.to_string()).unwrap();
    assert_contains(&rig.fail(&up, Reason::UpdateConflict).await.message, "ada@laptop");
    assert_eq!(rig.locks().len(), 2);

    fs::remove_file(foreign).unwrap();
    up.options.refresh = true;
    let outcome = rig.run(&up).await;
    assert_eq!(outcome.failure.unwrap().reason, Reason::PendingCreates);
    assert!(outcome.released_lock && rig.locks().is_empty() && !rig.path("thing").exists());
    assert_eq!(outcome.pending_creates, ["urn:pulumi:dev::demo::fixture:index:Thing::thing"]);

    // The state alone says so, as it must to a Stack that was made again.
    up.recovery.dead_runs.clear();
    rig.fail(&up, Reason::PendingCreates).await;

    up.recovery.clear_pending_creates = true;
    assert_eq!(rig.succeed(&up).await.pending_creates, [""; 0]);
    assert!(rig.path("thing").exists());
}

#[tokio::test]
async fn a_restarted_agent_fails_the_run_that_it_lost_and_releases_its_lock() {
    let mut rig = Rig::start().await;
    let mut up = rig.thing(UP, json!({}));
    up.recovery.clear_pending_creates = true;
    rig.start_held("lost", &up, "create").await;
    let cli = rig.locks()[0]["pid"].to_string();
    rig.agent.kill().await.unwrap();
    wait_until_dead(&cli).await;
    rig.remove("thing.hold-create");
    rig.relaunch("agent").await;
    assert_eq!(rig.outcome("lost").await.failure.unwrap().reason, Reason::Interrupted);
    assert!(rig.succeed(&up).await.released_lock);

    // As after a loss of power.
    rig.agent.kill().await.unwrap();
    rig.write("agent/.agent/runs.v1/torn.json", "");
    rig.relaunch("agent").await;
    assert_eq!(rig.outcome("torn").await.failure.unwrap().reason, Reason::Interrupted);
}

#[tokio::test]
async fn canceling_and_stopping_interrupt_the_cli_which_unlocks() {
    let mut rig = Rig::start().await;
    rig.succeed(&rig.thing(UP, json!({}))).await;
    let mut up = rig.thing(UP, json!({}));
    up.options.refresh = true;
    rig.start_held("stopped", &up, "read").await;
    rig.agent.stop().await.unwrap();
    assert_eq!(rig.locks().len(), 0);
    rig.relaunch("agent").await;
    assert_contains(&rig.outcome("stopped").await.failure.unwrap().message, "was stopped");

    rig.start_held("canceled", &up, "read").await;
    rig.client().cancel("stopped").await.unwrap();
    assert_eq!(rig.client().get("canceled").await.unwrap().unwrap().outcome, None);
    rig.client().cancel("canceled").await.unwrap();
    assert_eq!(rig.outcome("canceled").await.failure.unwrap().reason, Reason::Canceled);
    assert_eq!(rig.locks().len(), 0);
}

#[tokio::test]
async fn a_canceled_create_that_does_not_finish_stays_in_the_state() {
    let mut rig = Rig::start().await;
    let up = rig.thing(UP, json!({}));
    rig.start_held("canceled", &up, "create").await;
    rig.client().cancel("canceled").await.unwrap();
    let outcome = rig.outcome("canceled").await;
    assert_eq!(outcome.failure.unwrap().reason, Reason::Canceled);
    assert_eq!(outcome.pending_creates, ["urn:pulumi:dev::demo::fixture:index:Thing::thing"]);

    // Another pod has none of this one's records, so it could not release the lock.
    rig.relaunch("another").await;
    rig.fail(&up, Reason::PendingCreates).await;
    assert_eq!(rig.read("thing.calls"), "create\n");
}

/// The real CLI cannot be made to ignore an interrupt at a known moment, so a script stands in.
#[tokio::test]
async fn a_timeout_kills_a_cli_that_lingers_and_orphans_are_reaped() {
    let rig = Rig::start().await;
    let stubborn = r#"#!/bin/sh
        trap '' INT
        (sleep 0.1 & echo $! > "$0.orphan")
        setsid sleep 600 & echo $! > "$0.plugin"
        wait"#;
    script(&rig.path("bin/pulumi"), stubborn);
    let mut up = rig.thing(UP, json!({}));
    up.timeout_seconds = Some(5);
    assert_contains(&rig.fail(&up, Reason::TimedOut).await.message, "timeout of 5s");
    for child in ["orphan", "plugin"] {
        // A zombie would keep its entry.
        let entry = format!("/proc/{}", rig.read(&format!("bin/pulumi.{child}")).trim());
        eventually("the child to be reaped", || async {
            if Path::new(&entry).exists() { Err(&entry) } else { Ok(()) }
        })
        .await;
    }
}

/// A log of this size would take the real CLI minutes, so a script writes it.
#[tokio::test]
async fn a_huge_event_log_and_huge_output_leave_memory_bounded() {
    const MEGABYTES: u64 = 48;
    let rig = Rig::start().await;
    let verbose = format!(
        r#"#!/bin/sh
        [ $3 = version ] && echo v3.277.0
        [ $3$4 = stackexport ] && echo {{}}
        [ $3 = up ] || exit 0
        echo $PPID > "$0.server"
        for word; do case $word in --event-log=*) log=${{word#*=}};; esac; done
        flood() {{ head -c {MEGABYTES}M /dev/zero | tr '\0' x; }}
        flood; flood >&2
        {{ printf '{{"diagnosticEvent":{{"message":"quota '; flood
          echo '","urn":"u","severity":"error"}}}}'; }} > "$log"
        exit 1"#
    );
    script(&rig.path("bin/pulumi"), &verbose);
    let failure = rig.fail(&rig.thing(UP, json!({})), Reason::UpdateFailed).await;
    assert!(failure.message.starts_with("quota xxx"), "{failure}");
    let status = format!("/proc/{}/status", rig.read("bin/pulumi.server").trim());
    let status = fs::read_to_string(status).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < MEGABYTES << 10, "{peak} kB");
}

#[tokio::test]
async fn old_runs_are_forgotten_and_removing_its_folder_ends_the_agent() {
    let rig = Rig::start().await;
    let request = fetch(Source::Local(rig.path("gone")));
    for index in 0..=MAX_RUNS {
        rig.client().start(&index.to_string(), &request).await.unwrap();
        rig.outcome(&index.to_string()).await;
    }
    assert_eq!(rig.client().get("0").await.unwrap(), None);
    assert_eq!(fs::read_dir(rig.path("agent/.agent/runs.v1")).unwrap().count(), MAX_RUNS);
    let escape = rig
        .client()
        .start("../x", &from_source(Operation::Prepare, Source::Local("/".into())))
        .await;
    assert!(matches!(escape, Err(ClientError::Protocol(_))));

    fs::remove_dir_all(rig.path("agent")).unwrap();
    wait_until_dead(&rig.agent.pid().to_string()).await;
}

async fn wait_until_dead(pid: &str) {
    eventually("the process to die", || async {
        match fs::read_to_string(format!("/proc/{pid}/stat")) {
            Ok(stat) if !stat.contains(") Z ") => Err(stat),
            _ => Ok(()),
        }
    })
    .await;
}

#[tokio::test]
async fn a_stack_that_was_emptied_by_a_destroy_does_not_count_as_lost() {
    let rig = Rig::start().await;
    rig.succeed(&rig.thing(UP, json!({}))).await;
    let mut destroy = rig.thing(Operation::Destroy { remove: false }, json!({}));
    destroy.recovery.deployed = true;
    assert_eq!(rig.succeed(&destroy).await.counts["delete"], 2);
    assert_eq!(rig.succeed(&destroy).await.counts.get("delete"), None);
}
