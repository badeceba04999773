//! A git repository at `https://git.test`, behind a proxy on loopback. Pulumi takes git plugins only
//! over HTTPS, and cannot find one again if its URL has a port.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use axum::{Router, http::Method};
use bytes::Bytes;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, pki_types::PrivateKeyDer};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::harness::World;

pub const HOST: &str = "git.test";

/// Commits all that is in `folder`, and tags it.
pub fn release(folder: &Path, tag: &str) {
    for arguments in [&["init"][..], &["add", "."], &["commit", "--message", tag], &["tag", tag]] {
        git(folder, arguments, b"");
    }
}

/// Sends all the HTTPS requests of the world's runners to the repository in `folder`.
pub async fn serve(world: &mut World, folder: PathBuf) {
    let made = rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
    fs::write(world.path("roots.pem"), made.cert.pem()).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    let tls = TlsAcceptor::from(Arc::new(config));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    world.env.remove("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION");
    world.env.extend([
        ("HTTPS_PROXY".into(), format!("http://{}", listener.local_addr().unwrap())),
        ("SSL_CERT_FILE".into(), world.path("roots.pem").display().to_string()),
    ]);
    let answer = move |method: Method, body: Bytes| async move { upload(&folder, &method, &body) };
    let app = Router::new().fallback(answer);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(tunnel(stream, tls.clone(), app.clone()));
        }
    });
}

async fn tunnel(stream: TcpStream, tls: TlsAcceptor, app: Router) -> std::io::Result<()> {
    let mut head = BufReader::new(stream).lines();
    while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    let mut stream = head.into_inner();
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let stream = TokioIo::new(tls.accept(stream).await?);
    let served = http1::Builder::new().serve_connection(stream, TowerToHyperService::new(app));
    served.await.map_err(std::io::Error::other)
}

fn upload(folder: &Path, method: &Method, body: &[u8]) -> ([(&'static str, String); 1], Vec<u8>) {
    let (kind, answer) = if method == Method::GET {
        let refs = git(folder, &["upload-pack", "--stateless-rpc", "--advertise-refs", "."], b"");
        ("advertisement", [b"001e# service=git-upload-pack\n0000", &refs[..]].concat())
    } else {
        ("result", git(folder, &["upload-pack", "--stateless-rpc", "."], body))
    };
    ([("content-type", format!("application/x-git-upload-pack-{kind}"))], answer)
}

fn git(folder: &Path, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").arg("-C").arg(folder);
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments);
    let spawned = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("install git: {error}"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap().stdout
}
