//! A compiled definition or Graph.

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
    /// The shape of the variable `schema`, which a Graph lacks.
    pub(crate) instance: Option<Schema>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) status: Template,
    pub(crate) conditions: Vec<Site>,
    pub(crate) reports_revisions: bool,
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

    /// Whether the status has room for `graphRevision` and `targetGraphRevision`: its author has not taken the names.
    pub fn reports_revisions(&self) -> bool {
        self.reports_revisions
    }

    /// Whether it comes from a definition, and not from a Graph.
    pub fn is_definition(&self) -> bool {
        self.instance.is_some()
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
    /// The nodes that its expressions mention: the index of each, and the name that it has here.
    pub(crate) read: Vec<(usize, String)>,
    pub(crate) after: Vec<usize>,
    /// Whether it is the CRD of another node's kind.
    pub(crate) provides_kind: bool,
    pub(crate) apply_order: u32,
}

/// What the definition says about a resource, apart from its place in the graph.
#[derive(Debug)]
pub(crate) struct Body {
    pub id: String,
    pub purpose: Purpose,
    pub role: Role,
    /// The ids of the nodes that it comes after without reading them.
    pub after: Vec<String>,
    /// Of the `template`, or whatever it has instead.
    pub path: Path,
    pub template: Template,
    pub include_when: Vec<Site>,
    pub ready_when: Vec<Site>,
    /// Each iterator's name and list.
    pub for_each: Vec<(String, Site)>,
}

impl Body {
    /// Its id within its own scope.
    pub(crate) fn name(&self) -> &str {
        self.id.rsplit('.').next().unwrap_or_default()
    }
}

/// What a node does. A definition has only the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A `template` makes objects.
    Apply,
    /// An `externalRef` or `ref` reads objects.
    Read,
    /// A `def` works out a value.
    Compute,
    /// A `patch` sets fields on objects that exist.
    Patch,
    /// A `graph` holds other nodes.
    Group,
}

impl Purpose {
    /// Whether such a node has to do with objects. If not, its [kind](Node::kind) is only a name.
    pub fn has_kind(self) -> bool {
        !matches!(self, Self::Compute | Self::Group)
    }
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
    /// The name by which expressions refer to the resource. Inside a `graph` node, it starts with that one's and a dot.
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

    /// The ids that the template, `includeWhen` and `forEach` mention, and of those that it comes [after](Self::after),
    /// in the order of [`Graph::nodes`].
    pub fn dependencies(&self) -> &[String] {
        &self.dependencies
    }

    /// The indexes of the nodes that its expressions mention.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.read.iter().map(|(index, _)| *index)
    }

    /// The indexes of the nodes that come first, but do not leave it out when they are left out: the CRD of its kind, or
    /// the nodes inside it.
    pub fn after(&self) -> &[usize] {
        &self.after
    }

    /// What it does.
    pub fn purpose(&self) -> Purpose {
        self.body.purpose
    }

    /// Where the definition has its `template`, or whatever it has instead.
    pub fn path(&self) -> &Path {
        &self.body.path
    }

    /// The source of each expression that can see the node `index`, directly or through an iterator. `None` stands for
    /// the instance.
    pub fn expressions_reading(&self, index: Option<usize>) -> Vec<&str> {
        let body = &self.body;
        let read = self.read.iter().filter(|(at, _)| Some(*at) == index).map(|(_, name)| &**name);
        let mut names: Vec<&str> = read.chain(index.is_none().then_some("schema")).collect();
        let sees = |site: &Site, names: &[&str]| names.iter().any(|name| site.mentions(name));
        let iterators = body.for_each.iter().filter(|(_, list)| sees(list, &names));
        names.extend(iterators.map(|(name, _)| &**name).collect::<Vec<_>>());
        let lists = body.for_each.iter().map(|(_, list)| list);
        let sites = body.template.sites().into_iter().chain(&body.include_when).chain(lists);
        sites.filter(|site| sees(site, &names)).map(|site| site.expression.source()).collect()
    }

    /// The source of each `readyWhen`.
    pub fn ready_when(&self) -> impl Iterator<Item = &str> {
        self.body.ready_when.iter().map(|site| site.expression.source())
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
        self.purpose() == Purpose::Read
    }

    /// Whether the resource is a `template`, whose objects are the instance's children.
    pub fn makes_objects(&self) -> bool {
        self.purpose() == Purpose::Apply
    }
}
