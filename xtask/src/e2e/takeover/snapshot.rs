//! What the examples have led to, and how two such states differ.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use reconcile_testkit::Scope;
use regex::Regex;
use serde_json::{Value, json};

pub const CRD: &str = "CustomResourceDefinition";
const CLUSTER_WIDE: [(&str, &str); 4] = [
    ("v1", "Namespace"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("apiextensions.k8s.io/v1", CRD),
];
const NOISE: [&str; 4] = ["Event", "Lease", "Endpoints", "EndpointSlice"];
/// What Kubernetes makes up differently in each cluster, and the version in a user agent.
const GENERATED: &str = r#"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|proxy-operator/[\w.-]+|kube-api-access-\w{5}|"10(\.\d+){3}"|"nodePort":\d+"#;

/// A documented difference between upstream's objects and ours.
pub struct Allowance {
    /// Empty for any.
    pub kind: &'static str,
    /// Part of a JSON pointer.
    pub path: &'static str,
}

pub struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub async fn take(
        cluster: &Scope,
        external: Vec<Value>,
        leaving_out: &HashSet<String>,
    ) -> Self {
        let mut objects = [cluster.everything().await, external].concat();
        for (version, kind) in CLUSTER_WIDE {
            objects.extend(cluster.list(version, kind).await);
        }
        objects.retain(|it| {
            !NOISE.contains(&text(it, "/kind"))
                && !leaving_out.contains(text(it, "/metadata/uid"))
                && text(it, "/metadata/name") != "kube-root-ca.crt"
                && !is_private(it)
        });
        Self(objects.into_iter().map(|it| (title(&it, "/metadata/name"), it)).collect())
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0.values()
    }

    pub fn uids(&self) -> HashSet<String> {
        self.objects().map(|it| text(it, "/metadata/uid").to_owned()).collect()
    }

    /// Each object's identity and content, without metadata and status.
    pub fn essence(&self) -> BTreeMap<String, Value> {
        let entry = |(title, object): (&String, &Value)| {
            let mut content = if object["kind"] == CRD { json!({}) } else { content(object) };
            content["metadata"] = json!({"uid": object["metadata"]["uid"]});
            (title.clone(), content)
        };
        self.0.iter().map(entry).collect()
    }

    /// Fails if, `later` on the same cluster, an object has come, gone or changed in content.
    pub fn require_untouched(&self, later: &Self) -> Result<()> {
        let (before, mut after) = (self.essence(), later.essence());
        // Within one generation, only the defaults of a newer CRD can differ.
        let edition =
            |object: &Value| ["uid", "generation"].map(|it| object["metadata"][it].clone());
        for (title, old) in
            self.0.iter().filter(|(_, old)| old["metadata"]["generation"].is_number())
        {
            if later.0.get(title).is_some_and(|new| edition(new) == edition(old)) {
                after.extend(before.get(title).map(|same| (title.clone(), same.clone())));
            }
        }
        require_none("the swap changed", &differences(&before, &after, &[]))
    }

    /// Fails unless `ours`, on another cluster, is the same but for `allowances`. Returns the count.
    pub fn require_alike(&self, ours: &Self, allowances: &[Allowance]) -> Result<usize> {
        let generated = Regex::new(GENERATED)?;
        let comparable = |snapshot: &Self| -> Result<BTreeMap<String, Value>> {
            let entry = |object: &Value| {
                let plain = generated
                    .replace_all(&content(object).to_string(), |found: &regex::Captures| {
                        let blank = if found[0].starts_with("\"node") {
                            "\"nodePort\":0"
                        } else if found[0].starts_with('"') {
                            "\"ip\""
                        } else {
                            "generated"
                        };
                        blank.to_owned()
                    })
                    .into_owned();
                let name = if object["kind"] == "Pod" {
                    "/metadata/generateName"
                } else {
                    "/metadata/name"
                };
                Ok((title(object, name), serde_json::from_str(&plain)?))
            };
            snapshot.objects().map(entry).collect()
        };
        let theirs = comparable(self)?;
        require_none(
            "against upstream, ours has",
            &differences(&theirs, &comparable(ours)?, allowances),
        )?;
        Ok(theirs.len())
    }
}

