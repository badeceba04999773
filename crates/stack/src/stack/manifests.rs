//! The Workspace and the Updates that a Stack makes.

use std::collections::BTreeMap;

use reconcile_core::{fingerprint::Fingerprint, object::Object};
use serde_json::{Value, json};

use super::{decide::Order, due::Cause};
use crate::{
    api::{
        CurrentUpdate, KeySelector, Location, Purpose, Recovery, Ref, StackSpec, StackStatus,
        UpdateType, names,
    },
    merge::{self, without_empty},
};

/// What a [`Ref`] stands for.
pub enum Target<'a> {
    Literal(&'a str),
    Secret(KeySelector),
}

/// # Errors
/// If it is malformed, of a refused type, or reaches out of `namespace`.
pub fn target<'a>(
    field: &str,
    reference: &'a Ref,
    namespace: Option<&str>,
) -> Result<Target<'a>, String> {
    match (reference.kind.as_str(), &reference.literal, &reference.secret) {
        ("Literal", Some(literal), _) => Ok(Target::Literal(&literal.value)),
        ("Secret", _, Some(secret))
            if secret.namespace.is_empty() || Some(&*secret.namespace) == namespace =>
        {
            Ok(Target::Secret(KeySelector::new(&secret.name, &secret.key)))
        }
        ("Secret", _, Some(_)) => Err(format!("{field} names a Secret in another namespace")),
        (kind @ ("Literal" | "Secret"), ..) => {
            Err(format!("{field} is of type {kind}, but lacks `{}`", kind.to_lowercase()))
        }
        (kind, ..) => {
            Err(format!("{field} is of type {kind:?}; only Literal and Secret are supported"))
        }
    }
}

/// The name of the next Update. It depends only on what has finished, so a pass that starts from
/// the same status, after a crash or from a stale cache, finds that Update instead of making another.
pub fn next_update(stack: &Object, status: &StackStatus) -> String {
    let last = status.last_update.as_ref().map(|last| &last.name);
    Fingerprint::default()
        .with("run", &json!([stack.uid(), status.run_count, last]))
        .name(stack.name())
}

/// The Workspace for `source`, which holds one of the spec's source fields, or none.
///
/// # Errors
/// If the Stack's spec is invalid.
pub fn workspace(stack: &Object, spec: &StackSpec, source: &Value) -> Result<Value, String> {
    if spec.stack.is_empty() {
        return Err("stack is empty".to_owned());
    }
    let source_free = source.get("projectInfo").is_some();
    let from = |field: &str, names: &[String]| {
        names.iter().map(|name| json!({field: {"name": name}})).collect::<Vec<_>>()
    };
    let mut own = without_empty(json!({
        "serviceAccountName": spec.service_account_name,
        "env": env(spec, stack.namespace())?,
        "envFrom": ([from("configMapRef", &spec.envs), from("secretRef", &spec.env_secrets)].concat()),
    }));
    merge::strategic(&mut own, source);
    let mut workspace = templated(
        stack,
        stack.name(),
        &own,
        spec.workspace_template.as_ref(),
        "workspaceTemplate",
    )?;
    if source_free {
        let none = json!({"git": null, "flux": null, "local": null, "projectInfo": null});
        merge::strategic(&mut workspace, &json!({"spec": none}));
        merge::strategic(&mut workspace, &json!({"spec": source}));
    }
    let entry = without_empty(json!({
        "name": spec.stack,
        "create": !spec.use_local_stack_only,
        "secretsProvider": spec.secrets_provider,
        "environment": spec.environment,
        "config": match config(spec, stack.namespace()) {
            Err(_) if source_free => Vec::new(),
            config => config?,
        },
    }));
    merge::strategic(&mut workspace, &json!({"spec": {"stacks": [entry]}}));
    Ok(workspace)
}

