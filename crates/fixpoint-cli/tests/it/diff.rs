//! `fixpoint graph diff`, `tree` and `validate --cluster`, held against the controller.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::fleet::{API, Fleet, KRO, definition, instance, resource};

const NAMES: [&str; 2] = ["one", "two"];
const CANARY: &str = "s3cret";

/// By `Kind/name`: the UID, and all else that an update could change.
type Children = BTreeMap<String, (Value, Value)>;

async fn children(fleet: &Fleet) -> Children {
    let mut all = Children::new();
    for kind in ["ConfigMap", "Secret"] {
        for it in fleet.list_labelled("v1", kind, "applyset.kubernetes.io/part-of").await {
            let metadata = &it["metadata"];
            let content =
                json!([it["data"], it["immutable"], metadata["labels"], metadata["annotations"]]);
            all.insert(
                format!("{kind}/{}", metadata["name"].as_str().unwrap()),
                (metadata["uid"].clone(), content),
            );
        }
    }
    all
}

fn happened(before: &Children, after: &Children) -> BTreeSet<(String, String)> {
    let action = |name: &String| match (before.get(name), after.get(name)) {
        (None, _) => Some("create"),
        (_, None) => Some("delete"),
        (Some(old), Some(new)) if old.0 != new.0 => Some("recreate"),
        (old, new) => (old != new).then_some("update"),
    };
    before
        .keys()
        .chain(after.keys())
        .filter_map(|name| Some((name.clone(), action(name)?.to_owned())))
        .collect()
}

/// Resource `number`, which may read those in `earlier`.
fn random_resource(random: &mut Rng, number: usize, earlier: &[Value]) -> Value {
    let (kind, mut name) =
        (["ConfigMap", "Secret"][random.usize(..2)], format!("r{number}-{}", random.u8(..2)));
    let single =
        earlier.iter().filter(|it| it["forEach"].is_null()).map(|it| it["id"].as_str().unwrap());
    let value = match (random.u8(..5), random.choice(single.collect::<Vec<_>>())) {
        (0, Some(other)) => format!("${{{other}.metadata.uid}}"),
        (1, Some(other)) => format!("${{{other}.metadata.name}}"),
        (2, _) => "${schema.spec.text}".to_owned(),
        _ => format!("v{}", random.u8(..3)),
    };
    let shape = random.u8(..6);
    name.push_str(if shape == 0 { "-${zone}" } else { "" });
    let value = if kind == "Secret" { format!("{CANARY}-{value}") } else { value };
    let mut made = resource(&format!("r{number}"), kind, &name, &json!({"value": value}));
    made["template"]["metadata"]["annotations"] = json!({"fixpoint.dev/on-immutable": "Recreate"});
    match shape {
        0 => made["forEach"] = json!([{"zone": "${schema.spec.zones}"}]),
        1 => made["includeWhen"] = json!(["${schema.spec.extra}"]),
        2 | 3 => made["template"]["immutable"] = true.into(),
        _ => {}
    }
    made
}

fn random_spec(random: &mut Rng) -> Value {
    let zones: Vec<&str> = ["a", "b", "c"].into_iter().filter(|_| random.bool()).collect();
    json!({"text": format!("t{}", random.u8(..3)), "extra": random.bool(), "zones": zones})
}

fn app(resources: &[Value]) -> Value {
    definition(
        json!({"schema": {"spec": {"text": "string", "extra": "boolean", "zones": "[]string"}}, "resources": resources}),
    )
}

/// Replaces, adds or drops a resource. One that others read keeps being a single object.
fn random_edit(random: &mut Rng, resources: &mut Vec<Value>) {
    let at = random.usize(..=resources.len().min(4));
    let is_read = json!(resources).to_string().contains(&format!("{{r{at}."));
    let new = random_resource(random, at, &resources[..at]);
    if at == resources.len() {
        resources.push(new);
    } else if at + 1 == resources.len() && at > 1 && random.bool() {
        resources.pop();
    } else if !is_read || new["forEach"].is_null() {
        resources[at] = new;
    }
}

