//! Traces over OTLP, configured by the standard `OTEL_*` variables.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};

use crate::error::BoxError;

pub(super) fn provider(
    name: &'static str,
    version: &'static str,
) -> Result<Option<SdkTracerProvider>, BoxError> {
    if !is_requested(|name| std::env::var(name).ok())? {
        return Ok(None);
    }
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
    Ok(Some(
        SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build(),
    ))
}

/// The SDK's default is to export to localhost. Ours is to contact nothing unless asked.
fn is_requested(variable: impl Fn(&str) -> Option<String>) -> Result<bool, String> {
    let read = |name: &str| {
        variable(name).map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
    };
    let otlp = |setting: &str| {
        read(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
            .or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{setting}")))
    };
    let requested = match read("OTEL_TRACES_EXPORTER").as_deref() {
        _ if read("OTEL_SDK_DISABLED").as_deref() == Some("true") => false,
        None => otlp("ENDPOINT").is_some(),
        Some("none") => false,
        Some("otlp") => true,
        Some(other) => {
            return Err(format!("OTEL_TRACES_EXPORTER is {other:?}; expected otlp or none"));
        }
    };
    match otlp("PROTOCOL").as_deref() {
        Some(other) if requested && !matches!(other, "grpc" | "http/protobuf") => {
            Err(format!("the OTLP protocol is {other:?}; expected grpc or http/protobuf"))
        }
        _ => Ok(requested),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn requested(variables: &[(&str, &str)]) -> Result<bool, String> {
        is_requested(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn spans_are_exported_only_on_request() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
        assert_eq!(requested(&[]), Ok(false));
        assert_eq!(
            requested(&[("OTEL_SERVICE_NAME", "x"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "")]),
            Ok(false)
        );
        assert_eq!(requested(&[endpoint]), Ok(true));
        assert_eq!(requested(&[("OTEL_TRACES_EXPORTER", "otlp")]), Ok(true));
        assert_eq!(requested(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]), Ok(false));
        assert_eq!(requested(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]), Ok(false));
        assert!(requested(&[("OTEL_TRACES_EXPORTER", "zipkin")]).is_err());
        assert!(requested(&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")]).is_err());
    }
}
