//! The upstream failures that the scenes provoke, and the verdict on each.

use std::fmt;

use anyhow::{Result, ensure};

/// A failure that was reported of an operator that Fixpoint replaces.
pub struct Failure {
    report: &'static str,
    story: &'static str,
}

pub const DELETED_LOOKALIKE: Failure = Failure {
    report: "kro issue 1153",
    story: "A Secret that had inherited a child's labels was deleted again and again",
};
pub const GROWING_STATUS: Failure = Failure {
    report: "cloud-sql-proxy-operator issue 773",
    story: "A status listed every pod ever seen, until etcd refused it",
};
pub const ENDLESS_RERUNS: Failure = Failure {
    report: "pulumi-kubernetes-operator issue 1163",
    story: "A succeeded Stack stayed unready, reran every minute and left a Secret each time",
};
pub const NEVER_FORGOTTEN: Failure = Failure {
    report: "pulumi-kubernetes issue 3089",
    story: "A deleted Deployment stayed in the state and failed every later run",
};
pub const STUCK_DELETION: Failure = Failure {
    report: "doplane pull request 11",
    story: "Resources that their provider cannot read back could never be deleted",
};

/// A failure that was provoked, and of which no sign was counted.
pub struct Absence {
    failure: Failure,
    counts: String,
}

impl Failure {
    /// Says what the next steps try to bring about.
    pub fn announce(&self) {
        println!("\n-- {} --\n{}.", self.report, self.story);
    }

    /// Fails unless each of `signs` was counted zero times. `trial` says what was tried.
    pub fn rule_out(self, trial: &str, signs: &[(usize, &str)]) -> Result<Absence> {
        let counts: Vec<_> = signs.iter().map(|(count, sign)| format!("{count} {sign}")).collect();
        let counts = format!("{trial}: {}", counts.join(", "));
        ensure!(
            signs.iter().all(|(count, _)| *count == 0),
            "{} happened here too. {counts}",
            self.report,
        );
        println!("\nIt did not happen. {counts}.");
        Ok(Absence { failure: self, counts })
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { failure: Failure { report, story }, counts } = self;
        write!(f, "{report}\n  There: {story}.\n  Here:  {counts}.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_sign_of_a_failure_fails_the_demo() {
        let verdict =
            |leaks| ENDLESS_RERUNS.rule_out("In 3 runs", &[(0, "flips"), (leaks, "leaks")]);
        assert!(verdict(0).unwrap().to_string().ends_with("In 3 runs: 0 flips, 0 leaks."));
        assert_eq!(
            verdict(2).err().unwrap().to_string(),
            "pulumi-kubernetes-operator issue 1163 happened here too. In 3 runs: 0 flips, 2 leaks",
        );
    }
}
