//! `--feature-gates`, in the syntax of Kubernetes components.

use std::collections::BTreeMap;

use crate::Error;

#[derive(Debug, Clone, Default)]
pub(crate) struct FeatureGates(BTreeMap<&'static str, bool>);

impl FeatureGates {
    pub fn declare(&mut self, name: &'static str, default: bool) {
        self.0.insert(name, default);
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }

    pub fn describe(&self) -> String {
        if self.0.is_empty() {
            return "none".into();
        }
        self.0.iter().map(|(name, on)| format!("{name}={on}")).collect::<Vec<_>>().join(", ")
    }

    /// Applies `Name=bool` settings. `AllAlpha` stands for the gates that are off by default, `AllBeta` for the rest.
    pub fn with(&self, settings: &[String]) -> Result<Self, Error> {
        let mut chosen = BTreeMap::new();
        for setting in settings.iter().filter(|setting| !setting.trim().is_empty()) {
            let refuse = |why: &str| Error::Flag {
                flag: "feature-gates",
                problem: format!("{setting:?}: {why}"),
            };
            let (name, value) = setting
                .split_once('=')
                .ok_or_else(|| refuse("expected Name=true or Name=false"))?;
            let name = name.trim();
            if !self.0.contains_key(name) && !matches!(name, "AllAlpha" | "AllBeta") {
                return Err(refuse(&format!("no such gate (known gates: {})", self.describe())));
            }
            chosen.insert(name, super::boolean(value).map_err(|error| refuse(&error.0))?);
        }
        let resolve = |(&name, &default): (&&'static str, &bool)| {
            let group = if default { "AllBeta" } else { "AllAlpha" };
            (name, chosen.get(name).or(chosen.get(group)).copied().unwrap_or(default))
        };
        Ok(Self(self.0.iter().map(resolve).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, String> {
        let gates = FeatureGates([("A", false), ("B", false), ("C", true)].into());
        let settings: Vec<_> = text.split(',').map(String::from).collect();
        gates.with(&settings).map(|gates| gates.describe()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_named_gate_beats_its_group_and_its_default() {
        assert_eq!(parse("").unwrap(), "A=false, B=false, C=true");
        assert_eq!(parse(" A = true ,C=false,").unwrap(), "A=true, B=false, C=false");
        assert_eq!(parse("A=false,AllAlpha=true").unwrap(), "A=false, B=true, C=true");
    }

    #[test]
    fn mistakes_are_named() {
        assert!(parse("D=true").unwrap_err().contains("known gates: A=false"));
        assert!(parse("A").unwrap_err().contains("expected Name=true"));
        assert!(parse("A=yes").unwrap_err().contains("expected true or false"));
    }
}
