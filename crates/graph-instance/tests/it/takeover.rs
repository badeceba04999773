//! Starting on a cluster that kro has left, and within the rights that kro had.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reconcile_testkit::{Controller, Mark, condition};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::world::{BINARY, DEFINITION, KRO, ONE_CHILD, PART_OF, World, message, uid};

const WEB: &str = r"
schema:
  spec: {env: 'map[string]string'}
  status: {name: '${web.metadata.name}'}
resources:
- id: web
  template:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: 'web-${random.seededString(12, ''seed'')}'}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers:
          - name: web
            image: web
            env: '${schema.spec.env.transformList(k, v, {''name'': k, ''value'': v})}'
- id: login
  template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {for: '${web.metadata.name}'}}
";
const WEB_NAME: &str = "web-qakd42wvqakd";

/// Lays out a definition, its CRD, an instance and its children as kro v0.9.3 does. Older releases
/// wrote no revision, inventory hash or apply order.
async fn lay_out(world: &World, older: bool) -> Vec<Value> {
    let kro = world.as_manager("kro");
    let mut definition = world.definition("Site", WEB);
    definition["metadata"]["finalizers"] = json!(["kro.run/finalizer"]);
    let definition = world.apply(definition).await;
    let name = world.definition_name("Site");
    let owned = json!({
        "kro.run/owned": "true",
        "kro.run/kro-version": "v0.9.3",
        "kro.run/resource-graph-definition-id": uid(&definition),
        "kro.run/resource-graph-definition-name": name,
    });
    if !older {
        let legacy = json!({"type": "ResourceGraphAccepted", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        kro.patch_status(
            KRO,
            DEFINITION,
            &name,
            json!({"state": "Active", "lastIssuedRevision": 3, "conditions": [legacy]}),
        )
        .await;
        let controller = json!({"apiVersion": KRO, "kind": DEFINITION, "name": name, "uid": uid(&definition), "controller": true});
        kro.create(json!({
            "apiVersion": "internal.kro.run/v1alpha1",
            "kind": "GraphRevision",
            "metadata": {"name": format!("{name}-r00003"), "ownerReferences": [controller], "finalizers": ["kro.run/finalizer"]},
            "spec": {"revision": 3, "snapshot": {"name": name, "generation": 1, "spec": definition["spec"]}},
        }))
        .await;
    }
    let text = json!({"type": "string"});
    let spec = json!({"type": "object", "properties": {"env": {"type": "object", "additionalProperties": text}}});
    let status = json!({"type": "object", "properties": {"name": text, "state": text}});
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    kro.install_crd(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        // Not the plural that we would choose.
        "metadata": {"name": format!("siteses.{}", world.group), "labels": owned},
        "spec": {
            "group": world.group,
            "scope": "Namespaced",
            "names": {"kind": "Site", "plural": "siteses"},
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}}],
        },
    }))
    .await;

    let app = world.instance("Site", json!({"env": {"A": "1", "B": "2", "C": "3"}})).await;
    let digest = |text: String| URL_SAFE_NO_PAD.encode(Sha256::digest(text));
    let id =
        format!("applyset-{}-v1", digest(format!("app.{}.Site.{}", world.name(), world.group)));
    let kinds = "ConfigMap,Deployment.apps,Secret";
    let mut inventory = json!({
        "applyset.kubernetes.io/tooling": "kro/v0.9.3",
        "applyset.kubernetes.io/contains-group-kinds": kinds,
        "applyset.kubernetes.io/additional-namespaces": "",
    });
    if !older {
        inventory["internal.kro.run/applyset-inventory-hash"] =
            format!("sha256:{}", digest(format!("{id}\0{kinds}\0"))).into();
    }
    for (manager, metadata) in [
        (
            "kro.run/labeller",
            json!({"name": "app", "labels": owned, "finalizers": ["kro.run/finalizer"]}),
        ),
        (
            "kro.run/applyset-parent",
            json!({"name": "app", "labels": {"applyset.kubernetes.io/id": id}, "annotations": inventory}),
        ),
    ] {
        world
            .as_manager(manager)
            .apply(json!({"apiVersion": world.api(), "kind": "Site", "metadata": metadata}))
            .await;
    }

    let metadata = |name: &str, node: &str, order: &str| {
        let annotations =
            if older { json!({}) } else { json!({"internal.kro.run/apply-order": order}) };
        json!({"name": name, "annotations": annotations, "labels": {
            PART_OF: id,
            "app.kubernetes.io/managed-by": "kro",
            "kro.run/owned": "true",
            "kro.run/kro-version": "v0.9.3",
            "kro.run/instance-id": uid(&app),
            "kro.run/instance-name": "app",
            "kro.run/instance-namespace": world.name(),
            "kro.run/instance-group": world.group,
            "kro.run/instance-version": "v1",
            "kro.run/instance-kind": "Site",
            "kro.run/node-id": node,
        }})
    };
    // The order in which Go happened to iterate the map.
    let env = json!([{"name": "C", "value": "3"}, {"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
    let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web", "env": env}]}});
    let applier = world.as_manager("kro.run/applyset");
    let mut children = Vec::new();
    for child in [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata(WEB_NAME, "web", "1"),
            "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": pod}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("login", "login", "2"), "stringData": {"for": WEB_NAME}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("leftover", "removed", "1")}),
    ] {
        children.push(applier.apply(child).await);
    }
    children
}

