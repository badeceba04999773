//! A proxy in every pod, and a status that forgets the pods that are gone.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use kube::api::PostParams;
use reconcile_testkit::{Controller, Port, Scope, eventually};
use serde_json::{Value, json};

use super::{Demo, show_requests, step};

const API: &str = "cloudsql.cloud.google.com/v1";
const KIND: &str = "AuthProxyWorkload";
const PASSING_PODS: usize = 500;

pub async fn play(demo: &Demo) -> Result<Controller> {
    let port = Port::reserve();
    let (controller, user) =
        demo.start("authproxy", &[&format!("--webhook-url=https://{}", port.address())]).await?;
    let (orders, audit) = (demo.namespace("orders").await, demo.cluster.audit());

    step(
        "Trying an AuthProxyWorkload with a query in its connection string and a port out of range.",
    );
    let invalid =
        serde_json::from_value(proxy("shop:us-central1:orders?address=0.0.0.0", Some(70_000)))?;
    let (api, dry_run) =
        (orders.api(API, KIND).await, PostParams { dry_run: true, field_manager: None });
    let refusal = eventually("the API server to call the webhook", || async {
        match api.create(&dry_run, &invalid).await {
            Err(kube::Error::Api(status)) if status.is_invalid() => Ok(status),
            other => Err(format!("{other:?}")),
        }
    })
    .await;
    for cause in refusal.details.context("the refusal names no field")?.causes {
        println!("  {}: {}", cause.field, cause.message);
    }

    step("Creating a valid one for every pod in the namespace, and then a pod.");
    orders.create(proxy("shop:us-central1:orders", None)).await;
    let web = orders.create(pod("web")).await;
    let (sidecar, variable) =
        (&web["spec"]["initContainers"][0], &web["spec"]["containers"][0]["env"][0]);
    ensure!(sidecar["restartPolicy"] == "Always", "the pod has no sidecar: {web}");
    println!("  sidecar {} with {}", sidecar["name"], sidecar["args"]);
    println!("  the application gets {} = {}", variable["name"], variable["value"]);
    let before = show_status(&orders).await;

    step(&format!("Letting {PASSING_PODS} more pods come and go, each with a name of its own."));
    let mark = audit.settle(&user).await;
    let come_and_go = async |index: usize| {
        let name = format!("batch-{index}");
        orders.create(pod(&name)).await;
        orders.delete("v1", "Pod", &name).await;
    };
    stream::iter(0..PASSING_PODS).for_each_concurrent(8, come_and_go).await;
    audit.settle(&user).await;
    show_requests(&audit.since(mark).await.by(&user));
    ensure!(show_status(&orders).await == before, "the pods left a trace in the status");

    demo.show_rest(&user).await?;
    Ok(controller)
}

/// Waits until only the first pod is counted, and returns the status.
async fn show_status(orders: &Scope) -> Value {
    let alone = |db: &Value| db["status"]["pods"] == 1 && db["status"]["currentPods"] == 1;
    let status = orders.wait_for(API, KIND, "db", alone).await["status"].take();
    let listed: Value = status["WorkloadStatus"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|entry| entry["name"].clone())
        .collect();
    println!("  the status takes {} bytes and lists {listed}", status.to_string().len());
    status
}

fn proxy(connection: &str, port: Option<u32>) -> Value {
    json!({
        "apiVersion": API, "kind": KIND, "metadata": {"name": "db"},
        "spec": {
            "workloadSelector": {"kind": "Pod", "selector": {}},
            "instances": [{"connectionString": connection, "port": port, "portEnvName": "DB_PORT"}],
        },
    })
}

fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [{"name": "app", "image": "app"}]}})
}
