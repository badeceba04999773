//! authproxy, installed by its chart, injecting the real proxy. `src/proxy/main.rs` says how that is confined.

use std::cell::Cell;

use kube::api::PostParams;
use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};

use crate::harness::{Bed, Release, Scenario, eventually, items, log_of, name_of, scenario};

const CONTROLLER: &str = "authproxy";
const API: &str = "cloudsql.cloud.google.com/v1";
const KIND: &str = "AuthProxyWorkload";

pub const SCENARIOS: &[Scenario] = &[
    scenario!(a_deployment_gets_rolls_and_loses_the_proxy, needs_node),
    scenario!(a_job_reaches_the_database_and_completes, needs_node),
    scenario!(a_pod_that_missed_injection_is_repaired, needs_node),
    scenario!(a_recreated_proxy_moves_the_application_to_its_database, needs_node),
    scenario!(a_root_pod_under_a_limit_range_keeps_running_and_outlives_a_killed_proxy, needs_node),
    scenario!(an_upgrade_misses_no_pod),
];

async fn a_deployment_gets_rolls_and_loses_the_proxy(bed: &Bed) {
    let release = install(bed).await;
    let ns = closed_namespace(bed).await;
    ns.create(proxy(bed, "Deployment")).await;
    ns.create(deployment(&bed.fixture("app", &[]))).await;
    let first = rolled_out(&ns, "1").await;
    let log = log_of(&ns, &first, &sidecar(&ns)).await.expect("the proxy's log");
    assert!(
        log.contains("Listening on 127.0.0.1:5000") && log.contains("ready for new connections"),
        "{log}"
    );

    let second = roll_out(&ns).await;
    let limit = json!({"name": "CSQL_PROXY_MAX_CONNECTIONS", "value": "7"});
    assert!(items(&second["spec"]["initContainers"][0]["env"]).contains(&limit));
    let db = ns.wait_for_condition(API, KIND, "db", "Ready", "True").await;
    assert_eq!((&db["status"]["pods"], &db["status"]["currentPods"]), (&json!(1), &json!(1)));

    let (audit, user) = (bed.node().audit(), release.user().await);
    let mark = audit.settle(&user).await;
    audit.assert_stays_quiet(&user, std::time::Duration::from_secs(5)).await;
    audit.assert_quiet(mark, &user).await;
    let scraped =
        release.scrape(&release.leader("76941ffa.cloud.google.com").await).await.to_string();
    let own = release
        .metrics_in_use()
        .await
        .into_iter()
        .filter(|name| name.contains("webhook") || name.contains("authproxy"));
    assert_eq!(
        own.inspect(|name| assert!(scraped.contains(name), "{name} is not served")).count(),
        3
    );

    ns.delete(API, KIND, "db").await;
    ns.wait_until_gone(API, KIND, "db").await;
    assert!(rolled_out(&ns, "3").await["spec"]["initContainers"].is_null());
}

