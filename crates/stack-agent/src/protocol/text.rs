//! Makes the text of a program or a provider fit to be stored, and printed by kubectl.

use super::MAX_MESSAGE_BYTES;

/// `text` with what could steer a terminal escaped. Line breaks and tabs stay.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let turns = matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if turns || c.is_control() && !matches!(c, '\n' | '\t') {
            shown.extend(c.escape_debug());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text`, [`printable`] and cut to [`MAX_MESSAGE_BYTES`]. The middle goes: a provider gives the
/// cause first, and a traceback or a package manager gives it last.
pub(crate) fn bounded(text: &str) -> String {
    const GAP: &str = "…";
    const HEAD_BYTES: usize = MAX_MESSAGE_BYTES / 3;
    let mut text = printable(text);
    if text.len() > MAX_MESSAGE_BYTES {
        let tail = text.len() - (MAX_MESSAGE_BYTES - HEAD_BYTES - GAP.len());
        text.replace_range(
            text.floor_char_boundary(HEAD_BYTES)..text.ceil_char_boundary(tail),
            GAP,
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_line_breaks_and_tabs_reach_a_terminal() {
        let shown = bounded("é\u{1b}[2J\r\u{9b}\u{202e}\ta\r\nb");
        assert_eq!(shown, "é\\u{1b}[2J\\r\\u{9b}\\u{202e}\ta\nb");
    }
}
