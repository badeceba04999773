//! `fixpoint graph rollout`: watches and steers a definition's rollout.

mod history;
mod status;
mod undo;

use anyhow::{Context, Result, bail};
use graph_instance::preview::Installed;
use reconcile_core::object::{Kind, Object, Objects};
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Target},
    definition::DEFINITION,
};
use crate::{
    output,
    report::{Report, printable},
};

const ATTEMPTS: usize = 5;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow a rollout until it is complete, or needs a person
    #[command(after_help = status::EXIT_CODES)]
    Status {
        #[command(flatten)]
        definition: Named,
        #[command(flatten)]
        flags: status::Flags,
    },
    /// List the revisions that are kept, and how many instances run each
    History(Named),
    /// Leave each instance on its revision
    Pause(Named),
    /// Let a paused rollout go on
    Resume(Named),
    /// Put an earlier revision back into the definition, which rolls it out anew
    Undo {
        #[command(flatten)]
        definition: Named,
        /// The revision [default: the last that was rolled out, or else the one before]
        #[arg(long, value_name = "N")]
        to_revision: Option<i64>,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// The name of a ResourceGraphDefinition
    #[arg(value_name = "NAME")]
    name: String,
    #[command(flatten)]
    target: Target,
}

impl Command {
    pub fn run(&self, report: &mut Report) -> Result<()> {
        let (Self::Status { definition, .. }
        | Self::History(definition)
        | Self::Pause(definition)
        | Self::Resume(definition)
        | Self::Undo { definition, .. }) = self;
        let cluster = definition.target.connect()?;
        let installed = definition.find(&cluster)?;
        let done = match self {
            Self::Status { flags, .. } => {
                return status::follow(&cluster, installed.definition, flags, report);
            }
            Self::History(_) => return history::print(&cluster, &installed),
            Self::Pause(_) => pause(&cluster, installed.definition, true)?,
            Self::Resume(_) => pause(&cluster, installed.definition, false)?,
            Self::Undo { to_revision, .. } => {
                undo::run(&cluster, &installed, *to_revision, report)?
            }
        };
        output::print(printable(&done) + "\n")
    }
}

impl Named {
    /// It takes kubectl's `rgd/NAME` too.
    fn find(&self, cluster: &Cluster) -> Result<Installed> {
        let is_definition =
            |kind: &str| kind == "rgd" || kind.starts_with("resourcegraphdefinition");
        let name = match self.name.split_once('/') {
            Some((kind, name)) if is_definition(&kind.to_lowercase()) => name,
            Some(_) => bail!(
                "a rollout belongs to a definition; give its name, as `kubectl get rgd` shows it"
            ),
            None => &self.name,
        };
        let found = cluster.wait(Installed::named(cluster.client(), name))?;
        found.with_context(|| format!("{} {name:?} does not exist", DEFINITION.kind))
    }
}

fn definitions(cluster: &Cluster) -> Objects {
    let kind = Kind::new(
        &DEFINITION.group,
        &DEFINITION.version,
        &DEFINITION.kind,
        "resourcegraphdefinitions",
        false,
    );
    Objects::new(cluster.client().clone(), kind).managed_by("fixpoint")
}

fn pause(cluster: &Cluster, definition: Object, is_paused: bool) -> Result<String> {
    let (name, mut spec) = (definition.to_string(), definition["spec"].clone());
    if (spec["rollout"]["paused"] == true) == is_paused {
        return Ok(format!("{name} is {} paused", if is_paused { "already" } else { "not" }));
    }
    let mut rollout = spec["rollout"].as_object().cloned().unwrap_or_default();
    rollout.remove("paused");
    rollout.extend(is_paused.then(|| ("paused".to_owned(), json!(true))));
    spec["rollout"] = if rollout.is_empty() { Value::Null } else { rollout.into() };
    replace_spec(cluster, definition, &spec)?;
    Ok(format!("{name} is {}", if is_paused { "paused" } else { "resumed" }))
}

/// Its status may change meanwhile, but not the spec that the new one was made from.
fn replace_spec(cluster: &Cluster, mut definition: Object, spec: &Value) -> Result<()> {
    let objects = definitions(cluster);
    for _ in 0..ATTEMPTS {
        let mut edited = Value::clone(&definition);
        edited["spec"] = spec.clone();
        match cluster.wait(async { anyhow::Ok(objects.replace(&edited).await) })? {
            Err(error) if error.is_conflict() => {}
            answer => return Ok(answer.map(drop)?),
        }
        let same = |it: &Object| {
            (it.uid(), it.generation()) == (definition.uid(), definition.generation())
        };
        let Some(newer) = cluster.wait(objects.get_live(&definition.key()))?.filter(same) else {
            break;
        };
        definition = newer;
    }
    bail!("{definition} has been changed meanwhile; look at it, and try again")
}
