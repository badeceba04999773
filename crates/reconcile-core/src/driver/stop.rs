//! How a pass ends.

use std::{convert::Infallible, fmt, time::Duration};

use super::BoxError;
use crate::{
    apply, external,
    object::{ApiError, DecodeError},
    pace::Fight,
    status,
};

/// What a successful pass asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Nothing, until the object or something that it depends on changes.
    Done,
    /// Another pass after this long, or sooner on a change.
    RequeueAfter(Duration),
}

impl From<Option<Duration>> for Next {
    fn from(delay: Option<Duration>) -> Self {
        delay.map_or(Self::Done, Self::RequeueAfter)
    }
}

/// A controller's own reasons for a [`Stop`]. For an enum, `impl Reason for Mine {}`
/// names each by its variant.
pub trait Reason: fmt::Debug + Send + Sync + 'static {
    /// The word for a condition's `reason`, in `CamelCase`.
    fn name(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
    }
}

impl Reason for &'static str {
    fn name(&self) -> String {
        (*self).to_owned()
    }
}

impl Reason for Infallible {}

/// Why a pass ended before its work did. A stopped pass prunes nothing and keeps the finalizer.
///
/// A message goes into the status, Events and logs, so it must hold no secret. Whatever the
/// variant, [`Context::requeue_after`](super::Context::requeue_after) can ask for a timely pass.
#[derive(Debug)]
pub enum Stop<R> {
    /// All is well so far, and a change to something that the pass read will wake the object.
    Waiting(R, String),
    /// Nothing will help until a person changes the object, or something that the pass read.
    Stalled(R, String),
    /// Trying again may help. The object is retried with backoff.
    Retry(R, String),
    /// One of the driver's steps failed.
    Failed(Error),
    /// The server has something newer than what the pass was based on. Nothing is reported, and
    /// another pass follows soon.
    Superseded,
}

/// Why one of the driver's steps failed. `?` turns it into a [`Stop`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request failed. It is retried.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// A child's name is someone else's, which is retried, or its manifest is unusable, which stalls.
    #[error(transparent)]
    Apply(apply::Error),
    /// Someone keeps undoing a write. It is tried again when the loop guard allows.
    #[error("{0}")]
    Fight(Fight),
    /// This child is being deleted, and can be made again once it is gone. It is retried.
    #[error("{0} is being deleted")]
    Terminating(String),
    /// This input does not exist. Its arrival wakes the object.
    #[error("{0} does not exist")]
    Missing(String),
    /// No object can have the name that was asked for. It stalls.
    #[error("{name:?} cannot be the name of a {kind}")]
    #[non_exhaustive]
    InvalidName {
        /// The kind's name.
        kind: String,
        /// The text that was given.
        name: String,
    },
    /// An object does not fit its Rust type. It stalls.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// The status was too large, which stalls, or was refused, which is retried.
    #[error(transparent)]
    Status(#[from] status::Error),
    /// See [`Stop::Superseded`].
    #[error("the cache is behind the server")]
    Superseded,
    /// Anything else, such as a failure of an outside system. It is retried.
    #[error(transparent)]
    Other(BoxError),
}

impl Error {
    /// Wraps an error of your own. Its text must hold no secret.
    pub fn other(error: impl Into<BoxError>) -> Self {
        Self::Other(error.into())
    }

    fn reason(&self) -> &'static str {
        match self {
            Self::Api(_) => "RequestFailed",
            Self::Apply(_) => "ApplyFailed",
            Self::Fight(_) => "Contested",
            Self::Terminating(_) => "ChildTerminating",
            Self::Missing(_) => "InputMissing",
            Self::InvalidName { .. } | Self::Decode(_) => "Invalid",
            Self::Status(_) => "StatusRefused",
            Self::Superseded | Self::Other(_) => "Failed",
        }
    }
}

impl From<apply::Error> for Error {
    fn from(error: apply::Error) -> Self {
        match error {
            apply::Error::Api(error) => Self::Api(error),
            other => Self::Apply(other),
        }
    }
}

