//! From a definition and parameters to children, exactly as doplane renders them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::expression::{Evaluated, Scope, constant, evaluate};
use crate::{
    api::{Reference, ReferenceSource, ResourceTemplate, names},
    children::edit::Child,
    values::{self, Path, short_hash},
};

const NAME_BYTES: usize = 253;
const LABEL_BYTES: usize = 63;
const HASH_DIGITS: usize = 8;

/// One child for each template, in order. `existing` holds each present child's name, by the name
/// of the template that it was last rendered from.
pub fn render(
    templates: &[ResourceTemplate],
    scope: &Scope<'_>,
    existing: &BTreeMap<String, String>,
) -> Result<Vec<Child>, String> {
    let mut names = BTreeMap::new();
    for template in templates {
        let name = template.name.as_str();
        if name.len() > LABEL_BYTES {
            return Err(format!(
                "the resource name {name} is longer than {LABEL_BYTES} characters"
            ));
        }
        let kept = existing.get(name).or_else(|| existing.get(&template.renamed_from));
        let object = kept.cloned().unwrap_or_else(|| child_name(scope.name, name));
        if names.contains_key(name) {
            return Err(format!("the resource name {name} is used twice"));
        }
        if let Some((other, _)) = names.iter().find(|(_, taken)| **taken == object) {
            return Err(format!("the resources {other} and {name} would both be {object}"));
        }
        names.insert(name, object);
    }
    let render = |template: &ResourceTemplate| {
        let renderer = Renderer { scope, names: &names, references: Vec::new() };
        renderer.child(template).map_err(|problem| format!("resource {}: {problem}", template.name))
    };
    templates.iter().map(render).collect()
}

struct Renderer<'a> {
    scope: &'a Scope<'a>,
    names: &'a BTreeMap<&'a str, String>,
    references: Vec<Reference>,
}

impl Renderer<'_> {
    fn child(mut self, template: &ResourceTemplate) -> Result<Child, String> {
        let properties = values::object_of(template.properties.as_ref())
            .ok_or("its properties are not an object")?;
        let properties = self.value(&properties.into(), &Path::default())?;
        self.references.sort_by(|a, b| a.to_path.cmp(&b.to_path));
        for (at, reference) in template.references.iter().enumerate() {
            let mut reference = reference.clone();
            reference.from.name = match self.names.get(reference.from.name.as_str()) {
                Some(sibling) => sibling.clone(),
                None => self.name(&reference.from.name, &format!("references[{at}].from.name"))?,
            };
            self.references.push(reference);
        }
        let mut values_from = template.values_from.clone();
        for (at, source) in values_from.iter_mut().map(|it| &mut it.secret_key_ref).enumerate() {
            source.name =
                self.name(&source.name, &format!("valuesFrom[{at}].secretKeyRef.name"))?;
            source.key = self.name(&source.key, &format!("valuesFrom[{at}].secretKeyRef.key"))?;
        }
        let initial = template.init_provider.as_ref().map(|it| self.initial(&it.0)).transpose()?;
        let optional = [("initProvider", json!(initial)), ("valuesFrom", json!(values_from))];
        let external_name = match evaluate(&template.external_name, self.scope)
            .map_err(|e| format!("externalName: {e}"))?
        {
            Evaluated::Value(name) => Some(values::text(&name)).filter(|name| !name.is_empty()),
            Evaluated::Reference { .. } => {
                return Err("externalName may use only params and self".into());
            }
        };
        let spec = [
            ("type", json!(template.token)),
            ("package", json!(Some(&template.package).filter(|package| !package.is_empty()))),
            ("providerRef", json!(template.provider_ref)),
            ("deletionPolicy", json!(template.deletion_policy.unwrap_or_default())),
            ("properties", json!(properties)),
            ("references", json!(Some(self.references).filter(|all| !all.is_empty()))),
        ];
        let labels = [
            (names::COMPOSITE, json!(label_value(self.scope.name))),
            (names::COMPOSITE_RESOURCE, json!(template.name)),
            (names::MANAGED_BY, json!(names::DOPLANE)),
        ];
        let labels = labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let name = self.names.get(template.name.as_str()).map_or("", String::as_str);
        Ok(Child { labels, external_name, ..Child::new(name, spec).with_optional(optional) })
    }

    fn name(&self, text: &str, field: &str) -> Result<String, String> {
        match constant(text, self.scope).map(|name| values::text(&name)) {
            Ok(name) if name.is_empty() => Err(format!("{field} is empty")),
            name => name.map_err(|problem| format!("{field}: {problem}")),
        }
    }

    fn initial(&self, given: &Value) -> Result<Option<Value>, String> {
        let mut apart = Renderer { references: Vec::new(), ..*self };
        let rendered =
            apart.value(given, &Path::default()).map_err(|it| format!("initProvider: {it}"))?;
        if apart.references.is_empty() {
            return Ok(rendered);
        }
        Err("initProvider may use only params and self".into())
    }

    /// `None` for a string that has become a reference.
    fn value(&mut self, value: &Value, path: &Path) -> Result<Option<Value>, String> {
        Ok(Some(match value {
            Value::String(text) => {
                return self.string(text, path).map_err(|problem| format!("at {path}: {problem}"));
            }
            Value::Array(items) => {
                let mut rendered = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    rendered
                        .push(self.value(item, &path.index(index))?.unwrap_or_else(|| "".into()));
                }
                rendered.into()
            }
            Value::Object(fields) => {
                let mut rendered = Map::new();
                for (key, field) in fields {
                    rendered.extend(
                        self.value(field, &path.key(key))?.map(|field| (key.clone(), field)),
                    );
                }
                rendered.into()
            }
            scalar => scalar.clone(),
        }))
    }

    fn string(&mut self, text: &str, path: &Path) -> Result<Option<Value>, String> {
        match evaluate(text, self.scope)? {
            Evaluated::Value(value) => Ok(Some(value)),
            Evaluated::Reference { sibling, field_path, template } => {
                let name = self
                    .names
                    .get(sibling)
                    .ok_or_else(|| format!("there is no resource {sibling}"))?;
                let from = ReferenceSource { name: name.clone(), field_path };
                self.references.push(Reference { to_path: path.to_string(), from, template });
                Ok(None)
            }
        }
    }
}

