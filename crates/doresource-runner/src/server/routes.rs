//! The answers to calls. A status of 4xx promises that no operation started.

use std::{convert::Infallible, io, sync::Arc};

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    journal::{Journal, Key},
    operations,
    plugins::Pool,
    protocol::{Code, Failure, Hello, MAX_MESSAGE_BYTES, Recalled, Reply, Request, VERSION},
};

pub struct Runner {
    pub journal: Journal,
    pub pool: Pool,
    /// How many calls and operations are under way.
    pub calls: watch::Sender<usize>,
    pub closing: CancellationToken,
    operations: TaskTracker,
    /// What the only operation of a one-shot runner is taken by.
    only: Option<Mutex<Taken>>,
}

#[derive(PartialEq)]
enum Taken {
    No,
    ByCaller,
    ByKey(Key),
}

enum Rejection {
    Refused(String),
    Broken(String),
}

impl From<&str> for Rejection {
    fn from(reason: &str) -> Self {
        Self::Refused(reason.into())
    }
}

impl From<io::Error> for Rejection {
    fn from(error: io::Error) -> Self {
        Self::Broken(format!("cannot use the journal: {error}"))
    }
}

/// Runs a closure when dropped, as it is when a caller hangs up.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Runner {
    pub fn new(journal: Journal, pool: Pool, one_shot: bool) -> Self {
        let (calls, closing, operations) = Default::default();
        let only = one_shot.then(|| Mutex::new(Taken::No));
        Self { journal, pool, calls, closing, operations, only }
    }

    /// Refuses new operations, and waits for those that have started.
    pub async fn drain(&self) {
        self.closing.cancel();
        self.operations.close();
        self.operations.wait().await;
    }

    pub async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let _busy = self.busy();
        let (status, body) = match self.route(request).await {
            Ok(body) => (StatusCode::OK, body),
            Err(Rejection::Refused(reason)) => (StatusCode::BAD_REQUEST, reason.into()),
            Err(Rejection::Broken(reason)) => (StatusCode::INTERNAL_SERVER_ERROR, reason.into()),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        Ok(response)
    }

    fn busy(&self) -> Finally<impl FnMut() + use<>> {
        let calls = self.calls.clone();
        calls.send_modify(|count| *count += 1);
        Finally(move || calls.send_modify(|count| *count -= 1))
    }

    async fn route(
        self: &Arc<Self>,
        request: http::Request<Incoming>,
    ) -> Result<Vec<u8>, Rejection> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
        let body = body.map_err(|_| "the request is too large or cut short")?.to_bytes();
        let path = head.uri.path().strip_prefix(&format!("/v{VERSION}/")).unwrap_or_default();
        match path.split_once('/').unwrap_or((path, "")) {
            ("hello", "") => json(&Hello { version: VERSION, journal: self.journal.name.clone() }),
            ("call", "" | "with-setup") => {
                // The parser's own words may quote a secret.
                let request = serde_json::from_slice(&body)
                    .map_err(|_| "the request is malformed, or nests more than 128 deep")?;
                json(&self.call(request).await?)
            }
            ("recall", key) => json(&self.journal.recall(&Key::parse(key)?).await?),
            ("forget", key) => json(&self.forget(Key::parse(key)?).await?),
            _ => Err(Rejection::Refused(format!("this runner speaks version {VERSION} only"))),
        }
    }

    async fn call(self: &Arc<Self>, request: Request) -> Result<Reply, Rejection> {
        let key = request.key.as_deref().map(Key::parse).transpose()?;
        // Taken before the check, so that a drain either sees this operation or refuses it.
        let under_way = (self.operations.token(), self.busy());
        if self.closing.is_cancelled() {
            return Err("it is shutting down".into());
        }
        let _turn = self.take_turn(key.as_ref())?;
        let (runner, keyed) = (self.clone(), key.is_some());
        let operation = tokio::spawn(async move {
            let _under_way = under_way;
            match key {
                Some(key) => runner.once(&key, &request).await,
                None => Ok(operations::run(&runner.pool, &request).await),
            }
        });
        let reply =
            operation.await.map_err(|_| Rejection::Broken("the operation crashed".into()))?;
        if self.only.is_some() && !keyed {
            self.closing.cancel();
        }
        reply
    }

    async fn once(&self, key: &Key, request: &Request) -> Result<Reply, Rejection> {
        // Not a refusal: it is unknown whether an earlier call had the key.
        if let Some(entry) = self.journal.begin(key).await? {
            let reply = operations::run(&self.pool, request).await;
            if let Err(error) = entry.finish(&reply).await {
                tracing::error!(%error, %key, "cannot journal a reply");
            }
            return Ok(reply);
        }
        match self.journal.recall(key).await? {
            Recalled::Finished(reply) => Ok(*reply),
            Recalled::NeverStarted => Err("its key has been reported as never started".into()),
            Recalled::Interrupted => {
                let failure =
                    Failure::new(Code::PluginFailed, "the runner died during the operation");
                Ok(Reply::Failed(Failure { indeterminate: true, ..failure }))
            }
        }
    }

    /// A caller without a key who hangs up gives the turn back, since nobody can fetch its reply.
    fn take_turn(
        &self,
        key: Option<&Key>,
    ) -> Result<Option<Finally<impl FnMut() + use<'_>>>, Rejection> {
        let Some(only) = &self.only else { return Ok(None) };
        let (mut taken, wanted) = (only.lock(), key.cloned().map_or(Taken::ByCaller, Taken::ByKey));
        if *taken != Taken::No && (key.is_none() || *taken != wanted) {
            return Err("it runs one operation only, and has another".into());
        }
        *taken = wanted;
        Ok(key.is_none().then(|| Finally(move || *only.lock() = Taken::No)))
    }

    async fn forget(&self, key: Key) -> Result<(), Rejection> {
        if !self.journal.forget(&key).await? {
            return Err("the operation is still running".into());
        }
        if self.only.as_ref().is_some_and(|only| *only.lock() == Taken::ByKey(key)) {
            self.closing.cancel();
        }
        Ok(())
    }
}

fn json(answer: &impl Serialize) -> Result<Vec<u8>, Rejection> {
    serde_json::to_vec(answer).map_err(|error| Rejection::Broken(error.to_string()))
}
