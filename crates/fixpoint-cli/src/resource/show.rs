//! Answers as text. All of it comes from a provider, so each line is made printable.

use super::ask::{Answer, Change};
use crate::report::printable;

pub fn plans(title: &str, answer: &Answer) -> String {
    let mut lines = vec![title.to_owned()];
    for plan in &answer.resources {
        let action =
            if plan.action == "None" { "no change".to_owned() } else { plan.action.to_lowercase() };
        lines.push(format!("  {} ({}): {action}", plan.name, plan.token));
        lines.extend((!plan.message.is_empty()).then(|| format!("    {}", plan.message)));
        lines.extend(plan.changes.iter().map(change));
    }
    text(lines, answer.omitted, "changes")
}

fn change(Change { path, before, after, replaces }: &Change) -> String {
    let what = match (before, after) {
        (Some(before), Some(after)) => format!("~ {path}: {before} -> {after}"),
        (None, Some(after)) => format!("+ {path}: {after}"),
        (Some(before), None) => format!("- {path}: {before}"),
        (None, None) => format!("~ {path}"),
    };
    format!("    {what}{}", if *replaces { "  (forces replacement)" } else { "" })
}

pub fn inputs(answer: &Answer) -> String {
    let mut lines = Vec::new();
    for input in &answer.inputs {
        let required = if input.required { ", required" } else { "" };
        let secret = if input.secret { ", secret" } else { "" };
        lines.push(format!("{} ({}{required}{secret})", input.path, input.kind));
        lines.extend((!input.description.is_empty()).then(|| format!("    {}", input.description)));
    }
    text(lines, answer.omitted, "inputs")
}

fn text(mut lines: Vec<String>, omitted: usize, what: &str) -> String {
    lines.extend((omitted > 0).then(|| format!("and at least {omitted} more {what}")));
    lines.iter().map(|line| printable(line) + "\n").collect()
}
