//! A test's view of the system outside the cluster.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::Trial;
use crate::OrFail;

type Lines = Arc<dyn Fn(&Trial) -> Vec<String> + Send + Sync>;
type Remove = Arc<dyn Fn(&Trial, &str) + Send + Sync>;
pub(super) type Switch = Arc<dyn Fn(&Trial, bool) + Send + Sync>;

/// How to see and disturb what a controller keeps outside the cluster.
/// Each optional part lets the checks try more.
#[derive(Clone)]
#[must_use]
pub struct External {
    list: Lines,
    pub(super) remove: Remove,
    pub(super) folder: Option<PathBuf>,
    journal: Option<Lines>,
    pub(super) unreadable: Option<Switch>,
    pub(super) unreachable: Option<Switch>,
    pub(super) outage_says: String,
}

impl External {
    /// `list` gives the ids of the trial's things that exist. `remove` destroys one behind the
    /// controller's back.
    pub fn new(
        list: impl Fn(&Trial) -> Vec<String> + Send + Sync + 'static,
        remove: impl Fn(&Trial, &str) + Send + Sync + 'static,
    ) -> Self {
        Self {
            list: Arc::new(list),
            remove: Arc::new(remove),
            folder: None,
            journal: None,
            unreadable: None,
            unreachable: None,
            outage_says: String::new(),
        }
    }

    /// Each file or folder in `folder` is one thing. The checks create it, under [`Trial::folder`].
    pub fn files(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        let (listed, emptied) = (folder.clone(), folder.clone());
        let list = move |trial: &Trial| {
            let entries = fs::read_dir(trial.folder().join(&listed)).or_fail("list the things");
            entries.flatten().map(|entry| entry.file_name().display().to_string()).collect()
        };
        let remove = move |trial: &Trial, id: &str| {
            let path = trial.folder().join(&emptied).join(id);
            let removed =
                if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.or_fail(format_args!("remove {id}"));
        };
        Self { folder: Some(folder), ..Self::new(list, remove) }
    }

    /// Gives every call that the system has received, oldest first, with its arguments.
    /// Each line starts with `create`, `read`, `update` or `delete`.
    pub fn journal(self, calls: impl Fn(&Trial) -> Vec<String> + Send + Sync + 'static) -> Self {
        Self { journal: Some(Arc::new(calls)), ..self }
    }

    /// Turns on and off a state in which reads fail and all other calls work.
    pub fn unreadable(self, switch: impl Fn(&Trial, bool) + Send + Sync + 'static) -> Self {
        Self { unreadable: Some(Arc::new(switch)), ..self }
    }

    /// Turns on and off a state in which every call fails.
    pub fn unreachable(self, switch: impl Fn(&Trial, bool) + Send + Sync + 'static) -> Self {
        Self { unreachable: Some(Arc::new(switch)), ..self }
    }

    /// Words that a condition must have while the system is [unreachable](Self::unreachable).
    /// Without them, any message will do.
    pub fn outage_says(self, words: &str) -> Self {
        Self { outage_says: words.to_owned(), ..self }
    }

    pub(super) fn things(&self, trial: &Trial) -> Vec<String> {
        let mut things = (self.list)(trial);
        things.sort();
        things
    }

    pub(super) fn calls(&self, trial: &Trial) -> Vec<String> {
        self.journal.as_ref().map(|journal| journal(trial)).unwrap_or_default()
    }

    pub(super) fn creates(&self, trial: &Trial) -> usize {
        self.calls(trial).iter().filter(|call| call.starts_with("create")).count()
    }
}
