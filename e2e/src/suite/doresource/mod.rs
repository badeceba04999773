//! doresource, installed by its chart, with the fixture provider in runner pods.

pub mod benchmark;
mod database;

use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::database::the_database_example_works_with_workload_identity;
use crate::harness::{
    Bed, PLATFORM_GROUP, Release, Scenario, eventually, log_of, name_of, scenario,
};

const API: &str = "do.pulumi.com/v1alpha1";
const RESOURCE: &str = "DoResource";
const PACKAGE: &str = "fixture@1.0.0";
const LEASE: &str = "e2b1711b.pulumi.com";
const RUNNERS: &str = "fixpoint.dev/runner";
const CANARY: &str = "canary-e2e-4b1d";
const CHAIN: usize = 13;

pub const SCENARIOS: &[Scenario] = &[
    scenario!(the_database_example_works_with_workload_identity),
    scenario!(a_platform_api_works_in_pool_mode, needs_node),
    scenario!(a_platform_api_works_in_job_mode, needs_node),
];

async fn a_platform_api_works_in_pool_mode(bed: &Bed) {
    let runner = json!({"mode": "pool", "namespaceMode": "resource"});
    let release = install(bed, &runner).await;
    let ns = bed.restricted_namespace("tenant").await;
    provision(bed, &ns, &ns).await;
    assert!(
        release.ns.list_labelled("v1", "Pod", RUNNERS).await.is_empty(),
        "a tenant's runner is in our namespace"
    );

    crash_during_a_create(bed, &release, &ns).await;

    // The runner retires when idle, and another runs the component.
    wait_for_no_runner(&ns).await;
    ns.create(resource("pair", json!({"type": "fixture:index:Pair", "properties": {"name": "p"}})))
        .await;
    ns.wait_for_condition(API, RESOURCE, "pair", "Ready", "True").await;
    release.upgrade(with_open_metrics(values(bed, &runner))).await;
    tear_down(bed, &release, &ns).await;
}

async fn a_platform_api_works_in_job_mode(bed: &Bed) {
    let release =
        bed.install("doresource", with_open_metrics(values(bed, &json!({"mode": "job"})))).await;
    let ns = bed.restricted_namespace("tenant").await;
    provision(bed, &ns, &release.ns).await;
    crash_during_a_create(bed, &release, &ns).await;
    collect_a_job_of_doplanes(bed, &release, &ns).await;
    tear_down(bed, &release, &ns).await;
}

/// Installs the controller, and waits until a resource is ready.
pub async fn serve_one(bed: &Bed) {
    let release = install(bed, &json!({"mode": "pool"})).await;
    let ns = bed.restricted_namespace("tenant").await;
    keep_offline(&release.ns).await;
    ns.create(resource("item", json!({"type": "fixture:index:Item"}))).await;
    ns.wait_for_condition(API, RESOURCE, "item", "Ready", "True").await;
}

async fn install<'a>(bed: &'a Bed, runner: &Value) -> Release<'a> {
    bed.install("doresource", values(bed, runner)).await
}

fn values(bed: &Bed, runner: &Value) -> Value {
    let mut runner = runner.clone();
    runner["idleTimeout"] = "5s".into();
    json!({
        "runner": runner,
        "runnerImage": {"fullName": bed.image("doresource-test-runner")},
        "compositeApiGroups": [PLATFORM_GROUP],
        "resources": {"limits": {"cpu": "2"}},
    })
}

/// The API server's proxy, through which tests scrape, passes on no token.
fn with_open_metrics(mut values: Value) -> Value {
    values["manager"]["args"] =
        json!(["--leader-elect", "--metrics-bind-address=:8080", "--metrics-secure=false"]);
    values
}

fn resource(name: &str, mut spec: Value) -> Value {
    spec["package"] = PACKAGE.into();
    json!({"apiVersion": API, "kind": RESOURCE, "metadata": {"name": name}, "spec": spec})
}

