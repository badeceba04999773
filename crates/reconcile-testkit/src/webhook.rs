//! A mutating admission webhook on loopback, driven by a closure.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::pki::{Authority, Identity};
use crate::{OrFail, Port, Scope, eventually, unique};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const KIND: &str = "MutatingWebhookConfiguration";
const PROBE: &str = "testkit-webhook-probe";

/// A registered webhook, served by the test's runtime until it is dropped.
///
/// It fails closed, so that no write slips past it unaltered. Once it is dropped, the writes that
/// it covered are refused; [`remove`](Self::remove) it if the test goes on.
#[must_use = "the webhook stops serving when it is dropped"]
pub struct Webhook {
    scope: Scope,
    name: String,
    server: JoinHandle<()>,
    _port: Port,
}

impl Scope {
    /// Lets `mutate` alter every object of `resources` (plurals, in any group) that is created or
    /// updated in this scope's namespace. It is in force when this returns.
    pub async fn mutating_webhook(
        &self,
        resources: &[&str],
        mutate: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Webhook {
        assert!(self.namespace.is_some(), "a webhook needs a scope with a namespace");
        let (authority, port, name) = (Authority::new(), Port::reserve(), unique("webhook"));
        let server = serve(&port, &authority.server(&["127.0.0.1"]), mutate).await;
        let hook = |path: &str, resources: &[&str], labels: Value| {
            json!({
                "name": format!("{path}.testkit.fixpoint.dev"),
                "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": {
                    "url": format!("https://{}/{path}", port.address()),
                    "caBundle": BASE64_STANDARD.encode(authority.certificate()),
                },
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name()}},
                "objectSelector": {"matchLabels": labels},
                "rules": [{
                    "operations": ["CREATE", "UPDATE"], "scope": "Namespaced",
                    "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources,
                }],
            })
        };
        self.create(json!({
            "apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name},
            "webhooks": [
                hook("probe", &["configmaps"], json!({PROBE: name})),
                hook("mutate", resources, json!({})),
            ],
        }))
        .await;
        let webhook = Webhook { scope: self.clone(), name, server, _port: port };
        webhook.wait_until_in_force(true).await;
        webhook
    }
}

impl Webhook {
    /// Unregisters the webhook, and waits until the API server no longer calls it.
    pub async fn remove(self) {
        self.scope.delete(API_VERSION, KIND, &self.name).await;
        self.wait_until_in_force(false).await;
    }

    /// The configuration's two hooks take effect together, so a dry run of one shows both.
    async fn wait_until_in_force(&self, expected: bool) {
        let api = self.scope.api("v1", "ConfigMap").await;
        let probe = kube::api::Patch::Apply(json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": PROBE, "labels": {PROBE: self.name}},
        }));
        let params = kube::api::PatchParams::apply("testkit").dry_run();
        eventually("the API server to notice the webhook's configuration", || async {
            let result = api.patch(PROBE, &params, &probe).await.map_err(|e| e.to_string())?;
            let called = result.data["data"]["probed"] == "yes";
            if called == expected { Ok(()) } else { Err(format!("called: {called}")) }
        })
        .await;
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(
    port: &Port,
    identity: &Identity,
    mutate: impl Fn(&mut Value) + Send + Sync + 'static,
) -> JoinHandle<()> {
    let mutate = Arc::new(mutate);
    let on_mutate = move |Json(review): Json<Value>| async move {
        let is_probe = review["request"]["name"] == PROBE;
        answer(&review, |object| {
            if !is_probe {
                mutate(object);
            }
        })
    };
    let on_probe = |Json(review): Json<Value>| async move {
        answer(&review, |object| object["data"] = json!({"probed": "yes"}))
    };
    let routes = Router::new().route("/mutate", post(on_mutate)).route("/probe", post(on_probe));

    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes());
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .or_fail("choose TLS versions")
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.or_fail("read a certificate")],
            key.or_fail("read a key"),
        )
        .or_fail("configure TLS");
    let tcp = TcpListener::bind(port.address()).await.or_fail("listen for the webhook");
    let listener = TlsListener { tcp, tls: Arc::new(config).into() };
    tokio::spawn(async { axum::serve(listener, routes).await.or_fail("serve the webhook") })
}

fn answer(review: &Value, mutate: impl FnOnce(&mut Value)) -> Json<Value> {
    let request = &review["request"];
    let mut object = request["object"].clone();
    mutate(&mut object);
    let patch = json_patch::diff(&request["object"], &object);
    Json(json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {
            "uid": request["uid"], "allowed": true,
            "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
        },
    }))
}

struct TlsListener {
    tcp: TcpListener,
    tls: TlsAcceptor,
}

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = axum::serve::Listener::accept(&mut self.tcp).await;
            if let Ok(stream) = self.tls.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
