//! Only what we provably applied is ever deleted.

use reconcile_testkit::{Mark, crd, eventually};
use serde_json::{Value, json};

use crate::world::{ONE_CHILD, PART_OF, World, message, uid};

const WITH_COPIES: &str = r"
schema:
  spec: {note: string}
resources:
- id: direct
  template: {apiVersion: v1, kind: Secret, metadata: {name: direct}, stringData: {note: '${schema.spec.note}'}}
- id: external
  template: {apiVersion: GROUP/v1, kind: ExternalSecret, metadata: {name: external}}
- id: service
  template:
    apiVersion: v1
    kind: Service
    metadata: {name: web}
    spec: {selector: {app: web}, ports: [{port: 80}]}
- id: endpoints
  template: {apiVersion: v1, kind: Endpoints, metadata: {name: manual}}
- id: slice
  template: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: manual}, addressType: IPv4, endpoints: []}
";

const SIBLING: &str = r"
- id: sibling
  template:
    apiVersion: v1
    kind: Secret
    metadata:
      name: sibling
      ownerReferences:
      - {apiVersion: v1, kind: Secret, name: direct, uid: '${direct.metadata.uid}', controller: true}
";

fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], uid(owner));
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

/// Does what External Secrets does: keeps Secrets that carry all of their source's metadata.
async fn copy_labels(scope: reconcile_testkit::Scope, api: String) {
    let copy = |name: &str, source: &Value, owners: Value| {
        let mut metadata = json!({"name": name, "labels": source["metadata"]["labels"], "annotations": source["metadata"]["annotations"]});
        metadata["ownerReferences"] = owners;
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
    };
    loop {
        let source = scope.wait_until_exists(&api, "ExternalSecret", "external").await;
        let child = scope.apply(copy("copy", &source, owned_by(&source))).await;
        scope.apply(copy("grandchild", &child, owned_by(&child))).await;
        // This one is created the older way, and has no owner.
        let _ = scope.try_create(copy("ownerless", &source, json!([]))).await;
        scope.wait_until_gone("v1", "Secret", "copy").await;
    }
}

async fn copies(world: &World) -> Vec<String> {
    let mut found = Vec::new();
    for (kind, name) in [
        ("Secret", "copy"),
        ("Secret", "grandchild"),
        ("Secret", "ownerless"),
        ("Endpoints", "web"),
    ] {
        found.push(world.wait_until_exists("v1", kind, name).await);
    }
    found.push(
        eventually("the Service's EndpointSlice", || async {
            let selector = "kubernetes.io/service-name=web";
            world
                .list_labelled("discovery.k8s.io/v1", "EndpointSlice", selector)
                .await
                .pop()
                .ok_or("none")
        })
        .await,
    );
    let set = world.get("v1", "Secret", "direct").await["metadata"]["labels"][PART_OF].clone();
    assert!(set.is_string() && found.iter().all(|copy| copy["metadata"]["labels"][PART_OF] == set));
    found.iter().map(|copy| uid(copy).to_owned()).collect()
}

#[tokio::test]
async fn copies_of_our_labels_survive_and_a_removed_child_does_not() {
    let mut world = World::dedicated(&["--dynamic-controller-default-resync-period=1"]).await;
    world.install_crd(crd(&world.group, "ExternalSecret")).await;
    let copier = tokio::spawn(copy_labels(world.as_manager("external-secrets"), world.api()));
    world.define("Vault", &format!("{WITH_COPIES}{SIBLING}")).await;
    world.converged("Vault", json!({"note": "1"})).await;
    let before = copies(&world).await;

    world.wait_for_passes(world.passes().await + 2.0).await;
    world.converged("Vault", json!({"note": "2"})).await;
    world.restart().await;
    world.get("v1", "Secret", "sibling").await;
    world.define("Vault", WITH_COPIES).await;
    world.wait_until_gone("v1", "Secret", "sibling").await;

    let deleted = world.writes(Mark::START).await.verb("delete");
    assert_eq!(deleted.iter().map(|request| &request.name).collect::<Vec<_>>(), ["sibling"]);
    assert_eq!(copies(&world).await, before);

    copier.abort();
    world.remove("Vault").await;
    let deleted = world.writes(Mark::START).await.verb("delete");
    assert_eq!(deleted.len(), 6, "{deleted}");
    assert_eq!(uid(&world.get("v1", "Secret", "ownerless").await), before[2]);
}

