//! The file that `$PULUMI_ENV` names, in the dialect that init containers write for upstream's agent.
//!
//! Unlike a shell, it keeps the quotes, spaces and backslashes within an unquoted value, and only
//! names in capitals are variables. So JSON and most passwords need no quoting.

use std::collections::BTreeMap;

/// The variables in `text`. `outer` supplies those that it refers to without setting them.
///
/// # Errors
/// The number of the first entry that is malformed.
pub(super) fn parse(
    text: &str,
    outer: impl Fn(&str) -> Option<String>,
) -> Result<BTreeMap<String, String>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut variables, mut rest, mut number) = (BTreeMap::new(), text.trim_start(), 0_usize);
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = first_line(rest).1;
        } else {
            number += 1;
            let known = |name: &str| variables.get(name).cloned().or_else(|| outer(name));
            let (name, value, after) = entry(rest, known).ok_or(number)?;
            variables.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.trim_start();
    }
    Ok(variables)
}

/// The first entry's name and value, and the text after it.
fn entry(text: &str, known: impl Fn(&str) -> Option<String>) -> Option<(&str, String, &str)> {
    let (name, text) = text.split_once(['=', ':'])?;
    let exported = name.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS));
    let name = exported.unwrap_or(name).trim_matches(BLANKS);
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) {
        return None;
    }
    let text = text.trim_start_matches(BLANKS);
    let Some(quote) = text.chars().next().filter(|c| "\"'".contains(*c)) else {
        let (line, rest) = first_line(text);
        let comment = line.rmatch_indices('#').find(|(at, _)| line[..*at].ends_with(BLANKS));
        let value = line[..comment.map_or(line.len(), |(at, _)| at)].trim_end();
        return Some((name, expand(value, known), rest));
    };
    let text = &text[1..];
    let (end, _) = text.match_indices(quote).find(|(at, _)| !text[..*at].ends_with('\\'))?;
    let value = &text[..end];
    let value = if quote == '"' { expand(&unescape(value), known) } else { value.to_owned() };
    Some((name, value, &text[end + 1..]))
}

const BLANKS: [char; 2] = [' ', '\t'];

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// Leaves `\$` for [`expand`].
fn unescape(text: &str) -> String {
    let (mut result, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match if c == '\\' { chars.next() } else { None } {
            Some('n') => result.push('\n'),
            Some('r') => result.push('\r'),
            Some('$') => result.push_str("\\$"),
            escaped => result.push(escaped.unwrap_or(c)),
        }
    }
    result
}

fn expand(mut text: &str, known: impl Fn(&str) -> Option<String>) -> String {
    let in_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let mut result = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let inside = after.strip_prefix('{').unwrap_or(after);
        let (name, rest) = inside.split_at(inside.find(|c| !in_name(c)).unwrap_or(inside.len()));
        let escaped = before.strip_suffix('\\');
        result.push_str(escaped.unwrap_or(before));
        if escaped.is_some() || name.is_empty() {
            result.push('$');
            text = after;
        } else {
            result.extend(known(name));
            text = rest.strip_prefix('}').unwrap_or(rest);
        }
    }
    result + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_arrive_as_upstream_delivers_them() {
        for (written, expected) in [
            ("pa$sword", "pa$sword"),
            (r#"{"type":"account","key":"a\nb"}"#, r#"{"type":"account","key":"a\nb"}"#),
            ("it's text with spaces  # and a comment", "it's text with spaces"),
            ("a#b=c:d==", "a#b=c:d=="),
            (r"$FIRST ${OUTER}/x \$FIRST $UNSET. $", "1 out/x $FIRST . $"),
            (r#""a\n\"b\" $FIRST \$FIRST" # comment"#, "a\n\"b\" 1 $FIRST"),
            ("'$FIRST\\n\r\nsecond line'", "$FIRST\\n\nsecond line"),
            ("", ""),
        ] {
            let text = format!("\u{feff}# note\r\nFIRST: 1\nexport A = {written}\nLAST=z");
            let read = parse(&text, |name| (name == "OUTER").then(|| "out".into())).unwrap();
            assert_eq!((&*read["A"], &*read["LAST"]), (expected, "z"), "{written}");
        }
    }

    #[test]
    fn a_malformed_entry_is_known_by_its_number() {
        for text in ["A=1\nno value\nB=2", "A=1\nB='open", "A=1\n=2", "A=1\nB"] {
            assert_eq!(parse(text, |_| None), Err(2), "{text}");
        }
    }
}