async fn a_job_reaches_the_database_and_completes(bed: &Bed) {
    install(bed).await;
    let ns = closed_namespace(bed).await;
    let mut db = proxy(bed, "Job");
    let socket = json!({"connectionString": "project:region:db", "unixSocketPath": "/sockets/db"});
    db["spec"]["instances"] = json!([db["spec"]["instances"][0], socket]);
    ns.create(db).await;
    let query = bed.fixture("app", &["expect", "http://$(DB_HOST):$(DB_PORT)", "database"]);
    let spec = json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [query]}}});
    ns.create(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "app"}, "spec": spec}),
    )
    .await;

    ns.wait_for_condition("batch/v1", "Job", "app", "Complete", "True").await;
    let pod = ns.list("v1", "Pod").await.remove(0);
    let log = log_of(&ns, &pod, &sidecar(&ns)).await.expect("the proxy's log");
    for line in ["Listening on /sockets/db", "Accepted connection", "SIGTERM signal received"] {
        assert!(log.contains(line), "{log}");
    }
    assert_eq!(pod["status"]["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
}

async fn a_pod_that_missed_injection_is_repaired(bed: &Bed) {
    install(bed).await;
    let ns = closed_namespace(bed).await;
    ns.create(deployment(&bed.fixture("app", &["--no-such-flag"]))).await;
    let crashing =
        eventually("a pod", || async { ns.list("v1", "Pod").await.pop().ok_or("none") }).await;
    // Selecting the pods themselves starts no rollout.
    let mut db = proxy(bed, "Pod");
    db["spec"]["workloadSelector"] = json!({"kind": "Pod", "selector": {}});
    ns.create(db).await;

    ns.wait_until_gone("v1", "Pod", name_of(&crashing)).await;
    ns.wait_for(API, KIND, "db", |db| {
        db["status"]["currentPods"] == 1 && db["status"]["repairs"].is_null()
    })
    .await;
    assert_eq!(ns.list("apps/v1", "ReplicaSet").await.len(), 1);
}

async fn a_recreated_proxy_moves_the_application_to_its_database(bed: &Bed) {
    install(bed).await;
    let ns = closed_namespace(bed).await;
    // Without a database its new pods are never ready, so the old pod outlasts the deletion.
    let mut app = bed.fixture("app", &["relay", "$(DB_URL)"]);
    app["env"] = json!([{"name": "DB_URL", "value": "http://$(DB_HOST):$(DB_PORT)"}]);
    app["readinessProbe"] = json!({"httpGet": {"port": 8080}, "periodSeconds": 1});
    ns.create(deployment(&app)).await;
    eventually("a pod", || async { ns.list("v1", "Pod").await.pop().ok_or("none") }).await;

    let mut db = proxy(bed, "Deployment");
    for (instance, answer) in [("db", "database"), ("second", "second database")] {
        if ns.find(API, KIND, "db").await.is_some() {
            ns.delete(API, KIND, "db").await;
            ns.wait_until_gone(API, KIND, "db").await;
        }
        db["spec"]["instances"][0]["connectionString"] =
            format!("project:region:{instance}").into();
        ns.create(db.clone()).await;
        ns.wait_for_condition(API, KIND, "db", "Ready", "True").await;
        let pod = only_pod(&ns).await;
        let log = log_of(&ns, &pod, "app").await.expect("the application's log");
        assert_eq!(log.lines().last(), Some(answer), "{log}");
    }
}

async fn a_root_pod_under_a_limit_range_keeps_running_and_outlives_a_killed_proxy(bed: &Bed) {
    install(bed).await;
    let ns = closed(bed.namespace("proxy").await).await;
    let limits = json!([{"type": "Container", "default": {"cpu": "200m", "memory": "256Mi"}}]);
    ns.create(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {"limits": limits}})).await;
    let mut app = deployment(&json!({"name": "app", "image": bed.image("fixture")}));
    app["spec"]["strategy"] = json!({"type": "Recreate"});
    app["spec"]["template"]["spec"]["securityContext"] = json!({"runAsUser": 0});
    ns.create(app).await;
    let first = rolled_out(&ns, "1").await;

    let mut db = proxy(bed, "Deployment");
    db["spec"]["instances"] =
        json!([{"connectionString": "project:region:db", "unixSocketPath": "/sockets/db"}]);
    db["spec"]["authProxyContainer"]["resources"] = json!({"requests": {"cpu": "1"}});
    ns.create(db).await;
    ns.wait_for(API, KIND, "db", |db| condition(db, "Ready")["reason"] == "PodsRefused").await;
    assert_eq!(name_of(&rolled_out(&ns, "1").await), name_of(&first));

    ns.patch(API, KIND, "db", json!({"spec": {"authProxyContainer": {"resources": null}}})).await;
    let second = rolled_out(&ns, "2").await;
    assert_eq!(second["spec"]["initContainers"][0]["resources"]["requests"]["cpu"], "200m");

    bed.node().crash(
        &json!({"status": {"containerStatuses": second["status"]["initContainerStatuses"]}}),
    );
    ns.wait_until_gone("v1", "Pod", name_of(&second)).await;
    rolled_out(&ns, "2").await;
    let events = ns.list("v1", "Event").await;
    let repair = events.iter().find(|event| event["reason"] == "PodDeleted").expect("an Event");
    assert!(repair["message"].to_string().contains("socket that it left behind"), "{repair}");
    ns.wait_for_condition(API, KIND, "db", "Ready", "True").await;
}

