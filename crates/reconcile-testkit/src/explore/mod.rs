//! The crash explorer: does a controller end in the same state whatever goes wrong on the way?
//!
//! A [`Scenario`] runs a controller binary behind a proxy, and records an undisturbed run. It then
//! runs again for each *point*: one fault at one write or watch. After every step, each run must
//! be quiet and in the undisturbed state.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use reconcile_testkit::{Cluster, explore::Scenario};
//! use serde_json::json;
//!
//! # async fn example(cluster: Cluster) {
//! const API: &str = "example.com/v1";
//! Scenario::new("widget", |_| Command::new("target/debug/widget-controller"))
//!     .step("create", async |run| {
//!         run.apply(json!({"apiVersion": API, "kind": "Widget", "metadata": {"name": "w"}})).await;
//!         run.wait_for_condition(API, "Widget", "w", "Ready", "True").await;
//!     })
//!     .step("delete", async |run| {
//!         run.delete(API, "Widget", "w").await;
//!         run.wait_until_gone(API, "Widget", "w").await;
//!     })
//!     .explore(&cluster)
//!     .await;
//! # }
//! ```
//!
//! | Fault | What happens |
//! |---|---|
//! | `kill-before` | SIGKILL and a restart. The write never reaches the server |
//! | `kill-after` | SIGKILL and a restart, once the server has answered the write |
//! | `lose-response` | The write is made, and the connection closes without the answer |
//! | `conflict` | Someone else changes the object just before a write that names a version |
//! | `429`, `500` | The write is refused with that status |
//! | `delay-watch` | Events on one resource arrive a second late, throughout a step |
//! | `expire-watch` | A watch gets `410 Gone` in place of its first `added`, `modified` or `deleted` event |
//!
//! A point is named `SCENARIO:STEP:FAULT:VERB:RESOURCE:N`, for the Nth such request of that step.
//! By default a sample runs, chosen by `FIXPOINT_EXPLORE_SEED`. `FIXPOINT_EXPLORE` chooses
//! [other points](Scenario::points), such as `all`.

mod call;
mod difference;
mod lag;
mod point;
mod proxy;
mod report;
mod run;
mod search;
mod state;
mod traffic;
mod watch;

use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
pub(crate) use lag::LaggingProxy;
use regex::Regex;
pub use report::{Failure, Report};
pub use run::Run;
use serde_json::Value;

use crate::{Cluster, DEADLINE, OrFail, User};

type Hook<'a, T> = Box<dyn Fn(&Run) -> T + 'a>;
type Action<'a> = Box<dyn Fn(Run) -> LocalBoxFuture<'a, ()> + 'a>;

enum Step<'a> {
    Act(Action<'a>),
    Restart,
}

/// A controller, and the steps to take it through.
#[must_use = "a scenario does nothing until it is explored"]
pub struct Scenario<'a> {
    name: String,
    controller: Hook<'a, Command>,
    steps: Vec<(String, Step<'a>)>,
    outside: Option<Hook<'a, Value>>,
    user: Option<User>,
    rules: state::Rules,
    sample: usize,
    points: Option<String>,
    parallel: usize,
    quiet: Duration,
    deadline: Duration,
}

impl<'a> Scenario<'a> {
    /// A scenario for the program that `controller` describes, once for each run.
    ///
    /// It gets `KUBECONFIG`, whose namespace is the run's, and is restarted whenever it ends.
    /// Leave leader election off, or each restart waits for the Lease.
    /// Names hold lower-case letters, digits and dashes.
    pub fn new(name: &str, controller: impl Fn(&Run) -> Command + 'a) -> Self {
        Self {
            name: checked(name),
            controller: Box::new(controller),
            steps: Vec::new(),
            outside: None,
            user: None,
            rules: state::Rules::default(),
            sample: point::Fault::ALL.len(),
            points: None,
            parallel: 1,
            quiet: Duration::from_millis(1500),
            deadline: DEADLINE,
        }
    }

