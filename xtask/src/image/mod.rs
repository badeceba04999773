//! `cargo xtask image`

mod archive;
pub mod catalog;
mod git;
mod nodejs;
pub mod program;
mod push;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use archive::Archive;
use catalog::Image;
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

pub fn build(image: &Image, profile: &str) -> Result<Archive> {
    let path = (image.build)(image.program, profile)?;
    let unfit = || format!("cannot put {} in an image", path.display());
    let program = fs::read(&path).with_context(unfit)?;
    let read = |&tool: &Tool| Ok((tool.name(), fs::read(tools::path(tool)?)?));
    let mut companions = image.companions.iter().map(read).collect::<Result<Vec<_>>>()?;
    let (paths, contents): (Vec<_>, Vec<_>) = (image.extras)(profile)?.into_iter().unzip();
    companions.extend(paths.iter().map(String::as_str).zip(contents));
    Archive::assemble(&archive::Contents {
        program_name: image.program,
        architecture: program::architecture(&program).with_context(unfit)?,
        program: &program,
        companions: &companions,
        // A development build is large and goes no further than this machine.
        gzip: profile != "dev",
    })
}

pub fn repository(registry: &str, name: &str) -> String {
    format!("{}/{name}", registry.trim_end_matches('/'))
}

pub fn archive_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.tar"))
}
