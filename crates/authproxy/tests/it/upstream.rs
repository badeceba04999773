//! The Cloud SQL Auth Proxy Operator's own files.

use std::path::PathBuf;

use reconcile_testkit::{Cluster, parse_yaml};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{self, Rig, Shared},
};

const CRD: &str = "crds/cloudsql.cloud.google.com_authproxyworkloads.yaml";

fn read(path: &str) -> Vec<Value> {
    let Some(folder) = std::env::var_os("FIXPOINT_UPSTREAM_DIR") else {
        panic!("this test needs FIXPOINT_UPSTREAM_DIR")
    };
    parse_yaml(
        &std::fs::read_to_string(PathBuf::from(folder).join("cloud-sql-operator").join(path))
            .unwrap(),
    )
}

fn example(file: &str, kind: &str) -> Value {
    read(&format!("examples/{file}.yaml"))
        .into_iter()
        .find(|object| object["kind"] == kind)
        .unwrap()
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a str {
    items(&container["env"])
        .iter()
        .find(|variable| variable["name"] == name)
        .map_or("", |variable| text(&variable["value"]))
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn the_tcp_examples_work_unchanged() {
    for database in ["mssql", "mysql", "postgres"] {
        let ns = Shared::namespace(database).await;
        for object in read(&format!("examples/deployment-{database}-tcp.yaml")) {
            ns.apply(object).await;
        }
        let pod = wait_for_pods(&ns, 1, has_proxy).await.remove(0);
        assert_eq!(
            sidecar(&pod)["args"][0],
            "my-project:us-central1:instance?port=5000&private-ip=true"
        );
        assert_eq!(variable(&pod["spec"]["containers"][0], "DB_PORT"), "5000");
        ns.wait_for(API, KIND, "authproxyworkload-sample", |object| {
            object["status"]["currentPods"] == 1
        })
        .await;
    }
}

/// Its container is called `myBatchJob`, which no API server accepts.
#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn the_job_example_works_once_kubernetes_accepts_its_job() {
    let (ns, mut job) = (Shared::namespace("job").await, example("job-mysql", "Job"));
    ns.apply(example("job-mysql", KIND)).await;
    assert!(
        ns.try_create(job.clone()).await.unwrap_err().to_string().contains("containers[0].name")
    );
    job["spec"]["template"]["spec"]["containers"][0]["name"] = "job".into();
    ns.create(job).await;
    let app = &wait_for_pods(&ns, 1, has_proxy).await[0]["spec"]["containers"][0];
    assert_eq!(
        (variable(app, "DB_HOST"), variable(app, "CSQL_PROXY_QUIT_URLS")),
        ("127.0.0.1", "http://localhost:9091/quitquitquit")
    );
}

/// One has no spec, and the other names neither a port nor a socket.
#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn the_examples_that_upstream_refuses_are_refused() {
    let ns = Shared::namespace("refused").await;
    for (file, fault) in [
        ("cloudsql_v1alpha1_authproxyworkload", "spec.instances: must list at least one"),
        (
            "deployment-postgres-unix",
            "spec.instances[0]: needs port, portEnvName or unixSocketPath",
        ),
    ] {
        let refusal = ns.try_create(example(file, KIND)).await.unwrap_err().to_string();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
fn our_schema_has_every_field_with_its_type_and_default_and_requires_no_more() {
    fn compare(theirs: &Value, ours: &Value, path: &str, differences: &mut Vec<String>) {
        for key in ["type", "default", "x-kubernetes-int-or-string"] {
            // The file predates the defaults that Kubernetes has since given to its own types.
            if theirs[key] != ours[key]
                && !(key == "default" && ours[key] == "" && theirs[key].is_null())
            {
                differences.push(format!("{path}: {key} is {}, not {}", ours[key], theirs[key]));
            }
        }
        let stricter = items(&ours["required"])
            .iter()
            .filter(|field| !items(&theirs["required"]).contains(field));
        differences.extend(stricter.map(|field| format!("{path}: {field} is required")));
        for (name, field) in theirs["properties"].as_object().into_iter().flatten() {
            compare(field, &ours["properties"][name], &format!("{path}.{name}"), differences);
        }
        for nested in ["items", "additionalProperties"]
            .into_iter()
            .filter(|nested| theirs[nested].is_object())
        {
            compare(&theirs[nested], &ours[nested], path, differences);
        }
    }
    let (theirs, ours) = (read(CRD).remove(0), rig::crd());
    assert_eq!((name(&theirs), &theirs["spec"]["scope"]), (name(&ours), &ours["spec"]["scope"]));
    let schema = |crd: &Value| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
    let mut theirs = schema(&theirs);
    theirs["properties"]
        .as_object_mut()
        .unwrap()
        .retain(|field, _| field == "spec" || field == "status");
    let mut differences = Vec::new();
    compare(&theirs, &schema(&ours), "", &mut differences);
    assert!(differences.is_empty(), "{differences:#?}");
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn replacing_its_crd_in_place_bumps_no_generation() {
    let cluster = Cluster::start().await;
    cluster.install_crd(read(CRD).remove(0)).await;
    let ns = cluster.namespace("old").await;
    let container = json!({
        "name": "x", "image": "mine", "ports": [{"containerPort": 1}], "envFrom": [{"secretRef": {}}],
        "resources": {"limits": {"cpu": 1}}, "livenessProbe": {"grpc": {"port": 1}},
    });
    let manifest = proxy("db", &json!({"authProxyContainer": {"container": container}}));
    ns.apply(manifest.clone()).await;

    let rig = Rig::on(cluster).await;
    let _controller = rig.start(&[]).await;
    wait_for_status(&ns, |_| true).await;
    assert_eq!(ns.apply(manifest).await["metadata"]["generation"], 1);
}
