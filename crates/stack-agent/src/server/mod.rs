//! The agent's side of the protocol.

mod auth;
mod runs;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use auth::{Gate, KubeGate};
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use runs::Refusal;
pub(crate) use runs::Runs;
use rustls::ServerConfig;
use server_kit::accept::Server;
use server_kit::review::bearer;
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::client::is_run_id;
use crate::protocol::{Info, MAX_BODY_BYTES, Run};

const LONG_POLL: Duration = Duration::from_secs(30);
/// For the TLS handshake, and then for each request's head.
const GREETING_TIMEOUT: Duration = Duration::from_secs(15);
/// For callers to collect the last run's outcome.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

type Answer = Result<Json<Run>, (StatusCode, String)>;

pub(crate) struct Agent {
    pub instance: String,
    pub gate: Gate,
    pub runs: Arc<Runs>,
}

/// Answers calls until `shutdown` has completed and the active run has ended.
pub(crate) async fn serve(
    agent: Agent,
    listener: TcpListener,
    tls: Arc<ServerConfig>,
    shutdown: impl Future<Output = ()>,
) {
    let agent = Arc::new(agent);
    let router = Router::new()
        .route("/v1/info", get(info))
        .route("/v1/runs/{id}", get(current).put(start))
        .route("/v1/runs/{id}/result", get(result))
        .route("/v1/runs/{id}/cancel", post(cancel))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(agent.clone(), admit))
        .with_state(agent.clone());
    let converse = |stream| async move {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(GREETING_TIMEOUT);
        let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
    };
    let close = async {
        shutdown.await;
        agent.runs.close().await;
    };
    let server = Server::new(listener).tls(GREETING_TIMEOUT, move || tls.clone());
    let connections = server.run_until(close, converse).await;
    let _ = timeout(DRAIN_TIMEOUT, connections.ended()).await;
}

async fn admit(State(agent): State<Arc<Agent>>, request: Request, next: Next) -> Response {
    let admission = agent.gate.admit(bearer(request.headers())).await;
    match admission {
        Ok(()) => next.run(request).await,
        Err(refusal) => {
            tracing::warn!(why = refusal.1, "refused a call");
            // Closing on a caller that is still sending would hide the refusal from it.
            let mut body = http_body_util::Limited::new(request.into_body(), MAX_BODY_BYTES);
            let drain = async {
                while let Some(Ok(_)) = http_body_util::BodyExt::frame(&mut body).await {}
            };
            let _ = timeout(GREETING_TIMEOUT, drain).await;
            refusal.into_response()
        }
    }
}

async fn info(State(agent): State<Arc<Agent>>) -> Json<Info> {
    Json(Info {
        instance: agent.instance.clone(),
        host: crate::host(),
        active_run: agent.runs.active(),
    })
}

async fn start(State(agent): State<Arc<Agent>>, Path(id): Path<String>, body: Bytes) -> Answer {
    if !is_run_id(&id) {
        return Err((StatusCode::BAD_REQUEST, "that is not a run id".into()));
    }
    let request = serde_json::from_slice(&body).map_err(|error| {
        // The error's own text may quote a secret.
        let problem = format!("the request is malformed or too deep at column {}", error.column());
        (StatusCode::BAD_REQUEST, problem)
    })?;
    agent.runs.start(&id, request).map(Json).map_err(|refusal| match refusal {
        Refusal::Busy(active) => (StatusCode::CONFLICT, active),
        Refusal::Closed => (StatusCode::SERVICE_UNAVAILABLE, "it is stopping".into()),
        Refusal::Unrecorded(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("cannot record the run: {error}"))
        }
    })
}

async fn current(State(agent): State<Arc<Agent>>, Path(id): Path<String>) -> Answer {
    let run =
        agent.runs.find(&id).ok_or((StatusCode::NOT_FOUND, "there is no such run".to_owned()))?;
    Ok(Json(run.borrow().clone()))
}

async fn result(agent: State<Arc<Agent>>, id: Path<String>) -> Answer {
    if let Some(mut run) = agent.runs.find(&id) {
        let _ = timeout(LONG_POLL, run.wait_for(|run| run.outcome.is_some())).await;
    }
    current(agent, id).await
}

async fn cancel(agent: State<Arc<Agent>>, id: Path<String>) -> Answer {
    agent.runs.cancel(&id);
    current(agent, id).await
}
