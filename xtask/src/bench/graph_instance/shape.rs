//! The graphs that are measured: each as a definition, and as the children that it must give.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use reconcile_testkit::{Scope, crd};
use serde_json::{Value, json};

pub const API: &str = "kro.run/v1alpha1";
pub const KIND: &str = "Bundle";
const NAME: &str = "${schema.metadata.name}";
const NOTE: &str = "${schema.spec.note}";

pub struct Shape {
    /// Ids and templates. Each level depends on the one before it.
    levels: Vec<Vec<(String, Value)>>,
    /// How often the one template is repeated, in a collection.
    items: Option<usize>,
    /// The expression that gives `status.note`, which is the spec's by way of a child.
    note: String,
    rollout: Value,
}

impl Shape {
    /// Five children in three levels. The edition and the instance's note show in one of them.
    pub fn five(edition: &str) -> Self {
        let node = |id: &str, api_version: &str, kind: &str, name: &str, mut rest: Value| {
            (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
            rest["metadata"] = json!({"name": name});
            (id.to_owned(), rest)
        };
        let rules =
            json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
        let settings = json!({"data": {"note": NOTE, "edition": edition}});
        let last = json!({"spec": {"role": "${role.metadata.name}"}});
        let levels = vec![
            vec![
                node("login", "v1", "Secret", NAME, json!({"data": {"user": "c2hvcA=="}})),
                node("account", "v1", "ServiceAccount", NAME, json!({})),
            ],
            vec![
                node("settings", "v1", "ConfigMap", "${login.metadata.name}", settings),
                node(
                    "role",
                    "rbac.authorization.k8s.io/v1",
                    "Role",
                    "${account.metadata.name}",
                    rules,
                ),
            ],
            vec![node("last", "bulk.example.com/v1", "Gadget", "${settings.metadata.name}", last)],
        ];
        Self { levels, items: None, note: "${settings.data.note}".into(), rollout: Value::Null }
    }

    pub fn rolled_out(self, rollout: &Value) -> Self {
        Self { rollout: rollout.clone(), ..self }
    }

    pub fn collection(items: usize) -> Self {
        let template = config_map("${string(index)}", NOTE);
        Self {
            levels: vec![vec![("maps".into(), template)]],
            items: Some(items),
            note: "${maps[0].data.note}".into(),
            rollout: Value::Null,
        }
    }

    pub fn chain(depth: usize) -> Self {
        let note_of = |link: usize| format!("${{link{link}.data.note}}");
        let level = |link: usize| {
            let note = link.checked_sub(1).map_or_else(|| NOTE.to_owned(), note_of);
            vec![(format!("link{link}"), config_map(&link.to_string(), &note))]
        };
        Self {
            levels: (0..depth).map(level).collect(),
            items: None,
            note: note_of(depth - 1),
            rollout: Value::Null,
        }
    }

    pub fn definition(&self) -> Value {
        let resource = |(id, template): &(String, Value)| {
            let mut resource = json!({"id": id, "template": template});
            if let Some(items) = self.items {
                resource["forEach"] = json!([{"index": format!("${{lists.range({items})}}")}]);
            }
            resource
        };
        let resources: Vec<_> = self.levels.iter().flatten().map(resource).collect();
        let schema = json!({
            "apiVersion": "v1alpha1", "kind": KIND, "spec": {"note": "string"}, "status": {"note": self.note},
        });
        let mut spec = json!({"schema": schema, "resources": resources});
        if !self.rollout.is_null() {
            spec["rollout"] = self.rollout.clone();
        }
        json!({"apiVersion": API, "kind": "ResourceGraphDefinition", "metadata": {"name": "bundle"}, "spec": spec})
    }

    /// Has the controller that is running serve this shape.
    pub async fn install(&self, cluster: &Scope) {
        cluster.install_crd(crd("bulk.example.com", "Gadget")).await;
        cluster.apply(self.definition()).await;
        cluster.wait_for_condition(API, "ResourceGraphDefinition", "bundle", "Ready", "True").await;
    }

    pub fn instance(name: &str, note: &str) -> Value {
        json!({"apiVersion": API, "kind": KIND, "metadata": {"name": name}, "spec": {"note": note}})
    }

    /// One instance's children, by level. Every expression stands for its name, note or index.
    pub fn children(&self, name: &str, note: &str) -> Result<Vec<Vec<Value>>> {
        let render = |template: &Value, index: usize| {
            let (text, index) = (template.to_string(), index.to_string());
            let mut parts = text.split("${");
            let mut rendered = parts.next().unwrap_or_default().to_owned();
            for (expression, rest) in parts.filter_map(|part| part.split_once('}')) {
                rendered += match expression.rsplit('.').next() {
                    Some("name") => name,
                    Some("note") => note,
                    _ => &index,
                };
                rendered += rest;
            }
            serde_json::from_str::<Value>(&rendered)
        };
        let level = |nodes: &Vec<(String, Value)>| {
            let indexes = || 0..self.items.unwrap_or(1);
            nodes.iter().flat_map(|(_, it)| indexes().map(|index| render(it, index))).collect()
        };
        Ok(self.levels.iter().map(level).collect::<Result<_, _>>()?)
    }

    /// The API versions and kinds of its children.
    pub fn kinds(&self) -> BTreeSet<[&str; 2]> {
        let templates = self.levels.iter().flatten().map(|(_, template)| template);
        templates.map(|it| [&it["apiVersion"], &it["kind"]].map(text)).collect()
    }

    /// Fails unless there are `count` instances, each with its note in status and all its children.
    pub async fn verify(&self, ns: &Scope, count: usize) -> Result<()> {
        let instances = ns.list(API, KIND).await;
        ensure!(instances.len() == count, "there are {} instances", instances.len());
        let mut live = HashMap::new();
        for [version, kind] in self.kinds() {
            live.extend(ns.list(version, kind).await.into_iter().map(|it| (identity(&it), it)));
        }
        for instance in &instances {
            let (name, note) =
                (text(&instance["metadata"]["name"]), text(&instance["spec"]["note"]));
            ensure!(instance["status"]["note"] == note, "{name} has status {}", instance["status"]);
            for wanted in self.children(name, note)?.iter().flatten() {
                let found = live.get(&identity(wanted)).with_context(|| format!("no {wanted}"))?;
                let differs = |field: &str| found[field] != wanted[field];
                ensure!(
                    !["data", "rules", "spec"].into_iter().any(differs),
                    "{found} is not {wanted}"
                );
            }
        }
        Ok(())
    }
}

fn config_map(suffix: &str, note: &str) -> Value {
    let metadata = json!({"name": format!("{NAME}-{suffix}")});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"note": note}})
}

fn identity(object: &Value) -> String {
    format!("{} {}", object["kind"], object["metadata"]["name"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_are_the_templates_with_their_expressions_filled_in() {
        let five = Shape::five("2").children("shop", "hello").unwrap();
        assert_eq!(five.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 1]);
        assert_eq!(five[1][0]["data"], json!({"note": "hello", "edition": "2"}));
        assert_eq!(five[2][0]["spec"]["role"], "shop");
        let last = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop-2"}, "data": {"note": "hello"}});
        assert_eq!(Shape::collection(3).children("shop", "hello").unwrap()[0][2], last);
        assert_eq!(Shape::chain(3).children("shop", "hello").unwrap()[2][0], last);
    }
}
