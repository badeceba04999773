//! What the API server does to a custom resource: it drops nulls, fills in defaults, and checks the
//! result against the CRD's schema.

mod check;
mod rules;

use std::sync::LazyLock;

use graph_compiler::Segment;
use serde_json::{Value, json};

pub use self::check::Checker;
use crate::{
    input::Document,
    report::{Finding, Severity},
};

/// A CRD's schema leaves out `metadata`.
static METADATA: LazyLock<Value> = LazyLock::new(|| {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let texts = json!({ "type": "object", "additionalProperties": { "type": "string" } });
    let any = json!({ "x-kubernetes-preserve-unknown-fields": true });
    json!({
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {
                "type": "string", "maxLength": 253, "pattern": format!(r"^{label}(\.{label})*$"),
                "description": "a name has a-z, 0-9, `-` and `.`, and starts and ends with a letter or digit",
            },
            "namespace": { "type": "string", "maxLength": 63, "pattern": format!("^({label})?$") },
            "uid": { "type": "string" }, "labels": texts, "annotations": texts,
            "generateName": any, "resourceVersion": any, "selfLink": any, "generation": any,
            "creationTimestamp": any, "deletionTimestamp": any, "deletionGracePeriodSeconds": any,
            "finalizers": any, "ownerReferences": any, "managedFields": any,
        },
    })
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Invalid,
    UnknownField,
    /// A pattern or rule that only the server can judge.
    Unchecked,
}

pub struct Fault {
    pub kind: FaultKind,
    pub path: Vec<Segment>,
    pub message: String,
    help: Option<String>,
}

impl Fault {
    pub fn is_error(&self) -> bool {
        self.kind != FaultKind::Unchecked
    }

    /// For a fault in the object that `document` holds.
    pub fn finding(&self, document: &Document) -> Finding {
        let (severity, location) = match self.kind {
            FaultKind::Invalid => (Severity::Error, document.value_at(&self.path)),
            FaultKind::UnknownField => (Severity::Error, document.key_at(&self.path)),
            FaultKind::Unchecked => (Severity::Warning, document.value_at(&self.path)),
        };
        Finding::new(severity, self.text()).at(location).help(self.help.clone())
    }

    /// For a fault in an instance that was made from the schema in `definition`.
    pub fn finding_in_definition(&self, definition: &Document) -> Finding {
        let schema = ["spec", "schema"].map(|key| Segment::Key(key.into()));
        let location = definition.value_at(&[&schema[..], &self.path].concat());
        Finding::error(self.text()).at(location).help(self.help.clone())
    }

    fn text(&self) -> String {
        match self.path.iter().cloned().collect::<graph_compiler::Path>() {
            path if path.segments().is_empty() => self.message.clone(),
            path => format!("{path}: {}", self.message),
        }
    }
}

/// The OpenAPI schema of one version of a CRD; null if it has none.
pub fn schema_of<'a>(crd: &'a Value, version: &str) -> &'a Value {
    let served = items(&crd["spec"]["versions"]).iter().find(|served| served["name"] == version);
    served.map_or(&Value::Null, |served| &served["schema"]["openAPIV3Schema"])
}

/// The object as the server would store it when it is created, and why it would refuse to.
pub fn admit(object: &Value, schema: &Value) -> (Value, Vec<Fault>) {
    let mut schema = schema.clone();
    schema["properties"]["metadata"] = METADATA.clone();
    for key in ["apiVersion", "kind"] {
        schema["properties"][key] = json!({ "type": "string" });
    }
    let mut stored = object.clone();
    if let Value::Object(fields) = &mut stored {
        fields.remove("status");
    }
    if stored["metadata"].is_null() {
        stored["metadata"] = json!({});
    }
    apply_defaults(&mut stored, &schema);
    let faults = Checker::default().check(&stored, &schema);
    (stored, faults)
}

pub fn apply_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, value| {
                !value.is_null() || field(schema, key).is_none_or(|field| field["nullable"] == true)
            });
            for (key, field) in properties(schema).filter(|(_, field)| !field["default"].is_null())
            {
                fields.entry(key).or_insert_with(|| field["default"].clone());
            }
            for (key, value) in fields {
                field(schema, key).inspect(|field| apply_defaults(value, field));
            }
        }
        Value::Array(items) => {
            for item in items {
                apply_defaults(item, &schema["items"]);
            }
        }
        Value::Null if schema["nullable"] != true => *value = schema["default"].clone(),
        _ => {}
    }
}

/// The defaults that break their own field's constraints. The server refuses a CRD that has one.
pub fn faulty_defaults(schema: &Value) -> Vec<Fault> {
    let (mut checker, mut faults) = (Checker::default(), Vec::new());
    let mut unvisited = vec![(Vec::new(), schema)];
    while let Some((path, schema)) = unvisited.pop() {
        let mut default = schema["default"].clone();
        if !default.is_null() {
            apply_defaults(&mut default, schema);
            let first = checker.check(&default, schema).into_iter().find(Fault::is_error);
            // A fault in an inner default is reported there.
            let own = first.filter(|fault| fault.path.is_empty() || schema["default"] != json!({}));
            faults.extend(own.map(|fault| Fault {
                message: format!("the default is not allowed: {}", fault.text()),
                path: path.clone(),
                ..fault
            }));
        }
        for (key, field) in properties(schema) {
            unvisited.push(([&path[..], &[Segment::Key(key.as_str().into())]].concat(), field));
        }
        let inner = ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key));
        unvisited.extend(inner.map(|inner| (path.clone(), inner)));
    }
    faults.sort_by(|a, b| a.path.cmp(&b.path));
    faults
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let additional = || schema.get("additionalProperties").filter(|values| values.is_object());
    schema["properties"].get(key).or_else(additional)
}
