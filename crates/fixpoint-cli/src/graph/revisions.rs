//! Compiles the revisions that a cluster has, each once.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use graph_compiler::{DefinitionSpec, Graph, Options};
use graph_instance::preview::{Installed, Revision};

use super::cluster::Cluster;

/// A graph, or why there is none.
pub type Compiled = Result<Arc<Graph>, String>;

pub struct Revisions<'a> {
    cluster: &'a Cluster,
    kept: Vec<Revision>,
    options: Options,
    compiled: HashMap<i64, Compiled>,
}

impl<'a> Revisions<'a> {
    pub fn new(cluster: &'a Cluster, installed: &Installed, options: Options) -> Self {
        Self {
            cluster,
            kept: installed.revisions(),
            options: as_accepted(options),
            compiled: HashMap::new(),
        }
    }

    pub fn newest(&self) -> Option<i64> {
        self.kept.first().map(|revision| revision.number)
    }

    /// For one that is compiled already, perhaps against kinds that the cluster is yet to get.
    pub fn set_newest(&mut self, graph: &Arc<Graph>) {
        self.compiled.extend(self.newest().map(|number| (number, Ok(Arc::clone(graph)))));
    }

    pub fn graph(&mut self, number: i64) -> Result<Compiled> {
        if let Some(known) = self.compiled.get(&number) {
            return Ok(known.clone());
        }
        let compiled = match self.kept.iter().find(|revision| revision.number == number) {
            Some(revision) => self.compile(&revision.spec)?,
            None => Err("it cannot be read".to_owned()),
        };
        let compiled = compiled.map_err(|why| format!("revision {number} is unusable: {why}"));
        Ok(self.compiled.entry(number).or_insert(compiled).clone())
    }

    pub fn compile(&self, spec: &DefinitionSpec) -> Result<Compiled> {
        let catalog = self.cluster.catalog(&spec.required_kinds())?;
        Ok(graph_compiler::compile(spec, &catalog, &self.options)
            .map(Arc::new)
            .map_err(|faults| faults.to_string()))
    }
}

/// What the controller has accepted needs no gate here.
pub fn as_accepted(mut options: Options) -> Options {
    options.allow_omit = true;
    options
}
