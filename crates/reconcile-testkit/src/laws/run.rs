//! A controller at work in a trial: the steps that the checks share.

use std::sync::Arc;
use std::time::Duration;

use kube::api::PostParams;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::external::Switch;
use super::made::Made;
use super::object::{Id, is_terminating, uid};
use super::{Canary, Subject, Trial, Verdict};
use crate::controller::prepare;
use crate::explore::LaggingProxy;
use crate::sandbox::Sandbox;
use crate::{
    Audit, Cluster, Controller, DEADLINE, Mark, OrFail, Process, Request, Requests, Scope, User,
    eventually, unique,
};

const NAMESPACE_PREFIX: &str = "law-trial";
const POLL: Duration = Duration::from_millis(50);
/// How many silences a controller may interrupt after it has said that it is done.
const SETTLING_ROUNDS: usize = 8;

pub(super) struct Run<'a> {
    pub subject: &'a Subject,
    pub trial: Trial,
    pub scope: Scope,
    pub audit: Audit,
    pub id: Id,
    /// What the subject's Secret holds at first.
    pub canary: Canary,
    /// What was applied before the controller started, as the server returned it.
    pub inputs: Vec<Value>,
    /// The second namespace, which has the same inputs.
    pub elsewhere: Option<Scope>,
    pub proxy: Option<Arc<LaggingProxy>>,
    pub user: User,
    start: Mark,
    made: Mutex<Made>,
    controller: Running,
}

/// What a check needs beyond a namespace, a folder and a controller.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Needs {
    Nothing,
    AProxy,
    TwoNamespaces,
    TheWholeCluster,
}

enum Running {
    Probed(Controller),
    Plain(Process),
}

impl<'a> Run<'a> {
    /// Runs `check` in a new trial, and returns its verdict and the end of the controller's log.
    pub async fn with(
        subject: &'a Subject,
        cluster: &Cluster,
        needs: Needs,
        check: impl AsyncFnOnce(&mut Self) -> Verdict,
    ) -> (Verdict, String) {
        let _turn = subject.turn(needs == Needs::TheWholeCluster).await;
        let sandbox = Sandbox::new().or_fail("create a temporary folder");
        let mut run = Box::pin(Self::start(subject, cluster, needs, &sandbox)).await;
        let verdict = Box::pin(check(&mut run)).await;
        // The next trial's controller may watch the whole cluster.
        run.process().kill();
        run.id.destroy(&run.scope).await;
        (verdict, run.process().log_tail())
    }

    async fn start(
        subject: &'a Subject,
        cluster: &Cluster,
        needs: Needs,
        sandbox: &Sandbox,
    ) -> Self {
        let (scope, canary) = (cluster.namespace(NAMESPACE_PREFIX).await, Canary::new());
        let inputs = subject.install(&scope, &canary).await;
        let mut trial = Trial::new(subject, scope.name(), sandbox.folder());
        let (mut user, audit) = (cluster.admin_user("subject").await, cluster.audit());
        let (mut elsewhere, mut proxy) = (None, None);
        if needs == Needs::TwoNamespaces {
            let second = elsewhere.insert(cluster.namespace(NAMESPACE_PREFIX).await);
            subject.install(second, &canary).await;
            trial.add_namespace(second.name());
        } else if needs == Needs::AProxy {
            let kubeconfig = sandbox.folder().join("proxy.kubeconfig");
            proxy = Some(Arc::new(LaggingProxy::start(&user, &kubeconfig).await));
            user = User::connect(user.name(), kubeconfig).await;
        }
        let (start, mut command) = (audit.mark(), (subject.command)(&trial));
        let controller = if subject.probes {
            let mut controller = Controller::spawn(command, &user);
            controller.wait_until_ready().await;
            Running::Probed(controller)
        } else {
            prepare(&mut command, user.kubeconfig());
            Running::Plain(Process::spawn(command))
        };
        let id = Id::of(&(subject.manifest)(0));
        let made = Mutex::new(Made::since(start));
        Self {
            subject,
            trial,
            scope,
            audit,
            id,
            canary,
            inputs,
            elsewhere,
            proxy,
            user,
            start,
            made,
            controller,
        }
    }

