//! The annotations by which a template says how its object is kept up to date.

use reconcile_testkit::eventually;
use serde_json::{Value, json};

use crate::world::{World, message, targets, uid};

const DEPLOYMENT: (&str, &str) = ("apps/v1", "Deployment");
const JOB: (&str, &str) = ("batch/v1", "Job");

fn web(annotations: &str) -> String {
    r"
schema:
  spec: {replicas: integer | default=2, image: string | default=one, label: string | default=a}
resources:
- id: web
  template:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, annotations: {ANNOTATIONS}}
    spec:
      paused: true
      replicas: ${schema.spec.replicas}
      selector: {matchLabels: {app: '${schema.spec.label}'}}
      template:
        metadata: {labels: {app: '${schema.spec.label}'}}
        spec: {containers: [{name: web, image: '${schema.spec.image}'}]}
"
    .replace("ANNOTATIONS", annotations)
}

async fn deployment(world: &World) -> Value {
    world.get(DEPLOYMENT.0, DEPLOYMENT.1, "web").await
}

#[tokio::test]
async fn an_initial_field_keeps_its_value_whenever_it_is_marked_and_whoever_sets_it() {
    let world = World::shared().await;
    world.define("App", &web("")).await;
    world.converged("App", json!({"replicas": 4})).await;
    world.define("App", &web("fixpoint.dev/initial-fields: spec.replicas")).await;
    world.until("App", |app| app["status"]["graphRevision"] == 2).await;
    world.converged("App", json!({"replicas": 9, "image": "two"})).await;
    assert_eq!(deployment(&world).await["spec"]["replicas"], 4);

    let scale = async |replicas: i64| {
        let patch = json!({"spec": {"replicas": replicas}});
        world.as_manager("autoscaler").patch(DEPLOYMENT.0, DEPLOYMENT.1, "web", patch).await;
    };
    scale(6).await;
    let mark = world.settle().await;
    scale(7).await;
    world.writes(mark).await.assert_quiet();
    world.converged("App", json!({"replicas": 9, "image": "three"})).await;
    let spec = deployment(&world).await["spec"].take();
    assert_eq!(
        [&spec["replicas"], &spec["template"]["spec"]["containers"][0]["image"]],
        [&json!(7), &json!("three")]
    );

    world.delete(DEPLOYMENT.0, DEPLOYMENT.1, "web").await;
    world.wait_for(DEPLOYMENT.0, DEPLOYMENT.1, "web", |web| web["spec"]["replicas"] == 9).await;

    let verdict = world
        .submit(world.definition("App", &web("fixpoint.dev/initial-fields: spec.replica")))
        .await;
    assert!(message(&verdict, "GraphAccepted").contains("did you mean `replicas`"));
}

#[tokio::test]
async fn an_immutable_field_stops_with_the_remedy_and_only_a_sound_replacement_is_made_way_for() {
    let world = World::shared().await;
    world.define("App", &web("")).await;
    world.converged("App", json!({})).await;
    let first = deployment(&world).await;
    world.instance("App", json!({"label": "b"})).await;
    let stopped = world.reaches("App", "ERROR").await;
    let why = message(&stopped, "Ready");
    assert!(
        why.starts_with("spec.selector is immutable") && why.contains("on-immutable: Recreate"),
        "{why}"
    );

    world.instance("App", json!({"label": "b", "replicas": -1})).await;
    world.define("App", &web("fixpoint.dev/on-immutable: Recreate")).await;
    world.says("App", "the server would refuse its replacement").await;
    let policy = |value: Value| json!({"metadata": {"annotations": {"fixpoint.dev/deletion-policy": value}}});
    world.patch(DEPLOYMENT.0, DEPLOYMENT.1, "web", policy("Orphan".into())).await;
    world.instance("App", json!({"label": "b"})).await;
    world.says("App", "is to be kept").await;
    assert_eq!(uid(&deployment(&world).await), uid(&first));

    world.patch(DEPLOYMENT.0, DEPLOYMENT.1, "web", policy(Value::Null)).await;
    world.reaches("App", "ACTIVE").await;
    let second = deployment(&world).await;
    assert_ne!(uid(&second), uid(&first));
    assert_eq!(second["spec"]["selector"]["matchLabels"]["app"], "b");
}

#[tokio::test]
async fn failures_make_a_few_events_however_long_they_last() {
    let world = World::shared().await;
    world.define("App", &web("")).await;
    world.instance("App", json!({"replicas": -1})).await;
    world.reaches("App", "ERROR").await;
    let mark = world.cluster.audit().mark();
    eventually("some retries", || async {
        let tries = world
            .requests(mark)
            .await
            .mutating()
            .iter()
            .filter(|it| it.resource == "deployments")
            .count();
        if tries >= 3 { Ok(()) } else { Err(tries) }
    })
    .await;
    let mut events = world.list("v1", "Event").await;
    events.retain(|event| event["involvedObject"]["kind"] == "App");
    assert_eq!(events.len(), 1);
    assert_eq!([&events[0]["type"], &events[0]["count"]], [&json!("Warning"), &json!(1)]);
    assert!(events[0]["message"].as_str().unwrap().contains("spec.replicas"));
}

/// Another controller is named for the Job, so that the test can say when it ends.
const MIGRATION: &str = r#"
schema:
  spec: {step: string}
  status: {succeeded: '${job.status.succeeded}'}
