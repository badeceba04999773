//! Deletes an instance's children, from what the instance records. It needs no expression to
//! succeed, and works without the definition.

use reconcile_core::{finalize, object::ApiError};

use super::{
    Halt, Pass,
    order::Dependencies,
    record,
    report::{Obstacle, Report, summarize},
    stamp,
};
use crate::{names::FINALIZER, serving::Release};

/// Roughly what a child's metadata takes once it is parsed.
const BYTES_PER_CHILD: usize = 32 * 1024;

impl Pass<'_> {
    pub(super) async fn tear_down(&mut self, release: Option<&Release>) -> Result<Report, Halt> {
        if !self.instance.has_finalizer(FINALIZER) {
            return Err(Halt::Superseded);
        }
        self.share.grow_to(self.stored_receipts().iter().count() * BYTES_PER_CHILD).await;
        let confirmed = finalize::confirm(&self.served.objects, &self.instance).await?;
        self.instance = confirmed.ok_or(Halt::Superseded)?;
        if self.keeps_children().await? {
            tracing::info!("the children stay, as --cascade=orphan asks");
            return self.let_go().await;
        }
        let program = release.map(|release| &*release.program);
        self.set = stamp::set_of(&self.instance, program.map(|program| &program.graph));
        if let Err(why) = record::trusted(&self.instance, &self.set)
            && self.templated_kinds().is_empty()
        {
            let message = format!(
                "cannot tell which children to delete: {why}. Apply the definition again, or \
                 delete the children and remove the finalizer {FINALIZER}"
            );
            // No watch says when the definition is back.
            return Ok(Report::blocked(Obstacle::UnderDeletion(message.clone())).failing(message));
        }
        let inventory = if record::is_whole(&self.instance, &self.set) {
            self.recorded()
        } else {
            self.search(program).await?
        };
        let order = Dependencies::recorded_on(&self.instance)
            .or_else(|| program.map(|program| Dependencies::of(&program.graph)))
            .unwrap_or_default();
        let members = self.list_members(&inventory, program).await?;
        let teardown = self.remove(members, &order).await;
        if teardown.is_complete() {
            return self.let_go().await;
        }
        // With no watch to say when a child has gone, only a retry will notice.
        let failures: Vec<_> = teardown.failures.iter().chain(&self.holdings.unwatched).collect();
        let waits =
            teardown.lingering().map(|object| format!("waiting for {object} to be deleted"));
        let message = summarize(failures.iter().map(ToString::to_string).chain(waits).collect());
        let report = Report::blocked(Obstacle::UnderDeletion(message.clone()));
        Ok(if failures.is_empty() { report } else { report.failing(message) })
    }

    async fn keeps_children(&self) -> Result<bool, ApiError> {
        if self.instance.has_finalizer(finalize::ORPHAN) || self.memory.orphans().is_none() {
            let asked = finalize::orphans_dependents(&self.served.objects, &self.instance).await?;
            self.memory.note_orphans(asked);
        }
        Ok(self.memory.orphans() == Some(true))
    }

    async fn let_go(&self) -> Result<Report, Halt> {
        finalize::remove(&self.served.objects, &self.instance, FINALIZER).await?;
        Err(Halt::Superseded)
    }
}
