//! Definitions, their CRDs and their revisions.

use reconcile_testkit::{condition, crd, eventually};
use serde_json::{Value, json};

use crate::world::{DEFINITION, KRO, ONE_CHILD, World, message, targets, uid};

const REVISION: (&str, &str) = ("internal.kro.run/v1alpha1", "GraphRevision");

async fn simple_crd(world: &World) -> Value {
    world
        .get(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("simples.{}", world.group),
        )
        .await
}

async fn revisions(world: &World) -> Vec<Value> {
    let selector =
        format!("kro.run/resource-graph-definition-name={}", world.definition_name("Simple"));
    world.list_labelled(REVISION.0, REVISION.1, &selector).await
}

async fn wait_for_revisions(world: &World, wanted: &[i64]) -> Vec<Value> {
    eventually("the revisions", || async {
        let all = revisions(world).await;
        let numbers: Vec<_> =
            all.iter().map(|revision| revision["spec"]["revision"].as_i64().unwrap()).collect();
        if numbers == wanted { Ok(all) } else { Err(format!("{numbers:?}")) }
    })
    .await
}

#[tokio::test]
async fn an_invalid_definition_names_resource_path_and_cause_and_delays_no_other() {
    let world = World::shared().await;
    let mut deep = world.definition("Deep", ONE_CHILD);
    let nested = (0..300).fold(json!("x"), |inner, _| json!([inner]));
    deep["spec"]["resources"][0]["template"]["data"]["deep"] = nested;
    // Our own client cannot read the answer, and that is the point.
    let _ = world.try_apply(deep).await;

    let typo = world
        .submit(
            world.definition("Typo", &ONE_CHILD.replace("schema.spec.value", "schema.spec.valeu")),
        )
        .await;
    assert_eq!(typo["status"]["state"], "Inactive");
    assert_eq!(condition(&typo, "GraphAccepted")["reason"], "InvalidResourceGraph");
    let said = message(&typo, "Ready");
    for part in ["\"settings\"", "template.data.value", "valeu"] {
        assert!(said.contains(part), "{said}");
    }
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;

    let objects = reconcile_core::object::Objects::new(
        world.client(),
        reconcile_core::object::Kind::new(
            "kro.run",
            "v1alpha1",
            DEFINITION,
            "resourcegraphdefinitions",
            false,
        ),
    );
    let key = reconcile_core::object::Key::new(None, &world.definition_name("Deep"));
    let deep = eventually("a verdict on the deep definition", || async {
        let deep = objects.get_live(&key).await.unwrap().unwrap();
        if message(&deep, "Ready").contains("limit of 127 levels") {
            Ok(deep)
        } else {
            Err(deep["status"].clone())
        }
    })
    .await;
    objects.delete(&deep).await.unwrap();
}

#[tokio::test]
async fn a_definition_becomes_active_when_its_kind_arrives() {
    let world = World::shared().await;
    let spec = "{schema: {}, resources: [{id: gadget, template: {apiVersion: GROUP/v1, kind: Gadget, metadata: {name: g}}}]}";
    let waiting = world.submit(world.definition("Early", spec)).await;
    assert!(message(&waiting, "GraphAccepted").contains("Gadget"));
    world.install_crd(crd(&world.group, "Gadget")).await;
    world
        .wait_for_condition(KRO, DEFINITION, &world.definition_name("Early"), "Ready", "True")
        .await;
    world.converged("Early", json!({})).await;
}

