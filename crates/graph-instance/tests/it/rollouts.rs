//! Revisions reach instances as the strategy says.

use std::ops::Deref;

use reconcile_testkit::{Controller, condition, eventually};
use serde_json::{Value, json};

use crate::world::{BINARY, DEFINITION, KRO, World, message, targets};

const PIN: &str = "kro.run/graph-revision";

/// Each instance has a ConfigMap of its name that holds `text`, and is ready unless that is `bad`.
fn fleet(text: &str, rollout: &str) -> String {
    format!(
        r#"
rollout: {rollout}
schema: {{spec: {{size: integer | default=1}}}}
resources:
- id: page
  readyWhen: ['${{page.data.text != "bad"}}']
  template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: '${{schema.metadata.name}}'}}, data: {{text: {text}}}}}
"#
    )
}

async fn add(world: &World, name: &str, labels: Value) {
    let metadata = json!({"name": name, "labels": labels});
    world.apply(json!({"apiVersion": world.api(), "kind": "App", "metadata": metadata})).await;
}

async fn runs(world: &World, name: &str, revision: i64) -> Value {
    let runs = |app: &Value| {
        app["status"]["graphRevision"] == revision
            && app["status"]["targetGraphRevision"] == revision
    };
    world.wait_for(&world.api(), "App", name, runs).await
}

