//! Runs the `cel` crate's parser within our limits.

use std::thread;

use super::positions::Positions;
use super::{Tree, lower};
use crate::{CompileError, CompileErrorKind, Declarations, Limit, Span};

/// The generated parser takes about 100 KiB of stack per bracket in a debug build. Pages that are
/// not touched cost nothing.
const PARSER_STACK: usize = 96 << 20;

pub(crate) fn parse(source: &str, declarations: &Declarations) -> Result<Tree, CompileError> {
    if let Some((excess, _)) = source.char_indices().nth(Limit::ExpressionLength.maximum()) {
        return Err(exceeded(Limit::ExpressionLength, excess..source.len()));
    }
    let positions = Positions::scan(source)?;
    let failed = |why: String| CompileError::new(CompileErrorKind::Syntax, 0..source.len(), why);
    thread::scope(|scope| {
        thread::Builder::new()
            .name("cel-parser".into())
            .stack_size(PARSER_STACK)
            .spawn_scoped(scope, || parse_here(source, &positions, declarations))
            .map_err(|error| failed(format!("cannot start the parser: {error}")))?
            .join()
            .map_err(|_| failed("the expression cannot be parsed".into()))?
    })
}

pub(super) fn exceeded(limit: Limit, span: Span) -> CompileError {
    CompileError::new(CompileErrorKind::Limit(limit), span, format!("the {limit} is exceeded"))
}

fn parse_here(
    source: &str,
    positions: &Positions<'_>,
    declarations: &Declarations,
) -> Result<Tree, CompileError> {
    // The empty environment has no macros.
    let parser = cel::Env::default()
        .parser()
        .enable_optional_syntax(true)
        .enable_ident_escape_syntax(true)
        .error_recovery_limit(1)
        .max_recursion_depth(u16::try_from(Limit::ExpressionNesting.maximum()).unwrap_or(u16::MAX));
    match parser.parse_with_source_info(source) {
        Ok((root, offsets)) => lower::lower(&root, &offsets, positions, declarations),
        Err(failure) => Err(syntax_error(source, &failure.errors)),
    }
}

fn syntax_error(source: &str, errors: &[cel::ParseError]) -> CompileError {
    let too_deep = |error: &cel::ParseError| {
        let cause = error.source.as_ref().map(ToString::to_string).unwrap_or_default();
        [&error.msg, &cause].iter().any(|text| text.contains("Recursion limit of"))
    };
    if errors.iter().any(too_deep) {
        return exceeded(Limit::ExpressionNesting, 0..source.len());
    }
    let located = errors.iter().filter(|error| error.pos.0 > 0);
    // At one position, the grammar's own complaint says more than those that follow from it.
    let first = located.min_by_key(|error| (!error.msg.starts_with("Syntax error"), error.pos));
    let Some(error) = first else {
        return CompileError::new(CompileErrorKind::Syntax, 0..source.len(), "syntax error");
    };
    let start = offset(source, error.pos);
    let rest = &source[start..];
    let word = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
    let token = &rest[..word.max(rest.chars().next().map_or(0, char::len_utf8))];
    let message = if source.trim().is_empty() {
        "the expression is empty".to_owned()
    } else if token.is_empty() {
        "the expression ends too soon".to_owned()
    } else if error.msg.starts_with("invalid string") || error.msg.starts_with("invalid bytes") {
        "the string has an invalid escape".to_owned()
    } else if !error.msg.starts_with("Syntax error") {
        error.msg.clone()
    } else if error.msg.contains("token recognition") && matches!(token, "'" | "\"") {
        "the string is not closed on its line, or has an invalid escape".to_owned()
    } else {
        format!("unexpected `{token}`")
    };
    let span = if token.is_empty() { last_character(source) } else { start..start + token.len() };
    CompileError::new(CompileErrorKind::Syntax, span, format!("syntax error: {message}"))
}

/// The byte offset of a line and column, both counted from one.
fn offset(source: &str, (line, column): (isize, isize)) -> usize {
    let before = |count: isize| usize::try_from(count - 1).unwrap_or(0);
    let start: usize = source.split_inclusive('\n').take(before(line)).map(str::len).sum();
    source[start..]
        .char_indices()
        .nth(before(column))
        .map_or(source.len(), |(index, _)| start + index)
}

fn last_character(source: &str) -> Span {
    let text = source.trim_end();
    text.char_indices().next_back().map_or(0, |(index, _)| index)..text.len()
}
