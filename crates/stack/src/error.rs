//! What can cut a pass short.

use reconcile_core::{object::ApiError, status};

/// Why the controller could not start, or a pass must be repeated. No text holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A flag that this mode needs is not set.
    #[error("--{0} is needed, unless --workspace-mode=local")]
    MissingFlag(&'static str),
    /// The shell could not be set up.
    #[error(transparent)]
    Shell(#[from] operator_shell::Error),
    /// Metrics could not be registered.
    #[error(transparent)]
    Metrics(#[from] operator_shell::prometheus::Error),
    /// A request to the API server failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// A status could not be written.
    #[error(transparent)]
    Status(#[from] status::Error),
    /// An agent could not be started or stopped on this machine.
    #[error(transparent)]
    LocalAgent(#[from] stack_agent::LocalError),
    /// An agent's certificate could not be made or read.
    #[error(transparent)]
    Tls(#[from] stack_agent::TlsError),
    /// The object does not fit its CRD's schema.
    #[error("its {0} does not fit this release's schema")]
    Unreadable(&'static str),
    /// The object has changed on the server since it was cached.
    #[error("the cache is behind the server")]
    Stale,
}

/// Why a step went no further: for a reason `Why` that the object's status should give, or because
/// of an error that only calls for another try.
pub enum Halt<Why> {
    Blocked(Why),
    Failed(Error),
}

impl<Why, E: Into<Error>> From<E> for Halt<Why> {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Halt<String> {
    /// A request that the server refused will be refused again, so the user must hear of it.
    pub fn of_request(error: ApiError) -> Self {
        // Server-side apply reports a field that the kind lacks as an internal error.
        let unknown_field = error.to_string().contains("failed to create typed patch object");
        if unknown_field || matches!(error.code(), Some(400 | 403 | 404 | 413 | 422)) {
            Self::Blocked(error.to_string())
        } else {
            error.into()
        }
    }
}

pub trait Explain<T, Why> {
    /// Restates the reason for being blocked.
    fn explain<New>(self, restate: impl FnOnce(Why) -> New) -> Result<T, Halt<New>>;

    /// Sets a reason for being blocked apart from errors.
    fn unblocked(self) -> Result<Result<T, Why>, Error>;
}

impl<T, Why> Explain<T, Why> for Result<T, Halt<Why>> {
    fn explain<New>(self, restate: impl FnOnce(Why) -> New) -> Result<T, Halt<New>> {
        self.unblocked()?.map_err(|why| Halt::Blocked(restate(why)))
    }

    fn unblocked(self) -> Result<Result<T, Why>, Error> {
        match self {
            Ok(value) => Ok(Ok(value)),
            Err(Halt::Blocked(why)) => Ok(Err(why)),
            Err(Halt::Failed(error)) => Err(error),
        }
    }
}
