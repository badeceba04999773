//! `kubectl fixpoint`: runs the `fixpoint` that is installed beside it.
//!
//! kubectl finds plugins by name, and `cargo install` makes no links. Using only the standard
//! library, this adds next to nothing to the build or to the installation.

use std::{
    env, io,
    process::{Command, ExitCode},
};

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!(
            "error: cannot run the `fixpoint` that belongs beside `kubectl-fixpoint`: {error}"
        );
        ExitCode::from(2)
    })
}

fn run() -> io::Result<ExitCode> {
    let program = format!("fixpoint{}", env::consts::EXE_SUFFIX);
    let mut command = Command::new(env::current_exe()?.canonicalize()?.with_file_name(program));
    hand_over(command.args(env::args_os().skip(1)))
}

#[cfg(unix)]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    use std::os::unix::process::CommandExt;
    // Usage messages begin with this name.
    Err(command.arg0("kubectl fixpoint").exec())
}

#[cfg(not(unix))]
fn hand_over(command: &mut Command) -> io::Result<ExitCode> {
    let code = command.status()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(ExitCode::from(code.unwrap_or(2)))
}
