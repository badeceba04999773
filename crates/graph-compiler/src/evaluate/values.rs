//! The nodes of a Graph that stand for values, and for no objects.

use std::sync::Arc;

use serde_json::Value;

use super::{EvalError, Evaluation};
use crate::{Node, Purpose};

impl Evaluation {
    /// Works out a `def`, or gathers the nodes inside a `graph`, and [observes](Self::observe) the result.
    ///
    /// # Errors
    ///
    /// As for [`render`](Self::render).
    pub fn compute(&mut self, node: &Node) -> Result<(), EvalError> {
        let values = match node.purpose() {
            Purpose::Group => self.gather(node).map(|inner| vec![inner]),
            _ => self.expand(node),
        };
        let values = values.map_err(|error| error.of_resource(node.id()))?;
        self.observe(node, values.into_iter().map(Arc::new).collect());
        Ok(())
    }

    /// It waits for all of them, since `has()` could not tell one that is late from one that is left out.
    fn gather(&mut self, group: &Node) -> Result<Value, EvalError> {
        let graph = Arc::clone(&self.graph);
        let mut inner: Vec<&Node> = group.after.iter().map(|&index| &graph.nodes[index]).collect();
        inner.retain(|node| {
            node.purpose() != Purpose::Patch && self.nodes[node.index].included != Some(false)
        });
        self.require_usable(inner.iter().map(|node| node.index), &group.body.path)?;
        let value = |node: &&Node| {
            let objects = self.nodes[node.index].observed.iter().flatten();
            let mut objects = objects.map(|object| Value::clone(object));
            let value = if node.is_collection() {
                objects.collect()
            } else {
                objects.next().unwrap_or_default()
            };
            (node.body.name().to_owned(), value)
        };
        let gathered = inner.iter().map(value).collect();
        self.memory.charge(&gathered, 0, &group.body.path)?;
        Ok(gathered)
    }
}
