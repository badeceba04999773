//! What a spec would do to a resource, by the provider's Check and Diff. It writes nothing.

use doresource_runner::protocol::{
    Operation, Preview, Reply, State, as_secret, has_secret, shorten,
};
use reconcile_core::object::Object;
use serde_json::Value;

use super::{
    annotations, desired::Desired, inputs, ledger::Ledger, record::Resource, takeover, validate,
};
use crate::{
    api::{Action, DoResourceSpec, DriftPolicy, PropertyChange, ResourcePlan, spec_of},
    provider::{Provider, cause_of},
    reason::{Cause, Reason, Result, StopExt, compact},
    shared::Shared,
    values::{
        Path,
        marks::{self, Echoes, MASK},
    },
};

const VALUE_BYTES: usize = 200;

/// `object` is the `DoResource` as it would be.
pub async fn plan(shared: &Shared, object: &Object) -> Result<ResourcePlan> {
    let spec: DoResourceSpec = spec_of(object)?;
    let ledger = Ledger::load(&shared.store, object).await?;
    let (action, message, changes) = match Box::pin(foresee(shared, object, &spec, &ledger)).await {
        Ok(outcome) => outcome,
        Err(stop) => {
            let action = match (stop.is(Reason::WaitingForDependency), ledger.current()) {
                (true, None) if annotations::external_name(object).is_none() => Action::Create,
                (true, _) => Action::Unknown,
                (false, _) => Action::Invalid,
            };
            (action, Cause::of(&stop).to_string(), Vec::new())
        }
    };
    let (name, message) = (object.name().to_owned(), compact(&message));
    Ok(ResourcePlan { name, token: spec.token, action, message, changes })
}

async fn foresee(
    shared: &Shared,
    object: &Object,
    spec: &DoResourceSpec,
    ledger: &Ledger,
) -> Result<(Action, String, Vec<PropertyChange>)> {
    let only = |action, message: &str| Ok((action, message.to_owned(), Vec::new()));
    let binding = shared.binder.bind_resource(object.namespace().unwrap_or_default(), spec).await?;
    let (wanted, current) = (annotations::wanted(object, spec), ledger.current());
    if let Some(name) = wanted.external_name
        && current.is_none_or(|it| !it.answers_to(name))
        && ledger.record().adoptable(Some(name)).is_some()
    {
        return only(Action::Unknown, &format!("it would first look for {name}, to adopt it"));
    }
    if ledger.record().intent.is_some() || takeover::inherited_id(object, ledger).is_some() {
        return only(Action::Unknown, "its state is not recorded yet");
    }
    // Until a read has vouched for them, other credentials are not told of the resource.
    if let Some(recorded) =
        ledger.binding().filter(|_| current.is_some() && ledger.is_rebound(&binding))
    {
        let change = binding.change_since(recorded);
        return only(Action::Unknown, &format!("{change}, which may need an approval"));
    }
    let desired = inputs::gather(shared, object, spec).await?;
    let corrects =
        |it: &Resource| spec.drift_policy == Some(DriftPolicy::Correct) && !it.drifted.is_empty();
    if current.is_some_and(|it| {
        !(desired.differs_from(it.applied.as_ref()) || it.state.incomplete || corrects(it))
    }) {
        return only(Action::None, "");
    }
    if !(if current.is_some() { wanted.policy.update } else { wanted.policy.create }) {
        return only(Action::None, "spec.managementPolicies does not allow the change");
    }
    let secrets: Vec<_> =
        desired.sensitive().into_iter().chain(binding.settings.secret_texts()).collect();
    let echoes = Echoes::of(secrets.iter().chain(current.iter().flat_map(|it| &it.sensitive)));
    let provider = Provider::new(shared, binding, &spec.token);
    let preview = ask(&provider, object, ledger, &desired, &echoes).await?;
    let (action, message) = match current {
        None => (Action::Create, String::new()),
        Some(_) if !preview.differs => (Action::None, String::new()),
        Some(_) if preview.replaces.is_empty() => (Action::Update, String::new()),
        Some(_) => {
            let order = if preview.delete_first {
                "the deletion comes first"
            } else {
                "the new one is created first"
            };
            let gate = if wanted.protect { ", and it needs an approval" } else { "" };
            (Action::Replace, format!("{order}{gate}"))
        }
    };
    let secret_paths =
        [&desired.secret_paths[..], current.map_or(&[], |it| &it.secret_paths)].concat();
    Ok((action, message, changes(&preview, current.map(|it| &it.state), &echoes, &secret_paths)))
}

