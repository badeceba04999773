//! The probe and metrics endpoints.

use std::{fs, net::SocketAddr, path::Path};

use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use kube::{Api, api::PostParams};
use reconcile_core::{pace::Queue, prune};
use reconcile_testkit::Metrics;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{Setting, http, scrape};

async fn get(address: Option<SocketAddr>, path: &str) -> (u16, String) {
    let response = http()
        .build()
        .unwrap()
        .get(format!("http://{}{path}", address.unwrap()))
        .send()
        .await
        .unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn readiness_waits_for_every_gate_and_ends_with_shutdown() {
    let shell = Setting::new().await.shell("--health-probe-bind-address=127.0.0.1:0").await;
    let probe = |path| get(shell.probe_address(), path);
    assert_eq!(shell.metrics_address(), None);
    assert_eq!(probe("/readyz").await, (503, "waiting for start-up".into()));
    let (pods, nodes) = (shell.readiness_gate("pods"), shell.readiness_gate("nodes"));
    pods.open();
    assert_eq!(probe("/readyz").await, (503, "waiting for nodes".into()));
    assert_eq!(probe("/healthz").await.0, 200);
    nodes.open();
    assert_eq!(probe("/readyz").await.0, 200);
    assert_eq!(probe("/metrics").await.0, 404);
    shell.request_shutdown();
    assert_eq!(probe("/readyz").await, (503, "shutting down".into()));
}

#[tokio::test]
async fn idle_connections_make_way_for_a_probe() {
    let shell = Setting::new().await.shell("--health-probe-bind-address=127.0.0.1:0").await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(shell.probe_address().unwrap()).await.unwrap());
    }
    assert_eq!(get(shell.probe_address(), "/healthz").await.0, 200);
    // The oldest were closed for it. Had it waited for timeouts, the fortieth would be gone too.
    assert_eq!(idle[0].read(&mut [0]).await.unwrap(), 0);
    idle[40].write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
    assert!(idle[40].read(&mut [0]).await.unwrap() > 0);
}

#[tokio::test]
async fn every_metric_in_the_alerts_and_dashboard_is_served_from_the_start() {
    let shell = Setting::new().await.shell("--metrics-bind-address=127.0.0.1:0").await;
    let _worker = shell.worker("sample", Queue::<String>::default());
    let served = Metrics::parse(&get(shell.metrics_address(), "/metrics").await.1);

    let templates = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts/library/templates");
    for (file, selector) in [("_alerts.tpl", "{ {{- $series"), ("_dashboard.tpl", "{SERIES")] {
        let template = fs::read_to_string(templates.join(file)).unwrap();
        let uses: Vec<_> =
            template.match_indices(selector).map(|(at, _)| &template[..at]).collect();
        assert!(uses.len() > 10, "{file} selects series in some other way now");
        for before in uses {
            let name = before.rsplit([' ', '(']).next().unwrap();
            assert!(served.sum(name, &[]).is_some(), "{file} uses {name}, which is not served");
        }
    }
}

#[tokio::test]
async fn the_outcomes_of_the_core_become_law_metrics() {
    use reconcile_core::{
        apply::{Applier, Receipts},
        object::{Kind, Objects},
    };

    let setting = Setting::new().await;
    let shell = setting.shell("").await;
    let laws = shell.laws("sample");
    let objects = Objects::new(shell.client(), Kind::of::<k8s_openapi::api::core::v1::Service>());
    let applier = Applier::new("sample", shell.fingerprint_key().await.unwrap());
    let manifest = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": setting.name()},
        "spec": {"ports": [{"port": 80}]},
    });
    let first = applier.apply(&objects, manifest.clone()).send().await.unwrap();
    let receipts: Receipts = first.receipt.into_iter().collect();
    laws.applied(&first);
    laws.applied(&applier.apply(&objects, manifest).unless(&receipts).send().await.unwrap());
    let status = json!({"loadBalancer": {}});
    laws.report(&objects, &first.object.unwrap(), status.clone()).await.unwrap();
    for outcome in [prune::Outcome::Deleting, prune::Outcome::Terminating, prune::Outcome::Spared] {
        laws.pruned(outcome);
    }

    let metrics = scrape(&shell);
    let writes = |target, outcome| {
        metrics.sum("fixpoint_writes_total", &[("target", target), ("outcome", outcome)])
    };
    assert_eq!([writes("object", "made"), writes("object", "skipped")], [Some(1.0); 2]);
    assert_eq!([writes("status", "made"), writes("status", "skipped")], [Some(0.0), Some(1.0)]);
    assert_eq!(metrics.sum("fixpoint_status_bytes_sum", &[]), Some(19.0), "the length of {status}");
    let prunes = |outcome| metrics.sum("fixpoint_prunes_total", &[("outcome", outcome)]);
    assert_eq!(
        [prunes("deleted"), prunes("released"), prunes("spared")],
        [Some(1.0), Some(0.0), Some(1.0)]
    );
}

#[tokio::test]
async fn secure_metrics_need_a_token_that_rbac_allows() {
    let setting = Setting::new().await;
    let shell = setting.shell("--metrics-bind-address=127.0.0.1:0 --metrics-secure").await;
    let accounts = Api::<ServiceAccount>::namespaced(setting.client(), setting.name());
    let issued = accounts
        .create_token_request("default", &PostParams::default(), &TokenRequest::default())
        .await;
    let token = issued.unwrap().status.unwrap().token;

    let self_signed = http().tls_danger_accept_invalid_certs(true).build().unwrap();
    let request =
        || self_signed.get(format!("https://{}/metrics", shell.metrics_address().unwrap()));
    assert_eq!(request().send().await.unwrap().status(), 401);
    assert_eq!(request().bearer_auth("made-up").send().await.unwrap().status(), 401);
    assert_eq!(request().bearer_auth(&token).send().await.unwrap().status(), 403);

    let account = setting
        .cluster
        .user_named(&format!("system:serviceaccount:{}:default", setting.name()), None)
        .await;
    setting
        .cluster
        .grant(&account, json!([{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]))
        .await;
    let response = request().bearer_auth(&token).send().await.unwrap();
    assert!(
        response
            .text()
            .await
            .unwrap()
            .contains(r#"fixpoint_build_info{name="sample",version="1.2.3"} 1"#)
    );
}

#[tokio::test]
async fn a_rotated_metrics_certificate_is_served_and_a_broken_one_is_not() {
    let setting = Setting::new().await;
    let folder = tempfile::tempdir().unwrap();
    let issue = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(folder.path().join("tls.crt"), made.cert.pem()).unwrap();
        fs::write(folder.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
        http()
            .tls_certs_only([reqwest::Certificate::from_der(made.cert.der()).unwrap()])
            .build()
            .unwrap()
    };
    let flags = format!(
        "--metrics-bind-address=127.0.0.1:0 --metrics-secure --metrics-cert-path={}",
        folder.path().display()
    );
    let missing = setting.try_shell(setting.user.kubeconfig(), &flags).await.unwrap_err();
    assert!(std::error::Error::source(&missing).unwrap().to_string().contains("tls.crt"));

    let trusts_first = issue();
    let shell = setting.shell(&flags).await;
    let url = format!("https://{}/metrics", shell.metrics_address().unwrap());
    trusts_first.get(&url).send().await.unwrap();
    let trusts_second = issue();
    trusts_second.get(&url).send().await.unwrap();
    trusts_first.get(&url).send().await.unwrap_err();
    fs::write(folder.path().join("tls.key"), "half written").unwrap();
    trusts_second.get(&url).send().await.unwrap();
}
