//! Jobs that are not made again once they have finished. No I/O.
//!
//! Such a Job gets its TTL only after its end is recorded, so that it cannot finish and vanish
//! unseen, however long the controller is down.

use reconcile_core::{
    fingerprint::{self, Fingerprint},
    object::{Key, Object},
    prune::ApplySet,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::ledger::Ledger;

const TTL: &str = "ttlSecondsAfterFinished";
/// Each takes some 400 bytes of an annotation. A Job past this gets no TTL, and so stays.
const MOST_RECORDED: usize = 100;

/// A Job that has finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Its namespace and name.
    job: String,
    uid: String,
    status: Value,
}

/// A Job that a pass wants.
pub struct Job {
    digest: String,
    key: String,
    /// How it ended, if that is recorded.
    run: Option<Run>,
}

impl Job {
    /// `key` is needed if the manifest may hold a secret.
    pub fn new(
        manifest: &Value,
        set: &ApplySet,
        key: Option<&fingerprint::Key>,
        ledger: &Ledger,
    ) -> Self {
        let (mut spec, name) = (manifest["spec"].clone(), Key::of(manifest).to_string());
        remove_ttl(&mut spec);
        // A copy of the instance under another name has another set, and runs its own Job.
        let inputs = Fingerprint::default().with("job", &json!([set.id(), name]));
        let inputs = match key {
            Some(key) => inputs.with_secret("spec", &spec, key),
            None => inputs.with("spec", &spec),
        };
        let digest = inputs.name("");
        Self { run: ledger.finished.get(&digest).cloned(), digest, key: name }
    }

    /// For one who cannot work out the digest: whatever last ran under the name.
    pub fn by_name(manifest: &Value, ledger: &Ledger) -> Self {
        let key = Key::of(manifest).to_string();
        let run = ledger.finished.values().find(|run| run.job == key).cloned();
        Self { digest: String::new(), key, run }
    }

    pub fn has_run(&self) -> bool {
        self.run.is_some()
    }

    /// Leaves the TTL out until the Job's end is recorded.
    pub fn hold(&self, manifest: &mut Value) {
        if let Some(spec) = manifest.get_mut("spec").filter(|_| self.run.is_none()) {
            remove_ttl(spec);
        }
    }

    /// What expressions see of a Job that has run and gone.
    pub fn stand_in(&self, manifest: &Value) -> Option<Object> {
        let (run, mut job) = (self.run.as_ref()?, manifest.clone());
        (job["metadata"]["uid"], job["status"]) = (run.uid.clone().into(), run.status.clone());
        Some(Object::new(job))
    }

    /// Brings the ledger in line with the Job, which is `live` if it exists. Says whether its end
    /// is newly recorded.
    pub fn note(&self, live: Option<&Object>, ledger: &mut Ledger) -> bool {
        ledger.finished.retain(|digest, run| run.job != self.key || *digest == self.digest);
        let ended = live.filter(|job| self.run.is_none() && has_finished(job));
        let Some(job) = ended.filter(|_| ledger.finished.len() < MOST_RECORDED) else {
            return false;
        };
        let run = Run { job: self.key.clone(), uid: job.uid().to_owned(), status: outcome(job) };
        ledger.finished.insert(self.digest.clone(), run);
        true
    }
}

/// Forgets the Jobs that are not among `wanted`.
pub fn retain(ledger: &mut Ledger, wanted: &[Job]) {
    ledger.finished.retain(|digest, _| wanted.iter().any(|job| job.digest == *digest));
}

pub fn has_finished(job: &Object) -> bool {
    job.is_true("Complete") || job.is_true("Failed")
}

fn remove_ttl(spec: &mut Value) {
    spec.as_object_mut().map(|spec| spec.remove(TTL));
}

/// The part of a Job's status that is small, and quotes nothing.
fn outcome(job: &Object) -> Value {
    let pick = |value: &Value, fields: &[&str]| -> Map<String, Value> {
        fields
            .iter()
            .filter_map(|field| Some(((*field).to_owned(), value.get(field)?.clone())))
            .collect()
    };
    let conditions = ["Complete", "Failed"].map(|kind| job.condition(kind));
    let conditions = conditions.iter().filter(|condition| !condition.is_null());
    let mut status = pick(&job["status"], &["succeeded", "failed", "startTime", "completionTime"]);
    let conditions = conditions.map(|it| Value::from(pick(it, &["type", "status", "reason"])));
    status.insert("conditions".to_owned(), conditions.collect());
    status.into()
}
