//! Rewrites Go's regular expression syntax where Rust's reads the same text differently.

/// `\d`, `\s`, `\w` and `\b` are ASCII in Go, `\Q…\E` quotes, a `{` that starts no repetition is
/// literal, and classes have no nesting or set operators.
pub(super) fn translate(pattern: &str) -> String {
    let mut out = String::with_capacity(pattern.len());
    let mut in_class = false;
    let mut rest = pattern;
    while let Some(character) = rest.chars().next() {
        let mut taken = character.len_utf8();
        let tail = &rest[taken..];
        match character {
            '\\' => taken += escape(tail, &mut out),
            '[' if !in_class => {
                in_class = true;
                // A `]` that comes first is a member.
                taken += ["^]", "^", "]"]
                    .into_iter()
                    .find(|start| tail.starts_with(start))
                    .map_or(0, str::len);
                out.push_str(&rest[..taken]);
            }
            '[' if let Some(end) = posix_class_end(tail) => {
                taken += end + 2;
                out.push_str(&rest[..taken]);
            }
            '[' | '&' | '~' if in_class => out.extend(['\\', character]),
            '-' if in_class && out.ends_with('-') => out.push_str("\\-"),
            '{' if !in_class && !starts_repetition(tail) => out.push_str("\\{"),
            _ => {
                in_class &= character != ']';
                out.push(character);
            }
        }
        rest = &rest[taken..];
    }
    out
}

/// Writes the escape whose backslash precedes `tail`, and returns how many bytes of `tail` it took.
fn escape(tail: &str, out: &mut String) -> usize {
    let Some(letter) = tail.chars().next() else {
        out.push('\\');
        return 0;
    };
    out.push_str(match letter {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        '<' => "<",
        '>' => ">",
        'Q' => {
            let quoted = tail[1..].split_once("\\E").map_or(&tail[1..], |(quoted, _)| quoted);
            for character in quoted.chars() {
                out.extend(
                    (character.is_ascii_punctuation() && !"<>".contains(character)).then_some('\\'),
                );
                out.push(character);
            }
            return tail.len().min(quoted.len() + 3);
        }
        _ => {
            let braced = matches!(letter, 'p' | 'P' | 'x') && tail[1..].starts_with('{');
            let taken =
                braced.then(|| tail.find('}')).flatten().map_or(letter.len_utf8(), |end| end + 1);
            out.extend(["\\", &tail[..taken]]);
            return taken;
        }
    });
    1
}

/// The offset of the `:]` that ends a name such as `:alpha:]`.
fn posix_class_end(tail: &str) -> Option<usize> {
    let after_name =
        tail.strip_prefix(':')?.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '^');
    after_name.starts_with(":]").then_some(tail.len() - after_name.len())
}

fn starts_repetition(tail: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let after_minimum = tail.trim_start_matches(is_digit);
    let after_maximum =
        after_minimum.strip_prefix(',').unwrap_or(after_minimum).trim_start_matches(is_digit);
    tail.starts_with(is_digit) && after_maximum.starts_with('}')
}
