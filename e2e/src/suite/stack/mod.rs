//! stack: real Pulumi in workspace pods.

pub mod benchmark;
pub mod takeover;

use std::time::Duration;

use kube::api::DeleteParams;
use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};

use crate::harness::{Bed, Scenario, eventually, items, log_of, name_of, scenario};

pub const SCENARIOS: &[Scenario] = &[
    scenario!(deploys_from_a_program_and_from_git_for_a_permitted_caller_only),
    scenario!(a_typescript_program_from_git_is_installed_run_and_destroyed),
    scenario!(a_killed_pod_fails_its_run_and_the_retry_releases_its_lock, needs_node),
];

const CONTROLLER: &str = "stack";
const LEASE: &str = "operator.pulumi.com";
const V1: &str = "pulumi.com/v1";
const AUTO: &str = "auto.pulumi.com/v1alpha1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

async fn deploys_from_a_program_and_from_git_for_a_permitted_caller_only(bed: &Bed) {
    let release = bed.install(CONTROLLER, json!({})).await;
    let ns = bed.restricted_namespace("stacks").await;
    prepare(bed, &ns).await;

    let role = format!("{}-stack-controller", release.ns.name());
    let rules = bed.get(RBAC, "ClusterRole", &role).await["rules"].take();
    let others: Vec<_> =
        items(&rules).iter().filter(|rule| rule["verbs"] != json!(["use"])).collect();
    let as_helm = bed.as_manager("helm");
    as_helm.patch(RBAC, "ClusterRole", &role, json!({"rules": others})).await;
    ns.apply(program(&json!({"path": "/share/thing", "value": "${greeting}"}))).await;
    let mut spec = spec(bed, "file:///share");
    spec["programRef"] = json!({"name": "app"});
    spec["config"] = json!({"greeting": "hello"});
    spec["destroyOnFinalize"] = true.into();
    ns.apply(stack("program", &spec)).await;
    let project = json!({"name": "app", "runtime": "yaml", "outputs": {"from": "git"}});
    let url = serve_repository(bed, &ns, &json!({"Pulumi.yaml": project.to_string()}), None).await;
    let refused = |workspace: &Value| condition(workspace, "Ready")["reason"] == "PermissionDenied";
    ns.wait_for(AUTO, "Workspace", "program", refused).await;
    assert!(ns.list(AUTO, "Update").await.is_empty());
    as_helm.patch(RBAC, "ClusterRole", &role, json!({"rules": rules})).await;

    let mut git = self::spec(bed, "file:///share");
    git["projectRepo"] = url.into();
    git["branch"] = "main".into();
    // Naming an init container has `fetch` clone, with the git of the controller's image.
    git["workspaceTemplate"]["spec"]["podTemplate"] =
        json!({"spec": {"initContainers": [{"name": "fetch"}]}});
    ns.apply(stack("git", &git)).await;

    assert_eq!(ready(&ns, "program").await["status"]["outputs"]["value"], "hello");
    let pod = ns.get("v1", "Pod", "program-workspace-0").await;
    assert_eq!(pod["metadata"]["annotations"]["auto.pulumi.com/initialized"], "true");
    spec["config"]["greeting"] = "goodbye".into();
    ns.apply(stack("program", &spec)).await;
    assert_eq!(ready(&ns, "program").await["status"]["outputs"]["value"], "goodbye");
    let same = ns.get("v1", "Pod", "program-workspace-0").await;
    assert_eq!(same["metadata"]["uid"], pod["metadata"]["uid"], "a config edit keeps the pod");

    let cloned = ready(&ns, "git").await;
    assert_eq!(cloned["status"]["outputs"]["from"], "git");
    assert_eq!(
        cloned["status"]["lastUpdate"]["lastSuccessfulCommit"].as_str().map(str::len),
        Some(40)
    );

    ns.delete(V1, "Program", "app").await;
    for name in ["program", "git"] {
        ns.delete(V1, "Stack", name).await;
        ns.wait_until_gone(V1, "Stack", name).await;
    }
    events_after_destroy(&ns).await;
    ns.wait_until_gone("v1", "Pod", "program-workspace-0").await;
}

/// Its provider is part of the program, so only a pod with the source can destroy it.
const TYPESCRIPT: &str = r#"
import * as pulumi from "@pulumi/pulumi";
declare const require: any;
const provider: pulumi.dynamic.ResourceProvider = {
    async create(inputs) {
        return { id: inputs.text, outs: inputs };
    },
};
class Thing extends pulumi.dynamic.Resource {}
const text: string = require("greeting") + new pulumi.Config().require("name");
export const id = new Thing(provider, "thing", { text }).id;
"#;

