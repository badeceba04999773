//! `cargo xtask test`

mod overlap;

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::ensure;
use reconcile_testkit::tools::{self, Tool};

use crate::command::Run;
use crate::workspace;

const UPSTREAM: &str = "FIXPOINT_UPSTREAM_DIR";
const SEED: &str = "FIXPOINT_EXPLORE_SEED";

#[derive(clap::Args)]
pub struct Args {
    /// Passed to `cargo test`, such as `prune -- --nocapture`. With none, test programs run two at a time
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut variables: Vec<(&str, OsString)> = Vec::new();
    let upstream = env::var_os(UPSTREAM).filter(|folder| !folder.is_empty());
    if let Some(folder) = &upstream {
        // Each crate's tests run in its own folder.
        let folder = std::path::absolute(folder)?;
        ensure!(folder.is_dir(), "{UPSTREAM} names {}, which is not a folder", folder.display());
        variables.push((UPSTREAM, folder.into()));
    }
    if env::var_os(SEED).is_none()
        && let Some(seed) = commit().and_then(|commit| seed_of(&commit))
    {
        eprintln!("the crash explorer's sample is that of {SEED}={seed}");
        variables.push((SEED, seed.to_string().into()));
    }
    tools::install(Tool::STANDARD)?;
    if args.args.is_empty() {
        return overlap::run(upstream.map(|_| "--include-ignored").as_slice(), &variables);
    }
    workspace::cargo().args(cargo_args(&args.args, upstream.is_some())).envs(variables).run()
}

/// There is none in a source archive.
fn commit() -> Option<String> {
    let mut git = Command::new("git");
    let output = git.current_dir(workspace::root()).args(["rev-parse", "HEAD"]).output().ok()?;
    String::from_utf8(output.stdout).ok()
}

/// Each commit tries other crash points, and a failure can be replayed.
fn seed_of(commit: &str) -> Option<u64> {
    u64::from_str_radix(commit.get(..8)?, 16).ok()
}

fn cargo_args(given: &[String], include_ignored: bool) -> Vec<&str> {
    let given: Vec<_> = given.iter().map(String::as_str).collect();
    let split = given.iter().position(|&arg| arg == "--").unwrap_or(given.len());
    let (for_cargo, for_tests) = (&given[..split], given.get(split + 1..).unwrap_or_default());
    let chooses_packages =
        |arg: &&str| arg.starts_with("-p") || arg.starts_with("--package") || *arg == "--workspace";

    let mut args = vec!["test"];
    if !for_cargo.iter().any(chooses_packages) {
        args.push("--workspace");
    }
    args.extend(for_cargo);
    args.push("--");
    args.extend(for_tests);
    if include_ignored
        && !for_tests.iter().any(|&arg| matches!(arg, "--ignored" | "--include-ignored"))
    {
        args.push("--include-ignored");
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(given: &str, include_ignored: bool) -> String {
        let given: Vec<_> = given.split_whitespace().map(String::from).collect();
        cargo_args(&given, include_ignored).join(" ")
    }

    #[test]
    fn runs_the_workspace_unless_a_package_is_named() {
        assert_eq!(line("", false), "test --workspace --");
        assert_eq!(line("-p a quiet -- --nocapture", false), "test -p a quiet -- --nocapture");
    }

    #[test]
    fn the_seed_is_the_start_of_the_commit() {
        assert_eq!(seed_of("000000ff5a\n"), Some(255));
        assert_eq!((seed_of(""), seed_of("HEAD\n")), (None, None));
    }

    #[test]
    fn includes_upstream_tests_once_when_their_files_are_there() {
        assert_eq!(line("quiet", true), "test --workspace quiet -- --include-ignored");
        assert_eq!(line("-- --ignored", true), "test --workspace -- --ignored");
    }
}
