//! Installs pinned, checksummed programs from conda-forge into a per-user cache.
//!
//! Any number of threads and processes may install at once: each package is fetched once, and an
//! interrupted install leaves nothing that a later one trusts. Progress goes to standard error.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FIXPOINT_ETCD`, `FIXPOINT_KUBE_APISERVER`, ... | Use this program, and install nothing for it |
//! | `FIXPOINT_TOOLS_DIR` | Use the programs that this folder holds; install the rest |
//! | `FIXPOINT_CONDA_CHANNEL` | A mirror of conda-forge. The checksums still apply |
//! | `XDG_CACHE_HOME` | The cache is `fixpoint/tools` under it, by default under `~/.cache` |

mod package;
mod pins;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io, thread};

use aws_lc_rs::digest;
use pins::Origin;
pub use pins::Tool;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";

/// Why a program is not available.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each field is")]
pub enum Error {
    #[error("{variable} names {path}, which is not a {expected}")]
    BadOverride { variable: String, path: PathBuf, expected: &'static str },
    #[error("{} is pinned for x86-64 Linux only; install it and set {} to its path", .0.name(), .0.variable())]
    UnsupportedPlatform(Tool),
    #[error("there is no cache folder for the tools: set HOME or XDG_CACHE_HOME")]
    NoCache,
    #[error("cannot download {url} (FIXPOINT_CONDA_CHANNEL selects a mirror)")]
    Download { url: String, source: io::Error },
    #[error("{url} has SHA-256 {actual}, not the pinned {expected}; nothing was installed from it")]
    Checksum { url: String, expected: &'static str, actual: String },
    #[error("cannot provide {program}")]
    Custom { program: &'static str, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot install into {path}")]
    Io { path: PathBuf, source: io::Error },
}

/// Returns the path of `tool`, installing it first if need be. Blocks.
///
/// # Errors
/// If an override names nothing, or the package cannot be fetched, verified or stored.
pub fn path(tool: Tool) -> Result<PathBuf, Error> {
    Ok(install(&[tool])?.join(tool.name()))
}

/// Installs those of `tools` that are missing, and returns a folder that holds them all. Blocks.
///
/// # Errors
/// If an override names nothing, or a package cannot be fetched, verified or stored.
pub fn install(tools: &[Tool]) -> Result<PathBuf, Error> {
    let cache = cache()?;
    // Own threads also keep the blocking HTTP client away from the caller's async runtime.
    let programs = thread::scope(|scope| {
        let packages: Vec<_> = tools
            .chunk_by(|a, b| a.package_file() == b.package_file())
            .map(|tools| {
                scope.spawn(|| tools.iter().map(|&tool| locate(tool, &cache)).collect::<Vec<_>>())
            })
            .collect();
        packages
            .into_iter()
            .flat_map(|task| task.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect::<Result<Vec<_>, _>>()
    })?;

    // Named for its content, so that runs with different overrides do not disturb each other.
    let selection = digest::digest(&digest::SHA256, format!("{programs:?}").as_bytes());
    let folder = cache.join("bin").join(hex::encode(&selection.as_ref()[..6]));
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    for (tool, program) in tools.iter().zip(programs) {
        match symlink(program, folder.join(tool.name())) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => result.map_err(at(&folder))?,
        }
    }
    Ok(folder)
}

/// Returns the top-level `folder` of the conda-forge package `file`, installing it first if need
/// be. It is for a [custom](Tool::custom) tool that is not in its package's `bin`. Blocks.
///
/// # Errors
/// If the package cannot be fetched, verified or stored.
pub fn unpacked(file: &'static str, sha256: &'static str, folder: &str) -> Result<PathBuf, Error> {
    let (package, wanted) = (pins::Package { file, sha256 }, format!("{folder}/"));
    Ok(package::ensure(package, &[&wanted], &channel(), &cache()?)?.join(folder))
}

fn locate(tool: Tool, cache: &Path) -> Result<PathBuf, Error> {
    if let Some(program) = pointed_to(&tool.variable(), "file", Path::is_file)? {
        return Ok(program);
    }
    let folder = pointed_to("FIXPOINT_TOOLS_DIR", "folder", Path::is_dir)?;
    if let Some(program) = folder.map(|folder| folder.join(tool.name())).filter(|p| p.is_file()) {
        return Ok(program);
    }
    match tool.origin {
        Origin::Custom(provide) => provide(tool.name(), cache)
            .map_err(|source| Error::Custom { program: tool.name(), source }),
        _ if !is_pinned_platform() => Err(Error::UnsupportedPlatform(tool)),
        Origin::Conda(package) => {
            Ok(package::ensure(package, &package.programs(), &channel(), cache)?.join(tool.name()))
        }
        Origin::Go => Ok(package::ensure(pins::GO, &["go/"], &channel(), cache)?.join("go/bin/go")),
    }
}

fn is_pinned_platform() -> bool {
    (env::consts::OS, env::consts::ARCH) == ("linux", "x86_64")
}

fn channel() -> String {
    let mirror = env::var("FIXPOINT_CONDA_CHANNEL").ok().filter(|url| !url.is_empty());
    mirror.unwrap_or_else(|| CHANNEL.to_owned())
}

fn pointed_to(
    variable: &str,
    expected: &'static str,
    fits: fn(&Path) -> bool,
) -> Result<Option<PathBuf>, Error> {
    match path_variable(variable) {
        Some(path) if !fits(&path) => {
            Err(Error::BadOverride { variable: variable.to_owned(), path, expected })
        }
        path => Ok(path),
    }
}

fn cache() -> Result<PathBuf, Error> {
    let base = path_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.ok_or(Error::NoCache)?.join("fixpoint/tools"))
}

/// The variable as an absolute path. Empty counts as unset.
fn path_variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Io { path: path.to_owned(), source }
}
