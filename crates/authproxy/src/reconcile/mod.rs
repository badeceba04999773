//! One pass over one AuthProxyWorkload: observe, decide, act, report.

mod act;
mod decide;
mod judge;
mod observe;
mod preflight;
mod repair;
mod report;
mod status;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{self, Controller, Level, Next, Pass, Reason as _, Reconciler, Stop},
    events::Events,
    object::{DecodeError, Object},
    watch::{Cache, Change},
};

use self::{
    act::{Actions, Counters},
    decide::Policy,
    observe::Observed,
    report::{Finding, Reason},
};
use crate::{
    api::{AuthProxyWorkloadStatus, FIELD_MANAGER, FINALIZER},
    caches::{Caches, Unavailable},
    flags::Flags,
    kind::Kind,
    proxy::Proxy,
};

/// After a status write, the object rests this long, so that any amount of churn costs one write a second.
const REST: Duration = Duration::from_secs(1);

pub(crate) struct AuthProxies {
    caches: Arc<Caches>,
    policy: Policy,
    excluded_namespaces: Vec<String>,
    counters: Counters,
}

#[derive(Default)]
pub(crate) struct State {
    /// Whether the next pass may carry out what the status must first put on record.
    has_sequel: bool,
    custom_watches: BTreeMap<Kind, Arc<Cache>>,
}

pub(crate) fn controller(
    shell: &Shell,
    caches: &Arc<Caches>,
    flags: &Flags,
) -> Result<Controller<AuthProxies>, operator_shell::Error> {
    let requested_image = flags.default_proxy_image.clone();
    let reconciler = AuthProxies {
        caches: Arc::clone(caches),
        policy: Policy { requested_image, repair_budget: flags.repair_budget.into() },
        excluded_namespaces: flags.excluded_namespaces(),
        counters: Counters::new(shell)?,
    };
    Ok(shell
        .controller_for("authproxyworkload", reconciler, &caches.handle, Scope::Shard)
        .concurrency(flags.max_concurrent_reconciles)
        .finalizer(FINALIZER)
        .events(Events::new(shell.client(), FIELD_MANAGER))
        .status_budget(status::budget())
        .rest_after_status(REST))
}

impl Reconciler for AuthProxies {
    type Kind = Proxy;
    type Status = AuthProxyWorkloadStatus;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, proxy: Proxy, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let mut retry = None;
        let observed = self.observe(&proxy, pass).await.unwrap_or_else(|error| {
            retry = Some(Stop::Retry(Reason::KindUnavailable, error.to_string()));
            let blocked = Observed::blocked(Reason::KindUnavailable, error.to_string());
            Observed { repairs: pass.status.repairs.clone(), ..blocked }
        });
        let mut plan = decide::decide(&proxy, &observed, &self.policy);
        if plan.writes() {
            // Stamping an old generation would roll twice.
            pass.confirm_with(|_, live| Proxy::read(live) == proxy).await?;
        }
        let actions = Actions::new(pass, &self.caches, &self.counters, &proxy);
        let retry = actions.carry_out(&observed, &mut plan).await.or(retry);

        let (up_to_date, ready) = status::findings(&observed, &plan);
        set_conditions(pass, &up_to_date, &ready);
        pass.status = status::describe(pass.object(), &pass.status, &observed, &plan);
        pass.state.has_sequel = plan.has_sequel();
        retry.map_or(Ok(Next::Done), Err)
    }

    /// Tells the workloads to drop the proxy, and lets the object go without waiting for them.
    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        let proxy = Proxy::read(pass.object());
        let pods = || self.caches.members.all(&proxy.namespace, &Kind::Pod);
        let observed = match self.observe(&proxy, pass).await {
            // Owners that cannot be read matter only if there is a proxy to take away.
            Err(Unavailable::Request(error)) if pods().any(|it| it.live && it.carries(&proxy)) => {
                return Err(Stop::Retry(Reason::KindUnavailable, error.to_string()));
            }
            observed => observed.unwrap_or_default(),
        };
        Actions::new(pass, &self.caches, &self.counters, &proxy).tear_down(&observed).await
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        let holdup = stop.filter(|_| pass.object().is_terminating());
        if let Some((stop, &reason)) = holdup.zip(holdup.and_then(Stop::own_reason)) {
            let finding = Finding::new(reason, stop.to_string());
            set_conditions(pass, &finding, &finding);
            // The totals stay as they last were.
            pass.status.observed_generation = pass.object().generation();
            pass.status.workload_status.clear();
            pass.status.repairs.clear();
        } else if pass.conditions.current().is_empty() {
            // It failed before it had learned anything about the pods.
            pass.keep_status();
        }
    }

    async fn reported(&self, pass: &mut Pass<Self>, changed: bool) -> Result<(), driver::Error> {
        if std::mem::take(&mut pass.state.has_sequel) && changed {
            pass.requeue_after(REST);
        }
        Ok(())
    }

    /// A damaged status is written anew, and must not hold up a deletion.
    fn read_status(object: &Object) -> Result<Self::Status, DecodeError> {
        Ok(object.status().unwrap_or_default())
    }
}

impl AuthProxies {
    async fn observe(&self, proxy: &Proxy, pass: &mut Pass<Self>) -> Result<Observed, Unavailable> {
        let (members, namespace) = (&self.caches.members, &proxy.namespace);
        let Some(selection) = &proxy.selection else {
            let message = "spec.workloadSelector is invalid, so it selects nothing";
            return Ok(Observed::blocked(Reason::InvalidSpec, message));
        };
        if selection.kind.is_custom() {
            let (caches, held) = (Arc::clone(&self.caches), &mut pass.state.custom_watches);
            let on_change = move |change: &Change<'_>| caches.member_changed(change);
            members.watch_custom_kinds(namespace, &selection.kind, held, on_change).await?;
        }
        let api_version = members.api_kind(&selection.kind).await?.api_version().to_owned();
        let mut observed = observe::observe(&self.caches, proxy, selection, &pass.status);
        if self.excluded_namespaces.contains(namespace) {
            let message =
                "pods in this namespace are not sent to the webhook; see --excluded-namespaces";
            observed.blocker = Some(Finding::new(Reason::NamespaceExcluded, message));
        }
        Ok(Observed { api_version, ..observed })
    }
}

fn set_conditions(pass: &mut Pass<AuthProxies>, up_to_date: &Finding, ready: &Finding) {
    if report::set_conditions(&mut pass.conditions, up_to_date, ready) {
        pass.announce(Level::Warning, ready.reason.name(), &ready.message);
    }
}
