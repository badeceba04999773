//! The steps whose order matters.

use super::{Attempt, Disposal, Error, Identified, Presence, Record};

/// The outside system, as far as reading and deleting go. Both are given recorded state only.
pub trait System: Sync {
    /// A thing's recorded state.
    type State;
    /// A failed call.
    type Error: Send;

    /// Reads a thing. [`Presence::Absent`] must be the system's own structured answer, never a
    /// guess from an error's text.
    fn read(
        &self,
        state: &Self::State,
    ) -> impl Future<Output = Presence<Self::State, Self::Error>> + Send;

    /// Deletes a thing, without reading it first.
    fn delete(&self, state: &Self::State) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// The durable home of one [`Record`].
pub trait Ledger: Send {
    /// A thing's recorded state.
    type State: Identified + Clone + Send + Sync;
    /// What it takes to find out what became of a create.
    type Intent: Clone + Send + Sync;
    /// A failed save.
    type Error: Send;

    /// The record as last loaded or saved.
    fn record(&self) -> &Record<Self::State, Self::Intent>;

    /// What becomes of a recorded thing that is no longer wanted.
    fn disposal(&self) -> Disposal {
        Disposal::Delete
    }

    /// Stores `record`. It must fail if anyone else has saved since this ledger was loaded, and
    /// should write nothing if nothing changed.
    fn save(
        &mut self,
        record: Record<Self::State, Self::Intent>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Stores `intent`, only then polls `send`, and stores what came of it. If a thing exists already,
/// the new one replaces it.
///
/// # Errors
/// If an earlier intent stands, the create fails, or a save does. After cancellation or a failed
/// save, the intent may stand.
pub async fn create<L: Ledger, E: Send>(
    ledger: &mut L,
    intent: L::Intent,
    send: impl Future<Output = Attempt<L::State, E>> + Send,
) -> Result<(), Error<E, L::Error>> {
    let mut record = ledger.record().clone();
    if record.intent.replace(intent).is_some() {
        return Err(Error::Unsettled);
    }
    ledger.save(record.clone()).await.map_err(Error::Ledger)?;
    let failure = record.settle(send.await);
    ledger.save(record).await.map_err(Error::Ledger)?;
    failure.map_or(Ok(()), |failure| Err(Error::System(failure)))
}

/// Settles a standing intent by reading it, for a thing whose id is chosen before it is created.
///
/// A create that is still under way reads as absent and is sent again, so the system must refuse
/// or merge a second create of one id.
///
/// # Errors
/// If the read or the save fails, or the thing is unreadable. The intent then stands.
pub async fn recover<
    T: Identified + Clone,
    L: Ledger<State = T, Intent = T>,
    S: System<State = T>,
>(
    ledger: &mut L,
    system: &S,
) -> Result<(), Error<S::Error, L::Error>> {
    let mut record = ledger.record().clone();
    let Some(intent) = &record.intent else { return Ok(()) };
    let attempt = match system.read(intent).await {
        Presence::Present(state) => Attempt::Done(state),
        Presence::Absent => Attempt::Refused(()),
        Presence::Unreadable => return Err(Error::Unsettled),
        Presence::Unreachable(error) => return Err(Error::System(error)),
    };
    record.settle(attempt);
    ledger.save(record).await.map_err(Error::Ledger)
}

/// Reads the current thing, and stores its state or its absence. Returns whether it exists.
///
/// # Errors
/// If the read or the save fails.
pub async fn refresh<L: Ledger, S: System<State = L::State>>(
    ledger: &mut L,
    system: &S,
) -> Result<bool, Error<S::Error, L::Error>> {
    let mut record = ledger.record().clone();
    let Some(current) = &record.current else { return Ok(false) };
    match system.read(current).await {
        Presence::Present(state) => record.current = Some(state),
        Presence::Absent => record.forget(),
        Presence::Unreadable => return Ok(true),
        Presence::Unreachable(error) => return Err(Error::System(error)),
    }
    let exists = record.current.is_some();
    ledger.save(record).await.map_err(Error::Ledger)?;
    Ok(exists)
}

/// Deletes the things that have been replaced, saving after each.
///
/// # Errors
/// If a save fails, or a delete does and a read does not then confirm absence, or the
/// [disposal](Ledger::disposal) is undecided.
pub async fn retire<L: Ledger, S: System<State = L::State>>(
    ledger: &mut L,
    system: &S,
) -> Result<(), Error<S::Error, L::Error>> {
    let mut record = ledger.record().clone();
    while let Some(old) = record.retired.pop() {
        dispose(ledger.disposal(), system, &old).await?;
        record.gone = Some(old.id().to_owned());
        ledger.save(record.clone()).await.map_err(Error::Ledger)?;
    }
    Ok(())
}

/// Deletes the current thing, as a replacement does when the two cannot exist together.
///
/// # Errors
/// As for [`retire`].
pub async fn delete_current<L: Ledger, S: System<State = L::State>>(
    ledger: &mut L,
    system: &S,
) -> Result<(), Error<S::Error, L::Error>> {
    let mut record = ledger.record().clone();
    let Some(current) = &record.current else { return Ok(()) };
    dispose(ledger.disposal(), system, current).await?;
    record.forget();
    ledger.save(record).await.map_err(Error::Ledger)
}

/// Deletes everything in the record. On success it is empty, and a finalizer may go.
///
/// # Errors
/// As for [`retire`], or if an intent stands.
pub async fn tear_down<L: Ledger, S: System<State = L::State>>(
    ledger: &mut L,
    system: &S,
) -> Result<(), Error<S::Error, L::Error>> {
    if ledger.record().intent.is_some() {
        return Err(Error::Unsettled);
    }
    retire(ledger, system).await?;
    delete_current(ledger, system).await
}

async fn dispose<S: System<State: Send + Sync>, L>(
    disposal: Disposal,
    system: &S,
    state: &S::State,
) -> Result<(), Error<S::Error, L>> {
    match disposal {
        Disposal::Delete => delete(system, state).await.map_err(Error::System),
        Disposal::Keep => Ok(()),
        // What is gone needs no decision.
        Disposal::Undecided => match system.read(state).await {
            Presence::Absent => Ok(()),
            _ => Err(Error::Inherited),
        },
    }
}

/// Deleting what is already gone fails in no standard way, so a failure is followed by a read.
async fn delete<S: System<State: Send + Sync>>(
    system: &S,
    state: &S::State,
) -> Result<(), S::Error> {
    let Err(error) = system.delete(state).await else { return Ok(()) };
    if matches!(system.read(state).await, Presence::Absent) { Ok(()) } else { Err(error) }
}
