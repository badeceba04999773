//! Whether a node's dependents may go ahead.

use std::{collections::HashSet, fmt, sync::Arc};

use graph_cel::{Variable, Variables};

use super::{EvalError, Evaluation, bind, error::one_line};
use crate::{Node, Path, Purpose, graph::Role, identity::Identity, json, template::Site};

/// Whether a node's dependents may go ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Its objects exist and every `readyWhen` holds, or it is left out.
    Ready,
    /// Not yet.
    Waiting(Waiting),
}

/// What is waited for. It displays as `resource "db" is waiting for ${db.status.ready}`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// The resource's id.
    pub resource: String,
    /// In a collection, the name of the first item that is not ready.
    pub item: Option<String>,
    /// The first `readyWhen` that does not hold, as written; `None` while the object does not exist.
    pub expression: Option<String>,
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "resource {:?}", self.resource)?;
        if let Some(item) = &self.item {
            write!(f, ", item {item:?},")?;
        }
        match &self.expression {
            Some(expression) => write!(f, " is waiting for {}", one_line(expression)),
            None => f.write_str(" does not exist yet"),
        }
    }
}

impl Evaluation {
    /// Whether the node is ready, going by what was last [observed](Self::observe).
    ///
    /// # Errors
    ///
    /// A `readyWhen` failed. The error is always fatal: one that lacks data is [`Readiness::Waiting`].
    pub fn readiness(&mut self, node: &Node) -> Result<Readiness, EvalError> {
        match &self.nodes[node.index] {
            progress if progress.included == Some(false) => Ok(Readiness::Ready),
            super::Progress { readiness: Some(known), .. } => known.clone(),
            _ => {
                let readiness = self.assess(node).map_err(|error| error.of_resource(node.id()));
                self.nodes[node.index].readiness.insert(readiness).clone()
            }
        }
    }

    /// Takes the node as ready until it is next rendered or observed, whatever its `readyWhen` says. This is for
    /// previews, in which no object ever becomes ready.
    pub fn assume_ready(&mut self, node: &Node) {
        self.nodes[node.index].readiness = Some(Ok(Readiness::Ready));
    }

    /// Whether the nodes that read this one may go ahead: in a definition once it is ready, and in a Graph once its
    /// objects exist.
    pub fn is_usable(&mut self, node: &Node) -> bool {
        self.require_usable([node.index], &node.body.path).is_ok()
    }

    /// Pending unless all of these nodes are usable. A dependency's fatal error is its own, not its dependents'.
    pub(super) fn require_usable(
        &mut self,
        indexes: impl IntoIterator<Item = usize>,
        path: &Path,
    ) -> Result<(), EvalError> {
        let graph = Arc::clone(&self.graph);
        indexes.into_iter().map(|index| &graph.nodes[index]).try_for_each(|dependency| {
            match self.readiness(dependency) {
                Ok(Readiness::Waiting(Waiting { expression: Some(_), .. }))
                    if !graph.is_definition() =>
                {
                    Ok(())
                }
                Ok(Readiness::Ready) => Ok(()),
                Ok(Readiness::Waiting(waiting)) => {
                    Err(EvalError::pending(path, waiting.to_string()))
                }
                Err(_) => Err(EvalError::pending(
                    path,
                    format!("the readyWhen of resource {:?} fails", dependency.id()),
                )),
            }
        })
    }

    fn assess(&self, node: &Node) -> Result<Readiness, EvalError> {
        let waiting = |item: Option<String>, site: Option<&Site>| {
            let expression = site.map(|site| site.written.clone());
            Ok(Readiness::Waiting(Waiting { resource: node.id().to_owned(), item, expression }))
        };
        let progress = &self.nodes[node.index];
        let Some(objects) = &progress.observed else { return waiting(None, None) };
        // readyWhen reads raw JSON, as in kro.
        let Some(whole) = bind(node, objects, None) else { return waiting(None, None) };
        if node.body.role == Role::ForEach && node.purpose() != Purpose::Compute {
            let Some(rendered) = &progress.rendered else { return waiting(None, None) };
            let live: HashSet<_> = objects.iter().map(|object| Identity::of(object)).collect();
            if let Some(missing) = rendered.iter().find(|identity| !live.contains(identity)) {
                return waiting(Some(missing.name.clone()), None);
            }
        }
        if node.provides_kind && !objects.iter().all(|crd| is_established(crd)) {
            let (resource, expression) =
                (node.id().to_owned(), "the CRD to be established".to_owned());
            return Ok(Readiness::Waiting(Waiting {
                resource,
                item: None,
                expression: Some(expression),
            }));
        }
        let mut variables = Variables::new();
        variables.insert(node.body.name(), whole);
        for site in &node.body.ready_when {
            if node.body.role != Role::ForEach && !site.mentions("each") {
                if !self.is_met(site, &variables)? {
                    return waiting(None, Some(site));
                }
                continue;
            }
            for object in objects {
                variables.insert("each", Variable::json(Arc::clone(object), None));
                if !self.is_met(site, &variables)? {
                    return waiting(Some(Identity::of(object).name), Some(site));
                }
            }
        }
        Ok(Readiness::Ready)
    }

    fn is_met(&self, site: &Site, variables: &Variables) -> Result<bool, EvalError> {
        self.holds(site, variables)
            .or_else(|error| if error.is_pending() { Ok(false) } else { Err(error) })
    }
}

fn is_established(crd: &serde_json::Value) -> bool {
    let mut conditions = json::items(&crd["status"]["conditions"]).iter();
    conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
}
