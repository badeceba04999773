//! The chart on a real API server. No node runs its pods; the end-to-end suite does that.

use std::process::Command;

use reconcile_testkit::{
    Cluster, Scope, crd, eventually, parse_yaml,
    tools::{self, Tool},
};
use serde_json::{Value, json};

use super::{Helm, everything};
use crate::workspace;

const CRD_API: &str = "apiextensions.k8s.io/v1";
const CRD: &str = "CustomResourceDefinition";
const DEFINITIONS: &str = "resourcegraphdefinitions.kro.run";
/// As in docs/operations.md.
const TAKE_OVER: &str =
    "--take-ownership --server-side=true --force-conflicts --reset-then-reuse-values";

/// A cluster of its own, since the CRDs belong to one release.
async fn cluster() -> (Cluster, Scope, Helm) {
    let cluster = Cluster::start().await;
    let namespace = cluster.namespace("system").await;
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.patch("v1", "Namespace", namespace.name(), restricted).await;
    let helm = Helm { kubeconfig: cluster.kubeconfig().to_owned(), ..Helm::new() };
    (cluster, namespace, helm)
}

async fn create_definition(cluster: &Cluster) -> Value {
    cluster.wait_for_condition(CRD_API, CRD, DEFINITIONS, "Established", "True").await;
    let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}});
    cluster
        .apply(json!({
            "apiVersion": "kro.run/v1alpha1", "kind": "ResourceGraphDefinition",
            "metadata": {"name": "kept"},
            "spec": {
                "schema": {"apiVersion": "v1alpha1", "kind": "Kept", "spec": {"size": "integer"}},
                "resources": [{"id": "map", "template": template}],
            },
        }))
        .await
}

async fn assert_kept(cluster: &Cluster, before: &Value) {
    let crd = cluster.get(CRD_API, CRD, DEFINITIONS).await;
    assert!(crd["metadata"]["deletionTimestamp"].is_null());
    let after = cluster.get("kro.run/v1alpha1", "ResourceGraphDefinition", "kept").await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["spec"], before["spec"]);
}

/// `request` is a verb, a group, a resource and optionally a name, separated by commas.
async fn may(namespace: &Scope, account: &str, request: &str) -> bool {
    let parts: Vec<_> = request.split(',').collect();
    let (resource, subresource) = parts[2].split_once('/').unwrap_or((parts[2], ""));
    let review = namespace.create(json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {},
        "spec": {
            "user": format!("system:serviceaccount:{}:{account}", namespace.name()),
            "resourceAttributes": {
                "namespace": namespace.name(), "verb": parts[0], "group": parts[1],
                "resource": resource, "subresource": subresource, "name": parts.get(3),
            },
        },
    }));
    review.await["status"]["allowed"] == true
}

async fn wait_for_right(namespace: &Scope, account: &str, request: &str, allowed: bool) {
    eventually(&format!("allowed={allowed} for {request}"), || async {
        (may(namespace, account, request).await == allowed).then_some(()).ok_or("the opposite")
    })
    .await;
}

