//! The proxy between a controller and the API server.
//!
//! It acts with the controller's credentials, so it serves only the holder of its own kubeconfig.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::call::{Call, WATCH};
use super::point::Fault;
use super::state::send;
use super::traffic::{Busy, Traffic, Turn};
use super::watch;
use crate::pki::Authority;
use crate::{OrFail, Process, User};

const RIVAL_LABEL: &str = "testkit.fixpoint.dev/conflict";

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// A socket that a controller may already connect to.
pub(super) struct Listener {
    tcp: TcpListener,
    tls: TlsAcceptor,
}

pub(super) struct Proxy {
    pub upstream: Client,
    pub admin: Client,
    pub traffic: Arc<Mutex<Traffic>>,
    pub controller: Weak<Mutex<Process>>,
}

impl Listener {
    /// Listens on loopback, and writes a `kubeconfig` that leads there.
    pub async fn bind(kubeconfig: &Path, namespace: &str) -> Self {
        let tcp = TcpListener::bind("127.0.0.1:0").await.or_fail("listen for the controller");
        let address = tcp.local_addr().or_fail("find the proxy's address");
        let authority = Authority::new();
        let identity = authority.client("controller", None);
        let context = json!({"cluster": "proxy", "user": "controller", "namespace": namespace});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": context}],
            "clusters": [{"name": "proxy", "cluster": {
                "server": format!("https://{address}"),
                "certificate-authority-data": BASE64_STANDARD.encode(authority.certificate()),
            }}],
            "users": [{"name": "controller", "user": {
                "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
                "client-key-data": BASE64_STANDARD.encode(identity.key),
            }}],
        });
        fs::write(kubeconfig, config.to_string()).or_fail("write the proxy's kubeconfig");
        Self { tcp, tls: Arc::new(authority.mutual_tls("127.0.0.1")).into() }
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self, proxy: Proxy) -> Infallible {
        let (proxy, mut connections) = (Arc::new(proxy), JoinSet::new());
        loop {
            let (stream, _) = self.tcp.accept().await.or_fail("accept a connection");
            let (tls, proxy) = (self.tls.clone(), Arc::clone(&proxy));
            while connections.try_join_next().is_some() {}
            connections.spawn(async move {
                stream.set_nodelay(true)?;
                let stream = TokioIo::new(tls.accept(stream).await?);
                let service =
                    hyper::service::service_fn(|request| Arc::clone(&proxy).answer(request));
                let served = http1::Builder::new().serve_connection(stream, service);
                served.await.map_err(io::Error::other)
            });
        }
    }
}

/// A client that acts as `user`, and leaves retries to the controller.
pub(super) async fn upstream(user: &User) -> Client {
    let file = Kubeconfig::read_from(user.kubeconfig()).or_fail("read the kubeconfig");
    let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    let mut config = config.or_fail("load the kubeconfig");
    (config.proxy_url, config.default_retry) = (None, false);
    config.try_into().or_fail("build a client")
}

