//! The `${...}` expressions in a template's strings.

use serde_json::Value;

use crate::values::{self, Path};

/// What expressions can see.
pub struct Scope<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub params: &'a Value,
}

/// A string with its expressions worked out.
#[derive(Debug, PartialEq)]
pub enum Evaluated<'a> {
    Value(Value),
    /// It depends on a sibling, so it becomes a reference.
    Reference {
        sibling: &'a str,
        field_path: String,
        template: String,
    },
}

enum Piece<'a> {
    Text(&'a str),
    Expression(&'a str),
}

fn pieces(mut rest: &str) -> Result<Vec<Piece<'_>>, String> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            rest = after;
        } else {
            let (expression, after) = after
                .split_once('}')
                .ok_or("an expression has no closing }; write $${ for a literal ${")?;
            pieces.extend([Piece::Text(before), Piece::Expression(expression.trim())]);
            rest = after;
        }
    }
    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| !matches!(piece, Piece::Text("")));
    Ok(pieces)
}

/// The top-level parameters that a string uses.
pub fn parameters(text: &str) -> Vec<String> {
    let parameter = |piece| match piece {
        Piece::Expression(e) => {
            Some(e.strip_prefix("params.")?.parse::<Path>().ok()?.first_key()?.to_owned())
        }
        Piece::Text(_) => None,
    };
    pieces(text).unwrap_or_default().into_iter().filter_map(parameter).collect()
}

pub fn evaluate<'a>(text: &'a str, scope: &Scope<'_>) -> Result<Evaluated<'a>, String> {
    let pieces = pieces(text)?;
    // The text around the uses of the one sibling expression.
    let (mut between, mut last, mut source) = (Vec::new(), String::new(), None);
    for piece in &pieces {
        match *piece {
            Piece::Text(text) => last.push_str(text),
            Piece::Expression("self.name") => last.push_str(scope.name),
            Piece::Expression("self.namespace") => last.push_str(scope.namespace),
            Piece::Expression(expression) if expression.starts_with("resources.") => {
                if source.replace(expression).is_some_and(|other| other != expression) {
                    return Err("a string may use only one resources expression".into());
                }
                between.push(std::mem::take(&mut last));
            }
            Piece::Expression(expression) => match parameter(expression, scope.params)? {
                value if pieces.len() == 1 => return Ok(Evaluated::Value(value)),
                value => last.push_str(&values::text(&value)),
            },
        }
    }
    let Some(source) = source else { return Ok(Evaluated::Value(last.into())) };
    between.push(last);
    let template = between
        .iter()
        .map(|text| text.replace("${value}", "$${value}"))
        .collect::<Vec<_>>()
        .join("${value}");
    let (sibling, field_path) = sibling_field(source)?;
    let template = if template == "${value}" { String::new() } else { template };
    Ok(Evaluated::Reference { sibling, field_path, template })
}

/// A string that may use `params` and `self` only.
pub fn constant(text: &str, scope: &Scope<'_>) -> Result<Value, String> {
    match evaluate(text, scope)? {
        Evaluated::Value(value) => Ok(value),
        Evaluated::Reference { .. } => Err("it may use only params and self".into()),
    }
}

/// The pieces of a string that may use any number of siblings, each worked out alone.
pub fn evaluate_each<'a>(text: &'a str, scope: &Scope<'_>) -> Result<Vec<Evaluated<'a>>, String> {
    let evaluate = |piece| match piece {
        Piece::Text(text) => Ok(Evaluated::Value(text.into())),
        Piece::Expression("self.name") => Ok(Evaluated::Value(scope.name.into())),
        Piece::Expression("self.namespace") => Ok(Evaluated::Value(scope.namespace.into())),
        Piece::Expression(source) if source.starts_with("resources.") => {
            let (sibling, field_path) = sibling_field(source)?;
            Ok(Evaluated::Reference { sibling, field_path, template: String::new() })
        }
        Piece::Expression(other) => parameter(other, scope.params).map(Evaluated::Value),
    };
    pieces(text)?.into_iter().map(evaluate).collect()
}

fn sibling_field(source: &str) -> Result<(&str, String), String> {
    match source["resources.".len()..].split_once('.') {
        Some((sibling, field))
            if ["id", "outputs"].contains(&field) || field.starts_with("outputs.") =>
        {
            Ok((sibling, format!("status.{field}")))
        }
        _ => Err(format!("${{{source}}} must end in .id, .outputs or .outputs.<path>")),
    }
}

fn parameter(expression: &str, params: &Value) -> Result<Value, String> {
    let path = match expression.strip_prefix("params.") {
        Some(path) => path.parse().map_err(|error| format!("${{{expression}}}: {error}"))?,
        None if expression == "params" => Path::default(),
        None => {
            return Err(format!(
                "${{{expression}}} is none of params, self.name, self.namespace and resources"
            ));
        }
    };
    path.get(params).ok_or_else(|| format!("${{{expression}}}: there is no such parameter"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn eval(text: &str) -> Result<Evaluated<'_>, String> {
        let params = json!({"n": 2, "list": ["<"], "sly": "${value} ${self.name}"});
        evaluate(text, &Scope { name: "shop", namespace: "prod", params: &params })
    }

    #[test]
    fn a_whole_string_keeps_its_type_and_parameters_stay_text() {
        for (text, expected) in [
            ("${ params.n }", json!(2)),
            ("${self.namespace}-${params.n}-${params.list}", json!("prod-2-[\"\\u003c\"]")),
            ("$${params.n} $$${x}", json!("${params.n} $${x}")),
            ("${params.sly}!", json!("${value} ${self.name}!")),
            ("", json!("")),
        ] {
            assert_eq!(eval(text), Ok(Evaluated::Value(expected)), "{text}");
        }
    }

    #[test]
    fn a_sibling_expression_becomes_a_reference() {
        let reference = |field: &str, template: &str| {
            Ok(Evaluated::Reference {
                sibling: "db",
                field_path: field.into(),
                template: template.into(),
            })
        };
        assert_eq!(eval("${resources.db.id}"), reference("status.id", ""));
        assert_eq!(
            eval("${resources.db.outputs.a} ${params.sly} ${resources.db.outputs.a}"),
            reference("status.outputs.a", "${value} $${value} ${self.name} ${value}")
        );
    }

    #[test]
    fn bad_expressions_are_refused() {
        let two = "${resources.a.id}${resources.b.id}";
        for text in [
            "${params.none}",
            "${other}",
            "a ${params.n",
            "${resources.db}",
            "${resources.db.spec}",
            two,
        ] {
            assert!(eval(text).is_err(), "{text}");
        }
    }
}