async fn a_typescript_program_from_git_is_installed_run_and_destroyed(bed: &Bed) {
    bed.install(CONTROLLER, json!({})).await;
    let ns = bed.restricted_namespace("stacks").await;
    prepare(bed, &ns).await;
    let sdk = "file:/opt/sdk/node_modules/@pulumi/pulumi";
    let dependencies = json!({"@pulumi/pulumi": sdk, "greeting": "file:../../greeting"});
    let files = json!({
        "greeting/package.json": json!({"name": "greeting", "version": "1.0.0"}).to_string(),
        "greeting/index.js": "module.exports = 'hello ';",
        "infra/app/Pulumi.yaml": "name: app\nruntime: nodejs\n",
        "infra/app/Pulumi.dev.yaml": "config:\n  app:name: pod\n",
        "infra/app/package.json": json!({"main": "index.ts", "dependencies": dependencies}).to_string(),
        "infra/app/.npmrc": "offline=true\nignore-scripts=true\naudit=false\nupdate-notifier=false\ncache=/share/npm\n",
        "infra/app/index.ts": TYPESCRIPT,
    });
    let url = serve_repository(bed, &ns, &files, None).await;
    let mut spec = spec(bed, "file:///share");
    spec["projectRepo"] = url.into();
    spec["branch"] = "main".into();
    spec["repoDir"] = "infra/app".into();
    spec["destroyOnFinalize"] = true.into();
    ns.apply(stack("app", &spec)).await;
    assert_eq!(ready(&ns, "app").await["status"]["outputs"]["id"], "hello pod");

    ns.delete(V1, "Stack", "app").await;
    ns.wait_until_gone(V1, "Stack", "app").await;
    let events = events_after_destroy(&ns).await;
    assert!(!events.contains("DestroyWithoutSource"), "{events}");
}

/// All Events, as text, once one tells of a destroy.
async fn events_after_destroy(ns: &Scope) -> String {
    eventually("the destroy's Event", || async {
        let events = json!(ns.list("v1", "Event").await).to_string();
        if events.contains("destroy succeeded: delete 2") { Ok(events) } else { Err(events) }
    })
    .await
}

async fn a_killed_pod_fails_its_run_and_the_retry_releases_its_lock(bed: &Bed) {
    let release = bed.install(CONTROLLER, json!({})).await;
    let ns = bed.namespace("stacks").await;
    prepare(bed, &ns).await;
    ns.apply(program(&json!({"value": "${greeting}", "delaySeconds": 600}))).await;
    let mut spec = spec_on_node(bed, &ns);
    spec["programRef"] = json!({"name": "app"});
    spec["config"] = json!({"greeting": "hello"});
    // The pod dies while it creates the resource, which has no real object to be made twice.
    spec["clearPendingCreates"] = true.into();
    ns.apply(stack("dev", &spec)).await;
    let pod = eventually("the resource's creation to begin", || async {
        let pod = ns.find("v1", "Pod", "dev-workspace-0").await.ok_or("no pod")?;
        let log = log_of(&ns, &pod, "pulumi").await.map_err(|error| error.to_string())?;
        if log.contains("fixture:index:Thing") { Ok(pod) } else { Err(log) }
    })
    .await;

    bed.node().crash(&pod);
    let at_once = DeleteParams::default().grace_period(0);
    ns.api("v1", "Pod").await.delete(name_of(&pod), &at_once).await.expect("the pod to be deleted");
    let failed =
        ns.wait_for(V1, "Stack", "dev", |stack| stack["status"]["lastUpdate"].is_object()).await;
    assert_eq!(failed["status"]["lastUpdate"]["failure"]["reason"], "Aborted");
    ns.apply(program(&json!({"value": "${greeting}"}))).await;
    let healed = ready(&ns, "dev").await;
    let updates = json!(ns.list(AUTO, "Update").await).to_string();
    assert!(updates.contains("released the lock of an interrupted run"), "{updates}");

    let (audit, user) = (bed.node().audit(), release.user().await);
    let mark = audit.settle(&user).await;
    ns.patch("v1", "Pod", "dev-workspace-0", json!({"metadata": {"labels": {"seen": "yes"}}}))
        .await;
    let controller = &release.pods().await[0];
    release.ns.delete("v1", "Pod", name_of(controller)).await;
    release.ns.wait_until_gone("v1", "Pod", name_of(controller)).await;
    release.leader(LEASE).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    audit.assert_quiet(mark, &user).await;
    assert_eq!(ns.get(V1, "Stack", "dev").await["status"], healed["status"]);
    ns.delete(V1, "Stack", "dev").await;
    ns.wait_until_gone(V1, "Stack", "dev").await;
}

/// Installs the controller, and waits until a Stack has succeeded.
pub async fn serve_one(bed: &Bed) {
    bed.install(CONTROLLER, json!({})).await;
    let ns = bed.restricted_namespace("stacks").await;
    prepare(bed, &ns).await;
    ns.apply(program(&json!({"value": "${greeting}"}))).await;
    let mut spec = spec(bed, "file:///share");
    spec["programRef"] = json!({"name": "app"});
    spec["config"] = json!({"greeting": "hello"});
    ns.apply(stack("dev", &spec)).await;
    ready(&ns, "dev").await;
}