    pub fn process(&mut self) -> &mut Process {
        match &mut self.controller {
            Running::Probed(controller) => controller,
            Running::Plain(process) => process,
        }
    }

    /// A scrape, which is empty for a controller without probes.
    pub async fn metrics(&self) -> String {
        match &self.controller {
            Running::Probed(controller) => controller.metrics().await.to_string(),
            Running::Plain(_) => String::new(),
        }
    }

    /// Starts the controller again, and waits until it has asked for the object's kind.
    pub async fn restart(&mut self) -> Verdict<()> {
        self.process().kill();
        let mark = self.audit.mark();
        self.process().restart();
        if let Running::Probed(controller) = &mut self.controller {
            controller.wait_until_ready().await;
        }
        let (_, plural) = self.id.resource(&self.scope).await;
        let looked = async || match self.requests_since(mark).await.resource(&plural).len() {
            0 => Err(format!("the restarted controller has not asked for {plural}")),
            _ => Ok(()),
        };
        wait(self.subject.patience.max(DEADLINE), looked).await
    }

    /// Creates the object at edit 0, and waits until it is ready. No law is at stake yet.
    pub async fn create(&self) -> Value {
        self.prepare(0).await
    }

    /// The same for any edit.
    pub async fn prepare(&self, edit: usize) -> Value {
        self.apply(edit).await;
        let ready = wait(self.subject.patience.max(DEADLINE), async || self.ready().await).await;
        ready.unwrap_or_else(|seen| panic!("no law can be checked: {seen}"))
    }

    pub async fn apply(&self, edit: usize) -> Value {
        self.scope.apply((self.subject.manifest)(edit)).await
    }

    /// Replaces the object with what `rewrite` makes of it.
    pub async fn put(&self, rewrite: impl Fn(Value) -> Value) {
        let api = self.scope.api(&self.id.api_version, &self.id.kind).await;
        let params = PostParams { dry_run: false, field_manager: Some("kubectl".into()) };
        eventually("the object to be replaced", || async {
            let live = self.object().await;
            let version = live["metadata"]["resourceVersion"].clone();
            let mut object = rewrite(live);
            object["metadata"]["resourceVersion"] = version;
            let object = serde_json::from_value(object).or_fail("read the manifest");
            api.replace(&self.id.name, &params, &object).await
        })
        .await;
    }

    /// The object, or `Null` if it is gone.
    pub async fn object(&self) -> Value {
        self.id.find(&self.scope).await.unwrap_or_default()
    }

    /// Gives the object a new version, and the same generation.
    pub async fn touch(&self) {
        let annotations = json!({"testkit.fixpoint.dev/touched": unique("at")});
        self.id.try_patch(&self.scope, json!({"metadata": {"annotations": annotations}})).await;
    }

    /// The inputs that are in the namespace.
    pub fn local_inputs(&self) -> impl Iterator<Item = &Value> {
        self.inputs.iter().filter(|input| input["metadata"]["namespace"] == self.scope.name())
    }

    /// Applies an edit, and waits until the object is ready. `when` describes the occasion.
    pub async fn edit(&self, edit: usize, when: &str) -> Verdict<Value> {
        self.apply(edit).await;
        self.wait(when, async || self.ready().await).await
    }

    /// Waits until the object, whose deletion was asked for, is gone.
    pub async fn gone(&self, when: &str) -> Verdict<()> {
        let gone = async || match self.id.find(&self.scope).await {
            None => Ok(()),
            Some(object) => Err(format!(
                "{} is stuck on the finalizers {}, with the status {}",
                self.id, object["metadata"]["finalizers"], object["status"],
            )),
        };
        self.wait(when, gone).await
    }

    /// Polls `holds` for as long as the subject's patience lasts.
    pub async fn wait<T>(&self, when: &str, holds: impl AsyncFn() -> Verdict<T>) -> Verdict<T> {
        wait(self.subject.patience, holds).await.map_err(|seen| format!("{when}, {seen}"))
    }

    /// Waits for a pause in the controller's writes. Only the first law minds if none comes.
    pub async fn settle(&self) {
        self.pause(Request::is_mutating).await;
    }

