use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use reconcile_testkit::{Cluster, Controller, Process, eventually};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "script"]);
    command
}

#[tokio::test]
async fn stop_is_graceful_kill_is_not_and_restart_keeps_the_log() {
    let mut process =
        Process::spawn(shell("trap 'echo bye; exit 3' TERM; echo up $$; sleep 600 & wait"));
    process.wait_for_log("up").await;
    assert!(process.resident_memory() > 100_000);
    let first = process.id();
    assert_eq!(process.stop().await.code(), Some(3));

    process.restart();
    let log = format!("up {first}\nbye\nup {}\n", process.id());
    process.wait_for_log(&log).await;
    process.kill();
    assert_eq!(process.exit_status().unwrap().signal(), Some(9));
    assert_eq!(process.log(), log);
}

#[tokio::test]
async fn descendants_end_with_the_process() {
    let process = Process::spawn(shell("sleep 600 & echo $!; wait"));
    process.wait_for_log("\n").await;
    // A zombie has no working folder.
    let grandchild = format!("/proc/{}/cwd", process.log().trim());
    assert!(std::fs::read_link(&grandchild).is_ok());
    drop(process);
    eventually("the grandchild to end", || async {
        std::fs::read_link(&grandchild).err().ok_or("it running")
    })
    .await;
}

#[tokio::test]
#[should_panic(expected = "cannot use --metrics-bind-address=127.0.0.1:")]
async fn a_controller_that_dies_fails_the_wait_with_its_log() {
    let user = Cluster::shared().await.admin_user("dying").await;
    let script = r#"test -f "$KUBECONFIG" && echo "cannot use $1" >&2; exit 1"#;
    Controller::spawn(shell(script), &user).wait_until_ready().await;
}