async fn assert_editors_write_only_instances(cluster: &Cluster, namespace: &Scope) {
    const KRO: &str = "apiVersion: kro.run/v1alpha1";
    cluster.install_crd(crd("kro.run", "Tent")).await;
    let home = tempfile::tempdir().unwrap();
    let file = |name: &str, text: String| {
        let path = home.path().join(name);
        std::fs::write(&path, text).unwrap();
        format!("create -f {}", path.display())
    };
    let spec = "{schema: {apiVersion: v1, kind: Mine}}";
    let instance = file("a", "{apiVersion: kro.run/v1, kind: Tent, metadata: {name: a}}".into());
    let definition = file(
        "b",
        format!("{{{KRO}, kind: ResourceGraphDefinition, metadata: {{name: a}}, spec: {spec}}}"),
    );
    let writes = [
        &definition,
        "label rgd kept a=b",
        r#"patch rgd kept --subresource=status --type=merge -p {"status":{"state":"x"}}"#,
        "delete rgd kept",
        "delete --raw /apis/kro.run/v1alpha1/resourcegraphdefinitions?dryRun=All",
    ];
    let kubectl = |line: &str| {
        let mut command = Command::new(tools::path(Tool::KUBECTL).unwrap());
        command.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", home.path());
        let output = command.args(["-n", namespace.name()]).args(line.split(' ')).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(()) } else { Err(errors) }
    };
    let attempt = |user: &str, line: &str| {
        let dry = if line.contains("--raw") { "" } else { " --dry-run=server" };
        kubectl(&format!("--as={user} {line}{dry}"))
    };
    let bind = |user: &str, role: &str| {
        let line =
            format!("create clusterrolebinding {user}-{role} --user={user} --clusterrole={role}");
        kubectl(&line).unwrap();
    };
    let wait_until_allowed = async |user: &str, line: &str| {
        eventually(&format!("{user} to {line}"), || async { attempt(user, line) }).await;
    };

    let refuses = async |user: &str, line: &str, words: &str| {
        let refused = || attempt(user, line).err().filter(|why| why.contains(words));
        eventually(&format!("a refusal of {line}"), || async {
            refused().ok_or(format!("{:?}", attempt(user, line)))
        })
        .await;
    };

    for role in ["edit", "admin"] {
        bind(role, role);
        wait_until_allowed(role, &instance).await;
        for write in writes {
            refuses(role, write, "ClusterRole r-graph-instance-definitions").await;
        }
        let revisions = format!("--as={role} auth can-i create graphrevisions.internal.kro.run -A");
        assert!(kubectl(&revisions).is_err());
    }
    bind("edit", "r-graph-instance-definitions");
    wait_until_allowed("edit", &definition).await;
    // A grant of one's own needs no new verb.
    kubectl("create clusterrole author --verb=create --resource=resourcegraphdefinitions").unwrap();
    bind("author", "author");
    wait_until_allowed("author", &definition).await;

    let graph = file(
        "c",
        format!(
            "{{{KRO}, kind: Graph, metadata: {{name: a}}, spec: {{nodes: [{{id: a, def: {{}}}}]}}}}"
        ),
    );
    refuses("admin", &graph, "ClusterRole r-graph-instance-graphs").await;
    bind("admin", "r-graph-instance-graphs");
    wait_until_allowed("admin", &graph).await;

    let naming = |account: &str| {
        let spec = format!(
            "{{schema: {{apiVersion: v1, kind: Mine}}, serviceAccountName: {account}, serviceAccountNamespace: {}}}",
            namespace.name()
        );
        file(
            account,
            format!(
                "{{{KRO}, kind: ResourceGraphDefinition, metadata: {{name: a}}, spec: {spec}}}"
            ),
        )
    };
    bind("team", "r-graph-instance-limited-definitions");
    kubectl(
        "create role maker --verb=impersonate --resource=serviceaccounts --resource-name=maker",
    )
    .unwrap();
    kubectl("create rolebinding maker --role=maker --user=team").unwrap();
    wait_until_allowed("team", &naming("maker")).await;
    for write in [&definition, &naming("other"), "label rgd kept a=b", "delete rgd kept"] {
        refuses("team", write, "may impersonate").await;
    }
    refuses("author", &naming("maker"), "its author may impersonate").await;
}

