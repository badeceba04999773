//! Gets projects from where they are kept.

mod artifact;
pub mod git;
mod quota;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use crate::protocol::{Failure, Reason, Source};

/// Where a workspace keeps its source.
pub(crate) struct Layout {
    /// The folder that fetched files are in.
    pub files: PathBuf,
    /// A link to the project's folder, or that folder itself.
    pub workspace: PathBuf,
}

impl Layout {
    /// Says what the workspace holds. It is written last, so a fetch that was cut short is redone.
    fn marker(&self) -> PathBuf {
        self.workspace.with_file_name(".source.v1")
    }

    /// Identifies the source that is in place, if it was put there by this program.
    pub fn current(&self) -> Option<String> {
        fs::read_to_string(self.marker()).ok()
    }

    /// Whether the workspace holds a project without its program.
    pub fn is_bare(&self) -> bool {
        self.current().is_some_and(|identity| identity.starts_with("project "))
    }

    /// Whether the project is the user's own folder, rather than a copy.
    pub fn is_local(&self) -> bool {
        self.current().is_some_and(|identity| identity.starts_with("local "))
    }

    pub fn holds(&self, source: &Source) -> bool {
        self.current() == Some(identity(source)) && self.workspace.is_dir()
    }

    /// Puts `source` in place, unless it is there. If it cannot be had, the old one stays.
    ///
    /// While both exist, `before_swap` gets the new files' folder, and the project's within that. A
    /// local source has none.
    pub async fn provide(
        &self,
        source: &Source,
        before_swap: impl FnOnce(Option<(&Path, &Path)>),
    ) -> Result<(), Failure> {
        if self.holds(source) {
            return Ok(());
        }
        let identity = identity(source);
        let staging = self.files.with_file_name(".staging");
        let stage = || remove(&staging).and_then(|()| fs::create_dir_all(&staging));
        stage().map_err(Failure::internal("make a folder for the source"))?;
        let project = self.fetch(source, &staging).await;
        let swapped = project.and_then(|project| {
            let dir = project.strip_prefix(&self.files).ok();
            let dir = dir.filter(|_| !matches!(source, Source::Local(_)));
            before_swap(dir.map(|dir| (staging.as_path(), dir)));
            self.swap(&staging, &project, &identity).map_err(Failure::internal("store the source"))
        });
        let _ = remove(&staging);
        swapped
    }

    /// Fills `staging`, and returns where the project will be once that has become `files`.
    async fn fetch(&self, source: &Source, staging: &Path) -> Result<PathBuf, Failure> {
        let write = |text: &str| {
            fs::write(staging.join("Pulumi.yaml"), text).map_err(Failure::internal("write a file"))
        };
        let dir = match source {
            Source::Git(source) => git::fetch(source, staging).await.map(|()| &*source.dir)?,
            Source::Artifact(source) => {
                artifact::fetch(source, staging).await.map(|()| &*source.dir)?
            }
            Source::Program(text) => write(text).map(|()| "")?,
            Source::Project(project) => write(&json!(project).to_string()).map(|()| "")?,
            Source::Local(dir) => {
                // It may be within `files`, put there by another init container.
                return std::path::absolute(dir).map_err(Failure::internal("find the project"));
            }
        };
        Ok(self.files.join(subfolder(staging, dir)?))
    }

    fn swap(&self, staging: &Path, project: &Path, identity: &str) -> io::Result<()> {
        remove(&self.marker())?;
        if fs::read_dir(staging)?.next().is_some() {
            // The container that runs Pulumi may have another user than the one that fetched.
            fs::set_permissions(staging, fs::Permissions::from_mode(0o775))?;
            remove(&self.files)?;
            fs::rename(staging, &self.files)?;
        }
        if project != self.workspace {
            if self.workspace.is_symlink() {
                fs::remove_file(&self.workspace)?;
            }
            symlink(project, &self.workspace)?;
        }
        fs::write(self.marker(), identity)
    }
}

/// A source's `max_bytes` as a number, where negative means no limit.
fn limit(max_bytes: Option<i64>, default: u64) -> u64 {
    max_bytes.map_or(default, |max| max.try_into().unwrap_or(u64::MAX))
}

/// Differs when the files would. Credentials are no part of it.
fn identity(source: &Source) -> String {
    let (kind, parts) = match source {
        Source::Git(git) => ("git", json!([git.revision, git.dir, git.shallow])),
        Source::Artifact(artifact) => ("artifact", json!([artifact.digest, artifact.dir])),
        Source::Program(text) => ("program", json!(text)),
        Source::Local(dir) => ("local", json!(dir.to_string_lossy())),
        Source::Project(project) => ("project", json!(project)),
    };
    // A branch, unlike a hash, means something else in another repository.
    let origin = match source {
        Source::Git(git) => git.remote.url.rsplit('@').next().unwrap_or_default(),
        _ => "",
    };
    format!("{kind} {}", hex::encode(digest(&SHA256, format!("{parts}{origin}").as_bytes())))
}

/// `dir` relative to `root` with links resolved, if it is a folder within it.
fn subfolder(root: &Path, dir: &str) -> Result<PathBuf, Failure> {
    let invalid =
        |problem| Failure::new(Reason::SourceInvalid, format!("folder {dir:?} {problem}"));
    let root = root.canonicalize().map_err(Failure::internal("find the source"))?;
    let found =
        root.join(dir.trim_start_matches('/')).canonicalize().ok().filter(|dir| dir.is_dir());
    let found = found.ok_or_else(|| invalid("is not in the source"))?;
    Ok(found.strip_prefix(root).map_err(|_| invalid("leads outside the source"))?.to_owned())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