/// Lets the namespace's pods check their callers, and gives Pulumi a passphrase and no reason to call out.
async fn prepare(bed: &Bed, ns: &Scope) {
    bed.create_for_scenario(json!({
        "apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": ns.name()},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:auth-delegator"},
        "subjects": [{"kind": "ServiceAccount", "namespace": ns.name(), "name": "default"}],
    }))
    .await;
    let data = json!({
        "PATH": "/usr/bin:/bin:/", "PULUMI_HOME": "/share/home", "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    });
    ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "pulumi"}, "data": data})).await;
    let data = json!({"PULUMI_CONFIG_PASSPHRASE": "a passphrase for tests"});
    ns.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pulumi"}, "stringData": data})).await;
}

/// Returns its URL. `tls` is a certificate and its key.
async fn serve_repository(bed: &Bed, ns: &Scope, files: &Value, tls: Option<&str>) -> String {
    let files = files.to_string();
    let flags = tls.into_iter().flat_map(|pem| ["--tls", pem]);
    let args: Vec<_> = ["repository", &files].into_iter().chain(flags).collect();
    let mut server = bed.fixture("git", &args);
    server["image"] = bed.image("pulumi").into();
    server["volumeMounts"] = json!([{"name": "tmp", "mountPath": "/tmp"}]);
    server["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let labels = json!({"app": "git"});
    ns.apply(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "git", "labels": labels},
        "spec": {"containers": [server], "volumes": [{"name": "tmp", "emptyDir": {}}]},
    }))
    .await;
    let spec = json!({"selector": labels, "ports": [{"port": 8080}]});
    ns.apply(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "git"}, "spec": spec}),
    )
    .await;
    ns.wait_for_condition("v1", "Pod", "git", "Ready", "True").await;
    let scheme = if tls.is_some() { "https" } else { "http" };
    format!("{scheme}://git.{}.svc:8080/team/app.git", ns.name())
}

fn spec(bed: &Bed, backend: &str) -> Value {
    json!({
        "stack": "dev", "backend": backend, "envs": ["pulumi"], "envSecrets": ["pulumi"],
        "workspaceTemplate": {"spec": {"image": bed.image("pulumi"), "resources": {"requests": {"cpu": "100m"}}}},
    })
}

/// Its state outlives the pod: `/state` is the namespace's [`folder_on_node`].
fn spec_on_node(bed: &Bed, ns: &Scope) -> Value {
    let mut spec = spec(bed, "file:///state");
    let template = &mut spec["workspaceTemplate"]["spec"];
    template["securityProfile"] = "baseline".into();
    let folder = json!({"path": folder_on_node(ns), "type": "DirectoryOrCreate"});
    template["podTemplate"] = json!({"spec": {
        "securityContext": {"runAsUser": 0},
        "volumes": [{"name": "state", "hostPath": folder}],
        "containers": [{"name": "pulumi", "volumeMounts": [
            {"name": "state", "mountPath": "/state"},
            {"name": "state", "subPath": "plugins", "mountPath": "/share/home/plugins"},
        ]}],
    }});
    spec
}

/// The Pulumi operator has Pulumi install a YAML program's plugins, and that looks only in its home.
async fn prepare_with_installed_plugin(bed: &Bed, ns: &Scope) {
    prepare(bed, ns).await;
    let plugin = format!("{}/plugins/resource-fixture-v1.0.0", folder_on_node(ns));
    bed.node().output(&["mkdir", "-p", &plugin]);
    bed.node().output(&["ln", "-s", "/pulumi-resource-fixture", &plugin]);
}

fn folder_on_node(ns: &Scope) -> String {
    format!("/var/lib/{}", ns.name())
}

fn stack(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": name}, "spec": spec})
}

fn program(properties: &Value) -> Value {
    json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "app"}, "program": {
        "configuration": {"greeting": {"type": "String"}},
        "resources": {"thing": {"type": "fixture:index:Thing", "properties": properties}},
        "outputs": {"value": "${thing.value}"},
    }})
}

/// For [`prepare_with_installed_plugin`]. Without a version, an install asks GitHub for the newest.
fn pinned_program(properties: &Value) -> Value {
    let mut program = program(properties);
    program["program"]["resources"]["thing"]["options"] = json!({"version": "1.0.0"});
    program
}

async fn ready(ns: &Scope, name: &str) -> Value {
    ns.wait_for_condition(V1, "Stack", name, "Ready", "True").await
}

fn synced(stack: &Value) -> bool {
    stack["status"]["observedGeneration"] == stack["metadata"]["generation"]
        && condition(stack, "Ready")["status"] == "True"
}
