//! A proxy in every pod, and a status that forgets the pods that are gone.

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use kube::api::PostParams;
use reconcile_testkit::{Port, Scope, eventually};
use serde_json::{Value, json};

use super::failures::GROWING_STATUS;
use super::{Demo, Shown, show_requests, step};

const API: &str = "cloudsql.cloud.google.com/v1";
const KIND: &str = "AuthProxyWorkload";
const WAVES: usize = 5;
const PODS_IN_A_WAVE: usize = 100;

pub async fn play(demo: &Demo) -> Result<Shown> {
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
    let before = status_with(&orders, 1).await;
    println!("  the status takes {} bytes and lists {:?}", bytes(&before), listed(&before));

    GROWING_STATUS.announce();
    step(&format!(
        "Letting {WAVES} waves of {PODS_IN_A_WAVE} pods come and go, each with a name of its own."
    ));
    let mark = audit.settle(&user).await;
    let mut after = before.clone();
    for wave in 1..=WAVES {
        let names = || stream::iter(0..PODS_IN_A_WAVE).map(|index| format!("job-{wave}-{index}"));
        names().for_each_concurrent(8, async |name| drop(orders.create(pod(&name)).await)).await;
        let full = bytes(&status_with(&orders, 1 + PODS_IN_A_WAVE).await);
        names().for_each_concurrent(8, async |name| orders.delete("v1", "Pod", &name).await).await;
        after = status_with(&orders, 1).await;
        println!("  wave {wave}: the status takes {full} bytes, and then {}", bytes(&after));
    }
    show_requests(&audit.since(mark).await.by(&user));
    demo.show_rest(&user).await?;

    let gone = listed(&after).into_iter().filter(|name| *name != "web").count();
    let absence = GROWING_STATUS.rule_out(
        &format!("After {} pods came and went", WAVES * PODS_IN_A_WAVE),
        &[
            (gone, "still listed"),
            (bytes(&after).saturating_sub(bytes(&before)), "bytes of growth"),
        ],
    )?;
    Ok(Shown { controller, absences: vec![absence] })
}

/// Waits until this many pods are counted, and returns the status.
async fn status_with(orders: &Scope, pods: usize) -> Value {
    let counted = |db: &Value| db["status"]["pods"] == pods && db["status"]["currentPods"] == pods;
    orders.wait_for(API, KIND, "db", counted).await["status"].take()
}

fn listed(status: &Value) -> Vec<&str> {
    let entries = status["WorkloadStatus"].as_array().into_iter().flatten();
    entries.filter_map(|entry| entry["name"].as_str()).collect()
}

fn bytes(status: &Value) -> usize {
    status.to_string().len()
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