#[tokio::test]
async fn over_random_edits_diff_predicts_what_the_controller_then_does() {
    let (fleet, mut random) = (Fleet::start().await, Rng::with_seed(7));
    let mut resources = Vec::new();
    for number in 0..4 {
        resources.push(random_resource(&mut random, number, &resources));
    }
    fleet.define(&app(&resources), "Complete").await;
    let (mut seen, mut unknowns) = (BTreeMap::<String, usize>::new(), 0_usize);
    for round in 0..30 {
        let edit = if round < NAMES.len() || random.u8(..3) == 0 {
            instance(NAMES[round % NAMES.len()], &random_spec(&mut random))
        } else {
            (0..2).for_each(|_| random_edit(&mut random, &mut resources));
            app(&resources)
        };
        let before = children(&fleet).await;
        let (text, diff) = (fleet.run("diff -f -", &edit), fleet.run("diff -o json -f -", &edit));
        assert!(
            !format!("{text:?}{diff:?}").contains(CANARY) && !diff.out.contains("czNjcmV0"),
            "{diff:?}"
        );
        assert_eq!(children(&fleet).await, before);

        fleet.apply(edit.clone()).await;
        fleet.rollout_is("Complete").await;
        for name in NAMES.iter().take(round + 1) {
            let generation = fleet.judged(name).await["metadata"]["generation"].clone();
            let is_done = |it: &Value| {
                it["status"]["state"] == "ACTIVE" && it["metadata"]["generation"] == generation
            };
            fleet.wait_for(API, "App", name, is_done).await;
        }
        let mut actual = happened(&before, &children(&fleet).await);
        let report: Value = serde_json::from_str(&diff.out).unwrap_or_else(|_| panic!("{diff:?}"));
        let mut predicted = BTreeSet::new();
        for change in report["instances"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["changes"].as_array().unwrap())
        {
            let name = format!(
                "{}/{}",
                change["kind"].as_str().unwrap(),
                change["name"].as_str().unwrap()
            );
            if change["action"] == "unknown" {
                actual.retain(|(other, _)| *other != name);
                unknowns += 1;
            } else {
                predicted.insert((name, change["action"].as_str().unwrap().to_owned()));
            }
        }
        assert_eq!(predicted, actual, "round {round}: {edit:#}\n{}", text.out);
        let is_destructive =
            predicted.iter().any(|(_, action)| action == "delete" || action == "recreate");
        assert_eq!((diff.code == 4, text.code), (is_destructive, diff.code));
        for (_, action) in predicted {
            *seen.entry(action).or_default() += 1;
        }
    }
    assert_eq!(seen.keys().collect::<Vec<_>>(), ["create", "delete", "recreate", "update"]);
    assert!(
        unknowns > 0 && unknowns * 3 < seen.values().sum(),
        "{unknowns} unknown beside {seen:?}"
    );
    assert!(
        fleet
            .run("diff -f -", &app(&resources))
            .exits(0)
            .out
            .starts_with("No child of 2 instances")
    );
}

