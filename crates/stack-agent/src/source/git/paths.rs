//! Whether two commits differ in the files that matter.

use tokio::sync::Semaphore;

use super::session::Session;
use super::{RESOLVE_TIMEOUT, init, is_hash};
use crate::protocol::{Failure, GitRemote, Reason};
use crate::source::quota;

/// Together they fit the scratch folder that the chart gives the controller.
const MAX_FETCH_BYTES: u64 = 16 << 20;
static FETCHES: Semaphore = Semaphore::const_new(3);

/// A choice of a repository's files, as git's pathspecs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths(Vec<String>);

/// A pattern that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("paths[{index}] {problem}")]
pub struct PathsError {
    index: usize,
    problem: &'static str,
}

impl Paths {
    /// Each pattern is a file or folder, from the repository's root. `*`, `?`, `[a-z]` and `**` are
    /// wildcards. What a pattern that starts with `!` matches is left out.
    ///
    /// # Errors
    /// If one could never match what it seems to name.
    pub fn parse(patterns: &[String]) -> Result<Self, PathsError> {
        let mut specs = Vec::new();
        for (index, pattern) in patterns.iter().enumerate() {
            let (magic, path) =
                pattern.strip_prefix('!').map_or(("glob", &**pattern), |it| ("glob,exclude", it));
            let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            let fault = |problem| Err(PathsError { index, problem });
            if path.trim().is_empty() {
                return fault("is empty");
            } else if parts.contains(&"..") {
                return fault("has `..`, but a path starts at the repository's root");
            } else if path.contains(char::is_control) {
                return fault("has a control character");
            } else if path.contains('{') && path.contains(',') {
                return fault("has braces, which are not expanded; list each path");
            }
            let path = if parts.is_empty() { "**".to_owned() } else { parts.join("/") };
            // With a wildcard, git takes a folder's name for that of a file.
            specs.extend([format!(":({magic}){path}"), format!(":({magic}){path}/**")]);
        }
        Ok(Self(specs))
    }

    /// Whether any of the files differs between two commits, given by their full hashes.
    ///
    /// It fetches their listings into a temporary folder, and their contents too if the server
    /// cannot leave those out. That may take 16 MiB and a minute, and only a few run at once.
    ///
    /// # Errors
    /// If it cannot be told, or if `new` has none of the files, which suggests a misspelt pattern.
    pub async fn differ(&self, remote: &GitRemote, old: &str, new: &str) -> Result<bool, Failure> {
        if !is_hash(old) || !is_hash(new) {
            return Ok(true);
        }
        let _turn = FETCHES.acquire().await;
        let compare = async {
            let session = Session::open(remote).await?;
            let comparison = self.compare(&session, old, new);
            quota::within(session.scratch(), MAX_FETCH_BYTES, comparison).await.unwrap_or_else(
                || {
                    let message = format!("the two commits take more than {MAX_FETCH_BYTES} bytes");
                    Err(Failure::new(Reason::SourceTooLarge, message))
                },
            )
        };
        tokio::time::timeout(RESOLVE_TIMEOUT, compare).await.unwrap_or_else(|_| {
            Err(Failure::new(Reason::SourceUnavailable, "the repository did not answer in time"))
        })
    }

    async fn compare(&self, session: &Session, old: &str, new: &str) -> Result<bool, Failure> {
        let dir = session.scratch();
        init(session, dir, new).await?;
        let fetch = ["fetch", "--quiet", "--keep", "--depth=1", "--no-tags", "--filter=blob:none"];
        session.git(dir, &[&fetch[..], &["origin", old, new]].concat()).await?;
        let differs_from = async |base: &str| {
            let mut diff = vec!["diff-tree", "-r", "--name-only", "--no-renames", base, new, "--"];
            diff.extend(self.0.iter().map(String::as_str));
            session.git(dir, &diff).await.map(|names| !names.is_empty())
        };
        if differs_from(old).await? {
            return Ok(true);
        }
        let nothing = session.git(dir, &["mktree"]).await?;
        if differs_from(nothing.trim()).await? {
            return Ok(false);
        }
        let message = "they match no file; a path starts at the repository's root";
        Err(Failure::new(Reason::SourceInvalid, message))
    }
}
