//! The description of a controller that the checks work from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::accidents::Stop;
use super::canary::LAST_APPLIED;
use super::{Accident, Canary, External};
use crate::explore::Scenario;
use crate::{OrFail, Scope, condition};

type Predicate = Arc<dyn Fn(&Value) -> bool + Send + Sync>;
type Effects = Arc<dyn Fn(&Value) -> Vec<String> + Send + Sync>;
type Typo = Arc<dyn Fn(&mut Value) + Send + Sync>;

/// A controller, an object of a namespaced kind for it to work on, and their surroundings.
#[derive(Clone)]
#[must_use]
pub struct Subject {
    pub(super) command: Arc<dyn Fn(&Trial) -> Command + Send + Sync>,
    pub(super) manifest: Arc<dyn Fn(usize) -> Value + Send + Sync>,
    pub(super) given: Vec<Value>,
    pub(super) secret: Option<(String, String)>,
    pub(super) external: Option<External>,
    pub(super) is_ready: Predicate,
    pub(super) is_child: Predicate,
    pub(super) probes: bool,
    pub(super) edits: usize,
    pub(super) exploring: Arc<dyn Fn(Scenario<'_>) -> Scenario<'_> + Send + Sync>,
    pub(super) patience: Duration,
    pub(super) rest: Duration,
    pub(super) effects: Option<Effects>,
    pub(super) typos: Vec<(Typo, String)>,
    pub(super) stops: Vec<Stop>,
    pub(super) left_out: Vec<(Accident, String)>,
    pub(super) concurrent: u16,
    turns: Arc<Semaphore>,
}

/// The surroundings of one check.
#[derive(Clone, Debug)]
pub struct Trial {
    namespaces: Vec<String>,
    folder: PathBuf,
}

impl Trial {
    pub(super) fn new(subject: &Subject, namespace: &str, folder: &Path) -> Self {
        if let Some(own) = subject.external.as_ref().and_then(|external| external.folder.as_ref()) {
            fs::create_dir_all(folder.join(own)).or_fail("create the folder of external things");
        }
        Self { namespaces: vec![namespace.to_owned()], folder: folder.to_owned() }
    }

    /// The namespace that holds the object.
    pub fn namespace(&self) -> &str {
        &self.namespaces[0]
    }

    /// Every namespace that the controller must watch, separated by commas. There is a second one
    /// only for [`Accident::CopyElsewhere`].
    pub fn namespaces(&self) -> String {
        self.namespaces.join(",")
    }

    pub(super) fn add_namespace(&mut self, name: &str) {
        self.namespaces.push(name.to_owned());
    }

    pub(super) fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.iter().any(|own| own == name)
    }

    /// A new folder, which outlives restarts of the controller and goes with the trial.
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

impl Subject {
    /// `command` runs the controller, as [`Controller::spawn`](crate::Controller::spawn) does, for
    /// a user who may do anything. Leave leader election off, as the checks kill it.
    ///
    /// `manifest` gives the object at edit 0, 1, 2 and so on. Keep its name, and keep it equally
    /// large, so that any growth is the controller's doing. Let each edit swap a child for another,
    /// so that there is something to prune, and leave one that no edit takes away.
    pub fn new(
        command: impl Fn(&Trial) -> Command + Send + Sync + 'static,
        manifest: impl Fn(usize) -> Value + Send + Sync + 'static,
    ) -> Self {
        Self {
            command: Arc::new(command),
            manifest: Arc::new(manifest),
            given: Vec::new(),
            secret: None,
            external: None,
            is_ready: Arc::new(is_ready),
            is_child: Arc::new(|_| true),
            probes: true,
            edits: 20,
            exploring: Arc::new(|scenario| scenario),
            patience: Duration::from_mins(1),
            rest: Duration::from_secs(2),
            effects: None,
            typos: Vec::new(),
            stops: Vec::new(),
            left_out: Vec::new(),
            concurrent: 1,
            turns: Arc::new(Semaphore::new(1)),
        }
    }

    /// Adds an object that is applied before the controller starts, such as a CRD or an input.
    pub fn given(mut self, object: Value) -> Self {
        self.given.push(object);
        self
    }

    /// Names the Secret and the key that the manifest refers to. The checks create it.
    pub fn secret(self, name: &str, key: &str) -> Self {
        Self { secret: Some((name.to_owned(), key.to_owned())), ..self }
    }

    /// Says how to see what the controller keeps outside the cluster.
    pub fn external(self, external: External) -> Self {
        Self { external: Some(external), ..self }
    }

    /// Says when the controller has finished with the object's present spec.
    ///
    /// By default that is `Ready=True`, with an `observedGeneration` in the condition or the status
    /// that equals the generation.
    pub fn ready_when(self, is_ready: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { is_ready: Arc::new(is_ready), ..self }
    }

    /// Says which of the objects that the controller creates in the namespace are children that it
    /// keeps in place, unlike records of past runs. By default all but Events and Leases are.
    pub fn children(self, is_child: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        Self { is_child: Arc::new(is_child), ..self }
    }

