//! What an exploration found.

use std::fmt;

use super::point::Fault;
use super::search::{POINTS, SEED};

/// What an exploration found. It displays as the failures, then the counts.
///
/// It is empty if `FIXPOINT_EXPLORE` chose only points of other scenarios.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The scenario's name.
    pub scenario: String,
    /// What chose the sample.
    pub seed: u64,
    /// How many writes the undisturbed run made.
    pub writes: usize,
    /// How many points it has, tried or not.
    pub points: usize,
    /// The points whose fault fired, and did no harm.
    pub passed: Vec<String>,
    /// The points that were tried, but whose request did not come again. They prove nothing.
    pub unfired: Vec<String>,
    /// The points that failed.
    pub failures: Vec<Failure>,
    /// Each [note](super::Run::note), after its point.
    pub notes: Vec<String>,
}

/// A run that did not end as the undisturbed one did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The point's name, which replays it.
    pub point: String,
    /// The step in which it went wrong: the fault's own, or a later one.
    pub step: String,
    /// The difference, or what else went wrong.
    pub problem: String,
    /// That step's writes, and the end of the controller's log.
    pub context: String,
}

impl Report {
    pub(super) fn new(scenario: &str, seed: u64) -> Self {
        Self { scenario: scenario.to_owned(), seed, ..Self::default() }
    }

    pub(super) fn fired(&self) -> usize {
        self.passed.len() + self.failures.len()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, seed, writes, points, passed, unfired, failures, notes } = self;
        if *points == 0 {
            return write!(f, "{scenario}: skipped, as {POINTS} names none of its points");
        }
        for Failure { point, step, problem, context } in failures {
            writeln!(f, "==== {point} ====\nIn {step}, {problem}")?;
            writeln!(f, "To replay it, run this test with {POINTS}={point}")?;
            writeln!(f, "To replay the whole sample, with {SEED}={seed}\n{context}\n")?;
        }
        notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        unfired.iter().try_for_each(|point| writeln!(f, "never fired: {point}"))?;
        let by_fault = Fault::ALL.map(Fault::name).map(|fault| {
            let count =
                passed.iter().filter(|point| point.split(':').nth(2) == Some(fault)).count();
            (count > 0).then(|| format!("{count} {fault}"))
        });
        let by_fault: Vec<_> = by_fault.into_iter().flatten().collect();
        write!(
            f,
            "{scenario}: {writes} writes, {points} points, {SEED}={seed}: \
             {} failed, {} never fired, {} passed ({})",
            failures.len(),
            unfired.len(),
            passed.len(),
            by_fault.join(", "),
        )
    }
}
