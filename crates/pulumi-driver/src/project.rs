//! The project file, `Pulumi.yaml`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde::de::IgnoredAny;

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// What a project file says, apart from the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The project's name.
    pub name: String,
    /// Its language, such as `yaml` or `nodejs`.
    pub runtime: String,
    has_packages: bool,
    settings_dir: PathBuf,
    extension: &'static str,
}

/// Why a folder is not a project.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each field is")]
pub enum ProjectError {
    #[error("there is no Pulumi.yaml in {0} or above it")]
    Missing(PathBuf),
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("{path} is not a project file: {detail}")]
    Invalid { path: PathBuf, detail: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    runtime: Runtime,
    packages: Option<IgnoredAny>,
    stack_config_dir: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Runtime {
    Name(String),
    WithOptions { name: String },
}

impl Project {
    /// Reads the nearest project file in or above `dir`, as the CLI does.
    ///
    /// # Errors
    /// If there is none, or it lacks a name or a runtime.
    pub fn load(dir: &Path) -> Result<Self, ProjectError> {
        let (folder, path, extension) = dir
            .ancestors()
            .flat_map(|dir| EXTENSIONS.map(|ext| (dir, dir.join(format!("Pulumi.{ext}")), ext)))
            .find(|(_, path, _)| path.is_file())
            .ok_or_else(|| ProjectError::Missing(dir.to_owned()))?;
        let text = match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(source) => return Err(ProjectError::Read { path, source }),
        };
        let file: File =
            serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                // The later lines quote the file.
                let detail = error.to_string().lines().next().unwrap_or_default().to_owned();
                ProjectError::Invalid { path, detail }
            })?;
        let (Runtime::Name(runtime) | Runtime::WithOptions { name: runtime }) = file.runtime;
        Ok(Self {
            name: file.name,
            runtime,
            has_packages: file.packages.is_some(),
            settings_dir: folder.join(file.stack_config_dir.unwrap_or_default()),
            extension,
        })
    }

    /// Whether `pulumi install` has anything to do that an operation would not do itself.
    pub fn needs_install(&self) -> bool {
        self.runtime != "yaml" || self.has_packages
    }

    /// Where the project keeps the settings of `stack`. The file need not exist.
    pub fn settings_file(&self, stack: &str) -> PathBuf {
        let name = stack.rsplit('/').next().unwrap_or(stack);
        let with = |extension| self.settings_dir.join(format!("Pulumi.{name}.{extension}"));
        let mut candidates = [self.extension].into_iter().chain(EXTENSIONS).map(with);
        candidates.find(|path| path.is_file()).unwrap_or_else(|| with(self.extension))
    }
}
