//! Time as the API stores it.

use std::{fmt, time::Duration};

use jiff::Timestamp;

/// The present, in the whole seconds that a status holds.
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

/// What is left at `now` of a wait that began at `since`. One with no known start is over.
pub fn until(since: Option<Timestamp>, wait: Duration, now: Timestamp) -> Duration {
    let Some(since) = since else { return Duration::ZERO };
    wait.saturating_sub(Duration::try_from(now.duration_since(since)).unwrap_or_default())
}

/// Whole seconds, spelled as Go spells them: `10s`, `1m0s`, `2h0m5s`.
pub struct GoDuration(pub Duration);

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.0.as_secs();
        match (total / 3600, total / 60 % 60, total % 60) {
            (0, 0, seconds) => write!(f, "{seconds}s"),
            (0, minutes, seconds) => write!(f, "{minutes}m{seconds}s"),
            (hours, minutes, seconds) => write!(f, "{hours}h{minutes}m{seconds}s"),
        }
    }
}
