//! What a run measures, and what several runs add up to.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// The contender that a peer or a floor is compared with.
pub const OURS: &str = "Fixpoint";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    pub name: String,
    /// Whose figure it is, where several are compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contender: Option<String>,
    /// JSON has no NaN or infinity, so either reads back as `None`.
    pub value: Option<f64>,
    pub unit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// One figure over all runs.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contender: Option<String>,
    pub unit: String,
    pub median: f64,
    pub least: f64,
    pub most: f64,
    pub runs: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
}

/// Reports a figure that has no target.
pub fn figure(what: &str, value: f64, unit: &str) {
    Figure::new(what, value, unit).emit();
}

/// Reports one contender's figure. The chart sets those of one name side by side.
pub fn compared(contender: &str, what: &str, value: f64, unit: &str) {
    Figure { contender: Some(contender.to_owned()), ..Figure::new(what, value, unit) }.emit();
}

impl Figure {
    pub fn new(name: &str, value: f64, unit: &str) -> Self {
        let (name, unit) = (name.to_owned(), unit.to_owned());
        Self { name, contender: None, value: Some(value), unit, target: None }
    }

    pub fn emit(&self) {
        println!("{}", serde_json::json!(self));
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, &self.contender) == (&other.name, &other.contender)
    }
}

impl Summary {
    /// A count is exact, so its worst run is judged.
    pub fn misses(&self) -> bool {
        let (low, high) =
            if self.is_count() { (self.least, self.most) } else { (self.median, self.median) };
        match self.target {
            Some(Target::AtMost(limit)) => high > limit,
            Some(Target::AtLeast(limit)) => low < limit,
            None => false,
        }
    }

    pub fn is_count(&self) -> bool {
        self.unit.is_empty()
    }
}

/// Each figure in order of appearance. A run that lacks one saw none of it, if it is a plain count.
pub fn summarize(runs: &[Vec<Figure>]) -> Result<Vec<Summary>> {
    let mut distinct: Vec<&Figure> = Vec::new();
    for figure in runs.iter().flatten() {
        if !distinct.iter().any(|known| known.is_same_as(figure)) {
            distinct.push(figure);
        }
    }
    ensure!(!distinct.is_empty(), "nothing was measured");
    let summary = |figure: &Figure| {
        let absent = (figure.unit.is_empty() && figure.target.is_none()).then_some(0.0);
        let value = |run: &Vec<Figure>| {
            run.iter().find(|it| it.is_same_as(figure)).map_or(absent, |it| it.value)
        };
        let values: Vec<f64> = runs.iter().filter_map(value).collect();
        ensure!(values.len() == runs.len(), "a run has no number for {:?}", figure.name);
        let Figure { name, contender, unit, target, .. } = figure.clone();
        let [least, most] = [0, 100].map(|percent| percentile(&values, percent));
        let median = median(&values);
        Ok(Summary { name, contender, unit, median, least, most, runs: values, target })
    };
    distinct.into_iter().map(summary).collect()
}

/// The least value that `percent` of them do not exceed.
pub fn percentile(values: &[f64], percent: usize) -> f64 {
    let rank = (values.len() * percent).div_ceil(100).saturating_sub(1);
    sorted(values).get(rank).copied().unwrap_or(f64::NAN)
}

pub fn median(values: &[f64]) -> f64 {
    let upper = sorted(values).get(values.len() / 2).copied().unwrap_or(f64::NAN);
    f64::midpoint(percentile(values, 50), upper)
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
pub fn float(count: usize) -> f64 {
    count as f64
}

/// With about three significant digits, and never an exponent.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        size if size >= 10.0 => 1,
        size if size >= 1.0 => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

fn label(name: &str, contender: Option<&String>) -> String {
    contender.map_or_else(|| name.to_owned(), |contender| format!("{name}: {contender}"))
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = number(self.value.unwrap_or(f64::NAN));
        write!(f, "{:<64} {value:>9} {}", label(&self.name, self.contender.as_ref()), self.unit)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = label(&self.name, self.contender.as_ref());
        let mut line = format!("{label:<64} {:>9} {:<6}", number(self.median), self.unit);
        if self.least < self.most {
            line = format!("{line} ({} to {})", number(self.least), number(self.most));
        }
        let verdict = if self.misses() { "MISSES" } else { "meets" };
        match self.target {
            Some(Target::AtMost(limit)) => write!(f, "{line} {verdict} at most {}", number(limit)),
            Some(Target::AtLeast(limit)) => {
                write!(f, "{line} {verdict} at least {}", number(limit))
            }
            None => f.write_str(line.trim_end()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn over(values: &[f64], unit: &str, target: Target) -> Result<Summary> {
        let figure = |value| Figure { target: Some(target), ..Figure::new("it", value, unit) };
        let sent = |value: &f64| serde_json::from_value(serde_json::json!(figure(*value))).unwrap();
        let runs: Vec<_> = values.iter().map(|value| vec![sent(value)]).collect();
        Ok(summarize(&runs)?.remove(0))
    }

    #[test]
    fn a_time_is_judged_on_its_median_and_a_count_on_its_worst_run() {
        let misses = |unit, target| over(&[9.0, 1.0, 2.0], unit, target).unwrap().misses();
        assert!(!misses("s", Target::AtMost(2.0)) && misses("s", Target::AtMost(1.9)));
        assert!(!misses("s", Target::AtLeast(2.0)) && misses("s", Target::AtLeast(2.1)));
        assert!(misses("", Target::AtMost(8.0)) && !misses("", Target::AtMost(9.0)));
    }

    #[test]
    fn a_ratio_of_nothing_is_an_error_and_never_a_pass() {
        for value in [f64::NAN, f64::INFINITY] {
            assert!(over(&[1.0, value], "times", Target::AtLeast(1.0)).is_err());
        }
        assert!(summarize(&[vec![]]).is_err());
    }

    #[test]
    fn a_verb_that_one_run_never_used_counts_as_zero() {
        let summaries = summarize(&[vec![], vec![Figure::new("update", 3.0, "")]]).unwrap();
        assert_eq!(summaries[0].runs, [0.0, 3.0]);
        assert!(summarize(&[vec![], vec![Figure::new("time", 3.0, "s")]]).is_err());
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let values: Vec<_> = (1..=200).rev().map(float).collect();
        let found = [0, 50, 99, 100].map(|percent| percentile(&values, percent));
        assert_eq!(found.map(number), ["1", "100", "198", "200"]);
        assert_eq!([median(&values[197..]), median(&values[196..])].map(number), ["2", "2.50"]);
    }
}