#[tokio::test]
async fn a_claimed_or_orphaned_child_is_released_instead_of_deleted() {
    let world = World::shared().await;
    world
        .define(
            "Keeper",
            r"
schema: {}
resources:
- id: claimed
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: claimed}, data: {a: b}}
- id: kept
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: kept, labels: {team: a}, annotations: {fixpoint.dev/deletion-policy: Orphan}}
    data: {a: b}
- id: plain
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
",
        )
        .await;
    world.converged("Keeper", json!({})).await;
    let owner = world
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "owner"}}))
        .await;
    world
        .patch(
            "v1",
            "ConfigMap",
            "claimed",
            json!({"metadata": {"ownerReferences": owned_by(&owner)}}),
        )
        .await;

    world.remove("Keeper").await;
    assert!(world.find("v1", "ConfigMap", "plain").await.is_none());
    for (name, labels) in [("claimed", Value::Null), ("kept", json!({"team": "a"}))] {
        let survivor = world.get("v1", "ConfigMap", name).await;
        assert_eq!(
            (&survivor["data"], &survivor["metadata"]["labels"]),
            (&json!({"a": "b"}), &labels)
        );
    }
}

#[tokio::test]
async fn an_object_has_one_owner_and_passes_on_when_that_lets_go() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world
        .define(
            "Many",
            r"
schema: {}
resources:
- id: maps
  forEach: [{name: '${[''other'', ''settings'']}'}]
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${name}'}, data: {value: many}}
",
        )
        .await;
    world.converged("Simple", json!({})).await;
    let owned = world.config_map("settings").await;

    world.instance("Many", json!({})).await;
    let loser = world.reaches("Many", "ERROR").await;
    let holder = format!("Simple.{} {}/app", world.group, world.name());
    let conflict = format!("settings: resource belongs to a different ApplySet, that of {holder}");
    assert!(message(&loser, "Ready").contains(&conflict), "{:#}", loser["status"]);
    assert_eq!(world.config_map("settings").await, owned);

    world.remove("Simple").await;
    world.reaches("Many", "ACTIVE").await;
    assert_eq!(world.config_map("settings").await["data"], json!({"value": "many"}));
}

#[tokio::test]
async fn nested_graphs_share_an_instance_without_fighting() {
    let world = World::shared().await;
    let outer = world.definition(
        "Outer",
        r"
schema:
  status: {seen: '${inner.status.seen}'}
resources:
- id: inner
  readyWhen: ['${inner.status.state == ''ACTIVE''}']
  template:
    apiVersion: GROUP/v1
    kind: Simple
    metadata: {name: inner, labels: '${schema.metadata.labels}'}
    spec: {value: nested}
",
    );
    assert_eq!(world.submit(outer).await["status"]["state"], "Inactive");
    world.define("Simple", ONE_CHILD).await;
    let name = world.definition_name("Outer");
    world
        .wait_for_condition(crate::world::KRO, crate::world::DEFINITION, &name, "Ready", "True")
        .await;

    let mark = world.settle().await;
    assert_eq!(world.converged("Outer", json!({})).await["status"]["seen"], "nested");
    // Each level costs its child plus four, and the outer one reports twice.
    world.writes(mark).await.assert_at_most(2 * (1 + 4) + 2);
    world.remove("Outer").await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn an_instance_that_another_tool_manages_is_left_alone() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    let metadata =
        json!({"name": "app", "annotations": {"applyset.kubernetes.io/tooling": "kubectl/v1.34"}});
    world.apply(json!({"apiVersion": world.api(), "kind": "Simple", "metadata": metadata})).await;
    let app = world.says("Simple", "another tool").await;
    assert!(app["metadata"]["finalizers"].is_null());
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}