async fn pages_with(world: &World, text: &str) -> Vec<String> {
    let pages = world.list("v1", "ConfigMap").await.into_iter();
    pages
        .filter(|it| it["data"]["text"] == text)
        .map(|it| it["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

async fn rollout_is(world: &World, reason: &str) -> Value {
    let holds = |it: &Value| {
        let rolled_out = condition(it, "RolledOut");
        rolled_out["reason"] == reason
            && rolled_out["observedGeneration"] == it["metadata"]["generation"]
    };
    world.wait_for(KRO, DEFINITION, &world.definition_name("App"), holds).await
}

async fn revisions(world: &World) -> Vec<i64> {
    let selector =
        format!("kro.run/resource-graph-definition-name={}", world.definition_name("App"));
    let all = world.list_labelled("internal.kro.run/v1alpha1", "GraphRevision", &selector).await;
    all.iter().map(|it| it["spec"]["revision"].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn without_a_strategy_all_move_at_once_and_the_definition_says_when_they_are_ready() {
    let world = World::shared().await;
    world.define("App", &fleet("one", "null")).await;
    let mark = world.settle().await;
    add(&world, "a", json!({})).await;
    runs(&world, "a", 1).await;
    assert!(
        targets(&world.writes(mark).await)
            .iter()
            .all(|it| !it.contains("resourcegraphdefinitions"))
    );

    world.define("App", &fleet("bad", "null")).await;
    runs(&world, "a", 2).await;
    let counted = |it: &Value| it["status"]["rollout"]["updated"] == 1;
    let waiting = world.wait_for(KRO, DEFINITION, &world.definition_name("App"), counted).await;
    assert_eq!(message(&waiting, "RolledOut"), "revision 2: 1 of 1 instances updated, 0 ready");

    world.define("App", &fleet("three", "null")).await;
    let done = rollout_is(&world, "Complete").await;
    assert_eq!(
        [&done["status"]["lastRolledOutRevision"], &done["status"]["rollout"]],
        [&json!(3), &Value::Null]
    );
    assert_eq!(pages_with(&world, "three").await, ["a"]);

    world.submit(world.definition("App", &fleet("'${typo}'", "null"))).await;
    assert!(message(&rollout_is(&world, "NotStarted").await, "RolledOut").contains("typo"));
}

#[tokio::test]
async fn under_manual_an_instance_keeps_its_revision_through_trimming_a_replace_and_a_restore() {
    let world = World::shared().await;
    let manual = |text: &str| fleet(text, "{strategy: Manual}");
    world.define("App", &manual("v1")).await;
    add(&world, "app", json!({})).await;
    runs(&world, "app", 1).await;
    for text in ["v2", "v3", "v4", "v5", "v6", "v7"] {
        world.define("App", &manual(text)).await;
    }
    add(&world, "new", json!({})).await;
    runs(&world, "new", 7).await;
    rollout_is(&world, "AwaitingManualUpdate").await;
    eventually("the unused revision to go", || async {
        let kept = revisions(&world).await;
        if kept == [1, 3, 4, 5, 6, 7] { Ok(()) } else { Err(format!("{kept:?}")) }
    })
    .await;

    // A restore drops the status, and a replace the annotations.
    let api = world.api();
    let instances = world.deref().api(&api, "App").await;
    let wipe = kube::api::Patch::Merge(json!({"status": null}));
    instances.patch_status("app", &kube::api::PatchParams::default(), &wipe).await.unwrap();
    world.annotate("App", "nudge", Some("1")).await;
    runs(&world, "app", 1).await;
    world.patch(&api, "App", "app", json!({"metadata": {"annotations": null}})).await;
    world
        .until("App", |app| {
            app["metadata"]["annotations"]["fixpoint.dev/revision-hash"].is_string()
        })
        .await;
    assert_eq!(pages_with(&world, "v1").await, ["app"]);

    let mark = world.settle().await;
    world.annotate("App", PIN, Some("2")).await;
    let refused = world.says("App", r#"pinned to revision "2", which does not exist"#).await;
    assert_eq!(refused["status"]["state"], "ERROR");
    assert!(targets(&world.writes(mark).await).iter().all(|it| !it.contains("configmaps")));

    world.annotate("App", PIN, Some("4")).await;
    runs(&world, "app", 4).await;
    world.annotate("App", PIN, None).await;
    world.settle().await;
    assert_eq!(pages_with(&world, "v4").await, ["app"]);
    world.annotate("App", PIN, Some("latest")).await;
    runs(&world, "app", 7).await;
    rollout_is(&world, "Complete").await;

    let changed = manual("v7").replace("default=1", "default=2");
    let verdict = world.submit(world.definition("App", &changed)).await;
    assert!(message(&verdict, "KindReady").contains("spec.size: the default changes"));
}

#[tokio::test]
async fn a_halted_rollout_spares_new_instances_and_its_successor_mends_the_broken_first() {
    let world = World::shared().await;
    let waves =
        "{strategy: Progressive, waveLabel: tier, waves: [canary], progressDeadlineSeconds: 1}";
    world.define("App", &fleet("good", waves)).await;
    for (name, labels) in
        [("a", json!({})), ("z", json!({"tier": "canary"})), ("typo", json!({"tier": "canry"}))]
    {
        add(&world, name, labels).await;
        runs(&world, name, 1).await;
    }
    world.define("App", &fleet("bad", waves)).await;
    assert!(
        message(&rollout_is(&world, "UnknownWave").await, "RolledOut")
            .contains(r#"typo is in wave "canry""#)
    );
    assert!(pages_with(&world, "bad").await.is_empty());

    world.delete(&world.api(), "App", "typo").await;
    let is_explained = |it: &Value| message(it, "RolledOut").contains("page.data.text");
    world.wait_for(KRO, DEFINITION, &world.definition_name("App"), is_explained).await;
    rollout_is(&world, "Halted").await;
    add(&world, "b", json!({"tier": "canary"})).await;
    runs(&world, "b", 1).await;
    assert_eq!(pages_with(&world, "bad").await, ["z"]);

    // As when the commit that brought both the strategy and the fault is reverted.
    let mark = world.settle().await;
    world.define("App", &fleet("good", "null")).await;
    rollout_is(&world, "Complete").await;
    let written = targets(&world.writes(mark).await);
    assert_eq!(
        written.iter().filter(|it| it.contains("configmaps")).collect::<Vec<_>>(),
        ["patch configmaps/z"]
    );
}

#[tokio::test]
async fn a_deployment_that_has_not_rolled_out_holds_the_rest_back() {
    let world = World::shared().await;
    let app = |image: &str| {
        format!(
            r"
rollout: {{strategy: Progressive}}
schema: {{}}
resources:
- id: web
  template:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {{name: '${{schema.metadata.name}}'}}
    spec:
      selector: {{matchLabels: {{app: '${{schema.metadata.name}}'}}}}
      template:
        metadata: {{labels: {{app: '${{schema.metadata.name}}'}}}}
        spec: {{containers: [{{name: web, image: {image}}}]}}
"
        )
    };
    world.define("App", &app("one")).await;
    for name in ["app", "other"] {
        add(&world, name, json!({})).await;
        runs(&world, name, 1).await;
    }
    world.define("App", &app("two")).await;
    // There is no node, so its pods never come.
    let waiting = world.says("App", "to be updated and available").await;
    assert_eq!(
        [&waiting["status"]["graphRevision"], &waiting["status"]["targetGraphRevision"]],
        [1, 2]
    );
    world.settle().await;
    runs(&world, "other", 1).await;
}

#[tokio::test]
async fn one_budget_covers_all_shards() {
    let mut world = World::without_controller().await;
    world.start(&["--leader-elect", "--watch-label-selector=shard=a"]).await;
    let user = world.cluster.admin_user("second").await;
    let _second =
        Controller::start(BINARY, &user, &["--leader-elect", "--watch-label-selector=shard=b"])
            .await;
    let three = "{strategy: Progressive, maxUnavailable: 3, progressDeadlineSeconds: 1}";
    world.define("App", &fleet("good", three)).await;
    for number in 0..8 {
        let name = format!("app-{number}");
        add(&world, &name, json!({"shard": (["a", "b"][number % 2])})).await;
        runs(&world, &name, 1).await;
    }
    world.define("App", &fleet("bad", three)).await;
    rollout_is(&world, "Halted").await;
    runs(&world, "app-1", 2).await;
    world.settle().await;
    assert_eq!(pages_with(&world, "bad").await, ["app-0", "app-1", "app-2"]);

    world.define("App", &fleet("better", three)).await;
    let done = rollout_is(&world, "Complete").await;
    assert_eq!(done["status"]["rollout"]["ready"], 8);
    assert_eq!(pages_with(&world, "better").await.len(), 8);
}

#[tokio::test]
async fn stored_instances_move_to_a_new_version_and_the_old_one_goes_only_when_nothing_needs_it() {
    let world = World::shared().await;
    let manual = fleet("one", "{strategy: Manual}");
    let versioned = |previous: Value| {
        let mut definition = world.definition("App", &manual);
        definition["spec"]["schema"]["apiVersion"] = "v2".into();
        definition["spec"]["schema"]["previousVersions"] = previous;
        definition
    };
    world.define("App", &manual).await;
    let created = world.converged("App", json!({"size": 3})).await;
    assert!(
        world
            .try_apply(versioned(json!([])))
            .await
            .unwrap_err()
            .to_string()
            .contains("previousVersions")
    );
    let lossy =
        world.submit(versioned(json!([{"apiVersion": "v1", "spec": {"other": "string"}}]))).await;
    assert!(message(&lossy, "GraphAccepted").contains("spec.size: the field is removed"));

    world.activate(versioned(json!([{"apiVersion": "v1", "deprecated": true}]))).await;
    let (crd, v2) = (format!("apps.{}", world.group), format!("{}/v2", world.group));
    let is_migrated = |crd: &Value| crd["status"]["storedVersions"] == json!(["v2"]);
    world.wait_for("apiextensions.k8s.io/v1", "CustomResourceDefinition", &crd, is_migrated).await;
    // A write through the old version leaves its name in managedFields.
    world.instance("App", json!({"size": 4})).await;

    let blocked = world.submit(versioned(json!([]))).await;
    assert_eq!(condition(&blocked, "KindReady")["reason"], "VersionRemovalBlocked");
    world.annotate("App", PIN, Some("latest")).await;
    world.wait_for_condition(KRO, DEFINITION, &world.definition_name("App"), "Ready", "True").await;

    let edit =
        json!({"apiVersion": v2, "kind": "App", "metadata": {"name": "app"}, "spec": {"size": 5}});
    world.apply(edit).await;
    let is_ready = |app: &Value| {
        condition(app, "Ready")["observedGeneration"] == 3 && app["status"]["state"] == "ACTIVE"
    };
    let app = world.wait_for(&v2, "App", "app", is_ready).await;
    assert_eq!(app["metadata"]["uid"], created["metadata"]["uid"]);
}

#[tokio::test]
async fn a_revision_costs_its_child_and_a_status_and_a_turn_costs_one_more() {
    let world = World::shared().await;
    world.define("App", &fleet("one", "{strategy: Latest}")).await;
    for name in ["a", "b", "c"] {
        add(&world, name, json!({})).await;
        runs(&world, name, 1).await;
    }
    for (text, rollout, each) in [("two", "null", 2), ("three", "{strategy: Progressive}", 3)] {
        let before = if each == 2 { "one" } else { "two" };
        world.define("App", &fleet(before, rollout)).await;
        let mark = world.settle().await;
        world.define("App", &fleet(text, rollout)).await;
        rollout_is(&world, "Complete").await;
        world.settle().await;
        let writes = world.writes(mark).await;
        let of_instances = writes.matching(|it| ["a", "b", "c"].contains(&&*it.name));
        assert_eq!(of_instances.len(), 3 * each, "{rollout}: {of_instances}");
    }
}

#[tokio::test]
async fn a_revision_that_no_instance_has_run_is_not_the_one_to_fall_back_on() {
    let world = World::shared().await;
    let progressive = |text| fleet(text, "{strategy: Progressive}");
    world.define("App", &progressive("good")).await;
    add(&world, "app", json!({})).await;
    runs(&world, "app", 1).await;
    world.annotate("App", PIN, Some("1")).await;
    world.settle().await;
    world.define("App", &progressive("bad")).await;
    assert_eq!(rollout_is(&world, "Complete").await["status"]["lastRolledOutRevision"], 1);
}
