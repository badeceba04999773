//! The controller's own flags.

use operator_shell::webhook::WebhookFlags;

/// The flags that `authproxy-controller` has besides those of every controller.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Proxies")]
pub struct Flags {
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

fn image(text: &str) -> Result<String, &'static str> {
    crate::syntax::is_image(text)
        .then(|| text.to_owned())
        .ok_or("expected an image reference, such as REGISTRY/cloud-sql-proxy:2.24.1")
}
