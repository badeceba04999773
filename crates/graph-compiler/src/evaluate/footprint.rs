//! How much memory a pass needs.

use serde_json::Value;

use super::{EvalError, Evaluation};
use crate::Path;

/// What the server and the controller add to an object: labels, defaults, status and `managedFields`.
const ADDED_TO_AN_OBJECT: usize = 16 << 10;
/// The smallest node of a map.
const MAP: usize = 640;
const VALUE: usize = size_of::<Value>();

/// Roughly the bytes that a parsed value takes, which for dense JSON is many times its text.
pub fn footprint(value: &Value) -> usize {
    match value {
        Value::String(text) => VALUE + text.len(),
        Value::Array(items) => VALUE + items.iter().map(footprint).sum::<usize>(),
        Value::Object(entries) => {
            MAP + entries
                .iter()
                .map(|(key, entry)| VALUE + key.len() + footprint(entry))
                .sum::<usize>()
        }
        _ => VALUE,
    }
}

impl Evaluation {
    /// Makes rendering fail once [`memory`](Self::memory) would pass `bytes`.
    pub fn limit_memory(&mut self, bytes: usize) {
        self.memory.limit = Some(bytes);
    }

    /// An estimate of the bytes needed to apply and observe all that was rendered. Past the limit, it includes the
    /// rest of the collection that was being rendered.
    pub fn memory(&self) -> usize {
        self.memory.used
    }
}

#[derive(Default)]
pub(super) struct Account {
    used: usize,
    limit: Option<usize>,
}

impl Account {
    /// Counts a rendered object and the server's answer to it. `remaining` like it are to follow.
    pub(super) fn charge(
        &mut self,
        object: &Value,
        remaining: usize,
        path: &Path,
    ) -> Result<(), EvalError> {
        let bytes = 2 * footprint(object) + ADDED_TO_AN_OBJECT;
        self.used = self.used.saturating_add(bytes);
        let Some(limit) = self.limit.filter(|limit| self.used > *limit) else { return Ok(()) };
        self.used = self.used.saturating_add(bytes.saturating_mul(remaining));
        let message =
            format!("the instance's objects pass the memory limit of {} MiB", limit >> 20);
        Err(EvalError::fatal(path, message))
    }
}
