//! Seven laws that a controller should obey, and a check of each for any controller binary.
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
//!     .external(External::files("buckets"));
//! subject.assert(&Cluster::start().await, Law::ALL).await;
//! # }
//! ```
//!
//! Each check has a [`Trial`] of its own: a new namespace, folder, user and controller process.
//! Checks can share a cluster at the same time only if the controller keeps to
//! [`Trial::namespace`]. [`Law`] says what each check does.

mod bounded;
mod canary;
mod command_lines;
mod crashes;
mod deletable;
mod external;
mod forgets;
mod object;
mod own_only;
mod quiet;
mod run;
mod secrets;
mod subject;

use std::fmt;

pub use canary::Canary;
pub use external::External;
use run::Run;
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
    /// The controller deletes only what it made. Labels, annotations and names prove nothing.
    ///
    /// Someone else creates a look-alike of each child, and takes the name of each child that is
    /// about to be pruned. All must outlive edits and the object's deletion. It needs children.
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

/// A law was kept. It displays as one line that says what was tried.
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
    /// Checks `laws` one after another, and prints the evidence for each that is kept.
    ///
    /// # Panics
    /// After the last, with every violation. Also as [`check`](Self::check) does.
    pub async fn assert(&self, cluster: &Cluster, laws: impl AsRef<[Law]>) {
        let mut broken = Vec::new();
        for &law in laws.as_ref() {
            match self.check(cluster, law).await {
                Ok(evidence) => println!("{evidence}"),
                Err(violation) => {
                    eprintln!("{violation}\n{}", violation.log);
                    broken.push(violation.to_string());
                }
            }
        }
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
        let (verdict, log) = match law {
            Law::Quiet => Run::with(self, cluster, quiet::check).await,
            Law::Bounded => Run::with(self, cluster, bounded::check).await,
            Law::OwnOnly => Run::with(self, cluster, own_only::check).await,
            Law::AlwaysDeletable => Run::with(self, cluster, deletable::check).await,
            Law::ForgetsWhatIsGone => Run::with(self, cluster, forgets::check).await,
            Law::SecretsStayInSecrets => Run::with(self, cluster, secrets::check).await,
            Law::CrashAnywhere => (crashes::check(self, cluster).await, String::new()),
        };
        match verdict {
            Ok(seen) => Ok(Evidence { law, seen }),
            Err(evidence) => Err(Violation { law, evidence, log }),
        }
    }
}
