//! The project file, `Pulumi.yaml`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

/// What a project file says, apart from the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The project's name.
    pub name: String,
    /// Its language, such as `yaml` or `nodejs`.
    pub runtime: String,
    /// The URL of the backend that it names.
    pub backend: Option<String>,
    /// Where its program is, if not in its own folder.
    pub main: Option<PathBuf>,
    /// The sections that bear on an install: `runtime`, `packages` and `plugins`.
    pub install_settings: Value,
    has_packages: bool,
    settings_dir: PathBuf,
    extension: &'static str,
}

/// Why a folder is not a project.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each field is")]
pub enum ProjectError {
    #[error("there is no Pulumi.yaml in {0}")]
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
    main: Option<PathBuf>,
    packages: Option<Value>,
    plugins: Option<Value>,
    stack_config_dir: Option<PathBuf>,
    config: Option<Config>,
    backend: Option<Backend>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Config {
    /// The older spelling of `stackConfigDir`.
    Folder(PathBuf),
    Declarations(IgnoredAny),
}

#[derive(Deserialize)]
struct Backend {
    url: Option<String>,
}

#[derive(Deserialize)]
struct Settings {
    environment: Environment,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Environment {
    Names(Vec<String>),
    Definition { imports: Vec<String> },
}

/// The ESC environments that the text of a stack's settings file imports.
pub fn imported_environments(settings: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(settings);
    match serde_saphyr::from_str::<Settings>(text.trim_start_matches('\u{feff}')) {
        Ok(Settings {
            environment: Environment::Names(names) | Environment::Definition { imports: names },
        }) => names,
        // If it is malformed, the CLI says so.
        Err(_) => Vec::new(),
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Runtime {
    Name(String),
    WithOptions { name: String, options: Option<Value> },
}

impl Project {
    /// Reads the project file in `dir`. The CLI would also look above it, and find another project.
    ///
    /// # Errors
    /// If there is none, or it lacks a name or a runtime.
    pub fn load(dir: &Path) -> Result<Self, ProjectError> {
        let (path, extension) = EXTENSIONS
            .into_iter()
            .map(|extension| (dir.join(format!("Pulumi.{extension}")), extension))
            .find(|(path, _)| path.is_file())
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
        let (runtime, options) = match file.runtime {
            Runtime::Name(name) => (name, None),
            Runtime::WithOptions { name, options } => (name, options),
        };
        let folder = match file.config {
            Some(Config::Folder(folder)) => Some(folder),
            _ => file.stack_config_dir,
        };
        Ok(Self {
            name: file.name,
            main: file.main,
            install_settings: json!([runtime, options, file.packages, file.plugins]),
            runtime,
            backend: file.backend.and_then(|backend| backend.url).filter(|url| !url.is_empty()),
            has_packages: file.packages.is_some(),
            settings_dir: dir.join(folder.unwrap_or_default()),
            extension,
        })
    }

    /// Whether `pulumi install` has anything to do that an operation would not do itself.
    pub fn needs_install(&self) -> bool {
        self.runtime != "yaml" || self.has_packages
    }

    /// Whether the CLI would find `settings_file` by itself. It looks for one extension only.
    pub fn is_found_by_cli(&self, settings_file: &Path) -> bool {
        settings_file.extension().is_some_and(|extension| extension == self.extension)
    }

    /// Where the project keeps the settings of `stack`. The file need not exist.
    pub fn settings_file(&self, stack: &str) -> PathBuf {
        let name = stack.rsplit('/').next().unwrap_or(stack);
        let with = |extension| self.settings_dir.join(format!("Pulumi.{name}.{extension}"));
        let mut candidates = [self.extension].into_iter().chain(EXTENSIONS).map(with);
        candidates.find(|path| path.is_file()).unwrap_or_else(|| with(self.extension))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_names_its_backend_and_its_settings_folder_and_is_not_looked_for_above() {
        let root = tempfile::tempdir().unwrap();
        let load = |more: &str| {
            let text = format!("name: app\nruntime: yaml\n{more}");
            fs::write(root.path().join("Pulumi.yaml"), text).unwrap();
            Project::load(root.path()).unwrap()
        };
        for (more, file) in [
            ("config: old", "old/Pulumi.dev.yaml"),
            ("stackConfigDir: new\nconfig: {size: 1}", "new/Pulumi.dev.yaml"),
            ("config:\nbackend:", "Pulumi.dev.yaml"),
        ] {
            assert_eq!(load(more).settings_file("acme/app/dev"), root.path().join(file));
        }
        assert_eq!(load("backend: {url: 's3://b'}").backend.as_deref(), Some("s3://b"));
        fs::create_dir(root.path().join("below")).unwrap();
        assert!(matches!(Project::load(&root.path().join("below")), Err(ProjectError::Missing(_))));
    }

    #[test]
    fn environments_are_imported_in_either_form() {
        assert_eq!(imported_environments(b"environment: [a/b, c]\nconfig: {}"), ["a/b", "c"]);
        assert_eq!(imported_environments(b"environment: {imports: [a], values: {x: 1}}"), ["a"]);
        assert_eq!(imported_environments(b"config: {}"), [""; 0]);
    }
}
