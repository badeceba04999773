//! Collecting the Jobs that doplane left, whose logs may be the only record of a create.

use std::time::Duration;

use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::{
    Api,
    api::{ListParams, LogParams},
};
use reconcile_core::{
    object::{Key, Object},
    watch::Change,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{DoResourceSpec, DoResourceStatus, Json, names},
    conditions::reason_of,
    reason::{Reason, Result},
    resource::{desired::applied_hash, inputs, managed::warn, state::Pass},
    shared::Shared,
    values::short_hash,
};

const RECHECK: Duration = Duration::from_secs(1);

/// What a Job was asked to do.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Operation {
    verb: String,
    id: Option<String>,
    properties: Value,
}

/// The last JSON object in a Job's log.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    ok: bool,
    id: Option<String>,
    state: Option<Json>,
    outputs: Option<Json>,
    engine_state: Option<Json>,
}

/// Deleting a Job that left no result is a person's answer to `CreatePending`.
pub fn answered(shared: &Shared, job: &Change<'_>) -> Vec<Key> {
    let all = job.after().is_none().then(|| shared.caches.resources.list(None));
    let stopped = all.into_iter().flatten().filter(|it| reason_of(it, "Synced") == "CreatePending");
    stopped.map(|resource| resource.key()).collect()
}

/// Stops the pass while its object has any Job, and collects one that has finished.
pub async fn drain(shared: &Shared, pass: &mut Pass, spec: &DoResourceSpec) -> Result {
    let (jobs, owner) = (&shared.caches.doplane_jobs, pass.object().key().to_string());
    let versions = inputs::secret_versions(shared, pass.object(), spec);
    let is_ours = |job: &Object| !job.is_terminating() && is_for(job, &owner, versions.as_deref());
    let Some(job) = jobs.list(None).find(is_ours) else { return Ok(()) };
    if job.is_true("Complete") || job.is_true("Failed") {
        record_result(pass, &job, versions.as_deref()).await?;
        jobs.objects().delete(&job).await?;
    }
    pass.requeue_after(RECHECK);
    Err(Reason::Deferred.wait("it has a Job of doplane's"))
}

/// Records a Job's result in status, as doplane would have.
async fn record_result(pass: &mut Pass, job: &Object, versions: Option<&str>) -> Result {
    let operation: Operation =
        serde_json::from_str(&operation(job).unwrap_or_default()).unwrap_or_default();
    match if job.is_true("Complete") { result_of(pass, job).await? } else { None } {
        Some(envelope) if envelope.ok => {
            let old = pass.status.id.clone();
            let status = with_result(pass.status.clone(), &operation, envelope, versions);
            if status.id != old {
                let name = Some(&status.id).filter(|id| !id.is_empty());
                pass.patch_metadata(json!({"annotations": {names::EXTERNAL_NAME: name}})).await?;
            }
            pass.status = status;
            pass.report_progress().await?;
            if ![&pass.status.id, ""].contains(&old.as_str()) && !pass.status.id.is_empty() {
                let message = format!("doplane replaced {old}, and may not have deleted it");
                warn(pass, "OrphanedOldResource", &message).await;
            }
            Ok(())
        }
        None if ["create", "engine-up"].contains(&operation.verb.as_str()) => Err(Reason::CreatePending.stop(format!(
            "doplane's {job} left no result, and may have made the resource. If it did, set the annotation {} to its id. Then delete the Job",
            names::EXTERNAL_NAME
        ))),
        _ => Ok(()),
    }
}

async fn result_of(pass: &Pass, job: &Object) -> Result<Option<Envelope>> {
    let failed =
        |error| Reason::RequestFailed.stop(format!("cannot read the log of {job}: {error}"));
    let pods = Api::<Pod>::namespaced(pass.client(), job.namespace().unwrap_or_default());
    let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid());
    let listed =
        pods.list_metadata(&ListParams::default().labels(&selector)).await.map_err(failed)?;
    let newest = listed.into_iter().max_by_key(|pod| pod.metadata.creation_timestamp.clone());
    let Some(name) = newest.and_then(|pod| pod.metadata.name) else { return Ok(None) };
    Ok(last_envelope(&pods.logs(&name, &LogParams::default()).await.map_err(failed)?))
}

fn operation(job: &Object) -> Option<String> {
    let container = job.parse::<Job>().ok()?.spec?.template.spec?.containers.into_iter().next()?;
    container.env?.into_iter().find(|variable| variable.name == "DOPLANE_OP")?.value
}

/// A Job does not name its object, but its own name is a digest that includes it.
fn is_for(job: &Object, owner: &str, secret_versions: Option<&str>) -> bool {
    let salt = secret_versions.map(|versions| format!("\0{}", short_hash(versions, 16)));
    let operation = operation(job).unwrap_or_default();
    let matches =
        |salt: &str| job.name().ends_with(&short_hash(format!("{owner}\0{operation}{salt}"), 16));
    matches("") || salt.is_some_and(|salt| matches(&salt))
}

fn last_envelope(log: &str) -> Option<Envelope> {
    let braces = log.rmatch_indices('{').map(|(at, _)| at);
    let mut starts = braces.filter(|at| *at == 0 || log[..*at].ends_with('\n'));
    starts.find_map(|at| serde_json::Deserializer::from_str(&log[at..]).into_iter().next()?.ok())
}

fn with_result(
    mut status: DoResourceStatus,
    operation: &Operation,
    envelope: Envelope,
    secret_versions: Option<&str>,
) -> DoResourceStatus {
    if operation.verb == "delete" || operation.verb == "engine-destroy" {
        // The Job may have deleted a predecessor instead.
        let is_current = operation.id.as_ref().is_none_or(|id| *id == status.id);
        return if is_current {
            DoResourceStatus { conditions: status.conditions, ..DoResourceStatus::default() }
        } else {
            status
        };
    }
    let properties = operation.properties.as_object().cloned().unwrap_or_default();
    status.applied_hash = applied_hash(&properties.into(), secret_versions);
    status.id = envelope.id.filter(|id| !id.is_empty()).unwrap_or(status.id);
    status.outputs = envelope.state.or(envelope.outputs).or(status.outputs);
    status.engine_state = envelope.engine_state;
    status.state_version = 0;
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_result_in_a_log_becomes_the_status() {
        let log = "creating\n{\"ok\":false}\n{\n  \"inputs\": {}\n}\n{\"ok\":true,\"id\":\"pet\",\"state\":{\"a\":{}}}\nbye {";
        let after = |status, operation, envelope| {
            with_result(status, &serde_json::from_value(operation).unwrap(), envelope, None)
        };
        let result = last_envelope(log).unwrap();
        let created = after(DoResourceStatus::default(), json!({"verb": "create"}), result);
        assert_eq!(
            json!(created),
            json!({"id": "pet", "outputs": {"a": {}}, "appliedHash": "44136fa355b3678a"})
        );
        let deleted = |id| {
            after(created.clone(), json!({"verb": "delete", "id": id}), Envelope::default()).id
        };
        assert_eq!([deleted("pet"), deleted("older")], ["", "pet"]);
        assert!(last_envelope("killed").is_none());
    }
}