async fn an_upgrade_misses_no_pod(bed: &Bed) {
    let release = install(bed).await;
    let ns = bed.restricted_namespace("upgrade").await;
    ns.create(proxy(bed, "Pod")).await;
    ns.wait_for_condition(API, KIND, "db", "Ready", "True").await;
    let (before, upgraded) = (release.pods().await, Cell::new(false));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": {"containers": [bed.fixture("app", &[])]}});

    let upgrade = async {
        release
            .upgrade(json!({"config": {"logLevel": "debug"}, "webhook": {"timeoutSeconds": 10}}))
            .await;
        upgraded.set(true);
    };
    let admit = async {
        while !upgraded.get() {
            let admitted = dry_run(&ns, &pod).await.expect("an admitted pod");
            assert_eq!(admitted["spec"]["initContainers"][0]["name"], sidecar(&ns));
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::join!(upgrade, admit);
    let after = release.pods().await;
    assert!(
        after.len() == 2
            && after.iter().all(|new| before.iter().all(|old| name_of(old) != name_of(new)))
    );
}

/// Installs the controller, and waits until a Deployment in a new namespace runs the proxy.
pub async fn serve_one(bed: &Bed) -> Scope {
    install(bed).await;
    let ns = closed_namespace(bed).await;
    ns.create(proxy(bed, "Deployment")).await;
    ns.create(deployment(&bed.fixture("app", &[]))).await;
    rolled_out(&ns, "1").await;
    ns
}

/// Limits the proxy to seven connections, and returns the pod that results.
pub async fn roll_out(ns: &Scope) -> Value {
    ns.patch(API, KIND, "db", json!({"spec": {"authProxyContainer": {"maxConnections": 7}}})).await;
    rolled_out(ns, "2").await
}

/// Also waits until the Service leads to it.
async fn install(bed: &Bed) -> Release<'_> {
    let release = bed.install(CONTROLLER, json!({"webhook": {"timeoutSeconds": 10}})).await;
    let probe = proxy(bed, "Pod");
    eventually("the webhooks to answer", || dry_run(&release.ns, &probe)).await;
    release
}

async fn closed_namespace(bed: &Bed) -> Scope {
    closed(bed.restricted_namespace("proxy").await).await
}

/// kind's network enforces the policy. That of `.ci/kind` does not, but has no route out.
async fn closed(ns: Scope) -> Scope {
    let spec = json!({"podSelector": {}, "policyTypes": ["Egress"]});
    ns.create(json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"}, "spec": spec})).await;
    ns
}

fn proxy(bed: &Bed, kind: &str) -> Value {
    json!({
        "apiVersion": API, "kind": KIND, "metadata": {"name": "db"},
        "spec": {
            "workloadSelector": {"kind": kind, "name": "app"},
            "instances": [{"connectionString": "project:region:db", "hostEnvName": "DB_HOST", "portEnvName": "DB_PORT"}],
            "authProxyContainer": {"image": bed.image("cloud-sql-proxy"), "resources": {"requests": {"cpu": "10m"}}},
        },
    })
}

fn deployment(container: &Value) -> Value {
    let labels = json!({"app": "app"});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    })
}

fn sidecar(ns: &Scope) -> String {
    format!("csql-{}-db", ns.name())
}

/// Waits until exactly this revision runs alone, and returns its pod.
async fn rolled_out(ns: &Scope, revision: &str) -> Value {
    let done = |app: &Value| {
        let status = &app["status"];
        app["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == revision
            && status["observedGeneration"] == app["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "readyReplicas"]
                .iter()
                .all(|count| status[count] == 1)
    };
    ns.wait_for("apps/v1", "Deployment", "app", done).await;
    only_pod(ns).await
}

async fn only_pod(ns: &Scope) -> Value {
    eventually("the old pod to go", || async {
        <[Value; 1]>::try_from(ns.list("v1", "Pod").await)
            .map(|[pod]| pod)
            .map_err(|pods| pods.len())
    })
    .await
}

async fn dry_run(ns: &Scope, object: &Value) -> kube::Result<Value> {
    let text = |field: &str| object[field].as_str().expect("an object has a type");
    let (api, params) = (
        ns.api(text("apiVersion"), text("kind")).await,
        PostParams { dry_run: true, field_manager: None },
    );
    api.create(&params, &serde_json::from_value(object.clone()).expect("an object"))
        .await
        .map(|created| json!(created))
}
