//! The settings that the chart and a profile add to a runner's pod, and which of them a tenant may.

use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, ResourceRequirements, Toleration, Volume, VolumeMount,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::api::{Json, RunnerTemplate, names};

const OUR_VOLUMES: [&str; 3] = ["keys", "tmp", "plugin-cache"];
const OUR_MOUNTS: [&str; 2] = ["/var/run/doresource", "/tmp"];
/// The kinds of volume that reach nothing beyond their namespace.
const CONFINED_VOLUMES: [&str; 5] = ["configMap", "downwardAPI", "emptyDir", "projected", "secret"];
/// The fields that say where a pod runs and how large it is, and not who it is.
const NEUTRAL: [&str; 4] = ["resources", "nodeSelector", "tolerations", "affinity"];
/// The fields that are or hold quantities.
const QUANTITIES: [&str; 3] = ["limits", "requests", "sizeLimit"];
const UNITS: [&str; 15] =
    ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E"];

/// Reads the value of `--runner-template`.
pub fn parse(text: &str) -> Result<RunnerTemplate, String> {
    let given: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let template = strictly(&given, "runner")?;
    check(&template).map(|()| template)
}

/// Refuses what is not part of a pod, which the API server would drop in silence, and what would
/// displace the runner's own settings. An error starts with the field's path.
pub fn check(template: &RunnerTemplate) -> Result<(), String> {
    fn each<T: Serialize + DeserializeOwned>(items: &[Json], name: &str) -> Result<Vec<T>, String> {
        items.iter().enumerate().map(|(at, it)| strictly(&it.0, &format!("{name}[{at}]"))).collect()
    }
    let RunnerTemplate { resources, affinity, .. } = template;
    resources
        .as_ref()
        .map(|it| strictly::<ResourceRequirements>(&it.0, "resources"))
        .transpose()?;
    affinity.as_ref().map(|it| strictly::<Affinity>(&it.0, "affinity")).transpose()?;
    each::<Toleration>(&template.tolerations, "tolerations")?;
    each::<EnvVar>(&template.env, "env")?;
    let volumes = each::<Volume>(&template.volumes, "volumes")?;
    if let Some(at) = volumes.iter().position(|it| OUR_VOLUMES.contains(&it.name.as_str())) {
        return Err(format!("volumes[{at}].name is that of one of the runner's own volumes"));
    }
    let mounts = each::<VolumeMount>(&template.volume_mounts, "volumeMounts")?;
    let is_ours = |it: &VolumeMount| {
        OUR_VOLUMES.contains(&it.name.as_str())
            || OUR_MOUNTS.contains(&it.mount_path.trim_end_matches('/'))
    };
    if let Some(at) = mounts.iter().position(is_ours) {
        return Err(format!("volumeMounts[{at}] has the name or path of one of the runner's own"));
    }
    let ours = [names::RUNNER, names::MANAGED_BY, names::VERB];
    match ours.iter().find(|label| template.labels.contains_key(**label)) {
        Some(label) => Err(format!("labels has {label}, which the controller sets")),
        None => Ok(()),
    }
}

fn strictly<T: Serialize + DeserializeOwned>(given: &Value, path: &str) -> Result<T, String> {
    let given = with_quantities(given, false);
    let typed = T::deserialize(&given).map_err(|error| format!("{path}: {error}"))?;
    if let Some(path) = bad_quantity(&given, false, path) {
        return Err(format!("{path} is not a quantity, such as 500m or 2Gi"));
    }
    dropped(&given, &json!(typed), path)
        .map_or(Ok(typed), |path| Err(format!("{path} is not a known field")))
}

/// In YAML a quantity is often a number.
fn with_quantities(value: &Value, is_quantity: bool) -> Value {
    match value {
        Value::Number(number) if is_quantity => number.to_string().into(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, it)| {
                (
                    key.clone(),
                    with_quantities(it, is_quantity || QUANTITIES.contains(&key.as_str())),
                )
            })
            .collect(),
        other => other.clone(),
    }
}

