//! `fixpoint graph rollout undo`.

use anyhow::{Context, Result, anyhow, bail};
use graph_compiler::{DefinitionSpec, Options, Rollout, Strategy};
use graph_instance::preview::{self, Installed, Revision};
use serde_json::{Value, json};

use crate::{
    graph::{cluster::Cluster, revisions::Revisions},
    report::{Finding, Report},
};

/// Returns what it did.
pub fn run(
    cluster: &Cluster,
    installed: &Installed,
    wanted: Option<i64>,
    report: &mut Report,
) -> Result<String> {
    let (definition, revisions) = (&installed.definition, installed.revisions());
    let present: DefinitionSpec = definition.spec()?;
    let number = match wanted {
        Some(number) => number,
        None => default_target(&revisions, &present, installed.last_rolled_out())?,
    };
    let snapshot = installed.snapshot(number).with_context(|| {
        let kept: Vec<String> = revisions.iter().rev().map(|it| it.number.to_string()).collect();
        format!("revision {number} does not exist; these do: {}", kept.join(", "))
    })?;

    // What a refused edit says of the rollout and the account has never been in force.
    let mut base = definition["spec"].clone();
    let newest = revisions.first().filter(|it| it.spec.hash() != present.hash());
    if let Some(accepted) = newest.and_then(|it| installed.snapshot(it.number)) {
        copy(&mut base, &accepted, "serviceAccountName");
        copy(&mut base, &accepted, "serviceAccountNamespace");
        if !present.rollout.as_ref().is_some_and(Rollout::is_valid) {
            copy(&mut base, &accepted, "rollout");
        }
    }

    // A version never goes back. Nor do the fields of instances, if that could lose their values.
    let mut spec = restored(&base, &snapshot, &["apiVersion", "previousVersions"]);
    if let Some(why) = refusal(cluster, installed, &spec)? {
        spec = restored(&base, &snapshot, &["apiVersion", "previousVersions", "spec", "types"]);
        if let Some(why) = refusal(cluster, installed, &spec)? {
            bail!("revision {number} would be refused: {why}");
        }
        report.add(&Finding::note(format!(
            "the fields of instances stay as they are, or else: {why}"
        )));
    }
    if spec == definition["spec"] {
        return Ok(format!("{definition} is already as revision {number}"));
    }
    super::replace_spec(cluster, definition.clone(), &spec)?;
    match present.rollout {
        Some(rollout) if rollout.is_paused() => {
            report.add(&Finding::note(
                "the rollout is paused, so no instance moves until it is resumed",
            ));
        }
        Some(rollout) if rollout.strategy == Strategy::Manual => {
            report.add(&Finding::note(
                "the strategy is Manual, so each instance stays on its revision",
            ));
        }
        _ => {}
    }
    Ok(format!("{definition} is back to revision {number}"))
}

/// `revisions` are newest first.
fn default_target(
    revisions: &[Revision],
    present: &DefinitionSpec,
    last_rolled_out: Option<i64>,
) -> Result<i64> {
    let is_alike = |it: &Revision| {
        (&it.spec.resources, &it.spec.schema.status) == (&present.resources, &present.schema.status)
    };
    // A refused edit is all that there is to undo.
    if let Some(newest) = revisions.first().filter(|it| it.spec.hash() != present.hash()) {
        return Ok(newest.number);
    }
    // A second undo would bring back what the first one took away.
    if let [newest, undone, earlier @ ..] = revisions
        && !is_alike(undone)
        && let Some(twin) = earlier.iter().find(|it| is_alike(it))
    {
        bail!(
            "revision {} already goes back to {}; choose another with --to-revision",
            newest.number,
            twin.number
        );
    }
    let differs = |it: &&Revision| {
        it.spec.hash() != present.hash()
            && (&it.spec.schema, &it.spec.resources) != (&present.schema, &present.resources)
    };
    let mut others = revisions.iter().filter(differs).map(|it| it.number);
    let proven = others.clone().find(|number| Some(*number) == last_rolled_out);
    proven.or_else(|| others.next()).ok_or_else(|| anyhow!("there is no earlier revision"))
}

/// `present` with the schema and the resources of `snapshot`, except for the schema's `kept` fields.
fn restored(present: &Value, snapshot: &Value, kept: &[&str]) -> Value {
    let mut spec = present.clone();
    for key in ["schema", "resources"] {
        copy(&mut spec, snapshot, key);
    }
    for key in kept {
        copy(&mut spec["schema"], &present["schema"], key);
    }
    spec
}

fn copy(to: &mut Value, from: &Value, key: &str) {
    if let Some(fields) = to.as_object_mut() {
        fields.remove(key);
        fields.extend(from.get(key).map(|value| (key.to_owned(), value.clone())));
    }
}

fn refusal(cluster: &Cluster, installed: &Installed, spec: &Value) -> Result<Option<String>> {
    let revisions = Revisions::new(cluster, installed, Options::default());
    let graph = match revisions.compile(&serde_json::from_value(spec.clone())?)? {
        Ok(graph) => graph,
        Err(why) => return Ok(Some(why)),
    };
    // Leave to break things was given for another edit, and not for this one.
    let metadata = json!({"name": installed.definition.name(), "annotations": {"kro.run/allow-breaking-changes": "false"}});
    let edited = json!({"metadata": metadata, "spec": spec});
    Ok(cluster.wait(preview::check(cluster.client(), &edited, &graph, false))?.refusals.pop())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rollout_and_the_version_are_not_undone() {
        let present = json!({"rollout": 2, "resources": 2, "schema": {"apiVersion": 2, "spec": 2, "status": 2}});
        let snapshot =
            json!({"rollout": 1, "resources": 1, "schema": {"apiVersion": 1, "spec": 1}});
        let expected =
            json!({"rollout": 2, "resources": 1, "schema": {"apiVersion": 2, "spec": 1}});
        assert_eq!(restored(&present, &snapshot, &["apiVersion", "previousVersions"]), expected);
    }
}
