//! Law 8: what people do to clusters loses nothing and leaks nothing.

mod aftermath;
mod restore;
mod stage;

use std::fmt;

use futures::future::join_all;
use serde_json::Value;

use super::run::Needs;
use super::{Run, Subject, Verdict, counted};
use crate::Cluster;

/// Something that people do to a cluster, as [`Law::SurvivesAccidents`](super::Law) stages it.
///
/// Each has a trial of its own, and strikes an object that is ready at edit 1. An *export* is the
/// object with its labels, annotations and finalizers, and without its status, UID and owners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accident {
    /// `kubectl replace` with the same manifest, which wipes the controller's labels, annotations
    /// and finalizers.
    Replace,
    /// The same with the next edit.
    ReplaceWithEdit,
    /// The same with an export from edit 0, whose annotations are out of date.
    OlderExport,
    /// The object is deleted, and created again as soon as it has gone.
    Recreate,
    /// It is deleted with `--cascade=orphan`, which must keep its children, and created again.
    /// External things may go with it or stay.
    Orphan,
    /// Its export is created under another name, and that copy is deleted.
    CopyRenamed,
    /// Its export is created in another namespace, and that copy is deleted.
    CopyElsewhere,
    /// Each [typo](Subject::typo) is made, and put right.
    Typo,
    /// The object and all that the controller made vanish, and come back from exports, with new
    /// UIDs. The controller sees the object first, and what it has made by then is not restored.
    ExportParentFirst,
    /// The same, with the object last.
    ExportParentLast,
    /// As `ExportParentFirst`, but `managedFields` are put back too, as a backup tool does.
    BackupParentFirst,
    /// The same, with the object last.
    BackupParentLast,
    /// After an edit and the start of a deletion, etcd is put back to before both, under the running
    /// controller. The deletion is left out if [nothing can stall it](super::External::unreachable).
    /// It needs a cluster that nothing else is using.
    EtcdRestore,
}

impl Accident {
    /// Every accident, in order.
    pub const ALL: &[Self] = &[
        Self::Replace,
        Self::ReplaceWithEdit,
        Self::OlderExport,
        Self::Recreate,
        Self::Orphan,
        Self::CopyRenamed,
        Self::CopyElsewhere,
        Self::Typo,
        Self::ExportParentFirst,
        Self::ExportParentLast,
        Self::BackupParentFirst,
        Self::BackupParentLast,
        Self::EtcdRestore,
    ];
    /// The two copies.
    pub const COPIES: &[Self] = &[Self::CopyRenamed, Self::CopyElsewhere];
    /// The four restores that give objects new UIDs.
    pub const RESTORES: &[Self] = &[
        Self::ExportParentFirst,
        Self::ExportParentLast,
        Self::BackupParentFirst,
        Self::BackupParentLast,
    ];
}

impl fmt::Display for Accident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Replace => "a replace",
            Self::ReplaceWithEdit => "a replace with an edit",
            Self::OlderExport => "a replace with an older export",
            Self::Recreate => "delete and recreate",
            Self::Orphan => "--cascade=orphan",
            Self::CopyRenamed => "a copy under another name",
            Self::CopyElsewhere => "a copy in another namespace",
            Self::Typo => "a typo",
            Self::ExportParentFirst => "a restore without managedFields, parent first",
            Self::ExportParentLast => "a restore without managedFields, parent last",
            Self::BackupParentFirst => "a restore with managedFields, parent first",
            Self::BackupParentLast => "a restore with managedFields, parent last",
            Self::EtcdRestore => "a restore of etcd",
        })
    }
}

/// A condition at which the controller may stop after an accident, and what a person then does.
#[derive(Clone)]
pub(super) struct Stop {
    pub accident: Accident,
    pub words: String,
    pub remedy: Option<Value>,
}

/// Stages every accident that the subject has not left out. The log is that of the first to fail.
pub(super) async fn check(subject: &Subject, cluster: &Cluster) -> (Verdict, String) {
    let is_left_out = |accident| subject.left_out.iter().any(|(other, _)| *other == accident);
    let accidents = Accident::ALL.iter().copied().filter(|&accident| !is_left_out(accident));
    let results = join_all(accidents.map(|accident| stage(subject, cluster, accident))).await;
    assert!(!results.is_empty(), "law 8 needs an accident, and every one is left out");
    let mut seen = vec![format!("{} lost and leaked nothing", counted(results.len(), "accident"))];
    let (mut broken, mut first_log) = (Vec::new(), None);
    for (verdict, log) in results {
        match verdict {
            Ok(evidence) => seen.push(evidence),
            Err(evidence) => {
                broken.push(evidence);
                first_log.get_or_insert(log);
            }
        }
    }
    let left_out = subject.left_out.iter();
    seen.extend(left_out.map(|(accident, reason)| format!("{accident} was left out: {reason}")));
    match first_log {
        Some(log) => (Err(broken.join("\n  ")), log),
        None => (Ok(seen.join("\n  ")), String::new()),
    }
}

pub(super) async fn stage(
    subject: &Subject,
    cluster: &Cluster,
    accident: Accident,
) -> (Verdict, String) {
    assert!(
        accident != Accident::Typo || !subject.typos.is_empty(),
        "law 8 needs a typo: describe one with `Subject::typo`",
    );
    let needs = match accident {
        Accident::CopyElsewhere => Needs::TwoNamespaces,
        Accident::EtcdRestore => Needs::TheWholeCluster,
        _ => Needs::Nothing,
    };
    Run::with(subject, cluster, needs, async |run| stage::play(run, cluster, accident).await).await
}
