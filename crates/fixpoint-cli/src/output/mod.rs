//! Standard output.

pub mod yaml;

use std::io::{ErrorKind, Write, stdout};

use anyhow::{Context, Result};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// One document for each object
    #[default]
    Yaml,
    /// One object, or a List of any other number
    Json,
}

impl Format {
    pub fn print(self, objects: &[Value]) -> Result<()> {
        print(match (self, objects) {
            (Self::Yaml, _) => objects.iter().map(yaml::document).collect::<Vec<_>>().join("---\n"),
            (Self::Json, [object]) => format!("{object:#}\n"),
            (Self::Json, _) => {
                format!("{:#}\n", json!({ "apiVersion": "v1", "kind": "List", "items": objects }))
            }
        })
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match stdout().write_all(text.as_ref()).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
