//! Finds `${...}` in a string.
//!
//! What counts as an expression decides what is rendered, so the rules are exactly kro's: braces are counted,
//! double-quoted strings are skipped, single quotes mean nothing, and a `${` that never closes is text.

use std::ops::Range;

use crate::limits;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ScanError {
    /// A `${` at this offset is inside another.
    Nested(usize),
    TooManyUnclosed,
}

/// The byte range of each expression's source, without `${` and `}`.
pub(crate) fn expressions(text: &str) -> Result<Vec<Range<usize>>, ScanError> {
    let mut found = Vec::new();
    let mut unclosed = 0;
    let mut position = 0;
    while let Some(offset) = text[position..].find("${") {
        position += offset + 2;
        if let Some(end) = closing_brace(text.as_bytes(), position)? {
            found.push(position..end);
            position = end + 1;
        } else if unclosed == limits::UNCLOSED_EXPRESSIONS {
            return Err(ScanError::TooManyUnclosed);
        } else {
            unclosed += 1;
        }
    }
    Ok(found)
}

fn closing_brace(text: &[u8], start: usize) -> Result<Option<usize>, ScanError> {
    let mut depth = 0_usize;
    let mut quoted = false;
    let mut bytes = text.iter().enumerate().skip(start);
    while let Some((position, byte)) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => drop(bytes.next()),
            _ if quoted => {}
            b'$' if text.get(position + 1) == Some(&b'{') && text[position - 1] != b'"' => {
                return Err(ScanError::Nested(position));
            }
            b'{' => depth += 1,
            b'}' if depth == 0 => return Ok(Some(position)),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn sources(text: &str) -> Vec<&str> {
        expressions(text).unwrap().into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn braces_are_counted_and_double_quotes_skipped() {
        assert_eq!(sources("é${a}-${ {'k': {}} }$b {c}"), ["a", " {'k': {}} "]);
        assert_eq!(sources(r#"${"${VAR}"} ${"\"}"}"#), [r#""${VAR}""#, r#""\"}""#]);
        assert_eq!(sources("${'}'}"), ["'"]);
    }

    #[test]
    fn an_unclosed_expression_is_text() {
        assert!(sources("cost: ${amount").is_empty());
        assert_eq!(sources(r#"${" ${a}"#), ["a"]);
    }

    #[test]
    fn nesting_is_refused_at_the_inner_opening() {
        assert_eq!(expressions("x${a${b}}"), Err(ScanError::Nested(4)));
    }

    #[test]
    fn rescanning_is_bounded() {
        assert_eq!(expressions(&"${\"".repeat(1000)), Err(ScanError::TooManyUnclosed));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn embedded_expressions_are_found_again(
            parts in prop::collection::vec((r#"[aé}"'\\ ]{0,4}"#, r#"([a+ é]|\{a\}|"([$}{é]|\\"|\\\\){0,4}"){0,5}"#), 0..5),
        ) {
            let text = parts.iter().flat_map(|(text, source)| [text, "${", source, "}"]).collect::<String>();
            prop_assert_eq!(sources(&text), parts.iter().map(|(_, source)| source).collect::<Vec<_>>());
        }

        #[test]
        fn any_text_gives_ordered_delimited_ranges(text in r#"(\$\{|[{}"\\$aé]){0,24}"#) {
            let mut position = 0;
            for range in expressions(&text).unwrap_or_default() {
                let is_delimited = text[position..range.start].ends_with("${") && text[range.end..].starts_with('}');
                prop_assert!(is_delimited);
                position = range.end + 1;
            }
        }
    }
}
