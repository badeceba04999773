//! Whether a cluster and its controller would accept a definition that compiles.

use graph_compiler::{DefinitionSpec, Graph};
use k8s_openapi::{
    api::core::v1::ServiceAccount,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::Client;
use reconcile_core::object::{ApiError, Key, Kind, Object, Objects};
use serde_json::{Value, json};

use super::Installed;
use crate::{
    api::ResourceGraphDefinition, compiler::parse, definition::Review, names::label_value,
};

/// The outcome of [`check`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Findings {
    /// Why the definition would be refused.
    pub refusals: Vec<String>,
    /// The checks that the user's rights did not allow.
    pub skipped: Vec<String>,
}

impl Findings {
    /// `None` if the user may not make the request.
    fn allowed<T>(&mut self, answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
        match answer {
            Err(error) if error.code() == Some(403) => {
                self.skipped.push(error.to_string());
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }
}

/// Holds `edited`, which compiles to `graph`, against what the cluster has. `conservatively` is the
/// gate `ConservativeCRDComparison`.
///
/// # Errors
/// If a request fails, other than for want of a right.
pub async fn check(
    client: &Client,
    edited: &Value,
    graph: &Graph,
    conservatively: bool,
) -> Result<Findings, ApiError> {
    let (mut found, mut definition) = (Findings::default(), Object::new(edited.clone()));
    let Ok(spec) = parse::<DefinitionSpec>(&definition) else { return Ok(found) };
    let definitions = Objects::of::<ResourceGraphDefinition>(client.clone());
    if let Some(live) = found.allowed(definitions.get_live(&definition.key()).await)?.flatten() {
        found.refusals.extend(parse(&live).ok().and_then(|old| immutable_change(&old, &spec)));
        definition = Object::new(applied_to(&live, edited));
    }
    if let Some((name, namespace)) = spec.service_account_name.zip(spec.service_account_namespace) {
        let (accounts, key) =
            (Objects::of::<ServiceAccount>(client.clone()), Key::new(Some(&namespace), &name));
        if found.allowed(accounts.get_live(&key).await)? == Some(None) {
            found.refusals.push(format!("ServiceAccount {key} does not exist"));
        }
    }
    let installed = found.allowed(Installed::around(client, definition).await)?;
    if let Some(installed) = installed.filter(|_| found.refusals.is_empty()) {
        let checked = check_crd(client, &installed, graph, conservatively).await;
        let refusal = found.allowed(checked)?.flatten();
        found.refusals.extend(refusal);
    }
    Ok(found)
}

/// An apply keeps the annotations that it did not set itself.
fn applied_to(live: &Object, edited: &Value) -> Value {
    const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
    let last: Value =
        serde_json::from_str(live.annotation(LAST_APPLIED).unwrap_or_default()).unwrap_or_default();
    let mut annotations = live.annotations();
    annotations.retain(|key, _| last["metadata"]["annotations"][*key].is_null());
    let given = Object::new(edited.clone());
    annotations.extend(given.annotations());
    json!({"metadata": {"name": live.name(), "annotations": annotations}, "spec": edited["spec"], "status": live["status"]})
}

fn immutable_change(old: &DefinitionSpec, new: &DefinitionSpec) -> Option<String> {
    let (before, after) = (old.instance_gvk(), new.instance_gvk());
    let is_listed = new.schema.previous_versions.iter().any(|it| it.api_version == before.version);
    let changes = [
        (before.kind != after.kind, "kind is immutable"),
        (before.group != after.group, "group is immutable"),
        (old.schema.scope != new.schema.scope, "scope is immutable"),
        (
            before.version != after.version && !is_listed,
            "apiVersion is immutable, unless previousVersions lists the old one",
        ),
    ];
    let (_, rule) = changes.iter().find(|(is_changed, _)| *is_changed)?;
    Some(format!("the cluster has this definition as {before}, and its {rule}"))
}

async fn check_crd(
    client: &Client,
    installed: &Installed,
    graph: &Graph,
    conservatively: bool,
) -> Result<Option<String>, ApiError> {
    let crds = Objects::of::<CustomResourceDefinition>(client.clone()).dry_run();
    let desired = graph.crd(installed.kind().as_ref().map(Kind::plural));
    let key = Key::of(&desired);
    let live = match &installed.crd {
        Some(ours) => Some(ours.clone()),
        None => crds.get_live(&key).await?,
    };
    if let Some(live) = &live {
        let review = Review::new(
            &installed.definition,
            &installed.revisions,
            (live, &desired),
            conservatively,
        );
        let instances =
            if review.drops_versions() { installed.instances(client).await? } else { Vec::new() };
        let definitions = Objects::of::<ResourceGraphDefinition>(client.clone());
        let others = match installed.crd {
            None => definitions.list_metadata(None, "").await.unwrap_or_default(),
            Some(_) => Vec::new(),
        };
        let exists = |owner: &str| others.iter().any(|it| label_value(it.name()) == owner);
        if let Err(refusal) = review.verdict(exists, &instances) {
            return Ok(Some(format!("cannot update CRD {key}: {refusal}")));
        }
        if !review.is_change() {
            return Ok(None);
        }
    }
    if let Some(clash) = name_clash(client, &desired).await? {
        return Ok(Some(format!("the names of CRD {key} would not be accepted: {clash}")));
    }
    let rehearsed = match &live {
        Some(live) => crds.update(live, json!({"spec": desired["spec"]})).await,
        None => crds.create(&desired).await,
    };
    match rehearsed {
        Err(error) if error.is_refusal() && error.code() != Some(403) => {
            Ok(Some(error.to_string()))
        }
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(None),
    }
}

/// The server finds a name that is taken only after it has stored the CRD.
async fn name_clash(client: &Client, desired: &Value) -> Result<Option<String>, ApiError> {
    let failed = |error| ApiError::from_kube("discover the cluster's kinds", error);
    let Ok(CustomResourceDefinition { spec, .. }) = serde_json::from_value(desired.clone()) else {
        return Ok(None);
    };
    let ours = spec
        .names
        .short_names
        .iter()
        .flatten()
        .chain(&spec.names.singular)
        .chain([&spec.names.plural]);
    let groups = client.list_api_groups().await.map_err(failed)?.groups;
    for version in groups.iter().filter(|it| it.name == spec.group).flat_map(|it| &it.versions) {
        let resources = client
            .list_api_group_resources(&version.group_version)
            .await
            .map_err(failed)?
            .resources;
        for other in
            resources.iter().filter(|it| it.name != spec.names.plural && !it.name.contains('/'))
        {
            let theirs: Vec<&String> = other
                .short_names
                .iter()
                .flatten()
                .chain([&other.singular_name, &other.name])
                .collect();
            if let Some(name) = ours.clone().find(|name| theirs.contains(name)) {
                return Ok(Some(format!("{name:?} is in use by {}", other.name)));
            }
        }
    }
    Ok(None)
}
