//! A whole binary: the `mirror` example.

use std::{fs, process::Command};

use reconcile_testkit::{Cluster, Controller, Port, eventually};
use serde_json::Value;

use crate::support::{ELECT, LEASES, Setting, mirror};

fn outcome(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

async fn ready(setting: &Setting, command: Command) -> Controller {
    let mut controller = Controller::spawn(command, &setting.user);
    controller.wait_until_ready().await;
    controller
}

#[test]
fn version_help_and_crds_need_no_cluster() {
    let version = format!("mirror-controller {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(outcome(mirror().arg("-version")), (Some(0), version));
    assert_eq!(outcome(mirror().arg("crds")), (Some(0), String::new()));
    let (code, help) = outcome(mirror().arg("--help"));
    assert_eq!(code, Some(0));
    for text in [
        "Copies ConfigMaps",
        "[env: CONCURRENCY]",
        "[env: LEADER_ELECT]",
        "[default: mirror.example.com]",
    ] {
        assert!(help.contains(text), "{text} is missing from {help}");
    }
}

#[test]
fn asking_for_traces_is_warned_of_only_in_a_build_without_them() {
    let warning = "without the feature `otlp`";
    let (_, log) = outcome(mirror().env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:0"));
    assert_eq!(log.contains(warning), !cfg!(feature = "otlp"), "{log}");
    let (_, log) = outcome(&mut mirror());
    assert!(log.contains("no cluster is configured") && !log.contains(warning), "{log}");
}

#[tokio::test]
async fn bad_configuration_ends_with_its_cause() {
    let setting = Setting::new().await;
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".kube")).unwrap();
    fs::copy(setting.user.kubeconfig(), home.path().join(".kube/config")).unwrap();
    let broken = home.path().join("broken");
    fs::write(&broken, "users:\n- name: a\n  user: {token: hunter2, ]\n").unwrap();
    let port = Port::reserve();
    let _taken = std::net::TcpListener::bind(port.address()).unwrap();

    let good = setting.user.kubeconfig().to_str().unwrap();
    let address = port.address().to_string();
    for (kubeconfig, variable, value, cause) in [
        ("", "HOME", home.path().to_str().unwrap(), "no cluster is configured"),
        ("/no/such/file", "UNUSED", "", "cannot use the kubeconfig /no/such/file"),
        (broken.to_str().unwrap(), "UNUSED", "", "line 3"),
        (good, "CONCURRENCY", "many", "invalid value 'many' for '--concurrency"),
        (good, "FEATURE_GATES", "Warp=true", "no such gate"),
        (good, "METRICS_BIND_ADDRESS", &address, "--metrics-bind-address: cannot listen on"),
        (good, "OTEL_TRACES_EXPORTER", "zipkin", "expected otlp or none"),
    ] {
        let (code, said) = outcome(mirror().env("KUBECONFIG", kubeconfig).env(variable, value));
        assert!(
            code == Some(2) && said.contains(cause) && !said.contains("hunter2"),
            "{cause}: {code:?} {said}"
        );
    }
}

#[tokio::test]
async fn it_logs_json_and_releases_its_leases_on_sigterm() {
    let setting = Setting::new().await;
    let mut command = setting.mirror("-pprof-bind-address :6060");
    command.env("LEADER_ELECT", "true").env("CLIENT_QPS", "").env("RUST_LOG", "kube_client=trace");
    let mut controller = ready(&setting, command).await;
    setting.expect_copy("one").await;
    assert!(controller.stop().await.success());

    let leases = setting.list(LEASES, "Lease").await;
    let holders: Vec<_> =
        leases.iter().map(|lease| lease["spec"]["holderIdentity"].as_str().unwrap()).collect();
    assert_eq!(holders, ["released_fixpoint-shard-any", ""]);
    let lines: Vec<Value> =
        controller.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ignored =
        "--pprof-bind-address is accepted but has no meaning here: there is no Go profiler";
    assert_eq!(lines.iter().filter(|line| line["message"] == ignored).count(), 1);
    assert!(!controller.log().contains("zap-stacktrace-level"), "it was not passed");
    assert!(!controller.log().contains("kube_client"), "its logs can quote a Secret");
}

#[tokio::test]
async fn a_server_on_loopback_is_not_reached_through_the_proxy() {
    let setting = Setting::new().await;
    let silent_proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = setting.mirror("");
    command.env("HTTPS_PROXY", format!("http://{}", silent_proxy.local_addr().unwrap()));
    let _controller = ready(&setting, command).await;
    setting.expect_copy("direct").await;
}

#[tokio::test]
async fn a_frozen_leader_does_not_write_when_it_wakes() {
    let setting = Setting::new().await;
    let mut first = ready(&setting, setting.mirror(ELECT)).await;
    setting.expect_copy("before").await;
    let mut second =
        Controller::spawn(setting.mirror(ELECT), &setting.cluster.admin_user("second").await);
    second.wait_until_ready().await;

    first.pause();
    setting.expect_copy("meanwhile").await;
    let mark = setting.cluster.audit().mark();
    first.resume();
    first.wait_for_log("stopped leading").await;
    setting.expect_copy("after").await;
    setting.cluster.audit().assert_quiet(mark, &setting.user).await;

    second.kill();
    setting.expect_copy("finally").await;
    first.assert_running();
}

#[tokio::test]
async fn it_outlasts_an_api_server_outage_longer_than_its_lease() {
    let setting = Setting::on(Cluster::start().await).await;
    let mut controller =
        ready(&setting, setting.mirror(&format!("{ELECT} --zap-encoder=console"))).await;
    setting.expect_copy("before").await;

    setting.cluster.stop_api_server();
    controller.wait_for_log("stopped leading").await;
    assert_eq!(controller.probe("/healthz").await, Some(200));

    let mut latecomer = Controller::spawn(setting.mirror(ELECT), &setting.user);
    eventually("the latecomer to be unready", || async {
        latecomer.probe("/readyz").await.filter(|code| *code == 503).ok_or("no 503")
    })
    .await;
    assert!(latecomer.stop().await.success());

    setting.cluster.start_api_server().await;
    setting.expect_copy("after").await;
    controller.assert_running();
}
