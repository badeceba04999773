//! One pass through a scenario.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::try_join_all;
use http::Method;
use kube::Client;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::point::{Point, Visit};
use super::proxy::{Listener, Proxy};
use super::state::{self, State, send, text};
use super::traffic::Traffic;
use super::{Scenario, Step, difference};
use crate::controller::prepare;
use crate::sandbox::Sandbox;
use crate::{Cluster, DEADLINE, OrFail, Process, Scope, eventually};

const POLL: Duration = Duration::from_millis(25);
/// The silence after which a step without a fault is compared. A difference is given more time.
const PAUSE: Duration = Duration::from_millis(300);
/// After this, a difference is printed, though a slow retry may yet mend it.
const LONG_SILENCE: Duration = Duration::from_secs(15);
const MOST_RESTARTS: usize = 5;
/// In every namespace, whether or not the controller looks at their kinds.
const FIXTURES: [&str; 2] = ["/serviceaccounts/default", "/configmaps/kube-root-ca.crt"];

/// One run's own namespace and folder. It dereferences to an administrator's [`Scope`] there,
/// which does not go through the proxy.
///
/// The run's objects are deleted when it ends. Put the namespace's [name](Scope::name) in the name
/// of a cluster-scoped object that a step makes for the controller, and that goes too.
#[derive(Clone)]
pub struct Run {
    scope: Scope,
    folder: PathBuf,
    notes: Rc<RefCell<Vec<String>>>,
}

impl Run {
    /// An empty folder, for the outside world and the controller's files. It survives restarts.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Has the report say that this run took another way, such as one that needs a person.
    pub fn note(&self, text: &str) {
        self.notes.borrow_mut().push(text.to_owned());
    }
}

impl Deref for Run {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

pub(super) struct Outcome {
    /// After each step that it completed.
    pub states: Vec<State>,
    pub visits: Vec<Visit>,
    pub fired: bool,
    pub notes: Vec<String>,
    pub problem: Option<Problem>,
}

pub(super) struct Problem {
    pub step: String,
    pub what: String,
    /// The step's writes, and the end of the log.
    pub context: String,
}

/// What all runs of a scenario share.
pub(super) struct Stage<'a, 'steps> {
    pub scenario: &'a Scenario<'steps>,
    pub cluster: &'a Cluster,
    pub upstream: Client,
}

struct Attempt<'a, 'steps> {
    scenario: &'a Scenario<'steps>,
    run: Run,
    point: Option<&'a Point>,
    expected: Option<&'a [State]>,
    deadline: Duration,
    traffic: Arc<Mutex<Traffic>>,
    controller: Arc<Mutex<Process>>,
}

impl Stage<'_, '_> {
    /// Runs the scenario with a fault at `point`, if any, and holds it to the `expected` states.
    pub async fn run(&self, point: Option<&Point>, expected: Option<&[State]>) -> Outcome {
        let scenario = self.scenario;
        let sandbox = Sandbox::new().or_fail("create a temporary folder");
        let (folder, kubeconfig) = (sandbox.folder().join("run"), sandbox.folder().join("config"));
        std::fs::create_dir(&folder).or_fail("create the run's folder");
        let deadline =
            if point.is_some() { scenario.deadline } else { DEADLINE.max(scenario.deadline) };
        let scope = self.cluster.namespace("explore").await.with_deadline(deadline);
        let run = Run { scope, folder, notes: Rc::default() };

        let listener = Listener::bind(&kubeconfig, run.name()).await;
        let mut command = (scenario.controller)(&run);
        prepare(&mut command, &kubeconfig);
        let controller = Arc::new(Mutex::new(Process::spawn(command)));
        let traffic = Arc::new(Mutex::new(Traffic::new(run.name(), point.cloned())));
        let proxy = Proxy {
            upstream: self.upstream.clone(),
            admin: run.client(),
            traffic: Arc::clone(&traffic),
            controller: Arc::downgrade(&controller),
        };
        let attempt = Attempt { scenario, run, point, expected, deadline, traffic, controller };

        let mut states = Vec::new();
        let result = tokio::select! {
            biased;
            result = attempt.take_steps(&mut states) => result,
            what = attempt.supervise() => Err(what),
            never = listener.serve(proxy) => match never {},
        };
        attempt.controller.lock().kill();
        let problem = result.err().map(|what| attempt.problem(states.len(), what));
        eventually("the run's objects to go", || async {
            match attempt.clean_up().await.map_err(|error| error.to_string())? {
                Some(path) => Err(path),
                None => Ok(()),
            }
        })
        .await;
        let traffic = attempt.traffic.lock();
        let (visits, notes) = (traffic.visits.clone(), attempt.run.notes.take());
        Outcome { states, visits, fired: traffic.fired, notes, problem }
    }
}

impl Attempt<'_, '_> {
    async fn take_steps(&self, states: &mut Vec<State>) -> Result<(), String> {
        for (index, (name, step)) in self.scenario.steps.iter().enumerate() {
            self.traffic.lock().begin(name);
            if index == 0 {
                // So that the first step's objects arrive as events in every run.
                self.silence(PAUSE, Instant::now(), self.deadline.max(DEADLINE)).await?;
            }
            match step {
                Step::Act(action) => {
                    let acted = AssertUnwindSafe(action(self.run.clone())).catch_unwind().await;
                    acted.map_err(|panic| format!("the step failed: {}", message(&*panic)))?;
                }
                Step::Restart => self.restart_quietly(name).await?,
            }
            states.push(self.settle(name, self.expected.map(|states| &states[index])).await?);
            let due = self.point.is_some_and(|point| point.site.step == *name);
            if due && !self.traffic.lock().fired {
                break;
            }
        }
        Ok(())
    }

