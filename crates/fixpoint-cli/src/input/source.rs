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
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let source = Self::new(name, &text);
        // UTF-16 without its mark is valid UTF-8, full of NULs.
        let is_fault = |it| it == '\0' || (malformed && it == char::REPLACEMENT_CHARACTER);
        let Some(start) = source.text.find(is_fault) else { return Ok(source) };
        let fault = Finding::error("the text is not UTF-8, or UTF-16 with a byte-order mark");
        let place = source.at(start..start + 1);
        Err(fault.at(place).help("save the file as UTF-8".to_owned()).into())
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
