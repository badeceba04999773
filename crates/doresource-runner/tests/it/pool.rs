//! Warm plugins: who shares one, and what ends one.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use doresource_runner::protocol::{Code, Reply, Request};
use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{CANARY, World, create, credentials, ended, is_running, schema};

fn as_account(account: &str, name: &str) -> Request {
    let credentials = credentials(&[("FIXTURE_ACCOUNT", account)]);
    Request { credentials, name: name.into(), ..create("Item", json!({"name": name})) }
}

#[tokio::test]
async fn one_process_serves_each_set_of_credentials() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let requests: Vec<_> =
        (0..40).map(|n| as_account(["red", "blue"][n % 2], &format!("n{n}"))).collect();
    join_all(requests.iter().map(|request| runner.applied(request))).await;
    let served: BTreeSet<_> = (world.calls("create").iter())
        .map(|it| (it["pid"].as_u64(), it["account"].to_string()))
        .collect();
    assert_eq!(served.iter().map(|(pid, _)| pid).collect::<BTreeSet<_>>().len(), 2);
    assert_eq!((served.len(), world.calls("configure").len(), world.objects()), (2, 2, 40));
}

#[tokio::test]
async fn an_idle_plugin_is_stopped_with_its_files_and_a_busy_one_is_not() {
    let world = World::new();
    let runner = world.start(&["--plugin-idle-timeout=1"]).await;
    world.steer("busy.hold-create", "");
    let busy = runner.spawn(as_account("red", "busy"));
    let busy_pid = world.entered("create", "busy").await;
    let credentials = credentials(&[("KUBECONFIG_CONTENT", CANARY)]);
    world.steer("idle.hold-create", "");
    let idle = runner.spawn(Request { credentials, ..as_account("", "idle") });
    let idle_pid = world.entered("create", "idle").await;
    let file = fs::read_link(format!("/proc/{idle_pid}/cwd")).unwrap().join("kubeconfig");
    assert_eq!(fs::read_to_string(&file).unwrap(), CANARY);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    world.release("idle.hold-create");
    idle.await.unwrap().unwrap();

    ended(idle_pid).await;
    reconcile_testkit::eventually("its files to go", || async {
        if file.exists() { Err("there") } else { Ok(()) }
    })
    .await;
    assert!(is_running(busy_pid));
    world.release("busy.hold-create");
    assert!(matches!(busy.await.unwrap(), Ok(Reply::Applied(_))));
}

#[tokio::test]
async fn the_least_recently_used_plugin_makes_room() {
    let world = World::new();
    let runner = world.start(&[]).await;
    for n in 0..17 {
        runner.applied(&as_account(&format!("account{n}"), &format!("n{n}"))).await;
    }
    ended(world.entered("create", "n0").await).await;
    assert!(is_running(world.entered("create", "n1").await));
}

#[tokio::test]
async fn a_crash_fails_only_its_own_calls_and_says_whether_they_may_have_worked() {
    let world = World::new();
    let runner = world.start(&[]).await;
    world.steer("bystander.hold-create", "");
    let bystander = runner.spawn(as_account("blue", "bystander"));
    world.entered("create", "bystander").await;
    for (step, indeterminate) in [("check", false), ("after-create", true)] {
        world.steer(&format!("a.crash-{step}"), "");
        let failure = runner.failed(&as_account("red", "a")).await;
        assert_eq!((failure.code, failure.indeterminate), (Code::PluginFailed, indeterminate));
        assert!(failure.message.ends_with("it ended with exit status: 3"), "{failure:?}");
    }
    runner.applied(&as_account("red", "b")).await;
    world.release("bystander.hold-create");
    assert!(matches!(bystander.await.unwrap(), Ok(Reply::Applied(_))));
}

#[tokio::test]
async fn a_late_call_does_not_take_its_neighbours_with_it() {
    let world = World::new();
    let runner = world.start(&[]).await;
    world.steer("all.hold-create", "");
    let patient = runner.spawn(as_account("red", "patient"));
    let pid = world.entered("create", "patient").await;
    let failure = runner
        .failed(&Request { timeout_seconds: 4, change_seconds: 1, ..as_account("red", "hasty") })
        .await;
    assert_eq!(failure.message, "timed out after 5s, waiting for the provider");
    assert!(failure.indeterminate);
    world.release("all.hold-create");
    assert!(matches!(patient.await.unwrap(), Ok(Reply::Applied(_))));
    ended(pid).await;
}

#[tokio::test]
async fn a_frozen_plugin_is_replaced_and_killed() {
    let world = World::new();
    let runner = world.start(&[]).await;
    runner.applied(&as_account("red", "a")).await;
    let pid = world.entered("create", "a").await;
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), Signal::STOP).unwrap();
    let failure = runner.failed(&Request { timeout_seconds: 1, ..as_account("red", "b") }).await;
    assert_eq!((failure.code, failure.indeterminate), (Code::PluginFailed, false));
    runner.applied(&as_account("red", "b")).await;
    ended(pid).await;
}

#[tokio::test]
async fn a_failed_start_is_explained_and_not_remembered() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let secretive =
        Request { credentials: credentials(&[("KEY", CANARY)]), ..create("Item", json!({})) };
    world.steer("all.fail-configure", &format!("{CANARY} has expired"));
    assert_eq!(
        runner.failed(&secretive).await.message,
        "cannot configure fixture: (redacted) has expired"
    );
    world.release("all.fail-configure");
    runner.applied(&secretive).await;

    // The CLI is a real program that is no plugin.
    let impostor = world.path("pulumi-resource-impostor");
    std::os::unix::fs::symlink(world.fixture_program().with_file_name("pulumi"), &impostor)
        .unwrap();
    let failure = runner.failed(&schema(impostor.to_str().unwrap())).await;
    assert_eq!(failure.code, Code::PluginFailed);
    assert!(
        failure.message.contains("did not start") && failure.message.contains("unknown command"),
        "{failure:?}"
    );
}

#[tokio::test]
async fn a_change_outlasts_the_timeout_of_other_work() {
    let world = World::new();
    let runner = world.start(&[]).await;
    runner.applied(&create("Item", json!({}))).await;
    let slow = Request { timeout_seconds: 3, ..create("Thing", json!({"delaySeconds": 4})) };
    runner.applied(&slow).await;
}

#[tokio::test]
async fn a_resource_that_keeps_failing_does_not_give_each_slow_create_a_process() {
    let world = World::new();
    let runner = world.start(&[]).await;
    world.steer("denied.fail-create", "access denied");
    let (mut slow, mut pids) = (Vec::new(), BTreeSet::new());
    for name in ["a", "b", "c", "d"] {
        world.steer(&format!("{name}.hold-create"), "");
        slow.push((name, runner.spawn(as_account("red", name))));
        pids.insert(world.entered("create", name).await);
        runner.failed(&as_account("red", "denied")).await;
    }
    assert_eq!(pids.len(), 2);
    for (name, create) in slow {
        world.release(&format!("{name}.hold-create"));
        assert!(matches!(create.await.unwrap(), Ok(Reply::Applied(_))));
    }
}