impl<S: Into<BoxError>> From<external::Error<S, ApiError>> for Error {
    fn from(error: external::Error<S, ApiError>) -> Self {
        type Plain = external::Error<Infallible, Infallible>;
        match error {
            external::Error::System(error) => Self::other(error),
            external::Error::Ledger(error) if error.is_conflict() => Self::Superseded,
            external::Error::Ledger(error) => Self::Api(error),
            external::Error::Unsettled => Self::other(Plain::Unsettled),
            external::Error::Inherited => Self::other(Plain::Inherited),
        }
    }
}

impl<R> From<Error> for Stop<R> {
    fn from(error: Error) -> Self {
        if matches!(error, Error::Superseded) { Self::Superseded } else { Self::Failed(error) }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Api(ApiError::from_kube("make a request", error))
    }
}

impl<R> From<kube::Error> for Stop<R> {
    fn from(error: kube::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl<R> From<ApiError> for Stop<R> {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.into())
    }
}

impl<R> From<apply::Error> for Stop<R> {
    fn from(error: apply::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl<R> From<DecodeError> for Stop<R> {
    fn from(error: DecodeError) -> Self {
        Self::Failed(error.into())
    }
}

impl<R> Stop<R> {
    /// The controller's own reason, if it gave one.
    pub fn own_reason(&self) -> Option<&R> {
        match self {
            Self::Waiting(reason, _) | Self::Stalled(reason, _) | Self::Retry(reason, _) => {
                Some(reason)
            }
            Self::Failed(_) | Self::Superseded => None,
        }
    }

    /// The same stop, with the controller's own reason restated.
    pub fn map_reason<N>(self, restate: impl FnOnce(R) -> N) -> Stop<N> {
        match self {
            Self::Waiting(reason, message) => Stop::Waiting(restate(reason), message),
            Self::Stalled(reason, message) => Stop::Stalled(restate(reason), message),
            Self::Retry(reason, message) => Stop::Retry(restate(reason), message),
            Self::Failed(error) => Stop::Failed(error),
            Self::Superseded => Stop::Superseded,
        }
    }

    /// Whether only a change can help.
    pub fn is_stalled(&self) -> bool {
        matches!(
            self,
            Self::Stalled(..)
                | Self::Failed(
                    Error::InvalidName { .. }
                        | Error::Apply(apply::Error::Invalid { .. })
                        | Error::Decode(_)
                        | Error::Status(status::Error::TooLarge { .. })
                )
        )
    }

    /// Whether it is logged as an error, and retried with backoff.
    pub fn is_retried(&self) -> bool {
        match self {
            Self::Retry(..) => true,
            Self::Failed(Error::Missing(_) | Error::Fight(_))
            | Self::Waiting(..)
            | Self::Stalled(..)
            | Self::Superseded => false,
            Self::Failed(_) => !self.is_stalled(),
        }
    }
}

impl<R: Reason> Stop<R> {
    /// The word for a condition's `reason`.
    pub fn reason(&self) -> String {
        match self {
            Self::Failed(error) => error.reason().to_owned(),
            other => other.own_reason().map_or_else(|| "Superseded".to_owned(), Reason::name),
        }
    }
}

/// The message.
impl<R> fmt::Display for Stop<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting(_, text) | Self::Stalled(_, text) | Self::Retry(_, text) => text.fmt(f),
            Self::Failed(error) => error.fmt(f),
            Self::Superseded => Error::Superseded.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Reason for Option<&'static str> {}

    #[test]
    fn a_reason_is_named_without_its_data() {
        assert_eq!(Some("hunter2").name(), "Some");
    }

    #[test]
    fn only_what_a_retry_could_mend_is_retried() {
        let of = |error: Error| {
            let stop = Stop::<Infallible>::from(error);
            (stop.is_retried(), stop.is_stalled())
        };
        assert_eq!(of(Error::other("the cloud is down")), (true, false));
        assert_eq!(of(Error::Terminating("ConfigMap a".into())), (true, false));
        assert_eq!(of(Error::Missing("Secret a".into())), (false, false));
        assert_eq!(of(DecodeError::TooDeep("Site a".into()).into()), (false, true));
        assert_eq!(of(Error::Superseded), (false, false));
    }
}
