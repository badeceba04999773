//! Two replicas behind one address.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use futures::{StreamExt, stream};
use reconcile_testkit::{Controller, Mark, Port, eventually};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{CONFIGURATION, PROGRAM, Rig, Shared},
    service::{self, Caller, Service},
};

async fn two_replicas(rig: &Rig, flag: &str) -> (Service, [Port; 2], [Controller; 2]) {
    let (service, ports) = (Service::listen(&rig.port).await, [Port::reserve(), Port::reserve()]);
    let start = async |port: &Port| {
        rig.replica(
            &rig.user,
            &["--leader-elect", flag, &format!("--webhook-bind-address={}", port.address())],
        )
        .await
    };
    let replicas = tokio::join!(start(&ports[0]), start(&ports[1])).into();
    service.lead_to(&[&ports[0], &ports[1]]);
    rig.wait_until_called().await;
    (service, ports, replicas)
}

async fn patched(replica: &Controller) -> f64 {
    replica
        .metrics()
        .await
        .sum("fixpoint_webhook_duration_seconds_count", &[("result", "patched")])
        .unwrap_or_default()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_pod_misses_injection_straight_after_its_owner_while_a_replica_restarts() {
    const PODS: usize = 500;
    let rig = Rig::new().await;
    let (service, ports, [mut first, second]) =
        two_replicas(&rig, "--webhook-shutdown-delay=3s").await;
    let ns = rig.namespace("burst").await;
    ns.create(proxy_for_every("Job")).await;
    // A replica hears of it a moment after the other, and a burst could begin in between.
    let early = pod_of_a_new_job(&ns, "early").await;
    for port in &ports {
        let caller = Caller::new(&rig, port).await;
        eventually("the replica to inject", || async {
            caller.gets_proxy(&ns, &early).await.then_some(()).ok_or("it does not")
        })
        .await;
    }

    let (created, restarted) = (Cell::new(0), Cell::new(false));
    let create = async |index: usize| {
        let pod = ns.create(pod_of_a_new_job(&ns, &format!("job-{index}")).await).await;
        assert!(has_proxy(&pod), "pod {index} missed injection");
        created.set(created.get() + 1);
    };
    let more = (0..).take_while(|&index| index < PODS || !restarted.get());
    let burst = stream::iter(more).for_each_concurrent(8, &create);
    let restart = async {
        let after = async |count: usize| {
            eventually("more pods", || async {
                (created.get() >= count).then_some(()).ok_or("fewer")
            })
            .await;
        };
        after(PODS / 5).await;
        assert!(
            patched(&first).await > 0.0 && patched(&second).await > 0.0,
            "both serve, leader or not"
        );
        // As in a cluster, the endpoint goes when the pod is told to stop, and open connections stay.
        service.lead_to(&[&ports[1]]);
        assert!(first.stop().await.success());
        first.restart();
        first.wait_until_ready().await;
        service.lead_to(&[&ports[0], &ports[1]]);
        after(created.get() + 20).await;
        restarted.set(true);
    };
    tokio::join!(burst, restart);
    wait_for_current_pods(&ns, created.get()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_shared_certificate_is_renewed_without_a_failed_request() {
    let rig = Rig::new().await;
    let (_service, ports, _replicas) = two_replicas(&rig, "--webhook-cert-lifetime=60s").await;
    let ns = rig.namespace("renewal").await;

    let mut served = [BTreeSet::new(), BTreeSet::new()];
    let mut trusted = service::bundle(&rig).await;
    while served.iter().any(|certificates| certificates.len() < 2) {
        // This webhook fails closed, so a request that did not get through is an error.
        dry_run(&ns, &proxy("db", &json!({}))).await.unwrap();
        // The API server keeps its connections. A new one shows each handshake, trusting what was published earlier.
        let client = service::client(&std::mem::replace(&mut trusted, service::bundle(&rig).await));
        for (port, certificates) in ports.iter().zip(&mut served) {
            let answer = client.get(format!("https://{}/", port.address())).send().await.unwrap();
            certificates.insert(
                answer
                    .extensions()
                    .get::<reqwest::tls::TlsInfo>()
                    .unwrap()
                    .peer_certificate()
                    .unwrap()
                    .to_vec(),
            );
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    assert_eq!(served[0], served[1]);
    let writes = rig.audit().since(Mark::START).await.by(&rig.user).resource("secrets").mutating();
    assert_eq!(
        writes.matching(|write| write.code < Some(300)).len(),
        3,
        "issued, staged and promoted, once each: {writes}"
    );

    let (api, kind, name) = CONFIGURATION;
    let mut emptied = rig.get(api, kind, name).await["webhooks"].clone();
    emptied[0]["clientConfig"]["caBundle"].take();
    rig.patch(api, kind, name, json!({"webhooks": emptied})).await;
    rig.wait_for(api, kind, name, |mended| {
        mended["webhooks"][0]["clientConfig"]["caBundle"].is_string()
    })
    .await;
}

#[tokio::test]
async fn a_mounted_certificate_is_served_and_followed() {
    let cluster = Shared::namespace("mounted").await.cluster;
    let (folder, port, user) =
        (tempfile::tempdir().unwrap(), Port::reserve(), cluster.admin_user("mounted").await);
    let issue = || {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(folder.path().join("tls.crt"), made.cert.pem()).unwrap();
        std::fs::write(folder.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
        service::client(made.cert.pem().as_bytes())
    };
    let call = async |client: &reqwest::Client| {
        let request = client
            .post(format!("https://{}/mutate-pods", port.address()))
            .json(&service::review("empty", &pod("a")));
        request.send().await?.json::<Value>().await
    };
    let first = issue();
    let flags = [
        &format!("--webhook-cert-dir={}", folder.path().display()),
        &format!("--webhook-bind-address={}", port.address()),
        "--watch-namespaces=empty",
    ];
    let _controller = Controller::start(PROGRAM, &user, &flags).await;
    assert_eq!(call(&first).await.unwrap()["response"]["allowed"], true);
    let second = issue();
    eventually("the new certificate", || call(&second)).await;
    cluster.audit().since(Mark::START).await.by(&user).assert_quiet();
}

#[tokio::test]
async fn a_replica_that_cannot_fill_its_caches_is_not_ready() {
    let cluster = Shared::namespace("unready").await.cluster;
    let (user, port) = (cluster.user("powerless").await, Port::reserve());
    let mut command = std::process::Command::new(PROGRAM);
    command.arg(format!("--webhook-bind-address={}", port.address()));
    let controller = Controller::spawn(command, &user);
    controller.wait_for_log("cannot watch Pod").await;
    assert_eq!(
        (controller.probe("/healthz").await, controller.probe("/readyz").await),
        (Some(200), Some(503))
    );
    assert!(tokio::net::TcpStream::connect(port.address()).await.is_err());
}
