//! Rules for the names in a definition.

use std::collections::HashSet;

use super::{Options, entry::Entry, versions};
use crate::{Cause, DefinitionSpec, Path, Purpose, diagnostic::Report, identity::is_dns_label};

const RESERVED: &str = "
    apiVersion as break const context continue each else false for function graph if import in item items kind kro let
    loop metadata namespace null object package return self spec status this true var void while";
const RESERVED_IN_DEFINITIONS: &str = "
    dependencies dependency externalRef externalReference externalReferences externalRefs instance resource
    resourceGraphDefinition resourcegraphdefinition resources root runtime schema serviceAccountName variables vars
    version";

/// What the API server would refuse in the definition or its CRD, for those who check without one.
pub(super) fn check_kind(spec: &DefinitionSpec, report: &mut Report) {
    let (schema, gvk) = (&spec.schema, spec.instance_gvk());
    let path = Path::of(&["spec", "schema"]);
    let mut require = |holds: bool, path: Path, value: &str, rule: &str| {
        if !holds {
            report.add(Cause::Structure, &path, format!("{value:?} must be {rule}"));
        }
    };
    let is_kind = is_camel_case(&gvk.kind, char::is_ascii_uppercase) && gvk.kind.len() <= 63;
    require(
        is_kind,
        path.key("kind"),
        &gvk.kind,
        "at most 63 letters and digits, starting with a capital",
    );
    require(
        versions::rank(&gvk.version).is_some(),
        path.key("apiVersion"),
        &gvk.version,
        "a version alone, such as v1 or v1alpha1",
    );
    let is_group = gvk.group.contains('.') && gvk.group.split('.').all(is_dns_label);
    require(is_group, path.key("group"), &gvk.group, "a lower-case domain with at least one dot");
    for (key, names) in [("shortNames", &schema.short_names), ("categories", &schema.categories)] {
        for (index, name) in names.iter().enumerate() {
            let is_name =
                is_dns_label(name) && name.starts_with(|first: char| first.is_ascii_lowercase());
            require(
                is_name,
                path.key(key).index(index),
                name,
                "a lower-case DNS label that starts with a letter",
            );
        }
    }
    for (index, column) in schema.additional_printer_columns.iter().enumerate() {
        let path = path.key("additionalPrinterColumns").index(index);
        let is_type =
            ["string", "integer", "number", "boolean", "date"].contains(&column.r#type.as_str());
        require(
            is_type,
            path.key("type"),
            &column.r#type,
            "string, integer, number, boolean or date",
        );
        require(
            column.json_path.starts_with('.'),
            path.key("jsonPath"),
            &column.json_path,
            "a path starting with a dot",
        );
    }
}

/// `name_fault` says what is wrong with an id or an iterator.
pub(super) fn check_ids(
    entries: &[Entry],
    name_fault: fn(&str) -> Option<&'static str>,
    options: &Options,
    report: &mut Report,
) {
    let mut ids = HashSet::new();
    for entry in entries {
        let (id, is_repeated) = (&entry.resource.id, !ids.insert(entry.id()));
        let fault =
            name_fault(id).or(is_repeated.then_some("is already the id of another resource"));
        if let Some(fault) = fault {
            report.add(Cause::Structure, &entry.path.key("id"), format!("id {id:?} {fault}"));
        }
    }
    for Entry { resource, scope, path, .. } in entries {
        let path = path.key("forEach");
        if resource.for_each.len() > options.max_dimensions {
            let message =
                format!("forEach has more dimensions than the limit of {}", options.max_dimensions);
            report.add(Cause::Limit, &path, message);
        }
        let mut iterators = HashSet::new();
        for (position, dimension) in resource.for_each.iter().enumerate() {
            let path = path.index(position);
            if dimension.len() != 1 {
                report.add(
                    Cause::Structure,
                    &path,
                    "a forEach entry must map exactly one iterator to a list",
                );
            }
            for name in dimension.keys() {
                let fault = name_fault(name)
                    .or(ids
                        .contains(&format!("{scope}{name}"))
                        .then_some("is already the id of a resource"))
                    .or((!iterators.insert(name)).then_some("is declared twice"));
                if let Some(fault) = fault {
                    report.add(
                        Cause::Structure,
                        &path.key(name),
                        format!("iterator {name:?} {fault}"),
                    );
                }
            }
        }
    }
}

pub(super) fn check_modifiers(entry: &Entry, report: &mut Report) {
    let (resource, is_group) = (&entry.resource, entry.purpose == Purpose::Group);
    for (modifier, is_misplaced) in [
        ("includeWhen", is_group && !resource.include_when.is_empty()),
        ("forEach", is_group && !resource.for_each.is_empty()),
        (
            "readyWhen",
            (is_group || entry.purpose == Purpose::Patch) && !resource.ready_when.is_empty(),
        ),
    ] {
        if is_misplaced {
            let message = format!("a {} node cannot have {modifier}", entry.key);
            let place = if is_group { "the nodes inside" } else { "a ref to the same object" };
            report
                .add(Cause::Structure, &entry.path.key(modifier), message)
                .suggest(format!("put it on {place}"));
        }
    }
}

pub(super) fn graph_fault(name: &str) -> Option<&'static str> {
    if !is_camel_case(name, char::is_ascii_alphabetic) {
        return Some("must be letters and digits, starting with a letter");
    }
    RESERVED.split_whitespace().any(|word| word == name).then_some("is a reserved word")
}

pub(super) fn definition_fault(name: &str) -> Option<&'static str> {
    if !is_camel_case(name, char::is_ascii_lowercase) {
        return Some(
            "must be lower camel case: letters and digits, starting with a lower-case letter",
        );
    }
    let mut reserved =
        [RESERVED, RESERVED_IN_DEFINITIONS].into_iter().flat_map(str::split_whitespace);
    reserved.any(|word| word == name).then_some("is a reserved word")
}

fn is_camel_case(name: &str, is_first: fn(&char) -> bool) -> bool {
    name.starts_with(|first| is_first(&first))
        && name.chars().all(|character| character.is_ascii_alphanumeric())
}
