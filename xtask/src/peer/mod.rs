//! An upstream operator's binary, which the user supplies, to compare with or take over from.

pub mod cloud_sql;
pub mod doplane;
pub mod kro;
pub mod packaged;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use pulumi_testkit::programs::PULUMI_WITH_FIXTURE;
use reconcile_testkit::tools::Tool;
use serde::{Deserialize, Serialize};

use crate::command::on_path;

/// Each upstream's Go module, its name, and the controller that replaces it.
const UPSTREAMS: [(&str, &str, &str); 4] = [
    ("kro", "kro", "graph-instance"),
    ("cloud-sql-proxy-operator", "Cloud SQL operator", "authproxy"),
    ("pulumi-kubernetes-operator", "Pulumi operator", "stack"),
    ("doplane", "doplane", "doresource"),
];
/// What the Go linker puts before the list of modules in a program.
const GO_BUILD_INFO: &[u8] =
    b"\x30\x77\xaf\x0c\x92\x74\x08\x02\x41\xe1\xc1\x07\xe6\xd6\x18\xe6path\t";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub version: String,
    /// The controller that replaces it.
    pub controller: String,
    pub program: PathBuf,
}

impl Peer {
    /// Tells which operator a binary is from what Go recorded in it, without running it.
    pub fn identify(program: &Path) -> Result<Self> {
        let described = || {
            let (bytes, instead) = (fs::read(program)?, "--peer-image and --peer-chart");
            ensure!(
                bytes.starts_with(b"\x7fELF"),
                "it is no Linux program; an image needs {instead}"
            );
            let (name, controller, version) = upstream(&bytes)?;
            ensure!(controller != "stack", "the {name} works in pods, so it needs {instead}");
            let program = program.canonicalize()?;
            anyhow::Ok(Self { name: name.into(), version, controller: controller.into(), program })
        };
        described().with_context(|| format!("cannot use {} as a peer", program.display()))
    }

    /// What it needs beside a control plane.
    pub fn tools(&self) -> &'static [Tool] {
        if self.controller == "doresource" { PULUMI_WITH_FIXTURE } else { &[] }
    }
}

fn upstream(binary: &[u8]) -> Result<(&'static str, &'static str, String)> {
    let start = binary.windows(GO_BUILD_INFO.len()).position(|bytes| bytes == GO_BUILD_INFO);
    let info = &binary[start.context("it is not a Go program")?..];
    let info = String::from_utf8_lossy(&info[..info.len().min(4096)]);
    let main = info.lines().find_map(|line| line.strip_prefix("mod\t"));
    let main = main.context("it names no Go module; build it by package, not by file")?;
    let mut fields = main.split('\t');
    let (module, version) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
    match UPSTREAMS.iter().find(|(id, ..)| module.split('/').any(|part| part == *id)) {
        Some((_, name, controller)) => Ok((name, controller, version.to_owned())),
        None => bail!("it is {module}, and none of {}", UPSTREAMS.map(|(id, ..)| id).join(", ")),
    }
}

/// Runs `program` on a network that has only loopback. A peer may listen on every interface, at a
/// fixed port, with no flag to stop it.
pub fn isolated(program: impl AsRef<OsStr>) -> Result<Command> {
    ensure!(
        on_path("unshare").is_some() && on_path("ip").is_some(),
        "a peer runs in a network namespace, which needs: apt-get install util-linux iproute2"
    );
    let mut command = Command::new("unshare");
    command.arg("--net");
    command.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    command.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "isolated"]).arg(program);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(modules: &str) -> Vec<u8> {
        [b"\x7fELF", GO_BUILD_INFO, modules.as_bytes()].concat()
    }

    #[test]
    fn a_peer_is_known_by_its_main_module() {
        let kro =
            program("cmd\nmod\texample.com/sigs/kro\tv0.9.3\t\ndep\texample.com/doplane\tv1\n");
        assert_eq!(upstream(&kro).unwrap(), ("kro", "graph-instance", "v0.9.3".to_owned()));
        for (binary, cause) in [
            (program("cmd\nmod\texample.com/mikro\tv1\t\n"), "it is example.com/mikro, and none"),
            (program("command-line-arguments\ndep\texample.com/kro\tv1\n"), "names no Go module"),
            (b"#!/bin/sh".to_vec(), "not a Go program"),
        ] {
            let error = upstream(&binary).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