/// The [`workspace`] in which to destroy the stack at `place`. It creates no stack, and unless the
/// program runs, it goes on without config that is missing.
pub fn destroyer(
    stack: &Object,
    spec: &StackSpec,
    source: &Value,
    place: &Location,
) -> Result<Value, String> {
    let mut workspace = workspace(stack, spec, source)?;
    let stacks = workspace["spec"]["stacks"].take();
    let ours = stacks.as_array().into_iter().flatten().find(|entry| entry["name"] == spec.stack);
    let mut entry = ours.cloned().unwrap_or_default();
    entry["create"] = false.into();
    if source.get("projectInfo").is_some() {
        entry["environment"] = json!(place.environment);
    }
    let items = entry["config"].as_array_mut().into_iter().flatten().filter(|_| !spec.run_program);
    for item in items {
        for selector in ["/valueFrom/secretKeyRef", "/valueFrom/configMapKeyRef"] {
            if let Some(Value::Object(selector)) = item.pointer_mut(selector) {
                selector.insert("optional".to_owned(), true.into());
            }
        }
    }
    let own = json!({"backend": place.backend, "stacks": [without_empty(entry)]});
    merge::strategic(&mut workspace["spec"], &without_empty(own));
    Ok(workspace)
}

/// # Errors
/// If `updateTemplate` is malformed.
pub fn update(
    stack: &Object,
    spec: &StackSpec,
    status: &StackStatus,
    workspace: &Object,
    (order, run): (&Order, &CurrentUpdate),
) -> Result<Value, String> {
    let destroys = order.kind == UpdateType::Destroy;
    let last = status.last_update.as_ref();
    let recovery = Recovery {
        dead_runs: status.dead_runs.clone(),
        clear_pending_creates: spec.clear_pending_creates && order.kind == UpdateType::Up,
        deployed: destroys && last.is_some_and(|last| !last.last_successful_commit.is_empty()),
    };
    let own = without_empty(json!({
        "ttlAfterCompleted": "24h0m0s",
        "message": order.cause.to_string(),
        "target": (!destroys).then_some(&spec.targets),
        "targetDependents": (!destroys).then_some(spec.target_dependents),
        "refresh": (!destroys).then_some(order.refresh),
        "runProgram": (destroys || order.purpose == Purpose::DriftCheck).then_some(spec.run_program),
        "timeoutSeconds": spec.run_timeout_seconds,
        "recovery": Some(recovery).filter(|recovery| *recovery != Recovery::default()),
    }));
    let mut update =
        templated(stack, &run.name, &own, spec.update_template.as_ref(), "updateTemplate")?;
    // The Stack goes once its destroy succeeds, so a partial one would leave the rest to no one.
    if destroys {
        merge::strategic(&mut update, &json!({"spec": {"target": null, "targetDependents": null}}));
    }
    // Without a refresh, a repair would see no drift, and be planned again without end.
    if order.cause == Cause::Drift {
        merge::strategic(&mut update, &json!({"spec": {"refresh": true}}));
    }
    let mut finalizers = update["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    finalizers.push(names::FINALIZER.into());
    let mut co_owner = stack.controller_reference();
    co_owner["controller"].take();
    let deployed = status.deployed.as_ref().filter(|_| destroys);
    // No template may change what runs, or where: the Stack records the result as this run's.
    let fixed = json!({
        "apiVersion": "auto.pulumi.com/v1alpha1",
        "kind": "Update",
        "metadata": {
            "namespace": stack.namespace(),
            "annotations": {names::RUN_ANNOTATION: json!(run).to_string()},
            "finalizers": finalizers,
            "ownerReferences": [workspace.controller_reference(), co_owner],
        },
        "spec": {
            "workspaceName": workspace.name(),
            "stackName": deployed.map_or(&spec.stack, |deployed| &deployed.location.stack),
            "type": order.kind,
            "previewOnly": (order.purpose == Purpose::DriftCheck).then_some(true),
            "outputsOnly": (order.purpose == Purpose::RestoreOutputs).then_some(true),
            "savePlan": (order.purpose == Purpose::Plan).then_some(true),
            "plan": order.plan,
        },
    });
    merge::strategic(&mut update, &fixed);
    Ok(update)
}

/// An object of this name and spec, under the `metadata` and `spec` of the user's template.
fn templated(
    stack: &Object,
    name: &str,
    spec: &Value,
    template: Option<&Value>,
    field: &str,
) -> Result<Value, String> {
    let mut object = json!({"metadata": {}, "spec": spec});
    if let Some(template) = template {
        if let Some(part) = ["metadata", "spec"]
            .iter()
            .find(|part| !template[part].is_null() && !template[part].is_object())
        {
            return Err(format!("{field}.{part} must be an object"));
        }
        let metadata = ["labels", "annotations", "finalizers", "ownerReferences"];
        let metadata: BTreeMap<_, _> =
            metadata.map(|name| (name, &template["metadata"][name])).into();
        merge::strategic(
            &mut object,
            &without_empty(json!({"metadata": metadata, "spec": template["spec"]})),
        );
    }
    let labels = json!({names::STACK_COMPONENT_LABEL: "stack", names::STACK_LABEL: stack.name()});
    merge::strategic(&mut object, &json!({"metadata": {"name": name, "labels": labels}}));
    Ok(object)
}

fn env(spec: &StackSpec, namespace: Option<&str>) -> Result<Vec<Value>, String> {
    let mut variables = Vec::new();
    if !spec.backend.is_empty() {
        variables.push(("PULUMI_BACKEND_URL", Target::Literal(&spec.backend)));
    }
    if !spec.access_token_secret.is_empty() {
        variables.push((
            "PULUMI_ACCESS_TOKEN",
            Target::Secret(KeySelector::new(&spec.access_token_secret, "accessToken")),
        ));
    }
    for (name, reference) in &spec.env_refs {
        variables.retain(|(earlier, _)| earlier != name);
        variables.push((name, target(&format!("envRefs.{name}"), reference, namespace)?));
    }
    let variable = |(name, target)| match target {
        Target::Literal(value) => json!({"name": name, "value": value}),
        Target::Secret(selector) => json!({"name": name, "valueFrom": {"secretKeyRef": selector}}),
    };
    Ok(variables.into_iter().map(variable).collect())
}

/// `config`, `configRef`, `secrets` and `secretsRef`, each sorted. Of equal keys, the last one counts,
/// but a secret merges with a plain object: see [`secret_item`].
fn config(spec: &StackSpec, namespace: Option<&str>) -> Result<Vec<Value>, String> {
    if !spec.config.is_null() && !spec.config.is_object() {
        return Err("config must be a map".to_owned());
    }
    let plain = spec.config.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let mut items: Vec<_> =
        plain.map(|(key, value)| (key, json!({"key": key, "value": value}))).collect();
    let mut add = |key, item| {
        items.retain(|(earlier, _)| *earlier != key);
        items.push((key, item));
    };
    for (key, at) in &spec.config_ref {
        let from = json!({"configMapKeyRef": KeySelector::new(&at.name, &at.key), "json": at.json});
        add(key, json!({"key": key, "valueFrom": from}));
    }
    for (key, value) in &spec.secrets {
        add(key, secret_item(spec, key, Target::Literal(value)));
    }
    for (key, reference) in &spec.secrets_ref {
        let found = target(&format!("secretsRef.{key}"), reference, namespace)?;
        add(key, secret_item(spec, key, found));
    }
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

/// A key that continues that of a structured plain value is a path into it. At the very same key, a
/// secret that is a JSON object is laid over it.
fn secret_item(spec: &StackSpec, key: &str, secret: Target<'_>) -> Value {
    let name = key.find(':').map_or(0, |colon| colon + 1);
    let root = key[name..].find(['.', '[']).map(|end| &key[..name + end]);
    let path = root.is_some_and(|root| match spec.config_ref.get(root) {
        Some(at) => at.json,
        None => spec.config[root].is_object() || spec.config[root].is_array(),
    });
    let under =
        Some(&spec.config[key]).filter(|it| it.is_object() && !spec.config_ref.contains_key(key));
    let (value, from) = match secret {
        Target::Literal(text) => (Some(merge::secret_over(under, text.to_owned()).into()), None),
        Target::Secret(selector) => (under.cloned(), Some(json!({"secretKeyRef": selector}))),
    };
    let mut item = without_empty(
        json!({"key": key, "secret": true, "path": path.then_some(true), "valueFrom": from}),
    );
    if let Some(value) = value {
        item["value"] = value;
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(mut spec: Value, source: &Value) -> Result<Value, String> {
        spec["stack"] = "dev".into();
        let stack = Object::new(json!({"metadata": {"namespace": "shop", "name": "db"}}));
        workspace(&stack, &serde_json::from_value(spec).unwrap(), source)
    }

    fn secret(namespace: &str) -> Value {
        json!({"type": "Secret", "secret": {"name": "s", "key": "k", "namespace": namespace}})
    }

    #[test]
    fn config_comes_in_order_and_a_later_kind_wins() {
        let spec = json!({
            "config": {"b": {"deep": null}, "a": 1, "z": "plain"},
            "configRef": {"c": {"name": "m", "key": "k"}},
            "secretsRef": {"z": secret("shop")},
        });
        let config = build(spec, &json!({})).unwrap()["spec"]["stacks"][0]["config"].clone();
        let keys: Vec<_> =
            config.as_array().unwrap().iter().map(|item| item["key"].clone()).collect();
        assert_eq!(keys, ["a", "b", "c", "z"]);
        assert_eq!(config[1]["value"], json!({"deep": null}));
        assert_eq!(
            config[3],
            json!({"key": "z", "secret": true, "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}})
        );
    }

    #[test]
    fn references_out_of_the_namespace_or_the_cluster_are_refused() {
        let fault =
            |reference| build(json!({"envRefs": {"X": reference}}), &json!({})).unwrap_err();
        assert_eq!(fault(secret("kube-system")), "envRefs.X names a Secret in another namespace");
        assert!(
            fault(json!({"type": "FS", "filesystem": {"path": "/etc"}}))
                .contains("only Literal and Secret")
        );
        assert_eq!(
            fault(json!({"type": "Literal"})),
            "envRefs.X is of type Literal, but lacks `literal`"
        );
    }

    #[test]
    fn a_source_free_destroy_goes_by_the_record_and_needs_no_config() {
        let template = json!({"metadata": {"name": "other"}, "spec": {
            "local": {"dir": "/app"}, "image": "i", "stacks": [{"name": "more", "create": true}],
        }});
        let spec =
            json!({"stack": "dev", "secretsRef": {"k": secret("")}, "workspaceTemplate": template});
        let project = json!({"name": "p", "runtime": "yaml"});
        let stack = Object::new(json!({"metadata": {"namespace": "shop", "name": "db"}}));
        let (backend, environment) = (Some("s3://b".into()), vec!["aws/dev".into()]);
        let place = Location { backend, environment, ..Location::default() };
        let (spec, source) =
            (serde_json::from_value(spec).unwrap(), json!({"projectInfo": project}));
        let workspace = destroyer(&stack, &spec, &source, &place).unwrap();
        assert_eq!(workspace["metadata"]["name"], "db");
        let from = json!({"secretKeyRef": {"name": "s", "key": "k", "optional": true}});
        let config = json!([{"key": "k", "secret": true, "valueFrom": from}]);
        let dev =
            json!({"name": "dev", "create": false, "environment": ["aws/dev"], "config": config});
        assert_eq!(
            workspace["spec"],
            json!({"image": "i", "projectInfo": project, "backend": "s3://b", "stacks": [dev]})
        );
    }

    #[test]
    fn a_drift_check_runs_the_program_if_the_stack_asks() {
        let (object, run) = (Object::new(json!({"metadata": {}})), CurrentUpdate::default());
        let spec = serde_json::from_value(json!({"runProgram": true})).unwrap();
        let check = Order {
            cause: Cause::DriftCheck,
            changed: Vec::new(),
            purpose: Purpose::DriftCheck,
            kind: UpdateType::Refresh,
            refresh: false,
            plan: None,
        };
        let made = update(&object, &spec, &StackStatus::default(), &object, (&check, &run));
        assert_eq!(made.unwrap()["spec"]["runProgram"], true);
    }

    #[test]
    fn a_template_narrows_an_up_but_no_destroy() {
        let (object, run) = (Object::new(json!({"metadata": {}})), CurrentUpdate::default());
        let template =
            json!({"spec": {"target": ["urn"], "targetDependents": true, "parallel": 2}});
        let spec = serde_json::from_value(json!({"updateTemplate": template})).unwrap();
        let made = |kind| {
            let order = Order {
                cause: Cause::Initial,
                changed: Vec::new(),
                purpose: Purpose::Sync,
                kind,
                refresh: false,
                plan: None,
            };
            let made = update(&object, &spec, &StackStatus::default(), &object, (&order, &run));
            let made = made.unwrap();
            json!(["target", "targetDependents", "parallel"].map(|name| &made["spec"][name]))
        };
        assert_eq!(made(UpdateType::Up), json!([["urn"], true, 2]));
        assert_eq!(made(UpdateType::Destroy), json!([null, null, 2]));
    }
}
