//! The definitions and kinds that a command works with.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use graph_compiler::{Catalog, Gvk, KindInfo, Options};
use serde_json::Value;

use super::{
    Inputs, admission,
    cluster::Cluster,
    definition::{DEFINITION, Definition, Draft, GRAPH, GraphDraft, versions},
};
use crate::{
    input::{Document, Reader},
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
    graphs: Vec<Definition>,
    crds: Vec<Document>,
    catalog: Catalog,
    /// The kinds of all definitions, with or without faults.
    defined: BTreeSet<Gvk>,
}

impl Library {
    /// Reads and compiles. Definitions with faults are reported and left out.
    pub fn load(inputs: &Inputs, report: &mut Report) -> Result<Self> {
        let library = Self::load_with(inputs, None, report)?;
        if report.errors() == 0 && library.chosen().chain(library.graphs()).next().is_none() {
            let paths = inputs.paths()?;
            let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            report.add(&Finding::error(format!("no {} in {}", DEFINITION.kind, names.join(", "))));
        }
        Ok(library)
    }

    /// Like [`load`](Self::load), for a command that can do without definitions, and may bring its cluster.
    pub fn load_with(
        inputs: &Inputs,
        cluster: Option<Cluster>,
        report: &mut Report,
    ) -> Result<Self> {
        let mut library = Self::default();
        let main = library.reader.read(&inputs.paths()?, report)?;
        let providers = library.reader.read(&inputs.crd, report)?;
        let (graphs, main): (Vec<_>, Vec<_>) = main.into_iter().partition(|it| it.gvk == *GRAPH);
        let mut graphs: Vec<_> =
            graphs.into_iter().filter_map(|it| GraphDraft::read(it, report)).collect();
        let mut drafts = library.sort(main, providers, report);
        if let Some(name) = &inputs.definition {
            graphs.retain(|graph| graph.name() == name);
            choose(&mut drafts, name, !graphs.is_empty(), report)?;
        }
        library.defined = drafts.iter().flat_map(|draft| versions(&draft.spec)).collect();
        let used: Vec<Gvk> = graphs.iter().flat_map(|graph| graph.spec.required_kinds()).collect();
        let drafts = needed(drafts, used.clone());
        library.cluster =
            cluster.map_or_else(|| inputs.cluster.connect(), |given| Ok(Some(given)))?;
        library.gather_kinds(&drafts, used, report)?;
        let options = inputs.settings.options();
        library.compile(drafts, &options, report);
        for graph in graphs {
            let compiled =
                graph.compile(&library.catalog, &options, |gvk| library.advice(gvk), report);
            library.graphs.extend(compiled);
        }
        Ok(library)
    }

    /// The Graphs that the command is about.
    pub fn graphs(&self) -> impl Iterator<Item = &Definition> {
        self.graphs.iter()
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
            if let Some(definition) = self.chosen().find(|chosen| chosen.serves(gvk)) {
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
        let definition = BTreeSet::from([DEFINITION.clone(), GRAPH.clone()]);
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
    fn gather_kinds(
        &mut self,
        drafts: &[Draft],
        more: Vec<Gvk>,
        report: &mut Report,
    ) -> Result<()> {
        self.catalog = match &self.cluster {
            None => Catalog::builtin(),
            Some(cluster) => {
                let required = drafts.iter().flat_map(|draft| draft.spec.required_kinds());
                let required: BTreeSet<_> = required.chain(more).collect();
                cluster.catalog(&required.difference(&self.defined).cloned().collect::<Vec<_>>())?
            }
        };
        if self.cluster.is_none() {
            // Where a Graph or a definition can be applied, their own kinds exist.
            for crd in graph_instance::crds() {
                self.catalog.insert_crd(&serde_json::json!(crd))?;
            }
        }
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
                waiting.iter().flat_map(|(_, draft)| versions(&draft.spec)).collect();
            let can_go =
                |(required, _): &(Vec<Gvk>, _)| !required.iter().any(|k| to_come.contains(k));
            // In a cycle none can go, and the first reports the kind that it lacks.
            let (_, draft) = waiting.remove(waiting.iter().position(can_go).unwrap_or(0));
            let advice = |gvk: &Gvk| {
                if to_come.contains(gvk) {
                    "definitions cannot use each other's kinds in a cycle"
                } else {
                    self.advice(gvk)
                }
            };
            if let Some(definition) = draft.compile(&self.catalog, options, advice, report) {
                let served = versions(&definition.spec).into_iter();
                self.catalog.extend(
                    served.filter_map(|it| KindInfo::from_crd(&definition.crd, &it.version).ok()),
                );
                self.definitions.push(definition);
            }
        }
    }

    /// What to do about a kind that is missing.
    fn advice(&self, gvk: &Gvk) -> &'static str {
        match &self.cluster {
            _ if self.defined.contains(gvk) => "its definition has faults; fix those first",
            Some(_) => "install its CRD, or pass that or its definition with --crd",
            None => "pass its CRD or definition with --crd, or look it up with --cluster",
        }
    }
}

fn choose(drafts: &mut [Draft], name: &str, is_a_graph: bool, report: &Report) -> Result<()> {
    for draft in &mut *drafts {
        draft.is_chosen = draft.document.name() == name || draft.spec.schema.kind == name;
    }
    if report.errors() == 0 && !is_a_graph && !drafts.iter().any(|draft| draft.is_chosen) {
        let names: Vec<_> = drafts.iter().map(|draft| draft.document.name()).collect();
        bail!("no definition has the name or kind {name:?}; the files have: {}", names.join(", "));
    }
    Ok(())
}

/// The chosen definitions, and those whose kinds they use or that are `wanted`, however indirectly.
fn needed(mut drafts: Vec<Draft>, mut wanted: Vec<Gvk>) -> Vec<Draft> {
    let unversioned = |gvk: Gvk| (gvk.group, gvk.kind);
    let mut unvisited: BTreeMap<_, _> = drafts
        .iter()
        .map(|draft| (unversioned(draft.spec.instance_gvk()), draft.spec.required_kinds()))
        .collect();
    wanted.extend(
        drafts.iter().filter(|draft| draft.is_chosen).map(|draft| draft.spec.instance_gvk()),
    );
    while let Some(gvk) = wanted.pop() {
        wanted.extend(unvisited.remove(&unversioned(gvk)).unwrap_or_default());
    }
    drafts.retain(|draft| !unvisited.contains_key(&unversioned(draft.spec.instance_gvk())));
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
