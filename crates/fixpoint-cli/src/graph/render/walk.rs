//! One pass over an instance's graph, as if each resource became ready once it is applied.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use graph_compiler::{EvalError, Evaluation, Node, Purpose, Readiness, Reference};
use reconcile_core::object::{Key, Object};
use serde_json::Value;

use super::world::{World, overlay};
use crate::{
    graph::{admission, cluster::kind_of, definition::Definition, library::Library},
    report::{Finding, Report, Severity},
};

pub struct Walk<'a> {
    definition: &'a Definition,
    instance: Object,
    world: &'a World<'a>,
    library: &'a Library,
    evaluation: Evaluation,
    children: Vec<Value>,
    /// Resources whose objects could not be worked out.
    unresolved: BTreeSet<&'a str>,
    /// Resources that expressions see as their manifests, without what a server adds.
    unobserved: BTreeSet<&'a str>,
}

/// Why a resource has no objects.
enum Stop {
    Expression(EvalError),
    Finding(Box<Finding>),
    Cluster(anyhow::Error),
}

impl From<EvalError> for Stop {
    fn from(error: EvalError) -> Self {
        Self::Expression(error)
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        definition: &'a Definition,
        instance: Object,
        world: &'a World<'a>,
        library: &'a Library,
    ) -> Self {
        let evaluation = Evaluation::new(Arc::clone(&definition.graph), instance.shared());
        let (children, unresolved, unobserved) = Default::default();
        Self { definition, instance, world, library, evaluation, children, unresolved, unobserved }
    }

    pub fn run(mut self, report: &mut Report) -> Result<Vec<Value>> {
        let mut guessed: BTreeSet<&str> = BTreeSet::new();
        for node in self.definition.graph.nodes() {
            let finding = match self.visit(node, report) {
                Ok(is_included) => {
                    let read = node.dependencies().iter().filter(|_| is_included);
                    guessed.extend(read.filter_map(|id| self.unobserved.get(&**id)));
                    continue;
                }
                Err(Stop::Cluster(error)) => return Err(error),
                Err(Stop::Finding(finding)) => *finding,
                Err(Stop::Expression(error)) => self.explain(node, &error),
            };
            self.unresolved.insert(node.id());
            report.add(&finding);
        }
        if !guessed.is_empty() {
            report.add(&Finding::note(format!(
                "not observed, so taken as ready, and `has()` and `.?` find nothing that a server would add: {}",
                Vec::from_iter(guessed).join(", ")
            )));
        }
        Ok(self.children)
    }

    /// Whether the resource is included.
    fn visit(&mut self, node: &'a Node, report: &mut Report) -> Result<bool, Stop> {
        if !self.evaluation.included(node)? {
            let message = format!(
                "resource {:?} of {} is left out by an includeWhen",
                node.id(),
                self.subject()
            );
            report.add(&Finding::note(message));
            return Ok(false);
        }
        let objects = match node.purpose() {
            Purpose::Read => Some(self.read(node)?),
            Purpose::Apply => Some(self.apply(node)?),
            Purpose::Patch => Some(self.patch(node, report)?),
            Purpose::Compute | Purpose::Group => self.evaluation.compute(node).map(|()| None)?,
        };
        if let Some(objects) = objects {
            self.evaluation.observe(node, objects.into_iter().map(Arc::new).collect());
        }
        if !self.unobserved.contains(node.id())
            && let Readiness::Waiting(waiting) = self.evaluation.readiness(node)?
        {
            report.add(&Finding::note(format!("{waiting}; it is taken as ready")));
        }
        self.evaluation.assume_ready(node);
        Ok(true)
    }

