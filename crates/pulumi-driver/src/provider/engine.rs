//! The engine's service, which every plugin expects. Only its log has substance.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{future, io};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{
    grpc,
    wire::{self, log_request::Severity},
};

const MAX_MESSAGES: usize = 5;

/// The first errors and warnings that a plugin logs about one resource while this exists. Some
/// providers give the cause of a failure only there.
pub struct ErrorLog(Arc<Listener>);

struct Listener {
    urn: String,
    errors: Mutex<Vec<String>>,
    warnings: Mutex<Vec<String>>,
}

impl ErrorLog {
    /// The errors so far. They may hold secrets.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.errors.lock())
    }

    /// The warnings so far. They may hold secrets.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.0.warnings.lock())
    }
}

type Listeners = Arc<Mutex<Vec<Weak<Listener>>>>;

/// Serves until it is dropped.
pub(super) struct Engine {
    pub address: SocketAddr,
    listeners: Listeners,
    _server: AbortOnDropHandle<()>,
}

impl Engine {
    pub async fn start() -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, listeners) = (socket.local_addr()?, Listeners::default());
        let server = tokio::spawn(serve(socket, listeners.clone()));
        Ok(Self { address, listeners, _server: AbortOnDropHandle::new(server) })
    }

    pub fn listen(&self, urn: String) -> ErrorLog {
        let listener =
            Arc::new(Listener { urn, errors: Mutex::default(), warnings: Mutex::default() });
        let mut listeners = self.listeners.lock();
        listeners.retain(|known| known.strong_count() > 0);
        listeners.push(Arc::downgrade(&listener));
        ErrorLog(listener)
    }
}

async fn serve(socket: TcpListener, listeners: Listeners) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        let Ok((tcp, _)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = tcp.set_nodelay(true);
        let listeners = listeners.clone();
        let service = service_fn(move |request| answer(request, listeners.clone()));
        let builder = http2::Builder::new(TokioExecutor::new());
        connections.spawn(builder.serve_connection(TokioIo::new(tcp), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    listeners: Listeners,
) -> Result<Response<BoxBody<Bytes, Infallible>>, Box<dyn std::error::Error + Send + Sync>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, grpc::MAX_MESSAGE_BYTES).collect().await?.to_bytes();
    let method = head.uri.path().strip_prefix("/pulumirpc.Engine/");
    if method == Some("Log") {
        deliver(grpc::unframe(&body)?, &listeners);
    }
    // An empty message answers each of the engine's calls. Go plugins also check its health, and
    // exit on any error but Unimplemented.
    let (reply, code) = match method {
        Some(_) => (grpc::frame(&()), grpc::OK),
        None => (Bytes::new(), grpc::UNIMPLEMENTED),
    };
    let mut trailers = HeaderMap::new();
    trailers.insert(grpc::STATUS, HeaderValue::from_static(code));
    let body = Full::new(reply).with_trailers(future::ready(Some(Ok(trailers))));
    Ok(Response::builder().header(header::CONTENT_TYPE, grpc::CONTENT_TYPE).body(body.boxed())?)
}

fn deliver(entry: wire::LogRequest, listeners: &Listeners) {
    if !matches!(entry.severity(), Severity::Warning | Severity::Error) {
        return;
    }
    let listeners = listeners.lock();
    let mut matching = listeners.iter().filter_map(Weak::upgrade).filter(|it| it.urn == entry.urn);
    // If two resources share a URN, the message may hold the secrets of either.
    if let (Some(only), None) = (matching.next(), matching.next()) {
        let is_error = entry.severity() == Severity::Error;
        let mut messages = if is_error { &only.errors } else { &only.warnings }.lock();
        if messages.len() < MAX_MESSAGES {
            messages.push(entry.message);
        }
    }
}
