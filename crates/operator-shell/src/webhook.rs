//! Admission webhooks over TLS, served by every replica.
//!
//! # Certificates
//! By default the replicas share one certificate in a Secret, renew it before it expires, and keep the `caBundle` of
//! each webhook configuration in step. A new authority is published first, and used only once the API servers have
//! had time to load it, so a renewal fails no request. A usable certificate that is already in the Secret is kept
//! until it is due. With `--webhook-cert-dir`, something else such as cert-manager does all that, and the files are
//! read again when they change.
//!
//! The Secret's usual name is also that of other operators' certificates. One that was issued for another Service is
//! never touched: ours then goes in a Secret named after our Service, with `-cert` added.
//!
//! # Limits
//! A request may have 7 MiB and 128 levels of nesting. A larger or malformed one, or one whose handler panics, gets an
//! HTTP error, so the webhook's `failurePolicy` decides what becomes of it.
//!
//! # Shutdown
//! A replica that is told to stop turns unready, but serves for `--webhook-shutdown-delay` more while asking each
//! caller to reconnect. By then the Service no longer leads to it.

mod certificate;
mod keeper;
mod mounted;
mod registration;
mod review;
mod server;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use http::Uri;
use serde_json::Value;

pub use self::review::{Operation, Request, Verdict};
use self::{certificate::Serving, keeper::Keeper, registration::Registration, server::Server};
use crate::{
    Shell,
    error::BoxError,
    flags::{BindAddress, InvalidValue, duration},
};

/// Why the webhooks cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant and fields are")]
pub enum Error {
    #[error("cannot listen for webhooks on {address}")]
    Listen { address: String, source: io::Error },
    #[error("--webhook-bind-address cannot be 0")]
    Disabled,
    #[error("cannot load the webhook certificate from {}", folder.display())]
    Certificate { folder: PathBuf, source: BoxError },
    #[error("cannot set up TLS for the webhooks")]
    Tls(#[from] rustls::Error),
    #[error("cannot register the webhook metrics")]
    Metric(#[from] prometheus::Error),
}

/// The flags of a controller that serves webhooks. Flatten them into its own.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Webhooks")]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub struct WebhookFlags {
    /// Outside a cluster: listen at this `https://HOST:PORT`, and register the webhooks there
    #[arg(long, value_name = "URL", value_parser = Endpoint::parse, conflicts_with = "webhook_cert_dir")]
    webhook_url: Option<Endpoint>,
    /// Where to listen [default: the host and port of --webhook-url, or :9443]
    #[arg(long, value_name = "ADDRESS")]
    webhook_bind_address: Option<BindAddress>,
    /// The Service, in the controller's namespace, through which the API server calls
    #[arg(long, value_name = "NAME", default_value = "webhook-service")]
    webhook_service: String,
    /// The Secret, in the controller's namespace, in which the replicas share their certificate. If it holds
    /// another service's, they use SERVICE-cert
    #[arg(long, value_name = "NAME", default_value = "webhook-server-cert")]
    webhook_cert_secret: String,
    /// How long each certificate is valid. It is renewed after three quarters of that
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    webhook_cert_lifetime: Duration,
    /// Serve tls.crt and tls.key from this folder, and manage neither certificate nor `caBundle`
    #[arg(long, value_name = "FOLDER", value_parser = |text: &str| Ok::<_, InvalidValue>(PathBuf::from(text)))]
    webhook_cert_dir: Option<PathBuf>,
    /// How long to keep serving after SIGTERM [default: 5s, or 0 with --webhook-url]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    webhook_shutdown_delay: Option<Duration>,
}

#[derive(Debug, Clone)]
struct Endpoint {
    /// Without a final slash.
    url: String,
    /// A name or an address, without brackets.
    host: String,
    address: BindAddress,
}

impl Endpoint {
    fn parse(text: &str) -> Result<Self, InvalidValue> {
        let invalid = || InvalidValue("expected https://HOST:PORT, without a path".into());
        let uri: Uri = text.trim().parse().map_err(|_| invalid())?;
        let bare = uri.scheme_str() == Some("https") && uri.path() == "/" && uri.query().is_none();
        let authority = uri
            .authority()
            .filter(|authority| bare && !authority.as_str().contains('@'))
            .ok_or_else(invalid)?;
        let port =
            if authority.as_str() == authority.host() { Some(443) } else { authority.port_u16() };
        let port =
            port.filter(|&port| port != 0 && !authority.host().is_empty()).ok_or_else(invalid)?;
        Ok(Self {
            url: format!("https://{authority}"),
            host: authority.host().trim_matches(['[', ']']).to_ascii_lowercase(),
            address: format!("{}:{port}", authority.host()).parse()?,
        })
    }
}

fn lifetime(text: &str) -> Result<Duration, InvalidValue> {
    let long_enough = Some(duration(text)?).filter(|lifetime| lifetime.as_secs() >= 10);
    long_enough.ok_or_else(|| InvalidValue("must be at least 10s".into()))
}

/// Whether a webhook may change objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It is in a `MutatingWebhookConfiguration`.
    Mutating,
    /// It is in a `ValidatingWebhookConfiguration`.
    Validating,
}

