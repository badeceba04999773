//! The CLI's environment, with the present values of the Secrets and ConfigMaps behind it.
//!
//! A pod reads those only when it starts. Sending them with each run is how a rotated credential
//! arrives without a new pod. The rules are the kubelet's: `envFrom`, then `env`, the last one winning.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use stack_agent::protocol::Setup;

use crate::{
    api::{KeySelector, WorkspaceSpec},
    error::Halt,
    host::container_env,
    lookup::{Holder, Lookup},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Variable {
    text: String,
    secret: bool,
}

/// Fills in the setup's variables. If `in_pod`, those that depend on what only the pod knows are left
/// for it to supply.
pub async fn resolve(
    lookup: &mut Lookup<'_>,
    spec: &WorkspaceSpec,
    in_pod: bool,
    setup: &mut Setup,
) -> Result<(), Halt<String>> {
    let container = container_env(spec);
    let list = |name: &str| container[name].as_array().into_iter().flatten();
    let mut known = BTreeMap::new();
    for source in list("envFrom") {
        for (field, holder) in [("configMapRef", Holder::ConfigMap), ("secretRef", Holder::Secret)]
        {
            let Some(name) = source[field]["name"].as_str() else { continue };
            let prefix = source["prefix"].as_str().unwrap_or_default();
            for (key, text) in
                lookup.entries(holder, name, source[field]["optional"] == true).await?
            {
                known.insert(
                    format!("{prefix}{key}"),
                    Variable { text, secret: holder == Holder::Secret },
                );
            }
        }
    }
    for variable in list("env") {
        let name = variable["name"].as_str().unwrap_or_default().to_owned();
        if let Some((holder, selector)) = key_reference(&variable["valueFrom"]) {
            let text = lookup.value(holder, &selector).await?;
            known.extend(
                text.map(|text| (name, Variable { text, secret: holder == Holder::Secret })),
            );
            continue;
        }
        let (value, whole) = expand(variable["value"].as_str().unwrap_or_default(), &known);
        if variable["valueFrom"].is_null() && (whole || !in_pod) {
            known.insert(name, value);
        } else {
            known.remove(&name);
        }
    }
    for (name, Variable { text, secret }) in known {
        if secret {
            setup.secret_env.insert(name, text.into());
        } else {
            setup.env.insert(name, text);
        }
    }
    Ok(())
}

fn key_reference(source: &Value) -> Option<(Holder, KeySelector)> {
    let of = |field, holder| Some((holder, KeySelector::deserialize(source.get(field)?).ok()?));
    of("secretKeyRef", Holder::Secret).or_else(|| of("configMapKeyRef", Holder::ConfigMap))
}

/// Replaces `$(NAME)` and `$$` as the kubelet does, and says whether every name was known.
fn expand(template: &str, known: &BTreeMap<String, Variable>) -> (Variable, bool) {
    let (mut result, mut whole, mut rest) = (Variable::default(), true, template);
    while let Some((before, after)) = rest.split_once('$') {
        result.text.push_str(before);
        let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        if let Some((value, after)) =
            reference.and_then(|(name, after)| Some((known.get(name)?, after)))
        {
            result.text.push_str(&value.text);
            result.secret |= value.secret;
            rest = after;
        } else {
            whole &= reference.is_none();
            result.text.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    result.text.push_str(rest);
    (result, whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_as_in_a_pod_and_carry_secrecy_along() {
        let known = [("PW".to_owned(), Variable { text: "s3".into(), secret: true })].into();
        let of = |template| {
            let (Variable { text, secret }, whole) = expand(template, &known);
            (text, secret, whole)
        };
        assert_eq!(of("db:$(PW)@host"), ("db:s3@host".into(), true, true));
        assert_eq!(of("$$(PW) $5 $( $"), ("$(PW) $5 $( $".into(), false, true));
        assert_eq!(of("$(POD_IP):80"), ("$(POD_IP):80".into(), false, false));
    }
}
