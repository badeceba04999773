use serde::{Deserialize, Serialize};

const HEAD_BYTES: usize = 64 << 10;
const TAIL_BYTES: usize = 192 << 10;

/// The start and the end of what a run has printed, redacted: whole lines, and at most 256 KiB.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Transcript {
    /// The first lines.
    pub head: String,
    /// The last lines, of those that `head` lacks.
    pub tail: String,
    /// How many lines there have been, including any between the two.
    pub lines: u64,
}

impl Transcript {
    /// Adds a line, which has no line break.
    pub(crate) fn push(&mut self, line: &str) {
        let line = &line[..line.floor_char_boundary(HEAD_BYTES)];
        let fits_head = self.tail.is_empty() && self.head.len() + line.len() < HEAD_BYTES;
        if fits_head { &mut self.head } else { &mut self.tail }.extend([line, "\n"]);
        self.lines += 1;
        if self.tail.len() > TAIL_BYTES {
            // A quarter at once, so that the rest is not moved for every line.
            let least = self.tail.len() - TAIL_BYTES * 3 / 4;
            let end = self.tail.bytes().skip(least).position(|byte| byte == b'\n');
            self.tail.drain(..=least + end.unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_and_the_last_lines_are_kept_whole() {
        let mut log = Transcript::default();
        for number in 0..200_000 {
            log.push(&format!("é{number}"));
            assert!(log.head.len() + log.tail.len() <= HEAD_BYTES + TAIL_BYTES);
        }
        let numbers = |text: &str| -> Vec<u64> {
            text.lines().map(|line| line.strip_prefix('é').unwrap().parse().unwrap()).collect()
        };
        let (head, tail) = (numbers(&log.head), numbers(&log.tail));
        assert!(head.len() > 1000 && head.iter().copied().eq(0..head.len() as u64));
        assert!(tail.len() > 1000 && tail.iter().copied().eq(tail[0]..log.lines));
        log.push(&"x".repeat(1 << 20));
        assert!(log.tail.len() <= TAIL_BYTES && log.tail.ends_with("x\n"));
    }
}
