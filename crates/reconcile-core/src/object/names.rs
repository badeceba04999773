//! The forms of names that Kubernetes accepts.

fn bounded_by_alphanumerics(text: &str, limit: usize, inner: impl Fn(u8) -> bool) -> bool {
    let edge = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    let bytes = text.as_bytes();
    bytes.len() <= limit
        && edge(bytes.first())
        && edge(bytes.last())
        && bytes.iter().all(|&byte| inner(byte))
}

fn is_dns_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

/// The name of a container or volume.
pub fn is_dns_label(text: &str) -> bool {
    bounded_by_alphanumerics(text, 63, is_dns_byte)
}

/// The name of most objects, and of an API group.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| bounded_by_alphanumerics(part, 253, is_dns_byte))
}

/// The part of a label or annotation key after the slash.
pub fn is_label_name(text: &str) -> bool {
    bounded_by_alphanumerics(text, 63, is_name_byte)
}

/// The key of a label or an annotation.
pub fn is_label_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_name(name),
        None => is_label_name(text),
    }
}

/// The value of a label.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_label_name(text)
}

/// A key of a Secret's or a ConfigMap's data.
pub fn is_secret_key(text: &str) -> bool {
    (1..=253).contains(&text.len())
        && text.bytes().all(is_name_byte)
        && text != "."
        && !text.starts_with("..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys() {
        assert!(["app", "example.com/App_1"].into_iter().all(is_label_key));
        for key in ["", "/a", "a/", "a/b/c", "-a", "EXAMPLE.com/a"] {
            assert!(!is_label_key(key), "{key:?} is accepted");
        }
    }
}
