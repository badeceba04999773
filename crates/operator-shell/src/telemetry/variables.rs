//! Whether the standard `OTEL_*` variables ask for traces.

/// The SDK's default is to export to localhost. Ours is to contact nothing unless asked.
pub(super) fn is_requested(variable: impl Fn(&str) -> Option<String>) -> Result<bool, String> {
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