/// A Secret in which one of our controllers keeps its key or its state.
fn is_private(object: &Value) -> bool {
    text(object, "/metadata/name").ends_with("-fingerprint-key")
        || object["metadata"]["labels"]["fixpoint.dev/state"].is_string()
}

/// An object without its status, and with only the metadata that its author chooses.
fn content(object: &Value) -> Value {
    let kept = |field: &str| object["metadata"].get(field).cloned().unwrap_or_else(|| json!({}));
    let mut content = object.clone();
    content["metadata"] = json!({"labels": kept("labels"), "annotations": kept("annotations")});
    content["status"] = Value::Null;
    // authproxy puts its variables first, and its predecessor last.
    let containers = content.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten() {
        if let Some(Value::Array(variables)) = container.get_mut("env") {
            variables.sort_by_key(|variable| variable["name"].to_string());
        }
    }
    content
}

fn differences(
    before: &BTreeMap<String, Value>,
    after: &BTreeMap<String, Value>,
    allowances: &[Allowance],
) -> Vec<String> {
    let extra = after.keys().filter(|title| !before.contains_key(*title));
    let mut lines: Vec<_> = extra.map(|title| format!("{title}: new")).collect();
    for (title, old) in before {
        let Some(new) = after.get(title) else {
            lines.push(format!("{title}: missing"));
            continue;
        };
        for change in json_patch::diff(old, new).0 {
            let path = change.path().as_str();
            let covers = |it: &Allowance| {
                (it.kind.is_empty() || old["kind"] == it.kind) && path.contains(it.path)
            };
            if !allowances.iter().any(covers) {
                let [old, new] = [old, new].map(|it| it.pointer(path).unwrap_or(&Value::Null));
                lines.push(format!("{title} {path}: {old} became {new}"));
            }
        }
    }
    lines
}

fn require_none(what: &str, differences: &[String]) -> Result<()> {
    ensure!(differences.is_empty(), "{what}:\n  {}", differences.join("\n  "));
    Ok(())
}

fn title(object: &Value, name: &str) -> String {
    format!(
        "{} {}/{}",
        text(object, "/kind"),
        text(object, "/metadata/namespace"),
        text(object, name)
    )
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(uid: &str, label: &str, spec: &Value) -> Snapshot {
        let metadata = json!({"name": "a", "uid": uid, "labels": {"version": label}});
        Snapshot(
            [("Service /a".into(), json!({"kind": "Service", "metadata": metadata, "spec": spec}))]
                .into(),
        )
    }

    #[test]
    fn a_swap_may_change_labels_but_neither_identity_nor_content() {
        let before = one("1", "old", &json!({"port": 80}));
        before.require_untouched(&one("1", "new", &json!({"port": 80}))).unwrap();
        assert!(before.require_untouched(&one("2", "old", &json!({"port": 80}))).is_err());
        assert!(before.require_untouched(&one("1", "old", &json!({"port": 81}))).is_err());
        assert!(before.require_untouched(&Snapshot(BTreeMap::new())).is_err());
    }

    #[test]
    fn two_clusters_differ_only_in_what_is_generated_or_allowed() {
        let theirs = one("1", "old", &json!({"clusterIP": "10.96.0.7", "nodePort": 30001}));
        let ours = one("2", "new", &json!({"clusterIP": "10.99.1.2", "nodePort": 31000}));
        let allowed =
            |kind| theirs.require_alike(&ours, &[Allowance { kind, path: "/labels/version" }]);
        assert_eq!(allowed("Service").unwrap(), 1);
        let error = allowed("Pod").unwrap_err().to_string();
        assert!(error.ends_with(r#"/metadata/labels/version: "old" became "new""#), "{error}");
    }
}