    fn read(&mut self, node: &Node) -> Result<Vec<Value>, Stop> {
        let wanted = self.evaluation.reference(node)?;
        let found = self.world.find(node.kind(), &wanted).map_err(Stop::Cluster)?;
        let what = match &wanted {
            Reference::Named { namespace, name } if found.is_empty() => {
                Key::new(namespace.as_deref(), name).to_string()
            }
            Reference::Selected { selector, .. } if !self.world.is_known() => {
                format!("objects with the labels `{selector}`")
            }
            _ => return Ok(found),
        };
        let (verdict, help) = if self.world.is_known() {
            ("was not found", "the controller would wait until it exists")
        } else {
            (
                "cannot be known offline",
                "pass the objects with --observed, or read them with --cluster",
            )
        };
        let message = format!(
            "resource {:?} reads {} {what}, which {verdict}",
            node.id(),
            node.kind().gvk.kind
        );
        let location = self.definition.document.key_at(node.path().segments());
        let finding = Finding::new(Severity::Unknown, message).at(location).help(help.to_owned());
        Err(Stop::Finding(finding.label(format!("for {}", self.subject())).into()))
    }

    /// Keeps the resource's manifests, and returns the objects that applying them would leave.
    fn apply(&mut self, node: &'a Node) -> Result<Vec<Value>, Stop> {
        let mut manifests = self.evaluation.render(node)?;
        let kind = kind_of(&self.definition.kind);
        if let Err(error) =
            graph_instance::prepare_children(&mut manifests, node, &self.instance, &kind)
        {
            let location = self.definition.document.key_at(node.path().segments());
            return Err(Stop::Finding(Finding::error(error.to_string()).at(location).into()));
        }
        let mut objects = Vec::new();
        for manifest in &mut manifests {
            let key = Key::of(manifest);
            let (namespace, name) = (key.namespace().map(str::to_owned), key.name().to_owned());
            let found = self.world.find(node.kind(), &Reference::Named { namespace, name });
            let mut object = found.map_err(Stop::Cluster)?.pop().unwrap_or_default();
            if object.is_null() {
                self.unobserved.insert(node.id());
            }
            self.evaluation.keep_live_order(node, manifest, &object);
            overlay(&mut object, manifest);
            admission::apply_defaults(&mut object, self.library.schema(&node.kind().gvk));
            objects.push(object);
        }
        self.children.extend(manifests);
        Ok(objects)
    }

    /// A patch is no manifest to apply as a whole, so it is told of and not printed with the rest.
    fn patch(&mut self, node: &Node, report: &mut Report) -> Result<Vec<Value>, Stop> {
        let patches = self.evaluation.render(node)?;
        for patch in &patches {
            report.add(&Finding::note(format!(
                "node {:?} of {} patches {patch}",
                node.id(),
                self.subject()
            )));
        }
        Ok(patches)
    }

    fn explain(&self, node: &Node, error: &EvalError) -> Finding {
        let subject = format!("resource {:?} of {}", node.id(), self.subject());
        let needs = |ids: &BTreeSet<&str>| {
            let needed = node.dependencies().iter().filter(|id| ids.contains(id.as_str()));
            needed.cloned().collect::<Vec<_>>().join(", ")
        };
        let (blockers, unobserved) = (needs(&self.unresolved), needs(&self.unobserved));
        if error.is_pending() && !blockers.is_empty() {
            let message = format!("{subject} is not shown: it depends on {blockers}");
            return Finding::new(Severity::Unknown, message);
        }
        let (document, path) = (&self.definition.document, error.path.segments());
        let location = match &error.expression {
            Some(expression) => document.mention_at(path, expression),
            None => document.value_at(path),
        };
        if !error.is_pending() {
            return Finding::error(format!("{subject}: {}", error.message)).at(location);
        }
        let help = if unobserved.is_empty() {
            "the controller would wait until the field is set".to_owned()
        } else {
            format!(
                "if a server fills this in, pass the live objects of {unobserved} with --observed"
            )
        };
        let message = format!("{subject} is not shown: {}", error.message);
        Finding::new(Severity::Unknown, message).at(location).help(help)
    }

    fn subject(&self) -> String {
        format!("{} {:?}", self.definition.kind.gvk.kind, self.instance.name())
    }
}
