//! The command line: flags that every controller has, and parsers for a controller's own.
//!
//! [`Operator`](crate::Operator) gives every flag, a controller's own included, the spellings that Go operators accept
//! (`-flag`, `--switch=false`, the last of a repeated flag wins) and an environment form: the flag's name in upper
//! snake case, unless the flag declares another. The command line beats the environment, and an empty variable counts
//! as unset.

mod gates;
mod go;
mod values;

use std::{ffi::OsString, path::PathBuf, time::Duration};

pub(crate) use gates::FeatureGates;
pub(crate) use go::{go_spellings, normalize};
pub use values::{BindAddress, InvalidValue, boolean, duration};

use crate::{shard::LabelSelector, telemetry::LogFlags};

#[derive(Debug, clap::Args)]
pub(crate) struct CommonFlags {
    #[command(flatten)]
    pub client: ClientFlags,
    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    pub shard: ShardFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
    #[command(flatten)]
    pub logs: LogFlags,
    /// Optional features, as Name=true,Other=false
    #[arg(long, value_name = "GATES", value_delimiter = ',', help_heading = "Process")]
    pub feature_gates: Vec<String>,
    /// How long running reconciles may take to finish after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration, help_heading = "Process")]
    pub graceful_shutdown_timeout: Duration,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "API server")]
pub(crate) struct ClientFlags {
    /// Kubeconfig file, or several separated by colons. Needed outside a cluster
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<OsString>,
    /// The controller's own namespace [default: that of the service account or kubeconfig context]
    #[arg(long, value_name = "NAMESPACE")]
    pub pod_namespace: Option<String>,
    /// Requests per second, sustained. Zero or less lifts the limit
    #[arg(long, value_name = "RATE", default_value = "100", value_parser = values::rate, allow_negative_numbers = true)]
    pub client_qps: f64,
    /// Requests that may be sent at once, above the sustained rate
    #[arg(long, value_name = "COUNT", default_value = "150")]
    pub client_burst: u32,
    /// Deadline for one request with its retries. It does not cut watches
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::positive_duration)]
    pub kube_api_timeout: Duration,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Leader election")]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub(crate) struct ElectionFlags {
    /// Act only while holding a Lease. Needed with more than one replica
    #[arg(long)]
    pub leader_elect: bool,
    /// Name of the Lease
    #[arg(long, value_name = "NAME", required = false)]
    pub leader_election_id: String,
    /// Namespace of the Lease [default: the controller's own]
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,
    /// How long other replicas wait for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::positive_duration)]
    pub leader_election_lease_duration: Duration,
    /// How long a leader that cannot renew keeps acting
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::positive_duration)]
    pub leader_election_renew_deadline: Duration,
    /// Time between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = values::positive_duration)]
    pub leader_election_retry_period: Duration,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sharding")]
pub(crate) struct ShardFlags {
    /// Reconcile only objects in these namespaces, separated by commas
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',')]
    pub watch_namespaces: Vec<String>,
    /// Reconcile only objects whose labels match, such as 'shard in (a,b)'
    #[arg(long, value_name = "SELECTOR")]
    pub watch_label_selector: Option<LabelSelector>,
    /// Shards of one name share a Lease, so that one can be changed in a rolling update [default: what it watches]
    #[arg(long, value_name = "NAME")]
    pub shard_name: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Probes and metrics")]
pub(crate) struct ServingFlags {
    /// Where to serve /healthz and /readyz. 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    pub health_probe_bind_address: BindAddress,
    /// Where to serve /metrics. 0 turns it off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    pub metrics_bind_address: BindAddress,
    /// Serve metrics over TLS, to bearer tokens that RBAC allows to get /metrics
    #[arg(long)]
    pub metrics_secure: bool,
    /// Folder with the certificate for secure metrics [default: a self-signed one]
    #[arg(long, value_name = "FOLDER", value_parser = |text: &str| Ok::<_, InvalidValue>(PathBuf::from(text)))]
    pub metrics_cert_path: Option<PathBuf>,
    /// The certificate's file in that folder
    #[arg(long, value_name = "FILE", default_value = "tls.crt")]
    pub metrics_cert_name: String,
    /// The private key's file in that folder
    #[arg(long, value_name = "FILE", default_value = "tls.key")]
    pub metrics_cert_key: String,
}
