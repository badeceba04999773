//! What a Service does for the webhook on a cluster with nodes, and a caller that is not the API server.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use reconcile_testkit::{Port, Scope};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::{objects::text, rig::CONFIGURATION};

/// Leads each new connection to the next of its endpoints. Connections outlast the removal of theirs.
pub struct Service {
    endpoints: Arc<Mutex<Vec<std::net::SocketAddr>>>,
    _task: JoinSet<()>,
}

impl Service {
    pub async fn listen(port: &Port) -> Self {
        let listener = TcpListener::bind(port.address()).await.unwrap();
        let endpoints = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&endpoints);
        let task = async move {
            for turn in 0_usize.. {
                let (mut caller, _) = listener.accept().await.unwrap();
                let endpoints = shared.lock().unwrap().clone();
                let Some(&endpoint) = endpoints.get(turn % endpoints.len().max(1)) else {
                    continue;
                };
                tokio::spawn(async move {
                    let mut replica = TcpStream::connect(endpoint).await?;
                    caller.set_nodelay(true).and(replica.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut caller, &mut replica).await
                });
            }
        };
        Self { endpoints, _task: JoinSet::from_iter([task]) }
    }

    pub fn lead_to(&self, ports: &[&Port]) {
        *self.endpoints.lock().unwrap() = ports.iter().map(|port| port.address()).collect();
    }
}

/// Puts pods to one replica, whichever the API server would choose.
pub struct Caller {
    client: reqwest::Client,
    url: String,
}

impl Caller {
    pub async fn new(cluster: &Scope, port: &Port) -> Self {
        let url = format!("https://{}/mutate-pods", port.address());
        Self { client: client(&bundle(cluster).await), url }
    }

    pub async fn gets_proxy(&self, ns: &Scope, pod: &Value) -> bool {
        let answer = self.client.post(&self.url).json(&review(ns.name(), pod)).send().await;
        let answer: Value = answer.unwrap().json().await.unwrap();
        assert_eq!(answer["response"]["allowed"], true, "{answer}");
        answer["response"]["patch"].is_string()
    }
}

/// The authorities that the API server has been told to trust.
pub async fn bundle(cluster: &Scope) -> Vec<u8> {
    let configuration = cluster.get(CONFIGURATION.0, CONFIGURATION.1, CONFIGURATION.2).await;
    BASE64_STANDARD.decode(text(&configuration["webhooks"][0]["clientConfig"]["caBundle"])).unwrap()
}

pub fn client(bundle: &[u8]) -> reqwest::Client {
    let authorities = reqwest::Certificate::from_pem_bundle(bundle).unwrap();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(authorities)
        .tls_info(true)
        .build()
        .unwrap()
}

pub fn review(namespace: &str, object: &Value) -> Value {
    let request =
        json!({"uid": "1", "operation": "CREATE", "namespace": namespace, "object": object});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
