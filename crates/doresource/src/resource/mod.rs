//! `DoResource`: one external resource.
//!
//! A pass gathers the [`inputs`], lets [`decide`] pick each step and carries it out ([`converge`],
//! [`teardown`]), and [`report`]s once.

mod adopt;
pub mod annotations;
mod compare;
mod connection;
mod converge;
mod create;
mod decide;
mod desired;
pub mod graph;
mod initial;
pub mod inputs;
pub mod ledger;
mod managed;
mod owner;
pub mod plan;
mod priority;
mod record;
mod report;
#[cfg(test)]
mod samples;
mod state;
mod system;
mod takeover;
mod teardown;
mod update;
pub mod users;
pub mod validate;
mod wake;

use std::{sync::Arc, time::Duration};

use doresource_runner::protocol::is_pinned;
use operator_shell::Scope;
use reconcile_core::{
    driver::{Controller, Error, Handle, Next, Reconciler, Target},
    object::{DecodeError, Key, Object},
    pace::{Limiter, Permit, Priority},
};
use serde_json::json;

use self::{
    ledger::Ledger,
    managed::{Managed, warn, warn_of_orphan},
    owner::Rivals,
    record::Resource,
    state::{Pass, Resources, State},
};
use crate::{
    api::{DoResource, DoResourceSpec, DoResourceStatus, StatusView, names, spec_of, status_of},
    binding::Binding,
    changes::after_start,
    provider::Provider,
    reason::{Reason, Result, Stop, StopExt},
    shared::Shared,
};

pub fn controller(shared: &Arc<Shared>, handle: &Handle) -> Controller<Resources> {
    let (flags, caches) = (&shared.flags, &shared.caches);
    let resources = Resources {
        shared: Arc::clone(shared),
        handle: handle.clone(),
        lanes: Limiter::new(flags.max_concurrent_per_provider.get(), handle.queue().clone()),
        claims: tokio::sync::Mutex::default(),
    };
    shared
        .controller("doresource", resources, handle, Scope::Shard)
        .concurrency(flags.max_concurrent_reconciles.get())
        .finalizer_on_demand(names::FINALIZER)
        .confirm_deletion_on_demand()
        .trigger(|change| change.differs(wake::asks_nothing))
        .watches(&caches.resources, after_start(shared, wake::referrers))
        .watches(&caches.resources, after_start(shared, wake::sources))
        .watches(&caches.usages, after_start(shared, wake::used))
        .watches(&caches.providers, after_start(shared, wake::users_of_profile))
        .watches(&caches.configs, after_start(shared, wake::users_of_profile))
        .watches(&caches.secrets, after_start(shared, wake::users_of_secret))
        .watches(&caches.doplane_jobs, after_start(shared, takeover::jobs::answered))
}

/// A crash between a resource's end and its record's leaves an empty record, which a pass removes.
pub async fn queue_leftovers(shared: &Shared, handle: &Handle) {
    let watched = shared.shell.shard().namespaces();
    let is_watched =
        |key: &Key| watched.is_empty() || watched.iter().any(|name| key.namespace() == Some(name));
    loop {
        let term = shared.shell.leadership(Scope::Shard).acquired().await;
        match shared.store.empty_documents().await {
            Ok(keys) => {
                for key in keys.into_iter().filter(is_watched) {
                    handle.wake(key, Priority::Background);
                }
            }
            Err(error) => tracing::warn!(%error, "cannot look for the state of deleted resources"),
        }
        term.lost().await;
    }
}

impl Reconciler for Resources {
    type Kind = DoResource;
    type Status = DoResourceStatus;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, resource: DoResource, pass: &mut Pass) -> Result<Next> {
        let (spec, namespace) = (&resource.spec, resource.metadata.namespace.unwrap_or_default());
        pass.state.poll.note(annotations::of_others(pass.context.object()));
        pass.state.findings.is_complete = true;
        pass.status.pending_replacement = None;
        self.require_free(pass, spec).await?;
        let binding = self.shared.binder.bind_resource(&namespace, spec).await?;
        pass.add_finalizer().await?;
        // Only now, so that resources get their finalizers while their runner starts.
        let _place = self.enter_lane(pass, spec)?;
        let mut ledger = Rivals::of(&self.shared, pass.object(), spec).load_ledger().await?;
        let synced = Box::pin(self.sync(pass, spec, &mut ledger, binding)).await;
        self.show(pass, spec, &ledger, synced.is_ok());
        if synced.as_ref().is_err_and(|stop| stop.is(Reason::ReplacementRequired)) {
            pass.status.pending_replacement = ledger.pending().cloned();
        }
        if let Some(hash) = synced? {
            pass.status.applied_hash = hash;
        }
        Ok(Next::Done)
    }

    async fn clean_up(&self, pass: &mut Pass) -> Result {
        let spec = &spec_of(pass.object())?;
        self.require_free(pass, spec).await?;
        let _place = self.enter_lane(pass, spec)?;
        let blockers = users::blockers(&self.shared.caches, pass.object());
        if !blockers.is_empty() {
            let message = format!("deletion waits for {}", blockers.join(", "));
            return Err(Reason::BlockedByDependents.wait(&message));
        }
        pass.confirm_deletion().await?;
        let mut ledger = Rivals::of(&self.shared, pass.object(), spec).load_ledger().await?;
        let deleted = Box::pin(teardown::tear_down(self, pass, spec, &mut ledger)).await;
        self.show(pass, spec, &ledger, false);
        deleted
    }

    async fn report(&self, pass: &mut Pass, stop: Option<&Stop>) {
        report::ending(pass, stop);
    }

    /// A replaced resource waits until status shows its successor, and may have no other user.
    async fn reported(&self, pass: &mut Pass, _: bool) -> Result<(), Error> {
        let is_waiting =
            pass.conditions.current().iter().any(|it| it.reason == "BlockedByDependents");
        if is_waiting && StatusView::of(pass.object()).id.unwrap_or_default() != pass.status.id {
            pass.requeue_after(Duration::ZERO);
        }
        Ok(())
    }

    /// The record is in the store, so a damaged status is written anew, and holds up no deletion.
    fn read_status(object: &Object) -> Result<DoResourceStatus, DecodeError> {
        Ok(status_of(object))
    }

    async fn forget(&self, target: &Target) -> Result<(), Error> {
        self.shared
            .store
            .remove_if_empty(&target.key)
            .await
            .map_err(|it| Error::other(it.to_string()))
    }
}

