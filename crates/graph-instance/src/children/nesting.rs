//! Limits on definitions that create instances of their own kind, directly or through others.
//!
//! Each such child is told its depth, and its share of the instances that the tree may still have.
//! So the limits hold across workers, shards and restarts, with nothing counted.

use std::fmt;

use reconcile_core::object::Object;

use crate::names::annotation;

const MAX_DEPTH: usize = 20;
const MAX_DESCENDANTS: usize = 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooNested {
    #[error(
        "it creates its own kind, and has reached the limit of {MAX_DEPTH} levels. End the \
         recursion with includeWhen"
    )]
    Depth,
    #[error(
        "it creates its own kind, and has used its share of the limit of {MAX_DESCENDANTS} \
         instances under one root. End the recursion with includeWhen"
    )]
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nesting {
    depth: usize,
    /// How many more there may be below this instance.
    descendants: usize,
}

impl Nesting {
    const ROOT: Self = Self { depth: 0, descendants: MAX_DESCENDANTS };

    pub fn of(instance: &Object) -> Self {
        let parse = |text: &str| {
            let (depth, descendants) = text.split_once('/')?;
            let descendants = descendants.parse::<usize>().ok()?.min(MAX_DESCENDANTS);
            Some(Self { depth: depth.parse().ok()?, descendants })
        };
        instance.annotation(annotation::NESTING).and_then(parse).unwrap_or(Self::ROOT)
    }

    /// That of each of the `items` objects of one resource, out of `resources` that recurse.
    pub fn of_children(self, resources: usize, items: usize) -> Result<Self, TooNested> {
        if self.depth >= MAX_DEPTH {
            return Err(TooNested::Depth);
        }
        let each = self.descendants / resources.max(1) / items.max(1);
        let descendants = each.checked_sub(1).ok_or(TooNested::Count)?;
        Ok(Self { depth: self.depth + 1, descendants })
    }
}

impl fmt::Display for Nesting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.depth, self.descendants)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descendants(of: Nesting, resources: usize, items: usize) -> usize {
        let below = |child| resources * items * (1 + descendants(child, resources, items));
        of.of_children(resources, items).map_or(0, below)
    }

    #[test]
    fn no_shape_of_tree_passes_the_limits() {
        assert_eq!(descendants(Nesting::ROOT, 1, 1), MAX_DEPTH);
        assert_eq!(descendants(Nesting::ROOT, 2, 1), 510);
        assert_eq!(descendants(Nesting::ROOT, 1, 1000), MAX_DESCENDANTS);
        for (resources, items) in [(1, 2), (3, 3), (7, 40), (2, 1000)] {
            assert!(descendants(Nesting::ROOT, resources, items) <= MAX_DESCENDANTS);
        }
    }
}
