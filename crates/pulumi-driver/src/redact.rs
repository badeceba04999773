//! Takes known secret values out of text.

const MASK: &str = "[secret]";
/// Masking anything shorter would garble messages, and give the value away by its gaps.
const MIN_BYTES: usize = 3;
/// A line of a longer secret, such as a key, is masked on its own from this length.
const MIN_LINE_BYTES: usize = 8;
/// A long secret is known by this much of its start, since messages get cut short.
const HEAD_BYTES: usize = 24;

/// A set of secret values.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
}

impl Redactor {
    /// Masks `secret` as it is, as JSON and Go quote it, and line by line.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        let quoted = serde_json::Value::from(secret).to_string();
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES);
        for form in lines.chain([secret, &quoted[1..quoted.len() - 1]]) {
            if form.len() >= MIN_BYTES && !self.secrets.iter().any(|known| known == form) {
                self.secrets.push(form.to_owned());
            }
        }
    }

    /// `text` with every stretch that is part of a secret masked, also where secrets overlap.
    pub fn redact(&self, text: &str) -> String {
        self.redact_with(text, MASK)
    }

    /// [`redact`](Self::redact), with another mask than `[secret]`.
    pub fn redact_with(&self, text: &str, mask: &str) -> String {
        let mut spans: Vec<_> = (self.secrets.iter())
            .flat_map(|secret| {
                let head = &secret[..secret.ceil_char_boundary(HEAD_BYTES)];
                let starts = text.match_indices(head).map(|(start, _)| start);
                starts.map(|start| (start, start + shared_start(&text[start..], secret)))
            })
            .collect();
        spans.sort_unstable();
        let (mut redacted, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                redacted.push_str(&text[done..start]);
                redacted.push_str(mask);
            }
            done = done.max(end);
        }
        redacted + &text[done..]
    }
}

/// The length in bytes of what both texts start with.
fn shared_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(secrets: &[&str], text: &str) -> String {
        let mut redactor = Redactor::default();
        for secret in secrets {
            redactor.add(secret);
        }
        redactor.redact(text)
    }

    #[test]
    fn overlapping_secrets_leave_no_remainder() {
        assert_eq!(redact(&["abcdef", "defghi", "bcd"], "<abcdefghi>"), "<[secret]>");
    }

    #[test]
    fn quoted_forms_and_single_lines_are_masked() {
        let key = "first \"line\"\nsecond line\n";
        assert_eq!(redact(&[key], r#"got "first \"line\"\nsecond line""#), r#"got "[secret]""#);
        assert_eq!(redact(&[key], "  second line"), "  [secret]");
    }

    #[test]
    fn a_long_secret_is_masked_when_cut_short() {
        let secret = "0123456789é".repeat(100);
        assert_eq!(redact(&[&secret], &format!("got {}...", &secret[..120])), "got [secret]...");
    }

    #[test]
    fn empty_and_tiny_values_garble_nothing() {
        assert_eq!(redact(&["", "e"], "été fine"), "été fine");
    }
}