#[tokio::test]
async fn edits_issue_revisions_and_the_newest_five_are_kept() {
    let world = World::shared().await;
    let version = |number: i64| {
        ONE_CHILD.replace("data: {value:", &format!("data: {{version: '{number}', value:"))
    };
    let definition = world.define("Simple", &version(1)).await;
    world.converged("Simple", json!({})).await;
    let first = wait_for_revisions(&world, &[1]).await.remove(0);
    assert_eq!(first["metadata"]["name"], format!("{}-r00001", world.definition_name("Simple")));
    assert_eq!(first["spec"]["snapshot"]["spec"], definition["spec"]);
    assert_eq!(first["metadata"]["ownerReferences"][0]["uid"], uid(&definition));
    assert_eq!(condition(&first, "GraphVerified")["reason"], "Verified");
    let mut edited = first.clone();
    edited["metadata"] = json!({"name": first["metadata"]["name"]});
    edited["spec"]["revision"] = 9.into();
    assert!(world.try_apply(edited).await.unwrap_err().to_string().contains("immutable"));

    for number in 2..=7 {
        assert_eq!(
            world.define("Simple", &version(number)).await["status"]["lastIssuedRevision"],
            number
        );
    }
    wait_for_revisions(&world, &[3, 4, 5, 6, 7]).await;
    world.wait_for("v1", "ConfigMap", "settings", |map| map["data"]["version"] == "7").await;

    // Deleting the newest issues it afresh, and never falls back to an older one.
    let mark = world.settle().await;
    world
        .delete(REVISION.0, REVISION.1, &format!("{}-r00007", world.definition_name("Simple")))
        .await;
    wait_for_revisions(&world, &[3, 4, 5, 6, 8]).await;
    let written = world.writes(mark).await.in_namespace(world.name());
    assert_eq!(written.iter().map(|it| &*it.subresource).collect::<Vec<_>>(), ["status"]);
    assert_eq!(world.reaches("Simple", "ACTIVE").await["status"]["graphRevision"], 8);
}

#[tokio::test]
async fn a_recreated_definition_adopts_its_crd_and_instances() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let (crd, child) = (simple_crd(&world).await, world.config_map("settings").await);
    world.delete(KRO, DEFINITION, &world.definition_name("Simple")).await;
    world.wait_until_gone(KRO, DEFINITION, &world.definition_name("Simple")).await;

    let reborn = world.define("Simple", ONE_CHILD).await;
    let is_relabelled = |object: &Value| {
        object["metadata"]["labels"]["kro.run/resource-graph-definition-id"] == uid(&reborn)
    };
    world.until("Simple", is_relabelled).await;
    let adopted = simple_crd(&world).await;
    assert!(uid(&adopted) == uid(&crd) && is_relabelled(&adopted));
    assert_eq!(world.config_map("settings").await, child);
}

#[tokio::test]
async fn a_crd_that_is_not_this_definitions_is_left_alone_until_it_goes() {
    let world = World::shared().await;
    let foreign = world.install_crd(crd(&world.group, "Simple")).await;
    let refused = world.submit(world.definition("Simple", ONE_CHILD)).await;
    assert!(message(&refused, "KindReady").contains("not created from a ResourceGraphDefinition"));
    assert_eq!(simple_crd(&world).await["spec"], foreign["spec"]);

    world
        .delete(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("simples.{}", world.group),
        )
        .await;
    world
        .wait_for_condition(KRO, DEFINITION, &world.definition_name("Simple"), "Ready", "True")
        .await;
    let mut rival = world.definition("Simple", ONE_CHILD);
    rival["metadata"]["name"] = format!("rival.{}", world.group).into();
    let refused = world.submit(rival).await;
    assert!(message(&refused, "KindReady").ends_with(&world.definition_name("Simple")));
}

