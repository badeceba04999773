//! The definitions of the four kinds, generated from their types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use reconcile_core::object::Kind;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    ProgramBody, ProgramStatus, StackSpec, StackStatus, UpdateSpec, UpdateStatus, WorkspaceSpec,
    WorkspaceStatus, kinds, schema,
};

/// The `CustomResourceDefinition`s of Stack, Program, Workspace and Update.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let all = [stack(), program(), workspace(), update()];
    all.into_iter().filter_map(|crd| serde_json::from_value(crd).ok()).collect()
}

fn stack() -> Value {
    let columns = [
        wide(column("Stack", "string", ".spec.stack")),
        column("Last Update", "string", ".status.lastUpdate.state"),
        column("Age", "date", ".status.lastUpdate.lastResyncTime"),
        wide(column("Last Commit", "string", ".status.lastUpdate.lastAttemptedCommit")),
        condition("Ready", "status"),
        condition("Reconciling", "reason"),
        condition("Stalled", "reason"),
        column("Permalink", "string", ".status.lastUpdate.permalink"),
    ];
    let root = root::<StackSpec>("spec", &with_conditions::<StackStatus>());
    let mut checked = root.clone();
    checked["x-kubernetes-validations"] = json!([{
        "rule": "size(self.metadata.name) <= 42",
        "message": "a Stack's name may have at most 42 characters",
    }]);
    // Both versions have one schema, so that a write through the old one drops no field.
    let old = json!({
        "name": "v1alpha1", "served": true, "storage": false, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": root},
    });
    definition(&kinds::stack(), &checked, &columns, Some(old))
}

fn program() -> Value {
    let columns = [
        column("Age", "date", ".metadata.creationTimestamp"),
        column("URL", "string", ".status.artifact.url"),
    ];
    let root = root::<ProgramBody>("program", &schema_of::<ProgramStatus>());
    definition(&kinds::program(), &root, &columns, None)
}

fn workspace() -> Value {
    let columns = [
        column("Image", "string", ".spec.image"),
        condition("Ready", "status"),
        column("Address", "string", ".status.address"),
    ];
    let root = root::<WorkspaceSpec>("spec", &with_conditions::<WorkspaceStatus>());
    definition(&kinds::workspace(), &root, &columns, None)
}

fn update() -> Value {
    let columns = [
        column("Workspace", "string", ".spec.workspaceName"),
        wide(column("Type", "string", ".spec.type")),
        wide(column("Start Time", "date", ".status.startTime")),
        wide(column("End Time", "date", ".status.endTime")),
        condition("Progressing", "status"),
        condition("Failed", "status"),
        condition("Complete", "status"),
        column("URL", "string", ".status.permalink"),
    ];
    let root = root::<UpdateSpec>("spec", &with_conditions::<UpdateStatus>());
    definition(&kinds::update(), &root, &columns, None)
}

fn definition(kind: &Kind, root: &Value, columns: &[Value], old: Option<Value>) -> Value {
    let current = json!({
        "name": kind.version(), "served": true, "storage": true, "subresources": {"status": {}},
        "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": root},
    });
    let versions: Vec<_> = [current].into_iter().chain(old).collect();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(), kind.group())},
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "listKind": format!("{}List", kind.name()),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "categories": ["pulumi"],
            },
            "versions": versions,
        },
    })
}

fn root<Body: JsonSchema>(body_field: &str, status: &Value) -> Value {
    let body = schema_of::<Body>();
    json!({
        "type": "object",
        "description": body["description"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "status": status,
            body_field: body,
        },
    })
}

fn with_conditions<Status: JsonSchema>() -> Value {
    let mut status = schema_of::<Status>();
    status["properties"]["conditions"] = schema::conditions().to_value();
    status
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(tidy)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// Removes what Rust's types imply and the API does not mean: nulls, zero values as defaults, and
/// unsigned formats.
fn tidy(schema: &mut Schema) {
    schema.remove("nullable");
    schema.remove("title");
    let default = schema.get("default").and_then(Value::as_str);
    if !matches!(default, Some("default" | "restricted")) {
        schema.remove("default");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if schema.get("format").and_then(Value::as_str).is_some_and(|f| f.starts_with("uint")) {
        schema.insert("format".to_owned(), "int32".into());
        schema.insert("maximum".to_owned(), i32::MAX.into());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn condition(kind: &str, field: &str) -> Value {
    column(kind, "string", &format!(".status.conditions[?(@.type==\"{kind}\")].{field}"))
}

fn wide(mut column: Value) -> Value {
    column["priority"] = 10.into();
    column
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            if !field["description"].is_string() {
                found.push(path.clone());
            }
            for inner in [field, &field["items"], &field["additionalProperties"]] {
                undescribed(inner, &path, found);
            }
        }
    }

    #[test]
    fn there_are_four_kinds_and_every_field_is_described() {
        assert_eq!(crds().len(), 4);
        for crd in crds() {
            let mut found = Vec::new();
            undescribed(&json!(crd.spec.versions[0].schema)["openAPIV3Schema"], "", &mut found);
            assert_eq!(found, [".apiVersion", ".kind", ".metadata"]);
        }
    }
}
