//! The command line.

use std::time::Duration;

use operator_shell::{Operator, flags::duration};

use crate::{api, names::gate};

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

/// Describes `graph-instance-controller`, with the defaults of kro.
pub fn operator() -> Operator {
    const NO_POLLING: &str = "watches wake the controller, so it does not poll";
    const ONE_LIMIT: &str = "retries back off per object, and --client-qps limits the total";
    Operator::new("graph-instance", env!("CARGO_PKG_VERSION"))
        .about("Reconciles ResourceGraphDefinitions and their instances")
        .crds(api::crds)
        .default_value("metrics-bind-address", ":8078")
        .default_value("health-probe-bind-address", ":8079")
        .default_value("leader-election-id", "controller.kro.run")
        .default_value("client-qps", "1000")
        .default_value("client-burst", "2000")
        .default_value("graceful-shutdown-timeout", "60s")
        .feature_gate(gate::OMIT, false)
        .feature_gate(gate::CONDITION_EVENTS, false)
        .feature_gate(gate::CONDITION_METRICS, false)
        .ignored_switch("enable-controller-warmup", "standby replicas always warm up")
        .ignored_flag("pprof-bind-address", "there is no Go profiler")
        .ignored_flag(
            "graph-revision-concurrent-reconciles",
            "revisions are handled with their definition",
        )
        .ignored_flag("instance-requeue-interval", NO_POLLING)
        .ignored_flag("rgd-progress-requeue-delay", NO_POLLING)
        .ignored_flag("dynamic-controller-rate-limiter-rate-limit", ONE_LIMIT)
        .ignored_flag("dynamic-controller-rate-limiter-burst-limit", ONE_LIMIT)
        .ignored_flag(
            "dynamic-controller-default-queue-max-retries",
            "failures are retried for ever",
        )
}
