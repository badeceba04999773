//! Pulumi's hosts and SDKs for Node.js and Python, as `xtask/tools/pulumi-languages` pins them.
//!
//! A host on `PATH` is preferred, so that you can test with a current one.

use std::error::Error;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use aws_lc_rs::digest::{SHA256, digest};
use reconcile_testkit::tools::Tool;

use crate::go::{self, Recipe};

pub(super) type Provided = Result<PathBuf, Box<dyn Error + Send + Sync>>;

const MODULE: &str = "pulumi-languages";

/// The host for JavaScript and TypeScript.
pub const NODE_HOST: Tool = Tool::custom("pulumi-language-nodejs", |name, cache| {
    on_path(name).map_or_else(|| Ok(go::ensure(name, NODE_RECIPE, cache)?), Ok)
});
/// The script that serves a Node.js program's dynamic providers.
pub const NODE_DYNAMIC: Tool = Tool::custom("pulumi-resource-pulumi-nodejs", |name, cache| {
    script(name, &from_cli_sdk(&format!("nodejs/dist/{name}"))?, cache)
});
/// A folder with `node_modules/@pulumi/pulumi`, for a program to link to.
pub const NODE_SDK: Tool = Tool::custom("pulumi-sdk-nodejs", node_sdk);
/// The host for Python. Its projects must keep their packages in `venv`.
pub const PYTHON_HOST: Tool = Tool::custom("pulumi-language-python", |name, cache| {
    on_path(name).map_or_else(|| python_host(name, cache), Ok)
});
/// A folder with the package `pulumi`, for `PYTHONPATH`.
pub const PYTHON_SDK: Tool = Tool::custom("pulumi-sdk-python", python_sdk);

/// What a TypeScript program needs beside the CLI.
pub const NODE: &[Tool] = &[NODE_HOST, NODE_DYNAMIC, NODE_SDK];
/// What a Python program needs beside the CLI.
pub const PYTHON: &[Tool] = &[PYTHON_HOST, PYTHON_SDK];

const NODE_RECIPE: Recipe = Recipe {
    module: MODULE,
    package: "github.com/pulumi/pulumi/sdk/v3/nodejs/cmd/pulumi-language-nodejs",
    version: None,
    stand_in: None,
};
const PYTHON_RECIPE: Recipe = Recipe {
    package: "github.com/pulumi/pulumi/sdk/v3/python/cmd/pulumi-language-python",
    ..NODE_RECIPE
};

/// Our own links to it do not count: `cargo xtask tools` prints a folder of those for `PATH`.
fn on_path(name: &str) -> Option<PathBuf> {
    let candidates =
        env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(name)).collect::<Vec<_>>();
    let is_ours = |path: &Path| path.to_string_lossy().contains("/fixpoint/tools/");
    candidates.into_iter().find(|path| path.is_file() && !is_ours(path))
}

/// This host takes a project's options as flags only, which the CLI no longer passes.
fn python_host(name: &str, cache: &Path) -> Provided {
    let host = go::ensure("pulumi-language-python-host", PYTHON_RECIPE, cache)?;
    let executor = "pulumi-language-python-exec";
    let executor = script(executor, &from_cli_sdk(&format!("python/cmd/{executor}"))?, cache)?;
    let (host, executor) = (quoted(&host), quoted(&executor));
    let flags = format!("-root=\"$PWD\" -virtualenv=venv -use-executor={executor}");
    script(name, format!("#!/bin/sh\nexec {host} {flags} \"$@\"\n").as_bytes(), cache)
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

/// A file of the SDK that belongs to the pinned CLI.
fn from_cli_sdk(file: &str) -> Result<Vec<u8>, Box<dyn Error + Send + Sync>> {
    let sdk = go::dependency("github.com/pulumi/pulumi/sdk/v3", &go::module("pulumi")?)?;
    Ok(fs::read(sdk.join(file))?)
}

fn script(name: &str, text: &[u8], cache: &Path) -> Provided {
    let folder = filled_once(name, text, cache, |folder| {
        fs::write(folder.join(name), text)?;
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))
    });
    Ok(folder?.join(name))
}

fn node_sdk(name: &str, cache: &Path) -> Provided {
    let sources = go::module(MODULE)?;
    filled_once(name, &fs::read(sources.join("package-lock.json"))?, cache, |folder| {
        for file in ["package.json", "package-lock.json"] {
            fs::copy(sources.join(file), folder.join(file))?;
        }
        let mut npm = Command::new("npm");
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(folder);
        run(&mut npm, "Node.js 20 or later, with npm")
    })
}

fn python_sdk(name: &str, cache: &Path) -> Provided {
    python_packages(name, MODULE, cache)
}

/// A folder for `PYTHONPATH`, with what `requirements.txt` in `module` pins.
pub(super) fn python_packages(name: &str, module: &str, cache: &Path) -> Provided {
    const NEEDS: &str = "Python 3.11 or later, with pip and venv";
    let requirements = go::module(module)?.join("requirements.txt");
    // Compiled packages fit one version of Python.
    let version = Command::new("python3").arg("--version").output().map(|output| output.stdout);
    let key = [fs::read(&requirements)?, version.unwrap_or_default()].concat();
    filled_once(name, &key, cache, |folder| {
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target"]);
        run(pip.arg(folder).arg("--requirement").arg(&requirements), NEEDS)
    })
}

/// A folder under `cache` that `fill` has filled, now or for the same `key` before.
pub(super) fn filled_once(
    name: &str,
    key: &[u8],
    cache: &Path,
    fill: impl FnOnce(&Path) -> io::Result<()>,
) -> Provided {
    let folder = cache.join(format!("{name}-{}", hex::encode(&digest(&SHA256, key).as_ref()[..6])));
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join(format!(".{name}-lock")))?;
    lock.lock()?;
    if !folder.is_dir() {
        let partial = tempfile::tempdir_in(cache)?;
        fill(partial.path())?;
        fs::rename(partial.keep(), &folder)?;
    }
    Ok(folder)
}

fn run(command: &mut Command, needs: &str) -> io::Result<()> {
    let said = match command.output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!("it needs {needs} on PATH; {command:?} failed: {said}")))
}
