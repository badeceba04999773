//! The command line.

use operator_shell::{Operator, webhook::WebhookFlags};

use crate::api;

/// The flags that `authproxy-controller` has besides those of every controller.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Proxies")]
pub(crate) struct Flags {
    /// Move every AuthProxyWorkload that names no image to this one, rolling its workloads. Without it, each keeps the
    /// image that it has, and a new one gets this release's
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pub(crate) default_proxy_image: Option<String>,
    /// Failing pods that lack their proxy to delete, per owner, until a replacement gets it. 0 deletes none
    #[arg(long, value_name = "COUNT", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=10))]
    pub(crate) repair_budget: u8,
    /// Namespaces whose pods the webhook configuration leaves out, separated by commas
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', default_value = "kube-system")]
    excluded_namespaces: Vec<String>,
    /// AuthProxyWorkloads to reconcile at once
    #[arg(long, value_name = "COUNT", default_value_t = 4)]
    pub(crate) max_concurrent_reconciles: usize,
    #[command(flatten)]
    pub(crate) webhook: WebhookFlags,
}

impl Flags {
    pub(crate) fn excluded_namespaces(&self) -> Vec<String> {
        self.excluded_namespaces
            .iter()
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect()
    }
}

/// Describes `authproxy-controller`, with the defaults of the Cloud SQL Auth Proxy Operator.
pub(crate) fn operator() -> Operator {
    Operator::new("authproxy", env!("CARGO_PKG_VERSION"))
        .about("Injects the Cloud SQL Auth Proxy into the pods that AuthProxyWorkloads select")
        .default_value("leader-election-id", "76941ffa.cloud.google.com")
        .default_value("metrics-bind-address", ":8080")
        .default_value("health-probe-bind-address", ":8081")
        .default_value("webhook-service", "cloud-sql-proxy-operator-webhook-service")
        // The webhook may need a read for each pod of a burst, within the API server's timeout.
        .default_value("client-burst", "500")
        .crds(|| vec![api::crd()])
}

fn image(text: &str) -> Result<String, &'static str> {
    crate::syntax::is_image(text)
        .then(|| text.to_owned())
        .ok_or("expected an image reference, such as REGISTRY/cloud-sql-proxy:2.24.1")
}
