//! Runs other programs, with errors that name them.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub trait Run {
    /// Runs to the end with inherited output, and fails unless it succeeds.
    fn run(&mut self) -> Result<()>;

    /// Like [`run`](Self::run), but returns the standard output, without its final newline.
    fn stdout_text(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(status.success(), "`{}` ended with {status}", line(self));
        Ok(())
    }

    fn stdout_text(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(output.status.success(), "`{}` ended with {}", line(self), output.status);
        Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
    }
}

/// Finds a program as a shell would.
pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

/// The command as a person would read it. Not for a shell.
pub fn line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
