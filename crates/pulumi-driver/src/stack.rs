//! Commands on one stack.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::timeout;

use crate::events::Follower;
use crate::options::flag;
use crate::{Cli, Error, InlineConfig, Operation, Options, Report, Unsettled};
use crate::{events, outputs, report, state};

const EXEC_AGENT: &str = concat!("fixpoint/", env!("CARGO_PKG_VERSION"));
const UNLOCK_WITHIN: Duration = Duration::from_secs(8);
const MAX_NAME_BYTES: u64 = 4096;

/// One stack of a project. Every method fails if the CLI does.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub(crate) cli: &'a Cli,
    pub(crate) name: &'a str,
    pub(crate) settings: Option<&'a Path>,
    pub(crate) inline: Option<&'a InlineConfig>,
    pub(crate) event_log: Option<&'a Path>,
}

#[expect(clippy::missing_errors_doc, reason = "the type's documentation says it once")]
impl<'a> Stack<'a> {
    /// Keeps the stack's config in `file`, not in the project's `Pulumi.NAME.yaml`.
    #[must_use]
    pub fn with_settings(self, file: &'a Path) -> Self {
        Self { settings: Some(file), ..self }
    }

    /// Makes an up or a preview set `config` as it starts. If it fails, it may not have done so.
    #[must_use]
    pub fn with_inline(self, config: &'a InlineConfig) -> Self {
        Self { inline: Some(config), ..self }
    }

    /// Leaves the events of the last operation in `file`, for [`events`] to read.
    #[must_use]
    pub fn with_event_log(self, file: &'a Path) -> Self {
        Self { event_log: Some(file), ..self }
    }

    /// The stack's name with its organization and project, as far as the CLI and the backend know
    /// those. Fails with [`Error::StackNotFound`] if the backend lacks the stack.
    pub async fn full_name(self) -> Result<String, Error> {
        let command = self.command(&["stack", "--show-name", "--fully-qualify-stack-names"]);
        let mut name = String::new();
        self.cli.query(command).await?.take(MAX_NAME_BYTES).read_to_string(&mut name)?;
        Ok(name.trim().lines().next_back().unwrap_or(self.name).to_owned())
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
        let opened = tempfile::NamedTempFile::with_prefix("pulumi-events-").and_then(|scratch| {
            let log = self.event_log.unwrap_or(scratch.path()).to_owned();
            File::create(&log)?;
            Ok((Follower::new(BufReader::new(File::open(&log)?)), log, scratch))
        });
        let (follower, log, _scratch) = match opened {
            Ok(opened) => opened,
            Err(error) => return (Report::default(), Err(error.into())),
        };
        let mut arguments = operation.arguments(options);
        arguments.extend(self.configured(&["--exec-kind=auto.local"]));
        arguments.extend([flag("exec-agent", EXEC_AGENT), flag("event-log", &log)]);
        let up = matches!(operation, Operation::Up { .. });
        if up || matches!(operation, Operation::Preview { .. }) {
            arguments.extend(self.inline.into_iter().flat_map(InlineConfig::flags));
        }
        let verbosity = self.cli.log_level.filter(|&level| level > 0);
        if let Some(level) = verbosity {
            arguments.extend(["--logtostderr".into(), flag("verbose", level.to_string())]);
        }
        let (permalink, follower) = (OnceLock::new(), Mutex::new(follower));
        let on_line = |line: &str| {
            if let Some(notice) = &self.cli.on_message
                && (verbosity.is_some() || follower.lock().has_new_message())
            {
                notice();
            }
            (self.cli.on_line)(line);
            if let Some(link) = report::permalink(line) {
                permalink.get_or_init(|| link.to_owned());
            }
        };
        let update_log = up.then_some(log.as_path());
        let verdict = self.cli.execute(arguments, b"", Stdio::piped(), update_log, &on_line).await;
        let read = unblock(move || {
            let (mut report, open) = (Report::default(), || File::open(&log).map(BufReader::new));
            for event in events::read(open()?) {
                report.record(event?);
            }
            if up {
                report.logged_outputs = outputs::logged(open()?)?;
            }
            Ok(report)
        });
        match read.await {
            Ok(mut report) => {
                report.permalink = permalink.into_inner();
                // A create under way shows that the lock is this run's. No one else could know that.
                if up
                    && matches!(verdict, Err(Error::Stopped))
                    && !report.unfinished_creates.is_empty()
                    && let Some(cli) = self.cli.after_kill()
                {
                    let _ = timeout(UNLOCK_WITHIN, cli.stack(self.name).break_locks()).await;
                }
                let verdict = report.explain(verdict);
                (report, verdict)
            }
            Err(error) => (Report::default(), verdict.and(Err(error))),
        }
    }

    /// What failed or killed operations have left unfinished in the state.
    pub async fn unsettled(self) -> Result<Unsettled, Error> {
        let export = self.cli.query(self.command(&["stack", "export"])).await?;
        parse::<state::Export>(export).await.map(Unsettled::from)
    }

    /// Whether it holds nothing and has no history, as when it has just been created.
    pub async fn is_unused(self) -> Result<bool, Error> {
        let export = self.cli.query(self.command(&["stack", "export"])).await?;
        if !parse::<state::Export>(export).await?.is_empty() {
            return Ok(false);
        }
        let history = self.command(&["stack", "history", "--json", "--page-size=1"]);
        let updates: Option<Vec<IgnoredAny>> = parse(self.cli.query(history).await?).await?;
        Ok(updates.unwrap_or_default().is_empty())
    }

    /// The secret values in the stack's state, in clear.
    pub async fn secrets_in_state(self) -> Result<Vec<Value>, Error> {
        let export = self.cli.query(self.command(&["stack", "export", "--show-secrets"])).await?;
        unblock(move || state::secrets(BufReader::new(export))).await
    }

    /// The secret values in the stack's config, in clear.
    pub async fn secrets_in_config(self) -> Result<Vec<Value>, Error> {
        #[derive(Deserialize)]
        struct Entry {
            #[serde(default)]
            value: Value,
            secret: bool,
        }
        let config = self.cli.query(self.configured(&["config", "--json", "--show-secrets"]));
        let entries: BTreeMap<String, Entry> = parse(config.await?).await?;
        Ok(entries.into_values().filter(|entry| entry.secret).map(|entry| entry.value).collect())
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

    pub(crate) fn command(self, words: &[&str]) -> Vec<OsString> {
        words.iter().map(Into::into).chain([flag("stack", self.name)]).collect()
    }

    /// A command that reads or writes the stack's config.
    pub(crate) fn configured(self, words: &[&str]) -> Vec<OsString> {
        let mut arguments = self.command(words);
        arguments.extend(self.settings.map(|file| flag("config-file", file)));
        arguments
    }
}

pub(crate) async fn parse<T: DeserializeOwned + Send + 'static>(answer: File) -> Result<T, Error> {
    decode(answer).await?.map_err(|error| malformed(&error))
}

pub(crate) async fn decode<T: DeserializeOwned + Send + 'static>(
    answer: File,
) -> Result<serde_json::Result<T>, Error> {
    unblock(move || Ok(serde_json::from_reader(BufReader::new(answer)))).await
}

/// The error's own text may quote a secret.
pub(crate) fn malformed(error: &serde_json::Error) -> Error {
    io::Error::other(format!("unexpected JSON in line {}", error.line())).into()
}

pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(io::Error::from)??)
}