resources:
- id: job
  readyWhen: ['${job.status.succeeded == 1}']
  template:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate, annotations: {fixpoint.dev/run-once: "true"}}
    spec:
      managedBy: example.com/test
      ttlSecondsAfterFinished: 0
      template: {spec: {restartPolicy: Never, containers: [{name: run, image: '${schema.spec.step}'}]}}
- id: after
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: after}, data: {job: '${job.metadata.uid}'}}
"#;

async fn finish(world: &World) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let conditions = ["SuccessCriteriaMet", "Complete"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let status =
        json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
    let job = world.wait_until_exists(JOB.0, JOB.1, "migrate").await;
    world.patch_status(JOB.0, JOB.1, "migrate", status).await;
    job
}

#[tokio::test]
async fn a_job_runs_once_for_each_spec_even_if_it_ends_while_the_controller_is_down() {
    let mut world = World::dedicated(&[]).await;
    world.define("App", MIGRATION).await;
    world.instance("App", json!({"step": "one"})).await;
    world.reaches("App", "IN_PROGRESS").await;
    world.controller().kill();
    let first = finish(&world).await;
    assert!(first["spec"]["ttlSecondsAfterFinished"].is_null());
    world.restart().await;
    world.wait_until_gone(JOB.0, JOB.1, "migrate").await;

    let mark = world.settle().await;
    world.restart().await;
    world.writes(mark).await.assert_quiet();
    world.patch(&world.api(), "App", "app", json!({"metadata": {"annotations": null}})).await;
    assert!(targets(&world.writes(mark).await).iter().all(|it| !it.contains("jobs")));
    assert_eq!(world.reaches("App", "ACTIVE").await["status"]["succeeded"], 1);
    assert_eq!(world.config_map("after").await["data"]["job"], uid(&first));

    world.instance("App", json!({"step": "two"})).await;
    let running = world.wait_until_exists(JOB.0, JOB.1, "migrate").await;
    world.instance("App", json!({"step": "three"})).await;
    world.says("App", "to finish, to replace it").await;
    assert_eq!(uid(&finish(&world).await), uid(&running));
    let is_third =
        |job: &Value| job["spec"]["template"]["spec"]["containers"][0]["image"] == "three";
    let third = world.wait_for(JOB.0, JOB.1, "migrate", is_third).await;

    let now = format!("{:.0}", jiff::Timestamp::now());
    let conditions = ["FailureTarget", "Failed"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    world
        .patch_status(JOB.0, JOB.1, "migrate", json!({"startTime": now, "conditions": conditions}))
        .await;
    world.says("App", "has failed. Delete it to run it again").await;
    world.settle().await;
    assert_eq!(uid(&world.get(JOB.0, JOB.1, "migrate").await), uid(&third));
    world.delete(JOB.0, JOB.1, "migrate").await;
    world.wait_for(JOB.0, JOB.1, "migrate", |job| uid(job) != uid(&third)).await;
}

#[tokio::test]
async fn a_crd_stays_while_others_have_objects_of_its_kind() {
    let world = World::shared().await;
    world.define("App", &OWN_KIND.replace("fixpoint.dev/deletion-policy: Orphan", "a: b")).await;
    world.converged("App", json!({})).await;
    let (api, crd) = (world.api(), format!("gizmos.{}", world.group));
    world.apply(json!({"apiVersion": api, "kind": "Gizmo", "metadata": {"name": "theirs"}})).await;
    world.remove("App").await;
    let left = world.list(&api, "Gizmo").await;
    assert_eq!(left.iter().map(|it| &it["metadata"]["name"]).collect::<Vec<_>>(), ["theirs"]);

    world.converged("App", json!({})).await;
    world.delete(&api, "Gizmo", "theirs").await;
    world.remove("App").await;
    world.wait_until_gone("apiextensions.k8s.io/v1", "CustomResourceDefinition", &crd).await;
}

const OWN_KIND: &str = r"
schema: {spec: {install: boolean | default=true}}
resources:
- id: gizmo
  template: {apiVersion: GROUP/v1, kind: Gizmo, metadata: {name: first}, spec: {size: 1}}
- id: crd
  includeWhen: ['${schema.spec.install}']
  template:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: gizmos.GROUP, annotations: {fixpoint.dev/deletion-policy: Orphan}}
    spec:
      group: GROUP
      scope: Namespaced
      names: {kind: Gizmo, plural: gizmos}
      versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}
";

#[tokio::test]
async fn a_graph_may_hold_a_crd_and_objects_of_its_kind() {
    let world = World::shared().await;
    let verdict =
        world.submit(world.definition("App", &OWN_KIND.replace("{size: 1}", "{sise: 1}"))).await;
    assert!(message(&verdict, "GraphAccepted").contains("did you mean `size`"));
    world.define("App", OWN_KIND).await;
    world.converged("App", json!({})).await;
    let gizmo = world.get(&world.api(), "Gizmo", "first").await;

    // Leaving the CRD out is no reason to delete what does not read it.
    world.converged("App", json!({"install": false})).await;
    assert_eq!(uid(&world.get(&world.api(), "Gizmo", "first").await), uid(&gizmo));
    world.remove("App").await;
    assert!(world.list(&world.api(), "Gizmo").await.is_empty());
}
