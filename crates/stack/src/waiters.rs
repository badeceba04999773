//! Waiting for runs without holding a worker.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use reconcile_core::{
    object::Key,
    pace::{Priority, Queue},
};
use stack_agent::Client;
use tokio_util::task::AbortOnDropHandle;

/// Keeps an agent that breaks every wait from being called in a tight loop.
const AFTER_ERROR: Duration = Duration::from_secs(1);

/// At most one wait for each key of a queue.
pub struct Waiters {
    queue: Queue<Key>,
    tasks: Mutex<HashMap<Key, AbortOnDropHandle<()>>>,
}

impl Waiters {
    pub fn new(queue: Queue<Key>) -> Self {
        Self { queue, tasks: Mutex::default() }
    }

    /// Queues `key` when the run has ended, or the agent has stopped answering.
    pub fn wait(&self, key: &Key, agent: Client, run: String) {
        let (queue, woken) = (self.queue.clone(), key.clone());
        let task = tokio::spawn(async move {
            if agent.wait(&run).await.is_err() {
                tokio::time::sleep(AFTER_ERROR).await;
            }
            queue.add(woken, Priority::Fresh);
        });
        self.tasks.lock().insert(key.clone(), AbortOnDropHandle::new(task));
    }

    pub fn cancel(&self, key: &Key) {
        self.tasks.lock().remove(key);
    }
}
