//! Running in a network namespace that has only loopback, and without the user's AWS account.

use std::ffi::OsStr;
use std::process::Command;
use std::{env, fs, io};

/// With a user namespace it needs no root. Where those are forbidden, root can do without.
const WAYS: [&[&str]; 2] = [&["--user", "--map-root-user", "--net"], &["--net"]];
const INSIDE: &str = "FIXPOINT_LOOPBACK_ONLY";

/// A command that runs `program` in a new namespace.
pub(crate) fn command(program: impl AsRef<OsStr>) -> io::Result<Command> {
    let mut said = String::new();
    for way in WAYS {
        match unshared(way).arg("true").output() {
            Ok(output) if output.status.success() => {
                let mut command = unshared(way);
                command.arg(program);
                return Ok(command);
            }
            Ok(output) => said.push_str(&String::from_utf8_lossy(&output.stderr)),
            Err(error) => said = error.to_string(),
        }
    }
    Err(io::Error::other(format!(
        "a network namespace needs `unshare` (util-linux), `ip` (iproute2), and either user namespaces or root: {said}"
    )))
}

fn unshared(way: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    let script = r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@""#;
    command.args(way).args(["sh", "-c", script, "sh"]);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("AWS_") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.envs([
        (INSIDE, "1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]);
    command
}

/// Runs this program's test of the full name `test` again in a new namespace, where it awaits
/// `body`. Nothing can be downloaded there, so install all tools first.
///
/// # Panics
/// If there can be no such namespace, or the test fails in it.
pub async fn run(test: &str, body: impl Future<Output = ()>) {
    if env::var_os(INSIDE).is_some() {
        let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
        assert!(routes.lines().count() <= 1, "{INSIDE} is set, and yet there is a route out");
        return body.await;
    }
    let output = env::current_exe()
        .and_then(command)
        .and_then(|mut command| command.args(["--exact", test]).output())
        .unwrap_or_else(|error| panic!("cannot isolate {test}: {error}"));
    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    assert!(output.status.success() && said.contains("ok. 1 passed"), "{said}");
}