/// The path of the first malformed quantity, which the API server would refuse without naming it.
fn bad_quantity(value: &Value, is_quantity: bool, path: &str) -> Option<String> {
    match value {
        Value::String(text) if is_quantity => {
            let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text);
            (!number.parse::<f64>().is_ok_and(f64::is_finite)).then(|| path.to_owned())
        }
        Value::Object(fields) => fields.iter().find_map(|(key, it)| {
            bad_quantity(
                it,
                is_quantity || QUANTITIES.contains(&key.as_str()),
                &format!("{path}.{key}"),
            )
        }),
        _ => None,
    }
}

/// The path of the first field that `given` sets and `kept` lacks.
fn dropped(given: &Value, kept: &Value, path: &str) -> Option<String> {
    let is_unset = |it: &Value| [Value::Null, json!(""), json!([])].contains(it);
    match given {
        Value::Object(fields) if fields.is_empty() => None,
        _ if kept.is_null() && !is_unset(given) => Some(path.to_owned()),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, it)| dropped(it, &kept[key], &format!("{path}.{key}")))
        }
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(at, it)| dropped(it, &kept[at], &format!("{path}[{at}]"))),
        _ => None,
    }
}

fn fields(template: &RunnerTemplate) -> Vec<String> {
    json!(template).as_object().map(|it| it.keys().cloned().collect()).unwrap_or_default()
}

/// Whether a mistake in it could leave a pod waiting for a node or a volume.
pub fn may_not_start(template: &RunnerTemplate) -> bool {
    fields(template).iter().any(|field| field == "volumes" || NEUTRAL.contains(&field.as_str()))
}

/// Refuses a tenant what could give its runner an identity from beyond its namespace.
pub fn admit(template: &RunnerTemplate, runs_at_home: bool) -> Result<(), String> {
    let is_allowed = |field: &String| match field.as_str() {
        "resources" => true,
        // Agents such as kube2iam hand out roles by annotation.
        "annotations" | "priorityClassName" => false,
        _ => runs_at_home,
    };
    if let Some(field) = fields(template).into_iter().find(|field| !is_allowed(field)) {
        let why =
            if runs_at_home { "" } else { ", as this runner is in the controller's namespace" };
        return Err(format!("{field} may be set only by a DoProvider{why}"));
    }
    for (at, volume) in template.volumes.iter().enumerate() {
        let mut kinds = volume.0.as_object().into_iter().flat_map(|it| it.keys());
        if let Some(kind) =
            kinds.find(|it| *it != "name" && !CONFINED_VOLUMES.contains(&it.as_str()))
        {
            return Err(format!("volumes[{at}].{kind} may be set only by a DoProvider"));
        }
    }
    Ok(())
}

/// What is left of a tenant's template outside its namespace, unless its identity depends on the rest.
/// `lent` is the service account that tenants may use there.
pub fn away_from_home(template: &RunnerTemplate, lent: Option<&str>) -> Option<RunnerTemplate> {
    let mut own = template.clone();
    let inherits = lent == Some(&own.service_account_name);
    let service_account_name =
        if inherits { std::mem::take(&mut own.service_account_name) } else { String::new() };
    let is_neutral = fields(&own).iter().all(|field| NEUTRAL.contains(&field.as_str()));
    is_neutral.then(|| RunnerTemplate {
        service_account_name,
        resources: own.resources,
        ..RunnerTemplate::default()
    })
}

/// Lays the chart's template and then the profile's over a pod's `metadata` and `spec`. The binding
/// has chosen the service account, which is in the profile's.
pub fn apply(pod: &mut Value, shared: &RunnerTemplate, own: &RunnerTemplate) {
    let shared = RunnerTemplate { service_account_name: String::new(), ..shared.clone() };
    for template in [&shared, own] {
        let Value::Object(fields) = json!(template) else { continue };
        for (field, value) in fields {
            let holder = match field.as_str() {
                "labels" | "annotations" => &mut pod["metadata"],
                "image" | "resources" | "env" | "volumeMounts" => &mut pod["spec"]["containers"][0],
                _ => &mut pod["spec"],
            };
            let key = if field == "volumeMounts" { "mountPath" } else { "name" };
            match (&mut holder[&field], value) {
                (Value::Array(items), Value::Array(more)) => {
                    items.retain(|old| {
                        old[key].is_null() || more.iter().all(|new| new[key] != old[key])
                    });
                    items.extend(more);
                }
                (Value::Object(old), Value::Object(more)) if field != "affinity" => {
                    old.extend(more);
                }
                (old, new) => *old = new,
            }
        }
    }
}

