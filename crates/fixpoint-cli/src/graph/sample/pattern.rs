//! Strings that match a regular expression.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::MAX_BYTES;
use crate::graph::admission::Checker;

const PREFERRED: &str = "abcdefghijklmnopqrstuvwxyz1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./";
/// Variants beyond those asked for, since other constraints will reject some.
const SPARE_VARIANTS: usize = 8;

/// Likely matches, many of them at least `shortest` characters long. The caller checks them.
pub fn matches(pattern: &str, shortest: usize, count: usize) -> Vec<String> {
    let Ok(hir) = regex_syntax::parse(&Checker::in_rust_syntax(pattern)) else { return Vec::new() };
    let write = |variant, extra| {
        let mut writer = Writer { text: String::new(), variant, extra, steps: 0 };
        writer.write(&hir);
        writer.text
    };
    let mut found = Vec::new();
    for variant in 0..count + SPARE_VARIANTS {
        let least = write(variant, 0);
        let lacking = shortest.saturating_sub(least.chars().count());
        // One more repetition may add several characters.
        let grown = (1..=4).filter(|_| lacking > 0).map(|n| write(variant, lacking.div_ceil(n)));
        found.extend(grown);
        // A pattern without anchors allows any text around its match.
        let padding = "x".repeat(lacking);
        found.extend([format!("{least}{padding}"), format!("{padding}{least}"), write(variant, 2)]);
    }
    found
}

struct Writer {
    text: String,
    /// Its digits, in a mixed base, make the choices that remain.
    variant: usize,
    /// Optional repetitions still to be taken.
    extra: usize,
    steps: usize,
}

impl Writer {
    fn choose<'a, T>(&mut self, options: &'a [T]) -> Option<&'a T> {
        let chosen = options.get(self.variant.checked_rem(options.len())?);
        self.variant /= options.len();
        chosen
    }

    fn write(&mut self, hir: &Hir) {
        self.steps += 1;
        match hir.kind() {
            HirKind::Literal(literal) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(Class::Unicode(class)) => {
                let ranges = class.ranges();
                let is_member = |c: &char| ranges.iter().any(|r| (r.start()..=r.end()).contains(c));
                let mut members: Vec<_> = PREFERRED.chars().filter(is_member).collect();
                if members.is_empty() {
                    members.extend(ranges.iter().map(regex_syntax::hir::ClassUnicodeRange::end));
                }
                let chosen = self.choose(&members);
                self.text.extend(chosen);
            }
            HirKind::Repetition(repetition) => {
                for done in 0..repetition.max.unwrap_or(u32::MAX) {
                    let is_optional = done >= repetition.min;
                    if self.steps.max(self.text.len()) > MAX_BYTES
                        || (is_optional && self.extra == 0)
                    {
                        break;
                    }
                    self.extra -= usize::from(is_optional);
                    self.write(&repetition.sub);
                }
            }
            HirKind::Capture(capture) => self.write(&capture.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(branches) => {
                self.choose(branches).inspect(|branch| self.write(branch));
            }
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        }
    }
}
