//! What an operation did, in bounded space.

use std::collections::BTreeMap;

use crate::Error;
use crate::child::keep_tail;
use crate::events::{Diagnostic, Event, Step};
use crate::outputs::Values;

const MAX_CHANGES: usize = 100;
const MAX_UNFINISHED: usize = 1000;
const MAX_ERRORS: usize = 5;
const MAX_WARNINGS: usize = 5;

/// What an operation did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many resources had each op.
    pub counts: BTreeMap<String, u64>,
    /// The first hundred changes. The same resource may change twice when an up refreshes.
    pub changes: Vec<Step>,
    /// A link to the operation in the backend's console.
    pub permalink: Option<String>,
    /// Whether it began any step other than a refresh.
    pub past_refresh: bool,
    /// The URNs of resources whose provider was asked to create them, and has not answered.
    pub unfinished_creates: Vec<String>,
    /// The first warnings about resources. They may hold secrets.
    pub warnings: Vec<String>,
    pub(crate) logged_outputs: Values,
    errors: Vec<Diagnostic>,
    /// The end of what plugins wrote to standard error, such as a compiler's output.
    plugin_errors: String,
    failed: Option<String>,
    summarized: bool,
}

impl Report {
    pub(crate) fn record(&mut self, event: Event) {
        match event {
            Event::StepFinished(step) => {
                self.end(&step);
                if step.is_change()
                    && self.changes.len() < MAX_CHANGES
                    && !self.changes.contains(&step)
                {
                    self.changes.push(step);
                }
            }
            Event::StepFailed(step) => {
                self.end(&step);
                self.failed.get_or_insert(step.urn);
            }
            Event::Diagnostic(diagnostic) => self.note(diagnostic),
            Event::Summary(summary) => {
                self.counts = summary.resource_changes.unwrap_or_default();
                self.summarized = true;
            }
            Event::StepStarted(step) => {
                self.past_refresh |= step.op != "refresh";
                let room = self.unfinished_creates.len() < MAX_UNFINISHED;
                if room && creates(&step) && !step.provider.is_empty() {
                    self.unfinished_creates.push(step.urn);
                }
            }
        }
    }

    fn end(&mut self, step: &Step) {
        if creates(step) {
            self.unfinished_creates.retain(|urn| *urn != step.urn);
        }
    }

    fn note(&mut self, diagnostic: Diagnostic) {
        let text = diagnostic.message.trim();
        match diagnostic.severity.as_str() {
            "error" if matches!(text, "update failed" | "preview failed") => {}
            "error" if self.errors.len() < MAX_ERRORS => self.errors.push(diagnostic),
            "warning" if diagnostic.urn.is_some() && self.warnings.len() < MAX_WARNINGS => {
                self.warnings.push(text.trim_start_matches("warning: ").to_owned());
            }
            "info#err" if !text.is_empty() && !text.starts_with("warning: ") => {
                keep_tail(&mut self.plugin_errors, text);
            }
            _ => {}
        }
    }

    /// Replaces the CLI's verdict with the more exact one that its events give.
    pub(crate) fn explain(&self, verdict: Result<(), Error>) -> Result<(), Error> {
        match verdict {
            Ok(()) if !self.summarized => Err(Error::failed("`pulumi` ended without a summary")),
            Ok(()) | Err(Error::Stopped | Error::Killed(_)) => verdict,
            Err(Error::Failed { message, .. }) if self.errors.is_empty() => Err(Error::Failed {
                message: self.with_plugin_errors(&message),
                resource: self.failed.clone(),
            }),
            Err(_) if self.errors.is_empty() => verdict,
            Err(_) => {
                let blamed = self.errors.iter().filter_map(|error| error.urn.clone());
                let resource = self.failed.clone().into_iter().chain(blamed).next();
                let mut errors: Vec<_> = self.errors.iter().collect();
                errors.sort_by_key(|error| error.urn != resource);
                let lines: Vec<_> = errors.iter().map(|error| error.message.trim()).collect();
                let mut message = lines.join("\n");
                // A provider says why its resource failed. Of a program, the engine knows little.
                if self.failed.is_none() {
                    message = self.with_plugin_errors(&message);
                }
                Err(Error::Failed { message, resource })
            }
        }
    }

    fn with_plugin_errors(&self, message: &str) -> String {
        format!("{}{message}", self.plugin_errors)
    }
}

fn creates(step: &Step) -> bool {
    matches!(step.op.as_str(), "create" | "create-replacement")
}

pub(crate) fn permalink(line: &str) -> Option<&str> {
    ["View Live: ", "View in Browser: ", "View in Browser (Ctrl+O): ", "Permalink: "]
        .into_iter()
        .find_map(|label| line.strip_prefix(label))
        .map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_stays_bounded() {
        let mut report = Report::default();
        for index in 0..1000 {
            let step = Step { op: "create".into(), urn: index.to_string(), ..Step::default() };
            report.record(Event::StepFinished(step));
            report.note(Diagnostic { severity: "error".into(), ..Diagnostic::default() });
        }
        assert_eq!((report.changes.len(), report.errors.len()), (MAX_CHANGES, MAX_ERRORS));
    }

    #[test]
    fn a_clean_exit_without_a_summary_is_no_success() {
        assert!(Report::default().explain(Ok(())).is_err());
    }

    #[test]
    fn the_permalink_is_the_rest_of_its_line() {
        assert_eq!(permalink("View in Browser (Ctrl+O): https://x/1\r"), Some("https://x/1"));
        assert_eq!(permalink("    value: \"View Live: no\""), None);
    }

    #[test]
    fn a_compilers_output_is_kept_unless_a_resource_failed() {
        let mut report = Report::default();
        let said =
            [("info#err", "# app"), ("info#err", "undefined: x"), ("error", "exit status 1")];
        for (severity, message) in said {
            let (severity, message) = (severity.into(), message.into());
            report.note(Diagnostic { severity, message, ..Diagnostic::default() });
        }
        let explain = |report: &Report| report.explain(Err(Error::failed(""))).unwrap_err();
        assert_eq!(explain(&report).to_string(), "# app\nundefined: x\nexit status 1");
        report.failed = Some("urn".into());
        assert_eq!(explain(&report).to_string(), "exit status 1");
    }

    #[test]
    fn a_create_is_unfinished_until_its_provider_answers() {
        let step = |urn: &str, provider: &str| Step {
            op: "create".into(),
            urn: urn.into(),
            provider: provider.into(),
            ..Step::default()
        };
        let mut report = Report::default();
        for (urn, provider) in [("component", ""), ("made", "p"), ("failed", "p"), ("open", "p")] {
            report.record(Event::StepStarted(step(urn, provider)));
        }
        report.record(Event::StepFinished(step("made", "p")));
        report.record(Event::StepFailed(step("failed", "p")));
        assert_eq!(report.unfinished_creates, ["open"]);
    }
}
