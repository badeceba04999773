//! One thing outside the cluster, recorded on the object of a pass.

use serde::{Serialize, de::DeserializeOwned};

use super::{BoxError, Context, Error};
use crate::external::{self, AnnotationLedger, Attempt, Identified, System};

/// The object's thing in an outside system, whose id is chosen before it is created. Made by
/// [`Context::external`].
///
/// Its record is an [`AnnotationLedger`], with a copy in `status.external`. Each step first finds
/// out what became of a create that was cut short.
#[derive(Debug)]
#[must_use]
pub struct External<'a, S> {
    pass: &'a mut Context,
    system: &'a S,
}

impl Context {
    /// The object's thing in `system`. An object has at most one.
    pub fn external<'a, S: System>(&'a mut self, system: &'a S) -> External<'a, S> {
        External { pass: self, system }
    }
}

type Ledger<T> = AnnotationLedger<T, T>;

impl<T, S> External<'_, S>
where
    T: Identified + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync,
    S: System<State = T, Error: Into<BoxError>>,
{
    /// Reads the thing. `None` means that there is none, or that the system has confirmed it gone.
    ///
    /// # Errors
    /// If the system or the record cannot be read or saved.
    pub async fn refresh(mut self) -> Result<Option<T>, Error> {
        let mut ledger = self.load().await?;
        let read = external::refresh(&mut ledger, self.system).await;
        self.finish(&ledger, read)?;
        Ok(external::Ledger::record(&ledger).current.clone())
    }

    /// Records `intent`, the thing as it is to be, and only then polls `create`. Do so when a
    /// [`refresh`](Self::refresh) has found nothing.
    ///
    /// # Errors
    /// If there is a thing already, the controller has no finalizer, the create fails, or the
    /// record cannot be saved.
    pub async fn create<E: Into<BoxError> + Send>(
        mut self,
        intent: T,
        create: impl Future<Output = Attempt<T, E>> + Send,
    ) -> Result<(), Error> {
        self.pass.add_finalizer().await?;
        let mut ledger = self.load().await?;
        if let Some(current) = &external::Ledger::record(&ledger).current {
            return Err(Error::other(format!("{} has been created already", current.id())));
        }
        let created = external::create(&mut ledger, intent, create).await;
        self.finish(&ledger, created)
    }

    /// Deletes the thing, from its record alone, unless the object's deletion policy keeps it.
    ///
    /// # Errors
    /// If the delete fails, or the object is a copy or a restore that has no deletion policy.
    pub async fn delete(mut self) -> Result<(), Error> {
        self.pass.confirm_request().await?;
        let mut ledger = self.load().await?;
        let deleted = external::tear_down(&mut ledger, self.system).await;
        self.finish(&ledger, deleted)
    }

    async fn load(&mut self) -> Result<Ledger<T>, Error> {
        let mut ledger = Ledger::load(&self.pass.objects, &self.pass.object)?;
        let recovered = external::recover(&mut ledger, self.system).await;
        self.finish(&ledger, recovered).map(|()| ledger)
    }

    /// A step that failed may have saved something too.
    fn finish<V, E>(&mut self, ledger: &Ledger<T>, result: Result<V, E>) -> Result<V, Error>
    where
        Error: From<E>,
    {
        self.pass.progress.lock().external = Some(ledger.text().to_owned());
        self.pass.continue_with(ledger.owner().clone())?;
        Ok(result?)
    }
}
