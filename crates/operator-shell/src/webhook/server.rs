//! The HTTPS server.

use std::{
    convert::Infallible,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::FutureExt;
use http::{
    HeaderValue, Method, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus::{HistogramVec, Registry};
use rustls::ServerConfig;
use server_kit::accept::{self, Limit, Stream};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Error, Request, Webhook, certificate::Serving};
use crate::metrics;

/// Room for the old and the new version of the largest object that the API server takes.
const MAX_BODY: usize = 7 << 20;
/// Bodies above this size are handled two at a time, which bounds memory.
const LARGE_BODY: u64 = 128 << 10;
const MAX_CONNECTIONS: usize = 512;
/// For a handshake, and again for a request. The API server waits 30 seconds at most.
const DEADLINE: Duration = Duration::from_secs(30);
/// Longer than the API server keeps an idle connection, so that it never sends on one that we are closing.
const IDLE: Duration = Duration::from_mins(2);
const BUCKETS: &[f64] = &[0.000_25, 0.000_5, 0.001, 0.002, 0.005, 0.01, 0.05, 0.25, 1.0, 2.0, 10.0];

type Refusal = (StatusCode, String);

pub(super) struct Server {
    webhooks: Vec<Webhook>,
    tls: Arc<ServerConfig>,
    large_bodies: Semaphore,
    draining: AtomicBool,
    closed: CancellationToken,
    durations: HistogramVec,
}

impl Server {
    pub fn new(
        webhooks: Vec<Webhook>,
        serving: Arc<Serving>,
        registry: &Registry,
    ) -> Result<Arc<Self>, Error> {
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let tls = tls
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(serving);
        let help = "Time from the start of an admission request to its answer";
        let durations = metrics::histogram(
            registry,
            "fixpoint_webhook_duration_seconds",
            help,
            &["path", "result"],
            BUCKETS,
        )?;
        for webhook in &webhooks {
            durations.with_label_values(&[webhook.path, "allowed"]);
        }
        Ok(Arc::new(Self {
            webhooks,
            tls: Arc::new(tls),
            large_bodies: Semaphore::new(2),
            draining: AtomicBool::new(false),
            closed: CancellationToken::new(),
            durations,
        }))
    }

    /// Serves until `delay` after `shutdown`, then finishes the requests that have begun.
    pub async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
        delay: Duration,
    ) {
        let drained = async {
            shutdown.await;
            self.draining.store(true, Ordering::Relaxed);
            sleep(delay).await;
        };
        let (tls, server) = (Arc::clone(&self.tls), Arc::clone(&self));
        let connections = accept::Server::new(listener)
            .tls(DEADLINE, move || Arc::clone(&tls))
            .limit(Limit::Wait(MAX_CONNECTIONS))
            .run_until(drained, |stream| server.converse(stream))
            .await;
        self.closed.cancel();
        connections.ended().await;
    }

    async fn converse(self: Arc<Self>, stream: Stream) {
        let server = &*self;
        let service =
            service_fn(|request| async move { Ok::<_, Infallible>(server.respond(request).await) });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        if self.closed.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(Duration::from_secs(5), connection).await;
        }
    }

    async fn respond(&self, request: http::Request<Incoming>) -> Response<String> {
        let answer = match self.webhooks.iter().find(|webhook| webhook.path == request.uri().path())
        {
            None => Err((StatusCode::NOT_FOUND, "no webhook is served at this path".into())),
            Some(_) if request.method() != Method::POST => Err((
                StatusCode::METHOD_NOT_ALLOWED,
                "an AdmissionReview must be sent with POST".into(),
            )),
            Some(webhook) => {
                let started = Instant::now();
                let review =
                    AssertUnwindSafe(self.review(webhook, request.into_body())).catch_unwind();
                let answer = match timeout(DEADLINE, review).await {
                    Ok(Ok(answer)) => answer,
                    Ok(Err(_)) => {
                        Err((StatusCode::INTERNAL_SERVER_ERROR, "the webhook panicked".into()))
                    }
                    Err(_) => {
                        Err((StatusCode::REQUEST_TIMEOUT, "the request took too long".into()))
                    }
                };
                let result = answer.as_ref().map_or("failed", |(result, _)| result);
                self.durations
                    .with_label_values(&[webhook.path, result])
                    .observe(started.elapsed().as_secs_f64());
                answer.inspect_err(|(status, _)| tracing::warn!(path = webhook.path, %status, "admission request failed"))
            }
        };
        let (status, content_type, body) = match answer {
            Ok((_, review)) => (StatusCode::OK, "application/json", review),
            Err((status, cause)) => (status, "text/plain; charset=utf-8", cause),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if self.draining.load(Ordering::Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn review(
        &self,
        webhook: &Webhook,
        mut body: Incoming,
    ) -> Result<(&'static str, String), Refusal> {
        let small = body.size_hint().upper().is_some_and(|size| size <= LARGE_BODY);
        let _turn = if small { None } else { self.large_bodies.acquire().await.ok() };
        let bytes = match Limited::new(&mut body, MAX_BODY).collect().await {
            Ok(collected) => collected.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                // A caller that is still sending would see a reset connection instead of the answer.
                let mut rest = Limited::new(body, 8 * MAX_BODY);
                while let Some(Ok(_)) = rest.frame().await {}
                return Err((
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the body exceeds the limit of {MAX_BODY} bytes"),
                ));
            }
            Err(error) => {
                return Err((StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")));
            }
        };
        let request = Request::parse(&bytes).map_err(|cause| (StatusCode::BAD_REQUEST, cause))?;
        drop(bytes);
        let uid = request.uid.clone();
        let verdict = (webhook.handler)(request).await;
        Ok((
            verdict.label(),
            verdict.into_review(&uid).map_err(|cause| (StatusCode::BAD_REQUEST, cause))?,
        ))
    }
}
