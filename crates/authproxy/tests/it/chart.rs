//! The chart, under real helm. `e2e/` runs what it installs.

use std::{path::Path, process::Command};

use reconcile_testkit::{
    Cluster, parse_yaml,
    tools::{self, Tool},
};
use serde_json::{Value, json};

use crate::{
    objects::*,
    rig::{self, PROGRAM, Shared},
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/authproxy");

fn helm(args: &[&str], values: &Value, kubeconfig: Option<&Path>) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    let (file, no_cluster) = (home.path().join("values.json"), home.path().join("none"));
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
    helm.env_clear().env("HOME", home.path()).env("KUBECONFIG", kubeconfig.unwrap_or(&no_cluster));
    let output = helm.args(args).args(["authproxy", CHART, "--values"]).arg(file).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn render(values: &Value) -> Vec<Value> {
    parse_yaml(&helm(&["template", "--namespace=system"], values, None).unwrap())
}

fn of_kind<'a>(objects: &'a [Value], suffix: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| text(&object["kind"]).ends_with(suffix))
}

#[tokio::test]
async fn the_chart_registers_what_the_controller_registers_itself() {
    let ns = Shared::namespace("chart").await;
    let objects = render(&json!({"webhook": {"timeoutSeconds": 10}}));
    assert_eq!(of_kind(&objects, "WebhookConfiguration").count(), 3);
    for configuration in of_kind(&objects, "WebhookConfiguration") {
        let registered = ns
            .get(
                text(&configuration["apiVersion"]),
                text(&configuration["kind"]),
                name(configuration),
            )
            .await;
        let renamed = merged(configuration.clone(), &json!({"metadata": {"name": "copy"}}));
        let [mut from_chart, mut own] = [dry_run(&ns, &renamed).await.unwrap(), registered]
            .map(|stored| stored["webhooks"][0].clone());
        let path = from_chart["clientConfig"].take()["service"]["path"].clone();
        assert_eq!(own["clientConfig"].take()["url"], format!("{}{}", ns.url, text(&path)));
        assert_eq!(from_chart, own);
    }
}

#[test]
fn no_secret_but_the_certificate_can_be_read() {
    let rules = |values: &Value| {
        let objects = render(values);
        let rules = of_kind(&objects, "Role").flat_map(|role| {
            items(&role["rules"]).iter().map(|rule| (role["kind"].clone(), rule.clone()))
        });
        rules
            .filter(|(_, rule)| {
                items(&rule["resources"])
                    .iter()
                    .any(|resource| resource == "secrets" || resource == "*")
            })
            .collect::<Vec<_>>()
    };
    let by_default = rules(&json!({}));
    assert_eq!(by_default.len(), 2);
    for (kind, rule) in by_default {
        assert!(
            kind == "Role"
                && (rule["resourceNames"]
                    == json!([
                        "webhook-server-cert",
                        "cloud-sql-proxy-operator-webhook-service-cert"
                    ])
                    || rule["verbs"] == json!(["create"])),
            "{rule}"
        );
    }
    assert_eq!(rules(&json!({"webhook": {"certManager": {"enabled": true}}})), []);
}

#[test]
fn cert_manager_fills_the_secret_that_is_mounted_and_the_bundles() {
    let objects = render(&json!({"webhook": {"certManager": {"enabled": true}}}));
    let one = |kind| of_kind(&objects, kind).next().unwrap();
    let (certificate, pod) = (one("Certificate"), &one("Deployment")["spec"]["template"]["spec"]);
    assert_eq!(certificate["spec"]["issuerRef"]["name"], name(one("Issuer")));
    assert_eq!(certificate["spec"]["secretName"], pod["volumes"][0]["secret"]["secretName"]);
    assert_eq!(certificate["spec"]["dnsNames"][0], format!("{}.system.svc", name(one("Service"))));
    let flag = format!(
        "--webhook-cert-dir={}",
        text(&pod["containers"][0]["volumeMounts"][0]["mountPath"])
    );
    assert!(items(&pod["containers"][0]["args"]).contains(&flag.into()));
    for configuration in of_kind(&objects, "WebhookConfiguration") {
        assert_eq!(
            configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
            format!("system/{}", name(certificate))
        );
    }
}

#[test]
fn the_webhook_listens_where_a_private_gke_cluster_can_reach_it() {
    for (values, port) in [
        (json!({}), 10250),
        (json!({"deployment": {"hostNetwork": true}}), 9443),
        (json!({"webhook": {"port": 8000}}), 8000),
    ] {
        let objects = render(&values);
        let one = |kind| of_kind(&objects, kind).next().unwrap();
        let container = &one("Deployment")["spec"]["template"]["spec"]["containers"][0];
        let name = &one("Service")["spec"]["ports"][0]["targetPort"];
        assert_eq!(container["ports"][0], json!({"name": name, "containerPort": port}));
        assert!(
            items(&container["args"]).contains(&format!("--webhook-bind-address=:{port}").into())
        );
    }
}