    /// Waits for a pause in the requests that are `relevant`, but not for ever.
    pub async fn pause(&self, relevant: impl Fn(&Request) -> bool) {
        for _ in 0..SETTLING_ROUNDS {
            let (mark, calls) = (self.audit.mark(), self.calls().len());
            sleep(self.subject.rest / 2).await;
            let is_busy = self.calls().iter().skip(calls).any(|call| !call.starts_with("read"));
            if !is_busy && !self.requests_since(mark).await.iter().any(&relevant) {
                break;
            }
        }
    }

    /// Gives the controller time to answer what happened since `mark`. It need not.
    pub async fn let_react(&self, mark: Mark) {
        let wrote = async || match self.requests_since(mark).await.mutating().len() {
            0 => Err(String::new()),
            _ => Ok(()),
        };
        let _ = wait(self.subject.rest * 4, wrote).await;
        self.settle().await;
    }

    pub async fn requests(&self) -> Requests {
        self.requests_since(self.start).await
    }

    /// The controller's requests, apart from any for what other trials left behind.
    pub async fn requests_since(&self, mark: Mark) -> Requests {
        self.audit.since(mark).await.by(&self.user).matching(|request| {
            self.trial.has_namespace(&request.namespace)
                || !request.namespace.starts_with(NAMESPACE_PREFIX)
        })
    }

    /// What the controller created in the trial and still exists, but for Events and Leases.
    pub async fn made(&self) -> Vec<Value> {
        let (mut made, now) = (self.made.lock().clone(), self.audit.mark());
        let requests = self.requests_since(made.read_to).await;
        made.add(&requests.matching(|request| self.trial.has_namespace(&request.namespace)), now);
        self.made.lock().clone_from(&made);
        made.existing(&self.scope).await
    }

    /// Removes what a deleted object has left, and `others`.
    pub async fn clear_away(&self, others: &[Value]) {
        for object in self.children().await.iter().chain(others) {
            Id::of(object).destroy(&self.scope).await;
        }
    }

    /// Waits for the garbage collector to take the children of objects that are gone. It may need
    /// half a minute to notice a new kind, which is no fault of the controller's.
    pub async fn collected(&self) {
        let none_waits = async || {
            let living = self.scope.list(&self.id.api_version, &self.id.kind).await;
            let is_gone = |owner: &Value| {
                owner["kind"] == *self.id.kind && !living.iter().any(|it| owner["uid"] == uid(it))
            };
            let mut children = self.children().await;
            children.retain(|child| {
                let owners = child["metadata"]["ownerReferences"].as_array();
                !is_terminating(child) && owners.is_some_and(|owners| owners.iter().all(is_gone))
            });
            if children.is_empty() { Ok(()) } else { Err(String::new()) }
        };
        let _ = wait(DEADLINE, none_waits).await;
    }

    pub async fn children(&self) -> Vec<Value> {
        self.made().await.into_iter().filter(|object| (self.subject.is_child)(object)).collect()
    }

    /// The ids of the external things.
    pub fn things(&self) -> Vec<String> {
        self.subject.external.iter().flat_map(|external| external.things(&self.trial)).collect()
    }

    /// The external system's journal.
    pub fn calls(&self) -> Vec<String> {
        self.subject.external.iter().flat_map(|external| external.calls(&self.trial)).collect()
    }

    pub fn unreadable(&self) -> Option<&'a Switch> {
        self.subject.external.as_ref()?.unreadable.as_ref()
    }

    pub fn unreachable(&self) -> Option<&'a Switch> {
        self.subject.external.as_ref()?.unreachable.as_ref()
    }

    async fn ready(&self) -> Verdict<Value> {
        match self.id.find(&self.scope).await {
            Some(object) if (self.subject.is_ready)(&object) => Ok(object),
            Some(object) => Err(format!(
                "{} is not ready at generation {}, with the status {}",
                self.id, object["metadata"]["generation"], object["status"],
            )),
            None => Err(format!("{} is gone", self.id)),
        }
    }
}

async fn wait<T>(patience: Duration, holds: impl AsyncFn() -> Verdict<T>) -> Verdict<T> {
    let started = Instant::now();
    loop {
        let waited = started.elapsed();
        match holds().await {
            Err(_) if waited < patience => sleep(POLL.max(waited / 10)).await,
            verdict => return verdict.map_err(|seen| format!("{seen} (waited {patience:?})")),
        }
    }
}
