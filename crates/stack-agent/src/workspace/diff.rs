//! Writes up a plan's changes for whoever is to approve it.

use std::io::{self, BufRead, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use pulumi_driver::events::diff::{self, Entry, Property, Shown};
use serde_json::Value;

use crate::protocol::{Diff, MAX_LISTED, Outcome, PropertyChange, printable};

/// With one more line and what the encoder holds back, it stays under the 1 MiB of a `ConfigMap`.
const MAX_PACKED_BYTES: usize = 768 << 10;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_VALUE_BYTES: usize = 64 << 10;
const MASK: &str = "[secret]";
const MAX_NAME_BYTES: usize = 512;
const MAX_SUMMARY_VALUE_BYTES: usize = 120;

struct Writer<'a> {
    redact: &'a dyn Fn(&str) -> String,
    print: &'a dyn Fn(&str),
    text: GzEncoder<Vec<u8>>,
    text_bytes: usize,
    /// The summary's entries, most important kind first.
    ranked: [Vec<PropertyChange>; 3],
    total: u64,
    lines_left_out: u64,
    is_cut: bool,
    urn: String,
    creates: bool,
}

/// Notes in `outcome` what the preview that logged `events` would change, and prints each line.
pub(super) fn record(
    events: impl BufRead,
    redact: &dyn Fn(&str) -> String,
    print: &dyn Fn(&str),
    outcome: &mut Outcome,
) -> io::Result<()> {
    let mut writer = Writer {
        redact,
        print,
        text: GzEncoder::new(Vec::new(), Compression::default()),
        text_bytes: 0,
        ranked: Default::default(),
        total: 0,
        lines_left_out: 0,
        is_cut: false,
        urn: String::new(),
        creates: false,
    };
    diff::read(events, |entry| writer.add(entry))?;
    let Writer { mut text, ranked, total, lines_left_out, is_cut, .. } = writer;
    if lines_left_out > 0 {
        writeln!(text, "[{lines_left_out} more lines are left out: the diff is too large]")?;
    }
    if lines_left_out > 0 || is_cut {
        outcome.warnings.push("parts of the plan are too large to be shown".to_owned());
    }
    let properties = ranked.into_iter().flatten().take(MAX_LISTED).collect();
    outcome.diff = Some(Diff { properties, total, packed: STANDARD.encode(text.finish()?) });
    Ok(())
}

impl Writer<'_> {
    fn add(&mut self, entry: Entry<'_>) {
        match entry {
            Entry::Resource(step) => {
                (self.urn, self.creates) = (self.name(&step.urn), step.op == "create");
                self.write(&format!("{} {}", self.name(&step.op), self.urn));
            }
            Entry::Property(property) => self.add_property(property),
            Entry::Unreadable => {
                self.is_cut = true;
                self.write("    [its properties are too large to be shown]");
            }
        }
    }

    fn add_property(&mut self, property: Property<'_>) {
        self.total += 1;
        let forces_replacement = property.forces_replacement;
        let rank = if forces_replacement { 0 } else { 1 + usize::from(self.creates) };
        let is_listed = self.ranked[rank].len() < MAX_LISTED;
        if !is_listed && self.is_full() {
            self.lines_left_out += 1;
            return;
        }
        let path = self.name(property.path);
        let mut sides = [property.old, property.new].map(|side| side.map(|it| self.value(it)));
        // Where a secret is now, its predecessor was, which nothing may know of any more.
        if let [Some(old), Some(new)] = &mut sides
            && new.contains(MASK)
        {
            MASK.clone_into(old);
        }
        let cut_to = |bytes| sides.each_ref().map(|side| side.as_ref().map(|it| cut(it, bytes)));
        self.is_cut |= sides.iter().flatten().any(|text| text.len() > MAX_VALUE_BYTES);
        let change = match cut_to(MAX_VALUE_BYTES) {
            [Some(old), Some(new)] => format!("~ {path}: {old} => {new}"),
            [None, Some(new)] => format!("+ {path}: {new}"),
            [Some(old), None] => format!("- {path}: {old}"),
            [None, None] => format!("~ {path}"),
        };
        let effect = if forces_replacement { "  (forces replacement)" } else { "" };
        self.write(&format!("    {change}{effect}"));
        if is_listed {
            let ([old, new], urn) = (cut_to(MAX_SUMMARY_VALUE_BYTES), self.urn.clone());
            self.ranked[rank].push(PropertyChange { urn, path, old, new, forces_replacement });
        }
    }

    fn is_full(&self) -> bool {
        self.text.get_ref().len() > MAX_PACKED_BYTES || self.text_bytes > MAX_TEXT_BYTES
    }

    fn write(&mut self, line: &str) {
        if self.is_full() || writeln!(self.text, "{line}").is_err() {
            self.lines_left_out += 1;
        } else {
            self.text_bytes += line.len();
            (self.print)(line);
        }
    }

    /// On one line, so that no name can pass for another entry.
    fn name(&self, text: &str) -> String {
        cut(&printable(&(self.redact)(text)).replace('\n', "\\n"), MAX_NAME_BYTES)
    }

    fn value(&self, shown: Shown<'_>) -> String {
        match shown {
            Shown::Plain(Value::String(text)) => {
                printable(&Value::from((self.redact)(text)).to_string())
            }
            Shown::Plain(other) => (self.redact)(&other.to_string()),
            Shown::Secret => MASK.to_owned(),
            Shown::Unknown => "[unknown]".to_owned(),
            Shown::Collection => "[collection]".to_owned(),
        }
    }
}

