//! Deletes an instance's children, from what the instance records. It needs no expression to
//! succeed, and works without the definition.

use std::sync::Arc;

use reconcile_core::{
    driver::{Context, Stop},
    prune::Inventory,
};

use super::{
    Access, Children,
    ledger::Ledger,
    members::{Kinds, Members},
    order::Dependencies,
    outcome::{Reason, summarize},
    patch, record, stamp,
};
use crate::compiler::Program;

/// Roughly what a child's metadata takes once it is parsed.
const BYTES_PER_CHILD: usize = 32 * 1024;

pub struct Removal<'a> {
    /// Any that are at hand, the instance's own first. A deletion policy in any of them counts.
    pub programs: &'a [Arc<Program>],
    pub access: Access,
    /// Gives the kinds that the instance may have made, in case its record is damaged.
    pub templated: &'a (dyn Fn() -> Kinds + Sync),
    pub finalizer: &'a str,
}

impl Children {
    pub async fn tear_down(
        &self,
        context: &Context,
        removal: Removal<'_>,
    ) -> Result<(), Stop<Reason>> {
        let Removal { programs, access, templated, finalizer } = removal;
        let (instance, mut share) = (context.object(), self.budget.share());
        share.grow_to(record::receipts(instance).iter().count() * BYTES_PER_CHILD).await;
        let set = &stamp::set_of(instance, programs.iter().map(|program| &program.graph));
        context.watch_set(set.id());
        if let Err(why) = record::trusted(instance, set)
            && programs.is_empty()
            && templated().is_empty()
        {
            let message = format!(
                "cannot tell which children to delete: {why}. Apply the definition again, or delete \
                 the children and remove the finalizer {finalizer}"
            );
            // No watch says when the definition is back.
            return Err(Stop::Retry(Reason::UnderDeletion, message));
        }
        let mut failures = Vec::new();
        for entry in &Ledger::of(instance).patches {
            failures.extend(
                patch::withdraw(context, &access, entry).await.err().map(|it| it.to_string()),
            );
        }
        let program = programs.first().map(AsRef::as_ref);
        let members = Members { context, set, program, access: &access };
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
        if teardown.is_complete() && failures.is_empty() {
            return Ok(());
        }
        // With no watch to say when a child has gone, only a retry will notice.
        failures.extend(teardown.failures.iter().chain(&unwatched).map(ToString::to_string));
        let stop = if failures.is_empty() { Stop::Waiting } else { Stop::Retry };
        failures.extend(
            teardown.lingering().map(|object| format!("waiting for {object} to be deleted")),
        );
        Err(stop(Reason::UnderDeletion, summarize(failures)))
    }
}
