//! The Mermaid flowchart.

use super::{Card, Definition, cards, title};

pub fn flowchart(definitions: &[&Definition]) -> String {
    let mut lines = vec!["flowchart LR".to_owned()];
    for (number, definition) in definitions.iter().enumerate() {
        // Ids are ours, since a user's may be a keyword such as `end`.
        let id = |position: usize| format!("g{number}r{position}");
        lines.push(format!("  subgraph g{number}[\"{}\"]", escape(title(definition))));
        let cards = cards(definition);
        for (position, card) in cards.iter().enumerate() {
            let (open, close) = match (card.node.is_external(), card.node.is_collection()) {
                (true, _) => ("([", "])"),
                (false, true) => ("[[", "]]"),
                (false, false) => ("[", "]"),
            };
            lines.push(format!("    {}{open}\"{}\"{close}", id(position), label(card)));
            if !card.resource.include_when.is_empty() {
                lines.push(format!("    style {} stroke-dasharray: 5 5", id(position)));
            }
        }
        for (position, card) in cards.iter().enumerate() {
            let arrow = |from: &usize| format!("    {} --> {}", id(*from), id(position));
            lines.extend(card.dependencies.iter().map(arrow));
        }
        lines.push("  end".to_owned());
    }
    lines.join("\n") + "\n"
}

fn label(card @ Card { node, resource, .. }: &Card) -> String {
    let mut lines = vec![node.id().to_owned(), card.subject()];
    let iterators = resource.for_each.iter().flatten();
    lines.extend(iterators.map(|(name, list)| format!("for {name} in {}", bare(list))));
    lines.extend(resource.include_when.iter().map(|condition| format!("if {}", bare(condition))));
    lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("<br/>")
}

/// An expression on one line, without its `${}`.
fn bare(expression: &str) -> String {
    let inside = expression.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    inside.unwrap_or(expression).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Inside quotes Mermaid still reads HTML, Markdown, icons, directives and `direction TB`.
fn escape(text: &str) -> String {
    let escape = |c: char| {
        let is_plain = c.is_ascii_alphanumeric() || c == ' ' || c == '.';
        if is_plain { String::from(c) } else { format!("#{};", u32::from(c)) }
    };
    let escaped: String = text.chars().map(escape).collect();
    escaped.replace("direction ", "direction#32;").replace("www.", "www#46;")
}
