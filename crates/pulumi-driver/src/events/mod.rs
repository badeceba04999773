//! The engine's event log: one JSON object per line, of any length.

mod clip;
pub mod diff;
mod follow;

use std::collections::BTreeMap;
use std::io::{self, BufRead};

pub use clip::MAX_TEXT_BYTES;
pub(crate) use follow::Follower;
use serde::Deserialize;

/// One entry of an event log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A step began.
    StepStarted(Step),
    /// A step ended well. In a refresh, its op is the change that was found.
    StepFinished(Step),
    /// A step failed.
    StepFailed(Step),
    /// The engine, the program or a provider said something.
    Diagnostic(Diagnostic),
    /// The operation's totals.
    Summary(Summary),
}

/// Something done to one resource.
#[derive(Clone, Debug, PartialEq, Eq, Default, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// `same`, `create`, `update`, `delete`, `replace`, `read`, `refresh`, ...
    pub op: String,
    /// The resource.
    pub urn: String,
    /// Its type token.
    #[serde(default, rename = "type")]
    pub kind: String,
    /// Its provider. Empty for what exists only in the state, such as a component.
    #[serde(default)]
    pub provider: String,
}

impl Step {
    /// Whether it changes something, and is not merely half of a replacement.
    pub(crate) fn is_change(&self) -> bool {
        const UNLISTED: [&str; 8] = [
            "same",
            "read",
            "refresh",
            "discard",
            "create-replacement",
            "delete-replaced",
            "read-replacement",
            "discard-replaced",
        ];
        // The engine leaves these out of its own counts.
        let name = self.urn.rsplit("::").next().unwrap_or_default();
        let is_default_provider =
            self.kind.starts_with("pulumi:providers:") && name.starts_with("default");
        !UNLISTED.contains(&self.op.as_str()) && !is_default_provider
    }
}

/// A message for the user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Diagnostic {
    /// `error`, `warning`, `info`, `info#err` (a plugin's standard error) or `debug`.
    pub severity: String,
    /// The text: about [`MAX_TEXT_BYTES`] of its start, and its last lines.
    pub message: String,
    /// The resource that it is about.
    pub urn: Option<String>,
    /// Whether it is only a passing status line.
    pub ephemeral: bool,
}

/// An operation's totals.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// How many resources had each op.
    pub resource_changes: Option<BTreeMap<String, u64>>,
    /// Whether a resource may be in another state than the recorded one.
    pub maybe_corrupt: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "these are the log's names")]
struct Line {
    resource_pre_event: Option<StepPayload>,
    res_outputs_event: Option<StepPayload>,
    res_op_failed_event: Option<StepPayload>,
    diagnostic_event: Option<Diagnostic>,
    summary_event: Option<Summary>,
}

#[derive(Deserialize)]
struct StepPayload {
    metadata: Step,
}

/// Reads the events of `log` in constant memory, however long it or any line is.
///
/// Payloads of other kinds are skipped, and so is a line that a killed CLI left unfinished.
pub fn read(mut log: impl BufRead) -> impl Iterator<Item = io::Result<Event>> {
    std::iter::from_fn(move || {
        loop {
            match clip::next_line(&mut log) {
                Ok(None) => return None,
                Ok(Some(line)) => match parse(&line) {
                    None => {}
                    event => return event.map(Ok),
                },
                Err(error) => return Some(Err(error)),
            }
        }
    })
}

fn parse(line: &[u8]) -> Option<Event> {
    let line: Line = serde_json::from_str(&String::from_utf8_lossy(line)).ok()?;
    (line.resource_pre_event.map(|step| Event::StepStarted(step.metadata)))
        .or(line.res_outputs_event.map(|step| Event::StepFinished(step.metadata)))
        .or(line.res_op_failed_event.map(|step| Event::StepFailed(step.metadata)))
        .or(line.diagnostic_event.map(Event::Diagnostic))
        .or(line.summary_event.map(Event::Summary))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn events(log: &str) -> Vec<Event> {
        read(log.as_bytes()).map(Result::unwrap).collect()
    }

    #[test]
    fn unknown_and_torn_lines_are_skipped() {
        let log = "{\"newEvent\":{}}\n\n{\"diagnosticEvent\":{\"message\":\"to\n\
            {\"summaryEvent\":{\"resourceChanges\":null}}\r\n{\"summaryEv";
        assert_eq!(events(log), [Event::Summary(Summary::default())]);
    }

    #[test]
    fn a_long_message_is_cut_wherever_its_escapes_fall() {
        for offset in 0..12 {
            let message = "x".repeat(offset) + &"\u{1}\"é\\".repeat(MAX_TEXT_BYTES);
            let line = json!({"diagnosticEvent": {"message": message, "severity": "error"}});
            let [Event::Diagnostic(read)] = &events(&line.to_string())[..] else {
                panic!("lost the event at offset {offset}")
            };
            assert!(message.starts_with(&read.message));
            assert!((MAX_TEXT_BYTES / 4..=MAX_TEXT_BYTES).contains(&read.message.len()));
            assert_eq!(read.severity, "error");
        }
    }

    #[test]
    fn a_step_is_read_past_state_of_any_depth_and_width() {
        let state = "[".repeat(5000) + &"\"}]\",".repeat(100_000) + "1" + &"]".repeat(5000);
        let line = format!(
            r#"{{"resOpFailedEvent":{{"metadata":{{"new":{state},"op":"create","urn":"u"}}}}}}"#
        );
        let step = Step { op: "create".into(), urn: "u".into(), ..Step::default() };
        assert_eq!(events(&line), [Event::StepFailed(step)]);
    }

    #[test]
    fn a_long_traceback_keeps_its_last_lines_whole() {
        let message = "  File \"é\\n.py\"\n".repeat(5000) + "KeyError: 'x'\n";
        let line = json!({"diagnosticEvent": {"message": message}}).to_string();
        let [Event::Diagnostic(read)] = &events(&line)[..] else { panic!("lost the event") };
        let (head, tail) = read.message.split_once("\n…").unwrap();
        assert!(message.starts_with(head) && message.ends_with(tail));
        assert!(tail.starts_with("\n  File") && tail.ends_with("KeyError: 'x'\n"), "{tail}");
    }
}
