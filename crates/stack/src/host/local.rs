//! Agents as processes on this machine, each in `ROOT/NAMESPACE/NAME`.
//!
//! One is started when its workspace has something to do, and outlives a crash of the controller.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use operator_shell::Shell;
use reconcile_core::{
    driver::{Error, Stop},
    fingerprint::{self, Fingerprint},
    object::{Key, Object},
};
use serde_json::{Value, json};
use server_kit::local::Folder;
use stack_agent::{LocalAgent, LocalError};
use tokio::process::Command;

use super::{Endpoint, Presence, Route};
use crate::{
    api::WorkspaceSpec,
    flags::Flags,
    workspace::state::{Reason, Unready},
};

/// Holds the UID of the Workspace that a folder was made for. No other folder is ever removed.
const OWNER_FILE: &str = "workspace-uid";

pub struct Local {
    root: PathBuf,
    program: PathBuf,
}

impl Local {
    pub fn start(shell: &Shell, flags: &Flags, key: &fingerprint::Key) -> Self {
        // Controllers of different clusters or shards must not take each other's folders for leftovers.
        let cluster =
            Fingerprint::default().with_secret("shard", &json!(shell.shard().to_string()), key);
        let state =
            env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
        let default =
            || state.unwrap_or_default().join("fixpoint/stack").join(cluster.name("cluster"));
        Self {
            root: flags.workspace_root.clone().unwrap_or_else(default),
            program: env::current_exe().unwrap_or_else(|_| "stack-controller".into()),
        }
    }

    pub async fn ensure(
        &self,
        workspace: &Object,
        spec: &WorkspaceSpec,
    ) -> Result<(), Stop<Reason>> {
        let refused = pod_only(spec);
        if !refused.is_empty() {
            let message =
                format!("{} cannot be honoured with --workspace-mode=local", refused.join(", "));
            return Err(Reason::SpecInvalid.because(message));
        }
        let started = async {
            let folder = self.folder(&workspace.key());
            if owner(&folder).as_deref() != Some(workspace.uid()) {
                self.remove(&workspace.key()).await?;
                Folder::create(&folder)?;
                fs::write(folder.join(OWNER_FILE), workspace.uid())?;
            }
            LocalAgent::start(Command::new(&self.program), &folder).await
        };
        started.await.map(drop).map_err(|error| Reason::AgentFailed.because(error.to_string()))
    }

    pub fn locate(&self, workspace: &Key) -> Result<Presence, Error> {
        let folder = self.folder(workspace);
        if !self.has_folder(workspace) {
            return Ok(Presence::Absent);
        }
        Ok(match LocalAgent::attach(&folder).map_err(Error::other)? {
            Some(agent) => Presence::Listening(Endpoint {
                name: agent.address().to_owned(),
                pod: None,
                route: Route::Local(agent.client().clone()),
            }),
            None => Presence::Down {
                pod: None,
                why: Unready(Reason::WaitingForReplicas, "the agent is not running".to_owned()),
            },
        })
    }

    pub async fn remove(&self, workspace: &Key) -> Result<(), LocalError> {
        let folder = self.folder(workspace);
        if self.has_folder(workspace) {
            if let Some(agent) = LocalAgent::attach(&folder)? {
                agent.stop().await?;
            }
            tokio::fs::remove_dir_all(&folder).await?;
            // This fails, rightly, while the namespace has other workspaces.
            let _ = folder.parent().map(fs::remove_dir);
        }
        Ok(())
    }

    /// Stops the agents that have no run. The others finish theirs, for the next controller to find.
    pub async fn stop_idle(&self) {
        for workspace in self.workspaces() {
            if let Ok(Some(agent)) = LocalAgent::attach(&self.folder(&workspace))
                && agent.client().info().await.is_ok_and(|info| info.active_run.is_none())
                && let Err(error) = agent.stop().await
            {
                tracing::warn!(%error, %workspace, "an idle agent was left running");
            }
        }
    }

    pub fn has_folder(&self, workspace: &Key) -> bool {
        workspace.is_addressable() && owner(&self.folder(workspace)).is_some()
    }

    pub fn log(&self, workspace: &Key) -> PathBuf {
        self.folder(workspace).join(stack_agent::LOG_FILE)
    }

    fn folder(&self, workspace: &Key) -> PathBuf {
        self.root.join(workspace.namespace().unwrap_or_default()).join(workspace.name())
    }

    pub fn workspaces(&self) -> Vec<Key> {
        let names = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok())
        };
        let within = |namespace: String| {
            names(self.root.join(&namespace)).map(move |name| Key::new(Some(&namespace), &name))
        };
        names(self.root.clone()).flat_map(within).collect()
    }
}

fn owner(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(OWNER_FILE)).ok()
}

/// The settings in use that only a pod can honour.
fn pod_only(spec: &WorkspaceSpec) -> Vec<&'static str> {
    let is_set = |value: &Option<Value>| value.as_ref().is_some_and(|value| *value != json!({}));
    let from_pod = |variable: &Value| {
        let mut sources = variable["valueFrom"].as_object().into_iter().flatten();
        sources.any(|(source, _)| !matches!(source.as_str(), "secretKeyRef" | "configMapKeyRef"))
    };
    let settings = [
        ("serviceAccountName", !matches!(spec.service_account_name.as_str(), "" | "default")),
        ("securityProfile", !matches!(spec.security_profile.as_str(), "" | "restricted")),
        ("image", !spec.image.is_empty()),
        ("imagePullPolicy", !spec.image_pull_policy.is_empty()),
        ("resources", is_set(&spec.resources)),
        ("podTemplate", is_set(&spec.pod_template)),
        ("serviceTemplate", spec.service_template.is_some()),
        ("env from a pod's fields", spec.env.iter().any(from_pod)),
    ];
    settings.into_iter().filter_map(|(name, used)| used.then_some(name)).collect()
}
