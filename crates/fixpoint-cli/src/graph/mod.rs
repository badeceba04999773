//! `fixpoint graph`: ResourceGraphDefinitions, their instances, and Graphs.

mod admission;
mod cluster;
mod definition;
mod diagram;
mod diff;
mod library;
mod render;
mod revisions;
mod rollout;
mod sample;
mod tree;
mod validate;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use graph_compiler::Options;

use self::library::Library;
use crate::{
    input,
    output::{self, Format},
    report::{Finding, Report},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check definitions and Graphs, and any instances in the same files
    Validate {
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Print the objects that the controller would apply for an instance or a Graph
    Render {
        #[command(flatten)]
        flags: render::Flags,
        #[command(flatten)]
        printing: Printing,
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Print the CRD that a definition stands for
    Crd {
        #[command(flatten)]
        printing: Printing,
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Print a sample instance of a definition
    Instance {
        #[command(flatten)]
        printing: Printing,
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Draw a definition's resources and what each waits for
    Diagram {
        /// The format of the drawing
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: diagram::Format,
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Show what applying definitions or instances would do on the cluster, and change nothing
    #[command(after_help = diff::EXIT_CODES)]
    Diff {
        /// The format of the changes
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Listing,
        /// The namespace of an instance that names none [default: the context's]
        #[arg(short, long)]
        namespace: Option<String>,
        #[command(flatten)]
        inputs: Inputs,
    },
    /// Show an instance's children, whether they are ready, and what each waits for
    Tree(tree::Flags),
    /// Follow, pause, resume or undo a definition's rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Listing {
    /// For people
    #[default]
    Text,
    /// For programs, with nothing left out
    Json,
}

#[derive(clap::Args)]
pub struct Printing {
    /// The format of the objects
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(clap::Args)]
pub struct Inputs {
    /// Files or folders with definitions, and any CRDs and instances; `-` for standard input
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// The same as PATH
    #[arg(short, long, visible_alias = "filename", value_name = "PATH")]
    file: Vec<PathBuf>,
    /// A file or folder with CRDs or definitions that only provide kinds
    #[arg(long, value_name = "PATH")]
    crd: Vec<PathBuf>,
    /// Work on only the definition with this name or kind; the others provide kinds
    #[arg(long, value_name = "NAME")]
    definition: Option<String>,
    #[command(flatten)]
    cluster: cluster::Flags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The controller's settings")]
struct Settings {
    /// Gates, as NAME=true,NAME=false. `CELOmitFunction` allows `omit()`
    #[arg(long, value_name = "GATES", value_delimiter = ',', value_parser = gate)]
    feature_gates: Vec<(String, bool)>,
    /// Most items that one forEach may produce
    #[arg(long, value_name = "N", default_value_t = Options::default().max_collection_size)]
    rgd_max_collection_size: usize,
    /// Most dimensions that one forEach may have
    #[arg(long, value_name = "N", default_value_t = Options::default().max_dimensions)]
    rgd_max_collection_dimension_size: usize,
    /// Most that one evaluation may cost. 0 leaves the built-in limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    cel_cost_limit: usize,
}

impl Inputs {
    fn paths(&self) -> Result<Vec<PathBuf>> {
        input::or_piped([&*self.file, &*self.paths].concat())
    }
}

impl Settings {
    fn is_on(&self, gate: &str) -> bool {
        self.feature_gates.iter().rfind(|(name, _)| name == gate).is_some_and(|(_, is_on)| *is_on)
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.allow_omit = self.is_on("CELOmitFunction");
        options.max_collection_size = self.rgd_max_collection_size;
        options.max_dimensions = self.rgd_max_collection_dimension_size;
        options.cost_limit = Some(self.cel_cost_limit).filter(|&limit| limit > 0);
        options
    }
}

/// Any name is taken, so that the controller's whole list can be pasted.
fn gate(text: &str) -> Result<(String, bool), &'static str> {
    let gate = text
        .split_once('=')
        .and_then(|(name, enabled)| Some((name.trim().to_owned(), enabled.trim().parse().ok()?)));
    gate.ok_or("expected NAME=true or NAME=false")
}

impl Command {
    /// Nothing is printed from files with faults, so a pipe to kubectl never applies half of them.
    pub fn run(self, report: &mut Report) -> Result<()> {
        let inputs = match &self {
            Self::Diff { output, namespace, inputs } => {
                return diff::run(inputs, namespace.as_deref(), *output, report);
            }
            Self::Tree(flags) => return tree::run(flags),
            Self::Rollout(command) => return command.run(report),
            Self::Validate { inputs }
            | Self::Render { inputs, .. }
            | Self::Crd { inputs, .. }
            | Self::Instance { inputs, .. }
            | Self::Diagram { inputs, .. } => inputs,
        };
        let mut library = Library::load(inputs, report)?;
        match &self {
            Self::Validate { .. } => validate::run(&library, &inputs.settings, report),
            _ if report.errors() > 0 => Ok(()),
            Self::Render { flags, printing, .. } => {
                let children = render::run(flags, &mut library, report)?;
                if report.errors() > 0 { Ok(()) } else { printing.output.print(&children) }
            }
            Self::Crd { .. } | Self::Instance { .. } if library.chosen().next().is_none() => {
                report.add(&Finding::error("a Graph has no CRD and no instances"));
                Ok(())
            }
            Self::Crd { printing, .. } => {
                let crds = library.chosen().map(|definition| definition.crd.clone());
                printing.output.print(&crds.collect::<Vec<_>>())
            }
            Self::Instance { printing, .. } => {
                let samples = library.chosen().map(|definition| sample::of(definition, report));
                printing.output.print(&samples.collect::<Vec<_>>())
            }
            Self::Diagram { output, .. } => output::print(
                output.draw(&library.chosen().chain(library.graphs()).collect::<Vec<_>>()),
            ),
            Self::Diff { .. } | Self::Tree(_) | Self::Rollout(_) => Ok(()),
        }
    }
}
