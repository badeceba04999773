//! Who may call a runner, and when it exits.

use std::{fs, sync::Arc};

use doresource_runner::{CallError, Client, Keys, protocol::Reply};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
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