fn cut(text: &str, bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start}… [{} more bytes]", rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::read::GzDecoder;
    use serde_json::json;

    use super::*;

    fn write_up(steps: &[Value]) -> (Outcome, usize, String) {
        let line = |step| format!("{}\n", json!({"resourcePreEvent": {"metadata": step}}));
        let (events, mut outcome) =
            (steps.iter().map(line).collect::<String>(), Outcome::default());
        record(events.as_bytes(), &|text| text.replace("plum", "[secret]"), &|_| {}, &mut outcome)
            .unwrap();
        let packed = STANDARD.decode(&outcome.diff.as_ref().unwrap().packed).unwrap();
        let mut text = String::new();
        GzDecoder::new(packed.as_slice()).read_to_string(&mut text).unwrap();
        (outcome, packed.len(), text)
    }

    #[test]
    fn names_and_values_are_redacted_and_stay_on_their_lines() {
        let inputs = json!({"plum": "a plum\n\u{9b}"});
        let step = json!({"op": "create", "urn": "plum\ndelete x", "new": {"inputs": inputs}});
        let (outcome, _, text) = write_up(&[step]);
        assert_eq!(text, "create [secret]\\ndelete x\n    + [secret]: \"a [secret]\\n\\u{9b}\"\n");
        assert!(outcome.warnings.is_empty() && !format!("{outcome:?}").contains("plum"));
    }

    #[test]
    fn what_a_secret_replaces_is_hidden_too() {
        let [old, new] = ["pw=lime", "pw=plum"].map(|url| json!({"inputs": {"url": url}}));
        let text = write_up(&[json!({"op": "update", "urn": "u", "old": old, "new": new})]).2;
        assert_eq!(text, "update u\n    ~ url: [secret] => \"pw=[secret]\"\n");
    }

    #[test]
    fn a_diff_that_is_too_large_says_so_and_its_summary_leads_with_a_late_replacement() {
        let create = |_| {
            let inputs = json!({"noise": crate::random_hex(MAX_VALUE_BYTES / 2).unwrap()});
            json!({"op": "create", "urn": "new", "new": {"inputs": inputs}})
        };
        let mut steps: Vec<_> = (0..40).map(create).collect();
        let (old, new) = (json!({"inputs": {"key": 1}}), json!({"inputs": {"key": 2}}));
        steps.push(json!({"op": "replace", "urn": "db", "old": old, "new": new, "keys": ["key"]}));
        let (outcome, packed_bytes, text) = write_up(&steps);
        assert!(packed_bytes < 1_000_000 && text.ends_with("the diff is too large]\n"));
        assert_eq!(outcome.warnings, ["parts of the plan are too large to be shown"]);
        let Diff { properties, total, .. } = outcome.diff.unwrap();
        assert_eq!((properties.len(), total, &*properties[0].urn), (MAX_LISTED, 41, "db"));
        assert!(json!(properties).to_string().len() < 8 << 10);
    }
}
