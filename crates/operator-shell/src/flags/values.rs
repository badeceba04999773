//! Flag values, as Go programs write them.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr},
    str::FromStr,
    time::Duration,
};

use tokio::net::TcpListener;

/// Go's own limit, about 292 years. It also keeps `Instant + Duration` from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

/// Why a flag's value was refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub(crate) String);

/// Parses a Go duration such as `1h30m`, `1.5s`, `200ms` or `0`, for use as a clap `value_parser`.
///
/// # Errors
/// If the text is no duration, is negative, or exceeds Go's range.
pub fn duration(text: &str) -> Result<Duration, InvalidValue> {
    let parsed = text.trim().parse::<kube::core::Duration>().ok();
    parsed
        .filter(|parsed| !parsed.is_negative() && text.contains(|c: char| c.is_ascii_digit()))
        .map(Duration::from)
        .filter(|parsed| *parsed <= LONGEST)
        .ok_or_else(|| {
            InvalidValue(
                "expected a duration such as 200ms, 15s or 1h30m, of at most 292 years".into(),
            )
        })
}

pub(super) fn positive_duration(text: &str) -> Result<Duration, InvalidValue> {
    Some(duration(text)?)
        .filter(|value| !value.is_zero())
        .ok_or_else(|| InvalidValue("must be more than 0".into()))
}

pub(super) fn rate(text: &str) -> Result<f64, InvalidValue> {
    let usable = |rate: &f64| rate.is_finite() && (*rate <= 0.0 || *rate >= 0.001);
    text.trim()
        .parse()
        .ok()
        .filter(usable)
        .ok_or_else(|| InvalidValue("expected 0, or a number from 0.001".into()))
}

/// Parses a Go boolean: `true`, `t` or `1`, and `false`, `f` or `0`, in any case.
///
/// # Errors
/// On anything else.
pub fn boolean(text: &str) -> Result<bool, InvalidValue> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(InvalidValue("expected true or false".into())),
    }
}

/// Where to listen: `HOST:PORT`, `:PORT` for every interface, or `0` for nowhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BindAddress(Option<(String, u16)>);

impl BindAddress {
    /// Starts listening, unless the address is `0`.
    ///
    /// # Errors
    /// If the host does not resolve or the port is taken.
    pub async fn bind(&self) -> io::Result<Option<TcpListener>> {
        let Some((host, port)) = &self.0 else { return Ok(None) };
        if !host.is_empty() {
            return TcpListener::bind((host.as_str(), *port)).await.map(Some);
        }
        // The IPv6 wildcard takes both families, but some nodes have IPv6 turned off.
        match TcpListener::bind((Ipv6Addr::UNSPECIFIED, *port)).await {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).await.map(Some)
            }
            bound => bound.map(Some),
        }
    }
}

impl FromStr for BindAddress {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        if matches!(text, "0" | "") {
            return Ok(Self(None));
        }
        let invalid =
            || InvalidValue("expected HOST:PORT, :PORT, [IPV6]:PORT, or 0 for off".into());
        let (host, port) = text.rsplit_once(':').ok_or_else(invalid)?;
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ipv6) => ipv6,
            None if host.contains([':', '/', '[']) => return Err(invalid()),
            None => host,
        };
        Ok(Self(Some((host.to_owned(), port.parse().map_err(|_| invalid())?))))
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => f.write_str("0"),
            Some((host, port)) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Some((host, port)) => write!(f, "{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_go() {
        for (text, millis) in
            [("0", 0), ("200ms", 200), ("1.5s", 1500), (".5s", 500), ("1h30m", 5_400_000)]
        {
            assert_eq!(duration(text).unwrap(), Duration::from_millis(millis), "{text}");
        }
        assert_eq!(duration("3µs7ns").unwrap(), Duration::from_nanos(3007));
        for text in [
            "",
            "15",
            "s",
            "-1s",
            "1d",
            "1..2s",
            "1s2",
            "1e3s",
            "3000000h",
            &format!("{}h", "9".repeat(400)),
        ] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(positive_duration("0s").is_err());
    }

    #[test]
    fn addresses_read_as_in_go() {
        for text in ["0", ":8078", "127.0.0.1:0", "[::1]:80", "localhost:9"] {
            assert_eq!(text.parse::<BindAddress>().unwrap().to_string(), text);
        }
        for text in ["8078", ":http", ":70000", "::1:80", "http://host:80"] {
            assert!(text.parse::<BindAddress>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_rate_must_give_a_usable_interval() {
        assert!(["100", "0.5", "0", "-1"].iter().all(|text| rate(text).is_ok()));
        assert!(["NaN", "inf", "1e-300", "fast"].iter().all(|text| rate(text).is_err()));
    }
}
