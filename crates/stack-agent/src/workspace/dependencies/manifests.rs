//! Finds the files of a source that decide what an install does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pulumi_driver::Project;
use serde_json::Value;

use crate::workspace::plans::digest;

const NODE: &[&str] = &[
    ".node-version",
    ".npmrc",
    ".nvmrc",
    ".pnpmfile.cjs",
    ".yarnrc",
    ".yarnrc.yml",
    "bun.lock",
    "bun.lockb",
    "bunfig.toml",
    "npm-shrinkwrap.json",
    "package-lock.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
];
const PYTHON: &[&str] = &[
    ".python-version",
    "Pipfile",
    "Pipfile.lock",
    "poetry.lock",
    "poetry.toml",
    "pyproject.toml",
    "requirements.txt",
    "setup.cfg",
    "setup.py",
    "uv.lock",
    "uv.toml",
];
const GO: &[&str] = &["go.mod", "go.sum", "go.work", "go.work.sum"];
const INSTALL_SCRIPTS: [&str; 7] =
    ["preinstall", "install", "postinstall", "prepublish", "preprepare", "prepare", "postprepare"];
const INJECTING: [&str; 3] = ["\"injected\"", "injectWorkspace", "inject-workspace"];
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 50_000;

/// The manifests and lock files, and the local packages that they name.
pub(in crate::workspace) struct Manifests {
    pub digest: blake3::Hash,
    /// Relative to the source's root.
    pub files: BTreeSet<PathBuf>,
}

/// `None` if an install may depend on the program's own code. `root` has no links in it.
pub(super) fn read(root: &Path, dir: &Path, project: &Project) -> io::Result<Option<Manifests>> {
    let names = match project.runtime.as_str() {
        "nodejs" | "bun" => NODE,
        "python" => PYTHON,
        "go" => GO,
        "yaml" => &[],
        // The install of any other language may compile the program.
        _ => return Ok(None),
    };
    let folder = root.join(dir);
    let main = project.main.as_ref().and_then(|main| folder.join(main).canonicalize().ok());
    let program = main.unwrap_or_else(|| folder.clone());
    let above = program.ancestors().chain(folder.ancestors()).filter(|it| it.starts_with(root));
    let mut pending: Vec<_> =
        above.clone().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect();
    if names == NODE {
        let packages = above.map(|it| it.join("package.json")).filter(|it| it.is_file());
        let is_used = |(index, it): &(usize, PathBuf)| *index == 0 || is_workspace(it);
        pending.extend(packages.enumerate().filter(is_used).map(|(_, package)| package));
    }
    let settings = strings(&project.install_settings).into_iter();
    let local = settings.filter(|text| text.starts_with("./") || text.starts_with("../"));
    pending.extend(local.map(|path| folder.join(path)));

    let (mut found, mut seen) = (BTreeMap::new(), BTreeSet::new());
    while let Some(path) = pending.pop() {
        // What is missing counts by its absence, and no commit changes what lies outside.
        let Some(real) = path.canonicalize().ok().filter(|it| it.starts_with(root)) else {
            continue;
        };
        if real.is_dir() && program.starts_with(&real) || found.len() > MAX_FILES {
            return Ok(None);
        }
        if seen.insert(real.clone()) {
            pending.extend(if real.is_dir() {
                entries(&real)?
            } else {
                named_by(&real, &program)?
            });
        }
        found.insert(relative(root, &path), relative(root, &real));
    }

    let mut hasher = blake3::Hasher::new();
    let settings = (dir.to_string_lossy(), &project.install_settings);
    hasher.update(serde_json::json!(settings).to_string().as_bytes());
    for (path, real) in &found {
        for name in [path, real] {
            hasher.update(name.as_os_str().as_encoded_bytes()).update(b"\0");
        }
        if root.join(real).is_file() {
            hasher.update(digest(File::open(root.join(real))?)?.as_bytes());
        }
    }
    Ok(Some(Manifests { digest: hasher.finalize(), files: found.into_values().collect() }))
}

