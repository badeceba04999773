//! Paths such as `a.b[2]["dotted.key"]`.

use std::{fmt, str::FromStr};

use doresource_runner::protocol::{as_secret, secret};
use serde_json::{Map, Value};

use super::{kind_of, marks::MAX_DEPTH};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Key(String),
    Index(usize),
}

/// The way to a value inside another. The default is the value itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(Vec<Segment>);

/// A path that cannot be read or followed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("path {path:?} {problem}")]
pub struct PathError {
    path: String,
    problem: String,
}

impl Path {
    pub fn key(&self, key: &str) -> Self {
        Self([&self.0[..], &[Segment::Key(key.to_owned())]].concat())
    }

    pub fn index(&self, index: usize) -> Self {
        Self([&self.0[..], &[Segment::Index(index)]].concat())
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// The shortest start of this path that `is_last` accepts, or else all of it.
    pub fn up_to(self, is_last: impl Fn(&Self) -> bool) -> Self {
        let mut starts = (1..self.0.len()).map(|length| Self(self.0[..length].to_vec()));
        starts.find(is_last).unwrap_or(self)
    }

    pub fn first_key(&self) -> Option<&str> {
        match self.0.first()? {
            Segment::Key(key) => Some(key),
            Segment::Index(_) => None,
        }
    }

    /// The value at this path. A part of a secret is a secret.
    pub fn get(&self, root: &Value) -> Option<Value> {
        let (mut node, mut inside_secret) = (root, false);
        for segment in &self.0 {
            while let Some(inner) = as_secret(node) {
                (node, inside_secret) = (inner, true);
            }
            node = match segment {
                Segment::Key(key) => node.get(key),
                Segment::Index(index) => node.get(index),
            }?;
        }
        Some(if inside_secret { secret(node.clone()) } else { node.clone() })
    }

    /// Writes `value`, making the maps on the way. It never makes or extends an array.
    pub fn set(&self, root: &mut Value, value: Value) -> Result<(), PathError> {
        let fail = |problem: String| Err(PathError { path: self.to_string(), problem });
        let mut node = root;
        for segment in &self.0 {
            if as_secret(node).is_some() {
                return fail("leads into a secret value".into());
            }
            if node.is_null() && matches!(segment, Segment::Key(_)) {
                *node = Value::Object(Map::new());
            }
            node = match (node, segment) {
                (Value::Object(fields), Segment::Key(key)) => {
                    fields.entry(key).or_insert(Value::Null)
                }
                (Value::Array(items), Segment::Index(index)) => {
                    let length = items.len();
                    let Some(item) = items.get_mut(*index) else {
                        return fail(format!("wants item {index} of an array of {length}"));
                    };
                    item
                }
                (other, Segment::Key(key)) => {
                    return fail(format!("looks for the key {key:?} in {}", kind_of(other)));
                }
                (other, Segment::Index(index)) => {
                    return fail(format!("looks for item {index} in {}", kind_of(other)));
                }
            };
        }
        *node = value;
        Ok(())
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        segments(text)
            .map(Self)
            .map_err(|problem| PathError { path: text.into(), problem: problem.into() })
    }
}

fn segments(mut rest: &str) -> Result<Vec<Segment>, &'static str> {
    let mut found = Vec::new();
    while found.len() < MAX_DEPTH {
        let (segment, after) = if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted_key(quoted).ok_or("has a quoted key that does not end in \"]")?
        } else if let Some(indexed) = rest.strip_prefix('[') {
            let (index, after) = indexed.split_once(']').ok_or("has a [ with no ]")?;
            (Segment::Index(index.parse().map_err(|_| "has an index that is not a number")?), after)
        } else {
            match rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())) {
                ("", _) => return Err("has an empty part"),
                (key, after) => (Segment::Key(key.to_owned()), after),
            }
        };
        found.push(segment);
        rest = match after.strip_prefix('.') {
            Some(next) => next,
            None if after.is_empty() => return Ok(found),
            None if after.starts_with('[') => after,
            None => return Err("needs . or [ after ]"),
        };
    }
    Err("is too deep")
}

fn quoted_key(text: &str) -> Option<(Segment, &str)> {
    let (mut key, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            '"' => return Some((Segment::Key(key), characters.as_str().strip_prefix(']')?)),
            '\\' => key.push(characters.next()?),
            other => key.push(other),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, segment)| match segment {
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Key(key) if key.is_empty() || key.contains(['.', '[', ']', '"', '\\']) => {
                write!(f, "[\"{}\"]", key.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Segment::Key(key) => write!(f, "{}{key}", if at == 0 { "" } else { "." }),
        })
    }
}

/// A field of a resource that references and connection details may name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldPath {
    Id,
    Output(Path),
}

impl FieldPath {
    pub fn get(&self, id: &str, outputs: &Value) -> Option<Value> {
        match self {
            Self::Id => (!id.is_empty()).then(|| id.into()),
            Self::Output(_) if outputs.is_null() => None,
            Self::Output(path) => path.get(outputs),
        }
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        match (text, text.strip_prefix("status.outputs.")) {
            ("status.id", _) => Ok(Self::Id),
            ("status.outputs", _) => Ok(Self::Output(Path::default())),
            (_, Some(path)) => path.parse().map(Self::Output),
            _ => Err(PathError {
                path: text.into(),
                problem: "must be status.id, status.outputs or status.outputs.<path>".into(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(path: &str) -> Result<Value, PathError> {
        let mut root =
            json!({"list": [1, {}], "text": "t", "none": null, "hidden": secret(json!({}))});
        path.parse::<Path>()?.set(&mut root, json!("v")).map(|()| root)
    }

    #[test]
    fn any_key_survives_printing_and_parsing() {
        for key in ["plain", "", "a.b", "q\"[0]", "back\\slash", "é"] {
            let path = Path::default().key(key).index(2).key(key);
            assert_eq!(path.to_string().parse(), Ok(path));
        }
    }

    #[test]
    fn writing_makes_maps_and_fills_existing_array_slots() {
        assert_eq!(set("none.a[\"b.c\"]").unwrap()["none"], json!({"a": {"b.c": "v"}}));
        assert_eq!(set("list[1].k").unwrap()["list"], json!([1, {"k": "v"}]));
    }

    #[test]
    fn bad_paths_are_refused_with_the_path() {
        let deep = vec!["a"; 100].join(".");
        let unparsable = ["", "a.", "a..b", "a[", "a[x]", "a[-1]", "a[\"b", "list[0]x", &deep];
        let unwritable = ["[0]", "list[2]", "new[0]", "text.a", "list.a", "hidden.a"];
        for path in unparsable.into_iter().chain(unwritable) {
            assert_eq!(set(path).unwrap_err().path, path);
        }
    }

    #[test]
    fn a_part_of_a_secret_is_secret() {
        let outputs = json!({"login": secret(json!({"user": "ann"}))});
        let field: FieldPath = "status.outputs.login.user".parse().unwrap();
        assert_eq!(field.get("id", &outputs), Some(secret(json!("ann"))));
    }
}
