//! Pods as the API server stores them.

use serde_json::{Value, json};

use crate::{objects::*, rig::Shared, service};

#[tokio::test]
async fn an_injected_pod_passes_the_restricted_profile() {
    let ns = Shared::namespace("restricted").await;
    let enforce =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    ns.patch("v1", "Namespace", ns.name(), enforce).await;
    let spec = json!({
        "workloadSelector": {"kind": "Pod"},
        "instances": [{"connectionString": "db.example.com", "unixSocketPath": "/sockets/db"}],
        "authProxyContainer": {"authentication": {"credentialsSecret": {"name": "key", "key": "json"}}},
    });
    // The dots once made names that the API server refuses.
    ns.create(proxy("orders.db", &spec)).await;

    let mut app = pod("app");
    assert!(ns.try_create(app.clone()).await.unwrap_err().to_string().contains("PodSecurity"));
    app["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let app = ns.create(app).await;
    assert_eq!(sidecar(&app)["args"], json!(["db.example.com?unix-socket-path=/sockets/db"]));
    assert_eq!(sidecar(&app)["restartPolicy"], "Always");
}

#[tokio::test]
async fn a_stored_pod_sent_again_gets_no_patch() {
    let ns = Shared::namespace("twice").await;
    let instances = json!([{"connectionString": "p:r:i", "portEnvName": "PORT"}, {"connectionString": "p:r:j", "unixSocketPath": "/a/b"}]);
    let settings = json!({"authentication": {"credentialsSecret": {"name": "key", "key": "json"}}, "telemetry": {"quotaProject": ""}});
    ns.create(merged(
        proxy_for_every("Pod"),
        &json!({"spec": {"instances": instances, "authProxyContainer": settings}}),
    ))
    .await;
    let stored = ns.create(pod("app")).await;
    assert!(has_proxy(&stored));

    let client = service::client(&service::bundle(&ns.cluster).await);
    let answer = client
        .post(format!("{}/mutate-pods", ns.url))
        .json(&service::review(ns.name(), &stored))
        .send()
        .await;
    assert_eq!(
        answer.unwrap().json::<Value>().await.unwrap()["response"],
        json!({"uid": "1", "allowed": true})
    );
}

#[tokio::test]
async fn every_built_in_kind_can_be_selected_by_its_own_labels() {
    let ns = Shared::namespace("kinds").await;
    let cron = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "cron"},
        "spec": {"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": job("")["spec"]}},
    });
    let chosen = json!({"metadata": {"labels": {"db": "yes"}}});
    let kinds = ["Deployment.v1.apps", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"];
    for (index, kind) in kinds.iter().enumerate() {
        let selector =
            json!({"kind": kind, "name": null, "selector": {"matchLabels": {"db": "yes"}}});
        ns.create(proxy(&format!("db{index}"), &json!({"workloadSelector": selector}))).await;
    }
    let objects = [
        deployment("d"),
        workload("StatefulSet", "s"),
        workload("DaemonSet", "n"),
        workload("ReplicaSet", "r"),
        job("j"),
        cron,
    ];
    let created = create_all(&ns, objects.into_iter().map(|object| merged(object, &chosen))).await;
    ns.create(owned_by(job("from-cron"), &created[5])).await;
    let only_in_template = json!({"spec": {"template": chosen}});
    let unselected =
        ns.create(merged(workload("StatefulSet", "unselected"), &only_in_template)).await;

    let from_daemon = dry_run(&ns, &owned_by(pod("n-1"), &created[2])).await.unwrap();
    let pods =
        wait_for_pods(&ns, 6, |pod| has_proxy(pod) != name(pod).starts_with(name(&unselected)))
            .await;
    let mut found: Vec<_> = pods
        .iter()
        .chain([&from_daemon])
        .filter_map(|pod| text(&sidecar(pod)["name"]).rsplit_once("-db"))
        .map(|(_, index)| index)
        .collect();
    found.sort_unstable();
    assert_eq!(found, ["0", "1", "2", "3", "4", "5"]);
}

#[tokio::test]
async fn a_supplied_container_is_a_sidecar_unless_placed_otherwise() {
    let ns = Shared::namespace("supplied").await;
    let container = json!({"name": "x", "image": "mine", "resources": {"limits": {"cpu": 1}}, "readinessProbe": {"tcpSocket": {"port": 1}}});
    ns.create(merged(
        proxy_for_every("Pod"),
        &json!({"spec": {"authProxyContainer": {"container": container}}}),
    ))
    .await;
    let first = &ns.create(pod("first")).await["spec"]["initContainers"][0];
    assert_eq!((&first["image"], &first["restartPolicy"]), (&json!("mine"), &json!("Always")));

    edit(&ns, json!({"authProxyContainer": {"placement": "Container"}})).await;
    let second = &ns.create(pod("second")).await["spec"];
    assert!(
        second["initContainers"].is_null() && second["containers"][1]["image"] == "mine",
        "{second}"
    );
    let db = wait_for_status(&ns, |status| status["pods"] == 2).await;
    assert_eq!(
        (&db["status"]["currentPods"], &db["status"]["WorkloadStatus"][0]["name"]),
        (&json!(1), &json!("first"))
    );
    ns.settled_writes().await.resource("pods").assert_quiet();
}
