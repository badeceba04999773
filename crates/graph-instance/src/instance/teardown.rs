//! Deletes an instance's children, from what the instance records. It needs no expression to
//! succeed, and works without the definition.

use std::collections::BTreeSet;

use reconcile_core::{
    driver::{Context, Stop},
    object::GroupKind,
    pace::Share,
    prune::Inventory,
};

use super::{
    members::Members,
    order::Dependencies,
    outcome::{Reason, summarize},
    record, stamp,
};
use crate::{compiler::Program, names::FINALIZER};

/// Roughly what a child's metadata takes once it is parsed.
const BYTES_PER_CHILD: usize = 32 * 1024;

/// `templated` gives the kinds that the instance may have made, in case its record is damaged.
pub async fn tear_down(
    context: &Context,
    program: Option<&Program>,
    templated: impl Fn() -> BTreeSet<GroupKind>,
    mut share: Share,
) -> Result<(), Stop<Reason>> {
    let instance = context.object();
    share.grow_to(record::receipts(instance).iter().count() * BYTES_PER_CHILD).await;
    let set = &stamp::set_of(instance, program.map(|program| &program.graph));
    context.watch_set(set.id());
    if let Err(why) = record::trusted(instance, set)
        && templated().is_empty()
    {
        let message = format!(
            "cannot tell which children to delete: {why}. Apply the definition again, or delete \
             the children and remove the finalizer {FINALIZER}"
        );
        // No watch says when the definition is back.
        return Err(Stop::Retry(Reason::UnderDeletion, message));
    }
    let members = Members { context, set, program };
    let inventory = if record::is_whole(instance, set) {
        Inventory::salvage(instance)
    } else {
        members.search(templated()).await?
    };
    let order = Dependencies::recorded_on(instance)
        .or_else(|| program.map(|program| Dependencies::of(&program.graph)))
        .unwrap_or_default();
    let (listed, unwatched) = members.list(&inventory).await?;
    let teardown = members.remove(listed, &order).await;
    if teardown.is_complete() {
        return Ok(());
    }
    // With no watch to say when a child has gone, only a retry will notice.
    let failures: Vec<_> = teardown.failures.iter().chain(&unwatched).collect();
    let waits = teardown.lingering().map(|object| format!("waiting for {object} to be deleted"));
    let message = summarize(failures.iter().map(ToString::to_string).chain(waits).collect());
    let stop = if failures.is_empty() { Stop::Waiting } else { Stop::Retry };
    Err(stop(Reason::UnderDeletion, message))
}
