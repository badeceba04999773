//! The API client. From the outside in: fence, span, retries, rate limit, deadline, metrics, renewal of
//! credentials, then the connection.

mod body;
mod config;
mod limit;
mod metrics;
mod proxy;
mod renewal;
mod retry;
mod transport;

use std::{sync::Arc, time::Duration};

use body::TimedBody;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, request::Parts};
use hyper::body::Incoming;
use kube::{Client, client::Body};
use limit::RateLimit;
use metrics::ClientMetrics;
use prometheus::Registry;
use retry::Failure;
use tokio::time::{Instant, sleep, timeout_at};
use tower::ServiceExt;
use tracing::{Instrument, Span, field::Empty};
use transport::Transport;

use crate::{Error, Leadership, error::BoxError, flags::ClientFlags};

/// How long a watch may outlast the timeout that it asked the server for.
const WATCH_MARGIN: Duration = Duration::from_secs(10);

/// The error inside [`kube::Error::Service`] when a write is refused, or abandoned in flight, for want of the Lease.
#[derive(Debug, thiserror::Error)]
#[error("this replica is not the leader")]
#[non_exhaustive]
pub struct NotLeading;

impl NotLeading {
    /// Whether a request failed for this reason.
    pub fn caused(error: &kube::Error) -> bool {
        matches!(error, kube::Error::Service(cause) if cause.is::<Self>())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the API server did not answer in time")]
struct DeadlineExceeded;

/// Makes clients that share one connection pool and one rate limit.
#[derive(Clone)]
pub(crate) struct Stack {
    transport: Transport,
    namespace: String,
    timeout: Duration,
    limit: Option<Arc<RateLimit>>,
    fence: Option<Leadership>,
    metrics: Arc<ClientMetrics>,
    /// Whether the kubeconfig itself impersonates, with groups that any other user would inherit.
    impersonates: bool,
    user: Option<HeaderValue>,
}

impl Stack {
    pub async fn new(
        flags: &ClientFlags,
        user_agent: &str,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let config = config::load(flags).await?;
        let host = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let host = host.rsplit('@').next().unwrap_or_default();
        Ok(Self {
            metrics: Arc::new(ClientMetrics::new(registry, host)?),
            namespace: config.default_namespace.clone(),
            impersonates: config.auth_info.impersonate.is_some(),
            user: None,
            transport: transport::connect(config, user_agent).map_err(Error::Client)?,
            timeout: flags.kube_api_timeout,
            limit: RateLimit::new(flags.client_qps, flags.client_burst).map(Arc::new),
            fence: None,
        })
    }

    pub fn unfenced(&self) -> Client {
        self.clone().into_client()
    }

    pub fn fenced(&self, leadership: &Leadership) -> Client {
        Self { fence: Some(leadership.clone()), ..self.clone() }.into_client()
    }

    pub fn impersonating(&self, user: &str) -> Result<Self, Error> {
        if self.impersonates {
            return Err(Error::Client("the kubeconfig already impersonates a user".into()));
        }
        let user = HeaderValue::from_str(user).map_err(|error| Error::Client(error.into()))?;
        Ok(Self { user: Some(user), ..self.clone() })
    }

    pub fn unlimited(&self) -> Client {
        Self { limit: None, ..self.clone() }.into_client()
    }

    fn into_client(self) -> Client {
        let namespace = self.namespace.clone();
        let stack = Arc::new(self);
        let service = tower::service_fn(move |request: Request<Body>| {
            let stack = Arc::clone(&stack);
            let span = span_for(&request);
            async move { stack.send_fenced(request).await }.instrument(span)
        });
        Client::new(service, namespace)
    }

    async fn send_fenced(&self, request: Request<Body>) -> Result<Response<TimedBody>, BoxError> {
        let result =
            match self.fence.as_ref().filter(|_| !request.method().is_safe()).map(Leadership::term)
            {
                None => self.send(request).await,
                Some(None) => Err(NotLeading.into()),
                // Dropping a request closes its connection, which makes the server abandon it.
                Some(Some(term)) => {
                    term.run(self.send(request)).await.unwrap_or_else(|| Err(NotLeading.into()))
                }
            };
        let status = result.as_ref().ok().map(Response::status);
        let span = Span::current();
        span.record("http.response.status_code", status.map(|status| i64::from(status.as_u16())));
        if status.is_none_or(|status| status.is_server_error()) {
            span.record("otel.status_code", "ERROR");
        }
        result
    }

    async fn send(&self, request: Request<Body>) -> Result<Response<TimedBody>, BoxError> {
        let (mut head, body) = request.into_parts();
        if let Some(user) = &self.user {
            head.headers.insert("impersonate-user", user.clone());
        }
        let body = body.collect_bytes().await?;
        let kind = Kind::of(&head);
        self.throttle(&head.method, kind).await;
        let deadline = Instant::now() + self.timeout;

        let mut retries = 0;
        loop {
            let result = self.send_once(&head, body.clone(), deadline).await;
            let failure = match &result {
                Ok(response) => Failure::of_response(response),
                Err(error) => Some(Failure::of_error(error)),
            };
            let delay = failure.and_then(|failure| failure.retry_delay(&head.method, retries));
            let Some(delay) = delay.filter(|delay| Instant::now() + *delay < deadline) else {
                let body_deadline = match kind {
                    Kind::Single => Some(deadline),
                    Kind::Stream(lifetime) => {
                        lifetime.map(|lifetime| Instant::now() + lifetime + WATCH_MARGIN)
                    }
                };
                let size = (kind == Kind::Single).then(|| self.metrics.response_size(&head.method));
                return result.map(|response| {
                    response.map(|body| TimedBody::new(body, body_deadline, size))
                });
            };
            self.metrics.retried(&head.method, result.ok().map(|response| response.status()));
            retries += 1;
            sleep(delay).await;
            self.throttle(&head.method, kind).await;
        }
    }

    async fn throttle(&self, method: &Method, kind: Kind) {
        if let (Some(limit), Kind::Single) = (&self.limit, kind) {
            let wait = limit.reserve(Instant::now());
            self.metrics.throttled(method, wait);
            if !wait.is_zero() {
                sleep(wait).await;
            }
        }
    }

    async fn send_once(
        &self,
        head: &Parts,
        body: Bytes,
        deadline: Instant,
    ) -> Result<Response<Incoming>, BoxError> {
        let (started, size) = (Instant::now(), body.len());
        let sent = self.transport.clone().oneshot(Request::from_parts(head.clone(), body.into()));
        let result =
            timeout_at(deadline, sent).await.unwrap_or_else(|_| Err(DeadlineExceeded.into()));
        self.metrics.sent(
            &head.method,
            result.as_ref().ok().map(Response::status),
            size,
            started.elapsed(),
        );
        result
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Single,
    /// A watch or followed log, with the lifetime that it asked for.
    Stream(Option<Duration>),
}

impl Kind {
    fn of(head: &Parts) -> Self {
        let query = head.uri.query().unwrap_or_default();
        let value = |name| {
            query.split('&').filter_map(|pair| pair.split_once('=')).find(|(key, _)| *key == name)
        };
        if !["watch", "follow"]
            .into_iter()
            .any(|name| matches!(value(name), Some((_, "true" | "1"))))
        {
            return Self::Single;
        }
        let seconds = value("timeoutSeconds").and_then(|(_, seconds)| seconds.parse::<u32>().ok());
        Self::Stream(
            seconds
                .filter(|seconds| *seconds > 0)
                .map(|seconds| Duration::from_secs(seconds.into())),
        )
    }
}

/// Requests outside any span, such as Lease renewals, get none: each would be a trace of its own.
fn span_for(request: &Request<Body>) -> Span {
    if Span::current().is_none() {
        return Span::none();
    }
    tracing::info_span!(
        "request",
        otel.name = request.method().as_str(),
        otel.kind = "client",
        otel.status_code = Empty,
        http.request.method = request.method().as_str(),
        url.path = request.uri().path(),
        http.response.status_code = Empty,
    )
}
