//! Removing the pool pods that have ended.

use std::convert::Infallible;

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Handle, Next, Pass, Reconciler, Stop},
    object::Object,
    watch::Cache,
};
use serde_json::Value;

use super::{manifests, pods::has_ended};
use crate::api::names;

pub struct Sweeper;

pub fn controller(shell: &Shell, pods: &Cache) -> Controller<Sweeper> {
    let sweeper = shell.controller_for("runner", Sweeper, &Handle::first_come(pods), Scope::Shard);
    sweeper.concurrency(1).trigger(|change| is_ended_pool_pod(change.object()))
}

impl Reconciler for Sweeper {
    type Kind = Object;
    type Status = Value;
    type Reason = Infallible;
    type State = ();

    async fn is_ours(&self, pod: &Object, _: bool) -> Result<bool, Error> {
        Ok(is_ended_pool_pod(pod))
    }

    async fn apply(&self, pod: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Infallible>> {
        pass.keep_status();
        pass.objects().delete(&pod).await?;
        Ok(Next::Done)
    }
}

/// Labels prove nothing, so the pod must also have the name and keys that we gave it.
fn is_ended_pool_pod(pod: &Object) -> bool {
    let ours =
        pod.name().starts_with("do-runner-") && manifests::keys_name(pod).starts_with(pod.name());
    ours && pod.label(names::RUNNER) == Some("pool") && has_ended(pod) && !pod.is_terminating()
}
