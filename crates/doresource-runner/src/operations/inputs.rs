//! What a user's inputs may not hold. The controller checks first; this is the last line.

use serde_json::{Map, Value};

use crate::protocol::{
    Code, Failure, Operation, Request, SIGNATURE_KEY, as_secret, is_too_large, is_unknown,
};

/// Leaves room for outputs, which nest inputs further.
const MAX_DEPTH: usize = 80;

pub fn check(request: &Request) -> Result<(), Failure> {
    fields(&request.setup.config.0, "spec.config", 0)?;
    if matches!(request.operation, Operation::Schema) {
        return Ok(());
    }
    // `$` and `::` would change how a URN splits.
    let token = &request.token;
    if !token.contains(':') || token.contains("::") || token.contains('$') {
        return Err(Failure::new(Code::InvalidSpec, format!("{token:?} is not a type token")));
    }
    request.operation.inputs().map_or(Ok(()), |inputs| fields(&inputs.0, "", 0))
}

fn fields(values: &Map<String, Value>, path: &str, depth: usize) -> Result<(), Failure> {
    if values.contains_key(SIGNATURE_KEY) {
        let fault = "has the signature of an asset, an archive or another special value";
        return Err(invalid(path, fault));
    }
    let dot = if path.is_empty() { "" } else { "." };
    values
        .iter()
        .try_for_each(|(name, inner)| value(inner, &format!("{path}{dot}{name}"), depth + 1))
}

fn value(given: &Value, path: &str, depth: usize) -> Result<(), Failure> {
    match given {
        _ if depth > MAX_DEPTH => Err(invalid(path, &format!("nests more than {MAX_DEPTH} deep"))),
        Value::Object(wrapper) if let Some(inner) = as_secret(given) => {
            if wrapper.len() != 2 || !wrapper.contains_key("value") {
                return Err(invalid(path, "has a forged secret signature"));
            }
            // The keys inside a secret are secret too, so they stay out of the path.
            value(inner, path, depth + 1).map_err(|_| {
                invalid(
                    path,
                    "is a secret that holds a signature, a marker or too large a number or depth",
                )
            })
        }
        Value::Object(values) => fields(values, path, depth),
        Value::Array(items) => (items.iter().enumerate())
            .try_for_each(|(index, item)| value(item, &format!("{path}[{index}]"), depth + 1)),
        Value::String(text) if is_unknown(text) => {
            Err(invalid(path, "is Pulumi's marker for an unknown value"))
        }
        Value::Number(number) if is_too_large(number) => {
            Err(invalid(path, "is an integer beyond 2^53, which a provider would round"))
        }
        _ => Ok(()),
    }
}

pub fn invalid(path: &str, fault: &str) -> Failure {
    let subject =
        if path.is_empty() { "the map of properties".into() } else { format!("property {path}") };
    Failure::new(Code::InvalidSpec, format!("{subject} {fault}"))
}
