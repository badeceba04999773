//! Why the CLI failed. Its exit codes vary by version, so its words decide.

use std::io;

use jiff::Timestamp;
use semver::Version;

/// Why a command failed. Messages are the CLI's own, and may hold secrets that it does not know of.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each field is")]
pub enum Error {
    #[error("cannot run `pulumi`: {0}")]
    Spawn(io::Error),
    #[error("cannot exchange data with `pulumi`: {0}")]
    Io(#[from] io::Error),
    /// It was asked to [`Stop`](crate::Stop). Whatever it did then, that is no success.
    #[error("`pulumi` was stopped")]
    Stopped,
    #[error("`pulumi` was killed by signal {0}")]
    Killed(i32),
    #[error("{0}")]
    StackNotFound(String),
    /// `holders` is empty unless the backend named the holder of every lock.
    #[error("{message}")]
    Locked { message: String, holders: Vec<LockHolder> },
    #[error("{0}")]
    InvalidAccessToken(String),
    #[error("{feature} needs Pulumi {needed} or later, not {actual}")]
    VersionTooLow { feature: &'static str, needed: Version, actual: Version },
    #[error("the outputs exceed {0} bytes")]
    OutputsTooLarge(usize),
    #[error("the outputs are nested more than {} levels deep", crate::outputs::MAX_DEPTH)]
    TooDeep,
    #[error("config key {key:?} {problem}")]
    InvalidConfig { key: String, problem: &'static str },
    /// `resource` is the URN of the first one that failed.
    #[error("{message}")]
    Failed { message: String, resource: Option<String> },
}

/// The process that took a lock on a self-managed backend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockHolder {
    /// Its machine's name.
    pub host: String,
    /// Its id there.
    pub pid: u32,
    /// When it took the lock, to the second.
    pub since: Timestamp,
}

impl Error {
    pub(crate) fn from_stderr(stderr: &str) -> Self {
        let first = if stderr.starts_with("error: ") { Some(0) } else { stderr.find("\nerror: ") };
        let message = stderr[first.unwrap_or(0)..].trim().trim_start_matches("error: ").to_owned();
        if message.contains("the stack is currently locked by") {
            Self::Locked { holders: holders(&message).unwrap_or_default(), message }
        } else if message.contains("Another update is currently in progress") {
            Self::Locked { holders: Vec::new(), message }
        } else if message.starts_with("no stack named") {
            Self::StackNotFound(message)
        } else if message.contains("invalid access token") {
            Self::InvalidAccessToken(message)
        } else if message.is_empty() {
            Self::failed("`pulumi` failed without saying why")
        } else {
            Self::failed(message)
        }
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), resource: None }
    }
}

fn holders(message: &str) -> Option<Vec<LockHolder>> {
    let count: usize = message.split_once("locked by ")?.1.split_once(' ')?.0.parse().ok()?;
    let holders: Vec<_> = message.lines().filter_map(holder).collect();
    (holders.len() == count).then_some(holders)
}

/// Reads `URL: created by USER@HOST (pid N) at TIME`.
fn holder(line: &str) -> Option<LockHolder> {
    let (who, rest) = line.split_once(": created by ")?.1.rsplit_once(" (pid ")?;
    let (pid, time) = rest.split_once(") at ")?;
    let host = who.rsplit_once('@')?.1.to_owned();
    Some(LockHolder { host, pid: pid.parse().ok()?, since: time.trim().parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLDER: &str = "\n  file:///l: created by a@b@pod-0 (pid 7) at 2026-01-02T03:04:05+01:00";

    fn holders_in(stderr: &str) -> Vec<LockHolder> {
        match Error::from_stderr(stderr) {
            Error::Locked { holders, .. } => holders,
            other => panic!("not a lock: {other}"),
        }
    }

    #[test]
    fn a_lock_names_its_holder() {
        let stderr =
            format!("warning: x\nerror: the stack is currently locked by 1 lock(s).{HOLDER}");
        let since = "2026-01-02T02:04:05Z".parse().unwrap();
        assert_eq!(holders_in(&stderr), [LockHolder { host: "pod-0".into(), pid: 7, since }]);
    }

    #[test]
    fn one_unnamed_holder_makes_all_unknown() {
        assert_eq!(
            holders_in(&format!("error: the stack is currently locked by 2 lock(s).{HOLDER}")),
            []
        );
        assert_eq!(
            holders_in("error: [409] Conflict: Another update is currently in progress."),
            []
        );
    }

    #[test]
    fn a_refused_token_is_told_apart() {
        let error = Error::from_stderr("Logging in\nerror: invalid access token\n");
        assert!(matches!(error, Error::InvalidAccessToken(_)), "{error}");
    }
}
