//! Keeping a Stack's Updates, and their Secrets, within bounds.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use reconcile_core::{driver::Error, history::Retention, object::Object, prune};
use serde::Deserialize;
use tokio::time::Instant;

use super::{manifests, scope::Scope};
use crate::{
    api::{StackStatus, names::FINALIZER},
    children::is_owned_by,
    clock, lookup,
    update::{facts, secret},
};

const DEFAULT_LIMIT: u32 = 10;
/// A backlog is cleared at this many Updates for each pause, so that it does not crowd out runs.
const BATCH: usize = 25;
const PAUSE: Duration = Duration::from_millis(500);

/// Until when the next batch waits.
pub type Pause = Option<Instant>;

pub fn secret_of(update: &Object) -> Option<&str> {
    #[derive(Default, Deserialize)]
    struct Status<'a> {
        outputs: Option<&'a str>,
    }
    update.status::<Status<'_>>().ok()?.outputs.filter(|name| !name.is_empty())
}

/// Sorts `updates` with those in use first and the rest newest first, and says how many are in use.
pub fn rank(updates: &mut [Object], status: &StackStatus, next: &str) -> usize {
    updates.sort_by_cached_key(|it| std::cmp::Reverse((it.created(), it.name().to_owned())));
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
        !facts::is_complete(update) || named.iter().flatten().any(|name| name == update.name())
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
    let outlived = |update: &&Object| facts::time_left(update, now) == Some(Duration::ZERO);
    surplus.into_iter().chain(within_limit.filter(outlived)).collect()
}

/// Releases absorbed Updates and deletes expired ones.
///
/// If `makes_room` for an Update that is about to be created, `latest` has not been written, so
/// whatever the stored status names is spared too.
pub async fn sweep(
    cx: Scope<'_>,
    latest: &StackStatus,
    pause: &mut Pause,
    makes_room: bool,
) -> Result<(), Error> {
    if let Some(left) = pause.and_then(|end| end.checked_duration_since(Instant::now())) {
        cx.pass.requeue_after(left);
        return Ok(());
    }
    let status = if makes_room { &cx.stack.status()? } else { latest };
    let (next, now) = (manifests::next_update(cx.stack, status), clock::now());
    let mut updates = cx.own_updates();
    let in_use = rank(&mut updates, status, &next);
    let limit = cx.stack.spec.history_limit.unwrap_or(DEFAULT_LIMIT);
    let limit = limit.saturating_sub(makes_room.into()).try_into().unwrap_or(usize::MAX);
    let mut doomed = expired(&updates, in_use, limit, now);
    doomed.retain(|update| !update.is_terminating());
    let unabsorbed = [status.current_update.as_ref().map(|run| run.name.as_str()), Some(&next)];
    let is_absorbed =
        |it: &&Object| facts::is_complete(it) && !unabsorbed.contains(&Some(it.name()));
    let held = updates.iter().filter(|update| !makes_room && update.has_finalizer(FINALIZER));
    let held: Vec<&Object> = held.filter(is_absorbed).collect();
    if held.len().max(doomed.len()) > BATCH {
        *pause = Some(Instant::now() + PAUSE);
        cx.pass.requeue_after(PAUSE);
    }
    doomed.truncate(BATCH);
    delete(cx, latest, &doomed, &updates).await?;
    for update in held.into_iter().take(BATCH) {
        cx.pass.remove_finalizer_from(&cx.shared.updates.cache.objects(), update).await?;
    }
    let lives = updates[in_use..].iter().filter_map(|update| facts::time_left(update, now));
    if let Some(left) = lives.filter(|left| !left.is_zero()).min() {
        cx.pass.requeue_after(left);
    }
    Ok(())
}

/// Deletes each Update's Secret first, if nothing else names it: afterwards nothing would lead to it.
async fn delete(
    Scope { shared, pass, stack }: Scope<'_>,
    status: &StackStatus,
    doomed: &[&Object],
    all: &[Object],
) -> Result<(), Error> {
    if !doomed.is_empty() {
        pass.confirm().await?;
    }
    let staying = all.iter().filter(|it| !doomed.iter().any(|other| other.uid() == it.uid()));
    let spared: BTreeSet<&str> =
        staying.filter_map(secret_of).chain(status.outputs_secret.as_deref()).collect();
    for update in doomed {
        // An aborted Update may have made its Secret without living to record it.
        let unrecorded = update.is_true("Failed").then(|| secret::name_for(update.name()));
        let name = secret_of(update).or(unrecorded.as_deref());
        if let Some(name) = name.filter(|name| !spared.contains(name))
            && let Some(secret) = lookup::live(&shared.secrets, &update.sibling(name)).await?
            && (secret.is_controlled_by(stack) || is_owned_by(&secret, update))
        {
            shared.secrets.delete(&secret).await?;
        }
        shared.updates.cache.objects().delete(update).await?;
        pass.metrics().pruned(prune::Outcome::Deleted);
    }
    Ok(())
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
