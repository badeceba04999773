//! The testkit's check of each of the nine laws.

use std::process::Command;

use reconcile_testkit::laws::{Accident, Law, Subject, Trial};
use serde_json::json;

use crate::{
    graphs::graph,
    world::{BINARY, World},
};

/// An edit renames one child, changes the kind of another, and swaps a key in one that stays.
const APP: &str = r"
schema:
  spec: {page: string, even: boolean, labels: 'map[string]string', login: string}
  status: {page: '${page.metadata.name}'}
resources:
- id: login
  externalRef: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.spec.login}'}}
- id: settings
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${schema.metadata.name}-settings'}, data: '${schema.spec.labels}'}
- id: token
  template: {apiVersion: v1, kind: Secret, metadata: {name: '${schema.metadata.name}-token'}, data: {token: '${login.data.token}'}}
- id: page
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${schema.metadata.name}-${schema.spec.page}'}, data: {settings: '${settings.metadata.name}'}}
- id: account
  includeWhen: ['${schema.spec.even}']
  template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: '${schema.metadata.name}-even'}}
- id: role
  includeWhen: ['${!schema.spec.even}']
  template: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: '${schema.metadata.name}-odd'}}
";

#[tokio::test]
async fn an_instance_obeys_every_law() {
    let mut world = World::dedicated(&[]).await;
    world.define("App", APP).await;
    world.settle().await;
    world.controller().kill();
    // So that its garbage collector knows the new kind.
    world.cluster.restart_controller_manager();

    let controller = |trial: &Trial| {
        let mut command = Command::new(BINARY);
        command.args(["--watch-namespaces", &trial.namespaces()]);
        command
    };
    let api = world.api();
    let app = move |edit: usize| {
        let spec = json!({
            "page": format!("news-{edit:02}"), "even": edit.is_multiple_of(2), "login": "login",
            "labels": {format!("key-{edit:02}"): "value"},
        });
        json!({"apiVersion": api, "kind": "App", "metadata": {"name": "app"}, "spec": spec})
    };
    let subject = Subject::new(controller, app)
        .secret("login", "token")
        .typo(|app| app["spec"]["page"] = json!("News"), "app-News")
        .typo(|app| app["spec"]["login"] = json!("logn"), "logn")
        .edits(8)
        .exploring(|scenario| {
            // It covers the namespace's name. `explore.rs` tries more faults.
            let hash = "/metadata/annotations/internal.kro.run~1applyset-inventory-hash";
            scenario.ignore("App", hash).sample(3)
        })
        .concurrent(8);
    subject.assert(&world.cluster, Law::ALL).await;
}

#[tokio::test]
async fn a_graph_obeys_every_law() {
    let world = World::without_controller().await;
    world.cluster.restart_controller_manager();
    let rbac = "rbac.authorization.k8s.io";
    world
        .apply(json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": "graphs"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "edit"},
            "subjects": [{"apiGroup": rbac, "kind": "Group", "name": "system:serviceaccounts"}],
        }))
        .await;

    let controller = |trial: &Trial| {
        let mut command = Command::new(BINARY);
        command.args(["--watch-namespaces", &trial.namespaces(), "--feature-gates=GraphKind=true"]);
        command.args(["--controller-service-account=none"]);
        command
    };
    let app = |edit: usize| {
        let nodes = format!(
            r"
- id: input
  def: {{page: news-{edit:02}, even: {even}}}
- id: login
  ref: {{apiVersion: v1, kind: Secret, metadata: {{name: login}}}}
- id: settings
  template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: app-settings}}, data: {{key-{edit:02}: value}}}}
- id: token
  template: {{apiVersion: v1, kind: Secret, metadata: {{name: app-token}}, data: {{token: '${{login.data.token}}'}}}}
- id: inner
  graph:
    nodes:
    - id: page
      template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: 'app-${{input.page}}'}}, data: {{settings: '${{settings.metadata.name}}'}}}}
    - id: account
      includeWhen: ['${{input.even}}']
      template: {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: app-even}}}}
    - id: address
      includeWhen: ['${{!input.even}}']
      template: {{apiVersion: v1, kind: Service, metadata: {{name: app-odd}}, spec: {{clusterIP: None}}}}
",
            even = edit.is_multiple_of(2),
        );
        graph("app", &nodes)
    };
    let subject = Subject::new(controller, app)
        .secret("login", "token")
        .typo(|app| app["spec"]["nodes"][0]["def"]["page"] = json!("News"), "app-News")
        .typo(|app| app["spec"]["serviceAccountName"] = json!("defalt"), "defalt")
        .may_stop(&[Accident::CopyRenamed], "belongs to a different ApplySet", None)
        .edits(8)
        .exploring(|scenario| {
            let hash = "/metadata/annotations/internal.kro.run~1applyset-inventory-hash";
            scenario.ignore("Graph", hash).sample(3)
        })
        .concurrent(8);
    subject.assert(&world.cluster, Law::ALL).await;
}
