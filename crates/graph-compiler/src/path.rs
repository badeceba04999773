//! Positions inside a definition.

use std::{fmt, sync::Arc};

/// One step of a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    /// A key of a map.
    Key(Arc<str>),
    /// A position in a list, from 0.
    Index(usize),
}

/// A position in a ResourceGraphDefinition, from its root: the first segment is `spec`.
///
/// It displays as `spec.resources[0].template.metadata.labels["app.kubernetes.io/name"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<Segment>);

impl Path {
    /// The steps from the root.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub(crate) fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Segment::Key((*key).into())).collect())
    }

    pub(crate) fn key(&self, key: &str) -> Self {
        self.with(Segment::Key(key.into()))
    }

    pub(crate) fn index(&self, index: usize) -> Self {
        self.with(Segment::Index(index))
    }

    fn with(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }
}

impl FromIterator<Segment> for Path {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
        };
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment {
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Key(key) if **key == *crate::EVERY_ITEM => f.write_str("[*]"),
            Segment::Key(key) if !is_plain(key) => write!(f, "[{key:?}]"),
            Segment::Key(key) if position == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
        })
    }
}
