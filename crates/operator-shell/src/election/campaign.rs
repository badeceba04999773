//! Takes, renews and releases one Lease. Every write carries a resourceVersion, so of two candidates one wins.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Grant, Leadership, Timing,
    record::{Identity, LEFT_TO_SHARDS, Record},
};
use crate::error::Chain;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Campaign {
    api: Api<Lease>,
    name: String,
    identity: Identity,
    timing: Timing,
    leadership: Leadership,
    /// The shard that may act only while this Lease is with the shards.
    dependent: Option<Leadership>,
    record: Record,
    /// Our last write, which lets a renewal skip the read.
    written: Option<Lease>,
}

impl Campaign {
    pub fn new(
        api: Api<Lease>,
        name: &str,
        identity: Identity,
        timing: Timing,
        leadership: Leadership,
        dependent: Option<Leadership>,
    ) -> Self {
        let record = Record::new(Instant::now());
        Self {
            api,
            name: name.to_owned(),
            identity,
            timing,
            leadership,
            dependent,
            record,
            written: None,
        }
    }

    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.keep_trying()).await;
        match timeout(RELEASE_TIMEOUT, self.release()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => {
                tracing::warn!(lease = self.name, error = %Chain(&error), "cannot release the Lease");
            }
            Err(_) => {
                tracing::warn!(lease = self.name, "cannot release the Lease: no answer in time");
            }
        }
    }

    async fn keep_trying(&mut self) {
        let mut last_problem = None;
        loop {
            let started = Instant::now();
            // Half the deadline, so that one hung connection leaves time to renew on another.
            let problem = match timeout(self.timing.renew_deadline / 2, self.attempt()).await {
                Ok(Ok(())) => None,
                Ok(Err(error)) if is_lost_race(&error) => None,
                Ok(Err(error)) => Some(Chain(&error).to_string()),
                Err(_) => Some("no answer in time".to_owned()),
            };
            if let Some(error) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!(
                    lease = self.name,
                    error,
                    "cannot take or renew the Lease; still trying"
                );
            }
            last_problem = problem;

            let next = started + self.timing.retry_period;
            let expiry = self.record.expiry();
            sleep_until(if expiry > Instant::now() { next.min(expiry) } else { next }).await;
        }
    }

    async fn attempt(&mut self) -> kube::Result<()> {
        if let Some(lease) = self.written.take() {
            match self.claim(lease).await {
                Err(error) if is_lost_race(&error) => {}
                result => return result,
            }
        }
        let asked = Instant::now();
        let lease = self.api.get_opt(&self.name).await?;
        self.observe(lease.as_ref(), asked);
        if self.record.may_claim(&self.identity, Instant::now()) {
            self.claim(lease.unwrap_or_default()).await?;
        }
        Ok(())
    }

    async fn claim(&mut self, mut lease: Lease) -> kube::Result<()> {
        let asked = Instant::now();
        let now = MicroTime(jiff::Timestamp::now());
        let exists = lease.metadata.resource_version.is_some();
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity.0) {
            spec.holder_identity = Some(self.identity.0.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.unwrap_or(0).saturating_add(exists.into()));
        }
        spec.renew_time = Some(now);
        let seconds = self.timing.lease_duration.as_nanos().div_ceil(1_000_000_000);
        spec.lease_duration_seconds = Some(seconds.try_into().unwrap_or(i32::MAX));

        let params = PostParams::default();
        let lease = if exists {
            self.api.replace(&self.name, &params, &lease).await?
        } else {
            self.api.create(&params, &lease).await?
        };
        self.observe(Some(&lease), asked);
        // Counted from before the request, which is before any rival can have seen this write.
        let grant = Grant::Until(asked + self.timing.renew_deadline);
        self.leadership.set_lease(grant);
        if let Some(shard) = &self.dependent {
            shard.set_clearance(grant);
        }
        self.written = Some(lease);
        Ok(())
    }

    fn observe(&mut self, lease: Option<&Lease>, asked: Instant) {
        let before = self.record.holder().to_owned();
        let spec = lease.map(|lease| lease.spec.clone().unwrap_or_default());
        self.record.observe(spec.as_ref(), asked, Instant::now());
        let holder = self.record.holder();
        if holder == self.identity.0 {
            return;
        }
        if holder != before && !holder.is_empty() {
            tracing::info!(lease = self.name, holder, "another replica holds the Lease");
        }
        self.leadership.set_lease(Grant::Nothing);
        if let Some(shard) = &self.dependent {
            shard.set_clearance(self.record.clearance(self.timing));
        }
    }

    async fn release(&self) -> kube::Result<()> {
        loop {
            let Some(mut lease) = self.api.get_opt(&self.name).await? else { return Ok(()) };
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.as_ref() != Some(&self.identity.0) {
                return Ok(());
            }
            spec.renew_time = Some(MicroTime(jiff::Timestamp::now()));
            if self.dependent.is_some() {
                spec.holder_identity = Some(LEFT_TO_SHARDS.into());
            } else {
                spec.holder_identity = Some(String::new());
                spec.lease_duration_seconds = Some(1);
            }
            match self.api.replace(&self.name, &PostParams::default(), &lease).await {
                // Our own last renewal, cancelled in flight, may land between the read and the write.
                Err(error) if is_lost_race(&error) => {}
                result => {
                    return result.map(|_| tracing::info!(lease = self.name, "released the Lease"));
                }
            }
        }
    }
}

fn is_lost_race(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}
