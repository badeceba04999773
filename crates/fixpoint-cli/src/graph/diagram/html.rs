//! The HTML page: an SVG drawing whose cards link to their resources' text.

use graph_compiler::Purpose;
use serde_json::json;

use super::{
    Card, Definition, cards,
    layout::{self, CARD_HEIGHT, CARD_WIDTH, Layout},
};
use crate::output::yaml;

/// Characters that fit on a line of a card.
const CARD_CHARACTERS: usize = 23;

pub fn page(definitions: &[&Definition]) -> String {
    let kinds: Vec<_> = definitions.iter().map(|definition| super::title(definition)).collect();
    let sections = definitions.iter().enumerate().map(|(number, each)| section(number, each));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
{sections}</body>
</html>
"#,
        title = escape(&kinds.join(", ")),
        style = include_str!("page.css"),
        sections = sections.collect::<String>(),
    )
}

fn section(number: usize, definition: &Definition) -> String {
    let cards = cards(definition);
    let Layout { width, height, corners, paths } = layout::arrange(&cards);
    let arrows = paths.iter().map(|(data, has_head)| {
        let head =
            if *has_head { format!(r#" marker-end="url(#head{number})""#) } else { String::new() };
        format!(r#"<path class="arrow" d="{data}"{head}/>"#)
    });
    let boxes = cards.iter().zip(corners).map(|(card, corner)| card_box(number, card, corner));
    let articles: Vec<_> = cards.iter().map(|card| article(number, card)).collect();
    let schema = definition.graph.is_definition().then(|| {
        let fields = escape(&yaml::document(&json!(definition.spec.schema)));
        format!("<article><h2>schema</h2><details><summary>The fields of an instance</summary><pre>{fields}</pre></details></article>\n")
    });
    format!(
        r#"<section>
<h1>{kind}</h1>
<p>{api_version}, {origin} <code>{name}</code>. An arrow leads from a resource to one that waits for it.</p>
<figure><svg width="{width}" height="{height}" viewBox="0 0 {width} {height}" style="min-width: {least}px" aria-label="The resources of {kind}">
<marker id="head{number}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>
{drawing}
</svg></figure>
{schema}{articles}
</section>
"#,
        kind = escape(super::title(definition)),
        origin = if schema.is_some() { "from the definition" } else { "the Graph" },
        api_version = escape(&definition.kind.gvk.api_version()),
        name = escape(definition.document.name()),
        least = width * 2 / 3,
        drawing = arrows.chain(boxes).collect::<Vec<_>>().join("\n"),
        schema = schema.as_deref().unwrap_or_default(),
        articles = articles.join("\n"),
    )
}

fn card_box(number: usize, Card { node, resource, .. }: &Card, (x, y): (usize, usize)) -> String {
    let traits = [
        (node.is_external(), "existing"),
        (node.purpose() == Purpose::Patch, "patch"),
        (node.is_collection(), "many"),
        (!resource.include_when.is_empty(), "optional"),
    ];
    let traits: Vec<_> = traits.iter().filter(|(holds, _)| *holds).map(|(_, name)| *name).collect();
    let top = if traits.is_empty() { 30 } else { 22 };
    format!(
        r##"<a href="#g{number}r{index}" class="card {classes}"><g transform="translate({x} {y})"><title>{tooltip}</title><rect width="{CARD_WIDTH}" height="{CARD_HEIGHT}" rx="8"/><text class="id" x="12" y="{top}">{id}</text><text x="12" y="{below}">{kind}</text><text class="traits" x="12" y="57">{traits}</text></g></a>"##,
        index = node.index(),
        classes = traits.join(" "),
        tooltip = escape(&format!("{}: {}", node.id(), node.kind().gvk)),
        id = escape(&shorten(node.id())),
        below = top + 18,
        kind = escape(&shorten(&node.kind().gvk.kind)),
        traits = traits.join(", "),
    )
}

fn article(number: usize, Card { node, resource, .. }: &Card) -> String {
    let iterators = resource.for_each.iter().flatten();
    let iterators: Vec<_> = iterators.map(|(name, list)| format!("{name} in {list}")).collect();
    let facts = [
        ("Waits for", node.dependencies()),
        ("Included when", &resource.include_when),
        ("For each", &iterators),
        ("Ready when", &resource.ready_when),
    ];
    let facts = facts.iter().filter(|(_, values)| !values.is_empty()).map(|(term, values)| {
        let values: Vec<_> = values.iter().map(|v| format!("<code>{}</code>", escape(v))).collect();
        format!("<dt>{term}</dt><dd>{}</dd>", values.join(" "))
    });
    let (summary, body) = match (node.purpose(), &resource.template) {
        (Purpose::Group, _) => ("Nodes", yaml::document(&json!(node.dependencies()))),
        (_, Some(template)) => ("Template", yaml::document(template)),
        (_, None) => ("Reference", yaml::document(&json!(resource.external_ref))),
    };
    format!(
        r#"<article id="g{number}r{index}"><h2>{id} <small>{kind}</small></h2><dl>{facts}</dl><details><summary>{summary}</summary><pre>{body}</pre></details></article>"#,
        index = node.index(),
        id = escape(node.id()),
        kind = escape(node.kind().gvk.to_string().trim_start()),
        facts = facts.collect::<String>(),
        body = escape(&body),
    )
}

fn shorten(text: &str) -> String {
    if text.chars().count() <= CARD_CHARACTERS {
        return text.to_owned();
    }
    text.chars().take(CARD_CHARACTERS - 1).chain(['…']).collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
