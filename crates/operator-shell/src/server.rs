//! The probe and metrics endpoints.

mod access;
mod tls;

use std::{convert::Infallible, future::pending, net::SocketAddr, sync::Arc, time::Duration};

use access::Access;
use http::{HeaderValue, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus::{Registry, TextEncoder};
use server_kit::accept::{Limit, Server, Stream};
use tls::Tls;
use tokio::{net::TcpListener, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    flags::{BindAddress, ServingFlags},
    readiness::Readiness,
};

/// Per endpoint. One more closes the oldest, so that idle connections cannot keep the kubelet out.
const MAX_CONNECTIONS: usize = 64;
/// Each connection serves one request, and has this long for its handshake and again for the request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(20);

/// Both endpoints. They stop when this is dropped.
pub(crate) struct Servers {
    pub probe_address: Option<SocketAddr>,
    pub metrics_address: Option<SocketAddr>,
    _tasks: JoinSet<()>,
}

enum Endpoint {
    Probes { readiness: Readiness, shutdown: CancellationToken },
    Metrics { registry: Registry, access: Option<Box<Access>> },
}

impl Servers {
    pub async fn start(
        flags: &ServingFlags,
        readiness: Readiness,
        shutdown: CancellationToken,
        registry: Registry,
        client: kube::Client,
    ) -> Result<Self, Error> {
        let mut tasks = JoinSet::new();
        let probes = listen("health-probe-bind-address", &flags.health_probe_bind_address).await?;
        let probe_address = probes.map(|(listener, address)| {
            tracing::info!(%address, "serving probes");
            tasks.spawn(accept(listener, None, Endpoint::Probes { readiness, shutdown }));
            address
        });
        let mut metrics_address = None;
        if let Some((listener, address)) =
            listen("metrics-bind-address", &flags.metrics_bind_address).await?
        {
            let tls = flags
                .metrics_secure
                .then(|| Tls::new(flags))
                .transpose()
                .map_err(Error::MetricsCertificate)?;
            tracing::info!(%address, secure = flags.metrics_secure, "serving metrics");
            let access = flags.metrics_secure.then(|| Box::new(Access::new(client)));
            tasks.spawn(accept(listener, tls, Endpoint::Metrics { registry, access }));
            metrics_address = Some(address);
        }
        Ok(Self { probe_address, metrics_address, _tasks: tasks })
    }
}

async fn listen(
    flag: &'static str,
    address: &BindAddress,
) -> Result<Option<(TcpListener, SocketAddr)>, Error> {
    let failed = |source| Error::Listen { flag, address: address.to_string(), source };
    let Some(listener) = address.bind().await.map_err(failed)? else { return Ok(None) };
    let bound = listener.local_addr().map_err(failed)?;
    Ok(Some((listener, bound)))
}

async fn accept(listener: TcpListener, tls: Option<Tls>, endpoint: Endpoint) {
    let mut server = Server::new(listener).limit(Limit::CloseOldest(MAX_CONNECTIONS));
    if let Some(tls) = tls {
        server = server.tls(CONNECTION_TIMEOUT, move || tls.config());
    }
    let endpoint = Arc::new(endpoint);
    let serve = |stream| async move {
        let _ = timeout(CONNECTION_TIMEOUT, endpoint.serve(stream)).await;
    };
    server.run_until(pending(), serve).await.ended().await;
}

impl Endpoint {
    async fn serve(&self, stream: Stream) {
        let service =
            service_fn(|request| async move { Ok::<_, Infallible>(self.answer(request).await) });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).keep_alive(false).max_buf_size(64 * 1024);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
            tracing::debug!(%error, "connection failed");
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Response<String> {
        let (request, _) = request.into_parts();
        match (self, request.uri.path().trim_end_matches('/')) {
            // Liveness ignores the API server and the Lease: a restart would mend neither.
            (Self::Probes { .. }, "/healthz") => text(StatusCode::OK, "ok"),
            (Self::Probes { shutdown, .. }, "/readyz") if shutdown.is_cancelled() => {
                text(StatusCode::SERVICE_UNAVAILABLE, "shutting down")
            }
            (Self::Probes { readiness, .. }, "/readyz") => match readiness.waiting_for().as_slice()
            {
                [] => text(StatusCode::OK, "ok"),
                gates => text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format!("waiting for {}", gates.join(", ")),
                ),
            },
            (Self::Metrics { registry, access }, "/metrics") => {
                if let Some(access) = access
                    && let Err(status) = access.check(&request.headers).await
                {
                    return text(status, status.canonical_reason().unwrap_or_default());
                }
                scrape(registry)
            }
            _ => text(StatusCode::NOT_FOUND, "not found"),
        }
    }
}

fn scrape(registry: &Registry) -> Response<String> {
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(metrics) => {
            let mut response = Response::new(metrics);
            response
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT));
            response
        }
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

fn text(status: StatusCode, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
