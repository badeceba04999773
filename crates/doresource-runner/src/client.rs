//! Calls to a runner: JSON over HTTP/2 and mutual TLS.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;

use crate::{
    AnyError, KeyError, Keys, causes,
    journal::Key,
    keys::SERVER_NAME,
    protocol::{Hello, MAX_MESSAGE_BYTES, MAX_TIMEOUT, Recalled, Reply, Request, Setup, VERSION},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond an operation's timeout, a runner may need this long to save what it knows.
const MARGIN: Duration = Duration::from_mins(1);
/// For this long after an answer, a connection is as likely to be alive as one just made.
const FRESH: Duration = Duration::from_secs(1);
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(10);

type Sender = SendRequest<Full<Bytes>>;
/// A connection, and when it last brought an answer.
type Kept = Mutex<Option<(Sender, Instant)>>;

/// A call that got no reply. A provider's failure is a reply: [`Reply::Failed`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The operation provably did not start: no connection, a failed handshake, or a refusal.
    #[error("cannot reach the runner: {0}")]
    NotSent(String),
    /// The request may have arrived, and no reply came in time.
    #[error("the runner did not answer: {0}")]
    Lost(String),
}

/// An authenticated, encrypted connection to one runner. Cheap to clone; calls may overlap.
///
/// Every call has a deadline: a few seconds to connect, and for an operation its own timeout and a
/// margin. A runner that vanishes during a call is noticed within about half a minute.
#[derive(Clone, Debug)]
pub struct Client {
    address: SocketAddr,
    keys: Keys,
    kept: Option<Arc<Kept>>,
}

impl Client {
    /// A client for the runner at `address` that holds `keys`. It connects on first use.
    ///
    /// # Errors
    /// If the keys are unusable.
    pub fn new(address: SocketAddr, keys: &Keys) -> Result<Self, KeyError> {
        Ok(Self { address, keys: keys.clone(), kept: None })
    }

    /// A client whose calls share a connection while they follow each other closely. Drop it once
    /// its work is done, since a runner that is ending waits for its callers to hang up.
    #[must_use]
    pub fn for_one_operation(&self) -> Self {
        Self { kept: Some(Arc::default()), ..self.clone() }
    }

    /// Asks who the runner is. It counts as activity for `--idle-timeout`.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn hello(&self) -> Result<Hello, CallError> {
        self.post("hello", Vec::new(), MARGIN).await
    }

    /// Runs one operation.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn call(&self, request: &Request) -> Result<Reply, CallError> {
        let body = serde_json::to_vec(request).map_err(not_sent)?;
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(not_sent(format!("the request exceeds {MAX_MESSAGE_BYTES} bytes")));
        }
        // A runner that knows no setup would ignore it, and act in the wrong place. It refuses this path.
        let path = if request.setup == Setup::default() { "call" } else { "call/with-setup" };
        self.post(path, body, request.change_timeout() + MARGIN).await
    }

    /// What became of the operation with this key. If it is still running, in this runner or in
    /// another on the same journal, this waits for it.
    ///
    /// # Errors
    /// If the runner does not answer.
    pub async fn recall(&self, key: &str) -> Result<Recalled, CallError> {
        let key = Key::parse(key).map_err(not_sent)?;
        self.post(&format!("recall/{key}"), Vec::new(), MAX_TIMEOUT + MARGIN).await
    }

    /// Drops a finished or interrupted operation from the journal, after which its key may be used
    /// again. An unknown key counts as dropped.
    ///
    /// # Errors
    /// If the runner does not answer, or the operation is still running.
    pub async fn forget(&self, key: &str) -> Result<(), CallError> {
        let key = Key::parse(key).map_err(not_sent)?;
        self.post(&format!("forget/{key}"), Vec::new(), MARGIN).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Vec<u8>,
        patience: Duration,
    ) -> Result<T, CallError> {
        let request = http::Request::post(format!("https://{SERVER_NAME}/v{VERSION}/{path}"));
        let request = request.body(Full::from(body)).map_err(not_sent)?;
        let mut sender = within(CONNECT_TIMEOUT, self.connect())
            .await
            .map_err(|cause| not_sent(format!("{}: {cause}", self.address)))?;
        let exchange = async {
            let (head, body) = sender.send_request(request).await?.into_parts();
            // A recalled reply has a few more bytes around it.
            Ok((
                head.status,
                Limited::new(body, MAX_MESSAGE_BYTES + 64).collect().await?.to_bytes(),
            ))
        };
        let (status, body) = within(patience, exchange).await.map_err(CallError::Lost)?;
        if let Some(kept) = &self.kept {
            *kept.lock() = Some((sender, Instant::now()));
        }
        match status {
            // The parser's own words may quote a secret.
            StatusCode::OK => serde_json::from_slice(&body).map_err(|error| {
                CallError::Lost(format!("its reply is malformed at byte {}", error.column()))
            }),
            refusal if refusal.is_client_error() => Err(not_sent(String::from_utf8_lossy(&body))),
            _ => Err(CallError::Lost(String::from_utf8_lossy(&body).into_owned())),
        }
    }

    /// An older connection is not reused. If it turned out to be dead, nobody could say whether the
    /// call had arrived.
    async fn connect(&self) -> Result<Sender, AnyError> {
        if let Some((sender, answered)) = self.kept.as_ref().and_then(|kept| kept.lock().take())
            && answered.elapsed() < FRESH
            && !sender.is_closed()
        {
            return Ok(sender);
        }
        let tcp = TcpStream::connect(self.address).await?;
        tcp.set_nodelay(true)?;
        let connector = TlsConnector::from(self.keys.client.clone());
        let tls = connector.connect(SERVER_NAME.try_into()?, tcp).await?;
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL);
        let (sender, connection) = builder.handshake(TokioIo::new(tls)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, AnyError>>,
) -> Result<T, String> {
    let done = timeout(patience, work).await;
    done.map_err(|_| format!("nothing came for {}s", patience.as_secs()))?.map_err(|e| causes(&*e))
}

fn not_sent(cause: impl std::fmt::Display) -> CallError {
    CallError::NotSent(cause.to_string())
}
