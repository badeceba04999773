//! Dependency order.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
};

use crate::{Cause, KindInfo, Node, Path, diagnostic::Report, graph::Body};

/// A resource's dependencies, by position in the definition, each with its first mention.
type Edges = BTreeMap<usize, (Path, Range<usize>)>;

/// Puts the resources in topological order. The result is complete only if nothing has been reported.
pub(super) fn arrange<'a>(
    bodies: Vec<Body>,
    kinds: impl Iterator<Item = Option<&'a KindInfo>>,
    report: &mut Report,
) -> Vec<Node> {
    let ids: Vec<String> = bodies.iter().map(|body| body.id.clone()).collect();
    let positions = ids.iter().enumerate().map(|(position, id)| (id.as_str(), position)).collect();
    let edges: Vec<Edges> = bodies.iter().map(|body| edges(body, &positions)).collect();
    let order = sort(&edges);
    let mut indexes = vec![None; edges.len()];
    for (index, &position) in order.iter().enumerate() {
        indexes[position] = Some(index);
    }
    report_cycles(&ids, &edges, &indexes, report);

    // How long the longest chain of dependents above each resource is.
    let mut heights = vec![0_u32; edges.len()];
    for &position in order.iter().rev() {
        for &dependency in edges[position].keys() {
            heights[dependency] = heights[dependency].max(heights[position] + 1);
        }
    }
    let layers = heights.iter().max().map_or(0, |highest| highest + 1);

    let node = |(position, (body, kind)): (usize, (Body, Option<&KindInfo>))| {
        let mut dependency_indexes: Vec<_> =
            edges[position].keys().filter_map(|&other| indexes[other]).collect();
        dependency_indexes.sort_unstable();
        Some(Node {
            body,
            kind: kind?.clone(),
            index: indexes[position]?,
            dependencies: dependency_indexes
                .iter()
                .map(|&index| ids[order[index]].clone())
                .collect(),
            dependency_indexes,
            apply_order: layers - heights[position],
        })
    };
    let mut nodes: Vec<_> = bodies.into_iter().zip(kinds).enumerate().filter_map(node).collect();
    nodes.sort_by_key(Node::index);
    nodes
}

fn edges(body: &Body, positions: &HashMap<&str, usize>) -> Edges {
    let lists = body.for_each.iter().map(|(_, site)| site);
    let mut edges = Edges::new();
    for site in body.template.sites().into_iter().chain(&body.include_when).chain(lists) {
        for variable in site.expression.free_variables() {
            if let Some(&position) = positions.get(variable.name.as_str()) {
                edges
                    .entry(position)
                    .or_insert_with(|| (site.path.clone(), site.locate(&variable.span)));
            }
        }
    }
    edges
}

/// Leaves out whatever is on a cycle or depends on one.
fn sort(edges: &[Edges]) -> Vec<usize> {
    let mut dependents = vec![Vec::new(); edges.len()];
    for (position, dependencies) in edges.iter().enumerate() {
        for &dependency in dependencies.keys() {
            dependents[dependency].push(position);
        }
    }
    let mut unmet: Vec<_> = edges.iter().map(Edges::len).collect();
    let mut available: BTreeSet<_> =
        (0..edges.len()).filter(|&position| unmet[position] == 0).collect();
    let mut order = Vec::new();
    while let Some(position) = available.pop_first() {
        order.push(position);
        for &dependent in &dependents[position] {
            unmet[dependent] -= 1;
            available.extend((unmet[dependent] == 0).then_some(dependent));
        }
    }
    order
}

/// Every unsorted resource has an unsorted dependency, so following those must come round.
fn report_cycles(ids: &[String], edges: &[Edges], indexes: &[Option<usize>], report: &mut Report) {
    let mut visited: Vec<_> = indexes.iter().map(Option::is_some).collect();
    for start in 0..edges.len() {
        let mut trail = Vec::new();
        let mut current = start;
        while !std::mem::replace(&mut visited[current], true) {
            trail.push(current);
            current = edges[current]
                .keys()
                .copied()
                .find(|&next| indexes[next].is_none())
                .unwrap_or(current);
        }
        let Some(entry) = trail.iter().position(|&position| position == current) else { continue };
        let cycle = &trail[entry..];
        let Some((path, span)) = edges[current].get(cycle.get(1).unwrap_or(&current)) else {
            continue;
        };
        let message = if cycle.len() == 1 {
            "a resource cannot refer to itself, except in readyWhen".to_owned()
        } else {
            let names: Vec<_> =
                cycle.iter().chain([&current]).map(|&position| ids[position].as_str()).collect();
            format!("resources depend on each other in a cycle: {}", names.join(" -> "))
        };
        report.add(Cause::Cycle, path, message).span(span.clone());
    }
}
