//! Jobs that are not made again once they have succeeded. No I/O.
//!
//! Such a Job gets its TTL only after its end is recorded, so that it cannot finish and vanish
//! unseen, however long the controller is down. One that fails is not recorded, and so stays.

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

/// A Job that has succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Its namespace and name.
    job: String,
    uid: String,
    status: Value,
    /// Tells which key its digest was made with, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keyed: Option<String>,
}

/// A Job that a pass wants.
pub struct Job {
    digest: String,
    key: String,
    keyed: Option<String>,
    /// How it ended, if that is recorded.
    run: Option<Run>,
}

impl Job {
    /// With `secret`, the digest is made with that key, since the manifest may hold a secret.
    pub fn new(
        manifest: &Value,
        set: &ApplySet,
        secret: Option<&fingerprint::Key>,
        ledger: &Ledger,
    ) -> Self {
        let (mut spec, name) = (manifest["spec"].clone(), Key::of(manifest).to_string());
        remove_ttl(&mut spec);
        // A copy of the instance under another name has another set, and runs its own Job.
        let inputs = || Fingerprint::default().with("job", &json!([set.id(), name]));
        let plain = inputs().with("spec", &spec).name("");
        let digest = secret.map(|key| inputs().with_secret("spec", &spec, key).name(""));
        let keyed =
            secret.map(|key| Fingerprint::default().with_secret("key", &Value::Null, key).name(""));
        let digest = digest.unwrap_or_else(|| plain.clone());
        // Under a lost key nothing shows that the spec has changed, and a second run can do harm.
        let is_illegible = |run: &&Run| {
            run.job == name && keyed.is_some() && run.keyed.is_some() && run.keyed != keyed
        };
        let run = (ledger.finished.get(&digest).or(ledger.finished.get(&plain)))
            .or_else(|| ledger.finished.values().find(is_illegible));
        Self { run: run.cloned(), digest, key: name, keyed }
    }

    /// For one who cannot work out the digest: whatever last ran under the name.
    pub fn by_name(manifest: &Value, ledger: &Ledger) -> Self {
        let key = Key::of(manifest).to_string();
        let run = ledger.finished.values().find(|run| run.job == key).cloned();
        Self { digest: String::new(), key, keyed: None, run }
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
        if let Some(run) = self.run.clone() {
            ledger.finished.insert(self.digest.clone(), Run { keyed: self.keyed.clone(), ..run });
            return false;
        }
        let ended = live.filter(|job| job.is_true("Complete"));
        let Some(job) = ended.filter(|_| ledger.finished.len() < MOST_RECORDED) else {
            return false;
        };
        let run = Run {
            job: self.key.clone(),
            uid: job.uid().to_owned(),
            status: outcome(job),
            keyed: self.keyed.clone(),
        };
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
    let mut status = pick(&job["status"], &["succeeded", "failed", "startTime", "completionTime"]);
    let complete = pick(job.condition("Complete"), &["type", "status", "reason"]);
    status.insert("conditions".to_owned(), json!([complete]));
    status.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::children::stamp::set_of;

    #[test]
    fn a_job_runs_again_for_a_new_spec_but_not_for_a_new_key() {
        let instance =
            json!({"apiVersion": "a/v1", "kind": "App", "metadata": {"name": "app", "uid": "1"}});
        let (set, mut ledger) = (set_of(&Object::new(instance), None), Ledger::default());
        let [old, new] = [(); 2].map(|()| fingerprint::Key::generate().unwrap());
        let job = |step: &str, key, ledger: &Ledger| {
            Job::new(
                &json!({"metadata": {"name": "job"}, "spec": {"step": step}}),
                &set,
                Some(key),
                ledger,
            )
        };
        let done = Object::new(
            json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
        );
        assert!(job("one", &old, &ledger).note(Some(&done), &mut ledger));
        assert!(!job("two", &old, &ledger).has_run());

        job("one", &new, &ledger).note(None, &mut ledger);
        assert_eq!(["one", "two"].map(|step| job(step, &new, &ledger).has_run()), [true, false]);
    }
}
