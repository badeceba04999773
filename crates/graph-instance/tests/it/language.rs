//! Collections, cluster scope, `omit()`, author conditions, limits, and edits to random graphs.

use std::fmt::Write;

use reconcile_testkit::condition;
use serde_json::{Value, json};

use crate::world::{PART_OF, World, message, targets};

const GRID: &str = r"
schema:
  spec: {spaces: '[]string', names: '[]string'}
  status: {made: '${maps.map(m, m.metadata.name)}'}
resources:
- id: maps
  forEach: [{space: '${schema.spec.spaces}'}, {name: '${schema.spec.names}'}]
  readyWhen: ['${each.data.state == ''up''}']
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${name}', namespace: '${space}'}, data: {state: up}}
";

#[tokio::test]
async fn a_collection_spans_namespaces_and_shrinks() {
    const NAMESPACES: &str = "applyset.kubernetes.io/additional-namespaces";
    let world = World::shared().await;
    let other = world.namespace("other").await;
    world.define("Grid", GRID).await;
    let app = world
        .converged("Grid", json!({"spaces": [world.name(), other.name()], "names": ["b", "a"]}))
        .await;
    assert_eq!(app["status"]["made"], json!(["b", "a", "b", "a"]));
    assert_eq!(app["metadata"]["annotations"][NAMESPACES], other.name());
    let labels = other.get("v1", "ConfigMap", "b").await["metadata"]["labels"].clone();
    assert_eq!(
        (&labels["kro.run/collection-index"], &labels["kro.run/collection-size"]),
        (&json!("2"), &json!("4"))
    );

    other.delete("v1", "ConfigMap", "a").await;
    other.wait_until_exists("v1", "ConfigMap", "a").await;

    let app = world.converged("Grid", json!({"spaces": [world.name()], "names": ["b"]})).await;
    assert_eq!(app["metadata"]["annotations"][NAMESPACES], "");
    assert_eq!(world.children("v1", "ConfigMap").await, ["b"]);
    assert!(other.list_labelled("v1", "ConfigMap", PART_OF).await.is_empty());
    world.converged("Grid", json!({"spaces": [], "names": []})).await;
    assert!(world.children("v1", "ConfigMap").await.is_empty());
}

#[tokio::test]
async fn bad_input_is_named_and_prunes_nothing() {
    let world = World::shared().await;
    world.define("Grid", GRID).await;
    let here = world.name();
    world.converged("Grid", json!({"spaces": [here], "names": ["a"]})).await;
    let mark = world.settle().await;

    let too_many: Vec<_> = (0..1001).map(|number| format!("n{number}")).collect();
    let cases = [
        (json!({"spaces": [here], "names": too_many}), "1000"),
        (json!({"spaces": [here], "names": ["twice", "twice"]}), "maps"),
        (json!({"spaces": [here], "names": ["../secrets/x"]}), "metadata.name"),
        (json!({"spaces": ["a,b"], "names": ["a"]}), "metadata.namespace"),
    ];
    for (spec, named) in cases {
        world.instance("Grid", spec).await;
        let app = world.reaches("Grid", "ERROR").await;
        assert!(message(&app, "Ready").contains(named), "{}", app["status"]);
        assert_eq!(app["status"]["made"], json!(["a"]));
    }
    world.instance("Grid", json!({"spaces": [here]})).await;
    world.says("Grid", "names").await;
    let written = world.writes(mark).await.matching(|it| it.resource != "events");
    assert_eq!(targets(&written), ["patch grids/app"]);
    world.remove("Grid").await;
}

