//! Recovers whole spans from the single token per node that the parser reports.

use std::collections::HashMap;

use super::parse::exceeded;
use crate::{CompileError, Limit, Span};

pub(super) struct Positions<'a> {
    source: &'a str,
    /// The offset of each opening bracket's partner.
    closers: HashMap<usize, usize>,
}

impl<'a> Positions<'a> {
    /// Pairs brackets, and refuses what would keep the parser busy for long.
    pub(super) fn scan(source: &'a str) -> Result<Self, CompileError> {
        let bytes = source.as_bytes();
        let mut closers = HashMap::new();
        let mut open = Vec::new();
        let mut at = 0;
        let mut minus_signs = 0;
        while let Some(byte) = bytes.get(at) {
            match byte {
                b'(' | b'[' | b'{' if open.len() == Limit::ExpressionNesting.maximum() => {
                    return Err(exceeded(Limit::ExpressionNesting, at..at + 1));
                }
                b'(' | b'[' | b'{' => open.push(at),
                b')' | b']' | b'}' => closers.extend(open.pop().map(|opener| (opener, at))),
                b'-' if minus_signs == Limit::MinusSigns.maximum() => {
                    return Err(exceeded(Limit::MinusSigns, at..at + 1));
                }
                b'-' => minus_signs += 1,
                b'\'' | b'"' => at = string_end(bytes, at) - 1,
                b'/' if bytes.get(at + 1) == Some(&b'/') => {
                    at += source[at..].find('\n').unwrap_or(source.len() - at);
                }
                b'`' => at += source[at + 1..].find('`').map_or(0, |length| length + 1),
                _ => {}
            }
            at += 1;
        }
        Ok(Self { source, closers })
    }

    /// A token's span, from its first and last byte.
    pub(super) fn token(&self, (first, last): (u32, u32)) -> Span {
        let start = self.source.floor_char_boundary(first as usize);
        start..self.source.ceil_char_boundary(last as usize + 1).max(start)
    }

    /// The end of the bracket that closes the one at `opener`.
    pub(super) fn after_closer(&self, opener: usize) -> usize {
        self.closers.get(&opener).map_or(self.source.len(), |closer| closer + 1)
    }

    /// The span of an operand together with the parentheses around it.
    pub(super) fn grouped(&self, operand: &Span) -> Span {
        let mut span = operand.clone();
        while let Some(before) = self.source[..span.start].trim_end().strip_suffix('(') {
            let end = self.after_closer(before.len());
            if self.source.get(span.end..end).is_none_or(|tail| tail.trim_start() != ")") {
                break;
            }
            span = before.len()..end;
        }
        span
    }

    /// The span of the field name that follows a dot, with its backticks if it has any.
    pub(super) fn field_after(&self, dot: &Span, name: &str) -> Span {
        let Some(start) = self.source[dot.end..].find(name).map(|index| dot.end + index) else {
            return dot.clone();
        };
        let end = start + name.len();
        let quoted = self.source[..start].ends_with('`') && self.source[end..].starts_with('`');
        if quoted { start - 1..end + 1 } else { start..end }
    }

    /// The span of the function name that precedes a parenthesis.
    pub(super) fn name_before(&self, parenthesis: &Span, name: &str) -> Span {
        self.source[..parenthesis.start]
            .rfind(name)
            .map_or(parenthesis.clone(), |start| start..start + name.len())
    }

    /// The span of a negative number, whose token leaves out the sign.
    pub(super) fn with_sign(&self, digits: Span) -> Span {
        self.source[..digits.start].trim_end().strip_suffix('-').map_or(digits.start, str::len)
            ..digits.end
    }
}

/// The offset after the string literal whose first quote is at `start`.
fn string_end(bytes: &[u8], start: usize) -> usize {
    let is_raw = matches!(bytes[..start], [.., b'r' | b'R'] | [.., b'r' | b'R', b'b' | b'B']);
    let triple = [bytes[start]; 3];
    let quote = if bytes[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let mut at = start + quote.len();
    while at < bytes.len() {
        if bytes[at..].starts_with(quote) {
            return at + quote.len();
        }
        at += if bytes[at] == b'\\' && !is_raw { 2 } else { 1 };
    }
    bytes.len()
}
