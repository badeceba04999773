//! The labels and annotations of a template that mean something to the controller.

use serde_json::Value;

use crate::{
    Cause, INITIAL_FIELDS_ANNOTATION, KindInfo, ON_IMMUTABLE_ANNOTATION, Path, RUN_ONCE_ANNOTATION,
    diagnostic::Report, instructions, template::Template,
};

/// The annotation in a template that says what becomes of the object when it is no longer wanted: `Delete`, the
/// default, or `Orphan`.
pub const DELETION_POLICY_ANNOTATION: &str = "fixpoint.dev/deletion-policy";

/// kro's form of [`DELETION_POLICY_ANNOTATION`], whose values are `Delete` and `Orphaned`.
pub const KRO_DELETION_POLICY_ANNOTATION: &str = "kro.run/deletion-policy";

/// The annotation in a template that says whether an existing object may be taken over: `true` or `false`.
pub const ADOPT_ANNOTATION: &str = "fixpoint.dev/adopt";

/// The annotations that instruct the controller, and the values of each.
pub(crate) const INSTRUCTIONS: [(&str, [&str; 2]); 5] = [
    (DELETION_POLICY_ANNOTATION, ["Orphan", "Delete"]),
    (KRO_DELETION_POLICY_ANNOTATION, ["Orphaned", "Delete"]),
    (ADOPT_ANNOTATION, ["true", "false"]),
    (ON_IMMUTABLE_ANNOTATION, ["Recreate", "Fail"]),
    (RUN_ONCE_ANNOTATION, ["true", "false"]),
];

/// `path` is that of the template.
pub(super) fn check(
    template: &Template,
    kind: Option<&KindInfo>,
    path: &Path,
    report: &mut Report,
) {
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
        if key == INITIAL_FIELDS_ANNOTATION || INSTRUCTIONS.iter().any(|(known, _)| known == key) {
            report
                .add(Cause::Structure, &path, format!("{key} has no effect as a label"))
                .suggest("move it to annotations");
        } else if let Some((prefix @ ("kro.run" | "internal.kro.run"), _)) = key.split_once('/') {
            let message = format!("labels under {prefix}/ are reserved for the controller");
            report.add(Cause::Structure, &path, message);
        }
    }
    for (key, value, path) in entries("annotations") {
        if let Some(fault) = kind.and_then(|kind| misfit(key, value, kind, template)) {
            report.add(Cause::Structure, &path, fault);
        }
        match INSTRUCTIONS.iter().find(|(known, _)| known == key) {
            Some((_, allowed)) => check_value(key, value, *allowed, &path, report),
            None => check_other_key(key, &path, report),
        }
    }
}

/// Why an instruction does not suit the kind.
fn misfit(key: &str, value: &Template, kind: &KindInfo, template: &Template) -> Option<String> {
    let is = |group: &str, name: &str| kind.gvk.group == group && kind.gvk.kind == name;
    match (key, value) {
        (INITIAL_FIELDS_ANNOTATION, Template::Literal(Value::String(paths))) => {
            instructions::initial_fields(paths, &kind.schema, template).err()
        }
        (RUN_ONCE_ANNOTATION, _) if !is("batch", "Job") => Some(format!("{key} is only for Jobs")),
        (ON_IMMUTABLE_ANNOTATION, _) if is("", "Namespace") || kind.gvk.is_crd() => {
            Some(format!("a {} is never recreated, as all that it holds would go", kind.gvk.kind))
        }
        _ => None,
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
        // Passed over, a misspelt instruction would delete, reset or repeat what the author meant to keep.
        Some((prefix, name)) if misspelt(prefix, name).is_some() => {
            report
                .add(Cause::UnknownField, path, format!("unknown annotation {key:?}"))
                .did_you_mean(&misspelt(prefix, name).unwrap_or_default());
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

/// The instruction that an unknown key is close to.
fn misspelt(prefix: &str, name: &str) -> Option<String> {
    let names = ["deletion-policy", "initial-fields", "on-immutable", "run-once"];
    let meant = match (prefix, graph_cel::suggest(name, names)?) {
        ("kro.run", "deletion-policy") => KRO_DELETION_POLICY_ANNOTATION.to_owned(),
        ("kro.run" | "fixpoint.dev", meant) => format!("fixpoint.dev/{meant}"),
        _ => return None,
    };
    Some(meant).filter(|meant| *meant != format!("{prefix}/{name}"))
}
