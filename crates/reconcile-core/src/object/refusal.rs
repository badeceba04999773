//! What the server says of an invalid field, with the cause first.
//!
//! The server puts the value before the cause, and the value can be a whole pod template.

use std::fmt;

use kube::core::Status;

/// The kinds of field error that go on with the value at fault.
const WITH_VALUE: [&str; 5] =
    ["Invalid value", "Unsupported value", "Duplicate value", "Not found", "Too many"];
/// A longer value would crowd out the next field's cause.
const LONGEST_VALUE: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    /// Empty if the cause is about no one field.
    pub field: String,
    pub cause: String,
    pub value: Option<String>,
}

impl Refusal {
    pub fn plain(cause: String) -> Self {
        Self { field: String::new(), cause, value: None }
    }

    /// One for each invalid field, or else one with the server's message.
    pub fn all_of(status: &Status) -> Vec<Self> {
        let causes = status.details.as_ref().map_or(&[][..], |details| &details.causes);
        let is_complete = causes.iter().all(|it| !it.field.is_empty() && !it.message.is_empty());
        if status.code != 422 || causes.is_empty() || !is_complete {
            return vec![Self::plain(status.message.clone())];
        }
        let mut all: Vec<_> = causes.iter().map(|it| Self::of(&it.field, &it.message)).collect();
        all.dedup();
        if let Some((webhook, _)) = status.message.split_once(" denied the request")
            && webhook.starts_with("admission webhook ")
        {
            all.push(Self::plain(format!("denied by {webhook}")));
        }
        all
    }

    fn of(field: &str, message: &str) -> Self {
        let parts = message.split_once(": ").filter(|(kind, _)| WITH_VALUE.contains(kind));
        let (cause, value) = match parts.and_then(|(kind, rest)| Some((kind, split_value(rest)?))) {
            Some((kind, (value, ""))) => (kind, Some(value)),
            Some((_, (value, detail))) => (detail, Some(value)),
            None => (message, None),
        };
        Self {
            field: if field == "<nil>" { "" } else { field }.to_owned(),
            cause: cause.to_owned(),
            value: value.filter(|value| value.len() <= LONGEST_VALUE).map(str::to_owned),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.cause)?;
        self.value.as_ref().map_or(Ok(()), |value| write!(f, " (got {value})"))
    }
}

/// Cuts `VALUE: DETAIL` or `VALUE` apart. The value is JSON or, before Kubernetes 1.34, in Go's
/// syntax. `None` if the text starts with words, as it does where the server leaves the value out.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    let mut end = text.len();
    for (at, character) in text.char_indices() {
        match character {
            '"' if !escaped => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            ':' if depth == 0 && text[at..].starts_with(": ") => {
                end = at;
                break;
            }
            ' ' if depth == 0 && !text[at..].starts_with(" {}") => return None,
            _ => {}
        }
        escaped = quoted && character == '\\' && !escaped;
    }
    Some((&text[..end], text.get(end + ": ".len()..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_comes_before_a_value_of_any_syntax() {
        let long = "x: }".repeat(50);
        let go =
            format!(r#"Invalid value: core.Pod{{Name:"{long}\"", P:(*int)(nil)}}: is immutable"#);
        let json = format!(r#"Invalid value: {{"name":"{long}"}}: is immutable"#);
        for (message, shown) in [
            (&*go, "f: is immutable"),
            (&*json, "f: is immutable"),
            ("Invalid value: -1: must be: more", "f: must be: more (got -1)"),
            (r#"Invalid value: "a: \\": too odd"#, r#"f: too odd (got "a: \\")"#),
            (
                "Invalid value: map[string]interface {}{}: no",
                "f: no (got map[string]interface {}{})",
            ),
            (r#"Duplicate value: "a""#, r#"f: Duplicate value (got "a")"#),
            ("Invalid value: may not shrink: ever", "f: Invalid value: may not shrink: ever"),
            ("Forbidden: never: ever", "f: Forbidden: never: ever"),
            ("Required value", "f: Required value"),
        ] {
            assert_eq!(Refusal::of("f", message).to_string(), shown);
        }
    }
}
