//! The two Admin API calls that the proxy makes, and a database that answers HTTP.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    SubjectPublicKeyInfo,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// The instances of `project:region`, and what each answers.
pub const INSTANCES: [(&str, &str); 2] = [("db", "database"), ("second", "second database")];
/// Where the proxy expects every database.
const DATABASE: &str = "127.0.0.1:3307";

type Authority = CertifiedIssuer<'static, KeyPair>;

/// Starts both for one of the [`INSTANCES`], and returns the Admin API's address.
pub async fn start((instance, answer): (&str, &'static str)) -> Result<SocketAddr> {
    let mut params = named("authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = Arc::new(Authority::self_signed(params, KeyPair::generate()?)?);
    serve_database(&authority, instance, answer).await?;

    let settings = json!({
        "region": "region", "backendType": "SECOND_GEN", "databaseVersion": "MYSQL_8_0",
        "ipAddresses": [{"type": "PRIMARY", "ipAddress": "127.0.0.1"}],
        "serverCaCert": {"cert": authority.pem()},
    });
    let sign = move |Json(request): Json<Value>| async move {
        let key =
            SubjectPublicKeyInfo::from_pem(request["public_key"].as_str().unwrap_or_default());
        let signed = key.and_then(|key| named("client").signed_by(&key, &authority));
        signed
            .map(|signed| Json(json!({"ephemeralCert": {"cert": signed.pem()}})))
            .map_err(|_| StatusCode::BAD_REQUEST)
    };
    let path = format!("/sql/v1beta4/projects/project/instances/{instance}");
    let routes = Router::new()
        .route(&format!("{path}/connectSettings"), get(Json(settings)))
        .route(&format!("{path}:generateEphemeralCert"), post(sign));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

async fn serve_database(authority: &Authority, instance: &str, answer: &'static str) -> Result<()> {
    let key = KeyPair::generate()?;
    let chain = vec![named(&format!("project:{instance}")).signed_by(&key, authority)?.into()];
    let tls =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    let (tls, listener) = (TlsAcceptor::from(Arc::new(tls)), TcpListener::bind(DATABASE).await?);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let (mut stream, mut request) = (handshake.await?, Vec::new());
                while !request.ends_with(b"\r\n\r\n") {
                    request.push(stream.read_u8().await?);
                }
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}", answer.len());
                let response = format!("{head}\r\nConnection: close\r\n\r\n{answer}");
                stream.write_all(response.as_bytes()).await?;
                stream.shutdown().await
            });
        }
    });
    Ok(())
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}
