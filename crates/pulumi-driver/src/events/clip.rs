//! Shrinks a line of JSON while reading it, so that no line is ever held whole.

use std::collections::VecDeque;
use std::io::{self, BufRead};

/// About how much of the start of any one string in an event is kept.
pub const MAX_TEXT_BYTES: usize = 8 << 10;
/// Of a longer one, the last lines are kept too: a traceback ends with its cause.
const MAX_TAIL_BYTES: usize = 2 << 10;
const GAP: &str = "\\n…";
/// Deeper than this lie only resource states, which come out as `{}` or `[]`.
const MAX_DEPTH: usize = 3;
/// What is still longer after clipping is cut, and so does not parse.
const MAX_LINE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Clipper {
    line: Vec<u8>,
    depth: usize,
    text: Option<Text>,
}

#[derive(Default)]
struct Text {
    length: usize,
    after_backslash: bool,
    hex_digits_due: u8,
    cut: bool,
    /// The last lines past the cut, each with the line break before it. A line is never kept without
    /// its start, by which a secret is known.
    tail: VecDeque<Vec<u8>>,
    tail_bytes: usize,
}

impl Text {
    /// Takes a byte other than the closing quote, and says whether to keep it.
    fn keep(&mut self, byte: u8) -> bool {
        let continues = self.after_backslash || self.hex_digits_due > 0 || byte & 0xC0 == 0x80;
        self.cut |= self.length >= MAX_TEXT_BYTES && !continues;
        self.length += 1;
        if self.cut {
            self.extend_tail(byte);
        }
        self.hex_digits_due = if self.after_backslash && byte == b'u' {
            4
        } else {
            self.hex_digits_due.saturating_sub(1)
        };
        self.after_backslash = byte == b'\\' && !self.after_backslash;
        !self.cut
    }

    fn extend_tail(&mut self, byte: u8) {
        if self.after_backslash && byte == b'n' {
            // The backslash belongs to the line that it starts.
            let moved = self.tail.back_mut().and_then(Vec::pop);
            self.tail_bytes += usize::from(moved.is_none());
            self.tail.push_back(vec![b'\\']);
        }
        let Some(line) = self.tail.back_mut() else { return };
        line.push(byte);
        self.tail_bytes += 1;
        while self.tail_bytes > MAX_TAIL_BYTES
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.len();
        }
    }
}

impl Clipper {
    /// The next line, or `None` if `log` ends first. A later call goes on with the same line.
    pub fn finish_line(&mut self, log: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
        loop {
            let buffer = log.fill_buf()?;
            if buffer.is_empty() {
                return Ok(None);
            }
            let end = buffer.iter().position(|&byte| byte == b'\n');
            let length = end.unwrap_or(buffer.len());
            for &byte in &buffer[..length] {
                self.push(byte);
            }
            log.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(std::mem::take(self).line));
            }
        }
    }

    fn push(&mut self, byte: u8) {
        let outer = self.depth;
        let mut keep = true;
        match (&mut self.text, byte) {
            (Some(text), b'"') if !text.after_backslash => {
                let fits = self.line.len() + MAX_TAIL_BYTES + GAP.len() < MAX_LINE_BYTES;
                if !text.tail.is_empty() && outer <= MAX_DEPTH && fits {
                    self.line.extend(GAP.bytes().chain(text.tail.drain(..).flatten()));
                }
                self.text = None;
            }
            (Some(text), _) => keep = text.keep(byte),
            (None, b'"') => self.text = Some(Text::default()),
            (None, b'{' | b'[') => self.depth += 1,
            (None, b'}' | b']') => self.depth = self.depth.saturating_sub(1),
            (None, _) => {}
        }
        if keep && outer.min(self.depth) <= MAX_DEPTH && self.line.len() < MAX_LINE_BYTES {
            self.line.push(byte);
        }
    }
}

pub(super) fn next_line(log: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut clipper = Clipper::default();
    let whole = clipper.finish_line(log)?;
    Ok(whole.or(Some(clipper.line).filter(|line| !line.is_empty())))
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Read};

    use super::*;

    #[test]
    fn an_endless_line_takes_bounded_memory() {
        for (start, filler) in [("{\"a\":\"", b'x'), ("{\"a\":", b'1'), ("", b'[')] {
            let mut log = BufReader::new(start.as_bytes().chain(io::repeat(filler).take(4 << 20)));
            assert!(next_line(&mut log).unwrap().unwrap().capacity() <= MAX_LINE_BYTES);
        }
    }
}
