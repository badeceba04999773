//! `fixpoint graph render`: from an instance to its children.

mod walk;
mod world;

use std::path::PathBuf;

use anyhow::Result;
use graph_compiler::Reference;
use reconcile_core::object::Object;
use serde_json::{Value, json};

use self::{walk::Walk, world::World};
use super::{cluster::Cluster, definition::Definition, library::Library};
use crate::report::{Finding, Report};

const STAND_IN_UID: &str = "00000000-0000-0000-0000-000000000000";

#[derive(clap::Args)]
#[group(id = "render-flags")]
pub struct Flags {
    /// A file or folder with instances [default: those among the definitions' files]
    #[arg(short, long, value_name = "PATH")]
    instance: Vec<PathBuf>,
    /// A file or folder with objects as they are in a cluster, for status and externalRef
    #[arg(long, value_name = "PATH")]
    observed: Vec<PathBuf>,
    /// The namespace of an instance that names none [default: the context's, or default]
    #[arg(short, long)]
    namespace: Option<String>,
}

/// The children of every instance, each after those that it depends on.
pub fn run(flags: &Flags, library: &mut Library, report: &mut Report) -> Result<Vec<Value>> {
    let given = library.reader.read(&flags.instance, report)?;
    let observed = library.reader.read(&flags.observed, report)?;
    let library = &*library;
    let cluster = library.cluster.as_ref();
    let namespace = flags.namespace.as_deref().or(cluster.map(Cluster::namespace));
    let namespace = namespace.unwrap_or("default");
    let documents = if flags.instance.is_empty() { &library.others } else { &given };
    let mut instances = library.instances(documents, report);
    instances.extend(library.graphs().map(|graph| (&graph.document, graph)));
    if instances.is_empty() && report.errors() == 0 {
        let kinds: Vec<_> = library.chosen().map(|chosen| chosen.kind.gvk.to_string()).collect();
        let help = "pass one with --instance; `fixpoint graph instance` prints a sample";
        let fault = Finding::error(format!("no instance of {} to render", kinds.join(" or ")));
        report.add(&fault.help(help.to_owned()));
    }
    let mut children = Vec::new();
    for (document, definition) in instances {
        let Some(mut instance) = definition.admit(document, report) else { continue };
        let own = instance["metadata"]["namespace"].as_str().filter(|name| !name.is_empty());
        let namespace = own.unwrap_or(namespace).to_owned();
        let is_told = !flags.observed.is_empty();
        let world = World { observed: &observed, is_told, cluster, namespace: &namespace };
        complete(&mut instance, definition, &world, report)?;
        children.extend(Walk::new(definition, Object::new(instance), &world, library).run(report)?);
    }
    Ok(children)
}

/// Adds the metadata that an instance has by the time the controller evaluates it.
fn complete(
    instance: &mut Value,
    definition: &Definition,
    world: &World,
    report: &mut Report,
) -> Result<()> {
    let Some(Value::Object(metadata)) = instance.get_mut("metadata") else { return Ok(()) };
    let name = metadata.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
    let namespace = definition.kind.namespaced.then(|| world.namespace.to_owned());
    metadata.remove("namespace");
    metadata.extend(namespace.clone().map(|namespace| ("namespace".to_owned(), namespace.into())));
    let wanted = Reference::Named { namespace, name: name.clone() };
    let live = world.find(&definition.kind, &wanted)?.pop().unwrap_or_default();
    for key in ["uid", "generation", "creationTimestamp"] {
        if let Some(value) = live["metadata"].get(key) {
            metadata.entry(key).or_insert_with(|| value.clone());
        }
    }
    if !metadata.contains_key("uid") {
        report.add(&Finding::note(format!(
            "{} {name:?} has no uid until it is created; zeros stand in for it",
            definition.kind.gvk.kind
        )));
    }
    let stand_ins = [
        ("uid", json!(STAND_IN_UID)),
        ("generation", json!(1)),
        ("labels", json!({})),
        ("annotations", json!({})),
    ];
    for (key, value) in stand_ins {
        metadata.entry(key).or_insert(value);
    }
    Ok(())
}
