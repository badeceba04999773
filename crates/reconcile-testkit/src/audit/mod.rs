//! Counts requests where they cannot be hidden: in the API server's audit log.

mod reader;
mod requests;

use std::future::ready;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;
use reader::Reader;
pub use requests::{Request, Requests};
use tokio::time::sleep;

use crate::{DEADLINE, OrFail, eventually, eventually_within, unique};

const SENTINEL: &str = "/version?audit-sentinel=";
const POLL: Duration = Duration::from_millis(50);
/// How long a write in flight is given to finish. One cut off by a crash never does.
const IN_FLIGHT: Duration = Duration::from_secs(10);

/// An API server's audit log.
///
/// The server logs each request before it handles it. So whatever a test has seen the effect of
/// is in the log, and counts are exact.
#[derive(Clone)]
pub struct Audit {
    path: PathBuf,
    client: Client,
    deadline: Duration,
}

/// A point in the audit log.
#[derive(Clone, Copy, Debug)]
pub struct Mark(u64);

impl Mark {
    /// The beginning of the log.
    pub const START: Self = Self(0);
}

impl Audit {
    /// The audit policy that the API server must run with.
    pub const POLICY: &str = include_str!("policy.yaml");

    /// The log at `path`, which the server behind `client` writes under [`POLICY`](Self::POLICY),
    /// in blocking mode and without rotation.
    pub fn new(path: PathBuf, client: Client) -> Self {
        Self { path, client, deadline: DEADLINE }
    }

    /// The same log, whose waits give up after `deadline`.
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// The log file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The present end of the log.
    pub fn mark(&self) -> Mark {
        Mark(self.path.metadata().or_fail("find the audit log").len())
    }

    /// Every request that arrived between `mark` and now.
    ///
    /// It sends a sentinel request and reads up to it, so a log that is not being written fails
    /// the test and never passes for a quiet one. The API server must be running.
    pub async fn since(&self, mark: Mark) -> Requests {
        let mut reader = Reader::open(&self.path, mark.0);
        let end = self.read_to_sentinel(&mut reader).await;
        let in_flight = |request: &Request| {
            request.code.is_none()
                && request.is_mutating()
                && Timestamp::now().duration_since(request.received).unsigned_abs() < IN_FLIGHT
        };
        while reader.requests[..end].iter().any(in_flight) {
            sleep(POLL).await;
            reader.catch_up();
        }
        reader.requests.truncate(end);
        Requests(reader.requests).matching(|request| !request.uri.starts_with(SENTINEL))
    }

    /// Panics, listing them, if `user` has sent any mutating request since `mark`.
    pub async fn assert_quiet(&self, mark: Mark, user: impl AsRef<str>) {
        self.since(mark).await.by(user).assert_quiet();
    }

    /// Watches for `period`, and panics if `user` sends any mutating request in it.
    pub async fn assert_stays_quiet(&self, user: impl AsRef<str>, period: Duration) {
        let mark = self.mark();
        sleep(period).await;
        self.assert_quiet(mark, user).await;
    }

    /// Waits until `user` has sent no mutating request for two seconds, and returns a mark.
    ///
    /// Silence does not prove that the work is done: wait for its result first.
    pub async fn settle(&self, user: impl AsRef<str>) -> Mark {
        self.settle_matching(Duration::from_secs(2), |request| request.user == user.as_ref()).await
    }

    /// Waits until no mutating request that is `relevant` has arrived for `period`.
    pub async fn settle_matching(
        &self,
        period: Duration,
        relevant: impl Fn(&Request) -> bool,
    ) -> Mark {
        let started = Instant::now();
        loop {
            let mark = self.mark();
            sleep(period).await;
            let writes = self.since(mark).await.mutating().matching(&relevant);
            if writes.is_empty() {
                return mark;
            }
            assert!(
                started.elapsed() < self.deadline,
                "waited {:?} for writes to stop; the last {period:?} had {writes}",
                self.deadline,
            );
        }
    }

    /// Returns the sentinel's index among the reader's requests.
    async fn read_to_sentinel(&self, reader: &mut Reader) -> usize {
        let uri = format!("{SENTINEL}{}", unique("id"));
        eventually("the API server to answer the audit sentinel", || {
            let request = http::Request::get(&uri).body(Vec::new());
            self.client.request_text(request.or_fail("build the sentinel request"))
        })
        .await;
        eventually_within(self.deadline, "the sentinel in the audit log", || {
            reader.catch_up();
            let index = reader.requests.iter().rposition(|request| request.uri == uri);
            ready(index.ok_or("a log without it"))
        })
        .await
    }
}
