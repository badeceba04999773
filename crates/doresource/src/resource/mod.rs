//! `DoResource`: one external resource.
//!
//! A pass observes the inputs ([`observe`]), lets [`decide`] pick each step and carries it
//! out ([`converge`], [`teardown`]), and reports once ([`report`]).

mod adopt;
pub mod annotations;
mod compare;
mod connection;
mod converge;
mod create;
mod decide;
mod desired;
mod drain;
pub mod graph;
mod initial;
mod ledger;
mod observe;
mod owner;
mod record;
mod report;
#[cfg(test)]
mod samples;
mod system;
mod takeover;
mod teardown;
mod update;
mod users;
pub mod validate;

use std::{sync::Arc, time::Duration};

use operator_shell::Next;
use reconcile_core::{
    finalize,
    object::{Key, Object},
};
use serde_json::{Map, Value, json};

pub use self::ledger::{Ledger, is_kept_for};
use self::{record::Resource, system::System};
use crate::{
    api::{DoResourceSpec, names},
    context::{Context, spec_of},
    fault::{Fault, Reason, compact},
    lanes::{self, Place},
    provider::Provider,
};

pub const CONTROLLER: &str = "doresource";
/// The reason of a condition while a deletion waits for what uses the resource.
pub const BLOCKED: &str = "BlockedByDependents";
const ANNOTATION_ATTEMPTS: usize = 5;

/// How a pass that did not fail ended.
enum Outcome {
    /// The resource exists, and nothing is left to do. Holds the digest of its inputs if they
    /// have been applied.
    Synced(Option<String>),
    /// The resource cannot be updated until someone changes something. Polls go on.
    Held(Fault),
    /// The resource is as wanted, and the deletion of the one that it replaced waits for these.
    Retiring(String),
    /// The resource has vanished, and the next pass will make another.
    Vanished,
    /// The resource does not exist, and may not be created.
    Absent,
    /// A reference has no value yet.
    Waiting(String),
    /// Deletion waits for these.
    Blocked(String),
    /// One of doplane's Jobs is being waited for, or has just been read.
    Draining,
    /// Its lane is full, and will queue it again.
    Queued,
    /// The object is gone, or no longer holds our finalizer.
    Released,
}

/// One reconcile of one object.
struct Pass<'a> {
    context: &'a Context,
    object: Object,
    spec: DoResourceSpec,
    /// Whether something that the spec asks for is known to be missing.
    behind: bool,
    /// The status that was written during a slow create.
    interim: Option<Value>,
}

/// The part of a pass that talks to a provider.
struct Work<'a, 'p> {
    pass: &'a mut Pass<'p>,
    ledger: &'a mut Ledger<'p>,
    provider: &'a Provider<'a>,
}

pub async fn reconcile(context: Arc<Context>, key: Key) -> Result<Next, Fault> {
    let Some(mut object) = context.ours(&context.watches.resources, &key) else {
        context.polls.forget(&key);
        if context.watches.resources.get(&key).is_none() {
            context.store.remove_if_empty(&key).await?;
        }
        return Ok(Next::Done);
    };
    let spec: DoResourceSpec = match spec_of(&object) {
        Ok(spec) => spec,
        Err(fault) => return report::report(&context, &object, None, Err(fault), true).await,
    };
    let mut pass = Pass::new(&context, object.clone(), spec);
    let mut ledger = None;
    let outcome = Box::pin(pass.run(&mut ledger)).await;
    if ledger.as_ref().is_some_and(Ledger::outputs_changed) {
        // A masked output can change with no change to status.
        context.queues.wake_referrers(&context.watches, &key);
    }
    if let Some(status) = pass.interim {
        let mut shown = object.into_value();
        shown["status"] = status;
        object = Object::new(shown);
    }
    report::report(&context, &object, ledger.as_ref(), outcome, pass.behind).await
}

impl<'p> Pass<'p> {
    fn new(context: &'p Context, object: Object, spec: DoResourceSpec) -> Self {
        Self { context, object, spec, behind: false, interim: None }
    }

