//! Unpacks a `.tar.gz` into a folder, up to a size. No entry is written outside that folder.

use std::{
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Read, Seek},
    os::unix::fs::OpenOptionsExt,
    path::{Component, Path},
};

use flate2::bufread::MultiGzDecoder;

/// What is taken from an archive.
#[derive(Clone, Copy, Debug)]
pub enum Entries {
    /// Files and folders, and of a file's mode only whether it is executable. An entry that leads
    /// outside is an error. Check the archive's digest first, as its own checksum is not read.
    Plain,
    /// Links and modes too, as programs need. An entry with `..` in its name is left out, and the
    /// archive's checksum must be right.
    All,
}

/// Why an archive was not unpacked. The folder may hold a part of it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The limit, in bytes, was exceeded.
    #[error("it unpacks to more than {0} bytes")]
    TooLarge(u64),
    /// The disk is full, or a quota is used up.
    #[error(transparent)]
    NoRoom(io::Error),
    /// The archive is damaged, or an entry cannot be written.
    #[error(transparent)]
    Unusable(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::NoRoom(error),
            _ => Self::Unusable(error),
        }
    }
}

/// Unpacks `archive` from its start. Headers count towards `max_bytes` too, which bounds the number
/// of files and the length of their names.
///
/// # Errors
/// If the archive is too large or damaged, or cannot be written.
pub fn tar_gz(
    mut archive: impl Read + Seek,
    into: &Path,
    max_bytes: u64,
    entries: Entries,
) -> Result<(), Error> {
    archive.rewind()?;
    let mut tar = MultiGzDecoder::new(BufReader::new(archive)).take(max_bytes.saturating_add(1));
    let unpacked = match entries {
        Entries::Plain => extract_plain(&mut tar, into),
        Entries::All => extract_all(&mut tar, into),
    };
    if tar.limit() == 0 {
        return Err(Error::TooLarge(max_bytes));
    }
    Ok(unpacked?)
}

fn extract_all(mut tar: impl Read, into: &Path) -> io::Result<()> {
    tar::Archive::new(&mut tar).unpack(into)?;
    // The checksum is only read at the very end.
    io::copy(&mut tar, &mut io::sink()).map(drop)
}

fn extract_plain(tar: impl Read, into: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(io::Error::other(format!("{} is outside its folder", name.display())));
        }
        // No link is ever made, so no later entry can be written through one.
        let (path, kind) = (into.join(name), entry.header().entry_type());
        if kind.is_dir() {
            fs::create_dir_all(path)?;
        } else if kind.is_file() {
            fs::create_dir_all(path.parent().unwrap_or(into))?;
            let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
            let mode = if is_executable { 0o775 } else { 0o664 };
            let file =
                File::options().write(true).create(true).truncate(true).mode(mode).open(path);
            io::copy(&mut entry, &mut file?)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};

    use super::*;

    /// A file of 10,000 bytes, and a link to it.
    fn archive() -> io::Cursor<Vec<u8>> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(10_000);
        tar.append_data(&mut header, "file", io::repeat(0).take(10_000)).unwrap();
        header.set_size(0);
        header.set_entry_type(tar::EntryType::Symlink);
        tar.append_link(&mut header, "link", "file").unwrap();
        io::Cursor::new(tar.into_inner().unwrap().finish().unwrap())
    }

    #[test]
    fn a_link_is_made_only_when_all_entries_are_asked_for() {
        for (entries, has_link) in [(Entries::Plain, false), (Entries::All, true)] {
            let folder = tempfile::tempdir().unwrap();
            tar_gz(archive(), folder.path(), 20_000, entries).unwrap();
            assert_eq!(fs::read(folder.path().join("file")).unwrap().len(), 10_000);
            assert_eq!(folder.path().join("link").is_symlink(), has_link);
        }
    }

    #[test]
    fn no_more_than_the_limit_is_written() {
        for entries in [Entries::Plain, Entries::All] {
            let folder = tempfile::tempdir().unwrap();
            let error = tar_gz(archive(), folder.path(), 5000, entries).unwrap_err();
            assert!(matches!(error, Error::TooLarge(5000)), "{error}");
            assert!(fs::read(folder.path().join("file")).unwrap_or_default().len() <= 5000);
        }
    }
}