#[tokio::test]
async fn cert_manager_is_not_pointed_at_another_operators_secret() {
    for (certificate, expected) in [
        ("cloud-sql-proxy-operator-serving-cert", "webhook-server-cert"),
        ("other-serving-cert", "cloud-sql-proxy-operator-webhook-service-cert"),
    ] {
        let ns = Shared::namespace("issued").await;
        let metadata = json!({"name": "webhook-server-cert", "annotations": {"cert-manager.io/certificate-name": certificate}});
        ns.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await;
        for kind in ["Certificate", "Issuer"] {
            ns.install_crd(reconcile_testkit::crd("cert-manager.io", kind)).await;
        }
        let args = ["template", "--dry-run=server", "--take-ownership", "--namespace", ns.name()];
        let values = json!({"webhook": {"certManager": {"enabled": true}}});
        let objects = parse_yaml(&helm(&args, &values, Some(ns.cluster.kubeconfig())).unwrap());
        assert_eq!(
            of_kind(&objects, "Certificate").next().unwrap()["spec"]["secretName"],
            expected
        );
    }
}

#[test]
fn every_value_reaches_a_flag_that_the_controller_accepts() {
    let config = json!({
        "defaultProxyImage": "proxy:1", "repairBudget": 0, "watchNamespaces": ["a", "b"], "logLevel": "debug",
        "logEncoder": "json", "clientQps": 5, "clientBurst": 9, "maxConcurrentReconciles": 2,
    });
    let objects = render(&json!({"config": config, "webhook": {"excludedNamespaces": []}}));
    let args = items(
        &of_kind(&objects, "Deployment").next().unwrap()["spec"]["template"]["spec"]["containers"]
            [0]["args"],
    );
    assert!(
        args.contains(&"--repair-budget=0".into())
            && args.contains(&"--default-proxy-image=proxy:1".into())
    );
    let parsed = Command::new(PROGRAM).args(args.iter().map(text)).arg("crds").output().unwrap();
    assert!(parsed.status.success(), "{}", String::from_utf8_lossy(&parsed.stderr));
    assert!(
        !json!(of_kind(&objects, "ClusterRole").collect::<Vec<_>>()).to_string().contains("delete")
    );
    assert!(
        helm(&["template"], &json!({"config": {"repairBugdet": 1}}), None)
            .unwrap_err()
            .contains("repairBugdet")
    );
}

/// The steps of the migration page, up to the point where pods would start.
#[tokio::test]
async fn the_chart_takes_over_the_old_installation_in_place() {
    let cluster = Cluster::start().await;
    let ns = cluster.namespace("system").await;
    let old = ns.as_manager("kubectl-client-side-apply");
    let service = json!({"namespace": ns.name(), "name": "cloud-sql-proxy-operator-webhook-service", "path": "/convert"});
    let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]}});
    let crd =
        old.install_crd(merged(rig::crd(), &json!({"spec": {"conversion": conversion}}))).await;
    let db = old.create(proxy("db", &json!({}))).await;
    let spec = json!({"selector": {"control-plane": "controller-manager"}, "ports": [{"port": 443, "targetPort": 9443}]});
    let before = old.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": service["name"]}, "spec": spec})).await;
    let mut configuration =
        of_kind(&render(&json!({})), "WebhookConfiguration").next().unwrap().clone();
    configuration["metadata"]["labels"].take();
    configuration["webhooks"][0]["clientConfig"] = json!({"service": service, "caBundle": "b2xk"});
    old.create(configuration.clone()).await;

    let none = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
    ns.patch("apiextensions.k8s.io/v1", "CustomResourceDefinition", name(&crd), none).await;
    let install = |values| {
        let args = [
            "upgrade",
            "--install",
            "--take-ownership",
            "--force-conflicts",
            "--namespace",
            ns.name(),
        ];
        helm(&args, &values, Some(cluster.kubeconfig())).unwrap()
    };
    install(json!({"takeOver": true}));
    let during = ns.get("v1", "Service", name(&before)).await;
    assert_eq!(
        (&during["spec"]["selector"], &during["spec"]["clusterIP"]),
        (&before["spec"]["selector"], &before["spec"]["clusterIP"])
    );
    assert_eq!(
        ns.get("apps/v1", "Deployment", "authproxy").await["spec"]["template"]["metadata"]["labels"]
            ["control-plane"],
        "controller-manager"
    );

    install(json!({"takeOver": false}));
    assert_eq!(
        ns.get("v1", "Service", name(&before)).await["spec"]["selector"]["app.kubernetes.io/name"],
        "authproxy"
    );
    let webhooks = ns
        .get(text(&configuration["apiVersion"]), text(&configuration["kind"]), name(&configuration))
        .await["webhooks"]
        .clone();
    assert_eq!(
        (items(&webhooks).len(), text(&webhooks[0]["clientConfig"]["caBundle"])),
        (1, "b2xk")
    );
    assert_eq!(ns.get(API, KIND, "db").await["metadata"], db["metadata"]);
}
