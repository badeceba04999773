//! The definitions and kinds that a command works with.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use graph_compiler::{Catalog, Gvk, Options};
use serde_json::Value;

use super::{
    Inputs, admission,
    cluster::Cluster,
    definition::{DEFINITION, Definition, Draft},
};
use crate::{
    input::{self, Document, Reader},
    report::{Finding, Report},
};

#[derive(Default)]
pub struct Library {
    pub reader: Reader,
    pub cluster: Option<Cluster>,
    /// What the files hold beside definitions and CRDs.
    pub others: Vec<Document>,
    /// Each after those whose kinds it uses.
    definitions: Vec<Definition>,
    crds: Vec<Document>,
    catalog: Catalog,
    /// The kinds of all definitions, with or without faults.
    defined: BTreeSet<Gvk>,
}

impl Library {
    /// Reads and compiles. Definitions with faults are reported and left out.
    pub fn load(inputs: &Inputs, report: &mut Report) -> Result<Self> {
        let mut library = Self::default();
        let paths = input::or_piped([&*inputs.file, &*inputs.paths].concat())?;
        let main = library.reader.read(&paths, report)?;
        let providers = library.reader.read(&inputs.crd, report)?;
        let mut drafts = library.sort(main, providers, report);
        if let Some(name) = &inputs.definition {
            choose(&mut drafts, name, report)?;
        }
        if report.errors() == 0 && !drafts.iter().any(|draft| draft.is_chosen) {
            let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            report.add(&Finding::error(format!("no {} in {}", DEFINITION.kind, names.join(", "))));
        }
        library.defined = drafts.iter().map(|draft| draft.spec.instance_gvk()).collect();
        let drafts = needed(drafts);
        library.cluster = inputs.cluster.connect()?;
        library.gather_kinds(&drafts, report)?;
        library.compile(drafts, &inputs.settings.options(), report);
        Ok(library)
    }

    /// The definitions that the command is about.
    pub fn chosen(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(|definition| definition.is_chosen)
    }

    /// The OpenAPI schema of a kind that the files define; null for any other.
    pub fn schema(&self, gvk: &Gvk) -> &Value {
        let generated = self.definitions.iter().map(|definition| &definition.crd);
        let crd = generated.chain(self.crds.iter().rev().map(|crd| &*crd.value)).find(|crd| {
            crd["spec"]["group"] == *gvk.group && crd["spec"]["names"]["kind"] == *gvk.kind
        });
        admission::schema_of(crd.unwrap_or(&Value::Null), &gvk.version)
    }

    /// The instances of the chosen definitions among `documents`. One that nearly is is a fault.
    pub fn instances<'a>(
        &'a self,
        documents: &'a [Document],
        report: &mut Report,
    ) -> Vec<(&'a Document, &'a Definition)> {
        let mut instances = Vec::new();
        for document in documents {
            let gvk = &document.gvk;
            if let Some(definition) = self.chosen().find(|chosen| chosen.kind.gvk == *gvk) {
                instances.push((document, definition));
            } else if let Some(fault) = near_miss(document, &self.defined)
                && self.catalog.get(gvk).is_none()
            {
                report.add(&fault);
            } else {
                report.detail(format!("passing over {gvk} {:?}", document.name()));
            }
        }
        instances
    }

    /// Keeps CRDs and other objects, and returns the definitions.
    fn sort(
        &mut self,
        main: Vec<Document>,
        providers: Vec<Document>,
        report: &mut Report,
    ) -> Vec<Draft> {
        let definition = BTreeSet::from([DEFINITION.clone()]);
        let main = main.into_iter().map(|document| (document, true));
        let mut drafts: Vec<Draft> = Vec::new();
        for (document, is_main) in main.chain(providers.into_iter().map(|other| (other, false))) {
            if document.gvk == *DEFINITION {
                let Some(draft) = Draft::read(document, is_main, report) else { continue };
                match drafts.iter().find(|earlier| collide(earlier, &draft)) {
                    None => drafts.push(draft),
                    // A folder of providers may well hold the definition that is being worked on.
                    Some(earlier) if earlier.is_chosen && !is_main => {}
                    Some(earlier) => report.add(&collision(earlier, &draft)),
                }
            } else if document.gvk.kind == "CustomResourceDefinition" {
                self.crds.push(document);
            } else if let Some(fault) = near_miss(&document, &definition) {
                report.add(&fault);
            } else if is_main {
                self.others.push(document);
            }
        }
        drafts
    }

    /// The files' CRDs win over the cluster's, since they are what is about to be applied.
    fn gather_kinds(&mut self, drafts: &[Draft], report: &mut Report) -> Result<()> {
        self.catalog = match &self.cluster {
            None => Catalog::builtin(),
            Some(cluster) => {
                let required = drafts.iter().flat_map(|draft| draft.spec.required_kinds());
                let required: BTreeSet<_> = required.collect();
                cluster.catalog(&required.difference(&self.defined).cloned().collect::<Vec<_>>())?
            }
        };
        for crd in &self.crds {
            if let Err(error) = self.catalog.insert_crd(&crd.value) {
                report.add(&Finding::error(error.to_string()).at(crd.kind_location()));
            }
        }
        Ok(())
    }

    fn compile(&mut self, drafts: Vec<Draft>, options: &Options, report: &mut Report) {
        let mut waiting: Vec<_> =
            drafts.into_iter().map(|draft| (draft.spec.required_kinds(), draft)).collect();
        while !waiting.is_empty() {
            let to_come: BTreeSet<_> =
                waiting.iter().map(|(_, draft)| draft.spec.instance_gvk()).collect();
            let can_go =
                |(required, _): &(Vec<Gvk>, _)| !required.iter().any(|k| to_come.contains(k));
            // In a cycle none can go, and the first reports the kind that it lacks.
            let (_, draft) = waiting.remove(waiting.iter().position(can_go).unwrap_or(0));
            let advice = |gvk: &Gvk| match &self.cluster {
                _ if to_come.contains(gvk) => {
                    "definitions cannot use each other's kinds in a cycle"
                }
                _ if self.defined.contains(gvk) => "its definition has faults; fix those first",
                Some(_) => "install its CRD, or pass that or its definition with --crd",
                None => "pass its CRD or definition with --crd, or look it up with --cluster",
            };
            if let Some(definition) = draft.compile(&self.catalog, options, advice, report) {
                self.catalog.insert(definition.kind.clone());
                self.definitions.push(definition);
            }
        }
    }
}

