//! Keyed operations and their replies, on disk, shared by the runners of one work folder.
//!
//! Each key is a file, which appears already locked by the operation that runs. It ends up holding a
//! [`Recalled`] in JSON. The lock dies with its runner, so a file that is neither locked nor whole
//! belongs to an interrupted operation.

use std::{
    fmt,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use rustls::crypto::aws_lc_rs::default_provider;
use tempfile::NamedTempFile;

use crate::{
    protocol::{Recalled, Reply},
    scratch::private_folder,
    unblock,
};

/// The format's version is in the folder's name.
const FOLDER: &str = "journal-v1";
/// No key has a dot.
const NAME_FILE: &str = ".name";
const NEVER_STARTED: &[u8] = br#""neverStarted""#;
/// No call stays on its way for this long.
const REFUSAL_LIFE: Duration = Duration::from_hours(24);
const LOCK_POLL: Duration = Duration::from_millis(25);

/// A key that is safe as a file name and in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(String);

impl Key {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let valid = (1..=64).contains(&text.len()) && text.bytes().all(allowed);
        valid.then(|| Self(text.into())).ok_or("a key is 1 to 64 characters of [a-z0-9-]")
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone)]
pub struct Journal {
    folder: PathBuf,
    pub name: String,
}

/// The right to run an operation. Dropping it unfinished leaves the operation interrupted.
pub struct Entry(File);

impl Journal {
    pub fn open(work_dir: &Path) -> io::Result<Self> {
        let folder = work_dir.join(FOLDER);
        private_folder(&folder)?;
        let mut random = [0; 16];
        let filled = default_provider().secure_random.fill(&mut random);
        filled.map_err(|_| io::Error::other("there are no random bytes"))?;
        create(&folder, NAME_FILE, hex::encode(random).as_bytes())?;
        Ok(Self { name: fs::read_to_string(folder.join(NAME_FILE))?, folder })
    }

    /// Records that the operation starts, unless its key is known.
    pub async fn begin(&self, key: &Key) -> io::Result<Option<Entry>> {
        let (folder, key) = (self.folder.clone(), key.clone());
        Ok(unblock(move || create(&folder, &key.0, b"")).await?.map(Entry))
    }

    /// Waits for the operation to end. An unknown key is barred from starting.
    pub async fn recall(&self, key: &Key) -> io::Result<Recalled> {
        let (folder, name) = (self.folder.clone(), key.0.clone());
        let mut file = unblock(move || {
            create(&folder, &name, NEVER_STARTED)?;
            File::open(folder.join(name))
        })
        .await?;
        while is_running(&file)? {
            tokio::time::sleep(LOCK_POLL).await;
        }
        unblock(move || {
            let mut content = Vec::new();
            file.read_to_end(&mut content)?;
            Ok(serde_json::from_slice(&content).unwrap_or(Recalled::Interrupted))
        })
        .await
    }

    /// Returns false, and keeps the key, if its operation is still running.
    pub async fn forget(&self, key: &Key) -> io::Result<bool> {
        let path = self.folder.join(&key.0);
        let forgotten = unblock(move || {
            if is_refusal(&path)? {
                return Ok(true);
            }
            if is_running(&File::open(&path)?)? {
                return Ok(false);
            }
            fs::remove_file(path).map(|()| true)
        });
        forgotten.await.or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(true) } else { Err(e) })
    }

    /// Drops old refusals, and says whether any operation is left that nobody has forgotten.
    pub async fn tidy(&self) -> io::Result<bool> {
        let folder = self.folder.clone();
        unblock(move || {
            let mut unclaimed = false;
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let age = entry.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
                let name = entry.file_name();
                let is_draft = name != NAME_FILE && name.as_encoded_bytes().starts_with(b".");
                if is_draft || is_refusal(&entry.path()).unwrap_or(true) {
                    if matches!(age, Ok(Ok(age)) if age > REFUSAL_LIFE) {
                        let _ = fs::remove_file(entry.path());
                    }
                } else {
                    unclaimed |= name != NAME_FILE;
                }
            }
            Ok(unclaimed)
        })
        .await
    }
}

impl Entry {
    pub async fn finish(self, reply: &Reply) -> io::Result<()> {
        let content = serde_json::to_vec(&Recalled::Finished(reply.clone().into()))?;
        unblock(move || {
            (&self.0).write_all(&content)?;
            self.0.sync_data()?;
            // A child between fork and exec would keep the lock past our close.
            self.0.unlock()
        })
        .await
    }
}

/// Makes a locked, private file appear in one step, unless the name is taken.
fn create(folder: &Path, name: &str, content: &[u8]) -> io::Result<Option<File>> {
    if folder.join(name).try_exists()? {
        return Ok(None);
    }
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_data()?;
    draft.as_file().lock()?;
    match draft.persist_noclobber(folder.join(name)) {
        Ok(file) => File::open(folder)?.sync_all().map(|()| Some(file)),
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(None),
        Err(failed) => Err(failed.error),
    }
}

fn is_running(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn is_refusal(path: &Path) -> io::Result<bool> {
    Ok(fs::metadata(path)?.len() == NEVER_STARTED.len() as u64 && fs::read(path)? == NEVER_STARTED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reply_that_was_cut_short_reads_as_interrupted() {
        let folder = tempfile::tempdir().unwrap();
        let (journal, key) = (Journal::open(folder.path()).unwrap(), Key::parse("a").unwrap());
        let mut entry = journal.begin(&key).await.unwrap().unwrap();
        entry.0.write_all(br#"{"finished":{"appl"#).unwrap();
        assert!(!journal.forget(&key).await.unwrap());
        drop(entry);
        assert_eq!(journal.recall(&key).await.unwrap(), Recalled::Interrupted);
        assert!(journal.tidy().await.unwrap());
    }

    #[tokio::test]
    async fn a_refusal_outlives_forget_and_expires() {
        let folder = tempfile::tempdir().unwrap();
        let (journal, key) = (Journal::open(folder.path()).unwrap(), Key::parse("a").unwrap());
        assert_eq!(journal.recall(&key).await.unwrap(), Recalled::NeverStarted);
        assert!(journal.forget(&key).await.unwrap() && !journal.tidy().await.unwrap());
        assert!(journal.begin(&key).await.unwrap().is_none());
        let file = File::open(journal.folder.join("a")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        journal.tidy().await.unwrap();
        assert!(journal.begin(&key).await.unwrap().is_some());
    }
}
