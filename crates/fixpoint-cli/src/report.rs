//! Faults and remarks, printed to standard error with the text that they are about.

use std::{
    io::{IsTerminal, Write, stderr},
    ops::Range,
    process::ExitCode,
    rc::Rc,
};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::input::Source;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Messages")]
pub struct Flags {
    /// Print each message on one line, starting with its file, line and column
    #[arg(long, global = true)]
    short: bool,
    /// Exit with 1 if there is a warning
    #[arg(long, global = true)]
    deny_warnings: bool,
    /// Say what is read, what is passed over, and what is found along the way
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    /// The output lacks something that could not be known.
    Unknown,
    Warning,
    Note,
}

/// Bytes of a file.
#[derive(Clone)]
pub struct Location {
    pub source: Rc<Source>,
    pub range: Range<usize>,
}

pub struct Finding {
    severity: Severity,
    message: String,
    location: Option<Location>,
    /// Shown beside the underline.
    label: Option<String>,
    help: Option<String>,
}

impl Finding {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), location: None, label: None, help: None }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(Severity::Note, message)
    }

    pub fn at(self, location: Location) -> Self {
        Self { location: Some(location), ..self }
    }

    pub fn label(self, label: impl Into<Option<String>>) -> Self {
        Self { label: label.into(), ..self }
    }

    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    fn level(&self) -> (Level<'static>, &'static str) {
        match self.severity {
            Severity::Error => (Level::ERROR, "error"),
            Severity::Unknown => (Level::WARNING.with_name("unknown"), "unknown"),
            Severity::Warning => (Level::WARNING, "warning"),
            Severity::Note => (Level::NOTE, "note"),
        }
    }

    fn one_line(&self) -> String {
        let place = self.location.as_ref().map(|Location { source, range }| {
            let (line, column) = source.line_and_column(range.start);
            format!("{}:{line}:{column}: ", source.name)
        });
        let help = self.help.as_ref().map(|help| format!(" ({help})"));
        let (place, help) = (place.unwrap_or_default(), help.unwrap_or_default());
        printable(&format!("{place}{}: {}{help}", self.level().1, self.message))
    }

    fn with_excerpt(&self, renderer: &Renderer) -> String {
        let mut group = Group::with_title(self.level().0.primary_title(printable(&self.message)));
        if let Some(Location { source, range }) = &self.location {
            let lines = source.whole_lines(range);
            let underline = range.start - lines.start..range.end.min(lines.end) - lines.start;
            let label = self.label.as_deref().map(printable);
            group = group.element(
                Snippet::source(&source.text[lines])
                    .path(printable(&source.name))
                    .line_start(source.line_and_column(range.start).0)
                    .annotation(AnnotationKind::Primary.span(underline).label(label)),
            );
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(printable(help)));
        }
        renderer.render(&[group]) + if self.location.is_some() { "\n" } else { "" }
    }
}

/// Text from a file or a cluster must not steer the terminal, or start a line that CI reads as a
/// command.
pub fn printable(text: &str) -> String {
    let show = |c| if steers_terminal(c) { c.escape_debug().collect() } else { String::from(c) };
    text.chars().map(show).collect()
}

/// Control characters, and those that break a line or turn its direction.
pub fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints findings as they come, and remembers what they mean for the exit code.
pub struct Report {
    flags: Flags,
    renderer: Renderer,
    errors: usize,
    has_warnings: bool,
    /// The exit code, unless there are faults.
    outcome: u8,
}

impl Report {
    pub fn new(flags: Flags) -> Self {
        let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let styled = stderr().is_terminal() && !no_color;
        let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
        Self { flags, renderer, errors: 0, has_warnings: false, outcome: 0 }
    }

    pub fn add(&mut self, finding: &Finding) {
        self.errors += usize::from(finding.severity == Severity::Error);
        self.has_warnings |= finding.severity == Severity::Warning;
        if finding.severity == Severity::Unknown {
            self.conclude(3);
        }
        let text = if self.flags.short {
            finding.one_line()
        } else {
            finding.with_excerpt(&self.renderer)
        };
        // With standard error closed, the exit code still tells.
        _ = writeln!(stderr(), "{text}");
    }

    /// Adds a note that only `--verbose` shows.
    pub fn detail(&mut self, message: String) {
        if self.flags.verbose {
            self.add(&Finding::note(message));
        }
    }

    /// Counts faults that were printed elsewhere.
    pub fn count_errors(&mut self, count: usize) {
        self.errors += count;
    }

    /// Sets an exit code that tells something other than a fault. The highest stands.
    pub fn conclude(&mut self, code: u8) {
        self.outcome = self.outcome.max(code);
    }

    pub fn errors(&self) -> usize {
        self.errors
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.errors > 0 || (self.has_warnings && self.flags.deny_warnings) {
            ExitCode::from(1)
        } else {
            ExitCode::from(self.outcome)
        }
    }
}
