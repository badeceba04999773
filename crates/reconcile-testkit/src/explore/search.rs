//! Records the undisturbed run, and tries points against it.

use std::cell::Cell;
use std::env;

use futures::{StreamExt, stream};

use super::point::{self, Point};
use super::run::{Outcome, Stage};
use super::state::State;
use super::{Failure, Report, Scenario, proxy};
use crate::{Cluster, OrFail};

pub(super) const POINTS: &str = "FIXPOINT_EXPLORE";
pub(super) const SEED: &str = "FIXPOINT_EXPLORE_SEED";
/// How often a chosen point is run for its fault to fire. Some writes come only in some orders.
const TRIES: usize = 3;

pub(super) async fn explore(scenario: &Scenario<'_>, cluster: &Cluster) -> Report {
    let name = &scenario.name;
    let seed = variable(SEED).map_or(0, |seed| seed.parse().or_fail(format_args!("read {SEED}")));
    let mut report = Report::new(name, seed);
    let chosen = scenario.points.clone().or_else(|| variable(POINTS));
    let patterns = chosen.as_deref().map(|list| point::patterns_for(name, list));
    if patterns.as_ref().is_some_and(Vec::is_empty) {
        assert!(scenario.points.is_none(), "{chosen:?} names no point of {name}");
        return report;
    }
    assert!(!scenario.steps.is_empty(), "{name} has no step");

    let user = match &scenario.user {
        Some(user) => user.clone(),
        None => cluster.admin_user(name).await,
    };
    let stage = Stage { scenario, cluster, upstream: proxy::upstream(&user).await };
    let Outcome { states, visits, .. } = undisturbed(&stage, None).await;
    let points = point::enumerate(name, &visits);
    report.writes = visits.iter().filter(|(site, _)| site.is_write()).count();
    report.points = points.len();
    assert!(
        report.writes > 0,
        "the controller wrote nothing in {name}: there is nothing to explore"
    );

    if let Some(patterns) = patterns {
        let chosen = point::select(&points, &patterns).unwrap_or_else(|pattern| {
            let names: Vec<_> = points.iter().map(Point::to_string).collect();
            panic!("{pattern:?} matches none of these points:\n{}", names.join("\n"))
        });
        try_points(&stage, &states, &chosen, TRIES, &mut report).await;
    } else {
        // A point whose fault does not fire gives its place to the next.
        let shuffled = point::shuffled(points, seed);
        let mut rest = &shuffled[..];
        while report.fired() < scenario.sample && !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(rest.len().min(scenario.sample - report.fired()));
            try_points(&stage, &states, batch, 1, &mut report).await;
        }
    }
    assert!(report.fired() > 0, "no fault fired, so nothing is proven\n{report}");
    report
}

/// With `expected`, it shows that a difference is the fault's doing.
async fn undisturbed(stage: &Stage<'_, '_>, expected: Option<&[State]>) -> Outcome {
    let outcome = stage.run(None, expected).await;
    if let Some(problem) = &outcome.problem {
        let verdict = match expected {
            Some(_) => "is not repeatable (see `Scenario::generated` and `ignore`). With no fault",
            None => "fails with no fault",
        };
        let (name, step) = (&stage.scenario.name, &problem.step);
        panic!("{name} {verdict}, in {step}: {}\n{}", problem.what, problem.context);
    }
    outcome
}

async fn try_points(
    stage: &Stage<'_, '_>,
    expected: &[State],
    points: &[Point],
    tries: usize,
    report: &mut Report,
) {
    let repeated = Cell::new(!report.failures.is_empty());
    let attempt = async |point: &Point| {
        let mut outcome = stage.run(Some(point), Some(expected)).await;
        for _ in 1..tries {
            if !outcome.fired && outcome.problem.is_none() {
                outcome = stage.run(Some(point), Some(expected)).await;
            }
        }
        // At the first failure, as otherwise every point would wait out its deadline first.
        if outcome.problem.is_some() && !repeated.replace(true) {
            undisturbed(stage, Some(expected)).await;
        }
        (point.to_string(), outcome)
    };
    let mut outcomes = stream::iter(points).map(attempt).buffer_unordered(stage.scenario.parallel);
    while let Some((point, outcome)) = outcomes.next().await {
        report.notes.extend(outcome.notes.iter().map(|note| format!("{point}: {note}")));
        match outcome.problem {
            Some(problem) => {
                let when = if outcome.fired { "" } else { "before the fault fired, " };
                let what = format!("{when}{}", problem.what);
                println!("FAILED  {point}, in {}: {what}", problem.step);
                let (step, context) = (problem.step, problem.context);
                report.failures.push(Failure { point, step, problem: what, context });
            }
            None if outcome.fired => {
                println!("ok      {point}");
                report.passed.push(point);
            }
            None => {
                println!("unfired {point}");
                report.unfired.push(point);
            }
        }
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
