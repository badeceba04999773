//! Updates: each hands one run to an agent, and records what came of it.

mod attachments;
mod conditions;
mod decide;
pub mod facts;
mod plan;
mod run;
pub mod secret;

use std::{sync::Arc, time::Duration};

use conditions::Reason;
use reconcile_core::{
    driver::{Error, Next, Pass, Reconciler, Stop},
    object::{Decode, DecodeError, Object},
};

use crate::{
    api::{Update, UpdateStatus, kinds, names::FINALIZER},
    clock,
    events::Event,
    shared::Shared,
    stop::keep_status_if_failed,
};

pub struct Updates(pub Arc<Shared>);

impl Reconciler for Updates {
    type Kind = Update;
    type Status = UpdateStatus;
    type Reason = Reason;
    type State = ();

    async fn apply(&self, update: Update, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let stack = self.stack_of(&update).await?;
        if !facts::is_complete(&update) {
            run::advance(&self.0, &pass.context, &update, stack, &mut pass.status).await?;
            return Ok(Next::Done);
        }
        pass.keep_status();
        if stack.is_some() || self.is_awaited(&update) {
            return Ok(Next::Done);
        }
        let left = facts::time_left(&update, clock::now());
        if update.has_finalizer(FINALIZER) {
            pass.remove_finalizer().await?;
        } else if left == Some(Duration::ZERO) {
            pass.objects().delete(&update).await?;
            Event::UpdateExpired.publish(pass, "its time to live has passed").await;
        } else {
            return Ok(left.into());
        }
        Ok(Next::Done)
    }

    /// Cancels the run. The finalizer stays until that has ended, and no Stack needs the result.
    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        let stack = self.stack_of(pass.object()).await?;
        if facts::is_complete(pass.object()) {
            pass.keep_status();
            if stack.is_none() && !self.is_awaited(pass.object()) {
                return Ok(());
            }
        } else {
            let update = Update::decode(pass.object())?;
            run::advance(&self.0, &pass.context, &update, stack, &mut pass.status).await?;
        }
        Err(Stop::Waiting(Reason::Complete, String::new()))
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        if !keep_status_if_failed(pass, stop) {
            pass.status.observed_generation = pass.object().generation().unwrap_or_default();
            conditions::write(stop, &pass.status, &mut pass.conditions);
        }
    }

    /// A Stack looks after its own history, so that costs neither passes nor memory here.
    async fn is_ours(&self, update: &Object, in_shard: bool) -> Result<bool, Error> {
        let is_owned = || {
            let (key, uid) = update.owner_of_kind(&kinds::stack())?;
            self.0.stacks.cache.get(&key).filter(|stack| stack.uid() == uid)
        };
        let is_released = update.is_terminating() && !update.has_finalizer(FINALIZER);
        if facts::is_complete(update) && (is_released || is_owned().is_some()) {
            return Ok(false);
        }
        self.0.is_ours(update, in_shard).await
    }

    /// That of a complete Update is never written again, and must not keep it from going.
    fn read_status(update: &Object) -> Result<UpdateStatus, DecodeError> {
        if facts::is_complete(update) { Ok(UpdateStatus::default()) } else { update.status() }
    }
}

impl Updates {
    async fn stack_of(&self, update: &Object) -> Result<Option<Object>, Error> {
        let Some((key, uid)) = update.owner_of_kind(&kinds::stack()) else { return Ok(None) };
        Ok(self.0.stacks.confirmed(&key).await?.filter(|stack| stack.uid() == uid))
    }

    /// A foreground deletion of its Stack removes the owner reference, before the run has ended.
    fn is_awaited(&self, update: &Object) -> bool {
        let stack = self.0.stacks.cache.get(&facts::workspace_key(update));
        stack.as_ref().and_then(facts::awaited_by).is_some_and(|name| name == update.name())
    }
}
