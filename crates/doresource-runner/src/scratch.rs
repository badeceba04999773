//! A runner's own folder for files that hold credentials and inputs.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use tempfile::TempDir;

/// Removed when dropped, or else by the next runner on the same work folder.
pub struct Scratch {
    folder: TempDir,
    _in_use: File,
}

impl Scratch {
    pub fn claim(work_dir: &Path) -> io::Result<Self> {
        let all = work_dir.join("scratch");
        private_folder(&all)?;
        // Keeps another runner from taking the new folder for abandoned before it is locked.
        let turn = File::open(&all)?;
        turn.lock()?;
        for entry in fs::read_dir(&all)? {
            let path = entry?.path();
            if File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(path);
            }
        }
        let folder = TempDir::with_prefix_in("", all)?;
        let in_use = File::open(folder.path())?;
        in_use.lock()?;
        Ok(Self { folder, _in_use: in_use })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
