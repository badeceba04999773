//! Log output, under the flag names of controller-runtime's zap options.

use std::{fmt, io};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    fmt::{format::Writer, time::FormatTime},
};

use crate::{error::BoxError, flags::InvalidValue};

/// Libraries whose debug output would drown the controller's.
const CHATTY: &[&str] = &["h2", "hyper", "hyper_util", "reqwest", "rustls", "tonic", "tower"];

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logs")]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub(crate) struct LogFlags {
    /// Default to console output at debug level, not JSON at info level
    #[arg(long)]
    zap_devel: bool,
    /// Log format
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    zap_encoder: Option<Encoder>,
    /// error, warn, info, debug or trace, or a verbosity from 0 (info) up
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<LevelFilter>,
    /// Timestamp format
    #[arg(long, value_name = "FORMAT", default_value = "iso8601", ignore_case = true)]
    zap_time_encoding: TimeEncoding,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Encoder {
    Json,
    #[value(alias = "text")]
    Console,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum TimeEncoding {
    Epoch,
    Millis,
    #[value(alias = "nano")]
    Nanos,
    Iso8601,
    Rfc3339,
    Rfc3339nano,
}

fn level(text: &str) -> Result<LevelFilter, InvalidValue> {
    match text.trim().to_ascii_lowercase().as_str() {
        "error" | "panic" => Ok(LevelFilter::ERROR),
        "warn" => Ok(LevelFilter::WARN),
        "info" | "0" => Ok(LevelFilter::INFO),
        "debug" | "1" => Ok(LevelFilter::DEBUG),
        other if other == "trace" || other.parse::<u8>().is_ok() => Ok(LevelFilter::TRACE),
        _ => Err(InvalidValue("expected error, warn, info, debug, trace or a number".into())),
    }
}

/// Logs to standard error. `RUST_LOG` refines the level from the flags.
pub(super) fn layer(flags: &LogFlags) -> Result<Box<dyn Layer<Registry> + Send + Sync>, BoxError> {
    let (encoder, level) = if flags.zap_devel {
        (Encoder::Console, LevelFilter::DEBUG)
    } else {
        (Encoder::Json, LevelFilter::INFO)
    };
    let level = flags.zap_log_level.unwrap_or(level);
    let mut directives = vec![level.to_string()];
    directives
        .extend(CHATTY.iter().map(|target| format!("{target}={}", level.min(LevelFilter::INFO))));
    directives.extend(std::env::var("RUST_LOG").ok().filter(|extra| !extra.trim().is_empty()));
    let filter =
        EnvFilter::try_new(directives.join(",")).map_err(|error| format!("RUST_LOG: {error}"))?;

    let output = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_timer(flags.zap_time_encoding);
    Ok(match flags.zap_encoder.unwrap_or(encoder) {
        Encoder::Json => {
            output.json().flatten_event(true).with_current_span(false).with_filter(filter).boxed()
        }
        Encoder::Console => {
            output.with_ansi(io::IsTerminal::is_terminal(&io::stderr())).with_filter(filter).boxed()
        }
    })
}

impl FormatTime for TimeEncoding {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        let now = jiff::Timestamp::now();
        match self {
            Self::Epoch => write!(out, "{}.{:06}", now.as_second(), now.subsec_microsecond()),
            Self::Millis => write!(out, "{}", now.as_millisecond()),
            Self::Nanos => write!(out, "{}", now.as_nanosecond()),
            Self::Iso8601 => write!(out, "{now:.3}"),
            Self::Rfc3339 => write!(out, "{now:.0}"),
            Self::Rfc3339nano => write!(out, "{now:.9}"),
        }
    }
}
