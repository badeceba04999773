//! Where agents run. This is all that differs between the two workspace modes.

mod local;
mod manifests;
mod pod_state;
mod pods;
mod tokens;

use std::time::Duration;

use jiff::Timestamp;
use operator_shell::Shell;
use reconcile_core::{
    driver::{Context, Error, Stop},
    fingerprint,
    object::Key,
    pace::Priority,
};
use stack_agent::{Client, ClientError};

pub use manifests::{container_env, fetches_in_pod};
pub use pods::Needs;

use crate::{
    api::{AgentIdentity, WorkspaceSpec, WorkspaceStatus},
    flags::{Flags, Mode},
    workspace::state::{Reason, Unready},
};

/// Keeps an agent that breaks every wait from being called in a tight loop.
const AFTER_ERROR: Duration = Duration::from_secs(1);
const SHORTEST_LOG_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_LOG_PAUSE: Duration = Duration::from_secs(10);

pub enum Host {
    Pods(Box<pods::Pods>),
    Local(local::Local),
}

/// Where a workspace's agent stands.
pub enum Presence {
    /// There is none, and nothing that remembers its runs.
    Absent,
    /// It is not listening. It may come back, and then remembers its runs.
    Down {
        pod: Option<String>,
        why: Unready,
    },
    Listening(Endpoint),
}

impl Presence {
    /// Whether the agent that was in this pod, or in none, has certainly ended for good.
    pub fn rules_out(&self, earlier: Option<&str>) -> bool {
        match self {
            Self::Absent => true,
            Self::Down { pod, .. } | Self::Listening(Endpoint { pod, .. }) => {
                pod.as_deref() != earlier
            }
        }
    }
}

pub struct Endpoint {
    /// The address to show in the status.
    pub name: String,
    pub pod: Option<String>,
    route: Route,
}

enum Route {
    Pod { address: String, certificate: String },
    Local(Client),
}

/// An agent that has answered.
pub struct Agent {
    pub client: Client,
    pub identity: AgentIdentity,
    pub active_run: Option<String>,
}

impl Host {
    /// Starts watching what hosts agents. `changed` is told the key of each workspace affected.
    pub async fn start(
        shell: &Shell,
        flags: &Flags,
        key: &fingerprint::Key,
        changed: impl Fn(Key, Priority) + Clone + Send + Sync + 'static,
    ) -> Self {
        match flags.workspace_mode {
            Mode::Pod => Self::Pods(Box::new(pods::Pods::start(shell, flags, changed).await)),
            Mode::Local => Self::Local(local::Local::start(shell, flags, key)),
        }
    }

    /// Whether a ready workspace that no Update waits for can be left exactly as it is.
    pub fn may_rest(&self, workspace: &Key, status: &WorkspaceStatus) -> bool {
        match self {
            Self::Pods(pods) => status.agent.is_none() && pods.runs_upstreams_agent(workspace),
            Self::Local(_) => true,
        }
    }

    /// Brings about an agent that fits the spec.
    pub async fn ensure(
        &self,
        pass: &Context,
        spec: &WorkspaceSpec,
        needs: Needs,
    ) -> Result<(), Stop<Reason>> {
        match self {
            Self::Pods(pods) => pods.ensure(pass, spec, needs).await,
            Self::Local(local) => local.ensure(pass.object(), spec).await,
        }
    }

    pub async fn locate(&self, workspace: &Key) -> Result<Presence, Error> {
        match self {
            Self::Pods(pods) => pods.locate(workspace).await,
            Self::Local(local) => local.locate(workspace),
        }
    }

    pub async fn connect(
        &self,
        workspace: &Key,
        endpoint: &Endpoint,
    ) -> Result<Agent, Stop<Reason>> {
        let client = match (&endpoint.route, self) {
            (Route::Local(client), _) => client.clone(),
            (Route::Pod { address, certificate }, Self::Pods(pods)) => {
                let token = pods.tokens.for_workspace(workspace).await?;
                Client::new(address, certificate, token).map_err(Error::other)?
            }
            (Route::Pod { .. }, Self::Local(_)) => return Err(Stop::Superseded),
        };
        let info = client.info().await.map_err(|error| {
            if let (Self::Pods(pods), ClientError::Unauthenticated(_)) = (self, &error) {
                pods.tokens.forget(workspace);
            }
            refusal(&error)
        })?;
        let identity =
            AgentIdentity { instance: info.instance, host: info.host, pod: endpoint.pod.clone() };
        Ok(Agent { client, identity, active_run: info.active_run })
    }

    /// `message`, and where to read all that the CLI printed.
    pub fn with_log(&self, workspace: &Key, message: &str) -> String {
        let place = match self {
            Self::Pods(_) => format!(
                "kubectl logs -n {} {}-0 -c {}",
                workspace.namespace().unwrap_or_default(),
                manifests::name(workspace),
                manifests::CONTAINER
            ),
            Self::Local(local) => local.log(workspace).display().to_string(),
        };
        format!("{message}\nThe whole log: {place}")
    }

    /// Shows on the pod, if there is one, that the workspace is set up.
    pub async fn mark_initialized(&self, workspace: &Key) -> Result<(), Error> {
        match self {
            Self::Pods(pods) => pods.mark_initialized(workspace).await,
            Self::Local(_) => Ok(()),
        }
    }

    /// It keeps folders and processes, which the garbage collector cannot remove.
    pub fn local(&self) -> Option<&local::Local> {
        if let Self::Local(local) = self { Some(local) } else { None }
    }
}

/// Asks for a pass once the run has ended, or the agent has stopped answering.
pub fn wake_after_run(pass: &Context, agent: Client, run: String) {
    pass.wake_when(async move {
        if agent.wait(&run).await.is_err() {
            tokio::time::sleep(AFTER_ERROR).await;
        }
    });
}

/// Asks for a pass once the run has printed more than `lines`. The longer it has run, the less often.
pub fn wake_on_output(pass: &Context, agent: Client, run: String, lines: u64, started: Timestamp) {
    pass.wake_when(async move {
        loop {
            let age =
                Duration::try_from(Timestamp::now().duration_since(started)).unwrap_or_default();
            tokio::time::sleep((age / 30).clamp(SHORTEST_LOG_PAUSE, LONGEST_LOG_PAUSE)).await;
            if !matches!(agent.get(&run).await, Ok(Some(run)) if run.log.lines == lines) {
                return;
            }
        }
    });
}

/// A failed call, as a status gives it.
pub fn refusal(error: &ClientError) -> Stop<Reason> {
    let reason = match error {
        ClientError::Unauthenticated(_) => Reason::Unauthenticated,
        ClientError::PermissionDenied(_) => Reason::PermissionDenied,
        ClientError::Unavailable(_) | ClientError::Busy(_) => Reason::Unavailable,
        _ => Reason::ConnectionFailed,
    };
    reason.because(error.to_string())
}
