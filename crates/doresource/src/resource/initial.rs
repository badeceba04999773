//! `spec.initProvider`: inputs that a create sets, and that are then left to whoever changes them.

use doresource_runner::protocol::{Properties, State, as_secret};
use serde_json::{Map, Value};

use crate::{
    api::Json,
    reason::{Cause, Reason},
    values::{self, Path, marks},
};

/// The values that no other input overrides, each with its path.
#[derive(Default)]
pub struct Initial(Vec<(Path, Value)>);

impl Initial {
    /// Maps are merged with `inputs` key by key. Anywhere else, `inputs` win.
    pub fn of(field: Option<&Json>, inputs: &Value) -> Result<Self, Cause> {
        let invalid = |problem| Reason::InvalidProperties.because(problem);
        let given = values::object_of(field)
            .ok_or_else(|| invalid("spec.initProvider is not an object".to_owned()))?;
        marks::check_plain(&given.clone().into(), &Path::default())
            .map_err(|problem| invalid(format!("spec.initProvider: {problem}")))?;
        let mut initial = Self::default();
        initial.collect(given, inputs, &Path::default());
        Ok(initial)
    }

    fn collect(&mut self, given: Map<String, Value>, inputs: &Value, at: &Path) {
        for (key, value) in given {
            let (rival, path) = (&inputs[&key], at.key(&key));
            let can_merge = rival.is_null() || (rival.is_object() && as_secret(rival).is_none());
            match value {
                Value::Object(inner) if can_merge && !inner.is_empty() => {
                    self.collect(inner, rival, &path);
                }
                value if rival.is_null() => self.0.push((path, value)),
                _ => {}
            }
        }
    }

    pub fn paths(&self) -> Vec<String> {
        self.0.iter().map(|(path, _)| path.to_string()).collect()
    }

    /// `inputs` with the initial values, or with those that `existing` was last seen to have.
    pub fn fill(&self, inputs: &Value, existing: Option<&State>) -> Properties {
        let seen: Vec<Value> = (existing.into_iter())
            .flat_map(|state| state.observed_inputs.iter().chain([&state.inputs]))
            .map(|inputs| inputs.0.clone().into())
            .collect();
        let mut filled = inputs.clone();
        for (path, initial) in &self.0 {
            let kept = seen.iter().find_map(|inputs| path.get(inputs));
            if let Some(value) = kept.or_else(|| existing.is_none().then(|| initial.clone())) {
                // Only maps and gaps lie on the way.
                let _ = path.set(&mut filled, value);
            }
        }
        Properties(if let Value::Object(fields) = filled { fields } else { Map::new() })
    }
}

/// Whether a property that a provider's Diff names is one of `paths`, or inside one.
pub fn covers(paths: &[String], property: &str) -> bool {
    let mut rests = paths.iter().filter_map(|path| property.strip_prefix(path));
    rests.any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

#[cfg(test)]
mod tests {
    use doresource_runner::protocol::secret;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_create_gets_the_initial_values_and_an_update_the_live_ones() {
        let inputs = json!({"pool": {"max": 9}, "zones": ["b"], "login": secret(json!({}))});
        let given = json!({
            "pool": {"max": 1, "size": 1}, "zones": ["a"], "login": {"user": "u"}, "pin": 7, "new": 1,
        });
        let initial = Initial::of(Some(&Json(given)), &inputs).unwrap();
        assert_eq!(initial.paths(), ["new", "pin", "pool.size"]);
        let created = json!(initial.fill(&inputs, None));
        assert_eq!(created["pool"], json!({"max": 9, "size": 1}));

        // The pin cannot be read back, and `new` was not there at the create.
        let state = json!({"inputs": {"pin": 6, "pool": {"size": 1}}, "observedInputs": {"pool": {"size": 4, "max": 2}}});
        let mut expected = inputs.clone();
        (expected["pin"], expected["pool"]["size"]) = (6.into(), 4.into());
        assert_eq!(json!(initial.fill(&inputs, Some(&from_value(state).unwrap()))), expected);
    }

    #[test]
    fn a_path_covers_its_parts_and_not_its_neighbours() {
        let covered = ["a.b", "a.b[0]", "a.b.c", "a.bc", "a"].map(|it| covers(&["a.b".into()], it));
        assert_eq!(covered, [true, true, true, false, false]);
    }
}
