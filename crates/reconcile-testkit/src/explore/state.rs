//! A run's state, without what differs between any two runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use kube::Client;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::OrFail;

const OUTSIDE: &str = "the outside world";
const GENERATED: &str = "<generated>";
/// What is picked at random: by the server, and by `operator-shell` as its key for digests.
const ALLOCATED: [(&str, &str); 4] = [
    ("Secret", "/data/key.v1"),
    ("Service", "/spec/clusterIP"),
    ("Service", "/spec/clusterIPs"),
    ("Service", "/spec/ports/*/nodePort"),
];

static UID: LazyLock<Regex> =
    LazyLock::new(|| pattern("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
static TIME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]{8,}(Z|[+-][0-9:]{5})"));
static TOKEN_VOLUME: LazyLock<Regex> = LazyLock::new(|| pattern("kube-api-access-[a-z0-9]{5}"));
/// What `reconcile-core` derives from a namespace, a UID or that key: an ApplySet's id, receipts,
/// fingerprints, and the end of a name made from one.
static DIGEST: LazyLock<Regex> = LazyLock::new(|| {
    let (text, letter) = ("[A-Za-z0-9_-]", "[bcdfghjklmnpqrstvwxz2456789]");
    pattern(&format!(
        r#"applyset-{text}{{43}}-v1|^v1:({text}{{24}})+$|v1:\{{\\*"[^{{}}]*\}}|(?-u:\b){letter}{{12}}(?-u:\b)"#
    ))
});

/// Objects by kind and name, and the outside world.
pub(super) type State = BTreeMap<String, Value>;

/// What a scenario says may differ.
#[derive(Default)]
pub(super) struct Rules {
    pub generated: Vec<Regex>,
    pub ignored: Vec<(String, String)>,
}

/// Rewrites one run's text so that it equals another's.
struct Masks<'a> {
    owners: HashMap<String, String>,
    literals: Vec<(String, String)>,
    generated: &'a [Regex],
}

/// `own` pairs text that is the run's own, such as its namespace, with what stands for it.
pub(super) fn normalise(
    objects: Vec<Value>,
    outside: Option<Value>,
    own: &[(&str, &str)],
    rules: &Rules,
) -> State {
    let masks = Masks::new(&objects, own, &rules.generated);
    let mut entries = Vec::new();
    for mut object in objects {
        let title = title(&object);
        let ignored = rules.ignored.iter().map(|(kind, pointer)| (&**kind, &**pointer));
        for (kind, pointer) in ignored.chain(ALLOCATED) {
            if object["kind"] == kind {
                remove(&mut object, &pointer.split('/').skip(1).collect::<Vec<_>>());
            }
        }
        drop_history(&mut object);
        entries.push((masks.text(&title), masks.value(object)));
    }
    entries.extend(outside.map(|outside| (OUTSIDE.to_owned(), masks.value(outside))));
    entries.sort_by_cached_key(|(title, object)| (title.clone(), object.to_string()));
    numbered(entries).collect()
}

/// Keeps apart keys that masking made equal.
fn numbered(entries: Vec<(String, Value)>) -> impl Iterator<Item = (String, Value)> {
    let mut counts = HashMap::<String, usize>::new();
    entries.into_iter().map(move |(key, value)| {
        match *counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => (key, value),
            count => (format!("{key} ({count})"), value),
        }
    })
}

fn title(object: &Value) -> String {
    let metadata = &object["metadata"];
    let name = format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
    format!("{} {}", text(&object["kind"]), name.trim_start_matches('/'))
}

