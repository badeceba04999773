//! A real node on this machine, in namespaces that keep it from the host and from the network.
//!
//! `outside.sh` makes the namespaces, `inside.sh` prepares them, and then this program runs again
//! within them, as [`node::run`].

pub mod node;

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use reconcile_testkit::tools::{self, Tool};

use super::run::Run;
use crate::command::on_path;
use crate::workspace;

/// Each program, and the Debian package that has it.
const PROGRAMS: [(&str, &str); 7] = [
    ("containerd", "containerd"),
    ("ctr", "containerd"),
    ("runc", "runc"),
    ("iptables", "iptables"),
    ("ip", "iproute2"),
    ("unshare", "util-linux"),
    ("docker-registry", "docker-registry"),
];
const CNI_FOLDERS: [&str; 3] = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];
/// `inside.sh` puts empty folders over these.
const HIDDEN: [&str; 3] = ["/run", "/var/lib", "/var/log"];

/// A machine that can run the node.
pub struct Host {
    xtask: PathBuf,
    tools: PathBuf,
}

impl Host {
    pub fn check() -> Result<Self> {
        let is_root = rustix::process::geteuid().is_root();
        let needs = needs(is_root, |program| on_path(program).is_some(), cni_folder().is_some());
        ensure!(needs.is_empty(), "the local node needs:\n- {}", needs.join("\n- "));
        let host = Self { xtask: env::current_exe()?, tools: tools::install(Tool::ALL)? };
        for path in [workspace::root(), &host.xtask, &host.tools] {
            let path = path.canonicalize()?;
            ensure!(
                !HIDDEN.iter().any(|hidden| path.starts_with(hidden)),
                "the local node cannot see {}, as it has its own {}",
                path.display(),
                HIDDEN.join(", "),
            );
        }
        Ok(host)
    }

    pub fn test(&self, run: &Run, keep: bool) -> Result<()> {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            include_str!("outside.sh"),
            "outside",
            &run.name,
            include_str!("inside.sh"),
        ]);
        command.arg(&self.xtask).arg("e2e-node").arg(serde_json::to_string(run)?).arg(&self.tools);
        command.args(keep.then_some("--keep"));
        // Its own process group spares it the terminal's Ctrl-C, so that it lives to clean up.
        command.process_group(0).stdin(Stdio::piped());
        tokio::runtime::Runtime::new()?.block_on(supervise(command.into()))
    }
}

async fn supervise(mut command: tokio::process::Command) -> Result<()> {
    let mut node = command.spawn().context("cannot run sh")?;
    // The node ends when this pipe closes, however this process ends.
    let lifeline = node.stdin.take();
    let status = tokio::select! {
        status = node.wait() => status?,
        _ = tokio::signal::ctrl_c() => {
            drop(lifeline);
            node.wait().await?;
            bail!("interrupted");
        }
    };
    ensure!(status.success(), "the local node ended with {status}");
    Ok(())
}

fn cni_folder() -> Option<&'static str> {
    CNI_FOLDERS.into_iter().find(|folder| Path::new(folder).join("bridge").is_file())
}

fn needs(is_root: bool, has_program: impl Fn(&str) -> bool, has_cni: bool) -> Vec<String> {
    let mut needs = Vec::new();
    if !is_root {
        needs.push(
            "root, to create namespaces and cgroups (or a container engine, for --cluster kind): \
             sudo -E env \"PATH=$PATH:/usr/sbin\" cargo xtask e2e --cluster local"
                .to_owned(),
        );
    }
    let mut packages: Vec<_> = PROGRAMS
        .iter()
        .filter(|(program, _)| !has_program(program))
        .map(|&(_, package)| package)
        .collect();
    packages.extend((!has_cni).then_some("containernetworking-plugins"));
    packages.dedup();
    if !packages.is_empty() {
        needs
            .push(format!("programs that are not on PATH: apt-get install {}", packages.join(" ")));
    }
    needs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn says_all_that_is_missing_and_how_to_get_it() {
        assert!(needs(true, |_| true, true).is_empty());
        let needs = needs(false, |program| !matches!(program, "containerd" | "ctr" | "ip"), false);
        assert!(needs[0].starts_with("root"));
        assert!(
            needs[1].ends_with("apt-get install containerd iproute2 containernetworking-plugins")
        );
    }
}
