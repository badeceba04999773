//! Keeping a Stack's Updates, and their Secrets, within bounds.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use reconcile_core::{finalize, history::Retention, object::Object, prune};
use tokio::time::Instant;

use super::Pass;
use crate::{
    Error,
    api::{StackStatus, names::FINALIZER},
    clock,
    context::holds,
    lookup::is_name,
    update,
};

const DEFAULT_LIMIT: u32 = 10;
/// A backlog is cleared at this many Updates for each pause, so that it does not crowd out runs.
const BATCH: usize = 25;
const PAUSE: Duration = Duration::from_millis(500);

fn secret_of(update: &Object) -> Option<&str> {
    update["status"]["outputs"].as_str().filter(|name| !name.is_empty())
}

/// Sorts `updates` with those in use first and the rest newest first, and says how many are in use.
fn rank(updates: &mut [Object], status: &StackStatus, next: &str) -> usize {
    let created =
        |update: &Object| update["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
    updates.sort_by_cached_key(|update| {
        std::cmp::Reverse((created(update), update.name().to_owned()))
    });
    let present = status.outputs_secret.as_deref();
    let with_outputs =
        updates.iter().find(|update| present.is_some() && secret_of(update) == present);
    let named = [
        status.current_update.as_ref().map(|run| run.name.clone()),
        status.last_update.as_ref().map(|last| last.name.clone()),
        status.plan.as_ref().map(|plan| plan.update.clone()),
        status.drift.as_ref().map(|drift| drift.update.clone()),
        Some(next.to_owned()),
        // The last one may have the same Secret, and the same second of creation.
        with_outputs
            .filter(|_| !updates.iter().any(|u| is_last(u, status) && secret_of(u) == present))
            .map(|u| u.name().to_owned()),
    ];
    let in_use = |update: &Object| {
        !update::is_complete(update) || named.iter().flatten().any(|name| name == update.name())
    };
    updates.sort_by_cached_key(|update| !in_use(update));
    updates.iter().take_while(|update| in_use(update)).count()
}

fn is_last(update: &Object, status: &StackStatus) -> bool {
    status.last_update.as_ref().is_some_and(|last| last.name == update.name())
}

/// Of Updates in [`rank`]'s order, those to delete, oldest first.
fn expired(ranked: &[Object], in_use: usize, limit: usize, now: Timestamp) -> Vec<&Object> {
    let idle = &ranked[in_use..];
    let surplus =
        Retention::newest(limit.saturating_sub(in_use)).expired(idle, |_| None, |_| false);
    // Each Update has a time to live of its own, so there is no one age to give the retention.
    let within_limit = idle[..idle.len() - surplus.len()].iter().rev();
    let outlived = |update: &&Object| update::time_left(update, now) == Some(Duration::ZERO);
    surplus.into_iter().chain(within_limit.filter(outlived)).collect()
}

impl Pass<'_> {
    pub(super) fn own_updates(&self) -> Vec<Object> {
        self.cx().updates.cache.indexed(&update::of_stack(self.stack.uid())).collect()
    }

    /// Fills in what upstream's operator does not record, so that it is not pruned.
    pub(super) fn adopt_outputs_secret(&mut self) {
        if self.status.outputs_secret.is_none() && !self.status.outputs.is_empty() {
            let mut updates = self.own_updates();
            rank(&mut updates, &self.status, "");
            self.status.outputs_secret = updates.iter().find_map(secret_of).map(str::to_owned);
        }
    }

    /// Releases absorbed Updates and deletes expired ones.
    ///
    /// Before the Update called `coming` is created, it makes room for that. The status has not been
    /// written by then, so whatever the stored one names is spared too.
    pub(super) async fn sweep(&mut self, coming: Option<&str>) -> Result<(), Error> {
        if let Some(left) =
            self.memo.next_sweep.and_then(|at| at.checked_duration_since(Instant::now()))
        {
            self.wake_after(Some(left));
            return Ok(());
        }
        let status = if coming.is_some() {
            crate::context::part(self.stack, "status")?
        } else {
            self.status.clone()
        };
        let next = super::manifests::next_update(self.stack, &status);
        let mut updates = self.own_updates();
        let in_use = rank(&mut updates, &status, &next);
        let limit = self
            .spec
            .history_limit
            .unwrap_or(DEFAULT_LIMIT)
            .saturating_sub(coming.is_some().into());
        let now = clock::now();
        let doomed = expired(&updates, in_use, limit.try_into().unwrap_or(usize::MAX), now);
        let doomed: Vec<&Object> =
            doomed.into_iter().filter(|update| !update.is_terminating()).collect();
        let unabsorbed = [status.current_update.as_ref().map(|run| run.name.as_str()), Some(&next)];
        let held = updates.iter().filter(|update| {
            update::is_complete(update)
                && !unabsorbed.contains(&Some(update.name()))
                && update.has_finalizer(FINALIZER)
        });
        let held: Vec<&Object> = held.filter(|_| coming.is_none()).collect();
        if held.len().max(doomed.len()) > BATCH {
            self.memo.next_sweep = Some(Instant::now() + PAUSE);
            self.wake_after(Some(PAUSE));
        }
        let doomed = &doomed[..doomed.len().min(BATCH)];
        self.delete(doomed, &updates).await?;
        for update in held.into_iter().take(BATCH) {
            finalize::remove(&self.cx().updates.objects, update, FINALIZER).await?;
        }
        let lives = updates[in_use..].iter().filter_map(|update| update::time_left(update, now));
        self.wake_after(lives.filter(|left| !left.is_zero()).min());
        Ok(())
    }

    /// Deletes each Update's Secret first, if nothing else names it: afterwards nothing would lead to it.
    async fn delete(&self, doomed: &[&Object], all: &[Object]) -> Result<(), Error> {
        let cx = self.cx();
        if !doomed.is_empty() {
            cx.stacks.confirm_spec(self.stack).await?;
        }
        let staying =
            all.iter().filter(|update| !doomed.iter().any(|other| other.uid() == update.uid()));
        let spared: BTreeSet<&str> =
            staying.filter_map(secret_of).chain(self.status.outputs_secret.as_deref()).collect();
        for update in doomed {
            // An aborted Update may have made its Secret without living to record it.
            let unrecorded = holds(update, "Failed").then(|| update::secret_name(update.name()));
            let name = secret_of(update).or(unrecorded.as_deref());
            if let Some(name) = name.filter(|name| is_name(name) && !spared.contains(name))
                && let Some(secret) = cx.secrets.get_live(&update.sibling(name)).await?
                && (secret.is_controlled_by(self.stack)
                    || secret.owners().any(|owner| owner["uid"] == update.uid()))
            {
                cx.secrets.delete(&secret).await?;
            }
            cx.updates.objects.delete(update).await?;
            cx.stacks.laws.pruned(prune::Outcome::Deleted);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::LastUpdate;

    /// An Update that was created, and completed, this many minutes into 2030.
    fn update(minute: u32, outputs: &str) -> Object {
        let time = format!("2030-01-01T00:{minute:02}:00Z");
        Object::new(json!({
            "metadata": {"name": format!("u{minute}"), "creationTimestamp": time},
            "spec": {"ttlAfterCompleted": "1h"},
            "status": {"outputs": outputs, "conditions": [{"type": "Complete", "status": "True", "lastTransitionTime": time}]},
        }))
    }

    fn doomed(limit: usize, now: &str) -> Vec<String> {
        let mut updates =
            [update(1, "old"), update(2, "present"), update(3, ""), update(4, ""), update(5, "")];
        let status = StackStatus {
            last_update: Some(LastUpdate { name: "u5".into(), ..LastUpdate::default() }),
            outputs_secret: Some("present".into()),
            ..StackStatus::default()
        };
        let in_use = rank(&mut updates, &status, "next");
        expired(&updates, in_use, limit, now.parse().unwrap())
            .iter()
            .map(|u| u.name().to_owned())
            .collect()
    }

    #[test]
    fn what_is_in_use_stays_and_counts_towards_the_limit() {
        assert_eq!(doomed(3, "2030-01-01T00:10:00Z"), ["u1", "u3"]);
        assert_eq!(doomed(0, "2030-01-01T00:10:00Z"), ["u1", "u3", "u4"]);
    }

    #[test]
    fn the_time_to_live_applies_within_the_limit() {
        assert_eq!(doomed(10, "2030-01-01T01:03:30Z"), ["u1", "u3"]);
    }
}
