//! The text of a file.

use std::{
    io::{self, Read},
    ops::Range,
    rc::Rc,
};

use crate::report::{Finding, Location};

const MAX_MIB: usize = 32;
const MAX_BYTES: usize = MAX_MIB << 20;

/// A file's text, with LF line ends and no byte-order mark.
pub struct Source {
    pub name: String,
    pub text: String,
    line_starts: Vec<usize>,
}

/// Reads just enough to tell that a stream is too long.
pub(super) fn read(stream: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Source {
    pub(super) fn decode(name: String, bytes: &[u8]) -> Result<Rc<Self>, Box<Finding>> {
        if bytes.len() > MAX_BYTES {
            let message = format!("{name} is larger than the limit of {MAX_MIB} MiB");
            return Err(Finding::error(message).into());
        }
        let decoded = match bytes {
            [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
            _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
                String::from_utf8_lossy(&bytes[..error.valid_up_to()]).into_owned()
            }),
        };
        // UTF-16 without its mark is valid UTF-8, full of NULs.
        let decoded = decoded.and_then(|text| match text.split_once('\0') {
            Some((before, _)) => Err(before.to_owned()),
            None => Ok(text),
        });
        decoded.map(|text| Self::new(name.clone(), &text)).map_err(|readable| {
            let source = Self::new(name, &format!("{readable}\u{FFFD}"));
            let range = source.text.len() - '\u{FFFD}'.len_utf8()..source.text.len();
            let fault = Finding::error("the text is not UTF-8, or UTF-16 with a byte-order mark");
            fault.at(source.at(range)).help("save the file as UTF-8".to_owned()).into()
        })
    }

    fn new(name: String, text: &str) -> Rc<Self> {
        // Files joined with `cat` keep their marks at the start of a line.
        let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
        let text = text.replace("\n\u{FEFF}", "\n");
        let breaks = text.match_indices('\n').map(|(offset, _)| offset + 1);
        Rc::new(Self { name, line_starts: [0].into_iter().chain(breaks).collect(), text })
    }

    pub(super) fn at(self: &Rc<Self>, range: Range<usize>) -> Location {
        let start = self.text.floor_char_boundary(range.start);
        let end = self.text.ceil_char_boundary(range.end).max(start);
        Location { source: Rc::clone(self), range: start..end }
    }

    /// Both count from 1, and columns count characters.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let line = self.line_starts.partition_point(|start| *start <= offset);
        (line, self.text[self.line_starts[line - 1]..offset].chars().count() + 1)
    }

    /// Widens a range to the lines that it touches, without the last line break.
    pub fn whole_lines(&self, range: &Range<usize>) -> Range<usize> {
        let start = self.text[..range.start].rfind('\n').map_or(0, |offset| offset + 1);
        let last = range.start + self.text[range.clone()].trim_end().len();
        start..self.text[last..].find('\n').map_or(self.text.len(), |offset| last + offset)
    }
}

/// The text, or as much of it as comes before a fault.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = decoded else { return Err(text) };
        text.push(character);
    }
    if odd.is_empty() { Ok(text) } else { Err(text) }
}
