//! Removing the pool pods that have ended, or never start.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Handle, Next, Pass, Reconciler, Stop},
    object::Object,
    watch::Cache,
};
use serde_json::Value;

use super::{manifests, pods::has_ended};
use crate::{api::names, flags::Flags};

pub struct Sweeper {
    /// How long a pod may take to start. One with a typo in its template would never idle out.
    patience: Duration,
}

pub fn controller(shell: &Shell, flags: &Flags, pods: &Cache) -> Controller<Sweeper> {
    let sweeper = Sweeper { patience: flags.runner_timeout + flags.runner_idle_timeout };
    let sweeper = shell.controller_for("runner", sweeper, &Handle::first_come(pods), Scope::Shard);
    sweeper.concurrency(1).trigger(|change| is_stopped_pool_pod(change.object()))
}

impl Reconciler for Sweeper {
    type Kind = Object;
    type Status = Value;
    type Reason = Infallible;
    type State = ();

    async fn is_ours(&self, pod: &Object, _: bool) -> Result<bool, Error> {
        Ok(is_stopped_pool_pod(pod))
    }

    async fn apply(&self, pod: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Infallible>> {
        pass.keep_status();
        let age = pod.created().map(|at| Timestamp::now().duration_since(at).unsigned_abs());
        let left = self.patience.saturating_sub(age.unwrap_or_default());
        if !has_ended(&pod) && !left.is_zero() {
            return Ok(Next::RequeueAfter(left));
        }
        pass.objects().delete(&pod).await?;
        Ok(Next::Done)
    }
}

/// Labels prove nothing, so the pod must also have the name and keys that we gave it.
fn is_stopped_pool_pod(pod: &Object) -> bool {
    let ours =
        pod.name().starts_with("do-runner-") && manifests::keys_name(pod).starts_with(pod.name());
    let is_stopped = has_ended(pod) || pod["status"]["phase"] == "Pending";
    ours && pod.label(names::RUNNER) == Some("pool") && is_stopped && !pod.is_terminating()
}
