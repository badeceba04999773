//! Runs the workspace's test programs side by side. Cargo runs one at a time, and most of a test is waiting.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::command::Run;
use crate::workspace;

const AT_ONCE: usize = 2;
/// These start first, so that none of them runs alone at the end.
const SLOWEST: [&str; 4] = ["stack", "doresource", "graph-instance", "authproxy"];

/// A line of cargo's output, about something that it built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    executable: PathBuf,
    target: Target,
    profile: Profile,
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

/// Runs every test, with `arguments` for each test program and `variables` in its environment.
pub fn run(arguments: &[&str], variables: &[(&str, OsString)]) -> Result<()> {
    let mut build = workspace::cargo();
    build.args(["test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"]);
    let mut programs = test_programs(&build.stdout_text()?);
    ensure!(!programs.is_empty(), "cargo built no test program");
    let mut documentation = workspace::cargo();
    documentation.args(["test", "--workspace", "--doc", "--no-fail-fast", "--"]);
    programs.push(("the documentation's examples".to_owned(), documentation));
    for (_, command) in &mut programs {
        command.args(arguments).envs(variables.iter().cloned());
    }
    run_all(programs)
}

/// The test programs in cargo's `messages`, by name, each set up as cargo would run it.
fn test_programs(messages: &str) -> Vec<(String, Command)> {
    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let mut tests: Vec<_> = artifacts.filter(|artifact| artifact.profile.test).collect();
    let folder =
        |test: &Artifact| test.manifest_path.parent().map(Path::to_owned).unwrap_or_default();
    tests.sort_by_cached_key(|test| {
        let rank = SLOWEST.iter().position(|name| folder(test).ends_with(name));
        (rank.unwrap_or(SLOWEST.len()), folder(test))
    });
    let program = |test: &Artifact| {
        let (folder, mut command) = (folder(test), Command::new(&test.executable));
        command.current_dir(&folder).env("CARGO_MANIFEST_DIR", &folder);
        let package = folder.file_name().unwrap_or_default().display();
        (format!("{package}: {}", test.target.name), command)
    };
    tests.iter().map(program).collect()
}

/// Goes on after a failure, and names every program that failed.
fn run_all(programs: Vec<(String, Command)>) -> Result<()> {
    let queue = Mutex::new(programs.into_iter());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        let failure = |(name, command): (String, Command)| {
            run_one(&name, command).err().map(|error| format!("{name} ({error:#})"))
        };
        std::iter::from_fn(next).filter_map(failure).collect::<Vec<_>>()
    };
    let failed: Vec<_> = thread::scope(|scope| {
        let workers: [_; AT_ONCE] = std::array::from_fn(|_| scope.spawn(work));
        let panicked = |_| vec!["xtask itself".to_owned()];
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(panicked)).collect()
    });
    ensure!(failed.is_empty(), "tests failed in {}", failed.join(", "));
    Ok(())
}

/// Shows the program's output when it has ended, so that two do not mix.
fn run_one(name: &str, mut command: Command) -> Result<()> {
    println!("-- {name} has started");
    let (start, mut output) = (Instant::now(), tempfile::tempfile()?);
    let status = command.stdout(output.try_clone()?).stderr(output.try_clone()?).status();
    let status = status.context("it cannot be started")?;
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "-- {name} took {} s", start.elapsed().as_secs())?;
    output.rewind()?;
    io::copy(&mut output, &mut stdout)?;
    ensure!(status.success(), "{status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_test_program_is_found_and_the_slowest_come_first() {
        let artifact = |package: &str, executable: Option<&str>, test: bool| {
            let manifest = format!("/crates/{package}/Cargo.toml");
            json!({"manifest_path": manifest, "executable": executable, "target": {"name": "it"}, "profile": {"test": test}})
        };
        let messages = [
            artifact("core", Some("/a"), true),
            artifact("core", None, false),
            artifact("stack", Some("/controller"), false),
            artifact("stack", Some("/b"), true),
            json!({"reason": "build-finished"}),
        ];
        let programs = test_programs(&messages.map(|line| line.to_string()).join("\n"));
        let found: Vec<_> = programs.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(found, ["stack: it", "core: it"]);
        assert_eq!(programs[0].1.get_program(), "/b");
        assert_eq!(programs[0].1.get_current_dir(), Some(Path::new("/crates/stack")));
    }

    #[test]
    fn a_failure_is_named_and_stops_no_other_program() {
        let folder = tempfile::tempdir().unwrap();
        let mut last = Command::new("touch");
        last.arg(folder.path().join("ran"));
        let failing = ["false", "/no/such/program"].map(|name| (name.into(), Command::new(name)));
        let error = run_all(failing.into_iter().chain([("last".into(), last)]).collect());
        let error = error.unwrap_err().to_string();
        assert!(error.contains("false (exit") && error.contains("/no/such/program ("), "{error}");
        assert!(!error.contains("last") && folder.path().join("ran").exists());
    }
}
