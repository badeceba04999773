//! Whether a watch is connected.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Since when the server has been streaming changes. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Link(Arc<Mutex<Option<Instant>>>);

impl Link {
    pub fn age(&self) -> Option<Duration> {
        self.0.lock().map(|since| since.elapsed())
    }

    pub fn connect(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub fn sever(&self) {
        *self.0.lock() = None;
    }
}
