//! The engine's operations, and the flags that each takes.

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
