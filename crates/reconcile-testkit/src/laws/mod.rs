//! Nine laws that a controller should obey, and a check of each for any controller binary.
//!
//! Describe the controller once, as a [`Subject`]:
//!
//! ```no_run
//! use std::process::Command;
//!
//! use reconcile_testkit::laws::{External, Law, Subject, Trial};
//! use reconcile_testkit::{Cluster, crd};
//! use serde_json::json;
//!
//! # async fn example() {
//! let controller = |trial: &Trial| {
//!     let mut command = Command::new("target/debug/widget-controller");
//!     command.arg("--bucket-dir").arg(trial.folder().join("buckets"));
//!     command
//! };
//! let widget = |edit: usize| {
//!     json!({
//!         "apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"},
//!         "spec": {"parts": ["frame", format!("wheel-{edit}")], "passwordSecret": "login"},
//!     })
//! };
//! let subject = Subject::new(controller, widget)
//!     .given(crd("example.com", "Widget"))
//!     .secret("login", "password")
//!     .typo(|widget| widget["spec"]["passwordSecret"] = json!("logn"), "logn")
//!     .external(External::files("buckets"));
//! subject.assert(&Cluster::start().await, Law::ALL).await;
//! # }
//! ```
//!
//! Each check has a [`Trial`] of its own: a new namespace, folder, user and controller process.
//! Trials can run [at the same time](Subject::concurrent) only if the controller keeps to
//! [`Trial::namespaces`]. [`Law`] says what each check does.

mod accidents;
mod bounded;
mod canary;
mod command_lines;
mod crashes;
mod deletable;
mod external;
mod forgets;
mod freeze;
mod history;
mod holdings;
mod made;
mod namesakes;
mod object;
mod own_only;
mod quiet;
mod run;
mod secrets;
mod stale;
mod strangers;
mod subject;
mod true_status;

use std::fmt;

pub use accidents::Accident;
pub use canary::Canary;
pub use external::External;
use futures::future::join_all;
use run::{Needs, Run};
pub use subject::{Subject, Trial};

use crate::Cluster;

/// What a check saw, if the law was kept and if it was not.
type Verdict<T = String> = Result<T, String>;

/// `count` and `noun`, in the plural where that is due.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A promise that a controller makes, and how it is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Law {
    /// With inputs unchanged there is no write, dry run or Event, also after a restart.
    ///
    /// Once the object is ready, the check reads the audit log and the
    /// [journal](External::journal) at rest and after a restart. An edit must then still be noticed.
    Quiet,
    /// Sizes and counts depend on what exists now, never on history.
    ///
    /// The check makes many [edits](Subject::edits), and measures the object, what the controller
    /// has made, the external things and the metric series. None may keep growing by one or more
    /// for every two edits, and no series may name the object once it is deleted. Memory is not
    /// measured.
    Bounded,
    /// The controller overwrites and deletes only what it made, and only when that is asked for now.
    /// Labels, annotations and names prove nothing.
    ///
    /// Someone else creates a look-alike of each child, and takes the name of each child that is
    /// about to be pruned. All must outlive edits and the object's deletion. Then the name of a
    /// child that is yet to be made is taken: by a plain object, by one under another controller,
    /// and by one with the child's labels. Each must stay as it is, and be named in a condition.
    /// Last, a watch shows a stale `deletionTimestamp` and a stale spec, which must delete nothing.
    OwnOnly,
    /// Teardown needs recorded state only. A real failure keeps the finalizer and says why.
    ///
    /// With the controller stopped, the check deletes the object, its Secret and what was
    /// [given](Subject::given) in the namespace. The object must stay while the external system is
    /// [unreachable](External::unreachable), and go while it is [unreadable](External::unreadable),
    /// leaving no external thing.
    AlwaysDeletable,
    /// Confirmed absence is repaired. Unreachable and unreadable are not absent.
    ///
    /// A deleted child must come back unprompted, and a removed external thing after a restart and
    /// an edit. An outage must not cause a second one. It needs children or an external system.
    ForgetsWhatIsGone,
    /// No secret value, or unkeyed hash of one, shows outside the data of a Secret.
    ///
    /// The [Secret](Subject::secret) holds a [`Canary`] through creation, rotation, an outage and
    /// deletion. The check searches the namespace, each version of what the controller wrote, its
    /// request URLs, log and metrics, and external calls other than creates and updates. On Linux
    /// it samples the command lines of the controller and its descendants every 10 ms.
    SecretsStayInSecrets,
    /// Killed after any write, or fed a stale cache, it ends where an undisturbed run ends.
    ///
    /// The check [explores](crate::explore) creation, an edit and deletion under a sample of
    /// faults. [`Subject::exploring`] can widen it, and must
    /// [mask](crate::explore::Scenario::generated) any random id that the controller records.
    CrashAnywhere,
    /// What people do to clusters loses nothing and leaks nothing.
    ///
    /// The check stages each [`Accident`]. Whatever outlives an edit must outlive the accident too.
    /// The object must then be ready with as many children, external things and
    /// [effects](Subject::effects) as before, take an edit, and leave nothing when it is deleted. Or
    /// it [may stop](Subject::may_stop) and say why. It needs a [typo](Subject::typo), and a cluster
    /// from [`Cluster::start`].
    SurvivesAccidents,
    /// Ready means that what this generation asks for exists. Otherwise a condition names the cause.
    ///
    /// The object is created while the external system is [unreachable](External::unreachable), and
    /// edited while an admission policy refuses the controller's writes. No version of it may be
    /// ready meanwhile. It must also stop being ready while a child is missing or terminating.
    TrueStatus,
}

