//! The writes to objects other than the AuthProxyWorkload itself.

use reconcile_core::{
    object::{ApiError, Object, Objects},
    pace::Fight,
};
use serde_json::{Value, json};

use super::Reconciler;
use crate::{
    member::{Fault, Injected, Member},
    proxy::Proxy,
    stamp,
};

/// Why a write was not made.
#[derive(Debug)]
pub(super) enum Setback {
    /// The object has changed since it was observed.
    Stale,
    Contested(Fight),
    /// The pods that would follow are refused, for this reason.
    Refused(String),
    /// The pods that would follow do not get the proxy.
    NotInjected,
    Failed(ApiError),
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() || error.is_not_found() { Self::Stale } else { Self::Failed(error) }
    }
}

impl Reconciler {
    /// Whether the cache is right about what a rollout depends on. Stamping an old generation would roll twice.
    pub(super) async fn is_current(
        &self,
        object: &Object,
        proxy: &Proxy,
    ) -> Result<bool, ApiError> {
        Ok(self
            .world
            .specs()
            .get_live(&object.key())
            .await?
            .is_some_and(|live| Proxy::read(&live) == *proxy))
    }

    /// Sets `annotations` on a workload's pod template, and nothing else.
    pub(super) async fn stamp(
        &self,
        object: &Object,
        workload: &Member,
        annotations: &Value,
    ) -> Result<(), Setback> {
        let (objects, target) = self.unchanged(object, workload).await?;
        let subject = subject(object, workload);
        let rivals = || {
            let writers = workload.template.iter().flat_map(|template| &template.writers);
            writers.filter(|writer| *writer != crate::FIELD_MANAGER).cloned().collect()
        };
        let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
        let value = annotations.to_string();
        self.guard
            .attempt(&subject, (object.uid(), &value), rivals, objects.update(&target, patch))
            .await
            .inspect_err(|fight| self.laws.slowed(fight))
            .map_err(Setback::Contested)??;
        tracing::info!(workload = subject, annotations = value, "started a rollout");
        self.rollouts.inc();
        Ok(())
    }

    /// The fight over a workload's template, until our last stamp has stood for a while.
    pub(super) fn fight_over(&self, object: &Object, workload: &Member) -> Option<Fight> {
        workload.template.as_ref().and_then(|_| self.guard.unsettled(&subject(object, workload)))
    }

    /// Deletes exactly the pod that was observed, never a later one of the same name.
    pub(super) async fn delete(&self, object: &Object, pod: &Member) -> Result<(), Setback> {
        let (objects, target) = self.unchanged(object, pod).await?;
        objects.delete(&target).await?;
        self.repairs.inc();
        let is_stuck = |proxy: &Injected| proxy.fault == Some(Fault::StaleSocket);
        let why = if pod.pod.as_ref().is_some_and(|pod| pod.proxies.iter().any(is_stuck)) {
            "whose proxy was killed and cannot listen on the socket that it left behind"
        } else if pod.pod.as_ref().is_some_and(|pod| pod.failing && pod.proxies.is_empty()) {
            "which was failing without the proxy, so that its replacement gets it"
        } else {
            "which was not ready, so that its replacement gets the current proxy"
        };
        let note = format!("Deleted pod {}, {why}", pod.name);
        self.events.warn(object, "PodDeleted", &note).await;
        Ok(())
    }

    /// The cached object behind `member`, whose version guards the write, if it still has the same summary.
    async fn unchanged(
        &self,
        object: &Object,
        member: &Member,
    ) -> Result<(Objects, Object), Setback> {
        let objects = self.world.objects(&member.kind).ok_or(Setback::Stale)?;
        let cached = objects.get(&object.sibling(&member.name)).await?;
        let same = cached.filter(|cached| Member::from_trimmed(cached).as_ref() == Some(member));
        Ok((objects, same.ok_or(Setback::Stale)?))
    }
}

fn subject(object: &Object, workload: &Member) -> String {
    format!(
        "the annotation {} of {} {}",
        stamp::key(object.name()),
        workload.kind,
        object.sibling(&workload.name)
    )
}
