//! A diagnosis for people: a table, then the evidence and advice for each row.

use super::{
    checks::{Finding, span},
    diagnosis::Diagnosis,
};
use crate::report::printable;

/// Of each check.
const ROWS: usize = 20;
const WIDTH: usize = 100;

pub fn render(diagnosis: &Diagnosis) -> String {
    let checks = diagnosis.findings.chunk_by(|a, b| a.check == b.check);
    let shown: Vec<_> = checks.flat_map(|findings| findings.iter().take(ROWS)).collect();
    let mut lines = Vec::new();
    if !shown.is_empty() {
        lines.extend(table(&shown, diagnosis.namespace.is_none()));
        lines.push(String::new());
    }
    for (index, finding) in shown.iter().enumerate() {
        lines.push(format!("{}. {}: {}", index + 1, finding.check.name(), finding.object));
        lines.extend(finding.details.iter().map(|detail| format!("   - {}", detail.trim_end())));
        match shown[..index].iter().position(|earlier| earlier.advice == finding.advice) {
            Some(earlier) => lines.push(format!("   What to do: as for {}.", earlier + 1)),
            None => lines.extend(wrapped(&format!("What to do: {}", finding.advice))),
        }
        lines.push(String::new());
    }
    lines.push(conclusion(diagnosis, shown.len()));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn table(findings: &[&Finding], spans_namespaces: bool) -> Vec<String> {
    let mut rows = vec![["#", "FINDING", "NAMESPACE", "OBJECT", "EVIDENCE"].map(String::from)];
    for (index, Finding { check, object, summary, .. }) in findings.iter().copied().enumerate() {
        let namespace = if object.key.namespace.is_empty() { "-" } else { &object.key.namespace };
        let name = format!("{}/{}", object.kind.name, object.key.name);
        rows.push(
            [&(index + 1).to_string(), check.name(), namespace, &name, summary].map(printable),
        );
    }
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    // One long name must not push every row off the screen.
    let [a, b, c, d] = [0, 1, 2, 3].map(|column| width(column).min(60));
    let line = |[number, check, namespace, name, summary]: &[String; 5]| {
        let namespace = if spans_namespaces { format!("{namespace:c$}  ") } else { String::new() };
        format!("{number:a$}  {check:b$}  {namespace}{name:d$}  {summary}")
    };
    rows.iter().map(line).collect()
}

fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("   {word}")),
        }
    }
    lines
}

fn conclusion(diagnosis: &Diagnosis, shown: usize) -> String {
    let Diagnosis { objects, kinds, changes, .. } = diagnosis;
    let count = match diagnosis.findings.len() + diagnosis.findings_omitted {
        0 => "No findings".to_owned(),
        1 => "1 finding".to_owned(),
        all if all == shown => format!("{all} findings"),
        all => format!("{all} findings ({shown} shown; -o json has more)"),
    };
    let place =
        diagnosis.namespace.as_ref().map_or("the cluster".into(), |n| format!("namespace {n}"));
    let gaps = if diagnosis.gaps.is_empty() { "" } else { " Some kinds could not be read." };
    let watched = span(diagnosis.watched_seconds);
    format!(
        "{count} in {place}: {objects} objects of {kinds} kinds, {changes} changes in {watched}.{gaps}"
    )
}
