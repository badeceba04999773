use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use reconcile_testkit::{Audit, Cluster, eventually};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::config_map;

const VICTIM: &str = "TESTKIT_VICTIM";

/// The `/proc` entries of the processes that work in a folder under `root`.
fn processes_under(root: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    all.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(root)))
        .collect()
}

/// Runs this very test again as the victim, which holds the shared cluster until it is ended.
#[tokio::test]
async fn nothing_outlives_the_test_process() {
    if env::var_os(VICTIM).is_some() {
        let _cluster = Cluster::shared().await;
        println!("\nstarted");
        std::io::stdin().read_exact(&mut [0]).expect("this panic is one of the endings");
    }
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        let root = tempfile::tempdir().unwrap();
        let mut victim = Command::new(env::current_exe().unwrap())
            .args(["--exact", "lifecycle::nothing_outlives_the_test_process", "--nocapture"])
            .env(VICTIM, "1")
            .env("TMPDIR", root.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "started"));
        assert_eq!(processes_under(root.path()).len(), 3);

        // To the whole group, as a terminal sends Ctrl-C. `wait` then closes its input.
        if let Some(signal) = signal {
            kill_process_group(Pid::from_child(&victim), signal).unwrap();
        }
        assert!(!victim.wait().unwrap().success());
        eventually(&format!("the clean-up after {signal:?}"), || async {
            let left = (processes_under(root.path()), root.path().read_dir().unwrap().count());
            if left == (vec![], 0) { Ok(()) } else { Err(format!("{left:?}")) }
        })
        .await;
    }
}

#[tokio::test]
async fn a_dedicated_cluster_survives_an_outage_and_a_restore_and_ends_when_dropped() {
    let cluster = Cluster::start().await;
    let (audit, folder) = (cluster.audit(), cluster.kubeconfig().parent().unwrap().to_owned());
    let mark = audit.mark();
    let before = cluster.apply(config_map("kept")).await;

    cluster.stop_api_server();
    assert!(cluster.try_get("v1", "ConfigMap", "kept").await.is_err());
    cluster.start_api_server().await;
    assert_eq!(cluster.apply(config_map("kept")).await, before);
    assert_eq!(audit.since(mark).await.named("kept").mutating().len(), 2);

    let snapshot = cluster.snapshot().await;
    cluster.delete("v1", "ConfigMap", "kept").await;
    cluster.apply(config_map("lost")).await;
    cluster.restore(&snapshot).await;
    assert_eq!(cluster.get("v1", "ConfigMap", "kept").await, before);
    assert_eq!(cluster.find("v1", "ConfigMap", "lost").await, None);
    assert_eq!(audit.since(mark).await.named("lost").mutating().len(), 1);

    assert_eq!(processes_under(&folder).len(), 3);
    drop(cluster);
    assert_eq!(processes_under(&folder), [] as [PathBuf; 0]);
    assert!(!folder.exists());
}

#[tokio::test]
#[should_panic(expected = "unknown flag: --no-such-flag")]
async fn a_server_that_cannot_start_shows_its_log() {
    let mut options = reconcile_testkit::Options::default();
    options.api_server_args.push("--no-such-flag".into());
    Cluster::start_with(options).await;
}

#[tokio::test]
#[should_panic(expected = "the sentinel in the audit log")]
async fn a_log_that_nobody_writes_is_not_taken_for_quiet() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let audit = Audit::new(empty.path().into(), Cluster::shared().await.client());
    audit.clone().with_deadline(Duration::from_secs(1)).assert_quiet(audit.mark(), "anyone").await;
}
