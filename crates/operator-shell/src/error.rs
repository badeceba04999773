//! Why a controller could not start.

use std::{error::Error as StdError, fmt, io, path::PathBuf};

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// Why the shell could not start, or could not give what was asked of it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error(transparent)]
    Usage(#[from] clap::Error),
    #[error("--{flag}: {problem}")]
    Flag { flag: &'static str, problem: String },
    #[error(
        "no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account"
    )]
    NoCluster,
    #[error("cannot use the kubeconfig {}", path.display())]
    Kubeconfig { path: PathBuf, source: BoxError },
    #[error("cannot set up the API client")]
    Client(#[source] BoxError),
    #[error("--{flag}: cannot listen on {address}")]
    Listen { flag: &'static str, address: String, source: io::Error },
    #[error("cannot load the metrics certificate")]
    MetricsCertificate(#[source] BoxError),
    #[error("cannot set up {what}")]
    Telemetry { what: &'static str, source: BoxError },
    #[error("cannot register a metric")]
    Metric(#[from] prometheus::Error),
    #[error("cannot load the fingerprint key from Secret {secret}")]
    FingerprintKey { secret: String, source: BoxError },
}

/// Shows an error with its causes on one line, leaving out a cause that the text so far already quotes.
pub(crate) struct Chain<'a>(pub &'a (dyn StdError + 'static));

impl fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for error in std::iter::successors(Some(self.0), |error| (*error).source()) {
            // kube would add a dump of the whole Status to the server's message.
            let refusal = match error.downcast_ref() {
                Some(kube::Error::Api(status)) => Some(status.message.clone()),
                _ => None,
            };
            let is_root = refusal.is_some();
            let cause = refusal.unwrap_or_else(|| error.to_string());
            if !text.contains(&cause) {
                text.push_str(if text.is_empty() { "" } else { ": " });
                text.push_str(&cause);
            }
            if is_root {
                break;
            }
        }
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_shows_each_cause_once_and_only_the_message_of_a_refusal() {
        let refusal = kube::Error::Api(
            kube::core::Status::failure("leases is forbidden", "Forbidden").boxed(),
        );
        assert_eq!(
            Chain(&Error::Client(refusal.into())).to_string(),
            "cannot set up the API client: leases is forbidden"
        );
        let quoting = kube::Error::Service("reset".into());
        assert_eq!(Chain(&quoting).to_string(), "ServiceError: reset");
    }
}