#[tokio::test]
async fn a_runaway_expression_or_status_hits_a_named_limit() {
    let world = World::shared().await;
    world.define("Greedy", r"
schema:
  spec: {loops: integer | default=1, width: integer | default=1}
  status: {wide: '${lists.range(schema.spec.width).map(i, settings.metadata.uid)}'}
resources:
- id: settings
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: map}
    data:
      all: ${string(lists.range(schema.spec.loops).all(i, lists.range(schema.spec.loops).all(j, i + j >= 0)))}
").await;
    world.instance("Greedy", json!({"loops": 100_000})).await;
    assert!(message(&world.reaches("Greedy", "ERROR").await, "Ready").contains("limit"));

    world.converged("Greedy", json!({})).await;
    world.instance("Greedy", json!({"width": 12_000})).await;
    let app = world.reaches("Greedy", "ERROR").await;
    assert!(message(&app, "Ready").contains("over the limit of 393216"), "{}", app["status"]);
    assert_eq!(
        world.converged("Greedy", json!({"width": 2})).await["status"]["wide"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn a_cluster_scoped_instance_has_children_of_both_scopes() {
    let world = World::shared().await;
    world
        .define(
            "Tenant",
            r"
schema:
  scope: Cluster
  spec: {name: string, note: string}
resources:
- id: space
  template: {apiVersion: v1, kind: Namespace, metadata: {name: '${schema.spec.name}'}}
- id: settings
  template:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings, namespace: '${space.metadata.name}'}
    data: {fixed: x, note: '${has(schema.spec.note) ? schema.spec.note : omit()}'}
",
        )
        .await;
    let name = format!("{}-tenant", world.name());
    let app = world.converged("Tenant", json!({"name": name})).await;
    assert_eq!(
        app["metadata"]["annotations"]["applyset.kubernetes.io/additional-namespaces"],
        name
    );
    let settings = world.within(&name).get("v1", "ConfigMap", "settings").await;
    assert_eq!(settings["data"], json!({"fixed": "x"}));
    assert!(settings["metadata"]["labels"]["kro.run/instance-namespace"].is_null());

    world.remove("Tenant").await;
    assert!(world.find("v1", "Namespace", &name).await.is_none());
}

#[tokio::test]
async fn author_conditions_replace_the_built_in_ones() {
    let world = World::shared().await;
    world.define("Authored", r"
schema:
  spec: {mood: string, note: string}
  status:
    conditions:
    - |-
      ${runtime.newCondition({type: 'Happy', status: settings.data.mood == 'good' ? 'True' : 'False', reason: 'Mood'})}
    - ${runtime.condition(schema, 'Ready')}
resources:
- id: settings
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: map, finalizers: [example.com/slow]}, data: {mood: '${schema.spec.mood}'}}
").await;
    let kinds = |app: &Value| -> Vec<Value> {
        app["status"]["conditions"].as_array().unwrap().iter().map(|c| c["type"].clone()).collect()
    };
    let app = world.converged("Authored", json!({"mood": "good"})).await;
    assert_eq!(
        (kinds(&app), &condition(&app, "Happy")["status"]),
        (vec![json!("Happy"), json!("Ready")], &json!("True"))
    );
    assert_eq!(condition(&app, "Happy").get("message"), None);

    // Without its input a condition keeps its value, and the generation that it speaks of.
    world.instance("Authored", json!({"note": "no mood"})).await;
    let pending = world.reaches("Authored", "IN_PROGRESS").await;
    assert_eq!(condition(&pending, "Happy"), condition(&app, "Happy"));

    world.delete(&world.api(), "Authored", "app").await;
    let app = world.reaches("Authored", "DELETING").await;
    assert_eq!(kinds(&app), ["Ready", "Happy", "ResourcesReady"]);
}

#[tokio::test]
async fn a_list_made_from_a_map_is_sorted() {
    let world = World::shared().await;
    world.define("Keys", r"
schema:
  spec: {all: 'map[string]string'}
resources:
- id: settings
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {keys: '${schema.spec.all.map(k, k).join()}'}}
").await;
    let all: Value = "qwertyuiop".chars().map(|key| (key.to_string(), json!(""))).collect();
    world.converged("Keys", json!({"all": all})).await;
    assert_eq!(world.config_map("map").await["data"]["keys"], "eiopqrtuwy");
}

#[tokio::test]
async fn an_edit_that_only_reorders_a_list_made_from_a_map_is_applied() {
    const RANKED: &str = r"
schema:
  spec: {ranks: 'map[string]string'}
resources:
- id: list
  template:
    apiVersion: v1
    kind: ServiceAccount
    metadata: {name: ranked}
    imagePullSecrets: '${schema.spec.ranks.transformList(k, v, {''name'': v})}'
";
    let world = World::shared().await;
    world.define("Ranked", RANKED).await;
    world.converged("Ranked", json!({"ranks": {"1": "a", "2": "b"}})).await;
    world.converged("Ranked", json!({"ranks": {"1": "b", "2": "a"}})).await;
    let account = world.wait_until_exists("v1", "ServiceAccount", "ranked").await;
    assert_eq!(account["imagePullSecrets"], json!([{"name": "b"}, {"name": "a"}]));
}

/// A graph over a small pool of ids and names, so that two of them overlap in every way.
fn random_graph(random: &mut fastrand::Rng) -> String {
    let mut names = vec!["a", "b", "c", "d", "e", "f"];
    let mut ids = vec!["one", "two", "three", "four", "five", "six"];
    random.shuffle(&mut names);
    random.shuffle(&mut ids);
    let mut graph = "schema: {spec: {enabled: boolean | default=true}}\nresources:\n".to_owned();
    let mut singles = Vec::new();
    for (id, name) in ids.into_iter().zip(names).take(random.usize(1..=6)) {
        let (kind, field) =
            random.choice([("ConfigMap", "data"), ("Secret", "stringData")]).unwrap();
        let value = random
            .choice(&singles)
            .map_or_else(|| "plain".to_owned(), |other| format!("${{{other}.metadata.name}}"));
        let (extra, name) = match random.u8(0..6) {
            0 => ("includeWhen: ['${!schema.spec.enabled}'], ".to_owned(), name.to_owned()),
            1 => (
                format!("forEach: [{{i: '${{lists.range({})}}'}}], ", random.u8(0..4)),
                format!("{name}${{string(i)}}"),
            ),
            _ => (String::new(), name.to_owned()),
        };
        if !extra.starts_with("forEach") {
            singles.push(id);
        }
        let (key, label) = (random.lowercase(), random.choice(["x", "z"]).unwrap());
        let metadata = format!("{{name: '{name}', labels: {{{label}: v}}}}");
        let template = format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {metadata}, {field}: {{key{key}: '{value}'}}}}"
        );
        writeln!(graph, "- {{id: {id}, {extra}template: {template}}}").unwrap();
    }
    graph
}

