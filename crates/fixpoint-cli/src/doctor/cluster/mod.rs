//! Reading the cluster. Every request is a GET.

pub mod discovery;
pub mod follow;
mod page;

use std::{fmt, pin::Pin, time::Duration};

use futures::{AsyncBufRead, AsyncReadExt};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use kube::{Client, client::Body};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::{identity::Time, raw::clip};

/// Lists, and watches that are being opened.
const IN_FLIGHT: usize = 4;
/// How long a server may be silent, except in a watch.
const PATIENCE: Duration = Duration::from_secs(30);
/// The most bytes of one object or discovery document.
const MAX_BYTES: usize = 32 << 20;
/// How often a first read is tried.
const ATTEMPTS: u32 = 4;

type Stream = Pin<Box<dyn AsyncBufRead>>;

pub struct Server {
    client: Client,
    turns: Semaphore,
    /// Seconds by which its clock is ahead of ours.
    skew: Time,
}

#[derive(Debug)]
pub struct Failure {
    code: Option<u16>,
    message: String,
    retry_after: Duration,
}

impl Server {
    pub async fn connect(client: Client) -> Result<Self, Failure> {
        let response = within(PATIENCE, client.send(get("/version")?.map(Body::from))).await??;
        let date = response.headers().get(http::header::DATE);
        let date = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let skew = date.map_or(0, |date| date.as_second() - Timestamp::now().as_second());
        // The header has whole seconds, so the smallest difference says nothing.
        let skew = if skew.abs() > 1 { skew } else { 0 };
        Ok(Self { client, turns: Semaphore::new(IN_FLIGHT), skew })
    }

    pub fn now(&self) -> Time {
        Timestamp::now().as_second() + self.skew
    }

    /// False only if the server says so: many users may not read their own namespace.
    pub async fn may_have_namespace(&self, name: &str) -> bool {
        let path = format!("/api/v1/namespaces/{name}");
        let found = self.fetch::<serde::de::IgnoredAny>(&path).await;
        found.err().is_none_or(|failure| failure.code != Some(404))
    }

    async fn open(&self, request: http::Request<Vec<u8>>) -> Result<Stream, Failure> {
        Ok(Box::pin(within(PATIENCE, self.client.request_stream(request)).await??))
    }

    async fn fetch<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let attempt = async || {
            let _turn = self.turns.acquire().await;
            let (mut body, mut bytes) =
                (self.open(get(path)?).await?.take(MAX_BYTES as u64), Vec::new());
            within(PATIENCE, body.read_to_end(&mut bytes)).await??;
            serde_json::from_slice(&bytes).map_err(|_| Failure::malformed())
        };
        let mut failures = 0;
        loop {
            failures += 1;
            match attempt().await {
                Err(failure) if failure.may_pass() && failures < ATTEMPTS => {
                    failure.wait(failures).await;
                }
                result => return result,
            }
        }
    }
}

fn get(path: &str) -> Result<http::Request<Vec<u8>>, Failure> {
    http::Request::get(path).body(Vec::new()).map_err(|error| Failure::broken(&error))
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Failure> {
    let late = |_| Failure::new(Some(408), format!("no answer in {} seconds", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)
}

impl Failure {
    fn new(code: Option<u16>, message: String) -> Self {
        Self { code, message, retry_after: Duration::ZERO }
    }

    /// The parser's own message could quote a Secret.
    fn malformed() -> Self {
        Self::new(None, "the answer is malformed, cut short, or has an object over 32 MiB".into())
    }

    fn broken(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        Self::new(None, clip(&root.unwrap_or(error).to_string(), 300))
    }

    fn refused(status: &kube::core::Status) -> Self {
        let message = match status.code {
            // The server's words differ for each kind, and add nothing.
            403 => "forbidden".to_owned(),
            code => format!("{} (HTTP {code})", clip(&status.message, 300)),
        };
        let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        Self {
            retry_after: Duration::from_secs(seconds.min(30).into()),
            ..Self::new(Some(status.code), message)
        }
    }

    fn may_pass(&self) -> bool {
        matches!(self.code, None | Some(410 | 429 | 500..))
    }

    async fn wait(&self, failures: u32) {
        let backoff = Duration::from_millis(125 << failures.min(6));
        tokio::time::sleep(backoff.max(self.retry_after)).await;
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::refused(&status),
            other => Self::broken(&other),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::broken(&error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
