//! Installed plugins, laid out and locked as the CLI does, so that the two can share a folder.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, BufRead, BufReader, Seek},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use semver::Version;
use server_kit::unpack::{self, Entries};
use sha2::{Digest, Sha256};

use super::{download, environment::entries};
use crate::{
    protocol::{Code, Failure, package::parse_version},
    unblock,
};

/// Marks a plugin that needs a language host.
pub const SOURCE_MANIFEST: &str = "PulumiPlugin.yaml";
const MAX_UNPACKED_BYTES: u64 = 8 << 30;
const LOCK_POLL: Duration = Duration::from_millis(100);

pub fn program_name(name: &str) -> String {
    format!("pulumi-resource-{name}")
}

/// The complete plugins on `shelf`, each as `NAME-vVERSION` and its folder.
pub fn installed(shelf: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    entries(shelf).filter(|folder| is_complete(folder)).filter_map(|folder| {
        Some((folder.file_name()?.to_str()?.strip_prefix("resource-")?.to_owned(), folder))
    })
}

/// The folder of that version, or else of the newest release. Earlier shelves win.
pub fn find(shelves: &[PathBuf], name: &str, wanted: Option<&Version>) -> Option<PathBuf> {
    let all = shelves.iter().rev().flat_map(|shelf| installed(shelf));
    let versions = all.filter_map(|(label, folder)| {
        Some((parse_version(label.strip_prefix(name)?.strip_prefix("-v")?)?, folder))
    });
    let fitting = versions.filter(|(version, _)| wanted.is_none_or(|wanted| wanted == version));
    let best = fitting.max_by_key(|(version, _)| (version.pre.is_empty(), version.clone()));
    best.map(|(_, folder)| folder)
}

/// Downloads a plugin from the first of `urls` that has it. Others who want it meanwhile wait.
pub async fn install(
    shelf: &Path,
    name: &str,
    version: &Version,
    urls: &[String],
    checksum: Option<&str>,
) -> Result<PathBuf, Failure> {
    let folder = shelf.join(format!("resource-{name}-v{version}"));
    let unwritable = |error: io::Error| {
        Failure::new(
            Code::PluginCacheNotWritable,
            format!("cannot write to {}: {error}", shelf.display()),
        )
    };
    let failed = |cause: &dyn std::fmt::Display| {
        Failure::new(Code::PluginInstallFailed, format!("cannot install {name}@{version}: {cause}"))
    };
    let lock = lock(&folder).await.map_err(unwritable)?;
    if is_complete(&folder) {
        return Ok(folder);
    }
    let archive = tempfile::tempfile_in(shelf).map_err(unwritable)?;
    let archive = download::first_of(urls, archive).await.map_err(|cause| failed(&cause))?;
    if let Some(wanted) = checksum {
        let copy = archive.try_clone().map_err(|error| failed(&error))?;
        let found = unblock(move || sha256(&copy)).await.map_err(|error| failed(&error))?;
        if found != wanted {
            let message =
                format!("the archive of {name}@{version} has the SHA-256 {found}, not {wanted}");
            return Err(Failure::new(Code::ChecksumMismatch, message));
        }
    }
    let (target, program) = (folder.clone(), program_name(name));
    let unpacked = unblock(move || {
        let _lock = lock;
        let outcome = unpack(archive, &target, &program);
        let _ = fs::remove_dir_all(beside(&target, "unpacking"));
        outcome
    });
    unpacked.await.map_err(|error| match error.into() {
        unpack::Error::NoRoom(error) => unwritable(error),
        error => failed(&format!("its archive is unusable: {}", crate::causes(&error))),
    })?;
    tracing::info!(plugin = name, %version, "installed");
    Ok(folder)
}

fn sha256(mut file: &File) -> io::Result<String> {
    file.rewind()?;
    let (mut reader, mut hash) = (BufReader::with_capacity(1 << 16, file), Sha256::new());
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hash.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    file.rewind()?;
    Ok(hex::encode(hash.finalize()))
}

fn beside(folder: &Path, extension: &str) -> PathBuf {
    folder.with_added_extension(extension)
}

fn is_complete(folder: &Path) -> bool {
    folder.is_dir()
        && folder.extension().is_none_or(|it| it != "unpacking")
        && !beside(folder, "partial").exists()
}

/// The lock ends with its process, so none is ever stale.
async fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder.parent().unwrap_or(folder))?;
    let file = File::options().create(true).append(true).open(beside(folder, "lock"))?;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            locked => return Ok(locked.map(|()| file)?),
        }
    }
}

fn unpack(archive: File, folder: &Path, program: &str) -> io::Result<()> {
    let draft = beside(folder, "unpacking");
    let _ = fs::remove_dir_all(&draft);
    unpack::tar_gz(archive, &draft, MAX_UNPACKED_BYTES, Entries::All).map_err(
        |error| match error {
            unpack::Error::TooLarge(_) => io::Error::other("it unpacks to more than 8 GiB"),
            unpack::Error::NoRoom(error) | unpack::Error::Unusable(error) => error,
        },
    )?;
    if fs::symlink_metadata(draft.join(program)).is_ok_and(|it| it.is_file()) {
        fs::set_permissions(draft.join(program), Permissions::from_mode(0o755))?;
        File::open(draft.join(program))?.sync_all()?;
    } else if !draft.join(SOURCE_MANIFEST).is_file() {
        return Err(io::Error::other(format!("it has neither {program} nor {SOURCE_MANIFEST}")));
    }
    // What an interrupted CLI has left.
    let _ = fs::remove_dir_all(folder);
    let _ = fs::remove_file(beside(folder, "partial"));
    fs::rename(draft, folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_complete_release_of_that_very_name_is_found() {
        let shelf = tempfile::tempdir().unwrap();
        let shelves = [shelf.path().to_owned()];
        for label in ["a-v1.9.0", "a-v1.10.0", "a-v2.0.0-rc.1", "a-v3.0.0", "a-vault-v9.0.0"] {
            fs::create_dir(shelves[0].join(format!("resource-{label}"))).unwrap();
        }
        fs::write(shelves[0].join("resource-a-v3.0.0.partial"), "").unwrap();
        assert_eq!(find(&shelves, "a", None), Some(shelves[0].join("resource-a-v1.10.0")));
        assert_eq!(find(&shelves, "a", Some(&Version::new(3, 0, 0))), None);
    }
}
