//! Deadlines, retries and the rate limit.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future::try_join_all};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, VersionMatch, WatchEvent, WatchParams},
};
use operator_shell::Shell;
use tokio::time::{Instant, sleep};

use crate::{
    relay::{Network, Relay},
    support::{Setting, scrape, soon, write},
};

fn maps(shell: &Shell) -> Api<ConfigMap> {
    Api::default_namespaced(shell.client())
}

fn retries(shell: &Shell, labels: &[(&str, &str)]) -> f64 {
    scrape(shell).sum("rest_client_request_retries_total", labels).unwrap_or_default()
}

#[tokio::test]
async fn the_deadline_ends_a_silent_request_but_not_a_quiet_watch() {
    let setting = Setting::new().await;
    let relay = Relay::new(&setting.user).await;
    let shell = setting.shell_with(relay.kubeconfig(), "--kube-api-timeout=5s").await;
    let quiet = WatchParams::default().labels("mirror").disable_bookmarks();
    let mut watch = maps(&shell).watch(&quiet, "0").await.unwrap().boxed();
    let next = tokio::spawn(async move { watch.try_next().await });
    sleep(Duration::from_secs(7)).await;
    setting.request_copy("late").await;
    assert!(matches!(soon("the event", next).await.unwrap(), Ok(Some(WatchEvent::Added(_)))));

    relay.set(Network::Silent);
    let error = soon("the deadline", maps(&shell).get("late")).await.unwrap_err();
    assert!(error.to_string().contains("did not answer in time"), "{error}");
    relay.set(Network::Healthy);
    maps(&shell).get("late").await.unwrap();
}

#[tokio::test]
async fn a_watch_on_a_silent_connection_fails_after_its_own_timeout() {
    let setting = Setting::new().await;
    let relay = Relay::new(&setting.user).await;
    let shell = setting.shell_with(relay.kubeconfig(), "").await;
    let params = WatchParams::default().labels("mirror").disable_bookmarks().timeout(5);
    let mut watch = maps(&shell).watch(&params, "0").await.unwrap().boxed();
    relay.set(Network::Silent);
    let error = soon("the watch to fail", watch.try_next()).await.unwrap_err();
    assert!(error.to_string().contains("did not answer in time"), "{error}");
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_sent_once_and_a_read_again() {
    let setting = Setting::new().await;
    let relay = Relay::new(&setting.user).await;
    let shell = setting.shell_with(relay.kubeconfig(), "").await;
    let audit = setting.cluster.audit();

    maps(&shell).list(&ListParams::default()).await.unwrap();
    let mark = audit.mark();
    relay.set(Network::LosingReplies);
    write(shell.client()).await.unwrap_err();
    assert_eq!(audit.since(mark).await.by(&setting.user).verb("create").len(), 1);
    assert!(retries(&shell, &[("method", "POST")]) < 1.0);

    relay.set(Network::Healthy);
    maps(&shell).list(&ListParams::default()).await.unwrap();
    relay.set(Network::LosingReplies);
    maps(&shell).list(&ListParams::default()).await.unwrap_err();
    assert!((retries(&shell, &[("method", "GET")]) - 3.0).abs() < 0.5);
}

#[tokio::test]
async fn a_read_is_retried_when_the_server_says_so() {
    let setting = Setting::new().await;
    let shell = setting.shell("--kube-api-timeout=12s").await;
    // The server waits three seconds for this version, then answers 504 with Retry-After: 1.
    let future = ListParams::default().at("999999999999").matching(VersionMatch::NotOlderThan);
    let mark = setting.cluster.audit().mark();
    maps(&shell).list(&future).await.unwrap_err();

    let lists = setting.cluster.audit().since(mark).await.by(&setting.user).verb("list");
    assert!(retries(&shell, &[("code", "504")]) >= 1.0, "{lists}");
    assert!(lists[1].received.duration_since(lists[0].received).as_secs() >= 4, "{lists}");
    assert_eq!(lists[0].user_agent, "sample-controller/1.2.3");
}

#[tokio::test]
async fn all_clients_share_one_rate_limit() {
    let setting = Setting::new().await;
    let shell = setting.shell("--client-qps=5 --client-burst=2").await;
    let started = Instant::now();
    let clients = [shell.client(), shell.unfenced_client()];
    try_join_all(clients.iter().cycle().take(12).cloned().map(write)).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(2));
    let metrics = scrape(&shell);
    assert_eq!(
        metrics.sum("rest_client_requests_total", &[("code", "201"), ("method", "POST")]),
        Some(12.0)
    );
    assert!(metrics.sum("rest_client_rate_limiter_duration_seconds_sum", &[]).unwrap() > 0.0);
}