#[tokio::test]
async fn like_changes_are_grouped_refusals_are_caught_and_the_tree_shows_what_waits() {
    let fleet = Fleet::start().await;
    let site = |text: &str, fields: Value| {
        let mut gate = resource("gate", "ConfigMap", "gate", &json!({"text": text}));
        gate["readyWhen"] = json!(["${has(gate.data.open)}"]);
        let behind =
            resource("behind", "ConfigMap", "behind", &json!({"gate": "${gate.metadata.name}"}));
        definition(
            json!({"schema": {"spec": fields, "shortNames": ["ap"]}, "resources": [gate, behind]}),
        )
    };
    let fields = || json!({"size": "integer"});
    fleet.define(&site("old", fields()), "Complete").await;
    for name in ["one", "two", "pinned"] {
        let mut new = instance(name, &json!({}));
        new["metadata"]["annotations"] =
            json!({"kro.run/graph-revision": (name == "pinned").then_some("1")});
        fleet.create(new).await;
        fleet.judged(name).await;
    }

    let tree = fleet.run("tree ap/one", &Value::Null).exits(0).out;
    let lines: Vec<&str> = tree.lines().skip(1).collect();
    let gate = "├── gate  NotReady: is waiting for ${has(gate.data.open)}";
    assert_eq!(
        lines,
        [gate, "│   └── ConfigMap default/one-gate", "└── behind  Waiting: waits for gate"]
    );
    fleet.run("tree app/three", &Value::Null).exits(2).says("App default/three does not exist");

    let diff = fleet.run("diff -f -", &site("new\u{1b}[2J", fields())).exits(3).out;
    let update = "update ConfigMap (resource \"gate\"), 2 objects\n    data.text: \"old\" -> \"new\\u001b[2J\"\n";
    assert!(diff.starts_with(update) && diff.contains("it waits for gate"), "{diff}");
    assert!(diff.contains("1 instance would not get the newest revision"), "{diff}");

    let edited = |edit: fn(&mut Value)| {
        let mut definition = site("old", fields());
        edit(&mut definition);
        definition
    };
    for (definition, words) in [
        (site("old", json!({})), "spec.size: the field is removed"),
        (edited(|it| it["spec"]["schema"]["apiVersion"] = "v2".into()), "unless previousVersions"),
        (edited(|it| it["spec"]["schema"]["kind"] = "Other".into()), "kind is immutable"),
        (
            edited(|it| it["metadata"]["name"] = "copy".into()),
            "belongs to ResourceGraphDefinition app",
        ),
        (
            edited(|it| {
                (it["metadata"]["name"], it["spec"]["schema"]["kind"]) = ("b".into(), "B".into());
            }),
            "\"ap\" is in use",
        ),
        (
            site("old", json!({"size": "integer | validation=\"self.startsWith('a')\""})),
            "compilation failed",
        ),
        (
            edited(|it| {
                (it["spec"]["serviceAccountName"], it["spec"]["serviceAccountNamespace"]) =
                    ("a".into(), "b".into());
            }),
            "b/a does not exist",
        ),
    ] {
        for command in ["validate -", "diff -f -"] {
            assert!(fleet.run(command, &definition).exits(1).says(words).out.is_empty());
        }
    }
    let mut allowed = site("old", json!({}));
    allowed["metadata"]["annotations"] = json!({"kro.run/allow-breaking-changes": "true"});
    fleet.run("validate --deny-warnings -", &allowed).exits(0);
    assert_eq!(fleet.get(KRO, "ResourceGraphDefinition", "app").await["metadata"]["generation"], 1);
}

#[tokio::test]
async fn an_old_secret_stays_hidden_an_account_is_tried_and_left_instances_count() {
    let fleet = Fleet::start().await;
    let login = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
    let mut secret = login.clone();
    secret["stringData"] = json!({"word": "hunter2"});
    fleet.apply(secret).await;
    let site = |word: &str, initial: &str| {
        let mut page = resource("page", "ConfigMap", "page", &json!({"word": word}));
        page["template"]["metadata"]["annotations"] =
            json!({"fixpoint.dev/initial-fields": initial});
        definition(
            json!({"schema": {}, "resources": [{"id": "login", "externalRef": login}, page]}),
        )
    };
    fleet.define(&site("${string(login.data.word)}", "data.word"), "Complete").await;
    fleet.create(instance("one", &json!({}))).await;
    fleet.judged("one").await;
    fleet.define(&site("plain", "data.word"), "Complete").await;
    let diff = fleet.run("diff -f -", &site("plain", "")).exits(3).out;
    assert!(diff.contains("data.word: (hidden)") && !diff.contains("hunter2"), "{diff}");

    let mut limited = site("plain", "data.word");
    limited["spec"]["serviceAccountName"] = "maker".into();
    let diff = fleet.run("diff -f -", &limited).exits(1).out;
    assert!(diff.contains("ServiceAccount default/maker does not exist"), "{diff}");
    fleet
        .apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "maker"}}))
        .await;
    let diff = fleet.run("diff -f -", &limited).exits(1).out;
    assert!(diff.contains(r#"maker" cannot get resource "configmaps""#), "{diff}");

    fleet.delete(crate::fleet::KRO, "ResourceGraphDefinition", "app").await;
    fleet.wait_until_gone(crate::fleet::KRO, "ResourceGraphDefinition", "app").await;
    let diff =
        fleet.run("diff -f -", &definition(json!({"schema": {}, "resources": []}))).exits(4).out;
    assert!(diff.contains("In 1 of 1 instance: 1 to delete"), "{diff}");
}
