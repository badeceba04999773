use serde_json::json;

use super::*;
use crate::provider::secret;

fn event(op: &str, mut metadata: Value) -> String {
    (metadata["op"], metadata["urn"]) = (op.into(), "u".into());
    format!("{}\n", json!({"resourcePreEvent": {"metadata": metadata}}))
}

fn entries(log: &str) -> Vec<String> {
    let side = |side: Option<Shown<'_>>| match side {
        Some(Shown::Plain(value)) => value.to_string(),
        Some(other) => format!("{other:?}"),
        None => "none".to_owned(),
    };
    let mut all = Vec::new();
    let describe = |entry: Entry<'_>| {
        all.push(match entry {
            Entry::Resource(step) => step.op.clone(),
            Entry::Property(it) => {
                let mark = if it.forces_replacement { "!" } else { "" };
                format!("{}{mark} {} {}", it.path, side(it.old), side(it.new))
            }
            Entry::Unreadable => "unreadable".to_owned(),
        });
    };
    read(log.as_bytes(), describe).unwrap();
    all
}

#[test]
fn a_create_lists_its_leaves_and_half_a_replacement_nothing() {
    let inputs = json!({
        "__defaults": [], "id": "04da6b54-80e4-46f7-96ec-b56ff0331ba9", "password": secret("x".into()),
        "rules": [{"port": 80}], "tags": {"a.b": "c"}, "zones": [],
    });
    let new = || json!({"new": {"inputs": inputs}});
    assert_eq!(
        entries(&(event("create-replacement", new()) + &event("create", new()))),
        [
            "create",
            "id none Unknown",
            "password none Secret",
            "rules[0].port none 80",
            r#"tags["a.b"] none "c""#,
            "zones none []"
        ]
    );
}

#[test]
fn only_what_the_provider_names_is_listed_and_a_secret_hides_both_sides() {
    let hidden = secret(Value::Null);
    let step = json!({
        "old": {
            "inputs": {"case": "a", "key": 1, "now": "plain", "pw": {"a": hidden}, "size": 1},
            "outputs": {"size": 9},
        },
        "new": {"inputs": {"case": "A", "key": 2, "now": hidden, "pw": {"a": hidden}, "size": 1}},
        "diffs": ["key", "now", "pw", "size"], "keys": ["key"],
    });
    assert_eq!(
        entries(&event("replace", step)),
        ["replace", "key! 1 2", "now Secret Secret", "pw Secret Secret", "size 9 1"]
    );
}

#[test]
fn a_detailed_diff_leads_into_maps_lists_secrets_and_policies() {
    let state = |n: u8| {
        let policy = json!({"Statement": [{"Effect": "Allow", "Sid": n}]}).to_string();
        json!({"data": secret(Value::Null), "policy": policy, "spec": {"a.b": [n], "size": n}})
    };
    let detail = |kind| json!({"diffKind": kind});
    let step = json!({
        "old": {"inputs": state(0), "outputs": state(1)}, "new": {"inputs": state(2)}, "keys": ["spec"],
        "detailedDiff": {
            "data.key": detail("update"), "policy": detail("update"),
            "spec[\"a.b\"][0]": detail("update-replace"), "spec.size": detail("update"),
        },
    });
    assert_eq!(
        entries(&event("replace", step))[1..],
        [
            "data.key Secret Secret",
            "policy.Statement[0].Sid 1 2",
            "spec.size 1 2",
            r#"spec["a.b"][0]! 1 2"#
        ]
    );
}

#[test]
fn a_resource_that_is_too_large_or_deep_is_still_listed() {
    let with = |value: &str| event("create", json!({"new": {"inputs": {"a": value}}}));
    let large = with(&"x".repeat(MAX_EVENT_BYTES.try_into().unwrap()));
    let deep = with("deep").replace("\"deep\"", &("[".repeat(500) + &"]".repeat(500)));
    assert_eq!(
        entries(&(large + &deep + &with("b"))),
        ["create", "unreadable", "create", "unreadable", "create", r#"a none "b""#]
    );
}
