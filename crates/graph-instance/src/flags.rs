//! The controller's own flags.

use std::time::Duration;

use operator_shell::flags::duration;

#[derive(Clone, Debug, clap::Args)]
pub struct Flags {
    /// Delete a definition's CRD, and with it every instance, when the definition is deleted
    #[arg(long)]
    pub allow_crd_deletion: bool,

    /// Definitions to reconcile at once
    #[arg(long = "resource-graph-definition-concurrent-reconciles", default_value_t = 4)]
    pub definition_workers: usize,

    /// Instances to reconcile at once
    #[arg(long = "dynamic-controller-concurrent-reconciles", default_value_t = 16)]
    pub instance_workers: usize,

    /// Wait before the first retry of a failed instance
    #[arg(long = "dynamic-controller-rate-limiter-min-delay", default_value = "200ms", value_parser = duration)]
    pub first_retry: Duration,

    /// Longest wait between retries of a failed instance
    #[arg(long = "dynamic-controller-rate-limiter-max-delay", default_value = "1000s", value_parser = duration)]
    pub longest_retry: Duration,

    /// Seconds between checks of an idle instance against the caches. 0 turns them off
    #[arg(long = "dynamic-controller-default-resync-period", default_value_t = 36_000)]
    pub resync_seconds: u64,

    /// Most items that one forEach may produce
    #[arg(long = "rgd-max-collection-size", default_value_t = 1000)]
    pub max_collection_size: usize,

    /// Most dimensions that one forEach may have
    #[arg(long = "rgd-max-collection-dimension-size", default_value_t = 10)]
    pub max_dimensions: usize,

    /// GraphRevisions to keep for each definition
    #[arg(long = "rgd-max-graph-revisions", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_revisions: u16,
}