    async fn restart_quietly(&self, step: &str) -> Result<(), String> {
        self.controller.lock().restart();
        self.traffic.lock().restarted("the scenario asked for it");
        self.silence(self.scenario.quiet, Instant::now(), self.deadline.max(DEADLINE)).await?;
        let traffic = self.traffic.lock();
        if traffic.visits.iter().any(|(site, _)| site.step == step && site.is_write()) {
            return Err("the controller wrote after a restart, with nothing changed".into());
        }
        Ok(())
    }

    /// Restarts the controller as a kubelet would. Returns when it should not have ended.
    async fn supervise(&self) -> String {
        let mut restarts = 0;
        loop {
            sleep(POLL).await;
            let Some(status) = self.controller.lock().exit_status() else { continue };
            if !self.traffic.lock().fired || restarts == MOST_RESTARTS {
                return format!("the controller ended with {status}");
            }
            restarts += 1;
            if status.signal() != Some(Signal::KILL.as_raw()) {
                self.run.note(&format!("the controller ended with {status}, and was restarted"));
            }
            self.traffic.lock().restarted(&status.to_string());
            self.controller.lock().restart();
        }
    }

    /// Waits for silence in the `expected` state or, with none, in a state that holds still.
    async fn settle(&self, step: &str, expected: Option<&State>) -> Result<State, String> {
        // Only a recording, or the step with the fault, has a retry or a loop to wait for.
        let brief = self.point.is_some_and(|point| point.site.step != step);
        let window = if brief { PAUSE } else { self.scenario.quiet };
        let patience = if expected.is_some() { self.scenario.deadline } else { self.deadline };
        let (start, mut earlier, mut told) = (Instant::now(), None, false);
        loop {
            let since = self.silence(window, start, patience).await?;
            let state =
                self.state().await.map_err(|error| format!("cannot read state: {error}"))?;
            let lines = expected.or(earlier.as_ref()).map(|it| difference::between(it, &state));
            match lines {
                Some(lines) if lines.is_empty() => {
                    if self.quiet_since() == Some(since) {
                        return Ok(state);
                    }
                }
                Some(lines) if Instant::now() > self.end(start, patience) => {
                    let other =
                        if expected.is_some() { "the undisturbed run's" } else { "its last" };
                    return Err(format!(
                        "the state differs from {other}:\n  {}",
                        lines.join("\n  ")
                    ));
                }
                Some(lines) if since.elapsed() > LONG_SILENCE && !told => {
                    told = true;
                    let run = self.point.map_or_else(|| "no fault".to_owned(), Point::to_string);
                    println!("waiting {run}, in {step}:\n  {}", lines.join("\n  "));
                }
                // Each look is a list of every kind, so they get rarer as the silence lasts.
                _ => sleep(PAUSE.max(since.elapsed() / 8)).await,
            }
            earlier = Some(state);
        }
    }