/// Takes out what tells how an object came to be as it is.
fn drop_history(object: &mut Value) {
    let Some(metadata) = object["metadata"].as_object_mut() else { return };
    metadata.remove("resourceVersion");
    let generation = metadata.remove("generation").unwrap_or_default();
    // Who applied it decides who may prune it.
    let managers = metadata.remove("managedFields").unwrap_or_default();
    let applied = managers.as_array().into_iter().flatten().filter(|m| m["operation"] == "Apply");
    metadata.insert("appliedBy".into(), applied.map(|entry| entry["manager"].clone()).collect());
    for list in ["appliedBy", "finalizers"] {
        if let Some(Value::Array(names)) = metadata.get_mut(list) {
            names.sort_by_key(Value::to_string);
        }
    }
    if object["kind"] == "Secret" {
        let data = object.get_mut("data").and_then(Value::as_object_mut);
        for value in data.into_iter().flat_map(|data| data.values_mut()) {
            let bytes = BASE64_STANDARD.decode(text(value)).unwrap_or_default();
            if let Ok(plain) = String::from_utf8(bytes) {
                *value = plain.into();
            }
        }
    }
    if let Some(status) = object.get_mut("status") {
        relate_to(&generation, status);
    }
}

fn relate_to(generation: &Value, status: &mut Value) {
    match status {
        Value::Array(items) => items.iter_mut().for_each(|item| relate_to(generation, item)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match (key.as_str(), &mut *value) {
                    ("observedGeneration", seen) => {
                        *seen = if seen == generation { "<current>" } else { "<stale>" }.into();
                    }
                    ("conditions", Value::Array(conditions)) => {
                        conditions.sort_by_key(|condition| condition["type"].to_string());
                    }
                    _ => {}
                }
                relate_to(generation, value);
            }
        }
        _ => {}
    }
}

fn remove(value: &mut Value, pointer: &[&str]) {
    let [first, rest @ ..] = pointer else { return };
    let wanted = first.replace("~1", "/").replace("~0", "~");
    let keep = |key: &str, child: &mut Value| {
        let named = wanted == "*" || wanted == key;
        if named {
            remove(child, rest);
        }
        !(named && rest.is_empty())
    };
    match value {
        Value::Object(fields) => fields.retain(|key, child| keep(key, child)),
        Value::Array(items) => {
            let mut indices = 0_usize..;
            items.retain_mut(|child| keep(&indices.next().unwrap_or_default().to_string(), child));
        }
        _ => {}
    }
}

impl<'a> Masks<'a> {
    fn new(objects: &[Value], own: &[(&str, &str)], generated: &'a [Regex]) -> Self {
        let (mut owners, mut literals) = (HashMap::new(), Vec::new());
        for object in objects {
            let metadata = &object["metadata"];
            owners.insert(text(&metadata["uid"]).to_owned(), title(object));
            // A StatefulSet's pods have the field, but ordinals in place of five random characters.
            let (name, prefix) = (text(&metadata["name"]), text(&metadata["generateName"]));
            if !prefix.is_empty() && name.len() == prefix.len().min(58) + 5 {
                literals.push((name.to_owned(), format!("{prefix}{GENERATED}")));
            }
        }
        // One generated name may begin with another.
        literals.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        literals.extend(own.iter().map(|&(text, mask)| (text.to_owned(), mask.to_owned())));
        Self { owners, literals, generated }
    }

    fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => {
                let masked = |(key, value): (String, Value)| (self.text(&key), self.value(value));
                numbered(fields.into_iter().map(masked).collect()).collect()
            }
            other => other,
        }
    }

    fn text(&self, text: &str) -> String {
        let owner = |uid: &Captures| match self.owners.get(&uid[0]) {
            Some(title) => format!("<uid of {}>", UID.replace_all(title, "<uid>")),
            None => "<uid>".to_owned(),
        };
        let mut text = UID.replace_all(text, owner).into_owned();
        for (literal, mask) in &self.literals {
            text = text.replace(literal, mask);
        }
        let builtin =
            [(&*TIME, "<time>"), (&*TOKEN_VOLUME, "kube-api-access"), (&*DIGEST, "<digest>")];
        for (pattern, mask) in
            builtin.into_iter().chain(self.generated.iter().map(|p| (p, GENERATED)))
        {
            text = pattern.replace_all(&text, mask).into_owned();
        }
        text
    }
}

