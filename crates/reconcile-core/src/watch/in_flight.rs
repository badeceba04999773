//! Our writes that await a response. A watch often reports a write before its response arrives,
//! and would take it for someone else's.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::object::Key;

/// The longest that one write can hold up a watch.
const PATIENCE: Duration = Duration::from_millis(500);

/// Each semaphore has no permits, and is closed when its write ends.
#[derive(Default)]
pub(super) struct InFlight(Mutex<Vec<(Key, Arc<Semaphore>)>>);

/// The write ends when this is dropped.
pub(super) struct Flight<'a> {
    all: &'a InFlight,
    ended: Arc<Semaphore>,
}

impl InFlight {
    pub fn begin(&self, key: &Key) -> Flight<'_> {
        let ended = Arc::new(Semaphore::new(0));
        self.0.lock().push((key.clone(), Arc::clone(&ended)));
        Flight { all: self, ended }
    }

    /// Waits for the writes to `key` that have begun, and have not been waited for before.
    pub async fn ended(&self, key: &Key) {
        let writes: Vec<_> = self.0.lock().extract_if(.., |(written, _)| written == key).collect();
        for (_, ended) in writes {
            let _ = tokio::time::timeout(PATIENCE, ended.acquire()).await;
        }
    }

    /// Waits for all the writes that have begun.
    pub async fn all_ended(&self) {
        let writes: Vec<_> = self.0.lock().iter().map(|(_, ended)| Arc::clone(ended)).collect();
        let all = futures::future::join_all(writes.iter().map(|ended| ended.acquire()));
        let _ = tokio::time::timeout(PATIENCE, all).await;
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.all.0.lock().retain(|(_, ended)| !Arc::ptr_eq(ended, &self.ended));
        self.ended.close();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_holds_up_its_own_key_once_and_for_a_limited_time() {
        let (all, [a, b]) = (InFlight::default(), ["a", "b"].map(|name| Key::new(None, name)));
        let waited = async |key: &Key| {
            let start = Instant::now();
            all.ended(key).await;
            start.elapsed()
        };
        let (quick, _stuck) = (all.begin(&a), all.begin(&b));
        let answer = async move {
            sleep(PATIENCE / 10).await;
            drop(quick);
        };
        assert_eq!(tokio::join!(waited(&a), answer).0, PATIENCE / 10);
        assert_eq!([waited(&b).await, waited(&b).await], [PATIENCE, Duration::ZERO]);
        drop(all.begin(&a));
        assert!(all.0.lock().is_empty());
    }
}
