//! The objects that a node asks for.

use std::collections::HashMap;

use graph_cel::{Variable, Variables};
use serde::Deserialize;
use serde_json::Value;

use super::{EvalError, Evaluation, live_order, render::Renderer};
use crate::{
    LabelSelector, Node, Purpose,
    compile::INSTRUCTIONS,
    graph::Role,
    identity::{self, Identity},
    json,
};

/// What an `externalRef` asks for. Names and namespaces are safe as segments of a URL path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// One object.
    Named {
        /// `None` only for a cluster-scoped kind.
        namespace: Option<String>,
        /// The object's name.
        name: String,
    },
    /// A list, which may be empty.
    Selected {
        /// `None` for all namespaces, and for a cluster-scoped kind.
        namespace: Option<String>,
        /// Valid; it displays as the query parameter.
        selector: LabelSelector,
    },
}

/// The iterators of a `forEach`, each with its items. None is empty.
pub(super) struct Dimensions<'a>(Vec<(&'a str, Vec<Variable>)>);

impl Dimensions<'_> {
    pub(super) fn count(&self) -> usize {
        self.0.iter().fold(1_usize, |count, (_, items)| count.saturating_mul(items.len()))
    }

    /// Sets the iterators to one combination, the last changing fastest.
    pub(super) fn bind(&self, mut number: usize, variables: &mut Variables) {
        for (name, items) in self.0.iter().rev() {
            variables.insert(*name, items[number % items.len()].clone());
            number /= items.len();
        }
    }
}

impl Evaluation {
    /// The objects to apply: one, or a collection's in order. None if the node is left out, or is neither a
    /// `template` nor a `patch`.
    ///
    /// Each has `apiVersion`, `kind`, a name that is safe in a URL path and, for a namespaced kind, a namespace, by
    /// default the instance's. Its `labels` and `annotations` are absent, null or maps.
    ///
    /// # Errors
    ///
    /// Pending until every dependency is observed and ready, and while a field that is read does not exist. Fatal if
    /// an expression fails, a limit is reached, or two objects rendered in this pass have one identity.
    pub fn render(&mut self, node: &Node) -> Result<Vec<Value>, EvalError> {
        if !matches!(node.purpose(), Purpose::Apply | Purpose::Patch) || !self.included(node)? {
            return Ok(Vec::new());
        }
        self.render_included(node).map_err(|error| error.of_resource(node.id()))
    }

    fn render_included(&mut self, node: &Node) -> Result<Vec<Value>, EvalError> {
        let mut objects = self.expand(node)?;
        for object in &mut objects {
            name(node, object)?;
            if let Some(namespace) = self.namespace(node, &object["metadata"]["namespace"])? {
                object["metadata"]["namespace"] = namespace.into();
            }
            check_labels_and_annotations(node, &object["metadata"])?;
            node.read_instructions(object).map_err(|it| metadata_fault(node, "annotations", it))?;
        }
        let identities: Vec<_> = objects.iter().map(Identity::of).collect();
        self.claim(node, &identities)?;
        let progress = &mut self.nodes[node.index];
        progress.rendered = Some(identities);
        progress.readiness = None;
        if objects.is_empty() {
            self.observe(node, Vec::new());
        }
        Ok(objects)
    }

    /// What an `externalRef` asks for.
    ///
    /// # Errors
    ///
    /// As for [`render`](Self::render). Also fatal if the node is left out or is not an `externalRef`.
    pub fn reference(&mut self, node: &Node) -> Result<Reference, EvalError> {
        let reference = if node.is_external() && self.included(node)? {
            self.resolve_reference(node)
        } else {
            Err(EvalError::fatal(&node.body.path, "the resource is not an included externalRef"))
        };
        reference.map_err(|error| error.of_resource(node.id()))
    }