async fn take_over(older: bool) {
    let mut world = World::without_controller().await;
    let children = lay_out(&world, older).await;
    world.start(&["--dynamic-controller-default-resync-period=1"]).await;
    let app = world.reaches("Site", "ACTIVE").await;
    let definition = world
        .wait_for_condition(KRO, DEFINITION, &world.definition_name("Site"), "Ready", "True")
        .await;
    let writes = world.writes(Mark::START).await;

    let web = world.get("apps/v1", "Deployment", WEB_NAME).await;
    let login = world.get("v1", "Secret", "login").await;
    for (now, then) in [&web, &login].into_iter().zip(&children) {
        assert_eq!(uid(now), uid(then));
        assert_eq!((&now["spec"], &now["data"]), (&then["spec"], &then["data"]));
        assert_eq!(now["metadata"]["labels"], then["metadata"]["labels"]);
        assert_eq!(writes.named(now["metadata"]["name"].as_str().unwrap()).len(), 1);
    }
    assert!(
        world.find("v1", "ConfigMap", "leftover").await.is_none(),
        "what kro applied is ours to prune"
    );
    assert_eq!(app["metadata"]["annotations"]["applyset.kubernetes.io/tooling"], "kro/v0.9.3");
    assert_eq!(writes.verb("create").resource("customresourcedefinitions").len(), 0);
    assert_eq!(writes.verb("create").resource("graphrevisions").len(), usize::from(older));
    assert_eq!(definition["status"]["lastIssuedRevision"], if older { 1 } else { 3 });
    assert!(condition(&definition, "ResourceGraphAccepted").is_null());

    let mark = world.settle().await;
    world.restart().await;
    world.wait_for_passes(2.0).await;
    world.writes(mark).await.assert_quiet();
    world.remove("Site").await;
    assert!(world.children("v1", "Secret").await.is_empty());
}

#[tokio::test]
async fn nothing_is_recreated_or_rolled_and_one_pass_is_enough() {
    take_over(false).await;
}

#[tokio::test]
async fn the_same_holds_after_an_older_release() {
    take_over(true).await;
}

#[tokio::test]
async fn it_works_within_aggregated_rights_and_names_those_it_lacks() {
    let mut world = World::without_controller().await;
    let user = world.cluster.user("kro").await;
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["*"]});
    let seed = json!([
        rule("kro.run", &["*"]),
        rule("internal.kro.run", &["*"]),
        rule("apiextensions.k8s.io", &["*"])
    ]);
    world.cluster.grant(&user, seed).await;
    world.adopt(user.name().to_owned(), Controller::start(BINARY, &user, &[]).await);

    let unserved = world.submit(world.definition("Simple", ONE_CHILD)).await;
    assert_eq!(condition(&unserved, "ControllerReady")["reason"], "FailedToStart");
    assert!(message(&unserved, "Ready").contains("cannot list resource \"simples\""));
    world.cluster.grant(&user, json!([rule(&world.group, &["*"])])).await;
    world
        .wait_for_condition(KRO, DEFINITION, &world.definition_name("Simple"), "Ready", "True")
        .await;

    world.instance("Simple", json!({})).await;
    world.says("Simple", "cannot list resource \"configmaps\"").await;
    // Nothing was applied, so the missing right does not block deletion.
    world.remove("Simple").await;

    world.instance("Simple", json!({})).await;
    world.says("Simple", "cannot list resource \"configmaps\"").await;
    world.cluster.grant(&user, json!([rule("", &["configmaps"])])).await;
    world.reaches("Simple", "ACTIVE").await;

    // A real failure keeps the finalizer, and says why.
    let policy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "keep"}, "spec": {
        "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["DELETE"]}]},
        "validations": [{"expression": "false", "message": "kept by policy"}],
    }});
    let binding = json!({"apiVersion": policy["apiVersion"], "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "keep"},
        "spec": {"policyName": "keep", "validationActions": ["Deny"]}});
    world.apply(policy).await;
    world.apply(binding).await;
    let maps = world.cluster.within(world.name()).api("v1", "ConfigMap").await;
    reconcile_testkit::eventually("the policy to be in force", || async {
        maps.delete("settings", &kube::api::DeleteParams::default().dry_run())
            .await
            .err()
            .ok_or("allowed")
    })
    .await;
    world.delete(&world.api(), "Simple", "app").await;
    assert_eq!(world.says("Simple", "kept by policy").await["status"]["state"], "DELETING");
    world
        .delete("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "keep")
        .await;
    world.wait_until_gone(&world.api(), "Simple", "app").await;
}
