#![doc = include_str!("../README.md")]

use std::{collections::BTreeSet, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};

/// A line of a longer secret, such as a key, is masked on its own from this length.
const MIN_LINE_BYTES: usize = 8;
/// A long secret is known by this much of its start, since messages get cut short.
const HEAD_BYTES: usize = 24;

/// A set of secret values.
#[derive(Clone)]
pub struct Redactor {
    mask: &'static str,
    min_bytes: usize,
    /// Each whole secret, in each way that it may be written.
    spellings: BTreeSet<String>,
    lines: BTreeSet<String>,
}

impl Default for Redactor {
    /// Shows `[secret]` for secrets of three bytes or more.
    fn default() -> Self {
        Self::new("[secret]", 3)
    }
}

impl Redactor {
    /// Shows `mask` for secrets of `min_bytes` or more. A shorter one occurs in any text by chance:
    /// masking it would garble the text, and give the value away by its gaps.
    pub fn new(mask: &'static str, min_bytes: usize) -> Self {
        Self { mask, min_bytes, spellings: BTreeSet::new(), lines: BTreeSet::new() }
    }

    /// Adds a secret.
    pub fn add(&mut self, secret: &str) {
        let trimmed = secret.trim();
        let encoded = [escaped(secret), escaped(trimmed), STANDARD.encode(secret)];
        let spellings = [secret, trimmed].map(str::to_owned).into_iter().chain(encoded);
        self.spellings.extend(spellings.filter(|spelling| !spelling.is_empty()));
        let lines = trimmed.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES);
        self.lines.extend(lines.filter(|line| *line != trimmed).map(str::to_owned));
    }

    /// Whether `text` is exactly a secret, however short.
    pub fn is_secret(&self, text: &str) -> bool {
        self.spellings.contains(text)
    }

    /// Whether `text` holds the whole of a secret. A line or a start does not count here, since a
    /// public certificate or URL may share one with a secret.
    pub fn occurs_in(&self, text: &str) -> bool {
        self.spellings.iter().any(|it| it.len() >= self.min_bytes && text.contains(it))
    }

    /// `text` with every stretch that is part of a secret masked, also where secrets overlap.
    pub fn redact(&self, text: &str) -> String {
        self.mask(text, self.find(text))
    }

    /// The stretches of `text` that [`redact`](Self::redact) masks. They may overlap.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for secret in self.spellings.union(&self.lines).filter(|it| it.len() >= self.min_bytes) {
            let head = &secret[..secret.ceil_char_boundary(HEAD_BYTES)];
            // A match of the head alone may overlap, and so conceal, a match of the whole.
            let wholes = (head != secret).then(|| text.match_indices(secret.as_str()));
            for (start, _) in text.match_indices(head).chain(wholes.into_iter().flatten()) {
                found.push(trimmed(text, start..start + shared_start(&text[start..], secret)));
            }
        }
        found
    }

    /// `text` with one mask for each run of `places` that overlap or touch.
    ///
    /// # Panics
    /// If a place is not a range of whole characters in `text`.
    pub fn mask(&self, text: &str, mut places: Vec<Range<usize>>) -> String {
        places.sort_unstable_by_key(|place| place.start);
        let (mut shown, mut done) = (String::new(), 0);
        for (index, place) in places.into_iter().enumerate() {
            if index == 0 || place.start > done {
                shown.push_str(&text[done..place.start]);
                shown.push_str(self.mask);
            }
            done = done.max(place.end);
        }
        shown + &text[done..]
    }
}

fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The length in bytes of what both texts start with.
fn shared_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// `place` without the white space around it, so that lines and words stay apart.
fn trimmed(text: &str, place: Range<usize>) -> Range<usize> {
    let from_start = text[place.clone()].trim_start();
    if from_start.is_empty() {
        return place;
    }
    let start = place.end - from_start.len();
    start..start + from_start.trim_end().len()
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

    #[test]
    fn a_secret_from_a_file_is_masked_in_base64_and_its_line_break_stays() {
        assert_eq!(redact(&["hunter2\n"], "aHVudGVyMgo= hunter2\nnext"), "[secret] [secret]\nnext");
    }

    #[test]
    fn a_secret_is_masked_after_text_that_repeats_its_start() {
        let secret = "0".repeat(HEAD_BYTES) + "key";
        assert_eq!(redact(&[&secret], &format!("<000{secret}>")), "<[secret]>");
    }

    #[test]
    fn only_a_whole_secret_occurs_and_a_short_one_only_equals() {
        let mut redactor = Redactor::new("*", 6);
        redactor.add("-----BEGIN CERTIFICATE-----\nprivate");
        redactor.add("ab");
        let public = "-----BEGIN CERTIFICATE-----\nshared";
        assert!(!redactor.occurs_in(public) && !redactor.occurs_in("table"));
        assert!(redactor.occurs_in(r#"{"pem":"-----BEGIN CERTIFICATE-----\nprivate"}"#));
        assert!(redactor.is_secret("ab") && !redactor.is_secret("table"));
        assert_eq!(redactor.redact(public), "*\nshared");
    }
}
