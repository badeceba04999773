//! The controller's side of the protocol.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::protocol::{Info, MAX_BODY_BYTES, Run, RunRequest, Secret};
use crate::tls::{self, SERVER_NAME, TlsError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than an agent holds back the answer about an unfinished run.
const CALL_TIMEOUT: Duration = Duration::from_mins(1);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Calls one agent. It is cheap to make and to clone, and holds no connection between calls.
///
/// Every call may be repeated, and dropping one does not affect the run.
#[derive(Clone, Debug)]
pub struct Client {
    address: String,
    tls: Arc<rustls::ClientConfig>,
    token: Secret,
}

/// Why a call failed. A run that fails is not an error of the call.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each is")]
pub enum ClientError {
    /// The call may or may not have arrived.
    #[error("cannot reach the agent at {address}: {detail}")]
    Unreachable { address: String, detail: String },
    #[error("the agent does not accept the token: {0}")]
    Unauthenticated(String),
    #[error("the agent refuses this caller: {0}")]
    PermissionDenied(String),
    #[error("the agent is busy with run {0}")]
    Busy(String),
    /// It is stopping, or cannot ask the API server about the caller.
    #[error("the agent is unavailable: {0}")]
    Unavailable(String),
    #[error("the agent cannot take the call: {0}")]
    Protocol(String),
}

impl Client {
    /// A client of the agent at `address` (`HOST:PORT`) that has this `certificate`, in PEM.
    ///
    /// # Errors
    /// If the certificate is malformed.
    pub fn new(address: &str, certificate: &str, token: Secret) -> Result<Self, TlsError> {
        Ok(Self { address: address.to_owned(), tls: tls::client_config(certificate)?, token })
    }

    /// Asks who the agent is. It runs nothing, so it suits a readiness check.
    ///
    /// # Errors
    /// If the agent cannot be reached, or refuses the caller.
    pub async fn info(&self) -> Result<Info, ClientError> {
        self.call(Method::GET, "/v1/info", Vec::new()).await?.ok_or_else(not_an_agent)
    }

    /// Starts a run, and returns at once. If the agent knows `id`, it only reports that run.
    ///
    /// An id is 1 to 128 ASCII letters, digits, `-` and `_`.
    ///
    /// # Errors
    /// As [`info`](Self::info), and [`Busy`](ClientError::Busy) while another run is active.
    pub async fn start(&self, id: &str, request: &RunRequest) -> Result<Run, ClientError> {
        let body = serde_json::to_vec(request).map_err(protocol)?;
        if body.len() > MAX_BODY_BYTES {
            return Err(protocol(format!("the request exceeds {MAX_BODY_BYTES} bytes")));
        }
        self.call(Method::PUT, &run_path(id, "")?, body).await?.ok_or_else(not_an_agent)
    }

    /// The run as it is now, or `None` if this agent does not know it.
    ///
    /// # Errors
    /// As [`info`](Self::info).
    pub async fn get(&self, id: &str) -> Result<Option<Run>, ClientError> {
        self.call(Method::GET, &run_path(id, "")?, Vec::new()).await
    }

    /// Waits, however long, until the run has an outcome. `None` if this agent does not know it.
    ///
    /// # Errors
    /// As [`info`](Self::info), also when the token expires meanwhile.
    pub async fn wait(&self, id: &str) -> Result<Option<Run>, ClientError> {
        loop {
            match self.call(Method::GET, &run_path(id, "/result")?, Vec::new()).await? {
                Some(Run { outcome: None, .. }) => {}
                run => return Ok(run),
            }
        }
    }

    /// Asks the run to stop, and returns at once. The CLI is interrupted, and killed if it lingers.
    ///
    /// # Errors
    /// As [`info`](Self::info).
    pub async fn cancel(&self, id: &str) -> Result<Option<Run>, ClientError> {
        self.call(Method::POST, &run_path(id, "/cancel")?, Vec::new()).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Option<T>, ClientError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, SERVER_NAME)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token.expose()))
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::from(body))
            .map_err(protocol)?;
        let answer = timeout(CALL_TIMEOUT, self.exchange(request)).await;
        let (status, body) = answer.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            ClientError::Unreachable {
                address: self.address.clone(),
                detail: crate::chain(&*error),
            }
        })?;
        let text = || String::from_utf8_lossy(&body[..body.len().min(1024)]).into_owned();
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map(Some).map_err(|error| {
                // The error's own text may quote an output.
                protocol(format!("its answer is malformed at column {}", error.column()))
            }),
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::UNAUTHORIZED => Err(ClientError::Unauthenticated(text())),
            StatusCode::FORBIDDEN => Err(ClientError::PermissionDenied(text())),
            StatusCode::CONFLICT => Err(ClientError::Busy(text())),
            StatusCode::SERVICE_UNAVAILABLE => Err(ClientError::Unavailable(text())),
            _ => Err(protocol(format!("{status}: {}", text()))),
        }
    }

    async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), AnyError> {
        let tcp = timeout(CONNECT_TIMEOUT, TcpStream::connect(&self.address)).await??;
        tcp.set_nodelay(true)?;
        let tls =
            TlsConnector::from(self.tls.clone()).connect(SERVER_NAME.try_into()?, tcp).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(tls)).await?;
        let call = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head.status, Limited::new(body, MAX_BODY_BYTES).collect().await?.to_bytes()))
        };
        // The connection ends when the call drops its sender, and the call reports its errors.
        tokio::join!(call, connection).0
    }
}

/// Whether `id` is safe in a URL and as a file name.
pub(crate) fn is_run_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn run_path(id: &str, suffix: &str) -> Result<String, ClientError> {
    if !is_run_id(id) {
        return Err(protocol(format!("{id:?} is not a run id")));
    }
    Ok(format!("/v1/runs/{id}{suffix}"))
}

fn protocol(error: impl std::fmt::Display) -> ClientError {
    ClientError::Protocol(error.to_string())
}

fn not_an_agent() -> ClientError {
    protocol("it does not know this version of the protocol")
}
