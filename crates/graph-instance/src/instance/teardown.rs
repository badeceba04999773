//! Deletes an instance's children, from the recorded inventory alone. It evaluates no expression,
//! and works without the definition.

use reconcile_core::{finalize, object::Object, prune::Inventory};

use super::{
    Halt, Pass, record,
    report::{Obstacle, Report, summarize},
};
use crate::{
    names::{FINALIZER, annotation},
    serving::Release,
};

impl Pass<'_> {
    pub(super) async fn tear_down(&mut self, release: Option<&Release>) -> Result<Report, Halt> {
        if !self.instance.has_finalizer(FINALIZER) {
            return Err(Halt::Superseded);
        }
        let program = release.map(|release| &*release.program);
        let inventory = match record::trusted(&self.instance, &self.set) {
            Ok(Some(inventory)) => inventory,
            // Normally nothing was applied yet. In case the record was wiped, look where we can.
            Ok(None) => {
                let mut guess = Inventory::empty(&self.instance);
                let nodes = program
                    .iter()
                    .flat_map(|program| program.graph.nodes().iter().zip(&program.nodes));
                for (_, facts) in nodes.filter(|(node, _)| !node.is_external()) {
                    guess.add_kind(facts.kind.group_kind());
                }
                guess
            }
            Err(why) => {
                let message = format!("cannot tell which children to delete: {why}");
                return Ok(Report::blocked(Obstacle::UnderDeletion(message)));
            }
        };
        let members = self.list_members(&inventory, program).await?;
        let teardown = self.set.tear_down(members, apply_order).await;
        for (object, outcome) in &teardown.outcomes {
            self.note_removal(object, *outcome);
        }
        if teardown.is_complete() {
            finalize::remove(&self.served.objects, &self.instance, FINALIZER).await?;
            return Err(Halt::Superseded);
        }
        // With no watch to say when a child has gone, only a retry will notice.
        let failures: Vec<_> = teardown.failures.iter().chain(&self.holdings.unwatched).collect();
        let waits =
            teardown.lingering().map(|object| format!("waiting for {object} to be deleted"));
        let message = summarize(failures.iter().map(ToString::to_string).chain(waits).collect());
        let report = Report::blocked(Obstacle::UnderDeletion(message.clone()));
        Ok(if failures.is_empty() { report } else { report.failing(message) })
    }
}

/// Children from releases of kro that wrote no order go last.
fn apply_order(child: &Object) -> u32 {
    child
        .annotation(annotation::APPLY_ORDER)
        .and_then(|order| order.parse().ok())
        .unwrap_or_default()
}
