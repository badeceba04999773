//! The controller's own flags.

use std::{path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use operator_shell::{Operator, flags::duration};

use crate::{
    api::{self, RunnerTemplate},
    runners::template,
};

/// Where providers run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum RunnerMode {
    /// Long-lived pods that keep plugins warm, and end when idle
    Pool,
    /// One Job for each operation
    Job,
    /// Processes beside the controller, for use outside a cluster
    Exec,
}

/// Which namespace holds an object's runners and the Secrets that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum NamespaceMode {
    /// The runner namespace
    Operator,
    /// The object's own
    Resource,
}

/// The group that a volume is made writable for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FsGroup {
    Id(u32),
    /// Left to the cluster.
    None,
}

fn fs_group(text: &str) -> Result<FsGroup, &'static str> {
    if text == "none" {
        return Ok(FsGroup::None);
    }
    let id = text.parse().ok().filter(|&id: &u32| i32::try_from(id).is_ok());
    id.map(FsGroup::Id).ok_or("it must be a group id from 0 to 2147483647, or none")
}

/// The flags of `doresource-controller`, beyond those that every controller has.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Runners")]
pub struct Flags {
    /// Where providers run [default: pool in a cluster or with --runner-image, else exec]
    #[arg(long, value_name = "MODE")]
    pub runner_mode: Option<RunnerMode>,
    /// The image of runner pods
    #[arg(long, value_name = "IMAGE")]
    pub runner_image: Option<String>,
    /// Its pull policy
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub runner_image_pull_policy: Option<String>,
    /// Secrets for pulling it, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub runner_image_pull_secrets: Vec<String>,
    /// Settings for all runner pods, in the form of a profile's spec.runner
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = template::parse)]
    pub runner_template: RunnerTemplate,
    /// The namespace of runners and their Secrets [default: the controller's own]
    #[arg(long, value_name = "NAMESPACE")]
    pub runner_namespace: Option<String>,
    /// Which namespace holds an object's runners and the Secrets that it names
    #[arg(long, value_name = "MODE", default_value = "operator")]
    pub runner_namespace_mode: NamespaceMode,
    /// How long a runner may take to start, and a provider to answer a call that changes nothing
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = whole_seconds)]
    pub runner_timeout: Duration,
    /// How long a pool or exec runner stays without work
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = whole_seconds)]
    pub runner_idle_timeout: Duration,
    /// Private folder of exec runners [default: ~/.local/state/doresource]
    #[arg(long, value_name = "FOLDER")]
    pub runner_work_dir: Option<PathBuf>,
    /// The claim that holds the shared plugin cache
    #[arg(long, value_name = "NAME")]
    pub plugin_cache_pvc: Option<String>,
    /// Where runner pods mount it
    #[arg(long, value_name = "FOLDER", default_value = "/var/lib/doplane/pulumi-home")]
    pub plugin_cache_mount_path: String,
    /// The fsGroup of the pods that mount it, or none where the cluster assigns one, as OpenShift does
    #[arg(long, value_name = "ID", default_value = "65532", value_parser = fs_group)]
    pub plugin_cache_fs_group: FsGroup,
    /// The Secret with the credentials of resources whose profile names none. It need not exist
    #[arg(long, value_name = "NAME", default_value = "provider-credentials")]
    pub credentials_secret: String,
    /// The Pulumi CLI of exec runners
    #[arg(long, value_name = "PROGRAM", default_value = "pulumi")]
    pub pulumi_bin: PathBuf,
    /// Resources to work on at once
    #[arg(long, value_name = "COUNT", default_value = "128", help_heading = "Resources")]
    pub max_concurrent_reconciles: std::num::NonZeroUsize,
    /// Resources of one namespace and provider to work on at once
    #[arg(long, value_name = "COUNT", default_value = "16", help_heading = "Resources")]
    pub max_concurrent_per_provider: std::num::NonZeroUsize,
    /// How long after a create a read that finds nothing is not believed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration, help_heading = "Resources")]
    pub creation_grace_period: Duration,
    /// API groups that definitions may serve kinds in, separated by commas
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', help_heading = "Policy")]
    pub composite_api_groups: Vec<String>,
    /// Accept only resources that name a cluster-wide provider, so that none evades its allow-list
    #[arg(long, help_heading = "Policy")]
    pub require_provider_ref: bool,
    /// Let objects name a Secret in another namespace only if its annotation
    /// fixpoint.dev/granted-to lists theirs
    #[arg(long, default_value = "true", help_heading = "Policy")]
    pub require_secret_grant: bool,
    /// Hold up the deletion of a profile until no resource names it
    #[arg(long, help_heading = "Policy")]
    pub protect_profiles: bool,
}

impl Flags {
    pub fn mode(&self) -> RunnerMode {
        let in_cluster = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
            && std::env::var_os("POD_NAMESPACE").is_some();
        let pods = in_cluster || self.runner_image.is_some();
        self.runner_mode.unwrap_or(if pods { RunnerMode::Pool } else { RunnerMode::Exec })
    }
}

/// The binary's name, defaults and CRDs. The Lease is doplane's, so that only one of the two acts.
pub fn operator() -> Operator {
    Operator::new("doresource", env!("CARGO_PKG_VERSION"))
        .about("Manages Pulumi resources as Kubernetes objects")
        .default_value("leader-election-id", "e2b1711b.pulumi.com")
        .default_value("health-probe-bind-address", ":8081")
        .default_value("metrics-secure", "true")
        // A create takes eight requests, and a warm provider answers in milliseconds.
        .default_value("client-qps", "500")
        .default_value("client-burst", "1000")
        .ignored_switch("enable-http2", "metrics are served over HTTP/1.1")
        .ignored_flag("webhook-cert-path", "there are no webhooks")
        .ignored_flag("webhook-cert-name", "there are no webhooks")
        .ignored_flag("webhook-cert-key", "there are no webhooks")
        .crds(api::crds)
}

fn whole_seconds(text: &str) -> Result<Duration, String> {
    match duration(text) {
        Ok(time) if (1..=7 * 24 * 3600).contains(&time.as_secs()) => Ok(time),
        Ok(_) => Err("must be between a second and a week".into()),
        Err(error) => Err(error.to_string()),
    }
}
