//! The CLI's environment, with the present values of the Secrets and ConfigMaps behind it.
//!
//! A pod reads those only when it starts. Sending them with each run is how a rotated credential
//! arrives without a new pod. The rules are the kubelet's: `envFrom`, then `env`, the last one winning.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::EnvFromSource;
use reconcile_core::driver::{Context, Stop};
use serde::Deserialize;
use stack_agent::protocol::Setup;

use crate::{
    api::{ConfigSource, WorkspaceSpec},
    host::container_env,
    lookup::{self, Holder},
    stop::stall,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    env: Vec<EnvVar>,
    env_from: Vec<EnvFromSource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EnvVar {
    name: String,
    value: Option<String>,
    value_from: Option<ConfigSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Variable {
    text: String,
    secret: bool,
}

/// Fills in the setup's variables. If `in_pod`, those that depend on what only the pod knows are left
/// for it to supply.
pub async fn resolve(
    pass: &Context,
    spec: &WorkspaceSpec,
    in_pod: bool,
    setup: &mut Setup,
) -> Result<(), Stop<()>> {
    // The decoder's own message may quote a secret.
    let container = Container::deserialize(container_env(spec)).map_err(|_| {
        stall("env or envFrom has a field of the wrong type; a value must be a string")
    })?;
    let variable = |holder, text| Variable { text, secret: holder == Holder::Secret };
    let mut known = BTreeMap::new();
    for EnvFromSource { config_map_ref, prefix, secret_ref } in container.env_from {
        let config_map = config_map_ref.map(|it| (Holder::ConfigMap, it.name, it.optional));
        let secret = secret_ref.map(|it| (Holder::Secret, it.name, it.optional));
        let prefix = prefix.unwrap_or_default();
        for (holder, name, optional) in config_map.into_iter().chain(secret) {
            for (key, text) in lookup::entries(pass, holder, &name, optional == Some(true)).await? {
                known.insert(format!("{prefix}{key}"), variable(holder, text));
            }
        }
    }
    for EnvVar { name, value, value_from } in container.env {
        let from = value_from.clone().unwrap_or_default();
        let secret = from.secret_key_ref.map(|at| (Holder::Secret, at));
        if let Some((holder, at)) =
            secret.or(from.config_map_key_ref.map(|at| (Holder::ConfigMap, at)))
        {
            let text = lookup::value(pass, holder, &at).await?;
            known.extend(text.map(|text| (name, variable(holder, text))));
            continue;
        }
        let (value, whole) = expand(&value.unwrap_or_default(), &known);
        if value_from.is_none() && (whole || !in_pod) {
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
