//! Says how one state differs from another.

use std::collections::BTreeSet;

use serde_json::Value;

use super::state::State;

const LONGEST_VALUE: usize = 300;

/// One line for each difference.
pub(super) fn between(expected: &State, found: &State) -> Vec<String> {
    let mut lines = Vec::new();
    for title in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
        match (expected.get(title), found.get(title)) {
            (Some(_), None) => lines.push(format!("{title} is missing")),
            (None, Some(_)) => lines.push(format!("{title} is extra")),
            (expected, found) => compare(&format!("{title} "), expected, found, &mut lines),
        }
    }
    lines
}

fn compare(path: &str, expected: Option<&Value>, found: Option<&Value>, lines: &mut Vec<String>) {
    match (expected, found) {
        _ if expected == found => {}
        (Some(Value::Object(expected)), Some(Value::Object(found))) => {
            for key in expected.keys().chain(found.keys()).collect::<BTreeSet<_>>() {
                let path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                compare(&path, expected.get(key), found.get(key), lines);
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(found))) => {
            for index in 0..expected.len().max(found.len()) {
                compare(&format!("{path}/{index}"), expected.get(index), found.get(index), lines);
            }
        }
        _ => {
            let [expected, found] = [expected, found]
                .map(|value| value.map_or_else(|| "nothing".to_owned(), Value::to_string));
            let same = expected.chars().zip(found.chars()).take_while(|(a, b)| a == b).count();
            let skip = same.saturating_sub(LONGEST_VALUE / 2);
            let (expected, found) = (excerpt(&expected, skip), excerpt(&found, skip));
            lines.push(format!("{}: expected {expected}, found {found}", path.trim_end()));
        }
    }
}

fn excerpt(text: &str, skip: usize) -> String {
    let shown: String = text.chars().skip(skip).take(LONGEST_VALUE).collect();
    let mark = |cut| if cut { "..." } else { "" };
    format!("{}{shown}{}", mark(skip > 0), mark(text.chars().count() > skip + LONGEST_VALUE))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(expected: Value, found: Value) -> Vec<String> {
        between(&serde_json::from_value(expected).unwrap(), &serde_json::from_value(found).unwrap())
    }

    #[test]
    fn each_difference_has_a_line_with_its_pointer() {
        let expected = json!({"A": {"a/b": [1], "same": 1}, "B": {}, "D": 1});
        let found = json!({"A": {"a/b": [2, null], "same": 1}, "C": {}, "D": 2});
        assert_eq!(
            lines(expected, found),
            [
                "A /a~1b/0: expected 1, found 2",
                "A /a~1b/1: expected nothing, found null",
                "B is missing",
                "C is extra",
                "D: expected 1, found 2",
            ]
        );
    }

    #[test]
    fn a_long_value_is_shown_where_it_differs() {
        let long = |middle| json!({"A": format!("{0}{middle}{0}", "é".repeat(1000))});
        let line = lines(long("one"), long("two")).remove(0);
        assert!(line.contains("éoneé") && line.contains("étwoé") && line.len() < 1500, "{line}");
    }
}
