//! The resources of a definition and the nodes of a Graph, in one form.

use std::{borrow::Cow, collections::BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::names;
use crate::{
    Catalog, Cause, DefinitionSpec, GraphNode, GraphSpec, Gvk, Path, Purpose, Resource,
    diagnostic::Report, limits,
};

pub(crate) struct Entry<'a> {
    pub resource: Cow<'a, Resource>,
    pub purpose: Purpose,
    /// The ids of the `graph` nodes around it, each followed by a dot.
    pub scope: String,
    pub path: Path,
    /// The field that holds its content.
    pub key: &'static str,
}

impl Entry<'_> {
    /// Unique within the whole graph.
    pub(crate) fn id(&self) -> String {
        format!("{}{}", self.scope, self.resource.id)
    }

    pub(super) fn is_in_definition(&self) -> bool {
        self.path.segments().starts_with(Path::of(&["spec", "resources"]).segments())
    }

    /// The kinds of the CRD that it makes, if it does, and they can be told before it is rendered.
    pub(super) fn provided_kinds(&self) -> Catalog {
        let mut kinds = Catalog::default();
        let is_crd = |it: &&Value| Gvk::of(it).is_some_and(|gvk| gvk.is_crd());
        if let Some(crd) = self.resource.template.as_ref().filter(is_crd)
            && self.purpose == Purpose::Apply
            && !crd["spec"]["versions"].is_string()
        {
            // The server says what is wrong with a malformed one.
            let _ = kinds.insert_crd(crd);
        }
        kinds
    }
}

pub(crate) fn of_definition<'a>(spec: &'a DefinitionSpec, report: &mut Report) -> Vec<Entry<'a>> {
    let list = Path::of(&["spec", "resources"]);
    let entry = |(index, resource): (usize, &'a Resource)| {
        let path = list.index(index);
        if resource.template.is_some() == resource.external_ref.is_some() {
            report.add(
                Cause::Structure,
                &path,
                "exactly one of template and externalRef is needed",
            );
        }
        let (purpose, key) = match (&resource.template, &resource.external_ref) {
            (None, Some(_)) => (Purpose::Read, "externalRef"),
            _ => (Purpose::Apply, "template"),
        };
        Entry { resource: Cow::Borrowed(resource), purpose, scope: String::new(), path, key }
    };
    let entries =
        spec.resources.iter().enumerate().take(limits::RESOURCES + 1).map(entry).collect();
    within_limit(entries, &list, report)
}

/// A `graph` node comes after the nodes inside it.
pub(crate) fn of_graph(spec: &GraphSpec, report: &mut Report) -> Vec<Entry<'static>> {
    let (mut entries, list) = (Vec::new(), Path::of(&["spec", "nodes"]));
    flatten(spec.nodes.clone(), "", &list, &mut entries, report);
    within_limit(entries, &list, report)
}

/// The kinds that the entries use, less those that they bring along.
pub(crate) fn required_kinds(entries: &[Entry<'_>]) -> Vec<Gvk> {
    let with_kind = entries.iter().filter(|entry| entry.purpose.has_kind());
    let mut kinds: BTreeSet<Gvk> = with_kind.filter_map(|entry| entry.resource.gvk()).collect();
    for provided in entries.iter().map(Entry::provided_kinds) {
        kinds.retain(|gvk| provided.get(gvk).is_none());
    }
    kinds.into_iter().collect()
}

fn within_limit<'a>(
    mut entries: Vec<Entry<'a>>,
    list: &Path,
    report: &mut Report,
) -> Vec<Entry<'a>> {
    if entries.len() > limits::RESOURCES {
        let message = format!("there are more resources than the limit of {}", limits::RESOURCES);
        report.add(Cause::Limit, list, message);
        entries.truncate(limits::RESOURCES);
    }
    entries
}

fn flatten(
    nodes: Vec<GraphNode>,
    scope: &str,
    list: &Path,
    entries: &mut Vec<Entry<'static>>,
    report: &mut Report,
) {
    if nodes.is_empty() {
        report.add(Cause::Structure, list, "a graph needs at least one node");
    }
    for (index, node) in nodes.into_iter().enumerate() {
        let path = list.index(index);
        let GraphNode {
            id,
            template,
            r#ref,
            def,
            patch,
            graph,
            ready_when,
            include_when,
            for_each,
        } = node;
        let given = [
            (template.is_some(), Purpose::Apply, "template"),
            (r#ref.is_some(), Purpose::Read, "ref"),
            (def.is_some(), Purpose::Compute, "def"),
            (patch.is_some(), Purpose::Patch, "patch"),
            (graph.is_some(), Purpose::Group, "graph"),
        ];
        let given: Vec<_> = given.into_iter().filter(|(is_given, ..)| *is_given).collect();
        let [(_, purpose, key)] = given[..] else {
            let message = "exactly one of template, ref, def, patch and graph is needed";
            report.add(Cause::Structure, &path, message);
            continue;
        };
        if let Some(graph) = graph {
            let (scope, path) = (format!("{scope}{id}."), path.key("graph"));
            if let Some(inner) = inner_nodes(graph, &scope, &path, report) {
                flatten(inner, &scope, &path.key("nodes"), entries, report);
            }
        }
        let (template, external_ref) = (template.or(def).or(patch), r#ref);
        let resource = Resource { id, template, external_ref, ready_when, include_when, for_each };
        let entry =
            Entry { resource: Cow::Owned(resource), purpose, scope: scope.to_owned(), path, key };
        names::check_modifiers(&entry, report);
        entries.push(entry);
    }
}

fn inner_nodes(
    graph: Value,
    scope: &str,
    path: &Path,
    report: &mut Report,
) -> Option<Vec<GraphNode>> {
    if scope.matches('.').count() > limits::GRAPH_DEPTH {
        let message = format!("graphs nest past the limit of {} levels", limits::GRAPH_DEPTH);
        report.add(Cause::Limit, path, message);
        return None;
    }
    // The CRD cannot describe a nested graph, so the server has checked none of it.
    let inner = GraphSpec::deserialize(graph)
        .inspect_err(|error| _ = report.add(Cause::Structure, path, error.to_string()))
        .ok()?;
    if inner.service_account_name.is_some() {
        let message = "a nested graph acts as the Graph that holds it";
        report.add(Cause::Structure, &path.key("serviceAccountName"), message);
    }
    Some(inner.nodes)
}
