//! The inputs that are wanted: properties, then references, then Secrets.

use doresource_runner::protocol::{Properties, State, as_secret, has_secret, secret};
use reconcile_core::fingerprint::Fingerprint;
use serde_json::{Map, Value, json};

use super::{initial::Initial, record::Applied};
use crate::{
    api::{DoResourceSpec, Reference},
    reason::{Cause, Reason},
    values::{self, Path, go_json, marks, short_hash},
};

/// Stands for a `valuesFrom` value in `status.appliedHash`.
const PLACEHOLDER: &str = "doplane:secret-input";

/// A value from outside the spec. `Err` is a secret that cannot be had just now, which stops a
/// create or an update and nothing else.
pub type Found = Result<Value, Cause>;

#[derive(Default)]
pub struct Desired {
    /// With secrets marked, and stand-ins for those that cannot be had.
    real: Value,
    /// As doplane would have sent them: masks and placeholders instead of secrets.
    public: Value,
    initial: Initial,
    unavailable: Option<Cause>,
    /// Where the secret inputs go, whether or not they can be had.
    pub secret_paths: Vec<String>,
    pub digest: Applied,
}

impl Desired {
    /// `referenced` and `secrets` hold one entry for each of the spec's references and `valuesFrom`.
    pub fn assemble(
        spec: &DoResourceSpec,
        referenced: Vec<Found>,
        secrets: Vec<Found>,
    ) -> Result<Self, Cause> {
        let literal = literal(spec)?;
        let mut desired = Self { real: literal.clone(), public: literal, ..Self::default() };
        let mut fingerprint = Fingerprint::default().with("valuesFrom", &json!(spec.values_from));
        let referenced =
            spec.references.iter().zip(referenced).enumerate().map(|(at, (it, found))| {
                let public = expand(it, &found.as_ref().map_or(marks::MASK.into(), marks::masked));
                let real = found.map(|value| expand(it, &value));
                (format!("references[{at}]"), Reason::InvalidReferences, &it.to_path, public, real)
            });
        let secrets = spec.values_from.iter().zip(secrets).enumerate().map(|(at, (it, found))| {
            let (public, real) = (PLACEHOLDER.into(), found.map(secret));
            (format!("valuesFrom[{at}]"), Reason::InvalidValuesFrom, &it.to_path, public, real)
        });
        for (name, reason, to_path, public, real) in referenced.chain(secrets) {
            let invalid = |error| reason.because(format!("{name}: {error}"));
            let path: Path = to_path.parse().map_err(invalid)?;
            if real.as_ref().ok().is_none_or(|real| as_secret(real).is_some()) {
                desired.secret_paths.push(to_path.clone());
            }
            let real = match real {
                Ok(real) if has_secret(&real) => {
                    fingerprint = fingerprint.with(&name, &real);
                    real
                }
                Ok(real) => real,
                Err(cause) => {
                    desired.unavailable.get_or_insert(cause);
                    desired.digest.unknown.push(name.clone());
                    public.clone()
                }
            };
            path.set(&mut desired.real, real).map_err(invalid)?;
            path.set(&mut desired.public, public).map_err(invalid)?;
        }
        for tree in [&desired.public, &desired.revealed()] {
            marks::check_plain(tree, &Path::default())
                .map_err(|e| Reason::InvalidProperties.because(e))?;
        }
        desired.initial = Initial::of(spec.init_provider.as_ref(), &desired.real)?;
        let create_only = desired.create_only();
        if !create_only.is_empty() {
            fingerprint = fingerprint.with("initProvider", &json!(create_only));
        }
        desired.digest.fingerprint = fingerprint.with("properties", &desired.public).to_string();
        Ok(desired)
    }

    /// Makes a change to what the provider adds to every resource a change of inputs.
    pub fn with_defaults(mut self, defaults: Map<String, Value>) -> Self {
        if let Ok(fingerprint) = self.digest.fingerprint.parse::<Fingerprint>()
            && !defaults.is_empty()
        {
            self.digest.fingerprint =
                fingerprint.with("config", &Value::Object(defaults)).to_string();
        }
        self
    }

    /// The inputs for a create, or for an update of `existing`.
    pub fn inputs(&self, existing: Option<&State>) -> Result<Properties, Cause> {
        self.unavailable.clone().map_or_else(|| Ok(self.initial.fill(&self.real, existing)), Err)
    }

    /// The best guess at the inputs of a resource that someone else made.
    pub fn known_inputs(&self) -> Properties {
        self.initial.fill(&self.real, None)
    }

    pub fn create_only(&self) -> Vec<String> {
        self.initial.paths()
    }

    pub fn revealed(&self) -> Value {
        marks::revealed(&self.known_inputs().0.into())
    }

    pub fn sensitive(&self) -> Vec<String> {
        marks::secret_texts(&self.real)
    }

