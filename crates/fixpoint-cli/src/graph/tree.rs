//! `fixpoint graph tree`: an instance's resources, and what each waits for.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use graph_compiler::{Graph, GraphSpec, Options};
use graph_instance::preview::{self, Branch, Installed};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use reconcile_core::object::{Key, Kind, Object, Objects};
use serde_json::json;

use super::{
    Listing,
    cluster::{Cluster, Target},
    definition::GRAPH,
    revisions::{Revisions, as_accepted},
};
use crate::{output, report::printable};

/// A collection can have a thousand. JSON has them all.
const OBJECTS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[group(id = "tree-flags")]
pub struct Flags {
    /// An instance or a Graph, such as website/blog
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The format of the tree
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Listing,
    #[command(flatten)]
    target: Target,
}

pub fn run(flags: &Flags) -> Result<()> {
    let (kind, name) =
        flags.object.split_once('/').context("expected KIND/NAME, such as website/blog")?;
    let cluster = flags.target.connect()?;
    let kind = find_kind(&cluster, kind)?;
    let namespace = flags.namespace.as_deref().unwrap_or(cluster.namespace());
    let key = Key::new(Some(namespace).filter(|_| kind.is_namespaced()), name);
    let objects = Objects::new(cluster.client().clone(), kind.clone());
    let found = if key.is_addressable() { cluster.wait(objects.get_live(&key))? } else { None };
    let instance = found.with_context(|| format!("{} {key} does not exist", kind.name()))?;
    let (graph, revision) = graph_of(&cluster, &kind, &instance)?;
    let branches = cluster.wait(preview::tree(cluster.client(), &instance, &graph))?;
    let ready = ["Ready", "ResourcesReady"].iter().find_map(|kind| instance.find_condition(kind));
    output::print(match flags.output {
        Listing::Json => {
            let ready = ready.map(|it| json!({"status": it.status.as_str(), "reason": it.reason, "message": it.message}));
            format!(
                "{:#}\n",
                json!({"version": 1, "revision": revision, "ready": ready, "resources": branches})
            )
        }
        Listing::Text => {
            let revision =
                revision.map(|number| format!(", revision {number}")).unwrap_or_default();
            let verdict = match ready {
                None => "no verdict yet".to_owned(),
                Some(it) if it.observed_generation != instance.generation() => {
                    "its last edit is not yet seen".to_owned()
                }
                Some(it) if it.status.as_str() == "True" => "Ready".to_owned(),
                Some(it) => format!("{}: {}", it.reason, it.message),
            };
            let lines =
                [format!("{instance}{revision}: {verdict}")].into_iter().chain(draw(&branches));
            lines.map(|line| printable(&line) + "\n").collect()
        }
    })
}

fn graphs() -> Kind {
    Kind::new(&GRAPH.group, &GRAPH.version, &GRAPH.kind, "graphs", true)
}

/// Takes the names that kubectl does: kind, plural, singular or short name, with or without the group.
fn find_kind(cluster: &Cluster, wanted: &str) -> Result<Kind> {
    let wanted = wanted.to_lowercase();
    let (name, group) =
        wanted.split_once('.').map_or((&*wanted, None), |(name, group)| (name, Some(group)));
    if ["graph", "graphs"].contains(&name) && group.is_none_or(|group| group == GRAPH.group) {
        return Ok(graphs());
    }
    let crds = Objects::of::<CustomResourceDefinition>(cluster.client().clone());
    let crds = cluster.wait(crds.list_live(None, "kro.run/resource-graph-definition-name"))?;
    let is_meant = |crd: &&Object| {
        crd.parse().is_ok_and(|CustomResourceDefinition { spec, .. }| {
            let mut names = spec
                .names
                .short_names
                .iter()
                .flatten()
                .chain(&spec.names.singular)
                .chain([&spec.names.plural]);
            names.any(|known| known == name) && group.is_none_or(|group| group == spec.group)
        })
    };
    let names = |crds: &mut dyn Iterator<Item = &Object>| {
        crds.map(Object::name).collect::<Vec<_>>().join(", ")
    };
    match crds.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [crd] => Kind::stored_by(crd).context("its CRD stores no version"),
        [] => {
            bail!("no definition makes the kind {wanted:?}; they make: {}", names(&mut crds.iter()))
        }
        ref several => bail!("{wanted:?} could be any of: {}", names(&mut several.iter().copied())),
    }
}

fn graph_of(
    cluster: &Cluster,
    kind: &Kind,
    instance: &Object,
) -> Result<(Arc<Graph>, Option<i64>)> {
    if *kind == graphs() {
        let spec: GraphSpec = instance.spec()?;
        let catalog = cluster.catalog(&spec.required_kinds())?;
        let graph =
            graph_compiler::compile_graph(&spec, &catalog, &as_accepted(Options::default()));
        return Ok((
            Arc::new(graph.with_context(|| format!("{instance} does not compile"))?),
            None,
        ));
    }
    let installed = cluster.wait(Installed::of_kind(cluster.client(), kind))?;
    let installed =
        installed.with_context(|| format!("the definition of {} has been deleted", kind.name()))?;
    let number = installed.revision_of(instance).map_err(|why| anyhow!("{instance}: {why}"))?;
    let graph = Revisions::new(cluster, &installed, Options::default()).graph(number)?;
    Ok((graph.map_err(|why| anyhow!(why))?, Some(number)))
}

fn draw(branches: &[Branch]) -> Vec<String> {
    let joints = |at: usize, count: usize| {
        if at + 1 == count { ("└── ", "    ") } else { ("├── ", "│   ") }
    };
    let mut lines = Vec::new();
    for (at, Branch { resource, health, reason, objects, .. }) in branches.iter().enumerate() {
        let (joint, indent) = joints(at, branches.len());
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        lines.push(format!("{joint}{resource}  {health:?}{reason}"));
        let mut leaves: Vec<String> = (objects.iter().take(OBJECTS_SHOWN))
            .map(|it| {
                let note = it.note.map(|note| format!(" ({note})")).unwrap_or_default();
                format!("{} {}{note}", it.kind, Key::new(it.namespace.as_deref(), &it.name))
            })
            .collect();
        leaves.extend(
            (objects.len() > OBJECTS_SHOWN)
                .then(|| format!("and {} more", objects.len() - OBJECTS_SHOWN)),
        );
        lines.extend(
            leaves
                .iter()
                .enumerate()
                .map(|(at, leaf)| format!("{indent}{}{leaf}", joints(at, leaves.len()).0)),
        );
    }
    lines
}