#[tokio::test]
async fn a_packaged_chart_installs_upgrades_and_uninstalls_without_losing_a_definition() {
    let (cluster, namespace, helm) = cluster().await;
    let (home, ns) = (helm.home.path().display(), namespace.name());
    helm.run(&format!("package charts/graph-instance -d {home}"), &Value::Null).unwrap();
    let package = format!("{home}/graph-instance-{}.tgz", env!("CARGO_PKG_VERSION"));
    let install = |values| helm.run(&format!("upgrade --install r {package} -n {ns}"), &values);
    let account = "r-graph-instance";

    install(Value::Null).unwrap();
    let definition = create_definition(&cluster).await;
    wait_for_right(&namespace, account, "delete,apps,deployments", true).await;
    assert_editors_write_only_instances(&cluster, &namespace).await;
    install(json!({"config": {"enableLeaderElection": false}})).unwrap();

    for kind in ["ServiceMonitor", "PrometheusRule"] {
        cluster.install_crd(crd("monitoring.coreos.com", kind)).await;
    }
    install(everything()).unwrap();
    eventually("the restricted profile to admit two pods for each shard", || async {
        let pods = namespace.list_labelled("v1", "Pod", "fixpoint.dev/shard").await.len();
        (pods == 4).then_some(()).ok_or(pods)
    })
    .await;
    for (request, allowed) in [
        ("patch,kro.run,resourcegraphdefinitions/status", true),
        ("create,internal.kro.run,graphrevisions", true),
        ("update,coordination.k8s.io,leases,controller.kro.run", true),
        ("update,coordination.k8s.io,leases,another", false),
        ("create,authentication.k8s.io,tokenreviews", true),
        ("create,,secrets,graph-instance-fingerprint-key", true),
        ("get,,secrets,another", false),
        ("create,,secrets", false),
        ("delete,apps,deployments", false),
    ] {
        wait_for_right(&namespace, account, request, allowed).await;
    }

    helm.run(&format!("uninstall r -n {ns}"), &Value::Null).unwrap();
    assert!(namespace.list("apps/v1", "Deployment").await.is_empty());
    assert_kept(&cluster, &definition).await;
    install(Value::Null).unwrap();
    assert_kept(&cluster, &definition).await;
}

/// Installs a release shaped like kro's, with `crds` in its `crds` folder, and upgrades it to ours.
async fn take_over(crds: &[String], first_install: &str) {
    let (cluster, namespace, helm) = cluster().await;
    let (old, ns) = (helm.home.path().join("kro"), namespace.name());
    std::fs::create_dir_all(old.join("crds")).unwrap();
    std::fs::write(old.join("Chart.yaml"), "{apiVersion: v2, name: kro, version: 0.9.0}").unwrap();
    std::fs::write(old.join("crds/all.yaml"), crds.join("\n---\n")).unwrap();
    let tuned = json!({"config": {"clientQps": 42}});
    helm.run(&format!("install kro {} -n {ns} {first_install}", old.display()), &tuned).unwrap();
    let definition = create_definition(&cluster).await;

    let upgrade = format!("upgrade kro charts/graph-instance -n {ns} --set nameOverride=kro");
    let refusal = helm.run(&upgrade, &Value::Null).unwrap_err();
    assert!(refusal.contains("ownership"), "{refusal}");
    helm.run(&format!("{upgrade} {TAKE_OVER}"), &Value::Null).unwrap();

    assert_kept(&cluster, &definition).await;
    let live = cluster.get(CRD_API, CRD, DEFINITIONS).await;
    let description = |crd: &Value| {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"].clone()
    };
    assert_eq!(description(&live), description(&parse_yaml(&our_definition_crd())[0]));
    let deployment = namespace.get("apps/v1", "Deployment", "kro").await;
    assert!(deployment.to_string().contains("--client-qps=42"), "{deployment}");

    helm.run(&format!("rollback kro 1 -n {ns}"), &Value::Null).unwrap();
    assert_kept(&cluster, &definition).await;
}

fn our_definition_crd() -> String {
    let path = format!("charts/graph-instance/files/crds/{DEFINITIONS}.yaml");
    std::fs::read_to_string(workspace::root().join(path)).unwrap()
}

#[tokio::test]
async fn crds_that_another_chart_installed_the_old_way_are_adopted_and_upgraded() {
    let mut older = parse_yaml(&our_definition_crd()).remove(0);
    older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Older".into();
    take_over(&[older.to_string()], "--server-side=false").await;
}

mod upstream {
    #[tokio::test]
    #[ignore = "needs FIXPOINT_UPSTREAM_DIR"]
    async fn the_crds_of_kro_are_adopted_and_upgraded() {
        let upstream = std::env::var("FIXPOINT_UPSTREAM_DIR").expect("set FIXPOINT_UPSTREAM_DIR");
        let files = std::fs::read_dir(format!("{upstream}/kro/crds")).unwrap();
        let read = |file: std::io::Result<std::fs::DirEntry>| std::fs::read_to_string(file?.path());
        super::take_over(&files.map(read).collect::<Result<Vec<_>, _>>().unwrap(), "").await;
    }
}