fn choose(drafts: &mut [Draft], name: &str, report: &Report) -> Result<()> {
    for draft in &mut *drafts {
        draft.is_chosen = draft.document.name() == name || draft.spec.schema.kind == name;
    }
    if report.errors() == 0 && !drafts.iter().any(|draft| draft.is_chosen) {
        let names: Vec<_> = drafts.iter().map(|draft| draft.document.name()).collect();
        bail!("no definition has the name or kind {name:?}; the files have: {}", names.join(", "));
    }
    Ok(())
}

/// The chosen definitions, and those whose kinds they use, however indirectly.
fn needed(mut drafts: Vec<Draft>) -> Vec<Draft> {
    let mut unvisited: BTreeMap<_, _> = drafts
        .iter()
        .map(|draft| (draft.spec.instance_gvk(), draft.spec.required_kinds()))
        .collect();
    let chosen = drafts.iter().filter(|draft| draft.is_chosen);
    let mut wanted: Vec<_> = chosen.map(|draft| draft.spec.instance_gvk()).collect();
    while let Some(gvk) = wanted.pop() {
        wanted.extend(unvisited.remove(&gvk).unwrap_or_default());
    }
    drafts.retain(|draft| !unvisited.contains_key(&draft.spec.instance_gvk()));
    drafts
}

fn collide(a: &Draft, b: &Draft) -> bool {
    let (first, second) = (a.spec.instance_gvk(), b.spec.instance_gvk());
    (first.group, first.kind) == (second.group, second.kind)
        || (a.document.name() == b.document.name() && !a.document.name().is_empty())
}

fn collision(earlier: &Draft, later: &Draft) -> Finding {
    let first = earlier.document.kind_location();
    let (line, _) = first.source.line_and_column(first.range.start);
    Finding::error(format!(
        "definition {:?} repeats the name or kind of another",
        later.document.name()
    ))
    .at(later.document.kind_location())
    .help(format!("the other is at {}:{line}", first.source.name))
}

/// Passing over a misspelt kind or version in silence would let a broken file through CI.
fn near_miss(document: &Document, known: &BTreeSet<Gvk>) -> Option<Finding> {
    let gvk = &document.gvk;
    if known.contains(gvk) {
        return None;
    }
    let is_related = |other: &&Gvk| {
        other.group == gvk.group || (other.kind == gvk.kind && !gvk.group.contains('.'))
    };
    let related: Vec<_> = known.iter().filter(is_related).collect();
    let meant = related.iter().find(|other| other.kind == gvk.kind).or_else(|| {
        let kind = graph_cel::suggest(&gvk.kind, related.iter().map(|other| &*other.kind))?;
        related.iter().find(|other| other.kind == kind)
    });
    let meant =
        meant.copied().or_else(|| known.get(&*DEFINITION).filter(|d| d.kind == gvk.kind))?;
    let help = format!("did you mean apiVersion `{}`, kind `{}`?", meant.api_version(), meant.kind);
    Some(Finding::error(format!("kind {gvk} is not known")).at(document.kind_location()).help(help))
}
