//! The toy's outside system: a folder of buckets that keeps a journal, and can be made to fail.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use reconcile_testkit::laws::{External, Trial};

pub struct Cloud(PathBuf);

/// The checks' view of it.
pub fn external() -> External {
    let switch = |state: &'static str| {
        move |trial: &Trial, on: bool| {
            let marker = trial.folder().join(state);
            if on { fs::write(marker, "") } else { fs::remove_file(marker) }.unwrap();
        }
    };
    let journal = |trial: &Trial| {
        let calls = fs::read_to_string(trial.folder().join("journal")).unwrap_or_default();
        calls.lines().map(str::to_owned).collect()
    };
    External::files("buckets")
        .journal(journal)
        .unreadable(switch("unreadable"))
        .unreachable(switch("unreachable"))
        .outage_says("unreachable")
}

impl Cloud {
    pub fn at(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    pub fn read(&self, id: &str, argument: &str) -> io::Result<bool> {
        let bucket = self.call("read", id, argument)?;
        self.fail_if("unreadable")?;
        fs::exists(bucket)
    }

    pub fn write(&self, verb: &str, id: &str, password: &str) -> io::Result<()> {
        fs::write(self.call(verb, id, password)?, password)
    }

    pub fn delete(&self, id: &str) -> io::Result<()> {
        let bucket = self.call("delete", id, "")?;
        if fs::exists(&bucket)? { fs::remove_file(bucket) } else { Ok(()) }
    }

    fn call(&self, verb: &str, id: &str, argument: &str) -> io::Result<PathBuf> {
        let mut journal =
            OpenOptions::new().create(true).append(true).open(self.0.join("journal"))?;
        journal.write_all(format!("{verb} {id} {argument}\n").as_bytes())?;
        self.fail_if("unreachable")?;
        Ok(self.0.join("buckets").join(id))
    }

    fn fail_if(&self, state: &str) -> io::Result<()> {
        if fs::exists(self.0.join(state))? { Err(io::Error::other(state)) } else { Ok(()) }
    }
}
