//! Traces over OTLP, configured by the standard `OTEL_*` variables.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use opentelemetry::{Key, KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::{Level, Subscriber};
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

use crate::error::BoxError;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// The export of spans. Dropping it sends those that are still buffered.
pub(super) struct Traces(SdkTracerProvider);

impl Traces {
    pub fn start(name: &'static str, version: &'static str) -> Result<Self, BoxError> {
        provider(name, version).map(Self)
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("operator-shell"))
            .with_location(false)
            .with_threads(false)
            .with_filter(filter_fn(|site| *site.level() <= Level::INFO))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown_with_timeout(FLUSH_TIMEOUT) {
            tracing::warn!(%error, "cannot send the last spans");
        }
    }
}

fn provider(name: &'static str, version: &'static str) -> Result<SdkTracerProvider, BoxError> {
    let named = Resource::builder().build().get(&Key::new("service.name"));
    let mut resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", version));
    if named.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = resource.with_service_name(name);
    }
    let exporter = Reporting {
        exporter: opentelemetry_otlp::SpanExporter::builder().build()?,
        failing: false.into(),
    };
    Ok(SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_batch_exporter(exporter)
        .build())
}

/// Logs once when exports start to fail, which the SDK would keep to itself.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        if let (false, Err(error)) =
            (self.failing.swap(result.is_err(), Ordering::Relaxed), &result)
        {
            tracing::warn!(%error, "cannot export spans; they are dropped until the collector answers");
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
