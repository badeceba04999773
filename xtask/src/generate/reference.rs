//! Renders CRDs as a Markdown reference: one table for each version of each kind.

use serde_json::Value;

/// Fields below this depth are left to `kubectl explain`. Only embedded Kubernetes types reach it.
const MAX_DEPTH: usize = 6;

pub fn page(controller: &str, crds: &[Value]) -> String {
    let mut lines = vec![
        format!("# {controller} API"),
        String::new(),
        "Written by `cargo xtask generate` from the Rust types. `[]` stands for each item of a list, \
         and `*` for each key of a map."
            .into(),
    ];
    for spec in crds.iter().map(|crd| &crd["spec"]) {
        lines.push(format!("\n## {}", text(&spec["names"]["kind"])));
        for version in items(&spec["versions"]) {
            describe_version(spec, version, &mut lines);
        }
    }
    lines.join("\n") + "\n"
}

fn describe_version(spec: &Value, version: &Value, lines: &mut Vec<String>) {
    let names =
        std::iter::once(&spec["names"]["plural"]).chain(items(&spec["names"]["shortNames"]));
    lines.push(format!(
        "\n`{}/{}`, {}. In kubectl: {}.",
        text(&spec["group"]),
        text(&version["name"]),
        if spec["scope"] == "Cluster" { "cluster-scoped" } else { "namespaced" },
        code_list(names),
    ));
    let schema = &version["schema"]["openAPIV3Schema"];
    if let Some(description) = schema["description"].as_str() {
        lines.push(format!("\n{}", cell(description)));
    }
    lines.push("\n| Field | Type | Description |\n|---|---|---|".into());
    describe_fields("", schema, 0, lines);
}

fn describe_fields(path: &str, schema: &Value, depth: usize, lines: &mut Vec<String>) {
    if schema["items"].is_object() {
        return describe_fields(&format!("{path}[]"), &schema["items"], depth, lines);
    }
    if schema["additionalProperties"].is_object() {
        return describe_fields(
            &format!("{path}.*"),
            &schema["additionalProperties"],
            depth,
            lines,
        );
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if depth == MAX_DEPTH || depth == 0 && ["apiVersion", "kind", "metadata"].contains(&&**name)
        {
            continue;
        }
        let path = if depth == 0 { name.clone() } else { format!("{path}.{name}") };
        let is_required = items(&schema["required"]).any(|required| required == name);
        let required = if is_required { ", required" } else { "" };
        lines.push(format!(
            "| `{path}` | {}{required} | {} |",
            type_of(field),
            cell(&notes(field))
        ));
        describe_fields(&path, field, depth + 1, lines);
    }
}

fn type_of(schema: &Value) -> String {
    match text(&schema["type"]) {
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        "array" => format!("list of {}", type_of(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        "" => "any".into(),
        other => other.into(),
    }
}

fn notes(schema: &Value) -> String {
    let mut notes = vec![text(&schema["description"]).to_owned()];
    if schema["enum"].is_array() {
        notes.push(format!(
            "One of {}.",
            code_list(items(&schema["enum"]).filter(|v| !v.is_null()))
        ));
    }
    for (key, label) in [
        ("default", "Default"),
        ("minimum", "Minimum"),
        ("maximum", "Maximum"),
        ("maxLength", "Longest"),
        ("maxItems", "Most items"),
        ("pattern", "Pattern"),
    ] {
        if !schema[key].is_null() {
            notes.push(format!("{label}: {}.", code_list([&schema[key]])));
        }
    }
    for rule in items(&schema["x-kubernetes-validations"]) {
        notes.push(match rule["message"].as_str() {
            Some(message) => format!("Rule: {}.", message.trim_end_matches('.')),
            None => format!("Rule: {}.", code_list([&rule["rule"]])),
        });
    }
    notes.join(" ")
}

fn code_list<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let code = |value: &Value| match value {
        Value::String(text) if !text.is_empty() => format!("`{text}`"),
        other => format!("`{}`", other.to_string().trim_end_matches(".0")),
    };
    values.into_iter().map(code).collect::<Vec<_>>().join(", ")
}

/// Text on one line, which can neither end its cell nor open an HTML tag.
fn cell(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    let escape = |(index, part): (usize, &str)| {
        if index % 2 == 0 { part.replace('<', "&lt;") } else { part.to_owned() }
    };
    line.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_fields_become_rows_and_descriptions_stay_in_their_cells() {
        let port = json!({"type": "integer", "minimum": 1.0, "description": "a | <b>\nor `<c>`."});
        let item = json!({"type": "object", "required": ["port"], "properties": {"port": port}});
        let spec = json!({"type": "object", "properties": {
            "mode": {"type": "string", "enum": ["On", null], "default": "On"},
            "routes": {"type": "object", "additionalProperties": {"type": "array", "items": item}},
        }});
        let mut rows = Vec::new();
        describe_fields("", &json!({"properties": {"metadata": {}, "spec": spec}}), 0, &mut rows);
        assert_eq!(
            rows,
            [
                "| `spec` | object |  |",
                "| `spec.mode` | string | One of `On`. Default: `On`. |",
                "| `spec.routes` | map of list of object |  |",
                "| `spec.routes.*[].port` | integer, required | a \\| &lt;b> or `<c>`. Minimum: `1`. |",
            ]
        );
    }
}
