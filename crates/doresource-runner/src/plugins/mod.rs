//! From a package's name to a running plugin.

mod cache;
mod catalog;
mod config;
mod download;
mod environment;
mod explain;
mod plugin;
mod pool;
mod registry;
mod resolve;

use std::{path::PathBuf, time::Duration};

pub use catalog::Catalog;
pub use environment::Environment;
pub use explain::explain;
pub use plugin::Plugin;
pub use pool::Pool;

pub struct Settings {
    /// The Pulumi home that plugins are installed into.
    pub cache: PathBuf,
    pub baked: Vec<PathBuf>,
    pub scratch: PathBuf,
    pub pulumi: PathBuf,
    /// How long an unused plugin stays warm.
    pub idle: Duration,
}

impl Settings {
    /// The folders of installed plugins, in the order in which they are searched.
    fn shelves(&self) -> Vec<PathBuf> {
        self.baked.iter().cloned().chain([self.cache.join("plugins")]).collect()
    }
}
