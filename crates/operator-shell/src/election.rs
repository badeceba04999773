//! Leader election on Leases, compatible with client-go's.
//!
//! An unsharded replica campaigns for one Lease, upstream's. A sharded replica campaigns for two: its shard's, and
//! upstream's, which here confers only the cluster-wide work. A shard acts only while it can prove that some sharded
//! replica holds upstream's Lease, since any other holder reconciles every object.

mod campaign;
mod leadership;
mod record;

use std::time::Duration;

use campaign::Campaign;
use kube::{Api, Client};
use leadership::Grant;
pub use leadership::{Leadership, Term};
use prometheus::{IntGaugeVec, Registry};
use reconcile_core::object::names::is_dns_subdomain;
use record::Identity;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{Error, Shard, flags::ElectionFlags, metrics::gauge, shard::namespace};

/// Which work a replica must lead to do. Without sharding, both scopes are one election.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// Work on the objects of this replica's [`Shard`].
    Shard,
    /// Work that one replica does for all shards.
    Cluster,
}

#[derive(Debug, Clone, Copy)]
struct Timing {
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

/// The elections of one replica.
pub(crate) struct Elections {
    shard: Leadership,
    cluster: Leadership,
    stop: CancellationToken,
    campaigns: tokio::sync::Mutex<JoinSet<()>>,
}

impl Elections {
    /// Starts campaigning. `client` must be neither fenced nor rate-limited, so that a backlog cannot cost the Lease.
    pub fn start(
        flags: &ElectionFlags,
        shard: &Shard,
        client: Client,
        registry: &Registry,
    ) -> Result<Self, Error> {
        let stop = CancellationToken::new();
        let mut campaigns = JoinSet::new();
        let help = "Whether this replica acts as the holder of the named Lease";
        let status = gauge(registry, "leader_election_master_status", help, &["name"])?;
        let name = &flags.leader_election_id;

        if !flags.leader_elect {
            if !shard.is_everything() {
                tracing::warn!(
                    "sharded without --leader-elect: every shard will also do the cluster-wide work"
                );
            }
            let always = Leadership::new(Grant::Forever, Grant::Forever);
            campaigns.spawn(report(always.clone(), name.clone(), status, stop.clone()));
            return Ok(Self {
                shard: always.clone(),
                cluster: always,
                stop,
                campaigns: campaigns.into(),
            });
        }

        let timing = Timing::new(flags, shard)?;
        let shard_lease = (!shard.is_everything()).then(|| format!("{name}-{}", shard.id()));
        if !is_dns_subdomain(name) || !shard_lease.as_deref().is_none_or(is_dns_subdomain) {
            return Err(Error::Flag {
                flag: "leader-election-id",
                problem: format!("{name:?} is not a Lease name"),
            });
        }
        let api = match flags.leader_election_namespace.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => Api::namespaced(client, &namespace("leader-election-namespace", name)?),
            None => Api::default_namespaced(client),
        };
        let identity = Identity::generate(shard);
        tracing::info!(lease = name, %identity, "campaigning for leadership");

        let mut campaign = |lease: &str, leadership: &Leadership, dependent| {
            let campaign = Campaign::new(
                api.clone(),
                lease,
                identity.clone(),
                timing,
                leadership.clone(),
                dependent,
            );
            campaigns.spawn(campaign.run(stop.clone()));
            campaigns.spawn(report(
                leadership.clone(),
                lease.to_owned(),
                status.clone(),
                stop.clone(),
            ));
        };
        let cluster = Leadership::new(Grant::Nothing, Grant::Forever);
        let shard = shard_lease.map(|lease| {
            let shard = Leadership::new(Grant::Nothing, Grant::Nothing);
            campaign(&lease, &shard, None);
            shard
        });
        campaign(name, &cluster, shard.clone());
        Ok(Self {
            shard: shard.unwrap_or_else(|| cluster.clone()),
            cluster,
            stop,
            campaigns: campaigns.into(),
        })
    }

    pub fn leadership(&self, scope: Scope) -> &Leadership {
        match scope {
            Scope::Shard => &self.shard,
            Scope::Cluster => &self.cluster,
        }
    }

    /// Ends every term for good, which closes the fence and cancels running reconciles, then hands the Leases over.
    pub async fn resign(&self) {
        self.shard.retire();
        self.cluster.retire();
        self.stop.cancel();
        let mut campaigns = self.campaigns.lock().await;
        while campaigns.join_next().await.is_some() {}
    }
}

/// Logs and exports each change of leadership.
async fn report(
    leadership: Leadership,
    lease: String,
    status: IntGaugeVec,
    stop: CancellationToken,
) {
    let status = status.with_label_values(&[&lease]);
    let follow = async {
        loop {
            let term = leadership.acquired().await;
            status.set(1);
            tracing::info!(lease, "started leading");
            term.lost().await;
            status.set(0);
            tracing::info!(lease, "stopped leading");
        }
    };
    stop.run_until_cancelled(follow).await;
    status.set(0);
}

impl Timing {
    fn new(flags: &ElectionFlags, shard: &Shard) -> Result<Self, Error> {
        let lease_duration = flags.leader_election_lease_duration;
        let renew_deadline = flags.leader_election_renew_deadline;
        let retry_period = flags.leader_election_retry_period;
        let problem = if renew_deadline >= lease_duration {
            format!("must be shorter than the lease duration, {lease_duration:?}")
        } else if renew_deadline <= retry_period.mul_f64(1.2) {
            format!("must be longer than 1.2 times the retry period, {retry_period:?}")
        } else if !shard.is_everything() && renew_deadline < retry_period * 4 {
            // A shard's evidence of another's renewal is up to three periods old when the next arrives.
            format!("must be at least 4 times the retry period, {retry_period:?}, when sharded")
        } else {
            return Ok(Self { lease_duration, renew_deadline, retry_period });
        };
        Err(Error::Flag { flag: "leader-election-renew-deadline", problem })
    }
}