/// The Secrets that a template has added to a pod and that it cannot start without, each after the
/// name of its volume.
pub fn required_secrets(pod: &Value) -> Vec<(&str, &str)> {
    let mut required = Vec::new();
    for volume in pod["spec"]["volumes"].as_array().into_iter().flatten() {
        let Some(name) = volume["name"].as_str().filter(|it| !OUR_VOLUMES.contains(it)) else {
            continue;
        };
        let projected = volume["projected"]["sources"].as_array().into_iter().flatten();
        let sources =
            projected.map(|it| (&it["secret"], "name")).chain([(&volume["secret"], "secretName")]);
        let sources = sources.filter(|(source, _)| source["optional"] != true);
        required
            .extend(sources.filter_map(|(source, field)| Some((name, source[field].as_str()?))));
    }
    required
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(given: Value) -> RunnerTemplate {
        serde_json::from_value(given).unwrap()
    }

    #[test]
    fn a_fault_is_named_by_its_path() {
        let fault = |given: Value| parse(&given.to_string()).unwrap_err();
        let typo = json!({"name": "a", "projected": {"sources": [{"serviceAccountToken": {"path": "t", "audiance": "x"}}]}});
        assert_eq!(
            fault(json!({"volumes": [typo]})),
            "volumes[0].projected.sources[0].serviceAccountToken.audiance is not a known field"
        );
        assert_eq!(fault(json!({"hostNetwork": true})), "runner.hostNetwork is not a known field");
        assert!(
            fault(json!({"env": [{"name": "A", "value": 1}]})).starts_with("env[0]: invalid type")
        );
        assert!(fault(json!({"volumes": [{"name": "keys"}]})).starts_with("volumes[0].name"));
        assert!(fault(json!({"labels": {names::RUNNER: "x"}})).starts_with("labels has"));
        assert_eq!(
            fault(json!({"resources": {"limits": {"memory": "1GB"}}})),
            "runner.resources.limits.memory is not a quantity, such as 500m or 2Gi"
        );
        parse(r#"{"resources": {"limits": {"cpu": 0.5, "memory": "1.5Gi", "a/b": "1e3"}}, "env": [], "image": ""}"#).unwrap();
    }

    #[test]
    fn a_tenant_chooses_an_identity_only_within_its_namespace() {
        let admitted =
            |given: Value| [true, false].map(|home| admit(&template(given.clone()), home).is_ok());
        assert_eq!(admitted(json!({"resources": {}})), [true, true]);
        for field in [
            json!({"serviceAccountName": "a"}),
            json!({"image": "a"}),
            json!({"env": [{"name": "A"}]}),
            json!({"nodeSelector": {"a": "b"}}),
            json!({"volumes": [{"name": "a", "secret": {}}]}),
        ] {
            assert_eq!(admitted(field), [true, false]);
        }
        assert_eq!(admitted(json!({"volumes": [{"name": "a", "hostPath": {}}]})), [false, false]);
        assert_eq!(admitted(json!({"annotations": {"a": "b"}})), [false, false]);

        let away = |given| away_from_home(&template(given), Some("lent"));
        assert_eq!(
            away(json!({"serviceAccountName": "lent"})).unwrap().service_account_name,
            "lent"
        );
        assert_eq!(away(json!({"nodeSelector": {"a": "b"}})), Some(RunnerTemplate::default()));
        assert_eq!(away(json!({"serviceAccountName": "a"})), None);
    }

    #[test]
    fn the_profile_wins_over_the_chart_entry_by_entry() {
        let variable = |name, value| json!({"name": name, "value": value});
        let mut pod = json!({"spec": {"containers": [{"env": [variable("HOME", "/tmp")]}]}});
        let chart = json!({"serviceAccountName": "admin", "env": [variable("A", "1"), variable("B", "1")], "nodeSelector": {"a": "1"}});
        let profile = json!({"env": [variable("B", "2")], "nodeSelector": {"b": "2"}});
        apply(&mut pod, &template(chart), &template(profile));
        let env = [variable("HOME", "/tmp"), variable("A", "1"), variable("B", "2")];
        assert_eq!(
            pod,
            json!({"spec": {"containers": [{"env": env}], "nodeSelector": {"a": "1", "b": "2"}}})
        );
    }
}
