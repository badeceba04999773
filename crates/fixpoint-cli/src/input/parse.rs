//! From YAML or JSON text to trees.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
    rc::Rc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use granit_parser::{Event, Parser, ScalarStyle, Tag};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    Source, scalar,
    tree::{Entry, Node, Shape},
};
use crate::report::{Finding, Severity};

const MAX_DEPTH: usize = 128;
const MAX_ALIAS_MIB: usize = 16;
const MAX_WARNINGS: usize = 200;

type Parsed<T> = Result<T, Box<Finding>>;

/// The root of each document that is not empty.
pub fn documents(source: &Rc<Source>, warnings: &mut Vec<Finding>) -> Parsed<Vec<Rc<Node>>> {
    let mut roots = Vec::new();
    for part in
        json_stream(&source.text).unwrap_or_else(|| Vec::from_iter(Some(0..source.text.len())))
    {
        let parser = Parser::new_from_str(&source.text[part.clone()]);
        let mut builder = Builder {
            source,
            offset: part.start,
            events: Box::new(parser),
            anchors: HashMap::new(),
            alias_bytes: 0,
            warnings,
        };
        while let Some((event, range)) = builder.next()? {
            if event.is_node() {
                roots.push(builder.node(event, range, 0)?);
            }
        }
    }
    roots.retain(|root| !root.is_null());
    Ok(roots)
}

/// The objects in text such as `jq` prints, with nothing between them. That is not YAML.
fn json_stream(text: &str) -> Option<Vec<Range<usize>>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (Vec::new(), 0);
    while let Some(parsed) = stream.next() {
        parsed.ok()?;
        let end = stream.byte_offset();
        parts.push(end - text[start..end].trim_start().len()..end);
        start = end;
    }
    Some(parts)
}

