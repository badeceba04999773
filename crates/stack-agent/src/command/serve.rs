//! `stack-agent serve`

use std::error::Error;
use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

use kube::config::{KubeConfigOptions, Kubeconfig};
use pulumi_driver::processes::kill_descendants;
use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
use server_kit::local::{Endpoint, Folder};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use crate::server::{self, Agent, Gate, KubeGate, Runs};
use crate::source::Layout;
use crate::workspace::Workspace;
use crate::{Identity, PORT, random_hex, write_private};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The project's folder, or a link to it. The agent keeps its own files beside it
    #[arg(long, short)]
    workspace: PathBuf,
    /// A dotenv file that overrides the CLI's environment. It need not exist
    #[arg(long)]
    env_file: Option<PathBuf>,
    /// The address to listen on [default: port 50051; in local mode, only on loopback]
    #[arg(long)]
    listen: Option<SocketAddr>,
    /// The folder that holds tls.crt and tls.key [default in local mode: a new identity]
    #[arg(long, required_if_eq("auth_mode", "kube"))]
    tls_dir: Option<PathBuf>,
    /// Who may call
    #[arg(long)]
    auth_mode: AuthMode,
    /// The audience that callers' tokens must have
    #[arg(long, required_if_eq("auth_mode", "kube"))]
    kube_audience: Option<String>,
    /// The Workspace's namespace
    #[arg(long, required_if_eq("auth_mode", "kube"))]
    kube_workspace_namespace: Option<String>,
    /// The Workspace's name
    #[arg(long, required_if_eq("auth_mode", "kube"))]
    kube_workspace_name: Option<String>,
    /// The cluster that reviews callers [default: the pod's own, whatever KUBECONFIG says]
    #[arg(long)]
    kubeconfig: Option<PathBuf>,
    /// The process that started this one to do the serving
    #[arg(long, hide = true)]
    pub supervisor: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum AuthMode {
    /// Service accounts that may `use` this Workspace's `workspaces/rpc`
    Kube,
    /// Users of this machine who can read the agent's own files
    Local,
}

pub(super) async fn run(args: Args) -> Outcome {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut orphaned = signal(SignalKind::hangup())?;
    set_parent_process_death_signal(Some(Signal::HUP))?;
    let supervisor = Pid::as_raw(getppid());
    if Some(supervisor) != args.supervisor {
        return Err("the supervising process has died".into());
    }
    let link = std::path::absolute(&args.workspace)?;
    let folder = Folder::new(link.parent().unwrap_or(&link));
    let state_dir = folder.state_dir();
    let claim =
        folder.claim().await.map_err(|e| format!("cannot use {}: {e}", state_dir.display()))?;
    let layout = Layout { files: link.with_file_name("source"), workspace: link };
    let workspace = Workspace::open(layout, args.env_file.clone(), &state_dir)?;
    let runs = Runs::open(&state_dir.join("runs.v1"), workspace)?;
    let instance = instance(&state_dir.join("instance"))?;

    let identity =
        args.tls_dir.as_deref().map_or_else(|| Ok(Identity::generate()?), read_identity)?;
    let tls = identity.server_config()?;
    let listener = listen(&args).await.map_err(|error| format!("cannot listen: {error}"))?;
    let address = listener.local_addr()?.to_string();
    let gate = match args.auth_mode {
        AuthMode::Kube => Gate::Kube(Box::new(kube_gate(args).await?)),
        AuthMode::Local => {
            let token = random_hex(32)?;
            let (certificate, address) = (identity.certificate, address.clone());
            let endpoint = Endpoint { pid: supervisor, address, certificate, token: token.clone() };
            folder.publish(&endpoint)?;
            Gate::Token(token.into())
        }
    };
    tracing::info!(address, "listening");
    let shutdown = async {
        terminate.recv().await;
    };
    tokio::select! {
        () = server::serve(Agent { instance, gate, runs }, listener, tls, shutdown) => {
            return Ok(ExitCode::SUCCESS);
        }
        _ = orphaned.recv() => {}
        () = claim.removed() => {}
    }
    // As when a pod is lost, nothing runs on, and nothing more is recorded.
    kill_descendants(process::id());
    process::exit(1)
}

fn instance(file: &Path) -> std::io::Result<String> {
    if !file.exists() {
        write_private(file, random_hex(16)?.as_bytes())?;
    }
    fs::read_to_string(file)
}

fn read_identity(dir: &Path) -> Result<Identity, Box<dyn Error>> {
    let read = |name| {
        let path = dir.join(name);
        fs::read_to_string(&path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    Ok(Identity { certificate: read("tls.crt")?, key: read("tls.key")?.into() })
}

async fn listen(args: &Args) -> std::io::Result<TcpListener> {
    let candidates: &[SocketAddr] = match (args.listen, args.auth_mode) {
        (Some(address), _) => &[address],
        (None, AuthMode::Local) => &[(Ipv4Addr::LOCALHOST, PORT).into()],
        // The first takes both families, where the node has IPv6 at all.
        (None, AuthMode::Kube) => {
            &[(Ipv6Addr::UNSPECIFIED, PORT).into(), (Ipv4Addr::UNSPECIFIED, PORT).into()]
        }
    };
    TcpListener::bind(candidates).await
}

async fn kube_gate(args: Args) -> Result<KubeGate, Box<dyn Error>> {
    // KUBECONFIG is the program's, and may name a cluster that must not vouch for callers.
    let config = match &args.kubeconfig {
        Some(path) => {
            let options = KubeConfigOptions::default();
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        None => kube::Config::incluster()?,
    };
    Ok(KubeGate::new(
        config.try_into()?,
        args.kube_audience.unwrap_or_default(),
        &args.kube_workspace_namespace.unwrap_or_default(),
        &args.kube_workspace_name.unwrap_or_default(),
    ))
}