/// The children and the inventory, without what identifies the instance.
async fn outcome(world: &World) -> Value {
    let app = world.get(&world.api(), "Random", "app").await;
    let mut all =
        vec![app["metadata"]["annotations"]["applyset.kubernetes.io/contains-group-kinds"].clone()];
    for kind in ["ConfigMap", "Secret"] {
        for mut child in world.list_labelled("v1", kind, PART_OF).await {
            let mut metadata = child["metadata"].take();
            metadata["labels"]
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != PART_OF && !key.contains("instance-"));
            all.push(json!([
                kind,
                metadata["name"],
                metadata["labels"],
                metadata["annotations"],
                child["data"]
            ]));
        }
    }
    json!(all)
}

#[tokio::test]
async fn editing_a_definition_ends_where_creating_it_afresh_does() {
    let edited = World::shared().await;
    let mut random = fastrand::Rng::with_seed(20_261_225);
    edited.define("Random", &random_graph(&mut random)).await;
    edited.converged("Random", json!({})).await;
    for _ in 0..10 {
        let graph = random_graph(&mut random);
        let fresh = World::shared().await;
        tokio::join!(edited.define("Random", &graph), fresh.define("Random", &graph));
        fresh.converged("Random", json!({})).await;
        let expected = outcome(&fresh).await;
        reconcile_testkit::eventually("the edited graph to match", || async {
            let found = outcome(&edited).await;
            if found == expected { Ok(()) } else { Err(format!("{graph}\n{found}\n{expected}")) }
        })
        .await;
    }
}
