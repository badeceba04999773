//! What the chart renders, and what it refuses.

use reconcile_testkit::parse_yaml;
use serde_json::{Value, json};

use super::{Helm, everything};
use crate::workspace;

fn try_render(values: &Value) -> Result<Vec<Value>, String> {
    Helm::new().run("template r charts/graph-instance -n system", values).map(|t| parse_yaml(&t))
}

fn of_kind(kind: &str, values: &Value) -> Vec<Value> {
    try_render(values).unwrap().into_iter().filter(|object| object["kind"] == kind).collect()
}

fn args(deployment: &Value) -> Vec<&str> {
    let args = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
    args.as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect()
}

#[test]
fn every_chart_passes_lint_and_has_the_workspace_version() {
    for name in super::super::controllers(workspace::root()).unwrap() {
        Helm::new().run(&format!("lint --strict charts/{name}"), &Value::Null).unwrap();
        let chart = Helm::new().run(&format!("show chart charts/{name}"), &Value::Null).unwrap();
        assert_eq!(parse_yaml(&chart)[0]["appVersion"], env!("CARGO_PKG_VERSION"), "{name}");
    }
    Helm::new().run("lint --strict charts/graph-instance", &everything()).unwrap();
}

#[test]
fn tuning_is_left_to_the_controller_by_default() {
    assert_eq!(
        args(&of_kind("Deployment", &Value::Null)[0]),
        [
            "--allow-crd-deletion=false",
            "--controller-service-account=r-graph-instance",
            "--health-probe-bind-address=:8079",
            "--leader-elect=true",
            "--metrics-bind-address=:8078",
            "--metrics-secure=false",
        ]
    );
}

#[test]
fn every_config_value_reaches_a_flag_that_the_controller_accepts() {
    let schema = include_str!("../../../../charts/graph-instance/values.schema.json");
    let schema: Value = serde_json::from_str(schema).unwrap();
    let mut config = json!({
        "featureGates": {"CELOmitFunction": true, "InstanceConditionEvents": false,
            "ConservativeCRDComparison": true, "DeletionPolicy": false, "GraphKind": true},
        "celCostLimit": 1_000_000,
        "rgd": {"maxCollectionSize": 2_000_000, "maxCollectionDimensionSize": 3, "maxGraphRevisions": 4},
        "instance": {"requeueInterval": 0},
        "logLevel": 2, "logEncoder": "console", "watchNamespaces": ["a", "b"],
        "healthProbeBindAddress": 0, "metricsBindAddress": "127.0.0.1:9000",
    });
    let keys = schema["properties"]["config"]["properties"].as_object().unwrap();
    for (key, rule) in keys {
        let sample = match (rule["type"].as_str(), rule["$ref"].as_str()) {
            (Some("boolean"), _) => json!(true),
            (Some("string"), _) => json!("text"),
            (_, Some("#/definitions/duration")) => json!("1m30s"),
            _ => json!(7),
        };
        config.as_object_mut().unwrap().entry(key).or_insert(sample);
    }
    let deployment = &of_kind("Deployment", &json!({"config": config}))[0];
    let args = args(deployment);
    let expected = "one for each key, three for rgd, and the service account";
    assert_eq!(args.len(), keys.len() + 3, "{expected}: {args:#?}");
    for expected in [
        "--feature-gates=CELOmitFunction=true,ConservativeCRDComparison=true,DeletionPolicy=false,\
         GraphKind=true,InstanceConditionEvents=false",
        "--cel-cost-limit=1000000",
        "--rgd-max-collection-size=2000000",
        "--instance-requeue-interval=0",
        "--rgd-progress-requeue-delay=1m30s",
        "--watch-namespaces=a,b",
    ] {
        assert!(args.contains(&expected), "{expected} is not in {args:#?}");
    }
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["ports"], json!([{"name": "metrics", "containerPort": 9000}]));
    assert!(container["readinessProbe"].is_null());

    // The subcommand makes it parse the flags, and stop before it looks for a cluster.
    let mut controller = workspace::cargo();
    controller.args(["run", "--quiet", "--bin", "graph-instance-controller", "--"]);
    let output = controller.args(args).arg("crds").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn values_that_only_kro_uses_are_accepted() {
    let values = json!({
        "nameOverride": "kro", "image": {"ko": false, "tag": "v1"},
        "debug": {"pprof": {"enabled": true, "port": 6060, "service": {"enabled": false}}},
        "metadata": {"includeHelmChart": false, "includeManagedBy": false},
        "additionalLabels": {"team": "a: #b"},
    });
    let deployment = &of_kind("Deployment", &values)[0];
    let selector = json!({"app.kubernetes.io/name": "kro", "app.kubernetes.io/instance": "r"});
    assert_eq!(deployment["spec"]["selector"]["matchLabels"], selector);
    let labels = &deployment["metadata"]["labels"];
    assert!(labels["helm.sh/chart"].is_null() && labels["team"] == "a: #b", "{labels}");
}