/// Object names are ASCII, so they can be cut anywhere.
pub fn child_name(composite: &str, template: &str) -> String {
    let name = format!("{composite}-{template}");
    if name.len() <= NAME_BYTES {
        return name;
    }
    let room = NAME_BYTES.saturating_sub(template.len() + HASH_DIGITS + 2);
    format!(
        "{}-{}-{template}",
        composite[..room].trim_end_matches(['-', '.']),
        short_hash(name, HASH_DIGITS)
    )
}

pub fn label_value(composite: &str) -> String {
    if composite.len() <= LABEL_BYTES {
        return composite.to_owned();
    }
    let stem = composite[..LABEL_BYTES - HASH_DIGITS - 1].trim_end_matches(['-', '.', '_']);
    format!("{stem}-{}", short_hash(composite, HASH_DIGITS))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(name: &str, templates: Value) -> Result<Vec<Child>, String> {
        let templates: Vec<_> = serde_json::from_value(templates).unwrap();
        render(
            &templates,
            &Scope { name, namespace: "prod", params: &json!({"id": 7}) },
            &[("old".into(), "shop-old".into())].into(),
        )
    }

    #[test]
    fn references_leave_their_maps_and_blank_their_array_slots() {
        let properties = json!({"z": ["a", "${resources.db.id}"], "m": {"a.b": "x${resources.db.outputs.url}", "${k}": 1}});
        let templates = json!([
            {"name": "db", "type": "t", "externalName": "${params.id}"},
            {"name": "app", "type": "t", "properties": properties},
        ]);
        let children = rendered("shop", templates).unwrap();
        assert_eq!(children[0].external_name.as_deref(), Some("7"));
        assert_eq!(children[0].spec["properties"], json!({}));
        assert_eq!(children[1].spec["properties"], json!({"z": ["a", ""], "m": {"${k}": 1}}));
        let from = |field| json!({"name": "shop-db", "fieldPath": field});
        let references = json!([
            {"toPath": "m[\"a.b\"]", "from": from("status.outputs.url"), "template": "x${value}"},
            {"toPath": "z[1]", "from": from("status.id")},
        ]);
        assert_eq!(children[1].spec["references"], references);
    }

    #[test]
    fn a_renamed_template_keeps_its_child_and_shares_it_with_no_other() {
        let renamed = json!({"name": "new", "renamedFrom": "old", "type": "t"});
        let user = json!({"name": "app", "type": "t", "properties": {"a": "${resources.new.id}"}});
        let children = rendered("shop", json!([renamed, user])).unwrap();
        assert_eq!(children[0].name, "shop-old");
        assert_eq!(children[1].spec["references"][0]["from"]["name"], "shop-old");
        let clash = rendered("shop", json!([renamed, {"name": "old", "type": "t"}]));
        assert_eq!(clash.unwrap_err(), "the resources new and old would both be shop-old");
    }

    #[test]
    fn references_secrets_and_initial_values_take_parameters() {
        let from = |name| json!({"toPath": "a", "from": {"name": name, "fieldPath": "status.id"}});
        let login = |name| json!([{"toPath": "p", "secretKeyRef": {"name": name, "key": "k"}}]);
        let app = json!({
            "name": "app", "type": "t", "references": [from("db"), from("vpc-${params.id}")],
            "valuesFrom": login("${self.name}-login"), "initProvider": {"size": "${params.id}"},
        });
        let child = rendered("shop", json!([app, {"name": "db", "type": "t"}])).unwrap().remove(0);
        assert_eq!(child.spec["references"], json!([from("shop-db"), from("vpc-7")]));
        assert_eq!(
            json!(child.optional),
            json!({"valuesFrom": login("shop-login"), "initProvider": {"size": 7}})
        );
        let late = json!([{"name": "a", "type": "t", "initProvider": {"b": "${resources.a.id}"}}]);
        assert_eq!(
            rendered("shop", late).unwrap_err(),
            "resource a: initProvider may use only params and self"
        );
    }

    #[test]
    fn long_names_are_cut_and_hashed() {
        let name = format!("{}.{}", "a".repeat(53), "b".repeat(199));
        let child = rendered(&name, json!([{"name": "db", "type": "t"}])).unwrap().remove(0);
        assert_eq!(
            child.name,
            format!("{}-{}-db", &name[..241], short_hash(format!("{name}-db"), 8))
        );
        assert_eq!(
            child.labels[names::COMPOSITE],
            format!("{}-{}", "a".repeat(53), short_hash(&name, 8))
        );
    }

    #[test]
    fn faults_name_the_resource_and_the_path() {
        let fault = |templates| rendered("shop", templates).unwrap_err();
        let unknown =
            json!([{"name": "a", "type": "t", "properties": {"p": ["${resources.b.id}"]}}]);
        assert_eq!(fault(unknown), "resource a: at p[0]: there is no resource b");
        assert!(
            fault(json!([{"name": "a", "type": "t"}, {"name": "a", "type": "t"}]))
                .contains("twice")
        );
        assert!(
            fault(json!([{"name": "a", "type": "t", "externalName": "${resources.a.id}"}]))
                .contains("externalName")
        );
    }
}