#[tokio::test]
async fn every_part_of_the_crd_follows_the_definition() {
    let world = World::shared().await;
    let mut rich = world.definition("Simple", ONE_CHILD);
    world.activate(rich.clone()).await;
    let plain = simple_crd(&world).await;
    let schema = &mut rich["spec"]["schema"];
    schema["additionalPrinterColumns"] =
        json!([{"name": "Seen", "type": "string", "jsonPath": ".status.seen"}]);
    schema["metadata"] = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
    schema["shortNames"] = json!(["smp"]);
    schema["categories"] = json!(["things"]);
    world.activate(rich).await;
    let crd = simple_crd(&world).await;
    assert_eq!(crd["spec"]["versions"][0]["additionalPrinterColumns"][0]["name"], "Seen");
    assert_eq!(
        (&crd["metadata"]["labels"]["team"], &crd["metadata"]["annotations"]["note"]),
        (&json!("a"), &json!("b"))
    );
    assert_eq!(crd["spec"]["names"]["shortNames"], json!(["smp"]));

    world.define("Simple", ONE_CHILD).await;
    let crd = simple_crd(&world).await;
    assert_eq!(
        (&crd["spec"], &crd["metadata"]["labels"]),
        (&plain["spec"], &plain["metadata"]["labels"])
    );
    assert!(crd["metadata"]["annotations"].is_null());

    // An edit to the CRD itself is undone, and nothing else is written.
    let (mark, name) = (world.settle().await, format!("simples.{}", world.group));
    let (api, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    // It is repeated because undoing it races with the server, which accepts the new names.
    for _ in 0..10 {
        world.patch(api, kind, &name, json!({"spec": {"names": {"categories": ["mine"]}}})).await;
        world.wait_for(api, kind, &name, |crd| crd["spec"] == plain["spec"]).await;
    }
    assert_eq!(
        targets(&world.writes(mark).await),
        [format!("patch customresourcedefinitions/{name}")]
    );
}

#[tokio::test]
async fn the_last_good_revision_is_served_while_an_edit_is_refused_or_invalid() {
    let gates = "--feature-gates=ConservativeCRDComparison=true,GraphKind=true";
    let mut world = World::dedicated(&[gates]).await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;

    let ruled = ONE_CHILD.replace("default=one", "default=one immutable=true");
    let refused = world.submit(world.definition("Simple", &ruled)).await;
    assert!(message(&refused, "KindReady").contains("spec.value: x-kubernetes-validations"));

    let breaking =
        ONE_CHILD.replace("{value: string", "{other: string").replace("spec.value", "spec.other");
    let refused = world.submit(world.definition("Simple", &breaking)).await;
    let said = message(&refused, "KindReady");
    assert!(
        said.starts_with(&format!(
            "cannot update CRD simples.{}: breaking changes detected: ",
            world.group
        )),
        "{said}"
    );
    assert_eq!(
        (&refused["status"]["state"], revisions(&world).await.len()),
        (&json!("Inactive"), 1)
    );
    assert_eq!(world.converged("Simple", json!({"value": "two"})).await["status"]["seen"], "two");

    world
        .submit(
            world.definition("Simple", &ONE_CHILD.replace("kind: ConfigMap", "kind: ConfigMop")),
        )
        .await;
    let mark = world.settle().await;
    world.restart().await;
    world.writes(mark).await.assert_quiet();
    assert_eq!(
        world.converged("Simple", json!({"value": "three"})).await["status"]["seen"],
        "three"
    );

    let mut allowed = world.definition("Simple", &breaking);
    allowed["metadata"]["annotations"] = json!({"kro.run/allow-breaking-changes": "true"});
    assert_eq!(world.activate(allowed).await["status"]["lastIssuedRevision"], 2);
}

#[tokio::test]
async fn names_longer_than_a_label_work() {
    let world = World::shared().await;
    let long = format!("{}.{}", "long.".repeat(30).trim_end_matches('.'), world.group);
    let mut definition = world.definition("Simple", ONE_CHILD);
    definition["metadata"]["name"] = long.clone().into();
    world.activate(definition).await;
    world
        .apply(json!({"apiVersion": world.api(), "kind": "Simple", "metadata": {"name": long}}))
        .await;
    world.wait_for_condition(&world.api(), "Simple", &long, "Ready", "True").await;
}

#[tokio::test]
async fn existing_instances_run_a_new_revision_with_its_new_defaults() {
    const EXTENDED: &str = r"
schema:
  spec: {value: string | default=one, added: string | default=two, wanted: boolean | default=true}
  status: {seen: '${settings.data.value}'}
resources:
- id: settings
  includeWhen: ['${schema.spec.?wanted.orValue(false)}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: '${schema.spec.added}'}}
";
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let before = world.config_map("settings").await;
    world.settle().await;

    world.define("Simple", EXTENDED).await;
    world.until("Simple", |app| app["status"]["seen"] == "two").await;
    assert_eq!(world.config_map("settings").await["metadata"]["uid"], before["metadata"]["uid"]);
}

#[tokio::test]
async fn every_condition_speaks_of_the_generation_of_a_refused_or_invalid_edit() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    let breaking = ONE_CHILD.replace("status: {seen", "status: {other");
    let invalid = ONE_CHILD.replace("spec.value", "spec.valeu");
    for (edit, kind_ready, cause) in [
        (&invalid, "True", "valeu"),
        (&breaking, "False", "breaking"),
        (&invalid, "Unknown", "valeu"),
    ] {
        let judged = world.submit(world.definition("Simple", edit)).await;
        let conditions = judged["status"]["conditions"].as_array().unwrap();
        let generations: Vec<_> = conditions.iter().map(|it| &it["observedGeneration"]).collect();
        assert_eq!(generations, [&judged["metadata"]["generation"]; 6]);
        assert_eq!(condition(&judged, "KindReady")["status"], kind_ready);
        assert!(message(&judged, "Ready").contains(cause), "{}", judged["status"]);
    }
}

#[tokio::test]
async fn a_renamed_definition_is_told_how_to_take_over_its_crd() {
    let world = World::shared().await;
    world.define("Simple", ONE_CHILD).await;
    world.converged("Simple", json!({})).await;
    let child = world.config_map("settings").await;
    let (mut heir, name) = (world.definition("Simple", ONE_CHILD), format!("heir.{}", world.group));
    heir["metadata"]["name"] = name.clone().into();
    assert!(!message(&world.submit(heir).await, "Ready").contains("kubectl"));

    world.delete(KRO, DEFINITION, &world.definition_name("Simple")).await;
    let (crd, label) =
        (format!("simples.{}", world.group), "kro.run/resource-graph-definition-name");
    let remedy = format!("kubectl label crd {crd} {label}={name} --overwrite");
    world.wait_for(KRO, DEFINITION, &name, |heir| message(heir, "Ready").ends_with(&remedy)).await;
    let relabel = json!({"metadata": {"labels": {label: name}}});
    world.patch("apiextensions.k8s.io/v1", "CustomResourceDefinition", &crd, relabel).await;
    world.wait_for_condition(KRO, DEFINITION, &name, "Ready", "True").await;
    assert_eq!(world.converged("Simple", json!({"value": "two"})).await["status"]["seen"], "two");
    assert_eq!(uid(&world.config_map("settings").await), uid(&child));
}

#[tokio::test]
async fn forms_of_released_kro_run_and_the_definition_warns_of_them() {
    const RELEASED: &str = r"
schema:
  status: {conditions: '${web.status.conditions}'}
resources:
- id: first
  template: {apiVersion: v1, kind: Secret, metadata: {name: first}, stringData: {word: plum}}
- id: second
  template:
    apiVersion: v1
    kind: Secret
    metadata: {name: second, annotations: {kro.run/after: '${web.metadata.name}'}}
    data: {word: '${first.data.word}'}
- id: web
  template: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 1}}
";
    let world = World::shared().await;
    let definition = world.define("Released", RELEASED).await;
    let said = message(&definition, "GraphAccepted");
    assert!(said.contains("status.conditions") && said.contains("kro.run/after"), "{said}");
    let app = world.converged("Released", json!({})).await;
    assert_eq!(condition(&app, "Ready")["status"], "True");
    let copy = world.get("v1", "Secret", "second").await;
    assert_eq!(copy["data"]["word"], "cGx1bQ==");
    assert_eq!(copy["metadata"]["annotations"]["kro.run/after"], "web");
    let mark = world.settle().await;
    world.writes(mark).await.assert_quiet();
}
