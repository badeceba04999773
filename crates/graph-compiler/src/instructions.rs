//! The annotations by which a template says how its object is kept up to date.

use graph_cel::{Schema, SchemaKind};
use serde_json::Value;

use crate::{Node, Path, Segment, template::Template};

/// The annotation in a template that lists, with commas between, the fields that only a create sets.
pub const INITIAL_FIELDS_ANNOTATION: &str = "fixpoint.dev/initial-fields";

/// The annotation in a template that says what a change to an immutable field does: `Fail`, the default, or `Recreate`.
pub const ON_IMMUTABLE_ANNOTATION: &str = "fixpoint.dev/on-immutable";

/// The annotation in a Job's template that says whether it stays gone once it has finished: `true` or `false`.
pub const RUN_ONCE_ANNOTATION: &str = "fixpoint.dev/run-once";

/// In a path, the key that stands for every item of a list.
pub const EVERY_ITEM: &str = "*";

const MOST_PATHS: usize = 100;

/// What a template asks for one of its objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instructions {
    /// The fields that only a create sets.
    pub initial_fields: Vec<Path>,
    /// Whether the object is deleted and made again when an immutable field changes.
    pub recreates: bool,
    /// Whether it is a Job that is not made again once it has finished.
    pub runs_once: bool,
}

impl Node {
    /// The instructions in one of the node's [rendered](crate::Evaluation::render) objects. Only annotations that the
    /// author [wrote](Self::names_annotation) count.
    pub fn instructions(&self, object: &Value) -> Instructions {
        self.read_instructions(object).unwrap_or_default()
    }

    pub(crate) fn read_instructions(&self, object: &Value) -> Result<Instructions, String> {
        let given = |key: &str| {
            object["metadata"]["annotations"][key].as_str().filter(|_| self.names_annotation(key))
        };
        let paths = given(INITIAL_FIELDS_ANNOTATION).unwrap_or_default();
        Ok(Instructions {
            initial_fields: initial_fields(paths, &self.kind.schema, &self.body.template)?,
            recreates: given(ON_IMMUTABLE_ANNOTATION) == Some("Recreate"),
            runs_once: given(RUN_ONCE_ANNOTATION) == Some("true"),
        })
    }
}

/// Reads the value of [`INITIAL_FIELDS_ANNOTATION`], and checks each path against the kind.
pub(crate) fn initial_fields(
    mut text: &str,
    schema: &Schema,
    template: &Template,
) -> Result<Vec<Path>, String> {
    let mut paths = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if text.is_empty() {
            return Ok(paths);
        }
        if paths.len() == MOST_PATHS {
            return Err(format!("{INITIAL_FIELDS_ANNOTATION} has more than {MOST_PATHS} paths"));
        }
        let path;
        (path, text) = parse(text).ok_or_else(|| {
            format!(
                "path {} of {INITIAL_FIELDS_ANNOTATION} is malformed; write one such as spec.replicas, \
                 spec.containers[*].resources or data[\"a.b\"]",
                paths.len() + 1
            )
        })?;
        check(path.segments(), schema, template)
            .map_err(|fault| format!("{INITIAL_FIELDS_ANNOTATION} names {path}, but {fault}"))?;
        paths.push(path);
    }
}

/// The path at the start of `text`, and the rest.
fn parse(mut text: &str) -> Option<(Path, &str)> {
    let ends_path = |c: char| c == ',' || c.is_whitespace();
    let mut segments = Vec::new();
    while !text.is_empty() && !text.starts_with(ends_path) {
        let key;
        if let Some(inside) = text.strip_prefix('[') {
            (key, text) = inside.split_once(']')?;
            let quoted = |quote| key.strip_prefix(quote)?.strip_suffix(quote);
            segments.push(match quoted('"').or_else(|| quoted('\'')) {
                Some(key) => Segment::Key(key.into()),
                None if key == EVERY_ITEM => Segment::Key(key.into()),
                None => Segment::Index(key.parse().ok()?),
            });
        } else {
            text = text.strip_prefix('.').unwrap_or(text);
            let end = text.find(|c| ends_path(c) || c == '.' || c == '[').unwrap_or(text.len());
            (key, text) = text.split_at(end);
            segments.push(Segment::Key(Some(key).filter(|key| !key.is_empty())?.into()));
        }
    }
    Some((segments.into_iter().collect(), text))
}

fn check(path: &[Segment], schema: &Schema, template: &Template) -> Result<(), String> {
    let names: Vec<Option<&str>> = path.iter().map(field_name).collect();
    let is_ours = |key: &str| {
        let prefix = key.split_once('/').unwrap_or_default().0;
        ["kro.run", "internal.kro.run", "fixpoint.dev", "applyset.kubernetes.io"].contains(&prefix)
    };
    match names[..] {
        [Some("metadata"), Some("labels" | "annotations"), Some(key)] if !is_ours(key) => {}
        [Some("apiVersion" | "kind" | "metadata"), ..] => {
            return Err("that identifies the object or its owner".to_owned());
        }
        [.., None] => return Err("a path must end in a field, not in an item".to_owned()),
        _ => {}
    }
    let (mut schema, mut template) = (Some(schema), Some(template));
    for (segment, name) in path.iter().zip(names) {
        schema = schema.filter(|schema| schema.kind() != SchemaKind::Any);
        let Some(name) = name else {
            schema = schema.map(|list| list.items().ok_or("that is no list")).transpose()?;
            template = match (template, segment) {
                (Some(Template::List(items)), Segment::Index(at)) => {
                    Some(items.get(*at).ok_or("the template has no such item")?)
                }
                _ => None,
            };
            continue;
        };
        let member = schema.and_then(|schema| schema.member(name));
        let is_declared = schema.is_some_and(|schema| schema.property(name).is_some());
        let entry = template.and_then(|template| template.entry(name));
        if let Some(closed) = schema.filter(|it| member.is_none() && !it.allows_unknown_fields()) {
            let meant = graph_cel::suggest(name, closed.property_names());
            let hint = meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            return Err(format!("the kind has no field {name:?} there{hint}"));
        }
        if !is_declared && entry.is_none() && matches!(template, Some(Template::Map(_))) {
            return Err(format!("the template has no field {name:?} there"));
        }
        (schema, template) = (member, entry);
    }
    Ok(())
}

fn field_name(segment: &Segment) -> Option<&str> {
    match segment {
        Segment::Key(key) if **key != *EVERY_ITEM => Some(key),
        _ => None,
    }
}
