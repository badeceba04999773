//! Where agents run. This is all that differs between the two workspace modes.

mod local;
mod manifests;
mod pod_state;
mod pods;
mod tokens;

use operator_shell::Shell;
use reconcile_core::{
    fingerprint,
    object::{Key, Object},
    pace::Priority,
};
use stack_agent::{Client, ClientError};

pub use manifests::{container_env, fetches_in_pod};
pub use pods::Needs;

use crate::{
    Error, Flags,
    api::{AgentIdentity, WorkspaceSpec, WorkspaceStatus},
    children::Children,
    error::Halt,
    flags::Mode,
    workspace::{Reason, Unready},
};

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
    /// Refuses flags that cannot work, before anything waits for the API server.
    pub fn check(flags: &Flags) -> Result<(), Error> {
        match flags.workspace_mode {
            Mode::Pod if flags.agent_image.is_none() => Err(Error::MissingFlag("agent-image")),
            Mode::Pod if flags.pod_sa_name.is_none() => Err(Error::MissingFlag("pod-sa-name")),
            _ => Ok(()),
        }
    }

    /// Starts watching what hosts agents. `changed` is told the key of each workspace affected.
    pub async fn start(
        shell: &Shell,
        flags: &Flags,
        key: &fingerprint::Key,
        changed: impl Fn(Key, Priority) + Clone + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Ok(match flags.workspace_mode {
            Mode::Pod => Self::Pods(Box::new(pods::Pods::start(shell, flags, changed).await)),
            Mode::Local => Self::Local(local::Local::start(shell, flags, key, changed)),
        })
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
        children: Children<'_>,
        spec: &WorkspaceSpec,
        needs: Needs<'_>,
    ) -> Result<(), Halt<Unready>> {
        match self {
            Self::Pods(pods) => pods.ensure(children, spec, needs).await,
            Self::Local(local) => local.ensure(children.owner, spec).await,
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
    ) -> Result<Agent, Halt<Unready>> {
        let client = match (&endpoint.route, self) {
            (Route::Local(client), _) => client.clone(),
            (Route::Pod { address, certificate }, Self::Pods(pods)) => {
                Client::new(address, certificate, pods.tokens.for_workspace(workspace).await?)?
            }
            (Route::Pod { .. }, Self::Local(_)) => return Err(Error::Stale.into()),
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
    pub async fn mark_initialized(&self, workspace: &Object) -> Result<(), Error> {
        match self {
            Self::Pods(pods) => pods.mark_initialized(&workspace.key()).await,
            Self::Local(_) => Ok(()),
        }
    }

    /// Whether it keeps anything for a workspace that the garbage collector cannot remove.
    pub fn holds(&self, workspace: &Key) -> bool {
        matches!(self, Self::Local(local) if local.has_folder(workspace))
    }

    /// Removes that, once the workspace is confirmed gone.
    pub async fn release(&self, workspace: &Key) -> Result<(), Error> {
        if let Self::Local(local) = self {
            local.remove(workspace).await?;
        }
        Ok(())
    }

    pub async fn shut_down(&self) {
        if let Self::Local(local) = self {
            local.stop_idle().await;
        }
    }
}

/// A failed call, as a status gives it.
pub fn refusal(error: &ClientError) -> Halt<Unready> {
    let reason = match error {
        ClientError::Unauthenticated(_) => Reason::Unauthenticated,
        ClientError::PermissionDenied(_) => Reason::PermissionDenied,
        ClientError::Unavailable(_) | ClientError::Busy(_) => Reason::Unavailable,
        _ => Reason::ConnectionFailed,
    };
    reason.because(error.to_string())
}
