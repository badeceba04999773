//! Reorders lists to match a live object.

use serde_json::Value;

use crate::json;

/// Matching is quadratic, so it stops after this many comparisons and leaves the order alone.
const COMPARISONS: usize = 2_000_000;

/// Changes `rendered` only if some order of its lists makes all of it agree with `live`.
pub(super) fn adopt(rendered: &mut Value, live: &Value) {
    if let Some(reordered) = (Matcher { comparisons: COMPARISONS }).reorder(rendered, live) {
        *rendered = reordered;
    }
}

struct Matcher {
    comparisons: usize,
}

impl Matcher {
    fn reorder(&mut self, rendered: &Value, live: &Value) -> Option<Value> {
        self.comparisons = self.comparisons.checked_sub(1)?;
        match (rendered, live) {
            (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
                self.list(ours, theirs)
            }
            (Value::Object(ours), Value::Object(_)) => ours
                .iter()
                .map(|(key, value)| Some((key.clone(), self.reorder(value, &live[key])?)))
                .collect(),
            (_, Value::Null) => is_empty(rendered).then(|| rendered.clone()),
            (Value::Array(_) | Value::Object(_), _) => None,
            _ => json::equivalent(rendered, live).then(|| rendered.clone()),
        }
    }

    fn list(&mut self, ours: &[Value], theirs: &[Value]) -> Option<Value> {
        // An item with fewer fields also matches the live form of one with more, so the larger choose first.
        let mut unmatched: Vec<_> = ours.iter().collect();
        unmatched.sort_by_cached_key(|item| std::cmp::Reverse(json::Size::of(item).bytes));
        let take_match = |live| {
            let mut candidates = unmatched.iter().enumerate();
            let (position, item) = candidates
                .find_map(|(position, item)| Some((position, self.reorder(item, live)?)))?;
            unmatched.remove(position);
            Some(item)
        };
        theirs.iter().map(take_match).collect()
    }
}

/// Whether the API server may leave the value out when it stores a built-in kind.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
    }
}