/// Sends a request, with a merge patch if there is one. `None` stands for 404.
pub(super) async fn send(
    client: &Client,
    method: Method,
    path: &str,
    merge: Option<Value>,
) -> kube::Result<Option<Value>> {
    let request = http::Request::builder().method(method).uri(path);
    let request = match merge {
        Some(merge) => request
            .header(http::header::CONTENT_TYPE, "application/merge-patch+json")
            .body(merge.to_string().into_bytes()),
        None => request.body(Vec::new()),
    };
    match client.request(request.map_err(kube::Error::HttpError)?).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).or_fail("read a pattern")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn uid(digit: u8) -> String {
        "00000000-0000-0000-0000-000000000000".replace('0', &digit.to_string())
    }

    /// A parent and a child with a generated name, as run number `n` might leave them.
    fn objects(n: u8) -> Vec<Value> {
        let (namespace, child) = (format!("ns-{n}"), format!("c-{n}bcde"));
        vec![
            json!({
                "kind": "Parent",
                "metadata": {
                    "name": "p", "namespace": namespace, "uid": uid(n), "generation": n,
                    "resourceVersion": n.to_string(), "creationTimestamp": format!("2020-01-0{n}T00:00:00Z"),
                    "managedFields": [{"manager": "m", "operation": "Apply", "time": n}],
                },
                "status": {"observedGeneration": n, "child": child, "id": format!("id-{n}"), "tries": [{"n": n}]},
            }),
            json!({
                "kind": "Secret",
                "metadata": {"name": child, "generateName": "c-", "namespace": namespace, "uid": uid(n + 5), "owner": uid(n)},
                "data": {"where": BASE64_STANDARD.encode(&namespace)},
            }),
        ]
    }

    fn state(n: u8, objects: Vec<Value>) -> State {
        let ignored = vec![("Parent".into(), "/status/tries/*/n".into())];
        let rules = Rules { generated: vec![pattern("id-[0-9]")], ignored };
        normalise(
            objects,
            Some(json!([format!("id-{n}")])),
            &[(&format!("ns-{n}"), "<ns>")],
            &rules,
        )
    }

    #[test]
    fn two_runs_of_the_same_scenario_are_equal() {
        assert_eq!(state(1, objects(1)), state(2, objects(2)));
    }

    #[test]
    fn digests_are_masked_and_words_are_not() {
        let masks = Masks::new(&[], &[], &[]);
        for (text, masked) in [
            ("v1:6SBUtoFDtEqkIlS9dPnSspek", "<digest>"),
            (r#"{"of":"v1:{\"a\":\"4kOf\"}","n":1}"#, r#"{"of":"<digest>","n":1}"#),
            ("dev-pz6x95fbbf99-outputs", "dev-<digest>-outputs"),
            ("v1:latest", "v1:latest"),
            ("dev-twelveletter", "dev-twelveletter"),
        ] {
            assert_eq!(masks.text(text), masked);
        }
    }

    #[test]
    fn real_differences_survive() {
        let edits: [fn(&mut Vec<Value>); 6] = [
            |objects| objects[0]["status"]["observedGeneration"] = 1.into(),
            |objects| objects[0]["status"]["tries"] = json!([]),
            |objects| objects[0]["metadata"]["managedFields"][0]["operation"] = "Update".into(),
            |objects| objects[1]["metadata"]["owner"] = uid(9).into(),
            |objects| objects[1]["data"]["where"] = "eA==".into(),
            |objects| objects.push(objects[1].clone()),
        ];
        for (index, change) in edits.into_iter().enumerate() {
            let mut changed = objects(2);
            change(&mut changed);
            assert_ne!(state(1, objects(1)), state(2, changed), "change {index}");
        }
    }
}
