//! authproxy's admission time, memory, and status under churn, beside the Cloud SQL operator's.

mod pods;
mod webhook;

use anyhow::Result;
pub use pods::{churn, memory};
use reconcile_testkit::{Cluster, Controller, Port, User};
use serde_json::{Value, json};
pub use webhook::webhook;

use super::Bench;
use super::figures::OURS;
use crate::peer::cloud_sql::{Installation, WEBHOOK_URL};

const API: &str = "cloudsql.cloud.google.com/v1";
const KIND: &str = "AuthProxyWorkload";
const UPSTREAM: &str = "Cloud SQL operator";

struct Running {
    controller: Controller,
    user: User,
    url: String,
    cluster: Cluster,
    _held: (Port, Option<Installation>),
}

async fn start(bench: &Bench, contender: &str) -> Result<Running> {
    let (cluster, program) = bench.cluster_for("authproxy").await?;
    let (user, port) = (cluster.admin_user("measured").await, Port::reserve());
    let Some(peer) = bench.peer.as_ref().filter(|_| contender != OURS) else {
        let url = format!("https://{}", port.address());
        let controller =
            Controller::start(program, &user, &[&format!("--webhook-url={url}")]).await;
        return Ok(Running { controller, user, url, cluster, _held: (port, None) });
    };
    let installation = Installation::new(&cluster, &program).await?;
    let controller = installation.start(&peer.program, &user).await;
    Ok(Running {
        controller,
        user,
        url: WEBHOOK_URL.into(),
        cluster,
        _held: (port, Some(installation)),
    })
}

fn proxy(name: &str, selector: &Value) -> Value {
    let instance = json!({"connectionString": "my-project:us-central1:orders", "hostEnvName": "DB_HOST", "portEnvName": "DB_PORT"});
    json!({"apiVersion": API, "kind": KIND, "metadata": {"name": name}, "spec": {"workloadSelector": selector, "instances": [instance]}})
}

/// A pod of ordinary size.
fn pod(name: &str) -> Value {
    let env: Vec<_> = (0..15)
        .map(|index| json!({"name": format!("SETTING_{index}"), "value": "some-ordinary-value"}))
        .collect();
    let labels = json!({
        "app.kubernetes.io/name": "orders", "app.kubernetes.io/instance": "orders-production",
        "app.kubernetes.io/version": "1.42.0", "pod-template-hash": "6d4cf56db6",
    });
    let container = json!({
        "name": "app", "image": "registry.example.com/shop/orders:1.42.0", "env": env, "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}, "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": {"containers": [container]}})
}
