//! Against a real API server.

use reconcile_testkit::Cluster;
use serde_json::json;

use crate::support::{SITE, definition, graph};

#[tokio::test]
async fn the_server_accepts_the_sample_and_refuses_what_validate_refuses() {
    let strict = include_str!("../data/constraints.yaml");
    let cluster = Cluster::shared().await;
    cluster.install_crd(graph("crd -o json", strict).exits(0).objects().remove(0)).await;
    let namespace = cluster.namespace("sample").await;
    let sample = graph("instance -o json", strict).exits(0).objects().remove(0);
    namespace.create(sample.clone()).await;
    let wrong_values = json!({
        "account": "arn:aws:١٢٣٤٥٦٧٨٩٠١٢/abcdefghijklmnop", "size": "huge", "url": "ftp://", "port": 2001,
        "many": 1.5, "zones": ["a", "b", "a"], "ports": [{ "name": "a" }, { "name": "a" }], "choice": {}, "tags": null,
    });
    for (field, value) in wrong_values.as_object().unwrap() {
        let mut faulty = sample.clone();
        faulty["metadata"]["name"] = json!(field);
        faulty["spec"][field] = value.clone();
        graph("validate", format!("{strict}---\n{faulty}")).exits(1).says(field);
        assert!(namespace.try_create(faulty).await.is_err(), "{field}");
    }
}

#[test]
fn a_sample_that_would_be_refused_is_a_fault() {
    let impossible = definition("Odd", "{a: 'integer | required=true minimum=5 maximum=4'}", "[]");
    graph("instance", impossible).exits(1).says("no valid sample");
}

#[tokio::test]
async fn when_asked_kinds_and_objects_come_from_the_cluster() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("live").await;
    let online = format!("--kubeconfig {}", cluster.kubeconfig().display());
    let user = definition(
        "User",
        "{}",
        "[{id: a, template: {apiVersion: cli.example.com/v1, kind: Gadget, metadata: {name: a}}}]",
    );
    graph(&format!("validate {online}"), &user).exits(1).says("install its CRD");
    cluster.install_crd(reconcile_testkit::crd("cli.example.com", "Gadget")).await;
    graph(&format!("validate {online}"), &user).exits(0);

    let render = format!("render -o json -n {} {online}", namespace.name());
    let published = format!("{SITE}  published: true\n");
    for child in graph(&render, &published).exits(3).says("was not found").objects() {
        namespace.apply(child).await;
    }
    let domain = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "domain" }, "data": { "suffix": "x" } });
    namespace.apply(domain).await;
    let record = graph(&render, &published).exits(0).objects().remove(4);
    assert_eq!(
        record["data"]["address"],
        namespace.get("v1", "Service", "shop").await["spec"]["clusterIP"]
    );
}
