//! `x-kubernetes-validations`.

use std::sync::Arc;

use graph_cel::{Budget, Declarations, Expression, Schema, Type, Variable, Variables};
use serde_json::Value;

use super::{FaultKind, items};

/// The schema's own rules that a new value breaks, or that cannot be judged here.
pub fn broken(value: &Value, schema: &Value) -> Vec<(FaultKind, String)> {
    let rules = items(&schema["x-kubernetes-validations"]);
    if rules.is_empty() {
        return Vec::new();
    }
    let shape = Schema::from_openapi(schema);
    let (mut declarations, mut variables) = (Declarations::new(), Variables::new());
    declarations.insert("self", Type::from_schema(&shape));
    variables.insert("self", Variable::json(Arc::new(value.clone()), Some(shape)));
    let judge = |rule: &Value| {
        let (source, message) = (rule["rule"].as_str()?, rule["message"].as_str()?);
        let checked = Expression::parse(source).and_then(|expression| {
            // A rule about a change does not apply to a new object.
            if expression.free_variables().iter().any(|variable| variable.name == "oldSelf") {
                return Ok(None);
            }
            expression.check(&declarations).map(|_| Some(expression))
        });
        match checked {
            Ok(expression) => match expression?.evaluate_bool(&variables, &Budget::default()) {
                Ok(true) => None,
                Ok(false) => Some((FaultKind::Invalid, format!("{message}: {source}"))),
                Err(error) => Some((FaultKind::Invalid, format!("{source}: {}", error.message))),
            },
            // The server's CEL has functions that kro's lacks.
            Err(error) => Some((
                FaultKind::Unchecked,
                format!("only the API server can check the rule {source}: {}", error.message),
            )),
        }
    };
    rules.iter().filter_map(judge).collect()
}
