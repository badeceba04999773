//! The finalizer, and what a deletion asks for.

use serde_json::{Value, json};

use super::{Context, Error};
use crate::{
    finalize, json,
    object::{Object, Objects},
};

impl Context {
    /// Makes sure that the object has the controller's finalizer. Only one that is added
    /// [on demand](super::Controller::finalizer_on_demand) needs the call, before anything is made.
    ///
    /// # Errors
    /// [`Error::Superseded`] if the object has changed or is being deleted, or a failed request.
    pub async fn add_finalizer(&mut self) -> Result<(), Error> {
        let held = finalize::add(&self.objects, &self.object, self.finalizer()?).await?;
        self.continue_with(held.ok_or(Error::Superseded)?)
    }

    /// Whether the object has the controller's finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.settings.finalizer.is_some_and(|name| self.object.has_finalizer(name))
    }

    /// Like [`add_finalizer`](Self::add_finalizer), but the one request, which is always sent, also
    /// merges `metadata` as `manager`. It is no apply, so a later apply of that manager drops neither.
    ///
    /// # Errors
    /// [`Error::Superseded`] if the object has changed, [`Error::Fight`], or a failed request.
    pub async fn add_finalizer_with(
        &mut self,
        manager: &'static str,
        mut metadata: Value,
    ) -> Result<(), Error> {
        let ours = self.finalizer()?;
        let added = (!self.has_finalizer()).then_some(ours);
        json::set(&mut metadata, &["finalizers"], self.object.finalizers().chain(added).collect());
        let subject = format!("the metadata that {manager} keeps on {}", self.object);
        let objects = self.objects.clone().managed_by(manager);
        let write = async {
            match objects.update(&self.object, json!({"metadata": metadata})).await {
                Err(error) if error.is_conflict() || error.is_not_found() => Ok(None),
                patched => patched.map(Some),
            }
        };
        let patched = self.guarded(&subject, &metadata, Vec::new, write).await?;
        if patched.is_none() {
            self.guard.refund(&subject);
        }
        self.continue_with(patched.ok_or(Error::Superseded)?)
    }

    /// Takes the finalizer off an object that no longer needs it. A deletion needs no such call.
    ///
    /// # Errors
    /// If a request fails.
    pub async fn remove_finalizer(&self) -> Result<(), Error> {
        Ok(finalize::remove(&self.objects, &self.object, self.finalizer()?).await?)
    }

    /// Takes the controller's finalizer off another object, such as a child that was made with it.
    ///
    /// # Errors
    /// If a request fails.
    pub async fn remove_finalizer_from(
        &self,
        objects: &Objects,
        child: &Object,
    ) -> Result<(), Error> {
        Ok(finalize::remove(objects, child, self.finalizer()?).await?)
    }

    /// Fails unless the server has this very version of the object, and it is being deleted. It asks
    /// once in a pass, and only if deletions are confirmed
    /// [on demand](super::Controller::confirm_deletion_on_demand).
    ///
    /// # Errors
    /// [`Error::Superseded`], or a failed read.
    pub async fn confirm_deletion(&self) -> Result<(), Error> {
        if !self.progress.lock().deletion_confirmed {
            let live = finalize::confirm(&self.objects, &self.object).await?;
            live.filter(|live| live.resource_version() == self.object.resource_version())
                .ok_or(Error::Superseded)?;
            self.progress.lock().deletion_confirmed = true;
        }
        Ok(())
    }

    /// Confirms what a deletion of ours rests on: the object's own deletion, or else its spec.
    pub(super) async fn confirm_request(&self) -> Result<(), Error> {
        if self.object.is_terminating() {
            self.confirm_deletion().await
        } else {
            self.confirm().await
        }
    }

    /// Whether the object's deletion asks for its dependents to stay, as `--cascade=orphan` does.
    /// `None` if the controller was down, and the server has forgotten.
    ///
    /// # Errors
    /// If a read fails.
    pub async fn orphaning(&self) -> Result<Option<bool>, Error> {
        let known = self.source.orphaning(&self.object);
        if known.is_some() && !self.object.has_finalizer(finalize::ORPHAN) {
            return Ok(known);
        }
        if let Some(asked) = finalize::orphaning(&self.objects, &self.object).await? {
            self.source.note_orphaning(&self.object, asked);
        }
        Ok(self.source.orphaning(&self.object))
    }

    fn finalizer(&self) -> Result<&'static str, Error> {
        let missing = || Error::other("the controller must name a finalizer with `finalizer`");
        self.settings.finalizer.ok_or_else(missing)
    }
}
