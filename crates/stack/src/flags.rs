//! The command line.

use std::path::PathBuf;

use operator_shell::Operator;

/// The controller's own flags.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Workspaces")]
pub struct Flags {
    /// Where agents run: in pods, or as processes with this one's rights and environment
    #[arg(long, value_enum, default_value_t = Mode::Pod)]
    pub workspace_mode: Mode,
    /// The image that holds /stack-agent. Pod mode needs it
    #[arg(long, value_name = "IMAGE")]
    pub agent_image: Option<String>,
    /// When to pull that image
    #[arg(long, value_name = "POLICY", default_value = "IfNotPresent")]
    pub agent_image_pull_policy: String,
    /// The controller's service account, whose tokens it shows to agents. Pod mode needs it
    #[arg(long, value_name = "NAME")]
    pub pod_sa_name: Option<String>,
    /// Give restricted workspace pods no user or group id, for a cluster that assigns them, as
    /// OpenShift does
    #[arg(long)]
    pub cluster_assigns_user: bool,
    /// Call every workspace pod at this HOST:PORT, as through a port-forward
    #[arg(long, value_name = "ADDRESS")]
    pub workspace_localhost: Option<String>,
    /// Where local mode keeps workspaces [default: fixpoint/stack in the user's state folder]
    #[arg(long, value_name = "FOLDER")]
    pub workspace_root: Option<PathBuf>,
    /// The most that a Flux artifact may hold, in bytes. -1 lifts the limit [default: 100 MiB]
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true)]
    pub flux_max_untar_size_bytes: Option<i64>,
    /// The most that a git checkout may take with its history, in bytes. -1 lifts the limit
    /// [default: 2 GiB]
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true)]
    pub git_max_size_bytes: Option<i64>,
    /// Objects of each kind to reconcile at once. Runs in progress do not count
    #[arg(long, value_name = "COUNT", default_value_t = 25)]
    pub max_concurrent_reconciles: usize,
}

impl Flags {
    /// Refuses flags that cannot work, before anything waits for the API server.
    pub fn check(&self) -> Result<(), String> {
        let missing = match self.workspace_mode {
            Mode::Pod if self.agent_image.is_none() => "agent-image",
            Mode::Pod if self.pod_sa_name.is_none() => "pod-sa-name",
            _ => return Ok(()),
        };
        Err(format!("--{missing} is needed, unless --workspace-mode=local"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    Pod,
    Local,
}

/// Describes `stack-controller`, with the defaults of the Pulumi Kubernetes Operator.
pub fn operator() -> Operator {
    const NOT_SERVED: &str = "Programs are handed to agents, not served";
    Operator::new("stack", env!("CARGO_PKG_VERSION"))
        .about("Runs Pulumi stacks from Stack, Program, Workspace and Update objects")
        .default_value("leader-election-id", "operator.pulumi.com")
        .default_value("leader-election-lease-duration", "60s")
        .default_value("leader-election-renew-deadline", "45s")
        .default_value("leader-election-retry-period", "10s")
        .default_value("kube-api-timeout", "30s")
        .default_value("health-probe-bind-address", ":8081")
        .default_value("metrics-secure", "true")
        .ignored_flag("program-fs-addr", NOT_SERVED)
        .ignored_flag("program-fs-adv-addr", NOT_SERVED)
        .ignored_switch("enable-http2", "metrics are served over HTTP/1.1")
        .crds(crate::crds)
}
