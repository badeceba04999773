//! `examples/database`, with Terraform's providers and moto. No credential is stored anywhere.

use std::io::Write;

use reconcile_testkit::{Scope, condition, parse_yaml};
use serde_json::{Value, json};

use super::{API, RESOURCE, RUNNERS};
use crate::harness::{Bed, eventually, items, log_of};

const PROVIDERS: &str = include_str!("../../../../examples/database/providers.yaml");
const DEFINITION: &str = include_str!("../../../../examples/database/definition.yaml");
const DATABASE: &str = include_str!("../../../../examples/database/database.yaml");
const TYPED: &str = "typed.do.pulumi.com/v1alpha1";
const MOTO: u16 = 5000;
const REGISTRY: u16 = 8000;
/// In the account of the role that the example's provider assumes.
const CONTENTS: &str = "contents/222222222222/eu-west-1";

pub async fn the_database_example_works_with_workload_identity(bed: &Bed) {
    let cloud = bed.namespace("cloud").await;
    start_cloud(bed, &cloud).await;
    let release = bed.install("doresource", values(bed, &cloud)).await;
    let ns = bed.restricted_namespace("team").await;
    eventually("moto", || async { ask(&cloud, "sent/Action").await }).await;
    for mut object in parse_yaml(PROVIDERS) {
        if object["kind"] == "ServiceAccount" {
            object["metadata"]["namespace"] = release.ns.name().into();
            release.ns.create(object).await;
        } else {
            object["spec"]["runner"]["image"] = bed.image("doresource-terraform-runner").into();
            if object["metadata"]["name"] == "aws" {
                // The provider ignores AWS_ENDPOINT_URL when it signs in with a token.
                object["spec"]["config"]["endpoints"] = json!([{"sts": url(&cloud, MOTO)}]);
            }
            bed.create(object).await;
        }
    }
    bed.apply_yaml(DEFINITION).await;
    bed.wait_for_condition(API, "DoCompositeDefinition", "database", "APIServed", "True").await;

    ns.apply_yaml(DATABASE).await;
    // The provider is slow to start, and then waits minutes for RDS. Each gets a wait of its own.
    ns.wait_for_condition(API, RESOURCE, "orders-subnets", "Ready", "True").await;
    let database = eventually("the Database to be ready", || async {
        let database = ns.get(TYPED, "Database", "orders").await;
        let ready = condition(&database, "Ready").clone();
        if ready["status"] == "True" { Ok(database) } else { Err(ready) }
    })
    .await;
    let made = ask(&cloud, CONTENTS).await.expect("moto's contents");
    assert_eq!(made["vpcs"], json!([[{"Key": "managed-by", "Value": "fixpoint"}]]));
    assert_eq!((&made["instances"], items(&made["subnets"]).len()), (&json!([30]), 2));
    assert_signed_in_as(bed, &cloud, &format!("system:serviceaccount:{}:aws", release.ns.name()))
        .await;

    let passwords = ask(&cloud, "sent/MasterUserPassword").await.expect("what moto was sent");
    let [Value::String(password)] = items(&passwords) else { panic!("{passwords}") };
    let host = database["status"]["outputs"]["host"].as_str().expect("the output host");
    assert_eq!(read_by_a_pod(bed, &ns).await, format!("postgres://app:{password}@{host}:5432/app"));

    let mut seen = vec![
        preview(bed, &ns),
        database.to_string(),
        json!(ns.list(API, RESOURCE).await).to_string(),
    ];
    for pod in release.ns.list("v1", "Pod").await {
        let is_runner = pod["metadata"]["labels"][RUNNERS].is_string();
        let log = log_of(&release.ns, &pod, if is_runner { "doplane" } else { "manager" }).await;
        seen.push(format!("{pod} {}", log.unwrap_or_default()));
    }
    assert!(seen.iter().all(|text| !text.contains(password)), "the password shows in {seen:?}");
    assert_eq!(ask(&cloud, CONTENTS).await.expect("moto's contents"), made);

    ns.delete(TYPED, "Database", "orders").await;
    ns.wait_until_gone(TYPED, "Database", "orders").await;
    let empty = json!({"vpcs": [], "subnets": [], "groups": [], "instances": [], "snapshots": []});
    assert_eq!(ask(&cloud, CONTENTS).await.expect("moto's contents"), empty);
    bed.delete(API, "DoCompositeDefinition", "database").await;
    bed.wait_until_gone(API, "DoCompositeDefinition", "database").await;
    super::wait_for_no_runner(&release.ns).await;
}

