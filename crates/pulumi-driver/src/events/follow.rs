//! Reads an event log while the CLI writes it.

use std::io::BufRead;

use super::clip::Clipper;
use super::{Diagnostic, Event, parse};

pub(crate) struct Follower<R> {
    log: R,
    clipper: Clipper,
}

impl<R: BufRead> Follower<R> {
    pub fn new(log: R) -> Self {
        Self { log, clipper: Clipper::default() }
    }

    /// Whether a program or a provider has said anything since the last call. The CLI logs an event
    /// before it prints it.
    pub fn has_new_message(&mut self) -> bool {
        let mut found = false;
        loop {
            match self.clipper.finish_line(&mut self.log) {
                Ok(Some(line)) => {
                    found |= matches!(parse(&line), Some(Event::Diagnostic(it)) if is_message(&it));
                }
                Ok(None) => return found,
                Err(_) => return true,
            }
        }
    }
}

fn is_message(diagnostic: &Diagnostic) -> bool {
    let text = diagnostic.message.trim().trim_start_matches("warning: ");
    let names_plugin = text.starts_with("using pulumi-")
        && text.contains(" from $PATH at ")
        && !text.contains('\n');
    diagnostic.severity != "debug" && !text.is_empty() && !names_plugin
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    #[test]
    fn a_message_is_noticed_once_its_line_is_whole() {
        let mut follower = Follower::new(VecDeque::new());
        let mut after = |text: &str| {
            follower.log.extend(text.bytes());
            follower.has_new_message()
        };
        assert!(!after("{\"diagnosticEvent\":{\"severity\":\"debug\",\"message\":\"x\"}}\n"));
        assert!(!after("{\"diagnosticEvent\":{\"severity\":\"info\",\"mess"));
        assert!(after("age\":\"hello\"}}\n{\"summaryEvent\":{}}\n"));
        assert!(!after(""));
    }
}