    fn resolve_reference(&mut self, node: &Node) -> Result<Reference, EvalError> {
        let reference = self.expand(node)?.pop().unwrap_or_default();
        let namespace = self.namespace(node, &reference["metadata"]["namespace"])?;
        if node.body.role == Role::Named {
            return Ok(Reference::Named { namespace, name: name(node, &reference)?.to_owned() });
        }
        // serde's own message would quote the value.
        let selector = LabelSelector::deserialize(&reference["metadata"]["selector"])
            .map_err(|_| "the selector's keys, operators and values must be strings".to_owned())
            .and_then(|selector| selector.validate().map(|()| selector))
            .map_err(|fault| metadata_fault(node, "selector", fault))?;
        Ok(Reference::Selected { namespace, selector })
    }

    /// The namespace of the node's objects, if the instance alone decides it. It needs no dependency to exist.
    ///
    /// `None` if it depends on another resource or an iterator, if the kind is cluster-scoped, and for a selector over
    /// all namespaces.
    pub fn predicted_namespace(&mut self, node: &Node) -> Option<String> {
        let rendered = match node.body.template.metadata("namespace") {
            None => Value::Null,
            Some(template)
                if template
                    .sites()
                    .iter()
                    .any(|site| site.variables().any(|name| name != "schema")) =>
            {
                return None;
            }
            Some(template) => Renderer::new(&self.budget, &node.body.path, Vec::new(), 0)
                .object(template, &self.seen_by(node, &self.variables))
                .ok()?,
        };
        self.namespace(node, &rendered).ok()?
    }

    /// Gives lists in a rendered object the order that they have in the live one, where they came from iterating over a
    /// map and nothing but order differs. Fields that only the live object has, such as defaults, do not count.
    ///
    /// kro iterates maps in random order and we in key order. Without this, a take-over would reorder a container's
    /// `env` and restart its pods. So it applies only to an object that kro created, and only to the items that the
    /// map gave: any other change of order is an edit.
    pub fn keep_live_order(&self, node: &Node, rendered: &mut Value, live: &Value) {
        if !live_order::is_from_kro(live) {
            return;
        }
        let (progress, identity) = (&self.nodes[node.index], Identity::of(rendered));
        let mut objects = progress.rendered.iter().flatten().zip(&progress.unordered);
        let Some((_, unordered)) = objects.find(|(known, _)| **known == identity) else { return };
        for (pointer, order) in unordered {
            if let (Some(rendered), Some(live)) =
                (rendered.pointer_mut(pointer), live.pointer(pointer))
            {
                live_order::adopt(rendered, live, order);
            }
        }
    }

    /// Renders the template for each combination of the iterators.
    pub(super) fn expand(&mut self, node: &Node) -> Result<Vec<Value>, EvalError> {
        let body = &node.body;
        self.require_usable(node.reads(), &body.path)?;
        let mut variables = self.seen_by(node, &self.variables);
        let Some(dimensions) = self.dimensions(node, &variables)? else {
            return Ok(Vec::new());
        };
        let count = dimensions.count();
        let limit = self.graph.max_collection_size;
        if let Some((_, site)) = body.for_each.first().filter(|_| count > limit) {
            let message = format!(
                "forEach yields {count} objects, more than the collection size limit of {limit}"
            );
            return Err(EvalError::at(site, message));
        }
        let again = self.nodes[node.index].rendered.as_ref().map_or(0, Vec::len);
        let limit = self.graph.max_children;
        if node.makes_objects() && self.claims.len() - again + count > limit {
            let message =
                format!("the instance would have more children than the limit of {limit}");
            return Err(EvalError::fatal(&body.path, message));
        }

        let iterators: Vec<_> = body.for_each.iter().map(|(name, _)| name.as_str()).collect();
        let mut renderer = Renderer::new(&self.budget, &body.path, iterators, self.rendered_bytes);
        let mut unordered = Vec::new();
        let item = |number: usize| {
            dimensions.bind(number, &mut variables);
            let object = renderer.object(&body.template, &variables)?;
            unordered.push(std::mem::take(&mut renderer.unordered));
            self.memory.charge(&object, count - number - 1, &body.path)?;
            Ok(object)
        };
        let objects = (0..count).map(item).collect();
        self.rendered_bytes = renderer.pass_bytes;
        self.nodes[node.index].unordered = unordered;
        objects
    }

