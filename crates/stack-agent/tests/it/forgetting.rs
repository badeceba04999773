//! What is gone is forgotten and made again. What cannot be reached is not.

use pulumi_testkit::Pulumi;
use reconcile_testkit::Cluster;
use serde_json::{Value, json};
use stack_agent::protocol::{Operation, Reason, RunRequest, Source};

use crate::rig::{Rig, UP, assert_contains, request};

fn deployment(cluster: &Cluster, selector: &str, refresh: bool) -> RunRequest {
    let labels = json!({"app": selector});
    // There is no node to run its pods, and a deletion that is not awaited must be immediate.
    let annotations = json!({"pulumi.com/skipAwait": "true", "pulumi.com/deletionPropagationPolicy": "background"});
    let properties = json!({
        "metadata": {"name": "web", "namespace": "default", "annotations": annotations},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": "web"}]},
            },
        },
    });
    let web = json!({"type": "kubernetes:apps/v1:Deployment", "properties": properties});
    let mut up = request(UP, json!({"resources": {"web": web}}));
    up.setup.env.insert("KUBECONFIG".into(), cluster.kubeconfig().display().to_string());
    up.options.refresh = refresh;
    up
}

#[tokio::test]
async fn a_deployment_is_recreated_when_gone_and_kept_when_unreachable() {
    let rig = Rig::with(Pulumi::install_with_kubernetes()).await;
    let cluster = Cluster::start().await;
    let ns = cluster.within("default");
    let uid = || async {
        ns.find("apps/v1", "Deployment", "web").await.map(|web| web["metadata"]["uid"].clone())
    };
    rig.succeed(&deployment(&cluster, "a", false)).await;
    let first = uid().await.unwrap();

    ns.delete("apps/v1", "Deployment", "web").await;
    ns.wait_until_gone("apps/v1", "Deployment", "web").await;
    rig.succeed(&deployment(&cluster, "a", true)).await;
    assert_ne!(uid().await.unwrap(), first);

    // Without a refresh, an update meets nothing to patch. The retry refreshes.
    ns.delete("apps/v1", "Deployment", "web").await;
    ns.wait_until_gone("apps/v1", "Deployment", "web").await;
    let mut edited = deployment(&cluster, "a", false);
    if let Some(Source::Program(text)) = &mut edited.setup.source {
        *text = text.replace(r#""image":"web""#, r#""image":"web:2""#);
    }
    assert_contains(&rig.fail(&edited, Reason::UpdateFailed).await.message, "not found");
    edited.options.refresh = true;
    rig.succeed(&edited).await;
    assert!(uid().await.is_some());

    // A new selector means deleting before creating, and this one the server refuses.
    rig.fail(&deployment(&cluster, "not a label", false), Reason::UpdateFailed).await;
    assert_eq!(uid().await, None);
    assert_contains(&rig.state(), "pendingReplacement");
    rig.succeed(&deployment(&cluster, "a", true)).await;
    let third = uid().await.unwrap();

    cluster.stop_api_server();
    let failure = rig.fail(&deployment(&cluster, "a", true), Reason::UpdateFailed).await;
    assert_contains(&failure.message, "unreachable");
    assert_contains(&rig.state(), third.as_str().unwrap());
}

#[tokio::test]
async fn the_retry_of_a_run_that_met_a_missing_resource_recreates_it() {
    let rig = Rig::start().await;
    rig.succeed(&rig.thing(UP, json!({"value": "one"}))).await;
    rig.remove("thing");
    let drift = rig.succeed(&rig.thing(Operation::DetectDrift, json!({"value": "one"}))).await;
    assert_eq!((drift.changed(), drift.changes[0].op.as_str()), (1, "delete"));

    let mut up = rig.thing(UP, json!({"value": "two"}));
    rig.fail(&up, Reason::UpdateFailed).await;
    up.options.refresh = true;
    rig.succeed(&up).await;
    assert_eq!(rig.read("thing"), "two");
}

#[tokio::test]
async fn only_an_entry_that_was_deleted_for_replacement_and_is_reported_missing_is_forgotten() {
    let rig = Rig::start().await;
    let in_state = || {
        let state: Value = serde_json::from_str(&rig.state()).unwrap();
        state["checkpoint"]["latest"]["resources"].to_string().contains("Thing::thing")
    };
    rig.succeed(&rig.thing(UP, json!({"key": "one"}))).await;
    rig.fail(&rig.thing(UP, json!({"key": "one", "fail": "not found"})), Reason::UpdateFailed)
        .await;
    assert!(in_state(), "it was never deleted");
    rig.fail(&rig.thing(UP, json!({"key": "two", "fail": "timeout"})), Reason::UpdateFailed).await;
    assert!(in_state(), "its provider did not report it missing");

    let outcome = rig.run(&rig.thing(UP, json!({"key": "two", "fail": "not found"}))).await;
    assert_contains(&outcome.warnings[0], "forgot urn:");
    assert!(!in_state());
    let commands = rig.take_commands();
    let deletes: Vec<_> = commands.iter().filter(|line| line.starts_with("state delete")).collect();
    assert!(matches!(deletes[..], [only] if !only.contains("--force")), "{deletes:?}");
}
