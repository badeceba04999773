//! What can be said of the nodes that a pass did not get to.

use std::sync::Arc;

use graph_cel::Variables;
use serde_json::Value;

use super::{Evaluation, bind, render::Renderer};
use crate::{
    Node,
    identity::{self, Identity},
};

/// The objects that a node asks for, or is expected to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expected {
    /// The namespace, if the kind has one, and the name of each.
    pub objects: Vec<(Option<String>, String)>,
    /// False if they were worked out from resources that are not ready, whose data may be in flux.
    pub is_certain: bool,
}

impl Evaluation {
    /// Records the objects that an earlier pass left for a node which this one could not apply.
    ///
    /// Only [`status`](Self::status) and [`expected`](Self::expected) see them. They may be out of date, so they make
    /// no dependent and no condition true. Call it after the last [`observe`](Self::observe).
    pub fn recall(&mut self, node: &Node, objects: &[Arc<Value>]) {
        if let Some(variable) = bind(node, objects, Some(&node.kind.schema)) {
            self.recalled.get_or_insert_with(|| self.variables.clone()).insert(node.id(), variable);
        }
    }

    /// Notes that nothing is known of a node's objects, not even that they are missing. The status fields that read
    /// them keep [their last values](Self::status_after).
    pub fn unknown(&mut self, node: &Node) {
        self.unknown.push(node.id().to_owned());
    }

    pub(super) fn known(&self) -> &Variables {
        self.recalled.as_ref().unwrap_or(&self.variables)
    }

    /// The objects that the node has rendered or, if it is included, would render. `None` if their names cannot be
    /// worked out yet.
    pub fn expected(&self, node: &Node) -> Option<Expected> {
        let progress = &self.nodes[node.index];
        if !node.makes_objects() || progress.included == Some(false) {
            return Some(Expected { objects: Vec::new(), is_certain: true });
        }
        let (identities, is_certain) = match &progress.rendered {
            Some(rendered) => (rendered.clone(), true),
            None => (self.predict(node)?, is_named_by_the_instance(node)),
        };
        let objects = identities.into_iter().map(|identity| (identity.namespace, identity.name));
        Some(Expected { objects: objects.collect(), is_certain })
    }

    /// The value that the node's template gives an annotation, if that can be worked out by now. It holds for a node
    /// that is left out too.
    pub fn annotation(&self, node: &Node, key: &str) -> Option<String> {
        let annotations = node.body.template.metadata("annotations")?;
        let mut renderer = Renderer::new(&self.budget, &node.body.path, Vec::new(), 0);
        let variables = self.seen_by(node, self.known());
        let value = match annotations.entry(key) {
            Some(entry) => renderer.object(entry, &variables).ok()?,
            None => renderer.object(annotations, &variables).ok()?.get(key)?.clone(),
        };
        value.as_str().map(str::to_owned)
    }

    fn predict(&self, node: &Node) -> Option<Vec<Identity>> {
        let body = &node.body;
        let mut variables = self.seen_by(node, self.known());
        let Some(dimensions) = self.dimensions(node, &variables).ok()? else {
            return Some(Vec::new());
        };
        let count = dimensions.count();
        if count > self.graph.max_collection_size {
            return None;
        }
        let mut renderer = Renderer::new(&self.budget, &body.path, Vec::new(), 0);
        let item = |number: usize| {
            dimensions.bind(number, &mut variables);
            let mut field = |key: &str| match body.template.metadata(key) {
                Some(template) => renderer.object(template, &variables).ok(),
                None => Some(Value::Null),
            };
            let name = identity::name(&field("name")?).ok()?.to_owned();
            Some(Identity { namespace: self.namespace(node, &field("namespace")?).ok()?, name })
        };
        (0..count).map(item).collect()
    }
}

fn is_named_by_the_instance(node: &Node) -> bool {
    let body = &node.body;
    let fields = ["name", "namespace"].into_iter().filter_map(|key| body.template.metadata(key));
    let mut sites =
        fields.flat_map(|field| field.sites()).chain(body.for_each.iter().map(|(_, site)| site));
    sites.all(|site| node.read.iter().all(|(_, name)| !site.mentions(name)))
}