async fn ask(
    provider: &Provider<'_>,
    object: &Object,
    ledger: &Ledger,
    desired: &Desired,
    echoes: &Echoes,
) -> Result<Preview> {
    let (schema, current) = (provider.resource_schema().await?, ledger.current());
    validate::require_valid(&schema, &desired.revealed())?;
    let state = current.map(|it| it.state.clone());
    let inputs = validate::with_constants(&schema, desired.inputs(state.as_ref())?);
    let seed = format!("{} {}", ledger.salt(), state.as_ref().map_or("", |it| &it.id));
    let (name, during) = (current.map_or(object.name(), |it| &it.name), Reason::ReadFailed);
    match provider.query(name, Operation::Preview { state, inputs, seed }, during).await? {
        Reply::Previewed(preview) => Ok(preview),
        other => Err(cause_of(other, during, echoes).into()),
    }
}

/// Each changed property with its values. One that is secret on either side is masked on both.
fn changes(
    preview: &Preview,
    state: Option<&State>,
    echoes: &Echoes,
    secret_paths: &[String],
) -> Vec<PropertyChange> {
    let old = state.map(|it| it.observed_inputs.as_ref().unwrap_or(&it.inputs));
    let [old, new] = [old, Some(&preview.inputs)].map(|inputs| {
        let mut inputs = Value::Object(inputs.map(|it| it.0.clone()).unwrap_or_default());
        for path in secret_paths.iter().filter_map(|path| path.parse::<Path>().ok()) {
            if let Some(plain) = path.get(&inputs).filter(|it| !has_secret(it)) {
                let _ = path.set(&mut inputs, doresource_runner::protocol::secret(plain));
            }
        }
        // Each on its own: a secret among the names would mask them all.
        let fields = inputs.as_object().into_iter().flatten();
        fields.map(|(name, value)| (name.clone(), echoes.mark(value))).collect::<Value>()
    });
    let given = preview.inputs.0.keys().filter(|name| state.is_none() && !name.starts_with("__"));
    let names =
        given.map(|name| Path::default().key(name).to_string()).chain(preview.changed.clone());
    let change = |name: String| {
        let path = name.parse::<Path>().ok();
        // The keys inside a secret are secret too.
        let path = path.map(|path| {
            path.up_to(|head| {
                [&old, &new].iter().any(|it| head.get(it).as_ref().and_then(as_secret).is_some())
            })
        });
        let [mut before, mut after] =
            [&old, &new].map(|it| path.as_ref()?.get(it).filter(|it| !it.is_null()));
        if let (Some(before), Some(after)) = (&mut before, &mut after) {
            marks::mark_like(&marks::masked(after), before);
            marks::mark_like(&marks::masked(before), after);
        }
        let shown = |value: Value| match as_secret(&value) {
            Some(_) => MASK.to_owned(),
            None => shorten(&marks::masked(&value).to_string(), VALUE_BYTES),
        };
        let replaces = preview.replaces.contains(&name);
        let path = shorten(&echoes.redact(&path.map_or(name, |it| it.to_string())), VALUE_BYTES);
        PropertyChange { path, before: before.map(shown), after: after.map(shown), replaces }
    };
    let mut changes: Vec<_> = names.map(change).collect();
    changes.dedup();
    changes
}

#[cfg(test)]
mod tests {
    use doresource_runner::protocol::secret;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn no_secret_shows_on_either_side_or_in_a_path() {
        let old = json!({"size": 1, "url": "db://hunter22", "pin": secret("1".into()), "vault": secret(json!({"a": 1})), "lost": "x"});
        let new = json!({"size": 2, "pin": "2", "vault": secret(json!({"b": 1})), "lost": "y", "blob": "z".repeat(9999)});
        let paths = ["blob", "lost", "pin", "size", "url", "vault.b"];
        let preview = json!({"inputs": new, "differs": true, "changed": paths, "replaces": ["size"], "deleteFirst": false});
        let (state, echoes) =
            (from_value(json!({"inputs": old})).unwrap(), Echoes::of(&["hunter22".to_owned()]));
        let changes =
            changes(&from_value(preview).unwrap(), Some(&state), &echoes, &["lost".into()]);
        assert!(changes[0].after.as_ref().unwrap().len() <= VALUE_BYTES);
        let masked = |path| json!({"path": path, "before": MASK, "after": MASK});
        assert_eq!(
            json!(changes[1..]),
            json!([
                masked("lost"), masked("pin"), {"path": "size", "before": "1", "after": "2", "replaces": true},
                {"path": "url", "before": MASK}, masked("vault"),
            ])
        );
    }
}
