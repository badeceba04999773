//! Commands on one stack.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::options::flag;
use crate::{Cli, Error, Operation, Options, Report, Unsettled, events, report, state};

const EXEC_AGENT: &str = concat!("fixpoint/", env!("CARGO_PKG_VERSION"));
/// For one output. It leaves room for whatever the output is then put into, which must be read too.
pub(crate) const MAX_DEPTH: usize = 64;

/// One stack of a project. Every method fails if the CLI does.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub(crate) cli: &'a Cli,
    pub(crate) name: &'a str,
    pub(crate) settings: Option<&'a Path>,
}

/// One output of a stack.
#[derive(Clone, PartialEq)]
pub struct Output {
    /// The value, secrets in clear.
    pub value: Value,
    /// Whether any part of it is secret.
    pub secret: bool,
}

#[expect(clippy::missing_errors_doc, reason = "the type's documentation says it once")]
impl<'a> Stack<'a> {
    /// Keeps the stack's config in `file`, not in the project's `Pulumi.NAME.yaml`.
    #[must_use]
    pub fn with_settings(self, file: &'a Path) -> Self {
        Self { settings: Some(file), ..self }
    }

    /// Checks that the backend has the stack, failing with [`Error::StackNotFound`] if not.
    pub async fn select(self) -> Result<(), Error> {
        self.cli.run(self.command(&["stack", "select"]), b"").await
    }

    /// Creates the stack, and writes its encryption settings to the project's `Pulumi.NAME.yaml`.
    pub async fn create(self, secrets_provider: Option<&str>) -> Result<(), Error> {
        let mut arguments = self.command(&["stack", "init"]);
        arguments.extend(secrets_provider.map(|provider| flag("secrets-provider", provider)));
        self.cli.run(arguments, b"").await
    }

    /// Removes the stack, which must be empty, from the backend. The project's files stay.
    pub async fn remove(self) -> Result<(), Error> {
        self.cli.run(self.command(&["stack", "rm", "--yes", "--preserve-config"]), b"").await
    }

    /// Does `operation`. The report says how far it came, also when it failed.
    pub async fn run(
        self,
        operation: Operation<'_>,
        options: &Options,
    ) -> (Report, Result<(), Error>) {
        let log = match tempfile::NamedTempFile::with_prefix("pulumi-events-") {
            Ok(log) => log,
            Err(error) => return (Report::default(), Err(error.into())),
        };
        let mut arguments = operation.arguments(options);
        arguments.extend(self.configured(&["--exec-kind=auto.local"]));
        arguments.extend([flag("exec-agent", EXEC_AGENT), flag("event-log", log.path())]);
        if let Some(level) = self.cli.log_level.filter(|&level| level > 0) {
            arguments.extend(["--logtostderr".into(), flag("verbose", level.to_string())]);
        }
        let permalink = OnceLock::new();
        let on_line = |line: &str| {
            (self.cli.on_line)(line);
            if let Some(link) = report::permalink(line) {
                permalink.get_or_init(|| link.to_owned());
            }
        };
        let verdict = self.cli.execute(arguments, b"", Stdio::piped(), &on_line).await;
        let read = unblock(move || {
            let mut report = Report::default();
            for event in events::read(BufReader::new(std::fs::File::open(log.path())?)) {
                report.record(event?);
            }
            Ok(report)
        });
        match read.await {
            Ok(mut report) => {
                report.permalink = permalink.into_inner();
                let verdict = report.explain(verdict);
                (report, verdict)
            }
            Err(error) => (Report::default(), verdict.and(Err(error))),
        }
    }

    /// The stack's outputs, failing with [`Error::OutputsTooLarge`] beyond `max_bytes` of JSON,
    /// and with [`Error::TooDeep`] beyond 64 levels of nesting.
    ///
    /// Secret ones take a second, slower run of the CLI. With `expect_secrets` both run at once.
    pub async fn outputs(
        self,
        max_bytes: usize,
        expect_secrets: bool,
    ) -> Result<BTreeMap<String, Output>, Error> {
        let masked = self.read_outputs(&["stack", "output", "--json"], max_bytes);
        let clear = self.read_outputs(&["stack", "output", "--json", "--show-secrets"], max_bytes);
        let is_secret = |value: &Value| value.to_string().contains("[secret]");
        let (masked, clear) = if expect_secrets {
            tokio::try_join!(masked, clear)?
        } else {
            let masked = masked.await?;
            let clear = if masked.values().any(is_secret) { clear.await? } else { masked.clone() };
            (masked, clear)
        };
        let outputs = clear.into_iter().map(|(name, value)| {
            let secret = masked.get(&name).is_none_or(is_secret);
            (name, Output { value, secret })
        });
        Ok(outputs.collect())
    }

    /// What failed or killed operations have left unfinished in the state.
    pub async fn unsettled(self) -> Result<Unsettled, Error> {
        let export = self.cli.query(self.command(&["stack", "export"])).await?;
        parse::<state::Export>(export).await.map(Unsettled::from)
    }

    /// Removes one resource from the state, unless it is protected or others depend on it.
    pub async fn forget(self, urn: &str) -> Result<(), Error> {
        let mut arguments = self.command(&["state", "delete", "--yes"]);
        arguments.extend(["--".into(), urn.into()]);
        self.cli.run(arguments, b"").await
    }

    /// Removes every lock on the stack, or cancels its update in Pulumi Cloud, whoever holds it.
    pub async fn break_locks(self) -> Result<(), Error> {
        self.cli.run(self.command(&["cancel", "--yes"]), b"").await
    }

    async fn read_outputs(
        self,
        words: &[&str],
        max_bytes: usize,
    ) -> Result<BTreeMap<String, Value>, Error> {
        let answer = self.cli.query(self.command(words)).await?;
        // The CLI indents its answer, so the exact limit applies only after parsing.
        if answer.metadata()?.len() / 8 > max_bytes as u64 {
            return Err(Error::OutputsTooLarge(max_bytes));
        }
        let outputs: BTreeMap<String, Value> = match decode(answer).await? {
            Err(error) if error.to_string().starts_with("recursion limit") => Err(Error::TooDeep),
            decoded => decoded.map_err(|error| malformed(&error)),
        }?;
        if outputs.values().any(|value| depth(value) > MAX_DEPTH) {
            return Err(Error::TooDeep);
        }
        let size: usize =
            outputs.iter().map(|(name, value)| name.len() + value.to_string().len()).sum();
        if size > max_bytes { Err(Error::OutputsTooLarge(max_bytes)) } else { Ok(outputs) }
    }

    fn command(self, words: &[&str]) -> Vec<OsString> {
        words.iter().map(Into::into).chain([flag("stack", self.name)]).collect()
    }

    /// A command that reads or writes the stack's config.
    pub(crate) fn configured(self, words: &[&str]) -> Vec<OsString> {
        let mut arguments = self.command(words);
        arguments.extend(self.settings.map(|file| flag("config-file", file)));
        arguments
    }
}

pub(crate) async fn parse<T: DeserializeOwned + Send + 'static>(
    answer: std::fs::File,
) -> Result<T, Error> {
    decode(answer).await?.map_err(|error| malformed(&error))
}

async fn decode<T: DeserializeOwned + Send + 'static>(
    answer: std::fs::File,
) -> Result<serde_json::Result<T>, Error> {
    unblock(move || Ok(serde_json::from_reader(BufReader::new(answer)))).await
}

/// The error's own text may quote a secret.
fn malformed(error: &serde_json::Error) -> Error {
    io::Error::other(format!("unexpected JSON in line {}", error.line())).into()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(io::Error::from)??)
}
