//! Collecting the Jobs that doplane left, whose logs may be the only record of a create.

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ListParams, LogParams},
};
use reconcile_core::object::Object;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{CONTROLLER, Pass, desired::applied_hash};
use crate::{
    api::{DoResourceStatus, Json, names},
    context::status_of,
    fault::{Fault, Reason},
    values::short_hash,
};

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

impl Pass<'_> {
    /// Records one finished Job's result in status, as doplane would have. Returns whether this
    /// object has any Job, in which case nothing else may happen in this pass.
    pub async fn drain_jobs(&mut self) -> Result<bool, Fault> {
        let (jobs, versions) = (&self.context.watches.doplane_jobs, self.secret_versions());
        let owner = self.object.key().to_string();
        let Some(job) = jobs
            .list(None)
            .find(|job| !job.is_terminating() && is_for(job, &owner, versions.as_deref()))
        else {
            return Ok(false);
        };
        let ended = |how| job.condition(how)["status"] == "True";
        if !ended("Complete") && !ended("Failed") {
            return Ok(true);
        }
        let operation: Value = serde_json::from_str(operation(&job)).unwrap_or_default();
        let envelope = if ended("Complete") { self.result_of(&job).await? } else { None };
        match envelope {
            Some(envelope) if envelope.ok => {
                let before: DoResourceStatus = status_of(&self.object);
                let after = with_result(before.clone(), &operation, envelope, versions.as_deref());
                if after.id != before.id {
                    let name = Some(after.id.clone()).filter(|id| !id.is_empty());
                    self.annotate(Map::from_iter([(names::EXTERNAL_NAME.to_owned(), name.into())]))
                        .await?;
                }
                self.context
                    .report(CONTROLLER, &self.context.watches.resources, &self.object, &after)
                    .await?;
                if ![&after.id, ""].contains(&before.id.as_str()) && !after.id.is_empty() {
                    let message =
                        format!("doplane replaced {}, and may not have deleted it", before.id);
                    self.context.events.warn(&self.object, "OrphanedOldResource", &message).await;
                }
            }
            None if operation["verb"] == "create" || operation["verb"] == "engine-up" => {
                return Err(Reason::CreatePending.because(format!(
                    "doplane's {job} left no result, and may have made the resource. If it did, set the annotation {} to its id. Then delete the Job",
                    names::EXTERNAL_NAME
                )));
            }
            _ => {}
        }
        jobs.objects().delete(&job).await?;
        Ok(true)
    }

    async fn result_of(&self, job: &Object) -> Result<Option<Envelope>, Fault> {
        let failed =
            |error| Reason::RequestFailed.because(format!("cannot read the log of {job}: {error}"));
        let pods = Api::<Pod>::namespaced(
            self.context.shell.client(),
            job.namespace().unwrap_or_default(),
        );
        let selector = ListParams::default()
            .labels(&format!("batch.kubernetes.io/controller-uid={}", job.uid()));
        let listed = pods.list_metadata(&selector).await.map_err(failed)?;
        let newest = listed
            .into_iter()
            .map(|pod| pod.metadata)
            .max_by_key(|pod| pod.creation_timestamp.clone());
        let Some(name) = newest.and_then(|pod| pod.name) else { return Ok(None) };
        Ok(last_envelope(&pods.logs(&name, &LogParams::default()).await.map_err(failed)?))
    }
}

fn operation(job: &Object) -> &str {
    let mut variables =
        job["spec"]["template"]["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    variables
        .find(|variable| variable["name"] == "DOPLANE_OP")
        .and_then(|v| v["value"].as_str())
        .unwrap_or_default()
}

/// A Job does not name its object, but its own name is a digest that includes it.
fn is_for(job: &Object, owner: &str, secret_versions: Option<&str>) -> bool {
    let salt = secret_versions.map(|versions| format!("\0{}", short_hash(versions, 16)));
    let matches = |salt: &str| {
        job.name().ends_with(&short_hash(format!("{owner}\0{}{salt}", operation(job)), 16))
    };
    matches("") || salt.is_some_and(|salt| matches(&salt))
}

fn last_envelope(log: &str) -> Option<Envelope> {
    let starts = log
        .rmatch_indices('{')
        .map(|(at, _)| at)
        .filter(|at| *at == 0 || log[..*at].ends_with('\n'));
    starts
        .into_iter()
        .find_map(|at| serde_json::Deserializer::from_str(&log[at..]).into_iter().next()?.ok())
}

fn with_result(
    mut status: DoResourceStatus,
    operation: &Value,
    envelope: Envelope,
    secret_versions: Option<&str>,
) -> DoResourceStatus {
    if operation["verb"] == "delete" || operation["verb"] == "engine-destroy" {
        // The Job may have deleted a predecessor instead.
        let is_current = operation["id"].is_null() || operation["id"] == status.id;
        return if is_current {
            DoResourceStatus { conditions: status.conditions, ..DoResourceStatus::default() }
        } else {
            status
        };
    }
    let properties = operation["properties"].as_object().cloned().unwrap_or_default();
    status.applied_hash = applied_hash(&properties.into(), secret_versions);
    status.id = envelope.id.filter(|id| !id.is_empty()).unwrap_or(status.id);
    status.outputs = envelope.state.or(envelope.outputs).or(status.outputs);
    status.engine_state = envelope.engine_state;
    status.state_version = 0;
    status
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_result_in_a_log_becomes_the_status() {
        let log = "creating\n{\"ok\":false}\n{\n  \"inputs\": {}\n}\n{\"ok\":true,\"id\":\"pet\",\"state\":{\"a\":{}}}\nbye {";
        let created = with_result(
            DoResourceStatus::default(),
            &json!({"verb": "create"}),
            last_envelope(log).unwrap(),
            None,
        );
        assert_eq!(
            json!(created),
            json!({"id": "pet", "outputs": {"a": {}}, "appliedHash": "44136fa355b3678a"})
        );
        let deleted = |id| {
            with_result(
                created.clone(),
                &json!({"verb": "delete", "id": id}),
                Envelope::default(),
                None,
            )
            .id
        };
        assert_eq!([deleted("pet"), deleted("older")], ["", "pet"]);
        assert!(last_envelope("killed").is_none());
    }
}