/// What else an install reads because of `file`. Naming too much only costs an install.
fn named_by(file: &Path, program: &Path) -> io::Result<Vec<PathBuf>> {
    let folder = file.parent().unwrap_or(file);
    Ok(match file.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        // pnpm then copies a workspace's packages, and does not link to them.
        "package.json" | "pnpm-workspace.yaml" | ".npmrc"
            if text(file).is_ok_and(|text| INJECTING.iter().any(|word| text.contains(word))) =>
        {
            program.ancestors().map(Path::to_owned).collect()
        }
        "package.json" => {
            let package: Value = serde_json::from_str(&text(file)?).unwrap_or_default();
            let sections = package.as_object().into_iter().flatten().filter(|(name, _)| {
                name.ends_with("ependencies")
                    || ["overrides", "resolutions", "pnpm"].contains(&name.as_str())
            });
            let versions = sections.flat_map(|(_, section)| strings(section));
            let paths = versions.map(without_scheme).filter(|path| !path.is_empty());
            let mut named: Vec<_> = paths.map(|path| folder.join(path)).collect();
            // A script may build anything from the package's code.
            if INSTALL_SCRIPTS.iter().any(|name| package["scripts"][name].is_string()) {
                named.push(folder.to_owned());
            }
            if is_workspace(file) {
                named.extend(members(folder, "package.json")?);
            }
            named
        }
        "pyproject.toml" => {
            let text = text(file)?;
            let parts: Vec<_> = text.split(['"', '\'']).collect();
            let is_path = |before: &str| before.trim_end_matches([' ', '=']).ends_with("path");
            let paths = parts.windows(2).filter_map(|pair| match pair[1].split_once("file:") {
                Some((_, path)) => Some(path),
                None => is_path(pair[0]).then_some(pair[1]),
            });
            let mut named: Vec<_> = paths.map(|path| folder.join(path)).collect();
            if text.contains("[tool.uv.workspace]") {
                named.extend(members(folder, "pyproject.toml")?);
            }
            named
        }
        _ if file
            .extension()
            .is_some_and(|it| ["txt", "in", "pip"].iter().any(|known| it == *known)) =>
        {
            let text = text(file)?;
            let lines = text.lines().filter_map(|line| line.split('#').next());
            let words = lines.flat_map(|line| line.split([' ', '\t', '=', '@', '[', ';']));
            // pip looks for another list beside this one, and for a package where it runs.
            let words = words.map(without_scheme).filter(|word| !word.is_empty());
            let paths = words.flat_map(|word| [folder.join(word), program.join(word)]);
            paths.filter(|path| path.exists()).collect()
        }
        _ => Vec::new(),
    })
}

fn is_workspace(package: &Path) -> bool {
    let parsed = text(package).ok().and_then(|text| serde_json::from_str::<Value>(&text).ok());
    parsed.is_some_and(|it| !it["workspaces"].is_null())
        || package.with_file_name("pnpm-workspace.yaml").is_file()
}

/// Every file called `name` under `folder`.
fn members(folder: &Path, name: &str) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        found.extend(Some(folder.join(name)).filter(|file| file.is_file()));
        folders.extend(entries(&folder)?.into_iter().filter(|it| !it.is_symlink() && it.is_dir()));
    }
    Ok(found)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let all =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(all.into_iter().filter(|path| !path.ends_with(".git")).collect())
}

fn text(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_MANIFEST_BYTES).read_to_end(&mut bytes)?;
    // PowerShell writes `pip freeze` in UTF-16, whose ASCII is left once the zeros are gone.
    Ok(String::from_utf8_lossy(&bytes).replace(['\u{feff}', '\u{fffd}', '\0'], ""))
}

fn without_scheme(text: &str) -> &str {
    ["file:", "link:", "portal:"].iter().find_map(|it| text.strip_prefix(it)).unwrap_or(text)
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn relative(root: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(root).unwrap_or(path).to_owned()
}
