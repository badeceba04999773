//! `git` and `ssh` for an image, copied from this machine with the libraries that they load.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::catalog::Files;
use crate::command::Run;

/// `git` starts `ssh` through the shell.
const PROGRAMS: [&str; 4] = ["/bin/sh", "/usr/bin/git", "/usr/bin/ssh", "/usr/bin/ssh-keygen"];
pub const HELPERS: [&str; 2] = ["git-remote-http", "git-remote-https"];
/// `ssh` refuses to run as a user that is not listed. Workspace pods run as 1000.
const PASSWD: &str = "root:x:0:0::/:/bin/sh\n\
    pulumi:x:1000:1000::/:/bin/sh\n\
    nonroot:x:65532:65532::/:/bin/sh\n";

pub fn files() -> Result<Files> {
    let helpers = Command::new("/usr/bin/git").arg("--exec-path").stdout_text();
    let helpers = helpers.context("this image needs git and an OpenSSH client installed")?;
    let helpers = HELPERS.map(|name| format!("{}/{name}", helpers.trim()));
    let mut files = with_libraries(PROGRAMS.map(str::to_owned).into_iter().chain(helpers))?;
    files.extend(settings());
    Ok(files)
}

/// The configuration files that go with the programs.
pub fn settings() -> Files {
    let settings = [
        ("etc/passwd", PASSWD),
        // Distributions build different locations into libcurl.
        ("etc/gitconfig", "[http]\n\tsslCAInfo = /etc/ssl/certs/ca-certificates.crt\n"),
    ];
    settings.map(|(path, text)| (path.to_owned(), text.into())).into()
}

/// `programs` and the libraries that they load, each at the path that it has here.
pub fn with_libraries(programs: impl IntoIterator<Item = String>) -> Result<Files> {
    let mut paths = BTreeSet::new();
    for program in programs {
        let listing = Command::new("ldd").arg(&program).stdout_text();
        let listing = listing.with_context(|| format!("this image needs {program}"))?;
        paths.extend(
            listing.split_whitespace().filter(|word| word.starts_with('/')).map(str::to_owned),
        );
        paths.insert(program);
    }
    let read = |path: String| {
        let content = fs::read(&path).with_context(|| format!("cannot read {path}"))?;
        Ok((path.trim_start_matches('/').to_owned(), content))
    };
    paths.into_iter().map(read).collect()
}
