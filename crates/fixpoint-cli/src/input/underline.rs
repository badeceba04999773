//! Finds part of a string's value in the text that spells it.
//!
//! Indentation and folding change only blanks. So the value's other characters appear in the text
//! in the same order, each as itself or as an escape.

use std::ops::Range;

use granit_parser::ScalarStyle;

fn is_visible(character: char) -> bool {
    !matches!(character, ' ' | '\t' | '\n' | '\r')
}

/// The bytes of `written` that spell `value[part]`; `None` if `part` is not in `value`.
pub fn find(
    written: &str,
    style: ScalarStyle,
    value: &str,
    part: Range<usize>,
) -> Option<Range<usize>> {
    let count = |text: &str| text.chars().filter(|c| is_visible(*c)).count();
    let (before, inside) = (count(value.get(..part.start)?), count(value.get(part)?));
    let mut spellings = spellings(written, style).skip(before);
    let first = spellings.next()?;
    let last = spellings.take(inside.saturating_sub(1)).last();
    Some(first.start..last.map_or(first.end, |last| last.end))
}

/// Where each visible character of the value is written.
fn spellings(written: &str, style: ScalarStyle) -> impl Iterator<Item = Range<usize>> {
    let is_quoted =
        matches!(style, ScalarStyle::SingleQuoted { .. } | ScalarStyle::DoubleQuoted { .. });
    let mut offset = usize::from(is_quoted);
    let units = std::iter::from_fn(move || {
        let rest = written.get(offset..)?;
        let (length, visible) = match (style, rest.chars().next()?) {
            (ScalarStyle::SingleQuoted { .. }, '\'') if rest.starts_with("''") => (2, true),
            (ScalarStyle::DoubleQuoted { .. }, '\\') => escape(rest)?,
            (_, character) => (character.len_utf8(), is_visible(character)),
        };
        offset += length;
        Some(visible.then_some(offset - length..offset))
    });
    units.flatten()
}

/// The length of the escape that `text` starts with, and whether it gives a visible character.
fn escape(text: &str) -> Option<(usize, bool)> {
    let length = match text.as_bytes().get(1)? {
        b'x' => 4,
        b'u' => 6,
        b'U' => 10,
        other => return Some((2, !b"nrt \t\n".contains(other))),
    };
    let code = u32::from_str_radix(text.get(2..length)?, 16).ok()?;
    // What is no character is the first half of a surrogate pair.
    Some(char::from_u32(code).map_or((2 * length, true), |c| (length, is_visible(c))))
}
