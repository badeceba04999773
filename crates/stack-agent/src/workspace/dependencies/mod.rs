//! Carries what an install added to one revision over to the next, while its manifests are the same.
//!
//! Each revision is a fresh folder that then takes the old one's place. So nothing else of the old
//! one is left, and the paths that a virtual environment records stay true.

mod manifests;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use manifests::Manifests;
use pulumi_driver::Project;

/// An install that scatters more than this is simply done again.
const MAX_PATHS: usize = 10_000;

/// What is known of the dependencies in a workspace's source. If in doubt, they are installed.
#[derive(Default)]
pub(super) enum Dependencies {
    #[default]
    Unknown,
    /// The source is as it was fetched. Hashes stand for each entry's path, and for its size and time.
    Wanted { manifests: Manifests, entries: HashMap<u64, u64> },
    /// An install made or rewrote these, relative to the source's root.
    Installed { manifests: Manifests, paths: Vec<PathBuf> },
}

impl Dependencies {
    /// Moves the dependencies from `old` into the fresh source `new`, whose project is in `dir`, if
    /// they fit it. Says whether it has.
    pub fn carry_over(&mut self, old: &Path, new: &Path, dir: &Path) -> bool {
        *self = std::mem::take(self).after_fetch(old, new, dir).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot tell whether the dependencies have changed");
            Self::Unknown
        });
        matches!(self, Self::Installed { .. })
    }

    /// Notes what an install that has succeeded did to the source at `root`.
    pub fn note_install(&mut self, root: &Path) {
        let Self::Wanted { manifests, entries } = std::mem::take(self) else { return };
        let (mut paths, mut is_repeatable) = (Vec::new(), true);
        let walked = walk(root, |path, stamp| {
            let before = entries.get(&hash(path));
            if before != Some(&stamp) {
                // Another revision may have another text for a file that the manifests do not cover.
                is_repeatable &= before.is_none() || manifests.files.contains(path);
                is_repeatable &= paths.len() < MAX_PATHS;
                paths.extend(is_repeatable.then(|| path.to_owned()));
            }
            before.is_some()
        });
        if walked.is_ok() && is_repeatable {
            *self = Self::Installed { manifests, paths };
        }
    }

    fn after_fetch(self, old: &Path, new: &Path, dir: &Path) -> io::Result<Self> {
        let new = new.canonicalize()?;
        let project = Project::load(&new.join(dir)).ok().filter(Project::needs_install);
        let manifests = project.map(|it| manifests::read(&new, dir, &it)).transpose()?;
        let Some(manifests) = manifests.flatten() else { return Ok(Self::Unknown) };
        let can_move = |path: &PathBuf| {
            let (target, exists) = (new.join(path), |it: &Path| it.symlink_metadata().is_ok());
            let is_plain_folder = |it: &Path| it.canonicalize().is_ok_and(|real| real == it);
            exists(&old.join(path))
                && target.parent().is_some_and(is_plain_folder)
                && (!exists(&target) || manifests.files.contains(path))
        };
        if let Self::Installed { manifests: earlier, paths } = self
            && earlier.digest == manifests.digest
            && paths.iter().all(can_move)
        {
            paths.iter().try_for_each(|path| fs::rename(old.join(path), new.join(path)))?;
            return Ok(Self::Installed { manifests, paths });
        }
        let mut entries = HashMap::new();
        walk(&new, |path, stamp| {
            entries.insert(hash(path), stamp);
            true
        })?;
        Ok(Self::Wanted { manifests, entries })
    }
}

/// Gives `visit` each entry's relative path and stamp. It answers whether to look inside.
fn walk(root: &Path, mut visit: impl FnMut(&Path, u64) -> bool) -> io::Result<()> {
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let (path, found) = (folder.join(entry.file_name()), entry.metadata()?);
            let stamp = if found.is_dir() { 0 } else { hash((found.len(), found.modified()?)) };
            if !path.ends_with(".git") && visit(&path, stamp) && found.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(())
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
