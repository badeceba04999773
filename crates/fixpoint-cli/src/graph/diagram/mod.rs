//! `fixpoint graph diagram`. An arrow leads from a resource to one that waits for it.

mod html;
mod layout;
mod mermaid;

use std::collections::HashMap;

use graph_compiler::{Node, Purpose, Resource};

use super::definition::Definition;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// A Mermaid flowchart
    #[default]
    Mermaid,
    /// A page that loads nothing and runs no script
    Html,
}

impl Format {
    pub fn draw(self, definitions: &[&Definition]) -> String {
        match self {
            Self::Mermaid => mermaid::flowchart(definitions),
            Self::Html => html::page(definitions),
        }
    }
}

/// A resource, as written and as compiled.
struct Card<'a> {
    node: &'a Node,
    resource: &'a Resource,
    /// Positions of other cards, all earlier.
    dependencies: Vec<usize>,
}

impl Card<'_> {
    /// What it stands for, such as `existing Secret`.
    fn subject(&self) -> String {
        let kind = &self.node.kind().gvk.kind;
        match self.node.purpose() {
            Purpose::Read => format!("existing {kind}"),
            Purpose::Patch => format!("patch of {kind}"),
            _ => kind.clone(),
        }
    }
}

fn title(definition: &Definition) -> &str {
    if definition.graph.is_definition() {
        &definition.kind.gvk.kind
    } else {
        definition.document.name()
    }
}

fn cards(definition: &Definition) -> Vec<Card<'_>> {
    let nodes = definition.graph.nodes();
    let positions: HashMap<_, _> = nodes.iter().map(|node| (node.id(), node.index())).collect();
    let position = |id: &String| positions.get(&**id).copied();
    let cards = definition.spec.resources.iter().filter_map(|resource| {
        let node = &nodes[position(&resource.id)?];
        let dependencies = node.dependencies().iter().filter_map(position).collect();
        Some(Card { node, resource, dependencies })
    });
    let mut cards: Vec<_> = cards.collect();
    cards.sort_by_key(|card| card.node.index());
    cards
}
