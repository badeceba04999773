//! Kubernetes' spelling of property names that are not CEL identifiers.

use std::borrow::Cow;

const KEYWORDS: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];

const ESCAPES: [(&str, &str); 4] =
    [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")];

/// The identifier for a property, or `None` if the name has no such spelling.
pub(crate) fn escape(name: &str) -> Option<String> {
    let spellable = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
    if !spellable || name.chars().next().is_none_or(|c| c.is_ascii_digit()) {
        return None;
    }
    if KEYWORDS.contains(&name) {
        return Some(format!("__{name}__"));
    }
    Some(
        ESCAPES.iter().fold(name.to_owned(), |name, (plain, escaped)| name.replace(plain, escaped)),
    )
}

/// The property that an identifier stands for.
pub(crate) fn unescape(identifier: &str) -> Cow<'_, str> {
    if !identifier.contains("__") {
        return identifier.into();
    }
    let inner = identifier.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    if let Some(keyword) = inner.filter(|inner| KEYWORDS.contains(inner)) {
        return keyword.into();
    }
    let mut name = String::new();
    let mut rest = identifier;
    while let Some(first) = rest.chars().next() {
        if let Some((plain, escaped)) =
            ESCAPES.iter().find(|(_, escaped)| rest.starts_with(escaped))
        {
            name.push_str(plain);
            rest = &rest[escaped.len()..];
        } else {
            name.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    name.into()
}
