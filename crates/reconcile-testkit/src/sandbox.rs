//! A temporary folder and a process group that cannot outlive this process.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Runs when its standard input closes, which the kernel sees to however this process ends.
/// A dying process may still create a file, hence the second attempt.
const CLEANER: &str = r#"
trap '' HUP INT TERM
read -r _
kill -s KILL -- "-$1"
rm -rf -- "$2" || { sleep 2; rm -rf -- "$2"; }
"#;

/// Destructors do not run for statics, nor on Ctrl-C or SIGKILL, so a separate process cleans up.
#[derive(Debug)]
pub(crate) struct Sandbox {
    folder: PathBuf,
    /// Keeps the process group's id from being reused while the group has no other member.
    anchor: Child,
    cleaner: Child,
}

impl Sandbox {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("reconcile-testkit-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let mut anchor = shell("read -r _").stdout(Stdio::null()).spawn()?;
        let cleaner = shell(CLEANER)
            .args(["cleaner", &anchor.id().to_string()])
            .arg(folder.path())
            .stdout(anchor.stdin.take().map_or_else(Stdio::null, Stdio::from))
            .spawn()?;
        Ok(Self { folder: folder.keep(), anchor, cleaner })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts `command` in the group, with its output appended to `log`.
    pub fn spawn(&self, command: &mut Command, log: &Path) -> io::Result<Child> {
        let log = OpenOptions::new().create(true).append(true).open(log)?;
        command
            .process_group(self.anchor.id().cast_signed())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the cleaner's standard input first.
        let _ = self.cleaner.wait();
        let _ = self.anchor.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).process_group(0).stdin(Stdio::piped()).stderr(Stdio::null());
    command
}