    async fn run(&mut self, loaded: &mut Option<Ledger<'p>>) -> Result<Outcome, Fault> {
        if self.object.is_terminating() && !self.object.has_finalizer(names::FINALIZER) {
            return Ok(Outcome::Released);
        }
        if let Some(cause) = annotations::paused_by(&self.object, &self.spec) {
            return Err(Reason::ReconcilePaused.because(cause));
        }
        if self.drain_jobs().await? {
            return Ok(Outcome::Draining);
        }
        if self.object.is_terminating() {
            let Some(_place) = self.enter_lane() else { return Ok(Outcome::Queued) };
            return Box::pin(self.tear_down(loaded)).await;
        }
        let (context, token) = (self.context, self.spec.token.clone());
        let binding = context.bind_resource(self.namespace(), &self.spec).await?;
        match finalize::add(&context.watches.resources.objects(), &self.object, names::FINALIZER)
            .await?
        {
            Some(held) if held.generation() == self.object.generation() => self.object = held,
            _ => return Err(Reason::Conflict.because("the object has just changed")),
        }
        // Only now, so that resources get their finalizers while their runner starts.
        let Some(_place) = self.enter_lane() else { return Ok(Outcome::Queued) };
        let ledger = loaded.insert(self.load_ledger().await?);
        if let Some(earlier) = ledger.in_the_way() {
            decide::may_displace(&annotations::wanted(&self.object, &self.spec), earlier)?;
        }
        if let Some(name) = ledger.take_name()
            && annotations::external_name(&self.object).is_none()
        {
            self.annotate(Map::from_iter([(names::EXTERNAL_NAME.to_owned(), name.into())])).await?;
        }
        if !ledger.is_rebound(&binding) {
            ledger.bind(&binding);
        }
        let provider =
            Provider::new(context, binding, &token).with_timeouts(self.spec.timeouts.clone());
        let mut work = Work { pass: self, ledger, provider: &provider };
        let outcome = work.converge().await;
        work.finish().await?;
        // A change that may never be applied must not keep the connection Secret from repair.
        let serves = |resource: &&Resource| match &outcome {
            Ok(Outcome::Held(fault)) => {
                fault.reason == Reason::UpdateNotAllowed && !resource.is_foreign()
            }
            other => matches!(other, Ok(Outcome::Synced(_) | Outcome::Retiring(_))),
        };
        if let Some(resource) = ledger.current().filter(serves)
            && let Err(fault) = self.publish_connection(resource, ledger.is_restored()).await
        {
            self.behind = true;
            return Err(fault.during(Reason::ConnectionSecretFailed));
        }
        outcome
    }

    fn enter_lane(&self) -> Option<Place<'p>> {
        let (key, package) = (self.object.key(), self.spec.token.split(':').next());
        let lane = format!("{:?} {:?} {package:?}", key.namespace(), self.spec.provider_ref);
        self.context.lanes.enter(lane, &key, lanes::priority(&self.object))
    }

    fn namespace(&self) -> &str {
        self.object.namespace().unwrap_or_default()
    }

    fn poll_interval(&self) -> Duration {
        annotations::poll_interval(&self.object).unwrap_or(annotations::DEFAULT_POLL_INTERVAL)
    }

    /// Writes annotations, provided that the object is as this pass last saw it.
    async fn annotate(&mut self, annotations: Map<String, Value>) -> Result<(), Fault> {
        if !annotations.is_empty() {
            let patch = json!({"metadata": {"annotations": annotations}});
            self.object =
                self.context.watches.resources.objects().update(&self.object, patch).await?;
        }
        Ok(())
    }

    /// Fails unless the server has the spec in hand.
    async fn require_fresh(&mut self, generation: Option<i64>) -> Result<(), Fault> {
        match self.live().await? {
            live if live.generation() == generation => self.object = live,
            _ => return Err(Reason::Conflict.because("the object has just changed")),
        }
        Ok(())
    }

    /// Warns that a resource stays, and is no longer recorded.
    async fn warn_of_orphan(&self, resource: &Resource, why: &str) {
        let id = resource.public_id().unwrap_or("the resource");
        let message = format!("{id} is left in place, unmanaged: {why}");
        self.context.events.warn(&self.object, "OrphanedOldResource", &message).await;
    }

    /// The object as the server has it.
    async fn live(&self) -> Result<Object, Fault> {
        let live = self.context.watches.resources.objects().get_live(&self.object.key()).await?;
        live.filter(|live| live.uid() == self.object.uid())
            .ok_or_else(|| Reason::Conflict.because("the object is gone"))
    }
}

impl<'a> Work<'a, '_> {
    fn system(&self) -> System<'a> {
        System::new(self.provider, self.ledger)
    }

    /// Announces something done to the current resource.
    async fn note(&self, reason: &str) {
        let id =
            self.ledger.current().and_then(|resource| resource.public_id()).unwrap_or_default();
        self.pass
            .context
            .events
            .note(&self.pass.object, reason, &format!("{reason} {} {id}", self.pass.spec.token))
            .await;
    }

    /// Passes on what the provider has warned of.
    async fn relay(&self, warnings: &[String]) {
        let echoes = self.ledger.current().map(Resource::echoes);
        for warning in warnings {
            let text = echoes.as_ref().map_or_else(|| warning.clone(), |it| it.redact(warning));
            let events = &self.pass.context.events;
            events.warn(&self.pass.object, "ProviderWarning", &compact(&text)).await;
        }
    }

    /// Lets runners drop what is now stored, and brings annotations in line with the record.
    async fn finish(&mut self) -> Result<(), Fault> {
        if self.ledger.is_sound() {
            self.provider.acknowledge().await;
        }
        if let Some(earlier) = self.ledger.displaced() {
            self.pass
                .warn_of_orphan(earlier, "an earlier object of this name lost its finalizer")
                .await;
        }
        self.catch_up().await
    }

    async fn catch_up(&mut self) -> Result<(), Fault> {
        let mut attempts = 1;
        while self.ledger.is_stored() {
            match self
                .pass
                .annotate(annotations::due(&self.pass.object, self.ledger.record()))
                .await
            {
                Err(fault)
                    if fault.reason == Reason::Conflict && attempts < ANNOTATION_ATTEMPTS =>
                {
                    self.pass.object = self.pass.live().await?;
                }
                written => return written,
            }
            attempts += 1;
        }
        Ok(())
    }
}
