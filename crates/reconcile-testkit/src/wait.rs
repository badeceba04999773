//! Waiting on conditions, with deadlines.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

/// How long a wait lasts unless told otherwise. It is generous, as only a failing test pays it.
pub const DEADLINE: Duration = Duration::from_mins(2);

/// Calls `check` until it returns `Ok`, for up to [`DEADLINE`].
///
/// `Err` describes what was seen instead; the panic at the deadline shows `what` and the last one.
pub async fn eventually<T, E: Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    check: impl FnMut() -> F,
) -> T {
    eventually_within(DEADLINE, what, check).await
}

/// [`eventually`] with a deadline of its own. A check that hangs is cut off too.
pub async fn eventually_within<T, E: Display, F: Future<Output = Result<T, E>>>(
    deadline: Duration,
    what: &str,
    mut check: impl FnMut() -> F,
) -> T {
    let end = Instant::now() + deadline;
    let mut pause = Duration::from_millis(20);
    let mut last = String::from("nothing: the check never returned");
    while Instant::now() < end {
        match timeout_at(end, check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(seen)) => last = seen.to_string(),
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(300));
    }
    panic!("waited {deadline:?} for {what}; last saw {last}");
}
