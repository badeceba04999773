//! Splits `type | marker=value marker=value` into its parts.

use std::ops::Range;

use crate::limits;

/// A fault within one field's text.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SyntaxError {
    pub message: String,
    pub span: Range<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Field<'a> {
    /// Outermost first.
    pub containers: Vec<Container>,
    pub base: &'a str,
    pub base_span: Range<usize>,
    pub markers: Vec<Marker<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Container {
    List,
    Map,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Marker<'a> {
    pub name: &'a str,
    /// Without its quotes.
    pub value: String,
    pub span: Range<usize>,
}

pub(super) fn parse(text: &str) -> Result<Field<'_>, SyntaxError> {
    let bar = text.find('|').unwrap_or(text.len());
    let end = text[..bar].trim_end().len();
    let fault = |message: &str| SyntaxError { message: message.to_owned(), span: 0..end };
    let mut containers = Vec::new();
    let mut base = text[..end].trim_start();
    loop {
        let (container, rest) = match (base.strip_prefix("[]"), base.strip_prefix("map[string]")) {
            (Some(rest), _) => (Container::List, rest),
            (_, Some(rest)) => (Container::Map, rest),
            _ if base.starts_with("map[") => {
                return Err(fault("a map's keys must be strings: map[string]T"));
            }
            _ if base.is_empty() => return Err(fault("a type is missing")),
            _ => break,
        };
        if containers.len() == limits::TYPE_PREFIXES {
            return Err(fault(&format!(
                "the type passes the limit of {} nested lists and maps",
                limits::TYPE_PREFIXES
            )));
        }
        containers.push(container);
        base = rest.trim_start();
    }
    Ok(Field { containers, base, base_span: end - base.len()..end, markers: markers(text, bar)? })
}

fn markers(text: &str, mut position: usize) -> Result<Vec<Marker<'_>>, SyntaxError> {
    let mut markers = Vec::new();
    loop {
        let rest = text[position..].trim_start_matches(|c: char| c.is_whitespace() || c == '|');
        if rest.is_empty() {
            return Ok(markers);
        }
        let start = text.len() - rest.len();
        let (name, rest) =
            rest.split_at(rest.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(rest.len()));
        let Some(rest) = rest.trim_start().strip_prefix('=') else {
            let message = format!(
                "{name:?} is not of the form marker=value; a value with spaces needs double quotes"
            );
            return Err(SyntaxError { message, span: start..start + name.len() });
        };
        let length = value_length(rest).map_err(|fault| SyntaxError {
            message: format!("{name} has {fault}"),
            span: start..text.len(),
        })?;
        position = text.len() - rest.len() + length;
        markers.push(Marker { name, value: unquote(&rest[..length]), span: start..position });
    }
}

/// A value runs to the first whitespace outside quotes and brackets.
fn value_length(text: &str) -> Result<usize, &'static str> {
    let mut depth = 0_usize;
    let mut quoted = false;
    let mut characters = text.char_indices();
    while let Some((position, character)) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' if quoted => drop(characters.next()),
            _ if quoted => {}
            '[' | '{' => depth += 1,
            ']' | '}' => {
                depth = depth.checked_sub(1).ok_or("a closing bracket that nothing opened")?;
            }
            _ if depth == 0 && character.is_whitespace() => return Ok(position),
            _ => {}
        }
    }
    match (quoted, depth) {
        (true, _) => Err("an unclosed quote"),
        (_, 1..) => Err("an unclosed bracket"),
        _ => Ok(text.len()),
    }
}

/// Only `\"` and `\\` are escapes, so that a pattern's `\d` needs no doubling.
fn unquote(value: &str) -> String {
    let Some(inner) = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return value.to_owned();
    };
    let mut characters = inner.chars().peekable();
    std::iter::from_fn(|| match characters.next()? {
        '\\' => characters.next_if(|next| matches!(next, '"' | '\\')).or(Some('\\')),
        other => Some(other),
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_printed_field_parses_to_its_parts(
            containers in prop::collection::vec(prop::sample::select(vec![Container::List, Container::Map]), 0..=16),
            base in "[A-Za-z]{1,6}",
            markers in prop::collection::vec(("[a-z]{1,5}", r#"[a é|="\\\[\]{}\n]{0,8}"#, "[ \t\n]{1,2}"), 0..5),
        ) {
            let mut parts: Vec<String> =
                containers.iter().map(|c| if *c == Container::List { "[]" } else { "map[string]" }.to_owned()).collect();
            parts.push(format!("{base} |"));
            parts.extend(markers.iter().map(|(name, value, gap)| {
                format!("{name}=\"{}\"{gap}", value.replace('\\', "\\\\").replace('"', "\\\""))
            }));
            let text = parts.concat();
            let field = parse(&text).unwrap();
            prop_assert_eq!(field.containers, containers);
            prop_assert_eq!((field.base, &text[field.base_span]), (&*base, &*base));
            let parsed: Vec<_> = field.markers.iter().map(|marker| (marker.name, &marker.value)).collect();
            prop_assert_eq!(parsed, markers.iter().map(|(name, value, _)| (&**name, value)).collect::<Vec<_>>());
        }

        #[test]
        fn any_text_gives_spans_inside_it(text in r#"(\[\]|map\[string\]|[aé |="\\\[\]{}\u{2003}]){0,20}"#) {
            let spans = match parse(&text) {
                Ok(field) => field.markers.into_iter().map(|marker| marker.span).chain([field.base_span]).collect(),
                Err(error) => vec![error.span],
            };
            prop_assert!(spans.into_iter().all(|span| text.get(span).is_some()));
        }
    }
}