    /// For a controller that edits other people's objects. `effects` gets each object that was
    /// [given](Self::given) in the namespace, as it is now, and names what the controller has put
    /// there, such as `web has a sidecar`. Like a child, an effect must not be lost or left behind.
    pub fn effects(self, effects: impl Fn(&Value) -> Vec<String> + Send + Sync + 'static) -> Self {
        Self { effects: Some(Arc::new(effects)), ..self }
    }

    /// Adds a mistake in the manifest, for [`Accident::Typo`]. It must lose nothing, and a condition
    /// or the server's refusal must have `words` in it.
    pub fn typo(mut self, make: impl Fn(&mut Value) + Send + Sync + 'static, words: &str) -> Self {
        self.typos.push((Arc::new(make), words.to_owned()));
        self
    }

    /// Lets the controller stop after these accidents, where the intent is unclear, with `words` in
    /// a condition. Otherwise the object, or its copy, must become ready and go when it is deleted.
    ///
    /// `remedy` is the merge patch to the object that the condition asks for. The check sends it, and
    /// carries on. A stop without one ends the trial, and is not allowed in a deletion.
    pub fn may_stop(mut self, accidents: &[Accident], words: &str, remedy: Option<Value>) -> Self {
        assert!(!words.is_empty(), "a stop must say something");
        let stop = Stop { accident: Accident::Typo, words: words.to_owned(), remedy };
        self.stops.extend(accidents.iter().map(|&accident| Stop { accident, ..stop.clone() }));
        self
    }

    /// Leaves accidents out of law 8. The evidence gives the `reason`.
    pub fn without(mut self, accidents: &[Accident], reason: &str) -> Self {
        assert!(!reason.trim().is_empty(), "say why {accidents:?} cannot be staged");
        self.left_out.extend(accidents.iter().map(|&accident| (accident, reason.to_owned())));
        self
    }

    /// Lets this many trials run at once, in place of one. Only for a controller that keeps to
    /// [`Trial::namespaces`] and [`Trial::folder`].
    pub fn concurrent(self, trials: u16) -> Self {
        let concurrent = trials.max(1);
        Self { concurrent, turns: Arc::new(Semaphore::new(concurrent.into())), ..self }
    }

    /// For a program without `--metrics-bind-address` and `--health-probe-bind-address`.
    /// It gets `KUBECONFIG` alone, and its metrics are not checked.
    pub fn without_probes(self) -> Self {
        Self { probes: false, ..self }
    }

    /// How many edits [`Law::Bounded`](super::Law::Bounded) makes: 20 by default, and at least 8.
    /// Make it twice the longest history that the controller keeps.
    pub fn edits(self, edits: usize) -> Self {
        assert!(edits >= 8, "{edits} edits cannot tell growth from noise: make at least 8");
        Self { edits, ..self }
    }

    /// Adjusts the scenario of [`Law::CrashAnywhere`](super::Law::CrashAnywhere), as in
    /// `|scenario| scenario.sample(20).parallel(4)`. It is called `laws`, and its steps are
    /// `create`, `edit` and `delete`.
    pub fn exploring(
        self,
        adjust: impl Fn(Scenario<'_>) -> Scenario<'_> + Send + Sync + 'static,
    ) -> Self {
        Self { exploring: Arc::new(adjust), ..self }
    }

    /// How long the controller may take over a step before that is a violation: a minute by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// How long a check watches for something that must not happen: two seconds by default.
    /// To cover the controller's timers, make it longer than they are.
    pub fn rest(self, rest: Duration) -> Self {
        Self { rest, ..self }
    }

    /// Waits until a trial may start, beside others or `alone`.
    pub(super) async fn turn(&self, alone: bool) -> SemaphorePermit<'_> {
        let turns = self.turns.acquire_many(if alone { self.concurrent.into() } else { 1 });
        turns.await.or_fail("wait for a turn")
    }

    /// Applies what was given and then the Secret, and returns the results.
    pub(super) async fn install(&self, scope: &Scope, canary: &Canary) -> Vec<Value> {
        let mut inputs = Vec::new();
        for object in self.given.iter().cloned().chain(self.secret_holding(canary)) {
            inputs.push(scope.install(object).await);
        }
        inputs
    }

    /// The subject's Secret, if it has one, holding `canary`.
    pub(super) fn secret_holding(&self, canary: &Canary) -> Option<Value> {
        let (name, key) = self.secret.as_ref()?;
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "stringData": {key: canary.value()},
        });
        // As `kubectl apply` leaves it, so that copying the Secret's annotations counts as a leak.
        secret["metadata"]["annotations"] = json!({LAST_APPLIED: secret.to_string()});
        Some(secret)
    }
}

fn is_ready(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    let observed =
        ready.get("observedGeneration").unwrap_or(&object["status"]["observedGeneration"]);
    ready["status"] == "True" && *observed == object["metadata"]["generation"]
}
