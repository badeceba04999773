//! What `demo` prints when it cannot start.

use std::process::Command;

use reconcile_testkit::Port;
use reconcile_testkit::tools::{self, Tool};

/// Standard output and error of a demo that fails, for a user who has asked for backtraces.
fn failed_demo(controller: &str, variables: &[(&str, &str)]) -> (String, String) {
    let (cache, closed) = (tempfile::tempdir().unwrap(), Port::reserve());
    let output = Command::new(env!("CARGO_BIN_EXE_xtask"))
        .args(["demo", controller])
        .env_clear()
        .envs([("RUST_BACKTRACE", "1"), ("PATH", "/usr/bin:/bin")])
        .env("XDG_CACHE_HOME", cache.path())
        .env("FIXPOINT_CONDA_CHANNEL", format!("http://{}", closed.address()))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    assert!(!output.status.success());
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    for noise in ["backtrace", "panicked"] {
        assert!(!stderr.to_lowercase().contains(noise), "{stderr}");
    }
    (stdout, stderr)
}

#[test]
fn a_typo_is_answered_with_the_right_name() {
    let (_, error) = failed_demo("graph-instanec", &[]);
    assert!(error.contains("a similar value exists: 'graph-instance'"), "{error}");
}

#[test]
fn a_failed_download_is_announced_and_then_explained() {
    let (progress, error) = failed_demo("graph-instance", &[]);
    assert!(progress.starts_with("Getting etcd"), "{progress}");
    assert!(error.contains("error: cannot download http://127.0.0.1:"), "{error}");
    assert!(error.contains("Connection refused"), "{error}");
}

#[test]
fn a_missing_or_broken_program_is_named() {
    let programs = tools::install(Tool::STANDARD).unwrap();
    let programs = ("FIXPOINT_TOOLS_DIR", programs.to_str().unwrap());
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    for (etcd, expected) in [
        ("/no/etcd", "error: FIXPOINT_ETCD names /no/etcd, which is not a file"),
        // The testkit finds this one, and panics.
        (manifest, "Permission denied"),
    ] {
        let (_, error) = failed_demo("graph-instance", &[programs, ("FIXPOINT_ETCD", etcd)]);
        assert!(error.contains(expected) && error.contains("etcd"), "{error}");
    }
}
