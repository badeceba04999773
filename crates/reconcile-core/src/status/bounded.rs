//! Limits on the size of a status.

use std::collections::BinaryHeap;

use serde_json::Value;

use super::{Error, conditions::shorten};
use crate::json;

/// What is left of a condition's message when the budget needs the room.
const SHORT_MESSAGE_BYTES: usize = 256;

/// The first few of many items, and how many there were.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounded<T> {
    /// The items kept, sorted.
    pub items: Vec<T>,
    /// How many were offered.
    pub total: usize,
}

impl<T: Ord> Bounded<T> {
    /// Keeps the `cap` smallest items, so order those that need attention first. The result does
    /// not depend on the order of `items`, and at most `cap` of them are held at any time.
    pub fn smallest(items: impl IntoIterator<Item = T>, cap: usize) -> Self {
        let mut kept = BinaryHeap::new();
        let mut total = 0;
        for item in items {
            total += 1;
            kept.push(item);
            if kept.len() > cap {
                kept.pop();
            }
        }
        Self { items: kept.into_sorted_vec(), total }
    }
}

/// A limit on the bytes of a whole status, and what may give way to meet it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Budget {
    bytes: usize,
    lists: Vec<String>,
}

impl Budget {
    /// A limit of `bytes` of compact JSON.
    pub fn new(bytes: usize) -> Self {
        Self { bytes, lists: Vec::new() }
    }

    /// Lets the list at this JSON pointer lose items from its end. Lists give way in the order named.
    pub fn shortening(mut self, pointer: impl Into<String>) -> Self {
        self.lists.push(pointer.into());
        self
    }

    /// Makes `status` fit, and returns its size. If it is too large, messages in `conditions` are
    /// cut to 256 bytes, and then the named lists lose no more items than they must. Nothing else
    /// changes, and the same status always gives the same result.
    ///
    /// # Errors
    /// If it still does not fit.
    pub fn fit(&self, status: &mut Value) -> Result<usize, Error> {
        let mut bytes = json::size(status);
        if bytes > self.bytes {
            shorten_messages(status);
            bytes = json::size(status);
        }
        for pointer in &self.lists {
            let Some(Value::Array(items)) = status.pointer_mut(pointer) else { continue };
            while bytes > self.bytes
                && let Some(last) = items.pop()
            {
                let comma = usize::from(!items.is_empty());
                bytes -= json::size(&last) + comma;
            }
        }
        if bytes > self.bytes {
            Err(Error::TooLarge { bytes, limit: self.bytes })
        } else {
            Ok(bytes)
        }
    }
}

fn shorten_messages(status: &mut Value) {
    let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten() {
        if let Some(Value::String(message)) = condition.get_mut("message") {
            *message = shorten(message, SHORT_MESSAGE_BYTES);
        }
    }
}
