//! Runs every program of a release, as unpacked from the files that users get.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use pulumi_testkit::programs::{PULUMI, PULUMI_YAML};

use super::architecture::Architecture;
use super::cli;
use super::record::Record;
use crate::command::line;
use crate::controller;
use crate::image::catalog::{self, Image, Role, System};
use crate::image::{Archive, VERSION, program};

pub fn run(record: &Record, folder: &Path) -> Result<()> {
    for image in catalog::select(None)? {
        let index = Archive::read(&folder.join(record.image_file(image.name)))?;
        for architecture in Architecture::ALL {
            let root = tempfile::tempdir()?;
            index.unpack(architecture.name(), root.path())?;
            Root { architecture, folder: root.path() }
                .check_image(image)
                .with_context(|| format!("{} does not work on {architecture}", image.name))?;
            println!("ok: {} runs on {architecture}", image.name);
        }
    }
    for architecture in Architecture::ALL {
        let (file, root) = (cli::file(architecture), tempfile::tempdir()?);
        tar::Archive::new(GzDecoder::new(File::open(folder.join(&file))?)).unpack(&root)?;
        let root = Root { architecture, folder: root.path() };
        prints(root.command("fixpoint")?.arg("--version"), VERSION)?;
        // The plugin starts `fixpoint`, which an emulated program cannot do on every machine.
        let mut plugin = root.command("kubectl-fixpoint")?;
        if architecture.is_native() {
            prints(plugin.arg("--version"), VERSION)?;
        }
        println!("ok: {file} runs");
    }
    Ok(())
}

struct Root<'a> {
    architecture: Architecture,
    folder: &'a Path,
}

impl Root<'_> {
    fn check_image(&self, image: &Image) -> Result<()> {
        for (_, binary) in image.programs() {
            prints(self.command(binary)?.arg("--version"), VERSION)?;
        }
        for tool in image.companions {
            let mut command = self.command(tool.name())?;
            match tool.name() {
                name if name == PULUMI.name() => {
                    command.env("PULUMI_SKIP_UPDATE_CHECK", "true").env("HOME", self.folder);
                    prints(command.arg("version"), "v3.")?;
                }
                name if name == PULUMI_YAML.name() => prints(command.arg("-help"), "-tracing")?,
                name => anyhow::bail!("nothing checks {name}"),
            }
        }
        if image.system != System::None {
            self.check_git()?;
        }
        if image.role == Role::Controller {
            let command = || self.architecture.command(&self.folder.join(image.program));
            let starts = controller::check_starts(image.program, command);
            tokio::runtime::Runtime::new()?.block_on(starts)?;
        }
        Ok(())
    }

    fn check_git(&self) -> Result<()> {
        let loader = self.folder.join(self.architecture.loader());
        let command = |line: &[&str]| {
            let mut command = self.architecture.loader_command(&loader, self.folder);
            command.args(line);
            command
        };
        prints(&mut command(&["bin/sh", "-c", "echo $((6 * 7))"]), "42")?;
        prints(&mut command(&["usr/bin/git", "--version"]), "git version")?;
        prints(&mut command(&["usr/bin/ssh", "-V"]), "OpenSSH")?;
        prints(
            &mut command(&["usr/bin/ssh-keygen", "-t", "ed25519", "-N", "", "-f", "key"]),
            "SHA256",
        )?;
        // Without an address it only says how it is used, for which all its libraries must load.
        let helper = command(&["usr/lib/git-core/git-remote-https"]).output()?;
        let said = String::from_utf8_lossy(&helper.stderr);
        ensure!(said.contains("usage"), "git-remote-https said {said:?}");
        Ok(())
    }

    /// Fails unless the program is static and for this architecture.
    fn command(&self, name: &str) -> Result<Command> {
        let path = self.folder.join(name);
        let content = std::fs::read(&path).with_context(|| format!("cannot read {name}"))?;
        let actual =
            program::architecture(&content).with_context(|| format!("cannot ship {name}"))?;
        ensure!(actual == self.architecture.name(), "{name} is for {actual}");
        let mut command = self.architecture.command(&path);
        command.current_dir(self.folder);
        Ok(command)
    }
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run `{}`", line(command)))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success() && said.contains(expected),
        "`{}` should print {expected:?}. It ended with {}:\n{said}",
        line(command),
        output.status,
    );
    Ok(())
}