    /// Waits until the controller has been quiet for `window`, and returns since when.
    async fn silence(
        &self,
        window: Duration,
        start: Instant,
        patience: Duration,
    ) -> Result<Instant, String> {
        loop {
            let end = self.end(start, patience);
            match self.quiet_since() {
                Some(since) if since.elapsed() >= window => return Ok(since),
                Some(since) if since < end => {}
                _ if Instant::now() < end => {}
                _ if self.traffic.lock().connected.is_some() => {
                    return Err("the controller does not stop writing".into());
                }
                _ => return Err("the controller has sent no request to $KUBECONFIG".into()),
            }
            sleep(POLL).await;
        }
    }

    /// When a wait that began at `start` is over. The time that a process takes to start is extra.
    fn end(&self, start: Instant, patience: Duration) -> Instant {
        match self.traffic.lock().connected {
            Some(connected) => start.max(connected) + patience,
            None => start + patience + DEADLINE,
        }
    }

    fn quiet_since(&self) -> Option<Instant> {
        let running = self.controller.lock().exit_status().is_none();
        self.traffic.lock().quiet_since().filter(|_| running)
    }

    async fn state(&self) -> kube::Result<State> {
        let objects = self.objects().await?.into_iter().map(|(_, object)| object).collect();
        let outside = self.scenario.outside.as_ref().map(|observe| observe(&self.run));
        let folder = self.run.folder.to_string_lossy();
        let own = [(&*folder, "<folder>"), (self.run.name(), "<namespace>")];
        Ok(state::normalise(objects, outside, &own, &self.scenario.rules))
    }

    /// Each object with its path. Those outside the namespace come first.
    async fn objects(&self) -> kube::Result<Vec<(String, Value)>> {
        let paths: Vec<_> = {
            let traffic = self.traffic.lock();
            traffic.elsewhere.keys().chain(traffic.collections.values()).cloned().collect()
        };
        let client = self.run.client();
        let answers = try_join_all(paths.iter().map(|path| send(&client, Method::GET, path, None)));
        let mut objects = Vec::new();
        for (path, answer) in paths.iter().zip(answers.await?) {
            let Some(answer) = answer else { continue };
            if answer["metadata"]["name"].is_string() {
                objects.push((path.clone(), answer));
                continue;
            }
            for mut item in answer["items"].as_array().into_iter().flatten().cloned() {
                item["kind"] = text(&answer["kind"]).strip_suffix("List").into();
                objects.push((format!("{path}/{}", text(&item["metadata"]["name"])), item));
            }
        }
        objects.retain(|(path, _)| !FIXTURES.iter().any(|fixture| path.ends_with(fixture)));
        Ok(objects)
    }

    /// Deletes what the next run's controller might otherwise act on, and names one such object.
    async fn clean_up(&self) -> kube::Result<Option<String>> {
        let (client, mut found) = (self.run.client(), None);
        for (path, object) in self.objects().await? {
            let created = self.traffic.lock().elsewhere.get(&path) == Some(&true);
            if created || path.contains(self.run.name()) {
                send(&client, Method::DELETE, &path, None).await?;
                // The server's own finalizer on a CRD removes the kind's objects.
                if object["metadata"]["finalizers"].is_array()
                    && object["kind"] != "CustomResourceDefinition"
                {
                    let release = json!({"metadata": {"finalizers": null}});
                    send(&client, Method::PATCH, &path, Some(release)).await?;
                }
                found = Some(path);
            }
        }
        Ok(found)
    }

    fn problem(&self, step: usize, what: String) -> Problem {
        const WRITES_SHOWN: usize = 60;
        let history = &self.traffic.lock().history;
        let shown = &history[..history.len().min(WRITES_SHOWN)];
        let context = format!(
            "---- the first {} things that happened in the step ----\n{}\n{}",
            shown.len(),
            shown.join("\n"),
            self.controller.lock().log_tail(),
        );
        let step = self.scenario.steps.get(step).map(|(name, _)| name.clone()).unwrap_or_default();
        Problem { step, what, context }
    }
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}