    /// Adds a step, which changes something and waits for the result. A panic fails the run.
    pub fn step(self, name: &str, action: impl AsyncFn(&Run) + 'a) -> Self {
        let action = Rc::new(action);
        let boxed: Action<'a> = Box::new(move |run| {
            let action = Rc::clone(&action);
            Box::pin(async move { action(&run).await })
        });
        self.then(name, Step::Act(boxed))
    }

    /// Adds a step that kills and restarts the controller, which must then write nothing.
    ///
    /// It tests what a comparison cannot: that records which differ from run to run, such as
    /// digests, are still right after a fault.
    pub fn quiet_restart(self, name: &str) -> Self {
        self.then(name, Step::Restart)
    }

    fn then(mut self, name: &str, step: Step<'a>) -> Self {
        assert!(self.steps.iter().all(|(other, _)| other != name), "two steps are named {name}");
        self.steps.push((checked(name), step));
        self
    }

    /// Compares the world outside the cluster too. Include how many creates it has seen, or one
    /// that is repeated and then cleaned up goes unnoticed.
    pub fn outside(mut self, observe: impl Fn(&Run) -> Value + 'a) -> Self {
        self.outside = Some(Box::new(observe));
        self
    }

    /// Runs the controller as `user`, and not as a new administrator.
    pub fn user(mut self, user: &User) -> Self {
        self.user = Some(user.clone());
        self
    }

    /// Masks text that differs from run to run, such as a random id, in names, keys and values.
    ///
    /// `pattern` is a regular expression. UIDs, times, the run's namespace and folder, names
    /// that the server generated, and `reconcile-core`'s digests are masked already.
    pub fn generated(mut self, pattern: &str) -> Self {
        self.rules.generated.push(Regex::new(pattern).or_fail("read a pattern"));
        self
    }

    /// Leaves a field of a kind out of the comparison. In the JSON `pointer`, `*` is any key or index.
    pub fn ignore(mut self, kind: &str, pointer: &str) -> Self {
        assert!(pointer.starts_with('/'), "{pointer:?} is not a JSON pointer to a field");
        self.rules.ignored.push((kind.to_owned(), pointer.to_owned()));
        self
    }

    /// How many points run when none is chosen. They are spread over the faults; the default is 8.
    pub fn sample(mut self, points: usize) -> Self {
        assert!(points > 0, "a sample of no points would prove nothing");
        self.sample = points;
        self
    }

    /// Chooses points, whatever `FIXPOINT_EXPLORE` says: `all`, or patterns separated by commas.
    ///
    /// A pattern is a point's name or its first parts, and an empty part matches anything.
    /// `widget:create` is one step, and `widget::conflict` is one fault.
    pub fn points(mut self, patterns: &str) -> Self {
        self.points = Some(patterns.to_owned());
        self
    }

    /// Lets runs overlap. Only for a controller that keeps to its run's namespace.
    pub fn parallel(mut self, runs: usize) -> Self {
        self.parallel = runs.max(1);
        self
    }

    /// How long the controller must write nothing to count as quiet. The default is 1.5 seconds;
    /// a loop that is slower than this goes unnoticed.
    pub fn quiet_for(mut self, silence: Duration) -> Self {
        self.quiet = silence;
        self
    }

    /// How long a disturbed run gets for each wait, and to settle after each step.
    /// The default is [`DEADLINE`].
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Explores, prints the counts, and panics with the report if any point fails.
    pub async fn explore(self, cluster: &Cluster) {
        let report = self.try_explore(cluster).await;
        assert!(report.failures.is_empty(), "{report}");
        println!("{report}");
    }

    /// [`explore`](Self::explore) for a controller that may fail.
    ///
    /// It still panics when it can prove nothing: the undisturbed run fails, writes nothing or
    /// cannot be repeated, or no fault fires.
    pub async fn try_explore(self, cluster: &Cluster) -> Report {
        search::explore(&self, cluster).await
    }
}

/// Names become parts of points, which are pasted into shells.
#[track_caller]
fn checked(name: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    assert!(
        !name.is_empty() && name != "all" && name.chars().all(plain),
        "{name:?} cannot be a name: use lower-case letters, digits and dashes, other than `all`",
    );
    name.to_owned()
}
