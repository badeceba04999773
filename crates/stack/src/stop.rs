//! Telling what a status should say from what only calls for another try.
//!
//! A step that several kinds share ends with a `Stop<()>`, and its caller supplies the reason.

use reconcile_core::driver::{Context, Error, Stop};

pub fn stall(message: impl Into<String>) -> Stop<()> {
    Stop::Stalled((), message.into())
}

/// A request that was refused will be refused again, so the user must hear of it.
pub fn if_refused(error: impl Into<Error>) -> Stop<()> {
    match error.into() {
        Error::Api(error) if error.is_refusal() => stall(error.to_string()),
        error @ (Error::Apply(_) | Error::Fight(_) | Error::InvalidName { .. }) => {
            stall(error.to_string())
        }
        error => error.into(),
    }
}

/// Makes another stop of a reason and its message. A failure stays what it is.
pub fn restate<R, N>(stop: Stop<R>, new: impl FnOnce(R, String) -> Stop<N>) -> Stop<N> {
    match stop {
        Stop::Waiting(reason, why) | Stop::Stalled(reason, why) | Stop::Retry(reason, why) => {
            new(reason, why)
        }
        Stop::Failed(error) => Stop::Failed(error),
        Stop::Superseded => Stop::Superseded,
    }
}

/// Leaves the status alone if the pass has failed, since it may show only half of a step. Says
/// whether it has.
pub fn keep_status_if_failed<R>(pass: &Context, stop: Option<&Stop<R>>) -> bool {
    let Some(failure) = stop.filter(|stop| stop.own_reason().is_none()) else { return false };
    if !failure.is_retried() {
        tracing::error!(error = %failure, "reconcile failed");
    }
    pass.keep_status();
    true
}

pub trait Explain<T, R> {
    /// Gives a stall its reason.
    fn stall_as<N>(self, reason: N) -> Result<T, Stop<N>>;

    /// Also says what it is about.
    fn stall_about<N>(self, reason: N, subject: &str) -> Result<T, Stop<N>>;

    /// Sets failures, which end the pass, apart from stops that the caller may get past.
    fn unless_failed(self) -> Result<Result<T, Stop<R>>, Error>;
}

impl<T, R> Explain<T, R> for Result<T, Stop<R>> {
    fn stall_as<N>(self, reason: N) -> Result<T, Stop<N>> {
        self.map_err(|stop| stop.map_reason(|_| reason))
    }

    fn stall_about<N>(self, reason: N, subject: &str) -> Result<T, Stop<N>> {
        let stall = |_, why| Stop::Stalled(reason, format!("{subject}: {why}"));
        self.map_err(|stop| restate(stop, stall))
    }

    fn unless_failed(self) -> Result<Result<T, Stop<R>>, Error> {
        match self {
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::Superseded) => Err(Error::Superseded),
            other => Ok(other),
        }
    }
}
