//! Who may call a runner, and when it exits.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use doresource_runner::{CallError, Client, Keys, protocol::Reply};
use reconcile_testkit::eventually;
use rustix::process::Signal;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::harness::{World, create, ended, keyed, schema};

#[tokio::test]
async fn both_ends_must_hold_the_keys() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let stranger = Client::new(runner.address, &Keys::generate().unwrap()).unwrap();
    assert!(matches!(stranger.call(&create("Item", json!({}))).await, Err(CallError::NotSent(_))));

    // The certificate is public, so trusting it must not be enough.
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(runner.keys.to_pem().as_bytes()).unwrap()).unwrap();
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ClientConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tcp = TcpStream::connect(runner.address).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let mut tls = connector.connect("doresource-runner".try_into().unwrap(), tcp).await.unwrap();
    let refusal = tls.read_u8().await.unwrap_err().to_string();
    assert!(refusal.contains("CertificateRequired"), "{refusal}");

    let (mut plain, mut answer) = (TcpStream::connect(runner.address).await.unwrap(), Vec::new());
    plain.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    plain.read_to_end(&mut answer).await.unwrap();
    assert_eq!(answer.first(), Some(&21), "a TLS alert");
    assert_eq!(runner.client.hello().await.unwrap().version, 1);
}

#[tokio::test]
async fn a_connection_is_reused_only_just_after_it_has_answered() {
    let world = World::new();
    let runner = world.start(&[]).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(relay.local_addr().unwrap(), &runner.keys).unwrap();
    let (address, connections) = (runner.address, Arc::new(AtomicUsize::new(0)));
    let counted = connections.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            counted.fetch_add(1, Ordering::Relaxed);
            let mut far = TcpStream::connect(address).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let made_by = async |client: &Client, calls| {
        for _ in 0..calls {
            client.hello().await.unwrap();
        }
        connections.swap(0, Ordering::Relaxed)
    };
    assert_eq!(made_by(&client, 3).await, 3);
    let sharing = client.for_one_operation();
    assert!(made_by(&sharing, 5).await < 5);
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_eq!(made_by(&sharing, 1).await, 1);
}

#[tokio::test]
async fn a_call_to_a_runner_that_has_died_since_it_answered_is_known_not_to_be_sent() {
    let world = World::new();
    let mut runner = world.start(&[]).await;
    let client = runner.client.for_one_operation();
    client.hello().await.unwrap();
    runner.signal(Signal::KILL);
    runner.exit().await;
    eventually("its port to close", || async {
        runner.client.hello().await.err().ok_or("it answers")
    })
    .await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(matches!(client.call(&create("Item", json!({}))).await, Err(CallError::NotSent(_))));
}

#[tokio::test]
async fn a_one_shot_runner_keeps_a_keyed_reply_until_it_is_forgotten() {
    let world = World::new();
    let mut runner = world.start(&["--one-shot"]).await;
    let creation = keyed("k", create("Item", json!({})));
    let state = runner.applied(&creation).await;
    for other in [schema("fixture"), keyed("other", creation.clone())] {
        assert!(matches!(runner.client.call(&other).await, Err(CallError::NotSent(_))));
    }
    assert_eq!(runner.applied(&creation).await, state);
    runner.client.forget("k").await.unwrap();
    assert!(runner.exit().await.success());
}

#[tokio::test]
async fn a_one_shot_runner_exits_after_an_unkeyed_reply() {
    let world = World::new();
    let mut runner = world.start(&["--one-shot"]).await;
    assert!(matches!(runner.call(&schema("fixture")).await, Reply::Schema(_)));
    assert!(runner.exit().await.success());
}

#[tokio::test]
async fn an_idle_runner_exits_unless_it_holds_a_reply() {
    let (world, empty) = (World::new(), World::new());
    world.start(&[]).await.applied(&keyed("k", create("Item", json!({})))).await;
    let mut holding = world.start(&["--idle-timeout=1"]).await;
    // It starts later and waits longer, so it serves as the clock.
    assert!(empty.start(&["--idle-timeout=2"]).await.exit().await.success());
    holding.client.forget("k").await.unwrap();
    assert!(holding.exit().await.success());
}

#[tokio::test]
async fn closing_standard_input_ends_the_runner_its_plugins_and_its_scratch_files() {
    let world = World::new();
    fs::create_dir_all(world.path("work/scratch/abandoned/plugin")).unwrap();
    let mut runner = world.start(&[]).await;
    runner.applied(&create("Item", json!({"name": "a"}))).await;
    drop(runner.child.stdin.take());
    assert!(runner.exit().await.success());
    ended(world.entered("create", "a").await).await;
    assert_eq!(fs::read_dir(world.path("work/scratch")).unwrap().count(), 0);
}
