//! A type's inputs, with their descriptions, from a whole schema.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::config::type_token;
use crate::protocol::{Code, Explanation, Failure, Input, PropertySchema, shorten};

const MAX_INPUTS: usize = 500;
/// Types can be recursive.
const MAX_DEPTH: usize = 4;
const TEXT_BYTES: usize = 160;

/// Only what is asked for is parsed.
#[derive(Deserialize)]
struct Document<'a> {
    #[serde(default, borrow)]
    resources: BTreeMap<String, &'a RawValue>,
    #[serde(default, borrow)]
    types: BTreeMap<String, &'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Shape {
    input_properties: BTreeMap<String, Field>,
    required_inputs: Vec<String>,
    properties: BTreeMap<String, Field>,
    required: Vec<String>,
    /// Of an enum.
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct Field {
    #[serde(default)]
    description: String,
    #[serde(flatten)]
    schema: PropertySchema,
}

/// `None` if the schema has no such type.
pub async fn explain(document: Bytes, token: String) -> Result<Option<Explanation>, Failure> {
    let explained = crate::unblock(move || Ok(inputs_of(&document, &token)?)).await;
    explained.map_err(|it| {
        Failure::new(Code::SchemaFetchFailed, format!("the schema is unusable: {it}"))
    })
}

fn inputs_of(text: &[u8], token: &str) -> serde_json::Result<Option<Explanation>> {
    let document: Document<'_> =
        serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text))?;
    let Some(resource) = document.resources.get(token) else { return Ok(None) };
    let resource: Shape = serde_json::from_str(resource.get())?;
    let mut explanation = Explanation::default();
    let mut open =
        VecDeque::from([(String::new(), 1, resource.input_properties, resource.required_inputs)]);
    while let Some((prefix, depth, fields, required)) = open.pop_front() {
        for (name, Field { description, schema }) in fields {
            if explanation.inputs.len() == MAX_INPUTS {
                explanation.omitted += 1;
                continue;
            }
            let (mut kind, mut way, mut inner) = (String::new(), String::new(), &schema);
            while let Some(next) = inner.items.as_ref().or(inner.additional_properties.as_ref()) {
                let (of, step) =
                    if inner.items.is_some() { ("[]", "[]") } else { ("map[string]", ".*") };
                kind.push_str(of);
                way.push_str(step);
                inner = next;
            }
            let named = inner.reference.as_deref().and_then(type_token);
            let named = named.and_then(|token| document.types.get(&token));
            let named: Option<Shape> =
                named.map(|it| serde_json::from_str(it.get())).transpose()?;
            let last = named.as_ref().map_or(&inner.kind, |named| &named.kind);
            kind.push_str(if last.is_empty() { "any" } else { last });
            let path = shorten(&format!("{prefix}{name}"), TEXT_BYTES);
            if let Some(named) = named.filter(|_| depth < MAX_DEPTH) {
                open.push_back((
                    format!("{path}{way}."),
                    depth + 1,
                    named.properties,
                    named.required,
                ));
            }
            explanation.inputs.push(Input {
                path,
                kind: shorten(&kind, TEXT_BYTES),
                required: required.contains(&name),
                secret: schema.secret,
                description: opening(&description),
            });
        }
    }
    explanation.inputs.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Some(explanation))
}

/// The start of a description, as plain text.
fn opening(description: &str) -> String {
    let paragraph = description.trim().split("\n\n").next().unwrap_or_default();
    // The bridge gives the name of each property in all languages. Manifests use YAML's.
    let mut pieces = paragraph.split("<span pulumi-lang-");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (span, rest) = piece.split_once("</span>").unwrap_or(("", piece));
        text.extend(span.split_once("yaml=\"").and_then(|(_, name)| name.split('"').next()));
        text.push_str(rest);
    }
    let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > TEXT_BYTES {
        text.truncate(text.floor_char_boundary(TEXT_BYTES - '…'.len_utf8()));
        text.push('…');
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn explained(fields: &Value) -> Explanation {
        let rules = json!({"type": "array", "items": {"$ref": "#/types/Rule"}, "description": "The\nrules.\n\nMore."});
        let document = json!({
            "resources": {"r": {"inputProperties": {"rules": rules}, "requiredInputs": ["rules"]}},
            "types": {"Rule": {"type": "object", "properties": fields}},
        });
        assert_eq!(inputs_of(document.to_string().as_bytes(), "other").unwrap(), None);
        inputs_of(document.to_string().as_bytes(), "r").unwrap().unwrap()
    }

    #[test]
    fn nested_fields_are_listed_under_their_paths() {
        let inputs = explained(&json!({"pin": {"type": "string", "secret": true}})).inputs;
        let [rules, pin] = &inputs[..] else { panic!("{inputs:?}") };
        assert_eq!(
            (&*rules.kind, &*rules.description, rules.required),
            ("[]object", "The rules.", true)
        );
        assert_eq!((&*pin.path, &*pin.kind, pin.secret), ("rules[].pin", "string", true));
    }

    #[test]
    fn a_description_keeps_its_start_and_the_names_that_manifests_use() {
        let name = r#"<span pulumi-lang-go="`A`" pulumi-lang-yaml="`minUpper`">`min_upper`</span>"#;
        assert_eq!(opening(&format!("At least {name} + 1.")), "At least `minUpper` + 1.");
        assert_eq!(opening(&"é".repeat(999)), "é".repeat(78) + "…");
    }

    #[test]
    fn a_wide_and_recursive_type_is_cut_short() {
        let fields =
            (0..30).map(|at| (format!("f{at}"), json!({"$ref": "#/types/Rule"}))).collect();
        let explanation = explained(&fields);
        assert!(explanation.inputs.len() == MAX_INPUTS && explanation.omitted > 0);
    }
}
