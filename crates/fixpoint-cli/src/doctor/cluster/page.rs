//! Cuts a page of a list into objects as it arrives: a page of large objects would not fit in memory.

use serde::Deserialize;

use super::{Failure, MAX_BYTES};
use crate::doctor::raw::Raw;

#[derive(Default)]
pub struct Page {
    /// The page without its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

#[derive(Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    pub r#continue: String,
}

impl Page {
    /// Reads the next bytes, and passes on each object that they complete.
    pub fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(&Raw)) -> Result<(), Failure> {
        for &byte in bytes {
            let opens = !self.in_string && matches!(byte, b'{' | b'[');
            let closes = !self.in_string && matches!(byte, b'}' | b']');
            self.in_string ^= byte == b'"' && !self.escaped;
            self.escaped = byte == b'\\' && !self.escaped;
            self.depth += usize::from(opens);
            match (self.in_items, self.depth) {
                (true, 3..) => self.item.push(byte),
                (true, _) if !closes => {}
                // The only list at a page's top level is that of its items.
                _ => {
                    self.in_items = self.depth == 2 && opens && byte == b'[';
                    self.envelope.push(byte);
                }
            }
            self.depth = self.depth.saturating_sub(usize::from(closes));
            if closes && self.in_items && self.depth == 2 {
                take(serde_json::from_slice(&self.item).map_err(|_| Failure::malformed())?);
                self.item.clear();
            }
        }
        if self.item.len() + self.envelope.len() > MAX_BYTES {
            Err(Failure::malformed())
        } else {
            Ok(())
        }
    }

    /// Fails if the page was cut short.
    pub fn finish(self) -> Result<Position, Failure> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Position,
        }
        let envelope = serde_json::from_slice::<Envelope>(&self.envelope);
        envelope.map(|envelope| envelope.metadata).map_err(|_| Failure::malformed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: [&str; 2] = [r#"{"a":"]}\"\\","b":[[{}]]}"#, r#"{"é":"[{"}"#];

    fn page() -> String {
        let metadata = r#""metadata":{"continue":"[","resourceVersion":"7"}"#;
        format!(r#"{{"kind":"[", "items": [ {} ],{metadata}}}"#, ITEMS.join(",\n"))
    }

    #[test]
    fn objects_are_whole_wherever_the_bytes_are_cut() {
        for size in 1..page().len() {
            let (mut reader, mut items) = (Page::default(), Vec::new());
            for chunk in page().as_bytes().chunks(size) {
                reader.feed(chunk, |item| items.push(item.get().to_owned())).unwrap();
            }
            assert_eq!(items, ITEMS);
            let position = Position { resource_version: "7".into(), r#continue: "[".into() };
            assert_eq!(reader.finish().unwrap(), position);
        }
    }

    #[test]
    fn a_page_that_is_cut_short_is_never_complete() {
        for end in 0..page().len() {
            let mut reader = Page::default();
            reader.feed(&page().as_bytes()[..end], |_| ()).unwrap();
            assert!(reader.finish().is_err(), "{end}");
        }
    }
}