    /// The items of each dimension; `None` as soon as one is empty.
    pub(super) fn dimensions<'a>(
        &self,
        node: &'a Node,
        variables: &Variables,
    ) -> Result<Option<Dimensions<'a>>, EvalError> {
        let evaluate = |(name, site): &'a (String, crate::template::Site)| {
            let items = site.expression.evaluate_items(variables, &self.budget);
            let items = items.map_err(|error| EvalError::from_cel(site, error))?.value;
            Ok((!items.is_empty()).then_some((name.as_str(), items)))
        };
        let all: Result<Option<_>, EvalError> = node.body.for_each.iter().map(evaluate).collect();
        Ok(all?.map(Dimensions))
    }

    pub(super) fn namespace(
        &self,
        node: &Node,
        rendered: &Value,
    ) -> Result<Option<String>, EvalError> {
        if !node.kind.namespaced {
            return Ok(None);
        }
        let given = identity::namespace(rendered)
            .map_err(|fault| metadata_fault(node, "namespace", fault))?;
        if given.is_some() || node.body.role == Role::Selected {
            return Ok(given.map(str::to_owned));
        }
        let inherited = Identity::of(&self.instance).namespace;
        let fault = "the namespace is empty, and the instance has none to pass on";
        inherited.map(Some).ok_or_else(|| metadata_fault(node, "namespace", fault))
    }

    /// Records that the node owns these objects, unless one is already owned.
    fn claim(&mut self, node: &Node, identities: &[Identity]) -> Result<(), EvalError> {
        let gvk = &node.kind.gvk;
        let key = |identity: &Identity| (gvk.group.clone(), gvk.kind.clone(), identity.clone());
        // Any number of patches may share an object, also with the template that makes it.
        let owns = node.makes_objects();
        for earlier in self.nodes[node.index].rendered.take().iter().flatten().filter(|_| owns) {
            self.claims.remove(&key(earlier));
        }
        let mut items = HashMap::new();
        for (item, identity) in identities.iter().enumerate() {
            let rival = match (items.insert(identity, item), self.claims.get(&key(identity))) {
                (Some(first), _) => format!("items {first} and {item}"),
                (_, Some(&other)) if owns => {
                    format!("this resource and {:?}", self.graph.nodes[other].id())
                }
                _ => continue,
            };
            return Err(metadata_fault(
                node,
                "name",
                format!("duplicate identity: {rival} are both {} {identity}", gvk.kind),
            ));
        }
        self.claims
            .extend(identities.iter().filter(|_| owns).map(|identity| (key(identity), node.index)));
        Ok(())
    }
}

fn name<'a>(node: &Node, object: &'a Value) -> Result<&'a str, EvalError> {
    identity::name(&object["metadata"]["name"]).map_err(|fault| metadata_fault(node, "name", fault))
}

fn check_labels_and_annotations(node: &Node, metadata: &Value) -> Result<(), EvalError> {
    for section in ["labels", "annotations"] {
        if !metadata[section].is_object() && !metadata[section].is_null() {
            return Err(metadata_fault(
                node,
                section,
                format!("expected a map, found {}", json::describe(&metadata[section])),
            ));
        }
    }
    // Read as the default, a misspelt `Orphan` would delete what the author meant to keep.
    for (key, allowed) in INSTRUCTIONS {
        let value = &metadata["annotations"][key];
        if !value.is_null() && allowed.iter().all(|word| value != word) {
            let message = format!("{key} must be {}", allowed.join(" or "));
            return Err(metadata_fault(node, "annotations", message));
        }
    }
    Ok(())
}

fn metadata_fault(node: &Node, key: &str, message: impl Into<String>) -> EvalError {
    let sites =
        node.body.template.metadata(key).map(|template| template.sites()).unwrap_or_default();
    let expression = if let [site] = sites[..] { Some(site.written.clone()) } else { None };
    EvalError { expression, ..EvalError::fatal(&node.body.path.key("metadata").key(key), message) }
}
