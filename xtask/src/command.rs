//! Runs other programs, with errors that name them.

use std::process::Command;

use anyhow::{Context, Result, ensure};

pub trait Run {
    /// Runs to the end with inherited output, and fails unless it succeeds.
    fn run(&mut self) -> Result<()>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", line(self)))?;
        ensure!(status.success(), "`{}` ended with {status}", line(self));
        Ok(())
    }
}

/// The command as a person would read it. Not for a shell.
pub fn line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
