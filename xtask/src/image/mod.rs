//! `cargo xtask image`

pub mod archive;
pub mod catalog;
pub mod git;
mod moto;
mod nodejs;
pub mod program;
pub mod push;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use archive::Archive;
use catalog::{Files, Image, System};
pub use push::{push, reference};
use reconcile_testkit::tools::{self, Tool};

use crate::workspace;

/// Where an image that was loaded from its archive lives. No node would pull it from elsewhere.
pub const LOCAL: &str = "localhost/fixpoint";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// The image to build [default: every controller's]
    name: Option<String>,
    /// Name the images REGISTRY/NAME, as in registry.example.com/team/NAME
    #[arg(long, default_value = LOCAL)]
    registry: String,
    /// Also push them there
    #[arg(long, requires = "registry")]
    push: bool,
    /// The images' tag
    #[arg(long, default_value = VERSION)]
    tag: String,
    /// The cargo profile
    #[arg(long, default_value = "release")]
    profile: String,
    /// The folder for the archives [default: dist/images]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = args.output.clone().unwrap_or_else(|| workspace::root().join("dist/images"));
    for image in catalog::select(args.name.as_deref())? {
        let repository = repository(&args.registry, image.name);
        let reference = reference(&repository, &args.tag)?;
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let (archive, path) = (build(image, &args.profile)?, archive_path(&folder, image.name));
        archive.write(&path, &repository, &args.tag)?;
        if args.push {
            push(&archive, &reference)?;
        }
        println!("{reference}@{} {}", archive.digest(), path.display());
    }
    Ok(())
}

/// Where the files of an image come from.
pub trait Source {
    /// A static program of ours.
    fn program(&self, package: &str, binary: &str) -> Result<PathBuf>;
    fn companion(&self, tool: Tool) -> Result<PathBuf>;
    /// `git`, `ssh` and a shell, with their libraries.
    fn git(&self) -> Result<Files>;
}

/// A checkout, and the programs of this machine.
struct Local<'a> {
    root: &'a Path,
    profile: &'a str,
}

impl Source for Local<'_> {
    fn program(&self, package: &str, binary: &str) -> Result<PathBuf> {
        program::check_host()?;
        workspace::build_static(self.root, package, binary, self.profile)
    }

    fn companion(&self, tool: Tool) -> Result<PathBuf> {
        Ok(tools::path(tool)?)
    }

    fn git(&self) -> Result<Files> {
        git::files()
    }
}

pub fn build(image: &Image, profile: &str) -> Result<Archive> {
    build_from(workspace::root(), image, profile)
}

/// Builds an image for this machine, with the programs of the checkout at `root`.
pub fn build_from(root: &Path, image: &Image, profile: &str) -> Result<Archive> {
    assemble(image, &Local { root, profile }, profile)
}

pub fn assemble(image: &Image, source: &impl Source, profile: &str) -> Result<Archive> {
    let read = |path: PathBuf| {
        fs::read(&path).with_context(|| format!("cannot put {} in an image", path.display()))
    };
    let program = read(source.program(image.package, image.program)?)?;
    // By path, as git and Node.js share libraries.
    let mut files = BTreeMap::new();
    for &name in image.helpers {
        files.insert(name.to_owned(), read(source.program(name, name)?)?);
    }
    for &tool in image.companions {
        files.insert(tool.name().to_owned(), read(source.companion(tool)?)?);
    }
    if image.system == System::Moto {
        files.extend(moto::files()?);
    } else if image.system != System::None {
        files.extend(source.git()?);
    }
    if image.system == System::GitAndNode {
        files.extend(nodejs::files()?);
    }
    let (paths, contents): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    Archive::assemble(&archive::Contents {
        program_name: image.program,
        architecture: program::architecture(&program)
            .with_context(|| format!("cannot put {} in an image", image.program))?,
        program: &program,
        companions: &paths.iter().map(String::as_str).zip(contents).collect::<Vec<_>>(),
        gzip: compresses(profile),
    })
}

/// A development build is large and goes no further than this machine.
pub fn compresses(profile: &str) -> bool {
    profile != "dev"
}

pub fn repository(registry: &str, name: &str) -> String {
    format!("{}/{name}", registry.trim_end_matches('/'))
}

pub fn archive_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.tar"))
}