impl Resources {
    /// Stops while the object is paused, or a Job of doplane's has it.
    async fn require_free(&self, pass: &mut Pass, spec: &DoResourceSpec) -> Result {
        if let Some(cause) = annotations::paused_by(pass.object(), spec) {
            return Err(Reason::ReconcilePaused.stop(cause));
        }
        Box::pin(takeover::jobs::drain(&self.shared, pass, spec)).await
    }

    fn enter_lane(&self, pass: &Pass, spec: &DoResourceSpec) -> Result<Permit<'_, Target>> {
        let (key, package) = (&pass.target().key, spec.token.split(':').next());
        let lane = format!("{:?} {:?} {package:?}", key.namespace(), spec.provider_ref);
        let place =
            self.lanes.enter(lane, pass.target().clone(), priority::priority(pass.object()));
        place.ok_or_else(|| Reason::Deferred.wait("its lane is full, and will queue it again"))
    }

    /// Converges, and brings the annotations and the connection Secret in line with the record.
    async fn sync(
        &self,
        pass: &mut Pass,
        spec: &DoResourceSpec,
        ledger: &mut Ledger,
        binding: Binding,
    ) -> Result<Option<String>> {
        if let Some(earlier) = ledger.in_the_way() {
            decide::may_displace(&annotations::wanted(pass.object(), spec), earlier)?;
        }
        if let Some(name) = ledger.take_name()
            && annotations::external_name(pass.object()).is_none()
        {
            pass.patch_metadata(json!({"annotations": {names::EXTERNAL_NAME: name}})).await?;
        }
        if !ledger.is_rebound(&binding) {
            let recorded = ledger.binding().filter(|_| ledger.current().is_some());
            ledger.bind(&recorded.map_or_else(|| binding.clone(), |it| binding.until_proven(it)));
        }
        let (object, package) = (pass.object().clone(), &binding.package);
        let is_new = ["Synced", "Ready"].iter().all(|it| object.current_condition(it).is_none());
        if is_new && !is_pinned(package) {
            let message = format!("the package {package} has no version, so results may change");
            warn(pass, "ProviderNotPinned", &message).await;
        }
        let provider = Provider::new(&self.shared, binding, &spec.token);
        let provider = &provider.with_timeouts(spec.timeouts.clone());
        let mut managed = Managed { resources: self, pass, spec, ledger, provider };
        let mut has_settled = false;
        let converged = converge::converge(&mut managed, &object, &mut has_settled).await;
        managed.acknowledge().await;
        if let Some(earlier) = managed.ledger.displaced() {
            let why = "an earlier object of this name lost its finalizer";
            warn_of_orphan(managed.pass, earlier, why).await;
        }
        managed.write_annotations().await?;
        // A change that may never be applied must not keep the connection Secret from repair.
        let serves = |resource: &&Resource| match &converged {
            Err(stop) if stop.is(Reason::UpdateNotAllowed) => !resource.is_foreign(),
            Err(stop) => stop.is(Reason::BlockedByDependents),
            Ok(_) => true,
        };
        if let Some(resource) = managed.ledger.current().filter(serves)
            && let Err(stop) = connection::publish(&managed, resource).await
        {
            pass.state.findings.is_complete = false;
            return Err(stop.during(Reason::ConnectionSecretFailed));
        }
        if has_settled {
            // Polls go on, also while the resource waits for a person.
            pass.requeue_after(pass.state.poll.remaining());
            pass.state.findings.is_complete &= converged.is_ok();
            let request = object.annotation(names::RECONCILE_REQUESTED_AT).unwrap_or_default();
            request.clone_into(&mut pass.status.last_handled_reconcile_at);
        }
        converged
    }

    fn show(&self, pass: &mut Pass, spec: &DoResourceSpec, ledger: &Ledger, is_synced: bool) {
        report::record(pass, spec, ledger, is_synced);
        // A masked value can change with no change to status.
        if ledger.values_changed {
            for referrer in self.shared.caches.referrer_keys(&pass.target().key) {
                self.handle.wake(referrer, Priority::Fresh);
            }
            if let Some((parent, _)) =
                pass.object().owner_of_kind(self.shared.caches.composites.kind())
            {
                self.shared.composite_queue.wake(parent, Priority::Fresh);
            }
        }
    }
}
