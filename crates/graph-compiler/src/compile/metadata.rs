//! The labels and annotations of a template that mean something to the controller.

use serde_json::Value;

use crate::{Cause, Path, diagnostic::Report, template::Template};

/// The annotation in a template that says what becomes of the object when it is no longer wanted: `Delete`, the
/// default, or `Orphan`.
pub const DELETION_POLICY_ANNOTATION: &str = "fixpoint.dev/deletion-policy";

/// kro's form of [`DELETION_POLICY_ANNOTATION`], whose values are `Delete` and `Orphaned`.
pub const KRO_DELETION_POLICY_ANNOTATION: &str = "kro.run/deletion-policy";

/// The annotation in a template that says whether an existing object may be taken over: `true` or `false`.
pub const ADOPT_ANNOTATION: &str = "fixpoint.dev/adopt";

/// The annotations that instruct the controller, and the values of each.
pub(crate) const INSTRUCTIONS: [(&str, [&str; 2]); 3] = [
    (DELETION_POLICY_ANNOTATION, ["Orphan", "Delete"]),
    (KRO_DELETION_POLICY_ANNOTATION, ["Orphaned", "Delete"]),
    (ADOPT_ANNOTATION, ["true", "false"]),
];

/// `path` is that of the template.
pub(super) fn check(template: &Template, path: &Path, report: &mut Report) {
    let entries = |section| {
        let entries = match template.metadata(section) {
            Some(Template::Map(entries)) => &entries[..],
            _ => &[],
        };
        entries
            .iter()
            .map(move |(key, value)| (key, value, path.key("metadata").key(section).key(key)))
    };
    for (key, _, path) in entries("labels") {
        if INSTRUCTIONS.iter().any(|(known, _)| known == key) {
            report
                .add(Cause::Structure, &path, format!("{key} has no effect as a label"))
                .suggest("move it to annotations");
        } else if let Some((prefix @ ("kro.run" | "internal.kro.run"), _)) = key.split_once('/') {
            let message = format!("labels under {prefix}/ are reserved for the controller");
            report.add(Cause::Structure, &path, message);
        }
    }
    for (key, value, path) in entries("annotations") {
        match INSTRUCTIONS.iter().find(|(known, _)| known == key) {
            Some((_, allowed)) => check_value(key, value, *allowed, &path, report),
            None => check_other_key(key, &path, report),
        }
    }
}

fn check_value(key: &str, value: &Template, allowed: [&str; 2], path: &Path, report: &mut Report) {
    let Template::Literal(Value::String(value)) = value else { return };
    if !allowed.contains(&value.as_str()) {
        let message = format!("{key} must be {}, not {value:?}", allowed.join(" or "));
        report.add(Cause::Structure, path, message).span(0..value.len()).closest(value, allowed);
    }
}

fn check_other_key(key: &str, path: &Path, report: &mut Report) {
    match key.split_once('/') {
        // Passed over, a misspelt policy would delete what the author meant to keep.
        Some((prefix @ ("kro.run" | "fixpoint.dev"), name))
            if graph_cel::suggest(name, ["deletion-policy"]).is_some() =>
        {
            report
                .add(Cause::UnknownField, path, format!("unknown annotation {key:?}"))
                .did_you_mean(&format!("{prefix}/deletion-policy"));
        }
        Some(("internal.kro.run", _)) => {
            let message = "annotations under internal.kro.run/ are reserved for the controller";
            report.add(Cause::Structure, path, message);
        }
        Some(("kro.run", _)) => {
            report
                .warn(path, "the annotation is applied, but kro 0.10 refuses those under kro.run/")
                .suggest("use a prefix of your own");
        }
        _ => {}
    }
}
