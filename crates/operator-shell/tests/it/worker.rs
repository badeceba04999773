//! The worker loop.

use std::{sync::Arc, time::Duration};

use operator_shell::{Next, Shell};
use reconcile_core::pace::{Backoff, Priority, Queue};
use reconcile_testkit::eventually;
use tokio::sync::{Semaphore, mpsc};

use crate::{
    relay::{Network, Relay},
    support::{ELECT, Setting, scrape, soon},
};

async fn reaches(
    shell: &Shell,
    metric: &str,
    labels: &[(&str, &str)],
    wanted: std::ops::RangeInclusive<f64>,
) {
    eventually(&format!("{metric}{labels:?} to be in {wanted:?}"), || async {
        let value = scrape(shell).sum(metric, labels);
        value.filter(|value| wanted.contains(value)).ok_or(format!("{value:?}"))
    })
    .await;
}

#[tokio::test]
async fn a_panic_or_error_fails_only_its_own_key() {
    let shell = Setting::new().await.shell("").await;
    let queue = Queue::new(Backoff::new(Duration::from_millis(5), Duration::from_millis(20)));
    for key in ["panics", "fails", "polls", "works"] {
        queue.add(key, Priority::Fresh);
    }
    tokio::spawn(shell.worker("sample", queue).run(|key| {
        assert_ne!(key, "panics", "as the test intends");
        std::future::ready(match key {
            "fails" => Err("as the test intends"),
            "polls" => Ok(Next::RequeueAfter(Duration::from_millis(5))),
            _ => Ok(Next::Done),
        })
    }));

    let total = "controller_runtime_reconcile_total";
    reaches(&shell, "controller_runtime_reconcile_panics_total", &[], 3.0..=f64::MAX).await;
    reaches(&shell, total, &[("result", "requeue_after")], 3.0..=f64::MAX).await;
    reaches(&shell, total, &[("controller", "sample"), ("result", "success")], 1.0..=1.0).await;
    let metrics = scrape(&shell);
    let count = |name| metrics.sum(name, &[]).unwrap();
    assert!(
        count("controller_runtime_reconcile_errors_total")
            > count("controller_runtime_reconcile_panics_total")
    );
}

#[tokio::test]
async fn concurrency_is_bounded_and_shutdown_finishes_what_has_begun() {
    let shell = Setting::new().await.shell("").await;
    let queue = Queue::default();
    (0..5).for_each(|key| queue.add(key, Priority::Fresh));
    let release = Arc::new(Semaphore::new(0));
    let held = Arc::clone(&release);
    let worker =
        tokio::spawn(shell.worker("sample", queue.clone()).concurrency(2).run(move |_| {
            let held = Arc::clone(&held);
            async move { held.acquire().await.map(|_| Next::Done) }
        }));
    reaches(&shell, "controller_runtime_active_workers", &[], 2.0..=2.0).await;
    reaches(&shell, "workqueue_depth", &[("name", "sample")], 3.0..=3.0).await;
    reaches(&shell, "workqueue_adds_total", &[], 5.0..=5.0).await;
    reaches(&shell, "workqueue_longest_running_processor_seconds", &[], 0.05..=f64::MAX).await;

    shell.request_shutdown();
    tokio::task::yield_now().await;
    assert!(!worker.is_finished());
    release.add_permits(5);
    soon("the drain", worker).await.unwrap();
    assert_eq!(scrape(&shell).sum("controller_runtime_reconcile_total", &[]), Some(2.0));
    assert_eq!(queue.stats().depth, 3);
}

#[tokio::test]
async fn losing_the_lease_cancels_a_reconcile_and_regaining_it_runs_the_key_again() {
    let setting = Setting::new().await;
    let relay = Relay::new(&setting.user).await;
    let shell = setting.shell_with(relay.kubeconfig(), ELECT).await;
    let queue = Queue::default();
    queue.add("slow", Priority::Fresh);
    let (started, mut starts) = mpsc::unbounded_channel();
    tokio::spawn(shell.worker("sample", queue).run(move |key| {
        started.send(key).unwrap();
        std::future::pending::<Result<Next, String>>()
    }));
    assert_eq!(soon("the first start", starts.recv()).await, Some("slow"));

    relay.set(Network::Silent);
    reaches(&shell, "leader_election_master_status", &[("name", "sample")], 0.0..=0.0).await;
    reaches(&shell, "controller_runtime_active_workers", &[], 0.0..=0.0).await;
    reaches(&shell, "workqueue_depth", &[], 1.0..=1.0).await;
    assert!(starts.is_empty());

    relay.set(Network::Healthy);
    assert_eq!(soon("the second start", starts.recv()).await, Some("slow"));
    assert_eq!(scrape(&shell).sum("controller_runtime_reconcile_errors_total", &[]), Some(0.0));
}
