//! Logs and traces.

mod logs;
#[cfg(feature = "otlp")]
mod traces;
mod variables;

pub(crate) use logs::LogFlags;
use tracing::Metadata;
use tracing_subscriber::{filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

use crate::Error;

/// The process's subscriber. Dropping it sends the spans that are still buffered.
#[must_use]
pub(crate) struct Telemetry {
    #[cfg(feature = "otlp")]
    _traces: Option<traces::Traces>,
}

impl Telemetry {
    /// Must be called inside a runtime, and dropped outside it.
    pub fn install(
        flags: &LogFlags,
        name: &'static str,
        version: &'static str,
    ) -> Result<Self, Error> {
        let no_traces = |source| Error::Telemetry { what: "traces", source };
        let wants_traces = variables::is_requested(|name| std::env::var(name).ok())
            .map_err(|problem| no_traces(problem.into()))?;
        #[cfg(feature = "otlp")]
        let traces = wants_traces
            .then(|| traces::Traces::start(name, version))
            .transpose()
            .map_err(no_traces)?;
        let failed = |source| Error::Telemetry { what: "logs", source };
        let subscriber = tracing_subscriber::registry().with(logs::layer(flags).map_err(failed)?);
        #[cfg(feature = "otlp")]
        let subscriber = subscriber.with(traces.as_ref().map(traces::Traces::layer));
        subscriber
            .with(filter_fn(|site| !may_quote_secrets(site)))
            .try_init()
            .map_err(|error| failed(error.into()))?;
        std::panic::set_hook(Box::new(|panic| {
            let backtrace = std::backtrace::Backtrace::capture();
            let captured = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
            tracing::error!(backtrace = captured.then(|| backtrace.to_string()), "{panic}");
        }));
        if wants_traces && !cfg!(feature = "otlp") {
            tracing::warn!(
                "the OTEL_* variables ask for traces, but none are sent: {name} {version} was built \
                 without the feature `otlp` of operator-shell"
            );
        }
        Ok(Self {
            #[cfg(feature = "otlp")]
            _traces: traces,
        })
    }
}

/// kube's client logs the whole of a response that it cannot parse, and that may be a Secret. Its errors also reach
/// the caller, so nothing is lost by silencing it at every level.
fn may_quote_secrets(site: &Metadata<'_>) -> bool {
    site.target().starts_with("kube_client")
}
