//! The variables and files that one plugin runs with.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::Settings;
use crate::protocol::{Code, Credentials, Failure, Setup};

/// Each would change which program runs, or where programs come from.
const RESERVED: [&str; 12] = [
    "PATH",
    "PULUMI_HOME",
    "PULUMI_DEBUG_PROVIDERS",
    "PULUMI_IGNORE_AMBIENT_PLUGINS",
    "BASH_ENV",
    "NODE_OPTIONS",
    "NODE_PATH",
    "PYTHONHOME",
    "PYTHONPATH",
    "JAVA_TOOL_OPTIONS",
    "GIT_EXEC_PATH",
    "GIT_ASKPASS",
];
const RESERVED_PREFIXES: [&str; 5] = ["LD_", "DYLD_", "GIT_SSH", "GIT_CONFIG", "PULUMI_PLUGIN_"];
/// Linux takes no longer `NAME=VALUE`.
const MAX_VARIABLE_BYTES: usize = 128 * 1024 - 1;

/// Its files go when it is dropped.
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    folder: TempDir,
}

impl Environment {
    pub fn new(
        settings: &Settings,
        credentials: &Credentials,
        setup: &Setup,
    ) -> Result<Self, Failure> {
        let mut variables = credentials.0.clone();
        variables.retain(|key, _| !setup.files.values().any(|filed| filed == key));
        let mut files = BTreeMap::new();
        files
            .extend(variables.remove("KUBECONFIG_CONTENT").map(|it| ("KUBECONFIG".to_owned(), it)));
        for (variable, key) in &setup.files {
            let invalid = |fault: &str| {
                Failure::new(Code::InvalidSpec, format!("credentialFiles: {variable:?} {fault}"))
            };
            if let Some(fault) = fault(variable, "") {
                return Err(invalid(fault));
            }
            let content = credentials.0.get(key);
            let content = content.ok_or_else(|| invalid(&format!("needs the key {key}")))?;
            files.insert(variable.clone(), content.clone());
        }
        for (name, value) in &variables {
            if let Some(fault) = fault(name, value) {
                return Err(Failure::new(
                    Code::InvalidSpec,
                    format!("credentials key {name:?} {fault}"),
                ));
            }
        }
        Self::write(&settings.scratch, variables, &files).map_err(|error| {
            Failure::new(Code::PluginFailed, format!("cannot write to the work folder: {error}"))
        })
    }

    fn write(
        scratch: &Path,
        mut variables: BTreeMap<String, String>,
        files: &BTreeMap<String, String>,
    ) -> io::Result<Self> {
        let folder = TempDir::with_prefix_in("plugin-", scratch)?;
        let mut name = |variable: &str, file: &str| {
            let path = folder.path().join(file);
            variables.insert(variable.into(), path.to_string_lossy().into_owned());
            path
        };
        // What the CLI downloads or saves with these credentials stays out of the shared cache.
        fs::create_dir(name("PULUMI_HOME", "home"))?;
        for (at, (variable, content)) in files.iter().enumerate() {
            // A variable's name is the user's text, and so no file's.
            let is_kubeconfig = variable == "KUBECONFIG";
            let file =
                if is_kubeconfig { "kubeconfig".into() } else { format!("credentials-{at}") };
            let path = name(variable, &file);
            let mut file =
                fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
            io::Write::write_all(&mut file, content.as_bytes())?;
        }
        Ok(Self { variables, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Lets the CLI find the installed plugins in its own home.
    pub fn link_plugins(&self, settings: &Settings) {
        let home = self.folder().join("home/plugins");
        for (_, folder) in
            settings.shelves().iter().flat_map(|shelf| super::cache::installed(shelf))
        {
            let copy = home.join(folder.file_name().unwrap_or_default());
            // The CLI ignores a folder that is itself a link. What fails here, it downloads.
            if fs::create_dir_all(&copy).is_ok() {
                for file in entries(&folder) {
                    let _ = symlink(&file, copy.join(file.file_name().unwrap_or_default()));
                }
            }
        }
    }
}

/// What is in `folder`, or nothing if it cannot be listed.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn fault(name: &str, value: &str) -> Option<&'static str> {
    if RESERVED.contains(&name) || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        Some("is refused, as it could change which program runs")
    } else if name.is_empty() || name.contains(['=', '\0']) {
        Some("cannot name an environment variable")
    } else if value.contains('\0') {
        Some("holds a NUL byte, which an environment variable cannot")
    } else if name.len() + 1 + value.len() > MAX_VARIABLE_BYTES {
        Some("exceeds 128 KiB, the limit of an environment variable")
    } else {
        None
    }
}
