//! Reads manifests as kubectl does, and remembers where each value was written.

mod document;
mod parse;
pub mod scalar;
mod source;
mod tree;
mod underline;

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

pub use self::{document::Document, source::Source};
use crate::report::Report;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads files, folders and standard input.
#[derive(Default)]
pub struct Reader {
    has_read_stdin: bool,
}

impl Reader {
    /// The objects in `paths`, each file once. A file's faults go to `report`.
    ///
    /// # Errors
    /// A path cannot be read.
    pub fn read<'a>(
        &mut self,
        paths: impl IntoIterator<Item = &'a PathBuf>,
        report: &mut Report,
    ) -> Result<Vec<Document>> {
        let mut batch = Batch { seen: HashSet::new(), documents: Vec::new(), report };
        for path in paths {
            if path == "-" {
                ensure!(!self.has_read_stdin, "standard input (`-`) can be read only once");
                self.has_read_stdin = true;
                batch.stream("<stdin>".to_owned(), io::stdin(), Origin::Named)?;
            } else {
                batch.path(path, Origin::Named)?;
            }
        }
        Ok(batch.documents)
    }
}

/// `paths`, or standard input if there are none and something is piped in.
pub fn or_piped(mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a file or a folder, or `-` for standard input");
        paths.push("-".into());
    }
    Ok(paths)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Named,
    /// A folder may also hold YAML that is no manifest, such as a chart's values.
    InFolder,
}

struct Batch<'a> {
    /// Also ends a loop of symbolic links.
    seen: HashSet<PathBuf>,
    documents: Vec<Document>,
    report: &'a mut Report,
}

impl Batch<'_> {
    fn path(&mut self, path: &Path, origin: Origin) -> Result<()> {
        let unreadable = || format!("cannot read {}", path.display());
        // A pipe, as in `<(helm template)`, has no canonical path.
        if !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
            return Ok(());
        }
        if !path.is_dir() {
            let file = File::open(path).with_context(unreadable)?;
            return self.stream(path.display().to_string(), file, origin);
        }
        let entries = fs::read_dir(path).with_context(unreadable)?;
        let entries: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.path())).collect();
        let mut entries = entries.with_context(unreadable)?;
        entries.retain(|entry| is_wanted(entry));
        entries.sort();
        entries.iter().try_for_each(|entry| self.path(entry, Origin::InFolder))
    }

    fn stream(&mut self, name: String, stream: impl io::Read, origin: Origin) -> Result<()> {
        self.report.detail(format!("reading {name}"));
        let bytes = source::read(stream).with_context(|| format!("cannot read {name}"))?;
        let mut warnings = Vec::new();
        let parsed = Source::decode(name, &bytes).and_then(|source| {
            parse::documents(&source, &mut warnings).map(|roots| (source, roots))
        });
        for warning in &warnings {
            self.report.add(warning);
        }
        match parsed {
            Err(fault) => self.report.add(&fault),
            Ok((source, roots)) => {
                for document in roots.into_iter().flat_map(|root| Document::unpack(&source, root)) {
                    match document {
                        Ok(document) => self.documents.push(document),
                        Err(other) if origin == Origin::InFolder && other.is_foreign => {}
                        Err(other) => self.report.add(&other.fault),
                    }
                }
            }
        }
        Ok(())
    }
}

fn is_wanted(entry: &Path) -> bool {
    let is_hidden = entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let extension = entry.extension().unwrap_or_default();
    let is_manifest = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    !is_hidden && (is_manifest || entry.is_dir())
}