struct Builder<'a> {
    source: &'a Rc<Source>,
    /// Of the parser's text in the source.
    offset: usize,
    events: Box<dyn Iterator<Item = granit_parser::ParseResult<'a>> + 'a>,
    anchors: HashMap<usize, Rc<Node>>,
    alias_bytes: usize,
    warnings: &'a mut Vec<Finding>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Parsed<Option<(Event<'a>, Range<usize>)>> {
        match self.events.next() {
            None => Ok(None),
            Some(Ok((event, span))) => {
                let range = span.byte_range().unwrap_or_default();
                Ok(Some((event, range.start + self.offset..range.end + self.offset)))
            }
            Some(Err(error)) => {
                let start = error.marker().byte_offset().unwrap_or_default() + self.offset;
                let at = self.source.at(start..start + 1);
                let help = likely_cause(self.source, &at.range);
                let message = format!("not valid YAML or JSON: {}", error.info());
                Err(Finding::error(message).at(at).help(help).into())
            }
        }
    }

    /// The next node in the list or map that is open; `None` at its end.
    fn child(&mut self, depth: usize) -> Parsed<Option<Rc<Node>>> {
        while let Some((event, range)) = self.next()? {
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ if event.is_node() => return self.node(event, range, depth + 1).map(Some),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, range: Range<usize>, depth: usize) -> Parsed<Rc<Node>> {
        let anchor = event.anchor_id();
        let shape = match event {
            Event::Scalar { value, style, tag, .. } => {
                let value = resolve(&value, style, tag.as_deref());
                Shape::Scalar(value.map_err(|message| self.fault(message, &range))?, style)
            }
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &range, depth),
            _ if depth >= MAX_DEPTH => return Err(self.too_deep(&range).into()),
            Event::SequenceStart { .. } => {
                let items = std::iter::from_fn(|| self.child(depth).transpose());
                Shape::List(items.collect::<Parsed<_>>()?)
            }
            _ => Shape::Map(self.entries(depth)?),
        };
        let node = Node::new(shape, range);
        self.anchors.extend(anchor.map(|anchor| (anchor, Rc::clone(&node))));
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, range: &Range<usize>, depth: usize) -> Parsed<Rc<Node>> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(self.fault("an alias cannot stand inside its own anchor", range).into());
        };
        self.alias_bytes += node.bytes;
        if self.alias_bytes > MAX_ALIAS_MIB << 20 {
            let message = format!("aliases expand past the limit of {MAX_ALIAS_MIB} MiB");
            return Err(self.fault(message, range).into());
        }
        if depth + node.height > MAX_DEPTH {
            return Err(self.too_deep(range).into());
        }
        Ok(Rc::clone(node))
    }

    fn entries(&mut self, depth: usize) -> Parsed<BTreeMap<String, Entry>> {
        let (mut entries, mut written) = (BTreeMap::new(), HashSet::new());
        while let Some(key) = self.child(depth)? {
            let Some(value) = self.child(depth)? else { break };
            let name = match &key.shape {
                Shape::Scalar(name, ScalarStyle::Plain { .. }) if name == "<<" => {
                    self.merge(&mut entries, &value, &key.range)?;
                    continue;
                }
                Shape::Scalar(Value::String(name), _) => name.clone(),
                Shape::Scalar(name, _) if !name.is_null() => self.odd_key(name, &key.range),
                _ => {
                    return Err(self
                        .fault("a key cannot be null, a list or a map", &key.range)
                        .into());
                }
            };
            if !written.insert(name.clone()) {
                self.warn(format!("duplicate key {name:?}: this last value wins"), &key.range);
            }
            entries.insert(name, Entry { key: key.range.clone(), value });
        }
        Ok(entries)
    }

    /// A key such as `on` or `010` reaches the server as `true` or `8`.
    fn odd_key(&mut self, key: &Value, range: &Range<usize>) -> String {
        let (name, written) = (key.to_string(), self.source.text.get(range.clone()));
        if written.is_some_and(|written| written != name) {
            self.warn(format!("kubectl reads this key as {name:?}; quote it to keep it"), range);
        }
        name
    }

    /// Unlike the YAML specification, kubectl lets a merge replace the keys written before it.
    fn merge(
        &self,
        entries: &mut BTreeMap<String, Entry>,
        value: &Rc<Node>,
        at: &Range<usize>,
    ) -> Parsed<()> {
        for map in value.items().unwrap_or(std::slice::from_ref(value)).iter().rev() {
            let Shape::Map(merged) = &map.shape else {
                return Err(self.fault("`<<` takes a map or a list of maps", at).into());
            };
            entries.extend(merged.clone());
        }
        Ok(())
    }

    fn warn(&mut self, message: String, range: &Range<usize>) {
        if self.warnings.len() < MAX_WARNINGS {
            let warning = Finding::new(Severity::Warning, message);
            self.warnings.push(warning.at(self.source.at(range.clone())));
        }
    }

    fn too_deep(&self, range: &Range<usize>) -> Finding {
        self.fault(format!("values nest past the limit of {MAX_DEPTH} levels"), range)
    }

    fn fault(&self, message: impl Into<String>, range: &Range<usize>) -> Finding {
        Finding::error(message).at(self.source.at(range.clone()))
    }
}

/// The parser says where it gave up, which may be a line after the mistake.
fn likely_cause(source: &Source, at: &Range<usize>) -> Option<String> {
    let lines = source.whole_lines(at);
    let nearby = source.whole_lines(&(lines.start.saturating_sub(1)..lines.start)).start..lines.end;
    let nearby = source.text.get(nearby)?;
    if let Some(space) = nearby.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
        let code = u32::from(space);
        return Some(format!(
            "this line or the one before has U+{code:04X}, which only looks like a space"
        ));
    }
    let line = &source.text[lines];
    if line.starts_with("```") {
        return Some("remove the Markdown fence around the YAML".to_owned());
    }
    let advice = "quote an expression that holds `: ` or ` #`, or stands in [] or {}";
    line.contains("${").then(|| advice.to_owned())
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let plain = || scalar::resolve(text).ok_or_else(|| format!("JSON cannot hold {text}"));
    let name = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    let fits: fn(&Value) -> bool = match name.as_deref() {
        None if tag.is_none() && matches!(style, ScalarStyle::Plain { .. }) => return plain(),
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|_| "a !!binary value must be base64".to_owned())?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    Some(plain()?).filter(fits).ok_or_else(|| "the value does not fit its tag".to_owned())
}