type Handler = Box<dyn Fn(Request) -> BoxFuture<'static, Verdict> + Send + Sync>;

/// One webhook, alone in its configuration object.
pub struct Webhook {
    phase: Phase,
    configuration: String,
    path: &'static str,
    settings: Value,
    handler: Handler,
}

impl Webhook {
    /// Describes the webhook in the object called `configuration`, which `handler` answers at `path`.
    ///
    /// `settings` is its entry in `webhooks`, without `clientConfig`. It is used with `--webhook-url`; otherwise the
    /// configuration is expected to be installed with the controller.
    pub fn new<F: Future<Output = Verdict> + Send + 'static>(
        phase: Phase,
        configuration: impl Into<String>,
        path: &'static str,
        settings: Value,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        let handler: Handler = Box::new(move |request| handler(request).boxed());
        Self { phase, configuration: configuration.into(), path, settings, handler }
    }
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Serves `webhooks` until the shell shuts down and the last request is answered.
///
/// Before it first waits, it makes a readiness gate, which is open while there is a certificate that the webhook
/// configurations trust. Failures to reach the API server are retried.
///
/// # Errors
/// If it cannot listen, or the mounted certificate is unusable at the start.
pub async fn serve(
    shell: &Shell,
    flags: &WebhookFlags,
    webhooks: Vec<Webhook>,
) -> Result<(), Error> {
    let gate = shell.readiness_gate("webhook certificate");
    let endpoint = flags.webhook_url.as_ref();
    let address = flags
        .webhook_bind_address
        .clone()
        .or_else(|| endpoint.map(|endpoint| endpoint.address.clone()));
    let address = address.or_else(|| ":9443".parse().ok()).ok_or(Error::Disabled)?;
    let listener = address
        .bind()
        .await
        .map_err(|source| Error::Listen { address: address.to_string(), source })?;
    let listener = listener.ok_or(Error::Disabled)?;

    let serving = Arc::new(Serving::new(shell.registry())?);
    let certificates = if let Some(folder) = &flags.webhook_cert_dir {
        let follow = mounted::follow(folder.clone(), Arc::clone(&serving));
        let follow =
            follow.map_err(|source| Error::Certificate { folder: folder.clone(), source })?;
        gate.open();
        follow.boxed()
    } else {
        let service = format!("{}.{}.svc", flags.webhook_service, shell.namespace());
        let client = shell.unfenced_client();
        let url = endpoint.map(|endpoint| endpoint.url.as_str());
        let keeper = Keeper {
            registrations: webhooks
                .iter()
                .map(|webhook| Registration::new(client.clone(), webhook, url))
                .collect(),
            secrets: kube::Api::default_namespaced(client.clone()),
            client,
            secret: flags.webhook_cert_secret.clone(),
            spare_secret: format!("{}-cert", flags.webhook_service),
            host: endpoint.map_or(&service, |endpoint| &endpoint.host).clone(),
            service,
            lifetime: flags.webhook_cert_lifetime,
            serving: Arc::clone(&serving),
            gate,
        };
        keeper.run().boxed()
    };

    let usual_delay = if endpoint.is_some() { Duration::ZERO } else { Duration::from_secs(5) };
    let server = Server::new(webhooks, serving, shell.registry())?;
    tracing::info!(%address, "serving webhooks");
    tokio::select! {
        () = server.run(listener, shell.shutdown_requested(), flags.webhook_shutdown_delay.unwrap_or(usual_delay)) => {}
        () = certificates => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_certificate_name_and_the_address_to_listen_on() {
        for (text, url, host, address) in [
            ("https://127.0.0.1:9443/", "https://127.0.0.1:9443", "127.0.0.1", "127.0.0.1:9443"),
            ("https://[::1]:8", "https://[::1]:8", "::1", "[::1]:8"),
            ("https://localhost", "https://localhost", "localhost", "localhost:443"),
        ] {
            let endpoint = Endpoint::parse(text).unwrap();
            assert_eq!(
                (&*endpoint.url, &*endpoint.host, &*endpoint.address.to_string()),
                (url, host, address)
            );
        }
        for text in [
            "http://a:1",
            "https://a:1/hooks",
            "https://a:0",
            "https://a:99999",
            "https://u@a:1",
            "a:1",
            "",
        ] {
            assert!(Endpoint::parse(text).is_err(), "{text}");
        }
    }
}
