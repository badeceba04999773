//! The outside system. A folder stands in for a cloud, and each file in it for a bucket.

use std::{fs, io, path::PathBuf};

use reconcile_core::external::{Attempt, Presence, System};

#[derive(clap::Args)]
pub struct Buckets {
    /// The folder that holds the buckets
    #[arg(long = "buckets")]
    root: PathBuf,
}

impl Buckets {
    #[expect(clippy::unused_async, reason = "a real cloud's call would wait")]
    pub async fn create(&self, id: &str, token: &[u8]) -> Attempt<String, io::Error> {
        let written = self.path(id).and_then(|path| fs::write(path, token));
        written.map_or_else(Attempt::Unknown, |()| Attempt::Done(id.to_owned()))
    }

    /// It fails while the folder is missing: an outage does not show that a bucket is gone.
    fn path(&self, id: &str) -> io::Result<PathBuf> {
        let root = self.root.canonicalize().map_err(|_| io::Error::other("the cloud is down"))?;
        Ok(root.join(id.replace(['/', '.'], "-")))
    }
}

impl System for Buckets {
    type State = String;
    type Error = io::Error;

    async fn read(&self, id: &String) -> Presence<String, io::Error> {
        let found = |exists| if exists { Presence::Present(id.clone()) } else { Presence::Absent };
        self.path(id).and_then(fs::exists).map_or_else(Presence::Unreachable, found)
    }

    async fn delete(&self, id: &String) -> io::Result<()> {
        fs::remove_file(self.path(id)?)
    }
}
