//! Every chart, as Flux, Argo CD and OpenShift need it, and as a release names its images.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use reconcile_testkit::{Cluster, Process, eventually, parse_yaml};
use serde_json::{Value, json};

use super::Helm;
use crate::workspace;

const CHARTS: [&str; 4] = ["authproxy", "doresource", "graph-instance", "stack"];
const LEASES: &str = "coordination.k8s.io/v1";

fn render(line: &str, values: &Value) -> Vec<Value> {
    parse_yaml(&Helm::new().run(&format!("template {line}"), values).unwrap())
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn pod(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment").next().unwrap()["spec"]["template"]["spec"]
}

fn lease_names(objects: &[Value]) -> &Value {
    let mut rules = of_kind(objects, "Role").flat_map(|role| role["rules"].as_array().unwrap());
    &rules.find(|rule| rule["resources"][0] == "leases").unwrap()["resourceNames"]
}

/// Flux keeps only folders and regular files.
fn copy_as_flux_does(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (kind, target) = (entry.file_type().unwrap(), to.join(entry.file_name()));
        if kind.is_dir() {
            copy_as_flux_does(&entry.path(), &target);
        } else if kind.is_file() {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

#[test]
fn each_chart_renders_alone_from_a_checkout_without_links() {
    assert_eq!(super::super::controllers(workspace::root()).unwrap(), CHARTS);
    for chart in CHARTS {
        let checkout = tempfile::tempdir().unwrap();
        copy_as_flux_does(&workspace::root().join("charts").join(chart), checkout.path());
        let objects = render(&format!("r {}", checkout.path().display()), &Value::Null);
        assert_eq!(of_kind(&objects, "Deployment").count(), 1, "{chart}");
    }
}

#[test]
fn the_longest_release_name_gives_no_two_objects_one_name() {
    for chart in CHARTS {
        let objects = render(&format!("{} charts/{chart}", "a".repeat(53)), &Value::Null);
        let mut seen = HashSet::new();
        for object in &objects {
            let name = format!("{} {}", object["kind"], object["metadata"]["name"]);
            assert!(seen.insert(name.clone()), "{chart} has {name} twice");
        }
    }
}

#[test]
fn no_default_image_comes_from_a_public_registry() {
    for chart in CHARTS {
        let objects = render(&format!("r charts/{chart}"), &Value::Null);
        let image = format!("localhost/fixpoint/{chart}:{}", crate::image::VERSION);
        assert_eq!(pod(&objects)["containers"][0]["image"], image);
    }
}

#[test]
fn no_chart_fixes_a_user_or_a_group() {
    for chart in CHARTS {
        let objects = render(&format!("r charts/{chart}"), &Value::Null);
        let pod = pod(&objects).to_string();
        assert!(pod.contains(r#""runAsNonRoot":true"#), "{pod}");
        for field in ["runAsUser", "runAsGroup", "fsGroup", "supplementalGroups"] {
            assert!(!pod.contains(field), "{pod}");
        }
    }
    for (cluster, assigns) in [("", false), ("--api-versions security.openshift.io/v1", true)] {
        let values = json!({"pluginCache": {"enabled": true}});
        let objects = render(&format!("r charts/doresource {cluster}"), &values);
        assert_eq!(pod(&objects).to_string().contains("--plugin-cache-fs-group=none"), assigns);
        let objects = render(&format!("r charts/stack {cluster}"), &Value::Null);
        assert_eq!(pod(&objects).to_string().contains("--cluster-assigns-user=true"), assigns);
    }
}

#[test]
fn every_image_can_be_named_by_digest() {
    let digest = format!("sha256:{}", "1".repeat(64));
    let image = |name| json!({"repository": format!("localhost:5000/{name}"), "digest": digest});
    for chart in CHARTS {
        let mut values = json!({"image": image("ours")});
        if chart == "doresource" {
            values["runnerImage"] = image("runner");
        }
        let objects = render(&format!("r charts/{chart}"), &values);
        let container = &pod(&objects)["containers"][0];
        let ours = format!("localhost:5000/ours@{digest}");
        assert_eq!(container["image"], ours);
        let has = |list: &str, item: Value| container[list].as_array().unwrap().contains(&item);
        let runner = format!("--runner-image=localhost:5000/runner@{digest}");
        assert_eq!(has("args", runner.into()), chart == "doresource");
        assert_eq!(has("env", json!({"name": "AGENT_IMAGE", "value": ours})), chart == "stack");
    }
}

#[test]
fn the_lease_role_follows_a_lease_or_shard_name_of_the_users() {
    let names = |deployment: Value| {
        lease_names(&render("r charts/graph-instance", &json!({"deployment": deployment}))).clone()
    };
    let shard = json!({"name": "SHARD_NAME", "value": "blue"});
    let lease = |value| json!({"name": "LEADER_ELECTION_ID", "value": value});
    for deployment in [
        json!({"extraArgs": ["--leader-election-id=mine", "-shard-name", "blue"]}),
        json!({"extraEnv": [shard, lease("mine")]}),
        json!({"extraEnv": [shard, lease("beaten")], "extraArgs": ["--leader-election-id", "mine"]}),
    ] {
        assert_eq!(names(deployment), json!(["mine", "mine-e430b4a6b3"]));
    }
    let late =
        json!({"name": "SHARD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    assert_eq!(names(json!({"extraEnv": [late]})), Value::Null);
}

/// Runs the controller of each Deployment with the chart's shard name, and returns them.
fn campaign(cluster: &Cluster, chart: &str, objects: &[Value], home: &Path) -> Vec<Process> {
    let program = workspace::build(chart, &format!("{chart}-controller"), "dev").unwrap();
    let start = |deployment: &Value| {
        let variable = &deployment["spec"]["template"]["spec"]["containers"][0]["env"][1];
        let mut controller = Command::new(&program);
        controller.env(variable["name"].as_str().unwrap(), variable["value"].as_str().unwrap());
        controller.env("KUBECONFIG", cluster.kubeconfig()).env("HOME", home);
        controller.args(["--leader-elect", "--watch-namespaces=default"]);
        controller.arg(format!("--leader-election-namespace={chart}"));
        controller.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
        controller.args(match chart {
            "authproxy" => Some("--webhook-bind-address=127.0.0.1:0"),
            "doresource" => Some("--runner-mode=exec"),
            "stack" => Some("--workspace-mode=local"),
            _ => None,
        });
        Process::spawn(controller)
    };
    of_kind(objects, "Deployment").map(start).collect()
}

async fn install_and_turn_crds_off(cluster: &Cluster, chart: &str) {
    let helm = Helm { kubeconfig: cluster.kubeconfig().to_owned(), ..Helm::new() };
    // As long as Helm allows. It starts with a digit, and is cut at a dot to make room for suffixes.
    let release = "1.2.abcdefghijklmnopqrstuvwxyz-abcdefghijkl.abcdefghi";
    let target = format!("{release} charts/{chart} --namespace {chart}");
    let service = json!({"service": {"create": true}});
    let mut values = match chart {
        "authproxy" => json!({"metrics": service}),
        "graph-instance" => json!({"metrics": service, "shards": [
            {"name": "blue", "namespaces": ["a"]}, {"name": "green", "namespaces": ["b"]},
        ]}),
        _ => json!({}),
    };
    let objects = render(&target, &values);
    assert!(of_kind(&objects, "Service").count() > 0);
    helm.run(&format!("install {target} --create-namespace"), &values).unwrap();
    values["crds"] = json!({"install": false});
    helm.run(&format!("upgrade {target}"), &values).unwrap();

    let crds: Vec<_> = of_kind(&objects, "CustomResourceDefinition").collect();
    assert!(!crds.is_empty());
    for crd in crds {
        let name = crd["metadata"]["name"].as_str().unwrap();
        let live = cluster.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", name).await;
        assert!(live["metadata"]["deletionTimestamp"].is_null(), "{name}");
        // Argo CD reads this from the live object.
        let options = &live["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
        assert_eq!(options, "Prune=false,Delete=false", "{name}");
    }

    let (ns, mut named) =
        (cluster.within(chart), lease_names(&objects).as_array().unwrap().clone());
    named.sort_by_key(Value::to_string);
    let controllers = campaign(cluster, chart, &objects, helm.home.path());
    eventually("a pod, and the very Leases that the role names", || async {
        let leases = ns.list(LEASES, "Lease").await;
        let taken: Vec<_> = leases.iter().map(|lease| lease["metadata"]["name"].clone()).collect();
        let pods = ns.list("v1", "Pod").await.len();
        let state = || format!("{pods} pods, {taken:?} for {named:?}: {}", controllers[0].log());
        (taken == named && pods > 0).then_some(()).ok_or_else(state)
    })
    .await;
}

#[tokio::test]
async fn a_release_with_dots_installs_keeps_its_crds_and_names_its_leases() {
    let cluster = Cluster::start().await;
    for chart in CHARTS {
        install_and_turn_crds_off(&cluster, chart).await;
    }
}
