//! Runners in the cluster, as far as they go without a kubelet. The end-to-end tests run them.

use std::process::Command;

use reconcile_testkit::{Cluster, Controller, Scope, eventually};
use serde_json::json;

use crate::world::{API, PACKAGE, install_crds, object, reason_of};

async fn start(cluster: &Cluster, mode: &str, flags: &[&str]) -> (Scope, Controller) {
    let (home, user) = (cluster.namespace("system").await, cluster.admin_user(mode).await);
    let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
    command.args([
        "--runner-mode",
        mode,
        "--runner-image=localhost/none",
        "--plugin-cache-pvc=plugins",
    ]);
    command.args(["--watch-namespaces", home.name(), "--pod-namespace", home.name()]);
    command.arg("--metrics-secure=false").args(flags);
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;
    (home, controller)
}

#[tokio::test]
async fn a_call_starts_a_pool_pod_or_a_job_with_the_plugin_cache() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    for (mode, api, kind, name, pod) in [
        ("pool", "v1", "Pod", "do-runner-", "/spec"),
        ("job", "batch/v1", "Job", "do-schema-", "/spec/template/spec"),
    ] {
        let (home, _controller) = start(&cluster, mode, &[]).await;
        home.apply(object("DoProviderConfig", "cloud", &json!({"package": PACKAGE}))).await;
        let runner = eventually("a runner", || async {
            home.list(api, kind).await.pop().ok_or("there is none")
        })
        .await;
        assert!(runner["metadata"]["name"].as_str().unwrap().starts_with(name), "{runner}");
        assert_eq!(runner["metadata"]["labels"]["fixpoint.dev/runner"], mode);
        let mount = &runner.pointer(pod).unwrap()["containers"][0]["volumeMounts"][2];
        assert!(mount["name"] == "plugin-cache" && mount["readOnly"] != true, "{mount}");
    }
}

#[tokio::test]
async fn only_our_own_pool_pods_are_removed_and_only_once_they_have_ended_or_never_start() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    let (home, _controller) =
        start(&cluster, "pool", &["--runner-timeout=5s", "--runner-idle-timeout=1s"]).await;

    // One pod is looked at at a time, so the last goes only after the others have been spared.
    for (name, keys, phase) in [
        ("do-runner-busy", "do-runner-busy-1", "Running"),
        ("do-runner-lookalike", "theirs", "Succeeded"),
        ("do-runner-stuck", "do-runner-stuck-1", "Pending"),
        ("do-runner-ended", "do-runner-ended-1", "Succeeded"),
    ] {
        let metadata = json!({"name": name, "labels": {"fixpoint.dev/runner": "pool"}});
        let spec = json!({
            "containers": [{"name": "doplane", "image": "localhost/none"}],
            "volumes": [{"name": "keys", "secret": {"secretName": keys}}],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        home.create(pod).await;
        home.patch_status("v1", "Pod", name, json!({"phase": phase})).await;
    }
    home.wait_until_gone("v1", "Pod", "do-runner-ended").await;
    home.wait_until_gone("v1", "Pod", "do-runner-stuck").await;
    assert_eq!(home.list("v1", "Pod").await.len(), 2);
}

#[tokio::test]
async fn templates_shape_the_pod_and_only_an_administrator_chooses_its_identity() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    let proxy = json!({"name": "HTTPS_PROXY", "value": "http://127.0.0.1:1"});
    let chart =
        format!("--runner-template={}", json!({"serviceAccountName": "cloud", "env": [proxy]}));
    let (home, _controller) = start(&cluster, "job", &[&chart]).await;
    home.create(
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "cloud"}}),
    )
    .await;
    let profile =
        |kind, name, runner| object(kind, name, &json!({"package": PACKAGE, "runner": runner}));
    let pod_of = async |memory: &str| {
        eventually("a runner", || async {
            let pods = home
                .list("batch/v1", "Job")
                .await
                .into_iter()
                .map(|mut it| it["spec"]["template"]["spec"].take());
            { pods }
                .find(|pod| pod["containers"][0]["resources"]["limits"]["memory"] == memory)
                .ok_or("there is none")
        })
        .await
    };
    let sized = |memory| json!({"resources": {"limits": {"memory": memory}}});
    cluster.apply(profile("DoProvider", "shared", sized("3Gi"))).await;
    home.apply(profile("DoProviderConfig", "own", sized("4Gi"))).await;
    let (shared, own) = (pod_of("3Gi").await, pod_of("4Gi").await);
    assert!(shared["serviceAccountName"] == "cloud" && own["serviceAccountName"].is_null());
    assert!([shared, own].iter().all(|pod| pod["containers"][0]["env"][2] == proxy));

    let mount = json!({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]});
    let typo = json!({"env": [{"name": "A", "vaule": "b"}]});
    for (scope, kind, name, runner, words) in [
        (
            &home,
            "DoProviderConfig",
            "sly",
            json!({"serviceAccountName": "cloud"}),
            "spec.runner.serviceAccountName may be set only by a DoProvider",
        ),
        (&*cluster, "DoProvider", "typo", typo, "spec.runner.env[0].vaule is not a known field"),
        (&*cluster, "DoProvider", "mount", mount, "volumeMounts[3].name: Not found"),
    ] {
        scope.apply(profile(kind, name, runner)).await;
        let message = reason_of(scope, API, kind, name, "SchemaFetched", "InvalidRunner").await;
        assert!(message.contains(words), "{message}");
    }
    // These are tried again, as what they name may yet be made.
    let volume = json!({"volumes": [{"name": "ca", "secret": {"secretName": "absent"}}]});
    let missing = format!("the volume ca of spec.runner needs Secret {}/absent", home.name());
    for (name, runner, words) in [
        (
            "class",
            json!({"priorityClassName": "absent"}),
            "refused: no PriorityClass with name absent",
        ),
        ("volume", volume, missing.as_str()),
    ] {
        cluster.apply(profile("DoProvider", name, runner)).await;
        let message =
            reason_of(&cluster, API, "DoProvider", name, "Ready", "SchemaUnavailable").await;
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(home.list("batch/v1", "Job").await.len(), 2);
}

#[tokio::test]
async fn a_pod_that_cannot_start_is_explained_long_before_the_timeout() {
    let cluster = Cluster::start().await;
    install_crds(&cluster).await;
    let (home, _controller) = start(&cluster, "pool", &[]).await;
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node fits"});
    let waiting =
        json!({"reason": "CreateContainerConfigError", "message": "secret absent not found"});
    let container = json!({"name": "doplane", "state": {"waiting": waiting}});
    let cases = [
        ("node", json!({"conditions": [unschedulable]}), "no node fits"),
        ("env", json!({"containerStatuses": [container]}), "secret absent not found"),
    ];
    for (name, status, _) in &cases {
        let runner = json!({"nodeSelector": {"pool": name}});
        cluster
            .apply(object("DoProvider", name, &json!({"package": PACKAGE, "runner": runner})))
            .await;
        let pod = eventually("a runner", || async {
            let mut pods = home.list("v1", "Pod").await.into_iter();
            pods.find(|it| it["spec"]["nodeSelector"]["pool"] == *name).ok_or("there is none")
        })
        .await;
        home.patch_status("v1", "Pod", pod["metadata"]["name"].as_str().unwrap(), status.clone())
            .await;
    }
    for (name, _, words) in cases {
        let message =
            reason_of(&cluster, API, "DoProvider", name, "Ready", "SchemaUnavailable").await;
        assert!(message.ends_with(words), "{message}");
    }
}
