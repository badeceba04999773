//! kro's own examples and CRDs, unchanged.

use std::path::{Path, PathBuf};

use reconcile_testkit::{Scope, parse_yaml};
use serde_json::{Value, json};

use crate::world::{DEFINITION, KRO, PART_OF, World, message};

const DEPLOYMENT: (&str, &str) = ("apps/v1", "Deployment");

fn folder() -> PathBuf {
    let upstream = std::env::var_os("FIXPOINT_UPSTREAM_DIR");
    PathBuf::from(upstream.expect("set FIXPOINT_UPSTREAM_DIR to upstream's files")).join("kro")
}

fn read(path: &Path) -> Vec<Value> {
    parse_yaml(&std::fs::read_to_string(path).unwrap())
}

fn example(file: &str) -> Value {
    read(&folder().join("examples/kubernetes").join(file)).remove(0)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Serves a definition, and applies its instance in the default namespace.
async fn deploy(world: &World, definition: &str, instance: &str) -> Value {
    world.activate(example(definition)).await;
    world.cluster.apply(example(instance)).await
}

async fn active(world: &World, instance: &Value) -> Value {
    let (api, kind, name) = (
        text(&instance["apiVersion"]),
        text(&instance["kind"]),
        text(&instance["metadata"]["name"]),
    );
    world.cluster.wait_for_condition(api, kind, name, "Ready", "True").await
}

/// The objects that the controller applied for an instance, as sorted `Kind/name`.
async fn children(scope: &Scope, instance: &Value) -> Vec<String> {
    let metadata = &instance["metadata"];
    let selector = format!("{PART_OF}={}", text(&metadata["labels"]["applyset.kubernetes.io/id"]));
    let kinds = text(&metadata["annotations"]["applyset.kubernetes.io/contains-group-kinds"]);
    let mut found = Vec::new();
    for entry in kinds.split(',').filter(|entry| !entry.is_empty()) {
        let (kind, api) = match entry.split_once('.') {
            None => (entry, "v1".to_owned()),
            Some((kind, "kro.run")) => (kind, KRO.to_owned()),
            Some((kind, group)) => (kind, format!("{group}/v1")),
        };
        let members = scope.list_labelled(&api, kind, &selector).await;
        found.extend(
            members.iter().map(|child| format!("{kind}/{}", text(&child["metadata"]["name"]))),
        );
    }
    found.sort();
    found
}

/// There is no node, so the test says that a Deployment's pods are ready.
async fn run_pods(scope: &Scope, deployment: &str) {
    let wanted =
        scope.wait_until_exists(DEPLOYMENT.0, DEPLOYMENT.1, deployment).await["spec"]["replicas"]
            .clone();
    let selector = format!("app={deployment}");
    let pods = reconcile_testkit::eventually("the pods", || async {
        let pods = scope.list_labelled("v1", "Pod", &selector).await;
        if wanted == pods.len() { Ok(pods) } else { Err(pods.len()) }
    });
    for pod in pods.await {
        let ready =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        scope.patch_status("v1", "Pod", text(&pod["metadata"]["name"]), ready).await;
    }
}

async fn assert_quiet_through_a_restart(world: &mut World, instances: f64) {
    let mark = world.settle().await;
    world.restart().await;
    world.wait_for_passes(instances).await;
    world.writes(mark).await.assert_quiet();
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn the_examples_of_built_in_kinds_converge_and_go_quiet() {
    let mut world = World::dedicated(&[]).await;
    let default = world.cluster.within("default");
    // The CoreDNS example asks for an address in this range.
    let range = json!({"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": "dns"}, "spec": {"cidrs": ["10.100.0.0/16"]}});
    world.apply(range).await;
    let expect = async |instance: &Value, wanted: &[&str]| {
        let instance = active(&world, instance).await;
        assert_eq!(children(&world.cluster, &instance).await, wanted);
        instance
    };

    let webapp = deploy(&world, "webapp/rg.yaml", "webapp/instance.yaml").await;
    run_pods(&default, "test-app").await;
    let webapp =
        expect(&webapp, &["Deployment/test-app", "Ingress/test-app", "Service/test-app"]).await;
    assert_eq!(webapp["status"]["availableReplicas"], 1);
    assert_eq!(
        default.get("v1", "Service", "test-app").await["spec"]["ports"][0]["targetPort"],
        80
    );

    let defaults = deploy(&world, "defaults/rg.yaml", "defaults/instance.yaml").await;
    assert_eq!(
        expect(&defaults, &[]).await["spec"]["config"],
        json!({"field2": 200, "field3": 2002})
    );

    let job = deploy(&world, "job-example/rgd.yaml", "job-example/instance.yaml").await;
    let running = default
        .wait_for("batch/v1", "Job", "example-job-deployment-job", |job| {
            job["status"]["active"] == 1
        })
        .await;
    assert_eq!(
        running["spec"]["template"]["spec"]["containers"][0]["command"],
        json!(["sleep", "20"])
    );
    let pod =
        default.list_labelled("v1", "Pod", "job-name=example-job-deployment-job").await.remove(0);
    default
        .patch_status("v1", "Pod", text(&pod["metadata"]["name"]), json!({"phase": "Succeeded"}))
        .await;
    expect(&job, &["Deployment/example-job-deployment", "Job/example-job-deployment-job"]).await;

    let dns = active(
        &world,
        &deploy(&world, "core-dns/core-dns.yaml", "core-dns/coredns-instance.yaml").await,
    )
    .await;
    let kinds: Vec<_> = children(&world.cluster, &dns)
        .await
        .iter()
        .map(|child| child.split('/').next().unwrap().to_owned())
        .collect();
    assert_eq!(
        kinds,
        [
            "ClusterRole",
            "ClusterRoleBinding",
            "ConfigMap",
            "Deployment",
            "Service",
            "ServiceAccount"
        ]
    );

    for (app, kinds) in [
        ("vote", &["Deployment", "Ingress", "Service"][..]),
        ("result", &["Deployment", "Ingress", "Service"]),
        ("worker", &["Deployment"]),
    ] {
        let folder = format!("dogsvscats/{app}-app");
        let instance =
            deploy(&world, &format!("{folder}/rg.yaml"), &format!("{folder}/instance.yaml")).await;
        run_pods(&default, &format!("{app}-app-demo-{app}")).await;
        let found = children(&world.cluster, &active(&world, &instance).await).await;
        assert_eq!(
            found.iter().map(|child| child.split('/').next().unwrap()).collect::<Vec<_>>(),
            kinds
        );
    }

    for part in ["environment", "application"] {
        world.activate(example(&format!("saas-multi-tenant/tenant-{part}-rgd.yaml"))).await;
    }
    let tenant = deploy(
        &world,
        "saas-multi-tenant/tenant-rgd.yaml",
        "saas-multi-tenant/tenant-instance.yaml",
    )
    .await;
    expect(&tenant, &["TenantApplication/tenant001", "TenantEnvironment/tenant001"]).await;
    expect(
        &default.get(KRO, "TenantApplication", "tenant001").await,
        &["Deployment/tenant001-deployment", "Service/tenant001-service"],
    )
    .await;
    let environment = [
        "Namespace/tenant001",
        "NetworkPolicy/tenant001-isolation",
        "ResourceQuota/tenant001-quota",
    ];
    expect(&default.get(KRO, "TenantEnvironment", "tenant001").await, &environment).await;
    assert_quiet_through_a_restart(&mut world, 10.0).await;
}

/// These two reuse names that other examples have, so they get a cluster of their own.
#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn so_do_the_examples_of_functions_and_columns() {
    let mut world = World::dedicated(&[]).await;
    let columns = deploy(
        &world,
        "additionalPrinterColumns/rg.yaml",
        "additionalPrinterColumns/instance.yaml",
    )
    .await;
    assert_eq!(
        children(&world.cluster, &active(&world, &columns).await).await,
        ["Deployment/test-app", "Service/test-app-service"]
    );

    let functions = deploy(&world, "cel-functions/rg.yaml", "cel-functions/instance.yaml").await;
    assert_eq!(
        children(&world.cluster, &active(&world, &functions).await).await,
        ["Deployment/app", "Service/app"]
    );
    let deployment = world.cluster.get(DEPLOYMENT.0, DEPLOYMENT.1, "app").await;
    let variables =
        deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    let values: Vec<_> = variables.iter().map(|variable| text(&variable["value"])).collect();
    assert_eq!(values[..3], ["a.b.c.d.example.com", "a", "a"]);
    assert_eq!(values[4..8], ["600", "exampleJSONValue", r#"{"name":"app"}"#, "small"]);
    assert_eq!(values[9], "oXLO3K5HR0thXFTVEKXYSo3qMDLpWFh0MLQTU4vj8zM=");
    assert_quiet_through_a_restart(&mut world, 2.0).await;
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { yaml_files(&path) } else { vec![path] }).collect()
}

#[tokio::test]
#[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
async fn every_example_is_stored_as_under_kros_crds_and_gets_a_verdict() {
    let mut world = World::without_controller().await;
    let mut definitions: Vec<_> =
        yaml_files(&folder().join("examples")).iter().flat_map(|path| read(path)).collect();
    definitions.retain(|object| object["kind"] == DEFINITION);
    assert_eq!(definitions.len(), 26);
    let store = async |world: &World, prefix: &str| {
        let mut specs = Vec::new();
        for (index, mut definition) in definitions.iter().cloned().enumerate() {
            definition["metadata"] = json!({"name": format!("{prefix}-{index}")});
            // Without strict validation, as client libraries send it: unknown fields are pruned.
            specs
                .push(world.try_create(definition).await.ok().map(|stored| stored["spec"].clone()));
        }
        specs
    };
    let ours = store(&world, "ours").await;

    let theirs = World::without_controller().await;
    for crd in yaml_files(&folder().join("crds")) {
        let crd = read(&crd).remove(0);
        let (api, kind, name) =
            (text(&crd["apiVersion"]), text(&crd["kind"]), text(&crd["metadata"]["name"]));
        theirs.delete(api, kind, name).await;
        theirs.wait_until_gone(api, kind, name).await;
        theirs.install_crd(crd.clone()).await;
    }
    for (theirs, ours) in
        store(&theirs, "theirs").await.iter().zip(&ours).filter(|(theirs, _)| theirs.is_some())
    {
        assert_eq!(theirs, ours);
    }
    drop(theirs);

    world.start(&[]).await;
    for (index, spec) in
        ours.iter().enumerate().filter_map(|(index, spec)| Some((index, spec.as_ref()?)))
    {
        let verdict = world
            .wait_for(KRO, DEFINITION, &format!("ours-{index}"), crate::world::is_judged)
            .await;
        let resources = spec["resources"].as_array().into_iter().flatten();
        let mut custom = resources.map(|resource| &resource["template"]).filter(|template| {
            let api = template["apiVersion"].as_str().unwrap_or_default();
            api.contains('.') && !api.contains(".k8s.io/") && api != KRO
        });
        if let Some(first) = custom.next() {
            let said = message(&verdict, "GraphAccepted");
            let named = [first]
                .into_iter()
                .chain(custom)
                .any(|template| said.contains(text(&template["kind"])));
            assert!(named, "{}: {said}", spec["schema"]["kind"]);
        }
    }
}
