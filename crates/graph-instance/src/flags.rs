//! The command line.

use std::{num::NonZeroUsize, time::Duration};

use operator_shell::{Operator, Shell, flags::duration};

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

    /// Most children that one instance may have
    #[arg(long = "max-instance-children", default_value_t = 5000)]
    pub max_children: usize,

    /// Children of one instance to write at once
    #[arg(long, default_value = "16")]
    pub apply_concurrency: NonZeroUsize,

    /// Most that one evaluation of an expression may cost. 0 leaves the built-in limit, which this
    /// cannot raise
    #[arg(long, default_value_t = 0)]
    pub cel_cost_limit: usize,

    /// GraphRevisions to keep for each definition
    #[arg(long = "rgd-max-graph-revisions", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_revisions: u16,

    /// Graphs to reconcile at once
    #[arg(long = "graph-concurrent-reconciles", default_value_t = 8)]
    pub graph_workers: usize,

    /// The controller's own ServiceAccount, which nothing may act as [default: ask the API server]
    #[arg(long, value_name = "NAME")]
    pub controller_service_account: Option<String>,

    /// The namespace of that ServiceAccount [default: the controller's]
    #[arg(long, value_name = "NAMESPACE")]
    pub controller_namespace: Option<String>,
}

impl Flags {
    pub fn compiler_options(&self, shell: &Shell) -> graph_compiler::Options {
        let mut options = graph_compiler::Options::default();
        options.allow_omit = shell.feature_enabled(gate::OMIT);
        options.max_collection_size = self.max_collection_size;
        options.max_dimensions = self.max_dimensions;
        options.max_children = self.max_children;
        options.cost_limit = Some(self.cel_cost_limit).filter(|&limit| limit > 0);
        options
    }
}

/// Describes `graph-instance-controller`, with the defaults of kro.
pub fn operator() -> Operator {
    const NO_POLLING: &str = "watches wake the controller, so it does not poll";
    const ONE_LIMIT: &str = "retries back off per object, and --client-qps limits the total";
    Operator::new("graph-instance", env!("CARGO_PKG_VERSION"))
        .about("Reconciles ResourceGraphDefinitions, their instances, and Graphs")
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
        .feature_gate(gate::CONSERVATIVE_CRDS, false)
        // The policy is honoured either way: turning a gate off must not delete data.
        .feature_gate(gate::DELETION_POLICY, false)
        .feature_gate(gate::GRAPH_KIND, false)
        // Neither is needed here.
        .feature_gate(gate::PINNING, false)
        .feature_gate(gate::VERSIONS, false)
        .ignored_flag("watch-sync-timeout", "a watch that cannot sync is reported and retried")
        .ignored_switch("enable-controller-warmup", "standby replicas always warm up")
        .ignored_flag("pprof-bind-address", "there is no Go profiler")
        .ignored_flag(
            "graph-revision-concurrent-reconciles",
            "revisions have as many workers as definitions",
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
