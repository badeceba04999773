//! Strings and numbers that may satisfy a field's constraints.

use serde_json::{Value, json};

use super::{MAX_BYTES, pattern};
use crate::graph::admission::items;

const WORD: &str = "example";
/// How many numbers, and how many strings, are taken from a field's rules.
const MAX_HINTS: usize = 8;

fn rules(schema: &Value) -> impl Iterator<Item = &str> {
    items(&schema["x-kubernetes-validations"]).iter().filter_map(|rule| rule["rule"].as_str())
}

pub fn quoted_in_rules(schema: &Value) -> impl Iterator<Item = &str> {
    rules(schema).flat_map(|rule| rule.split(['\'', '"']).skip(1).step_by(2)).take(MAX_HINTS)
}

/// The numbers that rules mention, and their neighbours.
fn numbers_in_rules(schema: &Value) -> impl Iterator<Item = i64> {
    let digits = rules(schema).flat_map(|rule| rule.split(|c: char| !c.is_ascii_digit()));
    let numbers = digits.filter_map(|digits| digits.parse::<i32>().ok()).take(MAX_HINTS);
    numbers.map(i64::from).flat_map(|number| [number, number + 1, number - 1])
}

/// Sizes to try, none above `limit`: the least allowed that is not zero, then those in rules.
pub fn sizes(schema: &Value, minimum: &str, limit: usize) -> Vec<usize> {
    let least = schema[minimum].as_i64().unwrap_or(1).max(1);
    let sizes = [least].into_iter().chain(numbers_in_rules(schema));
    sizes.filter_map(|size| usize::try_from(size).ok()).filter(|size| *size <= limit).collect()
}

pub fn numbers(schema: &Value, count: usize) -> Vec<Value> {
    let (minimum, maximum) = (schema["minimum"].as_f64(), schema["maximum"].as_f64());
    let whole = |bound: f64| bound.to_string().parse::<i64>().ok();
    let least = minimum.and_then(|bound| whole(bound.ceil())).unwrap_or(i64::MIN);
    let most = maximum.and_then(|bound| whole(bound.floor())).unwrap_or(i64::MAX);
    let start = 1.max(least).min(most);
    let up = (0..).take(count + 10).map(|step| start.saturating_add(step));
    let down = (1..).take(count + 1).map(|step| start.saturating_sub(step));
    let hinted = numbers_in_rules(schema).flat_map(|number| [number, -number]);
    let fractions = [minimum, maximum, Some(0.5)].into_iter().flatten().map(|number| json!(number));
    up.chain(down).chain(hinted).map(Value::from).chain(fractions).collect()
}

pub fn strings(schema: &Value, count: usize) -> Vec<Value> {
    let lengths = sizes(schema, "minLength", MAX_BYTES / count);
    let shortest = lengths.first().copied().unwrap_or(1);
    let longest = schema["maxLength"].as_u64().and_then(|length| usize::try_from(length).ok());
    let natural = WORD.len().max(shortest).min(longest.unwrap_or(usize::MAX));
    let word = |index: usize, length: usize| {
        let suffix = if index == 0 { String::new() } else { (index + 1).to_string() };
        let length = (length + suffix.len()).min(longest.unwrap_or(usize::MAX));
        WORD.chars()
            .cycle()
            .take(length.saturating_sub(suffix.len()))
            .chain(suffix.chars())
            .collect()
    };
    let mut strings: Vec<String> = (0..count).map(|index| word(index, natural)).collect();
    strings.extend(lengths.iter().map(|length| word(0, *length)));
    for quoted in quoted_in_rules(schema) {
        strings.extend([quoted.to_owned(), format!("{quoted}{WORD}"), format!("{WORD}{quoted}")]);
    }
    strings.push(quoted_in_rules(schema).collect::<Vec<_>>().join(WORD));
    let in_rules = quoted_in_rules(schema).filter(|_| rules(schema).any(|r| r.contains("matches")));
    for source in schema["pattern"].as_str().into_iter().chain(in_rules) {
        strings.extend(pattern::matches(source, shortest, count));
    }
    strings.push(String::new());
    strings.into_iter().map(Value::from).collect()
}
