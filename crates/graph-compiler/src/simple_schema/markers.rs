//! What each marker does to a field's schema.

use regex_syntax::ast::{self, ErrorKind};
use serde_json::{Map, Value, json};

pub(super) const NAMES: [&str; 16] = [
    "default",
    "description",
    "enum",
    "immutable",
    "listMapKey",
    "listType",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "pattern",
    "required",
    "uniqueItems",
    "validation",
];

const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
const RULES: &str = "x-kubernetes-validations";

/// A field's OpenAPI schema, and what its parent must know of it.
#[derive(Clone, Debug, Default)]
pub(super) struct FieldSchema {
    pub keywords: Map<String, Value>,
    pub required: bool,
}

impl FieldSchema {
    pub(super) fn of_type(name: &str) -> Self {
        Self::default().with("type", name)
    }

    pub(super) fn with(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.set(keyword, value);
        self
    }

    /// Applies a marker from [`NAMES`]. An error continues a sentence that starts with the marker's name.
    pub(super) fn apply(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "minLength" | "maxLength" | "pattern" if self.type_name() != "string" => {
                return Err("applies only to strings".to_owned());
            }
            "minItems" | "maxItems" | "uniqueItems" | "listType" | "listMapKey"
                if self.type_name() != "array" =>
            {
                return Err("applies only to lists".to_owned());
            }
            "pattern" | "validation" | "listMapKey" if value.trim_matches('\n').is_empty() => {
                return Err("cannot be empty".to_owned());
            }
            "required" => self.required |= boolean(value)?,
            "default" => self.set(name, self.default_value(value)?),
            "description" if value.is_empty() => drop(self.keywords.remove(name)),
            "description" => self.set(name, value),
            "minimum" | "maximum" => self.set(name, number(value)?),
            "minLength" | "maxLength" | "minItems" | "maxItems" => self.set(name, integer(value)?),
            "enum" => self.set(name, self.enum_values(value)?),
            "pattern" => self.set(name, pattern(value)?),
            "uniqueItems" if boolean(value)? => self.set_list_type("set")?,
            "listType" => self.set_list_type(value)?,
            "listMapKey" => self.push(LIST_MAP_KEYS, json!(value)),
            "validation" => {
                self.push(RULES, json!({ "rule": value, "message": "validation failed" }));
            }
            "immutable" if boolean(value)? => {
                self.push(
                    RULES,
                    json!({ "rule": "self == oldSelf", "message": "field is immutable" }),
                );
            }
            _ => {}
        }
        Ok(())
    }

    /// Markers come in any order, so this is checked after the last.
    pub(super) fn has_keys_without_map_type(&self) -> bool {
        self.keywords.contains_key(LIST_MAP_KEYS)
            && self.keywords.get(LIST_TYPE).is_none_or(|kind| kind != "map")
    }

    fn type_name(&self) -> &str {
        self.keywords.get("type").and_then(Value::as_str).unwrap_or_default()
    }

    fn set(&mut self, keyword: &str, value: impl Into<Value>) {
        self.keywords.insert(keyword.to_owned(), value.into());
    }

    fn push(&mut self, keyword: &str, value: Value) {
        if let Value::Array(values) = self.keywords.entry(keyword).or_insert_with(|| json!([])) {
            values.push(value);
        }
    }

    fn set_list_type(&mut self, kind: &str) -> Result<(), String> {
        if !["atomic", "set", "map"].contains(&kind) {
            return Err(format!("must be atomic, set or map, not {kind:?}"));
        }
        match self.keywords.insert(LIST_TYPE.to_owned(), json!(kind)) {
            Some(earlier) if earlier != kind => {
                Err(format!("contradicts the list type {earlier} set before it"))
            }
            _ => Ok(()),
        }
    }

    fn default_value(&self, text: &str) -> Result<Value, String> {
        match self.type_name() {
            // kro reads the text as the inside of a JSON string, so `\n` is a newline. What it cannot read is literal.
            "string" => {
                Ok(serde_json::from_str(&format!("\"{text}\"")).unwrap_or_else(|_| json!(text)))
            }
            "integer" => integer(text),
            "number" => number(text),
            "boolean" => boolean(text).map(Value::from),
            expected => match serde_json::from_str(text)
                .map_err(|error| format!("is not valid JSON: {error}"))?
            {
                value @ Value::Array(_) if expected == "array" => Ok(value),
                value @ Value::Object(_) if expected == "object" => Ok(value),
                Value::Null => Ok(Value::Null),
                _ => Err(format!("must be a JSON {expected}")),
            },
        }
    }

    fn enum_values(&self, text: &str) -> Result<Value, String> {
        let parse = |entry| match (self.type_name(), entry) {
            ("string" | "integer", "") => Err("has an empty value".to_owned()),
            ("string", _) => Ok(json!(entry)),
            ("integer", _) => integer(entry),
            _ => Err("applies only to strings and integers".to_owned()),
        };
        text.split(',').map(str::trim).map(parse).collect()
    }
}

fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err(format!("must be true or false, not {text:?}")),
    }
}

fn integer(text: &str) -> Result<Value, String> {
    text.parse::<i64>().map(Value::from).map_err(|_| format!("must be an integer, not {text:?}"))
}

fn number(text: &str) -> Result<Value, String> {
    let finite = text.parse::<f64>().ok().filter(|number| number.is_finite());
    let number = finite.ok_or_else(|| format!("must be a number, not {text:?}"))?;
    // The API server returns a whole number without a fraction.
    Ok(integer(&number.to_string()).unwrap_or_else(|_| json!(number)))
}

/// Go's dialect takes some patterns that Rust's refuses, so only faults in both count. The API server sees the rest.
fn pattern(text: &str) -> Result<&str, String> {
    let Err(error) = ast::parse::Parser::new().parse(text) else { return Ok(text) };
    let rest = text.get(error.span().start.offset..).unwrap_or_default();
    let is_fault_in_go = match error.kind() {
        ErrorKind::GroupUnclosed
        | ErrorKind::GroupUnopened
        | ErrorKind::UnsupportedLookAround
        | ErrorKind::EscapeUnexpectedEof
        | ErrorKind::ClassRangeInvalid
        | ErrorKind::RepetitionCountInvalid => true,
        ErrorKind::ClassUnclosed => !rest.contains(']'),
        ErrorKind::RepetitionMissing => !rest.starts_with('{'),
        _ => false,
    };
    if is_fault_in_go {
        Err(format!("is not a valid regular expression: {}", error.kind()))
    } else {
        Ok(text)
    }
}
