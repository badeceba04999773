//! Logs and traces.

mod logs;
mod traces;

use std::time::Duration;

pub(crate) use logs::LogFlags;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata};
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

use crate::Error;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// The process's subscriber. Dropping it sends the spans that are still buffered.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Must be called inside a runtime, and dropped outside it.
    pub fn install(
        flags: &LogFlags,
        name: &'static str,
        version: &'static str,
    ) -> Result<Self, Error> {
        let provider = traces::provider(name, version)
            .map_err(|source| Error::Telemetry { what: "traces", source })?;
        let traces = provider.as_ref().map(|provider| {
            let layer =
                tracing_opentelemetry::layer().with_tracer(provider.tracer("operator-shell"));
            layer
                .with_location(false)
                .with_threads(false)
                .with_filter(filter_fn(|site| *site.level() <= Level::INFO))
        });
        let failed = |source| Error::Telemetry { what: "logs", source };
        tracing_subscriber::registry()
            .with(logs::layer(flags).map_err(failed)?)
            .with(traces)
            .with(filter_fn(|site| !may_quote_secrets(site)))
            .try_init()
            .map_err(|error| failed(error.into()))?;
        std::panic::set_hook(Box::new(|panic| {
            let backtrace = std::backtrace::Backtrace::capture();
            let captured = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
            tracing::error!(backtrace = captured.then(|| backtrace.to_string()), "{panic}");
        }));
        Ok(Self(provider))
    }
}

/// kube's client logs the whole of a response that it cannot parse, and that may be a Secret. Its errors also reach
/// the caller, so nothing is lost by silencing it at every level.
fn may_quote_secrets(site: &Metadata<'_>) -> bool {
    site.target().starts_with("kube_client")
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) =
            self.0.as_ref().map(|provider| provider.shutdown_with_timeout(FLUSH_TIMEOUT))
        {
            tracing::warn!(%error, "cannot send the last spans");
        }
    }
}
