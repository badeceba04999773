//! Puts the agent's settings for a stack where the CLI looks for the project's own, for one run.
//!
//! Naming another file with `--config-file` would hide config that the backend keeps.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// Dropping it saves the file's content to `copy`, and puts the project's own back.
pub(super) struct Overlay {
    original: Original,
    copy: PathBuf,
    backup: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Original {
    file: PathBuf,
    content: Option<Vec<u8>>,
}

impl Overlay {
    /// `None` if `file` cannot be written. `backup` is for [`recover`].
    pub fn begin(file: &Path, copy: &Path, backup: &Path) -> io::Result<Option<Self>> {
        let content = read(file)?;
        let writable = match (&content, file.parent()) {
            (None, Some(folder)) => {
                fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder)).is_ok()
            }
            _ => File::options().append(true).open(file).is_ok(),
        };
        if !writable {
            return Ok(None);
        }
        let original = Original { file: file.to_owned(), content };
        crate::write_private(backup, &serde_json::to_vec(&original)?)?;
        Ok(Some(Self { original, copy: copy.to_owned(), backup: backup.to_owned() }))
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        let Original { file, content } = &self.original;
        let save =
            |now: Option<Vec<u8>>| crate::write_private(&self.copy, &now.unwrap_or_default());
        if read(file).and_then(save).is_err() {
            // The next run then starts afresh.
            let _ = fs::remove_file(&self.copy);
        }
        if restore(file, content.as_deref()).is_ok() {
            let _ = fs::remove_file(&self.backup);
        }
    }
}

/// Undoes an overlay that was never dropped, or whose drop failed.
pub(super) fn recover(backup: &Path) -> io::Result<()> {
    let Some(saved) = read(backup)? else { return Ok(()) };
    if let Ok(Original { file, content }) = serde_json::from_slice(&saved)
        && file.parent().is_some_and(Path::is_dir)
    {
        restore(&file, content.as_deref())?;
    }
    fs::remove_file(backup)
}

pub(super) fn read(file: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        content => content.map(Some),
    }
}

pub(super) fn restore(file: &Path, content: Option<&[u8]>) -> io::Result<()> {
    match content {
        _ if read(file)?.as_deref() == content => Ok(()),
        Some(content) => fs::write(file, content),
        None => fs::remove_file(file),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_projects_own_settings_come_back_also_after_a_crash() {
        let scratch = tempfile::tempdir().unwrap();
        let [file, copy, backup] = ["file", "copy", "backup"].map(|name| scratch.path().join(name));
        let edit = || {
            let overlay = Overlay::begin(&file, &copy, &backup).unwrap().unwrap();
            fs::write(&file, "ours").unwrap();
            overlay
        };
        drop(edit());
        assert!(!file.exists() && fs::read(&copy).unwrap() == b"ours");

        fs::write(&file, "theirs").unwrap();
        std::mem::forget(edit());
        recover(&backup).unwrap();
        assert!(!backup.exists() && fs::read(&file).unwrap() == b"theirs");
    }
}
