//! Timestamps and durations, read and written as Go does.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

const SECOND: i64 = 1_000_000_000;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// An instant in the years 1 to 9999, which remembers the offset that it was written with.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    utc: DateTime,
    offset_minutes: i16,
}

impl Time {
    pub(crate) fn from_unix(seconds: i64) -> Option<Self> {
        Self { utc: EPOCH, offset_minutes: 0 }.plus(SignedDuration::from_secs(seconds))
    }

    /// Reads RFC 3339.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (local, offset_minutes) = if let Some(local) = text.strip_suffix('Z') {
            (local, 0)
        } else {
            let (local, offset) = text.split_at_checked(text.len().checked_sub(6)?)?;
            (local, parse_offset(offset).filter(|_| offset.starts_with(['+', '-']))?)
        };
        let (whole, fraction) = local.split_once('.').unwrap_or((local, "0"));
        let shape = whole.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        if !shape.eq(*b"0000-00-00T00:00:00") || whole.ends_with("60") || !is_digits(fraction) {
            return None;
        }
        let nanoseconds: i64 = format!("{fraction:0<9.9}").parse().ok()?;
        let shift = SignedDuration::from_nanos(nanoseconds)
            - SignedDuration::from_mins(offset_minutes.into());
        Self { utc: whole.parse().ok()?, offset_minutes }.plus(shift)
    }

    /// Reads a `date` or `date-time` field, whose time or offset may be missing.
    pub(crate) fn parse_field(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|| {
            let upper = text.to_ascii_uppercase();
            ["", "Z", "T00:00:00Z"]
                .into_iter()
                .find_map(|missing| Self::parse(&format!("{upper}{missing}")))
        })
    }

    pub(crate) fn utc(self) -> DateTime {
        self.utc
    }

    pub(crate) fn in_utc(self) -> Self {
        Self { offset_minutes: 0, ..self }
    }

    pub(crate) fn unix(self) -> i64 {
        let since = self.utc.duration_since(EPOCH);
        since.as_secs() - i64::from(since.subsec_nanos() < 0)
    }

    pub(crate) fn plus(self, duration: SignedDuration) -> Option<Self> {
        self.utc
            .checked_add(duration)
            .ok()
            .filter(|utc| utc.year() >= 1)
            .map(|utc| Self { utc, ..self })
    }

    /// Go's zero time, which Kubernetes writes as null.
    pub(crate) fn is_zero(self) -> bool {
        self.utc == date(1, 1, 1).at(0, 0, 0, 0)
    }

    /// How Kubernetes writes a time: in UTC, to the second.
    pub(crate) fn to_field(self) -> Option<String> {
        (!self.is_zero()).then(|| format!("{:.0}Z", self.utc))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.utc.saturating_add(SignedDuration::from_mins(self.offset_minutes.into()));
        let minutes = self.offset_minutes.abs();
        match self.offset_minutes {
            0 => write!(f, "{local}Z"),
            offset => write!(
                f,
                "{local}{}{:02}:{:02}",
                if offset < 0 { '-' } else { '+' },
                minutes / 60,
                minutes % 60
            ),
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_sign(text: &str) -> (i16, &str) {
    text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

/// The minutes in an offset such as `-02:30`.
pub(crate) fn parse_offset(text: &str) -> Option<i16> {
    let (sign, unsigned) = split_sign(text);
    let (hours, minutes) = unsigned
        .split_once(':')
        .filter(|(hours, minutes)| is_digits(hours) && is_digits(minutes))?;
    let (hours, minutes): (i16, i16) = (hours.parse().ok()?, minutes.parse().ok()?);
    (hours < 24 && minutes < 60).then(|| sign * (hours * 60 + minutes))
}

fn go_unit(name: &str) -> Option<i64> {
    Some(match name {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

/// The nanoseconds in a Go duration such as `-1h2.5m`.
pub(crate) fn parse_duration(text: &str) -> Option<i64> {
    sum_terms(text, go_unit)
}

/// Reads a `duration` field, which may also use days, weeks and spelt-out units.
pub(crate) fn parse_duration_field(text: &str) -> Option<i64> {
    const WORDS: [(&str, &str); 7] = [
        ("nano", "ns"),
        ("micro", "us"),
        ("milli", "ms"),
        ("sec", "s"),
        ("min", "m"),
        ("hour", "h"),
        ("hr", "h"),
    ];
    sum_terms(text, |name| match name.trim().to_lowercase().as_str() {
        "d" | "day" | "days" => Some(86_400 * SECOND),
        "w" | "wk" | "week" | "weeks" => Some(7 * 86_400 * SECOND),
        name => go_unit(
            WORDS.iter().find(|(word, _)| name.starts_with(word)).map_or(name, |(_, unit)| unit),
        ),
    })
}

fn sum_terms(text: &str, unit: fn(&str) -> Option<i64>) -> Option<i64> {
    let (sign, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (name, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction[..fraction.len().min(18)];
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        let term =
            digits.checked_mul(unit(name)?.into())? / 10_i128.pow(fraction.len().try_into().ok()?);
        total = total.checked_add(term)?;
        rest = tail;
        if rest.is_empty() {
            return (total * i128::from(sign)).try_into().ok();
        }
    }
}

/// A duration as CEL writes it: `5400s`.
#[expect(clippy::cast_precision_loss, reason = "cel-go goes through a double too")]
pub(crate) fn duration_in_seconds(nanoseconds: i64) -> String {
    format!("{}s", (nanoseconds / SECOND) as f64 + (nanoseconds % SECOND) as f64 / 1e9)
}

/// A duration as Go writes it: `1h30m0s`.
pub(crate) fn duration_in_units(nanoseconds: i64) -> String {
    const MINUTE: u64 = 60 * SECOND.unsigned_abs();
    let decimal = |amount: u64, places: u32| {
        let (one, width) = (10_u64.pow(places), places as usize);
        let text = format!("{}.{:0width$}", amount / one, amount % one);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let total = nanoseconds.unsigned_abs();
    let (minutes, seconds) = (total / MINUTE, decimal(total % MINUTE, 9));
    match total {
        1..1_000 => format!("{sign}{total}ns"),
        1_000..1_000_000 => format!("{sign}{}µs", decimal(total, 3)),
        1_000_000..1_000_000_000 => format!("{sign}{}ms", decimal(total, 6)),
        _ if minutes == 0 => format!("{sign}{seconds}s"),
        _ if minutes < 60 => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}
