//! The engine's operations, and the flags that each takes.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Settings of one operation. Those that do not apply to it are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent flag of the CLI")]
pub struct Options {
    /// Recorded in the stack's history.
    pub message: Option<String>,
    /// How many resource operations may run at once.
    pub parallel: Option<u32>,
    /// Act only on these URNs.
    pub targets: Vec<String>,
    /// Also act on what depends on the targets. Not for refresh.
    pub target_dependents: bool,
    /// Read the real resources first, and forget those that are gone.
    pub refresh: bool,
    /// Fail if anything would change. Not for destroy.
    pub expect_no_changes: bool,
    /// Replace these URNs. For up and preview.
    pub replace: Vec<String>,
    /// Carry on with other resources after a failure. For up and destroy.
    pub continue_on_error: bool,
    /// Run the program. For refresh and destroy.
    pub run_program: bool,
}

/// What the engine is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation<'a> {
    /// Deploy.
    Up {
        /// Do only what this plan allows.
        plan: Option<&'a Path>,
    },
    /// Report what an up would change.
    Preview {
        /// Write the plan here.
        save_plan: Option<&'a Path>,
    },
    /// Bring the state in line with the real resources.
    Refresh {
        /// Forget creates that were cut short, though the resources may exist.
        clear_pending_creates: bool,
    },
    /// Report what a refresh would change.
    PreviewRefresh,
    /// Delete every resource.
    Destroy,
}

impl Operation<'_> {
    /// The subcommand and its flags. Each value is joined to its flag, so none can pass for one.
    pub(crate) fn arguments(self, options: &Options) -> Vec<OsString> {
        // Without values: the CLI would print any secret that a provider or a program left unmarked.
        let words: &[&str] = match self {
            Self::Up { .. } => &["up", "--yes", "--skip-preview", "--suppress-progress"],
            Self::Preview { .. } => &["preview", "--suppress-progress"],
            Self::Refresh { .. } => &["refresh", "--yes", "--skip-preview"],
            Self::PreviewRefresh => &["refresh", "--preview-only"],
            Self::Destroy => &["destroy", "--yes", "--skip-preview"],
        };
        let up = matches!(self, Self::Up { .. });
        let deploys = up || matches!(self, Self::Preview { .. });
        let destroys = self == Self::Destroy;
        let switches = [
            ("--suppress-outputs", true),
            ("--target-dependents", options.target_dependents && (deploys || destroys)),
            ("--refresh", options.refresh && (deploys || destroys)),
            ("--expect-no-changes", options.expect_no_changes && !destroys),
            ("--continue-on-error", options.continue_on_error && (up || destroys)),
            ("--run-program=true", options.run_program && !deploys),
            ("--clear-pending-creates", self == Self::Refresh { clear_pending_creates: true }),
        ];
        let switches = switches.into_iter().filter_map(|(switch, on)| on.then_some(switch));
        let mut arguments: Vec<OsString> =
            words.iter().copied().chain(switches).map(Into::into).collect();
        arguments.extend(options.message.iter().map(|text| flag("message", text)));
        arguments.extend(options.parallel.map(|count| flag("parallel", count.to_string())));
        arguments.extend(options.targets.iter().map(|urn| flag("target", urn)));
        arguments
            .extend(options.replace.iter().filter(|_| deploys).map(|urn| flag("replace", urn)));
        match self {
            Self::Up { plan: Some(path) } => arguments.push(flag("plan", path)),
            Self::Preview { save_plan: Some(path) } => arguments.push(flag("save-plan", path)),
            _ => {}
        }
        arguments
    }
}

pub(crate) fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut flag = OsString::from(format!("--{name}="));
    flag.push(value);
    flag
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operation_gets_only_the_flags_that_it_takes() {
        let options = Options {
            message: Some("--yes".into()),
            parallel: Some(2),
            targets: vec!["-t".into()],
            target_dependents: true,
            refresh: true,
            expect_no_changes: true,
            replace: vec!["-r".into()],
            continue_on_error: true,
            run_program: true,
        };
        let line = |operation: Operation| operation.arguments(&options).join(OsStr::new(" "));
        let common = "--message=--yes --parallel=2 --target=-t";
        assert_eq!(
            line(Operation::Preview { save_plan: None }),
            *format!(
                "preview --suppress-progress --suppress-outputs --target-dependents --refresh \
                 --expect-no-changes {common} --replace=-r"
            )
        );
        assert_eq!(
            line(Operation::Refresh { clear_pending_creates: false }),
            *format!(
                "refresh --yes --skip-preview --suppress-outputs --expect-no-changes \
                 --run-program=true {common}"
            )
        );
        assert_eq!(
            line(Operation::Destroy),
            *format!(
                "destroy --yes --skip-preview --suppress-outputs --target-dependents --refresh \
                 --continue-on-error --run-program=true {common}"
            )
        );
    }
}