impl Proxy {
    /// An error closes the connection without an answer.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Answer> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let call = Call::parse(&head, &body);
        let turn = self.traffic.lock().request(call.as_ref());
        match (call, turn) {
            (Some(call), Some(turn)) => {
                let busy = Busy::new(&self.traffic);
                // In a task of its own, so that it is recorded even if the controller dies.
                let write = async move {
                    let _busy = busy;
                    self.write(call, turn, head, body).await
                };
                tokio::spawn(write).await?
            }
            (call, _) => {
                let response = self.forward(head, body).await?;
                match call.filter(|call| call.verb == WATCH && response.status().is_success()) {
                    Some(call) => {
                        Ok(response.map(|body| watch::relay(body, call, self.traffic.clone())))
                    }
                    None => Ok(collect(response).await?.map(whole)),
                }
            }
        }
    }

    async fn write(
        &self,
        mut call: Call,
        turn: Turn,
        head: Parts,
        body: Bytes,
    ) -> io::Result<Answer> {
        match turn.fault {
            Some(fault @ (Fault::KillBefore | Fault::Throttle | Fault::ServerError)) => {
                return self.strike(&call, fault);
            }
            Some(Fault::Conflict) if call.conditional => self.outdate(&call).await?,
            _ => {}
        }
        let response = collect(self.forward(head, body).await?).await?;
        if call.name.is_empty() {
            let created: Value = serde_json::from_slice(response.body()).unwrap_or_default();
            created["metadata"]["name"].as_str().unwrap_or_default().clone_into(&mut call.name);
        }
        self.traffic.lock().answered(&call, turn, response.status());
        match turn.fault {
            Some(fault @ (Fault::KillAfter | Fault::LoseResponse)) => {
                return self.strike(&call, fault);
            }
            // A JSON patch whose test fails gets 422.
            Some(Fault::Conflict) if matches!(response.status().as_u16(), 409 | 422) => {
                self.traffic.lock().fire(&call);
            }
            _ => {}
        }
        Ok(response.map(whole))
    }

    /// What the controller gets in place of the server's answer.
    fn strike(&self, call: &Call, fault: Fault) -> io::Result<Answer> {
        self.traffic.lock().fire(call);
        let answer = Response::builder().header(CONTENT_TYPE, "application/json");
        let (answer, status, reason) = match fault {
            Fault::Throttle => {
                (answer.header(RETRY_AFTER, 1), StatusCode::TOO_MANY_REQUESTS, "TooManyRequests")
            }
            Fault::ServerError => (answer, StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
            _ => {
                let kills = matches!(fault, Fault::KillBefore | Fault::KillAfter);
                if let Some(controller) = self.controller.upgrade().filter(|_| kills) {
                    controller.lock().kill();
                }
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
        };
        let body = whole(refusal(status.as_u16(), reason).to_string().into());
        answer.status(status).body(body).map_err(io::Error::other)
    }

    /// Changes an object and changes it back. A made-up 409 would be unfair to a controller that
    /// counts on the event that follows a real one.
    async fn outdate(&self, call: &Call) -> io::Result<()> {
        for value in [json!("true"), Value::Null] {
            let patch = json!({"metadata": {"labels": {RIVAL_LABEL: value}}});
            let sent = send(&self.admin, Method::PATCH, &call.object(), Some(patch)).await;
            sent.map_err(io::Error::other)?;
        }
        Ok(())
    }

    async fn forward(
        &self,
        mut head: Parts,
        body: Bytes,
    ) -> io::Result<Response<kube::client::Body>> {
        for name in [HOST, ACCEPT_ENCODING, TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        if let Some(accept) = head.headers.get(ACCEPT).and_then(only_json) {
            head.headers.insert(ACCEPT, accept);
        }
        let sent = self.upstream.send(Request::from_parts(head, body.into())).await;
        sent.map_err(io::Error::other)
    }
}

/// Go clients prefer protobuf but take JSON, in which events can be told apart.
fn only_json(accept: &HeaderValue) -> Option<HeaderValue> {
    let is_json = |kind: &&str| kind.contains("application/json") || kind.contains("*/*");
    let kinds: Vec<_> = accept.to_str().ok()?.split(',').filter(is_json).collect();
    HeaderValue::from_str(kinds.join(",").trim()).ok().filter(|kinds| !kinds.is_empty())
}

async fn collect(response: Response<kube::client::Body>) -> io::Result<Response<Bytes>> {
    let (mut head, body) = response.into_parts();
    head.headers.remove(TRANSFER_ENCODING);
    Ok(Response::from_parts(head, body.collect_bytes().await.map_err(io::Error::other)?))
}

fn whole(body: Bytes) -> UnsyncBoxBody<Bytes, Infallible> {
    Full::new(body).boxed_unsync()
}

pub(super) fn refusal(code: u16, reason: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "a fault from the crash explorer",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protobuf_is_declined_only_where_json_will_do() {
        let narrowed = |accept| only_json(&HeaderValue::from_static(accept));
        let both = "application/vnd.kubernetes.protobuf, application/json;as=Table";
        assert_eq!(narrowed(both).unwrap(), "application/json;as=Table");
        assert_eq!(narrowed("application/vnd.kubernetes.protobuf, */*").unwrap(), "*/*");
        assert_eq!(narrowed("application/com.github.proto-openapi.spec.v2@v1.0+protobuf"), None);
    }
}