impl Law {
    /// Every law, in order.
    pub const ALL: &[Self] = &[
        Self::Quiet,
        Self::Bounded,
        Self::OwnOnly,
        Self::AlwaysDeletable,
        Self::ForgetsWhatIsGone,
        Self::SecretsStayInSecrets,
        Self::CrashAnywhere,
        Self::SurvivesAccidents,
        Self::TrueStatus,
    ];
}

impl fmt::Display for Law {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Quiet => "law 1 (quiet)",
            Self::Bounded => "law 2 (bounded)",
            Self::OwnOnly => "law 3 (own only)",
            Self::AlwaysDeletable => "law 4 (always deletable)",
            Self::ForgetsWhatIsGone => "law 5 (forget what is gone)",
            Self::SecretsStayInSecrets => "law 6 (secrets stay in Secrets)",
            Self::CrashAnywhere => "law 7 (crash anywhere)",
            Self::SurvivesAccidents => "law 8 (survive accidents)",
            Self::TrueStatus => "law 9 (true status)",
        })
    }
}

/// A law was broken.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{law} is broken: {evidence}")]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub law: Law,
    /// What was done, and what was then seen. The wording may change.
    pub evidence: String,
    /// The end of the controller's log.
    pub log: String,
}

/// A law was kept. It displays what was tried.
#[derive(Clone, Debug)]
pub struct Evidence {
    law: Law,
    seen: String,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is kept: {}", self.law, self.seen)
    }
}

impl Subject {
    /// Checks `laws`, and prints the evidence for each that is kept.
    ///
    /// # Panics
    /// After the last, with every violation. Also as [`check`](Self::check) does.
    pub async fn assert(&self, cluster: &Cluster, laws: impl AsRef<[Law]>) {
        let check = async |&law: &Law| match self.check(cluster, law).await {
            Ok(evidence) => {
                println!("{evidence}");
                None
            }
            Err(violation) => {
                eprintln!("{violation}\n{}", violation.log);
                Some(violation.to_string())
            }
        };
        let broken = join_all(laws.as_ref().iter().map(check)).await;
        let broken: Vec<_> = broken.into_iter().flatten().collect();
        assert!(broken.is_empty(), "{}", broken.join("\n\n"));
    }

    /// Checks one law.
    ///
    /// # Errors
    /// If the controller breaks it.
    ///
    /// # Panics
    /// If the object never becomes ready in the first place, or the subject lacks what the law is
    /// about, such as a Secret. A check that could not fail is no check.
    pub async fn check(&self, cluster: &Cluster, law: Law) -> Result<Evidence, Violation> {
        let outcome = match law {
            Law::Quiet => Run::with(self, cluster, Needs::Nothing, quiet::check).await,
            Law::Bounded => Run::with(self, cluster, Needs::Nothing, bounded::check).await,
            Law::OwnOnly => Run::with(self, cluster, Needs::AProxy, own_only::check).await,
            Law::AlwaysDeletable => {
                Run::with(self, cluster, Needs::Nothing, deletable::check).await
            }
            Law::ForgetsWhatIsGone => {
                Run::with(self, cluster, Needs::Nothing, forgets::check).await
            }
            Law::SecretsStayInSecrets => {
                Run::with(self, cluster, Needs::Nothing, secrets::check).await
            }
            Law::CrashAnywhere => (crashes::check(self, cluster).await, String::new()),
            Law::SurvivesAccidents => accidents::check(self, cluster).await,
            Law::TrueStatus => Run::with(self, cluster, Needs::Nothing, true_status::check).await,
        };
        conclude(law, outcome)
    }

    /// Checks law 8 with one accident, even one that was [left out](Self::without).
    ///
    /// # Errors
    /// If the controller breaks the law.
    ///
    /// # Panics
    /// As [`check`](Self::check) does.
    pub async fn stage(
        &self,
        cluster: &Cluster,
        accident: Accident,
    ) -> Result<Evidence, Violation> {
        conclude(Law::SurvivesAccidents, accidents::stage(self, cluster, accident).await)
    }
}

fn conclude(law: Law, (verdict, log): (Verdict, String)) -> Result<Evidence, Violation> {
    match verdict {
        Ok(seen) => Ok(Evidence { law, seen }),
        Err(evidence) => Err(Violation { law, evidence, log }),
    }
}