    /// Whether these differ from what was applied. A secret that either side lacks does not count.
    pub fn differs_from(&self, applied: Option<&Applied>) -> bool {
        let parse = |digest: &Applied| digest.fingerprint.parse::<Fingerprint>().ok();
        let Some((applied, (now, then))) =
            applied.and_then(|a| Some((a, parse(&self.digest).zip(parse(a))?)))
        else {
            return true;
        };
        let unknown =
            |name: &str| self.digest.unknown.iter().chain(&applied.unknown).any(|n| n == name);
        now.changed_since(&then).into_iter().any(|name| !unknown(name))
    }

    /// The value of `status.appliedHash`.
    pub fn applied_hash(&self, secret_versions: Option<&str>) -> String {
        applied_hash(&self.public, secret_versions)
    }

    /// Whether doplane, which passed echoed secrets along unmasked, has applied these inputs.
    pub fn was_applied_as(
        &self,
        hash: &str,
        spec: &DoResourceSpec,
        secret_versions: Option<&str>,
    ) -> bool {
        let mut unmasked = marks::revealed(&self.real);
        for path in spec.values_from.iter().filter_map(|source| source.to_path.parse::<Path>().ok())
        {
            let _ = path.set(&mut unmasked, PLACEHOLDER.into());
        }
        hash == self.applied_hash(secret_versions)
            || hash == applied_hash(&unmasked, secret_versions)
    }
}

/// doplane's digest. `secret_versions` is present if there is any `valuesFrom`.
pub fn applied_hash(properties: &Value, secret_versions: Option<&str>) -> String {
    let hash = short_hash(go_json::to_string(properties), 16);
    secret_versions
        .map_or_else(|| hash.clone(), |versions| short_hash(format!("{hash}{versions}"), 16))
}

/// `spec.properties`, checked.
pub fn literal(spec: &DoResourceSpec) -> Result<Value, Cause> {
    let invalid = |problem: String| Reason::InvalidProperties.because(problem);
    let fields = values::object_of(spec.properties.as_ref());
    let literal = fields.ok_or_else(|| invalid("spec.properties is not an object".into()))?.into();
    marks::check_plain(&literal, &Path::default()).map_err(invalid)?;
    Ok(literal)
}

/// Puts a value into the reference's template. Text made from a secret is secret.
fn expand(reference: &Reference, value: &Value) -> Value {
    if reference.template.is_empty() {
        return value.clone();
    }
    let text = values::text(&marks::revealed(value));
    let pieces =
        reference.template.split("$${value}").map(|piece| piece.replace("${value}", &text));
    let expanded = pieces.collect::<Vec<_>>().join("${value}").into();
    if has_secret(value) { secret(expanded) } else { expanded }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn desired(referenced: Value, password: Found) -> Desired {
        let spec = json!({
            "type": "t",
            "properties": {"a": "<"},
            "references": [{"toPath": "b", "from": {"name": "n", "fieldPath": "status.id"}, "template": "$${value}=${value}"}],
            "valuesFrom": [{"toPath": "c.d", "secretKeyRef": {"name": "s", "key": "k"}}],
        });
        let spec = serde_json::from_value(spec).unwrap();
        Desired::assemble(&spec, vec![Ok(referenced)], vec![password]).unwrap()
    }

    #[test]
    fn the_hash_is_doplanes_and_does_not_depend_on_secret_values() {
        let text = r#"{"a":"\u003c","b":"${value}=[secret]","c":{"d":"doplane:secret-input"}}"#;
        let expected = short_hash(format!("{}s=7;", short_hash(text, 16)), 16);
        for value in ["one", "two"] {
            assert_eq!(
                desired(secret(value.into()), Ok(value.into())).applied_hash(Some("s=7;")),
                expected
            );
        }
        assert_eq!(applied_hash(&json!({}), None), "44136fa355b3678a");
    }

    #[test]
    fn secrets_reach_the_inputs_marked() {
        let inputs = desired(secret("x".into()), Ok("".into())).inputs(None).unwrap();
        let expected =
            json!({"a": "<", "b": secret("${value}=x".into()), "c": {"d": secret("".into())}});
        assert_eq!(Value::Object(inputs.0), expected);
    }

    #[test]
    fn a_rotation_is_a_change_and_a_missing_secret_is_not() {
        let applied = desired(json!(1), Ok("one".into()));
        let differs = |other: &Desired| other.differs_from(Some(&applied.digest));
        let missing = || Err(Reason::SecretInputMissing.because("gone"));
        assert!(!differs(&desired(json!(1), Ok("one".into()))));
        assert!(differs(&desired(json!(1), Ok("two".into()))));
        assert!(!differs(&desired(json!(1), missing())));
        let changed = desired(json!(2), missing());
        assert_eq!(changed.secret_paths, ["c.d"]);
        assert!(differs(&changed) && changed.inputs(None).is_err());
    }
}