#[test]
fn a_cluster_without_admission_policies_gets_no_wildcard_for_editors() {
    let render = |version| {
        let line = format!("template r charts/graph-instance --kube-version {version}");
        Helm::new().run(&line, &Value::Null).unwrap()
    };
    for (version, has_both) in [("1.29.9", false), ("1.30.1-eks-1", true)] {
        let text = render(version);
        assert_eq!(text.contains("name: \"r-graph-instance-edit\""), has_both, "{version}");
        assert_eq!(text.contains("ValidatingAdmissionPolicyBinding"), has_both, "{version}");
    }
}

#[test]
fn a_tag_that_reads_as_a_number_keeps_its_digits() {
    let values = json!({"image": {"repository": "ours", "tag": 20_261_225}});
    let deployment = &of_kind("Deployment", &values)[0];
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "ours:20261225");
}

#[test]
fn each_shard_has_its_own_pods_flags_and_budget() {
    let (deployments, budgets) =
        (of_kind("Deployment", &everything()), of_kind("PodDisruptionBudget", &everything()));
    let flags = ["--watch-namespaces=a,b", "--watch-label-selector=shard in (x,y)"];
    for (index, shard) in ["blue", "green"].into_iter().enumerate() {
        let selector = &deployments[index]["spec"]["selector"];
        assert_eq!(selector["matchLabels"]["fixpoint.dev/shard"], shard);
        assert_eq!(&budgets[index]["spec"]["selector"], selector);
        let watches =
            args(&deployments[index]).into_iter().filter(|arg| arg.starts_with("--watch"));
        assert_eq!(watches.collect::<Vec<_>>(), [flags[index]]);
        let env = &deployments[index]["spec"]["template"]["spec"]["containers"][0]["env"];
        let name = format!("system/r-graph-instance-{shard}");
        assert_eq!(env[1], json!({"name": "SHARD_NAME", "value": name}));
    }
}

#[test]
fn the_dashboard_and_alerts_select_the_service_that_is_scraped() {
    let objects = try_render(&everything()).unwrap();
    let one = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let service = &one("Service")["metadata"];
    let monitor = &one("ServiceMonitor")["spec"];
    for (label, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&service["labels"][label], value);
    }
    assert_eq!(monitor["endpoints"][0]["scheme"], "https");

    let dashboard = one("ConfigMap")["data"]["system-r-graph-instance.json"].as_str().unwrap();
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().map(|panel| &panel["targets"][0]);
    let groups = one("PrometheusRule")["spec"]["groups"].as_array().unwrap();
    let rules = groups.iter().flat_map(|group| group["rules"].as_array().unwrap());
    let series = format!(r#"{{namespace="system",service={}"#, service["name"]);
    for query in panels.chain(rules) {
        assert!(query["expr"].as_str().unwrap().contains(&series), "{query}");
    }
}

#[test]
fn a_shard_without_replicas_has_an_alert() {
    let expression = |values: &Value| {
        let rules = of_kind("PrometheusRule", values)[0]["spec"]["groups"][0]["rules"].take();
        let rule = rules.as_array()?.iter().find(|rule| rule["alert"] == "FixpointShardDown")?;
        Some(rule["expr"].as_str()?.to_owned())
    };
    assert!(expression(&everything()).unwrap().ends_with("< 3"), "two shards, and the plain Lease");
    assert_eq!(expression(&json!({"metrics": {"prometheusRule": {"enabled": true}}})), None);
}

#[test]
fn mistaken_values_are_refused_by_name() {
    let shard = json!({"name": "a", "labelSelector": "a"});
    for (values, named) in [
        (json!({"rbac": {"mode": "aggregated"}}), "/rbac/mode"),
        (json!({"config": {"clientQPS": 5}}), "clientQPS"),
        (json!({"config": {"gracefulShutdownTimeout": 60}}), "gracefulShutdownTimeout"),
        (json!({"config": {"featureGates": {"Warp": true}}}), "Warp"),
        (json!({"config": {"metricsBindAddress": 8080}}), "metricsBindAddress"),
        (json!({"replicaCount": 2}), "replicaCount"),
        (json!({"shards": [{"name": "all"}]}), "/shards/0"),
        (json!({"shards": [shard, shard]}), "two shards are named a"),
        (
            json!({"deployment": {"replicaCount": 2}, "config": {"enableLeaderElection": false}}),
            "needs leader election",
        ),
        (
            json!({"config": {"metricsBindAddress": "0"}, "metrics": {"service": {"create": true}}}),
            "the metrics address is off",
        ),
    ] {
        let error = try_render(&values).unwrap_err();
        assert!(error.contains(named), "{values}: {error}");
    }
}
