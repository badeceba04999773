//! The forms of names that Kubernetes and Cloud SQL accept.

pub(crate) use reconcile_core::object::names::*;

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.')
}

pub(crate) fn is_env_name(text: &str) -> bool {
    is_secret_key(text) && !text.starts_with(|c: char| c.is_ascii_digit())
}

/// Loosely: the characters and the size of an image reference.
pub(crate) fn is_image(text: &str) -> bool {
    (1..=512).contains(&text.len())
        && text.bytes().all(|byte| is_name_byte(byte) || b"/:@[]".contains(&byte))
}

/// `project:region:instance`, where a legacy project is `domain:project`.
pub(crate) fn is_instance_name(text: &str) -> bool {
    let part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.bytes().all(is_name_byte)
    };
    text.len() <= 253 && (3..=4).contains(&text.split(':').count()) && text.split(':').all(part)
}

/// A name that the proxy looks up in DNS. It has at least one dot, may end in one, and may hold underscores.
pub(crate) fn is_instance_domain(text: &str) -> bool {
    let inner = |label: &str| {
        label == "_"
            || (label.len() <= 63
                && !label.starts_with('-')
                && label.ends_with(|c: char| c.is_ascii_alphanumeric())
                && label
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_')))
    };
    let last =
        |label: &str| label.starts_with(|c: char| c.is_ascii_lowercase()) && is_dns_label(label);
    text.len() <= 254
        && text
            .rsplit_once('.')
            .is_some_and(|(rest, end)| rest.split('.').all(inner) && (end.is_empty() || last(end)))
}

/// The directory that holds `path`, which is absolute, without `.`, `..` or repeated slashes.
pub(crate) fn parent_directory(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.rsplit_once('/').map_or("", |(directory, _)| directory).split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(rule: fn(&str) -> bool, good: &[&str], bad: &[&str]) {
        for text in good {
            assert!(rule(text), "{text:?} is refused");
        }
        for text in bad {
            assert!(!rule(text), "{text:?} is accepted");
        }
    }

    #[test]
    fn instance_names() {
        check(
            is_instance_name,
            &["p:r:i", "example.com:my-project:us-central1:db_1"],
            &[
                "p:r",
                "p::i",
                "a:b:c:d:e",
                "p:r:i?address=0.0.0.0",
                "--token=a:b:c",
                "p:r:i ",
                "p:r:$(X)",
                "p:r:é",
            ],
        );
    }

    #[test]
    fn instance_domains() {
        check(
            is_instance_domain,
            &["db.example.com", "db.example.com.", "db.", "_sql._.a_b.example"],
            &["db", "", ".", "-a.com", "a-.com", "a..com", "A.com", "a.1com", "a.c_m", "a_.com"],
        );
    }

    #[test]
    fn variable_names() {
        check(is_env_name, &["DB_PORT", "my.port-1", ".x"], &["", "1X", ".", "..x", "A B", "A=B"]);
    }

    #[test]
    fn parent_directories() {
        for (path, parent) in
            [("/a/b", "/a"), ("/a/b/", "/a/b"), ("/a", "/"), ("//a/./b/../c/d", "/a/c")]
        {
            assert_eq!(parent_directory(path), parent);
        }
    }
}
