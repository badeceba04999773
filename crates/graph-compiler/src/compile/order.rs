//! Dependency order.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
};

use crate::{
    Cause, KindInfo, Node, Path, Purpose, diagnostic::Report, graph::Body, template::Site,
};

/// A resource's dependencies, by position in the definition, each with its first mention.
type Edges = BTreeMap<usize, (Path, Range<usize>)>;

/// Where the definition has each id, and what that is.
type Positions<'a> = HashMap<&'a str, (usize, Purpose)>;

/// Puts the resources in topological order. The result is complete only if nothing has been reported.
pub(super) fn arrange(
    bodies: Vec<Body>,
    kinds: impl Iterator<Item = Option<KindInfo>>,
    report: &mut Report,
) -> Vec<Node> {
    let ids: Vec<String> = bodies.iter().map(|body| body.id.clone()).collect();
    let place = |(position, id): (usize, _)| (id, (position, bodies[position].purpose));
    let positions: Positions = ids.iter().map(String::as_str).enumerate().map(place).collect();
    let edges: Vec<Edges> = bodies.iter().map(|body| edges(body, &positions)).collect();
    let providers: BTreeSet<usize> = (bodies.iter().filter(|body| body.purpose.has_kind()))
        .flat_map(|body| awaited(body, &positions))
        .collect();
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

    let node = |(position, (body, kind)): (usize, (Body, Option<KindInfo>))| {
        let sorted = |positions: &mut dyn Iterator<Item = usize>| -> BTreeSet<usize> {
            positions.filter_map(|position| indexes[position]).collect()
        };
        let dependencies = sorted(&mut edges[position].keys().copied());
        let read: BTreeMap<usize, String> = mentions(&body, &positions)
            .filter_map(|(position, _, name)| Some((indexes[position]?, name.name.clone())))
            .collect();
        let after = sorted(&mut awaited(&body, &positions)).into_iter().collect();
        Some(Node {
            body,
            kind: kind?,
            index: indexes[position]?,
            dependencies: dependencies.iter().map(|&index| ids[order[index]].clone()).collect(),
            read: read.into_iter().collect(),
            after,
            provides_kind: providers.contains(&position),
            apply_order: layers - heights[position],
        })
    };
    let mut nodes: Vec<_> = bodies.into_iter().zip(kinds).enumerate().filter_map(node).collect();
    nodes.sort_by_key(Node::index);
    nodes
}

fn edges(body: &Body, positions: &Positions) -> Edges {
    let mut edges = Edges::new();
    for (position, site, name) in mentions(body, positions) {
        edges.entry(position).or_insert_with(|| (site.path.clone(), site.locate(&name.span)));
    }
    for position in awaited(body, positions) {
        edges.entry(position).or_insert_with(|| (body.path.clone(), 0..0));
    }
    edges
}

fn awaited(body: &Body, positions: &Positions) -> impl Iterator<Item = usize> {
    body.after.iter().filter_map(|id| Some(positions.get(id.as_str())?.0))
}

/// Each mention of another resource. A name means the one in the innermost scope that has it.
fn mentions<'a>(
    body: &'a Body,
    positions: &Positions,
) -> impl Iterator<Item = (usize, &'a Site, &'a graph_cel::Name)> {
    let resolve = move |name: &str| {
        let mut ends = body.id.rmatch_indices('.').map(|(at, _)| at + 1).chain([0]);
        ends.find_map(|end| {
            let (position, purpose) =
                positions.get(format!("{}{name}", &body.id[..end]).as_str())?;
            (*purpose != Purpose::Patch).then_some(*position)
        })
    };
    let inside = body.template.sites().into_iter().map(|site| (site, true));
    let lists = body.for_each.iter().map(|(_, site)| site);
    let outside = body.include_when.iter().chain(lists).map(|site| (site, false));
    inside.chain(outside).flat_map(move |(site, sees_iterators)| {
        site.expression.free_variables().iter().filter_map(move |name| {
            let is_iterator =
                sees_iterators && body.for_each.iter().any(|(it, _)| *it == name.name);
            Some((resolve(&name.name).filter(|_| !is_iterator)?, site, name))
        })
    })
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
