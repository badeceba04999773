//! Rules for the names in a definition.

use std::collections::HashSet;

use super::{Options, resource_path};
use crate::{Cause, DefinitionSpec, Path, Resource, diagnostic::Report, identity::is_dns_label};

const RESERVED: &str = "
    apiVersion as break const context continue dependencies dependency each else externalRef externalReference
    externalReferences externalRefs false for function graph if import in instance item items kind kro let loop
    metadata namespace null object package resource resourceGraphDefinition resourcegraphdefinition resources return
    root runtime schema self serviceAccountName spec status this true var variables vars version void while";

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
        is_version(&gvk.version),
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

pub(super) fn check_ids(resources: &[Resource], options: &Options, report: &mut Report) {
    let mut ids = HashSet::new();
    for (index, resource) in resources.iter().enumerate() {
        let is_repeated = !ids.insert(resource.id.as_str());
        let fault = name_fault(&resource.id)
            .or(is_repeated.then_some("is already the id of another resource"));
        if let Some(fault) = fault {
            report.add(
                Cause::Structure,
                &resource_path(index).key("id"),
                format!("id {:?} {fault}", resource.id),
            );
        }
    }
    for (index, resource) in resources.iter().enumerate() {
        let path = resource_path(index).key("forEach");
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
                    .or(ids.contains(name.as_str()).then_some("is already the id of a resource"))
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

fn name_fault(name: &str) -> Option<&'static str> {
    if !is_camel_case(name, char::is_ascii_lowercase) {
        return Some(
            "must be lower camel case: letters and digits, starting with a lower-case letter",
        );
    }
    RESERVED.split_whitespace().any(|word| word == name).then_some("is a reserved word")
}

fn is_camel_case(name: &str, is_first: fn(&char) -> bool) -> bool {
    name.starts_with(|first| is_first(&first))
        && name.chars().all(|character| character.is_ascii_alphanumeric())
}

fn is_version(version: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    version.strip_prefix('v').is_some_and(|rest| {
        match rest.split_once("alpha").or_else(|| rest.split_once("beta")) {
            Some((major, minor)) => is_number(major) && is_number(minor),
            None => is_number(rest),
        }
    })
}
