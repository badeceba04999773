//! The processors that a release is for, and how this machine builds and runs their programs.

use std::path::Path;
use std::process::Command;
use std::{env, fmt};

use anyhow::{Result, ensure};

use crate::command::{Run, on_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// Its name in OCI, Go, Debian and krew.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// Its name in Rust, GCC and QEMU.
    fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn is_native(self) -> bool {
        self.machine() == env::consts::ARCH
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.machine())
    }

    /// The prefix of its compiler, and Debian's folder for its libraries.
    pub fn triplet(self) -> String {
        format!("{}-linux-gnu", self.machine())
    }

    pub fn compiler(self) -> String {
        format!("{}-gcc", self.triplet())
    }

    /// The package whose glibc goes into static programs.
    pub fn libc_package(self) -> String {
        if self.is_native() {
            format!("libc6-dev:{self}")
        } else {
            format!("libc6-dev-{self}-cross")
        }
    }

    /// Where dynamic programs expect their loader, without the leading slash.
    pub fn loader(self) -> &'static str {
        match self {
            Self::Amd64 => "lib64/ld-linux-x86-64.so.2",
            Self::Arm64 => "lib/ld-linux-aarch64.so.1",
        }
    }

    fn emulator(self) -> String {
        format!("qemu-{}", self.machine())
    }

    /// Runs a static program with an empty environment, emulated if need be.
    pub fn command(self, program: &Path) -> Command {
        let mut command = if self.is_native() {
            Command::new(program)
        } else {
            let emulator = self.emulator();
            let mut command = Command::new(on_path(&emulator).unwrap_or_else(|| emulator.into()));
            command.arg(program);
            command
        };
        command.env_clear();
        command
    }

    /// `loader`, set to prefer the libraries under `root`. A dynamic program goes after it.
    pub fn loader_command(self, loader: &Path, root: &Path) -> Command {
        let mut command = self.command(loader);
        // Relative, as a colon in `root` would split the list.
        let libraries = format!("./lib/{0}:./usr/lib/{0}", self.triplet());
        command.current_dir(root).args(["--inhibit-cache", "--library-path", &libraries]);
        command
    }

    /// Fails, before any long build, unless this machine can build and run its programs.
    pub fn check_host(self) -> Result<()> {
        if self.is_native() {
            return Ok(());
        }
        let target = self.rust_target();
        let library = ["--print", "target-libdir", "--target", &target];
        let library = Command::new("rustc").args(library).stdout_text()?;
        ensure!(Path::new(&library).is_dir(), "{self} needs `rustup target add {target}`");
        ensure!(
            on_path(&self.compiler()).is_some() && on_path(&self.emulator()).is_some(),
            "{self} needs `apt-get install gcc-{} {} qemu-user`",
            self.triplet().replace('_', "-"),
            self.libc_package(),
        );
        Ok(())
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
