//! What a series of reads of a Lease proves. Only our own monotonic clock is trusted, never the holder's timestamps.

use std::{fmt, time::Duration};

use k8s_openapi::api::coordination::v1::LeaseSpec;
use tokio::time::Instant;

use super::{Grant, Timing};
use crate::Shard;

/// Marks a holder as sharded. It is in the identity because client-go keeps a Lease's annotations when it takes over.
const SHARDED: &str = "_fixpoint-shard-";

/// What a sharded replica leaves in upstream's Lease when it stops. Other shards take over at once. Everyone else
/// waits out the Lease, by when the shards have stopped acting.
pub(super) const LEFT_TO_SHARDS: &str = "released_fixpoint-shard-any";

#[derive(Debug, Clone)]
pub(super) struct Identity(pub String);

impl Identity {
    pub fn generate(shard: &Shard) -> Self {
        let host = std::env::var("HOSTNAME")
            .ok()
            .or_else(|| std::fs::read_to_string("/etc/hostname").ok());
        let host = host.as_deref().map_or("unknown", str::trim);
        let suffix =
            if shard.is_everything() { String::new() } else { format!("{SHARDED}{}", shard.id()) };
        let unique = fastrand::u64(..);
        Self(format!("{host}_{unique:016x}{suffix}"))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug)]
pub(super) struct Record {
    /// The last content seen. It outlives the Lease's deletion, of which the holder may not know yet.
    spec: LeaseSpec,
    exists: bool,
    /// The last change happened no later than this.
    changed_by: Instant,
    /// The last change happened no earlier than this, if known.
    changed_after: Option<Instant>,
    last_asked: Option<Instant>,
}

impl Record {
    pub fn new(now: Instant) -> Self {
        Self {
            spec: LeaseSpec::default(),
            exists: false,
            changed_by: now,
            changed_after: None,
            last_asked: None,
        }
    }

    /// Notes the answer to a request that was sent at `asked`. `None` means that there is no Lease.
    pub fn observe(&mut self, seen: Option<&LeaseSpec>, asked: Instant, answered: Instant) {
        if seen != self.exists.then_some(&self.spec) {
            self.changed_by = answered;
            self.changed_after = self.last_asked;
            self.exists = seen.is_some();
            if let Some(spec) = seen {
                self.spec = spec.clone();
            }
        }
        self.last_asked = Some(asked);
    }

    pub fn holder(&self) -> &str {
        self.spec.holder_identity.as_deref().unwrap_or_default()
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(
            self.spec.lease_duration_seconds.and_then(|s| s.try_into().ok()).unwrap_or(0),
        )
    }

    pub fn expiry(&self) -> Instant {
        self.changed_by + self.duration()
    }

    pub fn may_claim(&self, us: &Identity, now: Instant) -> bool {
        let holder = self.holder();
        holder.is_empty()
            || holder == us.0
            || (holder == LEFT_TO_SHARDS && us.0.contains(SHARDED))
            || now >= self.expiry()
    }

    /// How long upstream's Lease is sure to stay with the shards, less the margin that a leader leaves itself.
    pub fn clearance(&self, timing: Timing) -> Grant {
        let Some(renewed) =
            self.changed_after.filter(|_| self.exists && self.holder().contains(SHARDED))
        else {
            return Grant::Nothing;
        };
        let share = timing.renew_deadline.div_duration_f64(timing.lease_duration);
        Grant::Until(renewed + self.duration().mul_f64(share).min(timing.renew_deadline))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const TIMING: Timing = Timing {
        lease_duration: Duration::from_secs(16),
        renew_deadline: Duration::from_secs(8),
        retry_period: SECOND,
    };
    const OTHER_SHARD: &str = "pod_1_fixpoint-shard-ab";

    /// The record after reads one second apart, each of a holder and a count that stands for its renewal time.
    fn after(start: Instant, reads: &[Option<(&str, i32)>]) -> Record {
        let mut record = Record::new(start);
        for (second, read) in (0..).zip(reads) {
            let spec = read.map(|(holder, renewal)| LeaseSpec {
                holder_identity: Some(holder.into()),
                lease_duration_seconds: Some(12),
                lease_transitions: Some(renewal),
                ..LeaseSpec::default()
            });
            record.observe(spec.as_ref(), start + SECOND * second, start + SECOND * second);
        }
        record
    }

    #[test]
    fn a_held_lease_is_claimed_only_after_its_own_duration_without_change() {
        let (start, us) = (Instant::now(), Identity("us".into()));
        let record = after(start, &[Some(("kro", 1)), Some(("kro", 2)), Some(("kro", 2))]);
        assert!(!record.may_claim(&us, start + SECOND * 12));
        assert!(record.may_claim(&us, start + SECOND * 13));
        for free in [None, Some(("", 1)), Some(("us", 1))] {
            assert!(after(start, &[free]).may_claim(&us, start));
        }
    }

    #[test]
    fn deleting_a_lease_does_not_free_it_early() {
        let (start, us) = (Instant::now(), Identity("us".into()));
        let record = after(start, &[Some(("kro", 1)), None, None]);
        assert!(!record.may_claim(&us, start + SECOND * 12));
        assert!(record.may_claim(&us, start + SECOND * 13));
    }

    #[test]
    fn only_shards_take_a_lease_that_was_left_to_shards() {
        let start = Instant::now();
        let record = after(start, &[Some((LEFT_TO_SHARDS, 1))]);
        assert!(record.may_claim(&Identity(OTHER_SHARD.into()), start));
        assert!(!record.may_claim(&Identity("unsharded".into()), start));
    }

    #[test]
    fn a_shard_is_cleared_only_by_a_renewal_that_it_saw_another_shard_make() {
        let start = Instant::now();
        let clearance = |reads: &[_]| after(start, reads).clearance(TIMING);
        let (first, second) = (Some((OTHER_SHARD, 1)), Some((OTHER_SHARD, 2)));
        assert_eq!(clearance(&[first, first]), Grant::Nothing);
        // Renewed after second 1, for 12 seconds, of which we use the same half as of our own Lease.
        assert_eq!(clearance(&[first, first, second, second]), Grant::Until(start + SECOND * 7));
        assert_eq!(clearance(&[first, second, Some(("kro", 3))]), Grant::Nothing);
        assert_eq!(clearance(&[first, second, None]), Grant::Nothing);
    }
}
