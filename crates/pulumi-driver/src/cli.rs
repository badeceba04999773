//! The CLI, in one project's folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use parking_lot::Mutex;
use semver::Version;
use tokio::process::Command;
use tokio::sync::watch;

use crate::options::flag;
use crate::{Error, Stack, Stop, child};

const FIXED_ENV: [(&str, &str); 4] = [
    ("PULUMI_AUTOMATION_API", "true"),
    // Without it, there is no --event-log.
    ("PULUMI_DEBUG_COMMANDS", "true"),
    ("PULUMI_SKIP_UPDATE_CHECK", "true"),
    // A fresh checkout lacks the settings that `stack init` wrote, and the state has them too.
    ("PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER", "true"),
];

/// The `pulumi` on `PATH`, run without a terminal in one project's folder.
///
/// Names and values never pass for flags, and secret values stay off command lines. Dropping a
/// call's future kills the CLI and its plugins.
pub struct Cli {
    program: PathBuf,
    dir: PathBuf,
    env: BTreeMap<String, String>,
    stop: watch::Receiver<Stop>,
    pub(crate) log_level: Option<u32>,
    pub(crate) on_line: Box<dyn Fn(&str) + Send + Sync>,
    pub(crate) on_message: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Cli {
    /// A CLI in `dir`, with `env` over this process's environment.
    pub fn new(dir: impl Into<PathBuf>, env: BTreeMap<String, String>) -> Self {
        let stop = watch::channel(Stop::No).1;
        let program = "pulumi".into();
        let on_line = Box::new(|_: &str| {});
        Self { program, dir: dir.into(), env, stop, log_level: None, on_line, on_message: None }
    }

    /// Runs `program` as the CLI.
    #[must_use]
    pub fn with_program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Makes every call obey `stop`.
    #[must_use]
    pub fn with_stop(self, stop: watch::Receiver<Stop>) -> Self {
        Self { stop, ..self }
    }

    /// Makes operations log at this verbosity.
    #[must_use]
    pub fn with_log_level(self, log_level: Option<u32>) -> Self {
        Self { log_level, ..self }
    }

    /// Hands over each line that the CLI prints for people, up to 16 KiB of it.
    #[must_use]
    pub fn with_output(self, on_line: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_line: Box::new(on_line), ..self }
    }

    /// Calls `on_message` before an operation's output may show something that a program or a
    /// provider said. That is free text, which may quote a secret.
    #[must_use]
    pub fn with_message_notice(self, on_message: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_message: Some(Box::new(on_message)), ..self }
    }

    /// The CLI's version.
    ///
    /// # Errors
    /// If it cannot be run, or prints no version.
    pub async fn version(&self) -> Result<Version, Error> {
        let mut text = String::new();
        self.query(vec!["version".into()]).await?.take(256).read_to_string(&mut text)?;
        let version = text.trim().trim_start_matches('v').parse();
        version.map_err(|_| Error::failed(format!("`pulumi version` printed {text:?}")))
    }

    /// Installs the project's dependencies and plugins.
    ///
    /// # Errors
    /// If the CLI fails. The message is the end of all that it printed, since the package manager
    /// gives the cause before the CLI's own error.
    pub async fn install(&self) -> Result<(), Error> {
        let tail = Mutex::new(String::new());
        let on_line = |line: &str| {
            (self.on_line)(line);
            if !line.is_empty() {
                child::keep_tail(&mut tail.lock(), line);
            }
        };
        let verdict =
            self.execute(vec!["install".into()], b"", Stdio::piped(), None, &on_line).await;
        match (verdict, tail.into_inner().trim().trim_start_matches("error: ")) {
            (Err(Error::Failed { .. }), said) if !said.is_empty() => Err(Error::failed(said)),
            (verdict, _) => verdict,
        }
    }

    /// A handle on the stack `name`, which need not exist yet.
    pub fn stack<'a>(&'a self, name: &'a str) -> Stack<'a> {
        Stack { cli: self, name, settings: None, inline: None, event_log: None }
    }

    /// If [`Stop::Kill`] has been asked for, the same CLI without that, to clear up with.
    pub(crate) fn after_kill(&self) -> Option<Self> {
        let killed = *self.stop.borrow() == Stop::Kill;
        killed.then(|| Self::new(&self.dir, self.env.clone()).with_program(&self.program))
    }

    pub(crate) async fn run(&self, arguments: Vec<OsString>, input: &[u8]) -> Result<(), Error> {
        self.execute(arguments, input, Stdio::piped(), None, &self.on_line).await
    }

    /// Returns standard output as a nameless file, so that its size costs no memory.
    pub(crate) async fn query(&self, arguments: Vec<OsString>) -> Result<File, Error> {
        let mut answer = tempfile::tempfile()?;
        self.execute(arguments, b"", answer.try_clone()?.into(), None, &self.on_line).await?;
        answer.rewind()?;
        Ok(answer)
    }

    pub(crate) async fn execute(
        &self,
        arguments: Vec<OsString>,
        input: &[u8],
        stdout: Stdio,
        update_log: Option<&Path>,
        on_line: &(dyn Fn(&str) + Sync),
    ) -> Result<(), Error> {
        let mut command = Command::new(&self.program);
        command.arg("--non-interactive").arg(flag("color", "never")).args(arguments);
        command.current_dir(&self.dir).env("PWD", &self.dir).envs(&self.env).envs(FIXED_ENV);
        command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped());
        child::run(command, input, self.stop.clone(), update_log, on_line).await
    }
}