/// A Secret that objects of any namespace may use.
fn secret(name: &str, data: &Value) -> Value {
    let metadata = json!({"name": name, "annotations": {"fixpoint.dev/granted-to": "*"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
}

/// Keeps the Pulumi CLI of the runners in `home` from contacting anything.
async fn keep_offline(home: &Scope) {
    let offline = json!({"PULUMI_DISABLE_REGISTRY_RESOLVE": "true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true"});
    home.create(secret("provider-credentials", &offline)).await;
}

/// A typed API over a composite with a reference, a resource with secrets in and out, and a chain.
/// None of them can be read back. `home` is where their runners run.
async fn provision(bed: &Bed, ns: &Scope, home: &Scope) {
    keep_offline(home).await;
    home.create(secret("login", &json!({"password": CANARY}))).await;
    let token = "fixture:index:Unreadable";
    let template = |name, value| json!({"name": name, "type": token, "package": PACKAGE, "properties": {"value": value}});
    let spec = json!({
        "api": {"group": PLATFORM_GROUP, "kind": "Site"},
        "resources": [template("db", "${params.team}"), template("app", "${resources.db.outputs.arn}")],
    });
    bed.create(json!({"apiVersion": API, "kind": "DoCompositeDefinition", "metadata": {"name": "site"}, "spec": spec})).await;
    bed.wait_for_condition(API, "DoCompositeDefinition", "site", "APIServed", "True").await;

    let typed = format!("{PLATFORM_GROUP}/v1alpha1");
    ns.create(json!({"apiVersion": typed, "kind": "Site", "metadata": {"name": "shop"}, "spec": {"team": "pay"}})).await;
    let password =
        json!([{"toPath": "password", "secretKeyRef": {"name": "login", "key": "password"}}]);
    let spec = json!({
        "type": token,
        "valuesFrom": password,
        "writeConnectionSecretToRef": {"name": "connection"},
        "connectionDetails": [{"name": "password", "fromFieldPath": "status.outputs.password"}],
    });
    ns.create(resource("account", spec)).await;
    eventually("the Site to be ready", || async {
        assert_runners_hold_no_secret(home).await;
        let site = ns.get(&typed, "Site", "shop").await;
        if condition(&site, "Ready")["status"] == "True" {
            Ok(())
        } else {
            Err(json!(ns.list(API, RESOURCE).await))
        }
    })
    .await;
    let (db, app) =
        (ns.get(API, RESOURCE, "shop-db").await, ns.get(API, RESOURCE, "shop-app").await);
    assert!(db["status"]["outputs"]["arn"].is_string());
    assert_eq!(app["status"]["outputs"]["value"], db["status"]["outputs"]["arn"]);
    let connection = ns.wait_until_exists("v1", "Secret", "connection").await;
    assert_eq!(connection["data"], home.get("v1", "Secret", "login").await["data"]);

    let mut references = json!([]);
    for link in links() {
        ns.create(resource(
            &link,
            json!({"type": token, "references": references, "valuesFrom": password}),
        ))
        .await;
        ns.wait_for_condition(API, RESOURCE, &link, "Ready", "True").await;
        references = json!([{"toPath": "value", "from": {"name": link, "fieldPath": "status.id"}}]);
    }
    home.delete("v1", "Secret", "login").await;
}

fn links() -> impl DoubleEndedIterator<Item = String> {
    (0..CHAIN).map(|at| format!("link-{at:02}"))
}

/// The runner finishes the create, and keeps its result for the next manager.
async fn crash_during_a_create(bed: &Bed, release: &Release<'_>, ns: &Scope) {
    let manager = release.leader(LEASE).await;
    ns.create(resource(
        "slow",
        json!({"type": "fixture:index:Thing", "properties": {"delaySeconds": 6}}),
    ))
    .await;
    ns.wait_for(API, RESOURCE, "slow", |slow| {
        slow["metadata"]["annotations"]["crossplane.io/external-create-pending"].is_string()
    })
    .await;
    bed.node().crash(&manager);
    ns.wait_for_condition(API, RESOURCE, "slow", "Ready", "True").await;
}

/// A finished Job whose log is the only record of a create.
async fn collect_a_job_of_doplanes(bed: &Bed, release: &Release<'_>, ns: &Scope) {
    let operation = r#"{"verb":"create","token":"fixture:index:NoImport"}"#;
    let name = format!(
        "do-create-{}",
        hex::encode(&Sha256::digest(format!("{}/old\0{operation}", ns.name()))[..8])
    );
    let mut container = bed.fixture(
        "doplane",
        &["print", r#"{"ok":true,"id":"made-by-doplane","state":{"arn":"a"}}"#],
    );
    container["env"] = json!([{"name": "DOPLANE_OP", "value": operation}]);
    let labels = json!({"app.kubernetes.io/managed-by": "doplane", "do.pulumi.com/verb": "create"});
    let spec = json!({"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}});
    release.ns.create(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}, "spec": spec})).await;
    release.ns.wait_for_condition("batch/v1", "Job", &name, "Complete", "True").await;
    ns.create(resource(
        "old",
        json!({"type": "fixture:index:NoImport", "deletionPolicy": "Orphan"}),
    ))
    .await;
    let old = ns.wait_for_condition(API, RESOURCE, "old", "Ready", "True").await;
    assert_eq!([&old["status"]["id"], &old["status"]["outputs"]["arn"]], ["made-by-doplane", "a"]);
    release.ns.wait_until_gone("batch/v1", "Job", &name).await;
}

async fn assert_runners_hold_no_secret(home: &Scope) {
    for pod in home.list_labelled("v1", "Pod", RUNNERS).await {
        let log = log_of(home, &pod, "doplane").await.unwrap_or_default();
        assert!(!format!("{pod} {log}").contains(CANARY), "{}", name_of(&pod));
        assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    }
}

/// Deletes the namespace, which can end only if every resource is deleted.
async fn tear_down(bed: &Bed, release: &Release<'_>, ns: &Scope) {
    // A namespace that has a running pod is not looked at again for half of its grace period.
    wait_for_no_runner(ns).await;
    let manager = &release.leader(LEASE).await;
    let reads = async || {
        release.scrape(manager).await.sum("doresource_operation_seconds_count", &[("verb", "read")])
    };
    let reads_before = reads().await;
    bed.delete("v1", "Namespace", ns.name()).await;
    for link in links().rev() {
        ns.wait_until_gone(API, RESOURCE, &link).await;
    }
    bed.wait_until_gone("v1", "Namespace", ns.name()).await;
    assert_eq!(reads().await, reads_before, "a resource was read during its deletion");
    bed.delete(API, "DoCompositeDefinition", "site").await;
    bed.wait_until_gone(API, "DoCompositeDefinition", "site").await;
    wait_for_no_runner(&release.ns).await;
    assert_eq!(
        release.ns.list_labelled("v1", "Secret", "fixpoint.dev/state").await,
        [] as [Value; 0]
    );
    // The fixture deletes only what comes with its private state, and starts an id with the name.
    let log = log_of(&release.ns, manager, "manager").await.expect("the manager's log");
    let deleted: Vec<_> = log.split("Deleted fixture:index:Unreadable ").skip(1).collect();
    let chain =
        deleted.iter().filter(|id| id.starts_with("link-")).map(|id| &id[.."link-00".len()]);
    assert!(chain.eq(links().rev()), "{log}");
    assert!(deleted.len() == CHAIN + 3 && !log.contains(CANARY), "{log}");
    assert!(!log.contains("cannot list") && !log.contains("cannot watch"), "{log}");
}

async fn wait_for_no_runner(ns: &Scope) {
    eventually("the runners to go", || async {
        let pods = ns.list_labelled("v1", "Pod", RUNNERS).await;
        pods.first().map_or(Ok(()), |pod| Err(pod["status"].to_string()))
    })
    .await;
}
