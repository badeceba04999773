//! Who uses a resource, and so holds up its deletion.

use reconcile_core::object::Object;

use super::{Pass, annotations, decide, graph, ledger::Ledger, observe::Inputs, record::Resource};
use crate::{context::spec_of, fault::Fault};

/// More would not fit in a message.
const MAX_NAMED: usize = 50;

impl Pass<'_> {
    pub fn usages(&self) -> Vec<String> {
        let usages = self.context.watches.usages_of(&self.object.key());
        let named = usages.filter(|usage| !usage.is_terminating()).map(|usage| {
            let reason = usage["spec"]["reason"].as_str().map(|reason| format!(" ({reason})"));
            format!("DoUsage {}{}", usage.name(), reason.unwrap_or_default())
        });
        named.take(MAX_NAMED).collect()
    }

    /// What keeps the object from being deleted.
    pub fn blockers(&self) -> Vec<String> {
        let blocks = |other: &Object| graph::blocks(other, &self.object, &|it| self.sibling(it));
        let referrers = self.context.watches.referrers(&self.object.key()).filter(blocks);
        [self.usages(), names(referrers)].concat()
    }

    /// The objects that refer to this one, and may have a resource.
    pub fn referrers(&self) -> Vec<String> {
        names(self.live_referrers())
    }

    /// The referrers that have not applied the values of `current`.
    pub async fn unmoved(&self, current: &Resource) -> Result<Vec<String>, Fault> {
        // They take their values from our status.
        let shown = self.sibling(self.object.name());
        if shown.is_none_or(|shown| shown["status"]["id"].as_str() != current.public_id()) {
            return Ok(self.referrers());
        }
        for referrer in self.live_referrers() {
            // One is reason enough, and each costs a request.
            if !self.has_moved(&referrer).await? {
                return Ok(vec![referrer.name().to_owned()]);
            }
        }
        Ok(Vec::new())
    }

    fn live_referrers(&self) -> impl Iterator<Item = Object> {
        let referrers = self.context.watches.referrers(&self.object.key());
        referrers.filter(|other| other.name() != self.object.name() && graph::may_exist(other))
    }

    async fn has_moved(&self, referrer: &Object) -> Result<bool, Fault> {
        let Ok(spec) = spec_of(referrer) else { return Ok(false) };
        if !decide::manages(annotations::policy(&spec)) {
            return Ok(true);
        }
        let pass = Pass::new(self.context, referrer.clone(), spec);
        let Ok(Inputs::Complete(desired)) = pass.observe_inputs().await else { return Ok(false) };
        let ledger = Ledger::load(&self.context.store, referrer).await?;
        let is_applied =
            |it: &Resource| !it.state.incomplete && !desired.differs_from(it.applied.as_ref());
        let record = ledger.record();
        Ok(record.retired.is_empty() && record.current.as_ref().is_some_and(is_applied))
    }
}

fn names(objects: impl Iterator<Item = Object>) -> Vec<String> {
    objects.map(|object| object.name().to_owned()).take(MAX_NAMED).collect()
}
