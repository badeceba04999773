//! Git repositories, through the programs `git` and `ssh`.

mod github;
mod paths;
mod session;

use std::path::Path;
use std::time::Duration;

pub use paths::{Paths, PathsError};
use session::Session;

use crate::protocol::{Failure, GitRemote, GitSource, Reason};

const RESOLVE_TIMEOUT: Duration = Duration::from_mins(1);
const DEFAULT_MAX_BYTES: u64 = 2 << 30;

/// What a reference names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// The commit's hash.
    pub commit: String,
    /// The hash of the annotated tag that leads to it, if the reference is one.
    pub tag: Option<String>,
}

/// The commit that `reference` names now: a branch or tag, in full or short.
///
/// A full hash is returned without contacting anyone. Otherwise this takes at most a minute, and
/// needs a writable temporary folder. Dropping the future ends its processes.
///
/// # Errors
/// `SourceInvalid` for a URL that is not HTTP(S) or SSH, `SourceAuthFailed` for refused
/// credentials, and `SourceUnavailable` if the repository or the reference is not there.
pub async fn resolve(remote: &GitRemote, reference: &str) -> Result<Resolved, Failure> {
    if is_hash(reference) {
        return Ok(Resolved { commit: reference.to_ascii_lowercase(), tag: None });
    }
    let lookup = async { look_up(&Session::open(remote).await?, reference).await };
    tokio::time::timeout(RESOLVE_TIMEOUT, lookup).await.unwrap_or_else(|_| {
        Err(Failure::new(Reason::SourceUnavailable, "the repository did not answer in time"))
    })
}

/// Checks the source's commit out into the empty folder `into`.
pub(super) async fn fetch(source: &GitSource, into: &Path) -> Result<(), Failure> {
    let limit = super::limit(source.max_bytes, DEFAULT_MAX_BYTES);
    super::quota::within(into, limit, check_out(source, into)).await.unwrap_or_else(|| {
        let advice = if source.shallow { "" } else { "; `shallow` leaves out the history" };
        let message = format!("the checkout exceeds its limit of {limit} bytes{advice}");
        Err(Failure::new(Reason::SourceTooLarge, message))
    })
}

async fn check_out(source: &GitSource, into: &Path) -> Result<(), Failure> {
    let session = Session::open(&source.remote).await?;
    let commit = if is_hash(&source.revision) {
        source.revision.to_ascii_lowercase()
    } else {
        look_up(&session, &source.revision).await?.commit
    };
    init(&session, into, &commit).await?;
    let extent: &[_] = if source.shallow { &["--depth=1", "--no-tags"] } else { &["--tags"] };
    let by_hash = [&["fetch", "--quiet"], extent, &["origin", &commit]].concat();
    if let Err(failure) = session.git(into, &by_hash).await {
        if failure.reason == Reason::SourceAuthFailed {
            return Err(failure);
        }
        // Some servers hand out commits only as the history of a branch or tag.
        session.git(into, &["fetch", "--quiet", "--tags", "origin"]).await?;
    }
    let revision = format!("{commit}^{{commit}}");
    if session.git(into, &["cat-file", "-e", &revision]).await.is_err() {
        let message = format!("{} has no commit {commit}", session.url());
        return Err(Failure::new(Reason::SourceUnavailable, message));
    }
    session.git(into, &["checkout", "--quiet", "--force", "--detach", &revision]).await.map(drop)
}

/// Makes an empty repository that can hold `commit`, with the remote as `origin`.
async fn init(session: &Session, dir: &Path, commit: &str) -> Result<(), Failure> {
    let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
    session.git(dir, &["init", "--quiet", "--template=", format]).await?;
    session.git(dir, &["remote", "add", "--", "origin", session.url()]).await.map(drop)
}

async fn look_up(session: &Session, reference: &str) -> Result<Resolved, Failure> {
    let missing = || {
        let message = format!("{} has no branch or tag {reference:?}", session.url());
        Failure::new(Reason::SourceUnavailable, message)
    };
    // No reference has these, and `git` would read them as a pattern.
    if reference.is_empty() || reference.contains(['*', '?', '[', '\\', '\0']) {
        return Err(missing());
    }
    let peeled = format!("{reference}^{{}}");
    let arguments = ["ls-remote", "--", session.url(), reference, &peeled];
    choose(&session.git(session.scratch(), &arguments).await?, reference).ok_or_else(missing)
}

/// Picks from `ls-remote`'s listing: a branch before a tag.
fn choose(listing: &str, reference: &str) -> Option<Resolved> {
    let hash_of = |name: String| {
        let mut entries = listing.lines().filter_map(|line| line.split_once('\t'));
        entries.find(|&(hash, listed)| listed == name && is_hash(hash)).map(|(hash, _)| hash.into())
    };
    ["", "refs/heads/", "refs/tags/", "refs/", "refs/remotes/"].into_iter().find_map(|prefix| {
        let named = hash_of(format!("{prefix}{reference}"))?;
        Some(match hash_of(format!("{prefix}{reference}^{{}}")) {
            Some(commit) => Resolved { commit, tag: Some(named) },
            None => Resolved { commit: named, tag: None },
        })
    })
}

fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
