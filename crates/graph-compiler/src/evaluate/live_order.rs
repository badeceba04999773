//! Reorders lists to match a live object.

use graph_cel::MapOrder;
use serde_json::Value;

use crate::json;

/// Matching is quadratic, so it stops after this many comparisons and leaves the order alone.
const COMPARISONS: usize = 2_000_000;

/// The values of one object that hold an order from a map, by JSON pointer.
pub(super) type Unordered = Vec<(String, MapOrder)>;

/// Whether kro created the object. The controller never changes this label, and marks its own versions.
pub(super) fn is_from_kro(live: &Value) -> bool {
    let version = live["metadata"]["labels"]["kro.run/kro-version"].as_str();
    version.is_some_and(|version| !version.ends_with("-fixpoint"))
}

/// Changes a list in `rendered` only if moving what `order` names makes all of that list agree with `live`.
pub(super) fn adopt(rendered: &mut Value, live: &Value, order: &MapOrder) {
    Matcher { comparisons: COMPARISONS }.adopt(rendered, live, order);
}

struct Matcher {
    comparisons: usize,
}

impl Matcher {
    fn adopt(&mut self, rendered: &mut Value, live: &Value, order: &MapOrder) {
        if !order.items.is_empty()
            && let Some(reordered) = self.reorder(rendered, live, Some(order))
        {
            *rendered = reordered;
            return;
        }
        for (step, inner) in &order.below {
            let pair = match step.parse::<usize>() {
                Ok(index) if rendered.is_array() => rendered.get_mut(index).zip(live.get(index)),
                _ => rendered.get_mut(step).zip(live.get(step)),
            };
            if let Some((rendered, live)) = pair {
                self.adopt(rendered, live, inner);
            }
        }
    }

    fn reorder(
        &mut self,
        rendered: &Value,
        live: &Value,
        order: Option<&MapOrder>,
    ) -> Option<Value> {
        self.comparisons = self.comparisons.checked_sub(1)?;
        match (rendered, live) {
            (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
                self.list(ours, theirs, order)
            }
            (Value::Object(ours), Value::Object(_)) => ours
                .iter()
                .map(|(key, value)| {
                    let inner = order.and_then(|order| order.below.get(key));
                    Some((key.clone(), self.reorder(value, &live[key], inner)?))
                })
                .collect(),
            (_, Value::Null) => is_empty(rendered).then(|| rendered.clone()),
            (Value::Array(_) | Value::Object(_), _) => None,
            _ => json::equivalent(rendered, live).then(|| rendered.clone()),
        }
    }

    fn list(
        &mut self,
        ours: &[Value],
        theirs: &[Value],
        order: Option<&MapOrder>,
    ) -> Option<Value> {
        let movable = order.map_or(0..0, |order| order.items.clone());
        let item = |index: usize| {
            (&ours[index], order.and_then(|order| order.below.get(&index.to_string())))
        };
        // An item with fewer fields also matches the live form of one with more, so the larger choose first.
        let mut unmatched: Vec<_> =
            (0..ours.len()).filter(|index| movable.contains(index)).map(item).collect();
        unmatched.sort_by_cached_key(|(item, _)| std::cmp::Reverse(json::Size::of(item).bytes));
        let take_match = |(index, live)| {
            if !movable.contains(&index) {
                let (item, inner) = item(index);
                return self.reorder(item, live, inner);
            }
            let mut candidates = unmatched.iter().enumerate();
            let (position, item) = candidates.find_map(|(position, (item, inner))| {
                Some((position, self.reorder(item, live, *inner)?))
            })?;
            unmatched.remove(position);
            Some(item)
        };
        theirs.iter().enumerate().map(take_match).collect()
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
