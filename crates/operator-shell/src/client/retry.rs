//! When a request is sent again. A write is repeated only if the server provably did not act on it.

use std::time::Duration;

use http::{Method, Response, StatusCode, header::RETRY_AFTER};

use crate::error::BoxError;

/// Short outages are ridden out here. Longer ones are for the caller's backoff.
const UNINVITED_RETRIES: u32 = 3;
const INVITED_RETRIES: u32 = 10;
const FIRST_DELAY: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    /// No connection was made.
    NotSent,
    /// Refused by flow control, before any handler ran.
    Throttled(Duration),
    /// The server may or may not have acted. It may have said when to ask again.
    Uncertain(Option<Duration>),
}

impl Failure {
    pub fn of_error(error: &BoxError) -> Self {
        match error.downcast_ref::<hyper_util::client::legacy::Error>() {
            Some(error) if error.is_connect() => Self::NotSent,
            _ => Self::Uncertain(None),
        }
    }

    /// `None` for an answer that asking again would not change.
    pub fn of_response<B>(response: &Response<B>) -> Option<Self> {
        let after =
            response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        match (response.status(), after) {
            (StatusCode::TOO_MANY_REQUESTS, Some(after)) => Some(Self::Throttled(after)),
            (status, Some(_)) if status.is_server_error() => Some(Self::Uncertain(after)),
            (status, None) if matches!(status.as_u16(), 429 | 502..=504) => {
                Some(Self::Uncertain(None))
            }
            _ => None,
        }
    }

    pub fn retry_delay(self, method: &Method, retries: u32) -> Option<Duration> {
        let jitter = |delay: Duration| delay.mul_f64(1.0 + fastrand::f64() / 4.0);
        match self {
            Self::Uncertain(_) if !method.is_safe() => None,
            Self::Throttled(after) | Self::Uncertain(Some(after)) => {
                (retries < INVITED_RETRIES).then(|| jitter(after.max(FIRST_DELAY)))
            }
            Self::NotSent | Self::Uncertain(None) => {
                (retries < UNINVITED_RETRIES).then(|| jitter(FIRST_DELAY * (1 << retries)))
            }
        }
    }
}

/// Reads seconds, as the API server sends, or a date, as a proxy before it may.
fn retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(jiff::Timestamp::now().duration_until(date).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delay(method: &Method, status: u16, after: Option<&str>, retries: u32) -> Option<Duration> {
        let mut response = Response::builder().status(status);
        if let Some(after) = after {
            response = response.header(RETRY_AFTER, after);
        }
        Failure::of_response(&response.body(()).unwrap())?.retry_delay(method, retries)
    }

    #[test]
    fn a_write_is_repeated_only_when_it_cannot_have_happened() {
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            assert!(delay(&method, 429, Some("1"), 0).is_some());
            assert!(Failure::NotSent.retry_delay(&method, 0).is_some());
            assert_eq!(Failure::Uncertain(None).retry_delay(&method, 0), None);
            for (status, after) in [(429, None), (500, Some("1")), (503, None), (504, Some("1"))] {
                assert_eq!(delay(&method, status, after, 0), None, "{method} {status}");
            }
        }
    }

    #[test]
    fn a_read_is_repeated_a_few_times_and_never_after_a_real_answer() {
        assert!(delay(&Method::GET, 503, None, 2).unwrap() >= Duration::from_millis(400));
        assert_eq!(delay(&Method::GET, 503, None, 3), None);
        assert_eq!(delay(&Method::GET, 429, Some("1"), 10), None);
        for status in [200, 403, 404, 409, 410, 500] {
            assert_eq!(delay(&Method::GET, status, None, 0), None, "{status}");
        }
    }

    #[test]
    fn retry_after_is_a_lower_bound_in_either_form() {
        let waited = delay(&Method::GET, 429, Some("8"), 0).unwrap();
        assert!((8..=10).contains(&waited.as_secs()));
        assert!(retry_after("Fri, 31 Dec 2100 23:59:59 GMT").unwrap() > Duration::from_hours(24));
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert_eq!(retry_after("soon"), None);
    }
}
