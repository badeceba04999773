//! Connections to the API server. kube's own builder offers no TCP keepalive, without which a watch on a dead
//! connection looks like a quiet cluster.

use std::time::{Duration, SystemTime};

use http::{HeaderValue, Request, Response, Uri, header::USER_AGENT};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connect, HttpConnector, proxy::Tunnel},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use tower::{ServiceBuilder, util::BoxCloneSyncService};
use x509_parser::parse_x509_certificate;

use super::renewal::{self, Login};
use crate::error::BoxError;

/// A connection keeps the largest buffer that it has needed. This also limits a response's headers.
const BUFFER_BYTES: usize = 64 * 1024;

pub(super) type Transport = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

pub(super) fn connect(mut config: Config, user_agent: &str) -> Result<Transport, BoxError> {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    config.headers.push((USER_AGENT, HeaderValue::from_str(user_agent)?));
    let first = log_in(&config).map_err(|error| renewal::describe(&error))?;
    if config.auth_info.exec.is_none() && config.auth_info.client_certificate.is_none() {
        return Ok(first.transport);
    }
    Ok(renewal::renewing(first, move || log_in(&config)))
}

/// Reads the credentials, which may run a plugin and block, and makes a new pool that uses them.
fn log_in(config: &Config) -> Result<Login, BoxError> {
    let tls = config.rustls_client_config()?;
    let certificate = tls.client_auth_cert_resolver.resolve(&[], &[]);
    let expiry = certificate.and_then(|key| {
        let (_, leaf) = parse_x509_certificate(key.cert.first()?).ok()?;
        Some(SystemTime::from(leaf.validity().not_after.to_datetime()))
    });
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let https = https.enable_http1();

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(10)));
    // A dead peer is noticed within 30 seconds.
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));

    let transport = match &config.proxy_url {
        None => assemble(config, https.wrap_connector(tcp)),
        Some(proxy) if is_plain(proxy) => {
            assemble(config, https.wrap_connector(Tunnel::new(proxy.clone(), tcp)))
        }
        Some(_) => Err("only an http:// proxy without credentials is supported; list the API server in NO_PROXY".into()),
    }?;
    Ok(Login { transport, expiry })
}

fn is_plain(proxy: &Uri) -> bool {
    proxy.scheme_str() == Some("http")
        && proxy.authority().is_some_and(|authority| !authority.as_str().contains('@'))
}

fn assemble(
    config: &Config,
    connector: impl Connect + Clone + Send + Sync + 'static,
) -> Result<Transport, BoxError> {
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(BUFFER_BYTES)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(BoxCloneSyncService::new(service))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;
    use tower::ServiceExt;

    use super::*;

    async fn answer_with_header_of(bytes: usize) -> Result<Response<Incoming>, BoxError> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let config = Config::new(format!("http://{}", listener.local_addr()?).parse()?);
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await?;
            stream.read_u8().await?;
            let answer = format!("HTTP/1.1 204 OK\r\nWarning: {}\r\n\r\n", "x".repeat(bytes));
            stream.write_all(answer.as_bytes()).await?;
            stream.read_to_end(&mut Vec::new()).await
        });
        connect(config, "test")?.oneshot(Request::new(Body::empty())).await
    }

    #[tokio::test]
    async fn headers_are_read_up_to_the_limit_and_refused_beyond_it() {
        let response = answer_with_header_of(BUFFER_BYTES - 100).await.unwrap();
        assert_eq!(response.headers()["warning"].len(), BUFFER_BYTES - 100);
        let refusal = answer_with_header_of(4 * BUFFER_BYTES).await.unwrap_err();
        assert!(format!("{refusal:?}").contains("TooLarge"), "{refusal:?}");
    }
}
