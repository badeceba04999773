//! With inputs unchanged there is no write, and a crash changes nothing in the end.

use reconcile_testkit::Mark;
use serde_json::{Value, json};

use crate::world::{ONE_CHILD, World, targets};

const AWKWARD: &str = r"
schema:
  spec: {password: string}
  status: {cpu: '${web.spec.template.spec.containers[0].resources.limits.cpu}'}
resources:
- id: secret
  template:
    apiVersion: v1
    kind: Secret
    metadata: {name: login, annotations: {}}
    stringData: {password: '${schema.spec.password}', empty: ''}
- id: web
  template:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, labels: {}, annotations: {}}
    spec:
      selector: {matchLabels: {app: web}}
      strategy: {}
      template:
        metadata: {labels: {app: web}}
        spec:
          volumes: []
          nodeSelector: {}
          containers:
          - name: web
            image: web
            args: []
            env: [{name: EMPTY, value: ''}]
            ports: [{containerPort: 80}]
            resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}
- id: empty
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: empty, finalizers: []}, data: {}}
- id: altered
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: altered}, data: {owner: template}}
- id: service
  template:
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec: {selector: '${web.spec.selector.matchLabels}', ports: [{port: 80}]}
";

#[tokio::test]
async fn a_converged_instance_is_quiet_through_resyncs_and_a_restart() {
    let mut world = World::dedicated(&["--dynamic-controller-default-resync-period=1"]).await;
    let alter = |map: &mut Value| {
        if map["metadata"]["name"] == "altered" {
            map["data"] = json!({"owner": "webhook", "added": "yes"});
        }
    };
    let _webhook = world.mutating_webhook(&["configmaps"], alter).await;
    world.define("Awkward", AWKWARD).await;
    let created = world.settle().await;
    let app = world.converged("Awkward", json!({"password": "hunter2"})).await;
    assert_eq!(app["status"]["cpu"], "1");
    assert_eq!(world.config_map("altered").await["data"]["owner"], "webhook");
    // The deployment controller's own edits have landed, and caused nothing.
    world.wait_for("apps/v1", "Deployment", "web", |web| web["status"]["replicas"] == 1).await;
    world.writes(created).await.assert_at_most(5 + 4);

    let mark = world.settle().await;
    world.wait_for_passes(world.passes().await + 3.0).await;
    world.requests(mark).await.assert_at_most(0);

    world.restart().await;
    world.wait_for_passes(3.0).await;
    world.writes(mark).await.assert_quiet();
}

#[tokio::test]
async fn a_new_reapply_token_applies_each_child_once() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let _webhook =
        world.mutating_webhook(&["configmaps"], |map| map["data"]["stamp"] = "new".into()).await;

    let mark = world.settle().await;
    world.annotate("Simple", "fixpoint.dev/reapply", Some("1")).await;
    world.wait_for("v1", "ConfigMap", "settings", |map| map["data"]["stamp"] == "new").await;
    assert_eq!(world.writes(mark).await.resource("configmaps").len(), 1);
}

#[tokio::test]
async fn what_changed_while_it_was_down_is_all_that_it_writes() {
    let mut world = World::dedicated(&[]).await;
    world.define("Awkward", AWKWARD).await;
    world.converged("Awkward", json!({"password": "hunter2"})).await;
    let mark = world.settle().await;

    world.controller().kill();
    world.patch("v1", "ConfigMap", "altered", json!({"data": {"owner": "someone"}})).await;
    world.restart().await;
    world.wait_for("v1", "ConfigMap", "altered", |map| map["data"]["owner"] == "template").await;
    assert_eq!(targets(&world.writes(mark).await), ["patch configmaps/altered"]);
}

const MOVING: &str = r"
schema:
  spec: {name: string, secret: boolean}
  status: {last: '${last.metadata.name}'}
resources:
- id: first
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${schema.spec.name}'}}
- id: last
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${first.metadata.name}-last'}}
- id: secret
  includeWhen: ['${schema.spec.secret}']
  template: {apiVersion: v1, kind: Secret, metadata: {name: '${first.metadata.name}'}}
";

/// Restarts the controller after each write that it is seen to make, until `done`.
async fn crash_until(world: &mut World, done: impl AsyncFn(&World) -> bool) -> usize {
    let mut crashes = 0;
    let mut seen = world.requests(Mark::START).await.mutating().len();
    world.controller().restart();
    let deadline = std::time::Instant::now() + reconcile_testkit::DEADLINE;
    while !done(world).await {
        assert!(std::time::Instant::now() < deadline, "no end after {crashes} crashes");
        let writes = world.requests(Mark::START).await.mutating().len();
        if writes > seen {
            world.controller().restart();
            (seen, crashes) = (writes, crashes + 1);
        }
    }
    crashes
}

#[tokio::test]
async fn killed_again_and_again_it_ends_where_an_undisturbed_run_ends() {
    // The rate limit leaves time to strike between two writes.
    let mut world = World::dedicated(&["--client-qps=25", "--client-burst=1"]).await;
    world.define("Moving", MOVING).await;
    let shows = |last: &'static str| {
        async move |world: &World| {
            world.get(&world.api(), "Moving", "app").await["status"]["last"] == last
        }
    };

    world.controller().kill();
    world.instance("Moving", json!({"name": "a", "secret": true})).await;
    let mut crashes = crash_until(&mut world, shows("a-last")).await;
    assert_eq!(world.children("v1", "ConfigMap").await, ["a", "a-last"]);
    assert_eq!(world.children("v1", "Secret").await, ["a"]);

    world.controller().kill();
    world.instance("Moving", json!({"name": "b", "secret": false})).await;
    crashes += crash_until(&mut world, shows("b-last")).await;
    assert_eq!(world.children("v1", "ConfigMap").await, ["b", "b-last"]);
    assert!(world.children("v1", "Secret").await.is_empty());
    let mark = world.settle().await;
    world.restart().await;
    world.writes(mark).await.assert_quiet();

    world.controller().kill();
    world.delete(&world.api(), "Moving", "app").await;
    let gone = async |world: &World| world.find(&world.api(), "Moving", "app").await.is_none();
    crashes += crash_until(&mut world, gone).await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
    assert!(crashes >= 3, "only {crashes} crashes");
}

#[tokio::test]
async fn receipts_in_an_annotation_move_to_the_status_and_no_child_is_applied() {
    const RECEIPTS: &str = "fixpoint.dev/receipts";
    let mut world = World::dedicated(&[]).await;
    world.define("App", crate::world::ONE_CHILD).await;
    let receipts = world.converged("App", json!({})).await["status"][RECEIPTS].take();
    assert!(receipts.is_string());
    world.controller().kill();
    let annotated = json!({"metadata": {"annotations": {RECEIPTS: receipts}}});
    world.patch(&world.api(), "App", "app", annotated).await;
    world.patch_status(&world.api(), "App", "app", json!({RECEIPTS: null})).await;

    let mark = world.settle().await;
    world.controller().restart();
    world.wait_for(&world.api(), "App", "app", |it| it["status"][RECEIPTS] == receipts).await;
    let writes = world.writes(mark).await;
    assert_eq!((writes.resource("apps/status").len(), writes.len()), (1, 1));
}
