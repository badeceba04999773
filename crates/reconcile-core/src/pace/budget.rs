//! Memory that concurrent passes share.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT: usize = 1024;

/// A number of bytes for large passes to take turns with. Clones share it.
///
/// A small pass takes nothing from it, and so never waits behind large ones. All passes together
/// therefore hold at most `total`, plus `small` for each worker.
#[derive(Clone, Debug)]
pub struct MemoryBudget {
    free: Arc<Semaphore>,
    total: usize,
    small: usize,
}

/// What one pass may hold, until this is dropped.
#[derive(Debug)]
pub struct Share {
    budget: MemoryBudget,
    bytes: usize,
    permit: Option<OwnedSemaphorePermit>,
}

impl MemoryBudget {
    /// A budget of `total` bytes, for the passes that need more than `small`.
    pub fn new(total: usize, small: usize) -> Self {
        let total = total.max(small);
        Self { free: Arc::new(Semaphore::new(units(total) as usize)), total, small }
    }

    /// The share of a small pass.
    pub fn share(&self) -> Share {
        Share { budget: self.clone(), bytes: self.small, permit: None }
    }
}

impl Share {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it cannot grow.
    pub fn is_whole_budget(&self) -> bool {
        self.bytes == self.budget.total
    }

    /// Waits, in order of arrival, until it has `bytes` or else the whole budget.
    ///
    /// It gives up what it has first, so that two passes cannot wait for each other. Drop what the
    /// pass has built before calling it.
    pub async fn grow_to(&mut self, bytes: usize) {
        let bytes = bytes.min(self.budget.total);
        if bytes > self.bytes {
            (self.bytes, self.permit) = (self.budget.small, None);
            // The semaphore is never closed.
            self.permit = Arc::clone(&self.budget.free).acquire_many_owned(units(bytes)).await.ok();
            self.bytes = bytes;
        }
    }
}

fn units(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(UNIT)).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn large_passes_take_turns_and_small_ones_never_wait() {
        let budget = MemoryBudget::new(100 * UNIT, 10 * UNIT);
        let grows =
            |share: &mut Share, to: usize| share.grow_to(to * UNIT).now_or_never().is_some();
        let (mut first, mut second) = (budget.share(), budget.share());
        assert!(grows(&mut first, 60));
        assert!(!grows(&mut second, 60));
        assert!(grows(&mut second, 10));
        assert!(grows(&mut first, 5000) && first.is_whole_budget());
        assert_eq!(first.bytes(), 100 * UNIT);
        drop(first);
        assert!(grows(&mut second, 60));
    }
}
