//! From entries to nodes, with each name resolved in its scope.

use std::collections::{BTreeSet, HashMap};

use graph_cel::{Declarations, Type};

use super::{entry::Entry, expressions::Checker, order, resource::Head};
use crate::{Catalog, Node, Purpose, Scope};

/// Also returns what is visible outside any nested graph. `instance` is the type of `schema`, if there is one.
pub(super) fn compile(
    entries: &[Entry<'_>],
    catalog: &Catalog,
    scope: Scope,
    instance: Option<Type>,
    checker: &mut Checker,
) -> (Vec<Node>, Declarations) {
    // A CRD in the graph wins over the cluster's, since it is applied first.
    let (mut catalog, mut providers) = (catalog.clone(), HashMap::new());
    for entry in entries {
        for kind in entry.provided_kinds().kinds() {
            providers.insert(kind.gvk.clone(), entry.id());
            catalog.insert(kind.clone());
        }
    }
    let mut heads: Vec<Head> = Vec::new();
    for entry in entries {
        let head = match entry.purpose {
            Purpose::Group => Head::of_group(entry, &heads),
            _ => Head::read(entry, &catalog, checker.report),
        };
        heads.push(head);
    }

    let scopes: BTreeSet<&str> = entries.iter().map(|entry| &*entry.scope).collect();
    let mut visible: HashMap<&str, Declarations> =
        scopes.into_iter().map(|scope| (scope, declarations(&heads, scope))).collect();
    if let Some(instance) = instance {
        visible.entry("").or_default().insert("schema", instance);
    }
    let body = |head: &Head| {
        let mut body = head.compile(scope, &visible[&*head.entry.scope], checker);
        body.after.extend(head.kind.as_ref().and_then(|kind| providers.get(&kind.gvk)).cloned());
        body
    };
    let bodies = heads.iter().map(body).collect();
    let nodes = order::arrange(bodies, heads.into_iter().map(|head| head.kind), checker.report);
    (nodes, visible.remove("").unwrap_or_default())
}

/// The nodes of `scope` and of those around it. An inner one hides an outer one of its name.
fn declarations(heads: &[Head], scope: &str) -> Declarations {
    let mut around: Vec<&Head> = heads
        .iter()
        .filter(|head| scope.starts_with(&head.entry.scope) && head.entry.purpose != Purpose::Patch)
        .collect();
    around.sort_by_key(|head| head.entry.scope.len());
    let mut declarations = Declarations::new();
    for head in around {
        declarations.insert(&head.entry.resource.id, head.variable_type());
    }
    declarations
}