fn url(cloud: &Scope, port: u16) -> String {
    format!("http://cloud.{}.svc:{port}", cloud.name())
}

/// The chart's template leads every runner to the stand-ins, and nowhere else.
fn values(bed: &Bed, cloud: &Scope) -> Value {
    let env = [
        ("AWS_ENDPOINT_URL", url(cloud, MOTO)),
        ("PULUMI_API", url(cloud, REGISTRY)),
        // It refuses to be a proxy, so a call that is meant for Amazon ends there.
        ("HTTPS_PROXY", url(cloud, REGISTRY)),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true".into()),
    ];
    let env = env.map(|(name, value)| json!({"name": name, "value": value}));
    let mut values = super::values(
        bed,
        &json!({"template": {"env": env, "resources": {"requests": {"cpu": "10m"}}}}),
    );
    values["runner"]["idleTimeout"] = "20s".into();
    values
}

async fn start_cloud(bed: &Bed, cloud: &Scope) {
    let mut container = bed.fixture("cloud", &[]);
    container["image"] = bed.image("moto").into();
    container["command"] = json!(["/python3", "-c", include_str!("cloud.py")]);
    container["env"] = json!([
        {"name": "MOTO_ENABLE_RECORDING", "value": "true"},
        {"name": "MOTO_RECORDER_FILEPATH", "value": "/tmp/recording"},
        {"name": "MOTO_EC2_LOAD_DEFAULT_AMIS", "value": "false"},
        {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"},
    ]);
    container["volumeMounts"] = json!([{"name": "tmp", "mountPath": "/tmp"}]);
    let spec = json!({"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}], "terminationGracePeriodSeconds": 0});
    let metadata = json!({"name": "cloud", "labels": {"app": "cloud"}});
    cloud
        .create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;
    let ports = json!([{"name": "moto", "port": MOTO}, {"name": "registry", "port": REGISTRY}]);
    let spec = json!({"selector": {"app": "cloud"}, "ports": ports});
    cloud
        .create(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}))
        .await;
}

/// What `cloud.py` answers.
async fn ask(cloud: &Scope, path: &str) -> kube::Result<Value> {
    let path = format!("/api/v1/namespaces/{}/pods/cloud:{REGISTRY}/proxy/{path}", cloud.name());
    cloud.client().request(http::Request::get(path).body(Vec::new()).expect("a request")).await
}

/// The API server vouches for each token that the provider has sent to moto.
async fn assert_signed_in_as(bed: &Bed, cloud: &Scope, user: &str) {
    let tokens = ask(cloud, "sent/WebIdentityToken").await.expect("what moto was sent");
    assert!(!items(&tokens).is_empty(), "no token has reached moto");
    for token in items(&tokens) {
        let spec = json!({"token": token, "audiences": ["sts.amazonaws.com"]});
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "metadata": {}, "spec": spec});
        assert_eq!(bed.create(review).await["status"]["user"]["username"], user);
    }
}

async fn read_by_a_pod(bed: &Bed, ns: &Scope) -> String {
    let mut container = bed.fixture("app", &["print", "$(DATABASE_URL)"]);
    container["envFrom"] = json!([{"secretRef": {"name": "orders-database"}}]);
    let spec = json!({"restartPolicy": "Never", "containers": [container]});
    ns.create(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec}),
    )
    .await;
    let pod = ns.wait_for("v1", "Pod", "app", |pod| pod["status"]["phase"] == "Succeeded").await;
    log_of(ns, &pod, "app").await.expect("the application's log").trim().to_owned()
}

/// Runs both `fixpoint resource` commands, and returns what they printed.
fn preview(bed: &Bed, ns: &Scope) -> String {
    let run = |arguments: &[&str]| {
        let output =
            bed.fixpoint().arg("resource").args(arguments).args(["-n", ns.name()]).output();
        let output = output.expect("fixpoint runs");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    let edited =
        DATABASE.replace("storageGiB: 30", "storageGiB: 50\n  zones: [eu-west-1a, eu-west-1c]");
    file.write_all(edited.as_bytes()).expect("the edited manifest");
    let diff = run(&["diff", "-f", &file.path().to_string_lossy()]);
    for line in
        ["~ allocatedStorage: 30 -> 50\n", "\"eu-west-1b\" -> \"eu-west-1c\"  (forces replacement)"]
    {
        assert!(diff.contains(line), "no {line:?} in:\n{diff}");
    }
    let inputs = run(&["explain", "aws:index/dbInstance:DbInstance"]);
    assert!(inputs.contains("instanceClass (string, required)"), "{inputs}");
    diff + &inputs
}
