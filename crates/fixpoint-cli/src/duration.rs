//! Durations on the command line.

use std::time::Duration;

use anyhow::{Context, Result};

pub fn parse(text: &str) -> Result<Duration> {
    let signed = if text == "0" { Some(jiff::SignedDuration::ZERO) } else { text.parse().ok() };
    let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
    duration.context("expected a duration such as 30s, 5m or 1h30m")
}
