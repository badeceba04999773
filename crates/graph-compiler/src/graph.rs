//! A compiled definition.

use graph_cel::Schema;
use serde_json::{Value, json};

use crate::{
    Diagnostics, Gvk, KindInfo, Path, Scope,
    template::{Site, Template},
};

/// A definition that passed every check. It is immutable; share it in an `Arc`.
#[derive(Debug)]
pub struct Graph {
    pub(crate) gvk: Gvk,
    pub(crate) scope: Scope,
    pub(crate) crd: Value,
    /// The shape of the variable `schema`.
    pub(crate) instance: Schema,
    pub(crate) nodes: Vec<Node>,
    pub(crate) status: Template,
    pub(crate) conditions: Vec<Site>,
    pub(crate) max_collection_size: usize,
    pub(crate) max_children: usize,
    pub(crate) warnings: Option<Diagnostics>,
}

impl Graph {
    /// The resources, each after its dependencies. Among those that could come next, the one declared first does.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The resource with this id.
    pub fn node(&self, id: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id() == id)
    }

    /// The instances' kind.
    pub fn gvk(&self) -> &Gvk {
        &self.gvk
    }

    /// Where instances live.
    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// What the definition has that is accepted, but may not do what its author meant.
    pub fn warnings(&self) -> Option<&Diagnostics> {
        self.warnings.as_ref()
    }

    /// Whether `status.conditions` replaces the built-in conditions.
    pub fn has_author_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// The instances' CRD, with the author's labels and annotations but no ownership labels.
    ///
    /// Pass the plural of a CRD that already exists to keep its name; `None` uses [`plural`](crate::plural()).
    pub fn crd(&self, plural: Option<&str>) -> Value {
        let mut crd = self.crd.clone();
        if let Some(plural) = plural {
            crd["metadata"]["name"] = json!(format!("{plural}.{}", self.gvk.group));
            crd["spec"]["names"]["plural"] = json!(plural);
        }
        crd
    }
}

/// One resource of a [`Graph`].
#[derive(Debug)]
pub struct Node {
    pub(crate) body: Body,
    pub(crate) kind: KindInfo,
    pub(crate) index: usize,
    pub(crate) dependencies: Vec<String>,
    pub(crate) dependency_indexes: Vec<usize>,
    pub(crate) apply_order: u32,
}

/// What the definition says about a resource, apart from its place in the graph.
#[derive(Debug)]
pub(crate) struct Body {
    pub id: String,
    pub role: Role,
    /// Of the `template` or `externalRef`.
    pub path: Path,
    pub template: Template,
    pub include_when: Vec<Site>,
    pub ready_when: Vec<Site>,
    /// Each iterator's name and list.
    pub for_each: Vec<(String, Site)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Object,
    ForEach,
    Named,
    Selected,
}

impl Role {
    pub(crate) fn is_collection(self) -> bool {
        matches!(self, Self::ForEach | Self::Selected)
    }
}

impl Node {
    /// The name by which expressions refer to the resource.
    pub fn id(&self) -> &str {
        &self.body.id
    }

    /// The position in [`Graph::nodes`].
    pub fn index(&self) -> usize {
        self.index
    }

    /// The kind of the resource's objects.
    pub fn kind(&self) -> &KindInfo {
        &self.kind
    }

    /// The ids that the template, `includeWhen` and `forEach` mention, in the order of [`Graph::nodes`].
    pub fn dependencies(&self) -> &[String] {
        &self.dependencies
    }

    /// The value of the `internal.kro.run/apply-order` annotation, from 1. Teardown deletes the highest first, and
    /// every resource that nothing depends on has the highest.
    pub fn apply_order(&self) -> u32 {
        self.apply_order
    }

    /// Whether expressions see a list: the resource has `forEach`, or is a reference by selector.
    pub fn is_collection(&self) -> bool {
        self.body.role.is_collection()
    }

    /// Whether the author wrote this annotation's key, as opposed to copying a map that may hold it.
    pub fn names_annotation(&self, key: &str) -> bool {
        self.body.template.metadata("annotations").is_some_and(|annotations| {
            annotations.entry(key).is_some()
                || annotations.sites().iter().any(|site| site.written.contains(key))
        })
    }

    /// Whether its objects are always in the instance's namespace.
    pub fn shares_namespace(&self) -> bool {
        self.kind.namespaced
            && match self.body.template.metadata("namespace") {
                Some(Template::Whole(site)) => {
                    site.expression.source().trim() == "schema.metadata.namespace"
                }
                given => given.is_none(),
            }
    }

    /// Whether the resource is an `externalRef`, which is read and never written.
    pub fn is_external(&self) -> bool {
        matches!(self.body.role, Role::Named | Role::Selected)
    }
}
