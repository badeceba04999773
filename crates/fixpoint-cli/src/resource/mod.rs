//! `fixpoint resource`: questions for the providers that the doresource controller runs.

mod ask;
mod show;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::json;

use self::ask::Controller;
use crate::{
    input::Reader,
    output,
    report::{Finding, Report},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what applying manifests would do to their external resources, and change nothing
    Diff {
        /// A file, a folder, or `-` for standard input. It may be repeated
        #[arg(long = "filename", short, value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        cluster: Flags,
    },
    /// List the inputs of a provider's type
    Explain {
        /// A Pulumi type token, such as aws:s3/bucket:Bucket
        #[arg(value_name = "TYPE")]
        token: String,
        #[command(flatten)]
        source: Source,
        #[command(flatten)]
        cluster: Flags,
    },
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Source {
    /// The cluster-wide profile to ask [default: any profile that has the type's package]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The namespace's profile to ask
    #[arg(long, value_name = "NAME")]
    provider_config: Option<String>,
    /// The package to ask, with no profile, such as aws@7.34.0
    #[arg(long, value_name = "PACKAGE")]
    package: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Flags {
    /// The namespace, unless a manifest names one [default: the context's]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long to wait for each answer. The first may need a plugin to be downloaded
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u64,
}

impl Flags {
    fn connect(&self) -> Result<Controller> {
        let patience = Duration::from_secs(self.timeout);
        Controller::connect(
            self.kubeconfig.as_deref(),
            self.context.as_deref(),
            self.namespace.as_deref(),
            patience,
        )
    }
}

impl Command {
    pub fn run(self, report: &mut Report) -> Result<()> {
        match self {
            Self::Diff { files, cluster } => diff(&files, &cluster, report),
            Self::Explain { token, source, cluster } => explain(&token, source, &cluster),
        }
    }
}

fn diff(files: &[PathBuf], flags: &Flags, report: &mut Report) -> Result<()> {
    let documents = Reader::default().read(files, report)?;
    if report.errors() > 0 {
        return Ok(());
    }
    let (controller, mut asked) = (flags.connect()?, 0);
    for document in &documents {
        let title = format!("{} {}", document.gvk.kind, document.name());
        let Some(kind) = controller.kind_if_served(&document.gvk)? else {
            report.add(&Finding::note(format!(
                "{title} is passed over: it is no resource, composite or typed object"
            )));
            continue;
        };
        asked += 1;
        let failure = match controller.diff(kind, &document.value)? {
            Ok(answer) => {
                output::print(show::plans(&title, &answer))?;
                report.count_errors(
                    answer.resources.iter().filter(|it| it.action == "Invalid").count(),
                );
                continue;
            }
            Err(failure) => failure,
        };
        report.add(&Finding::error(format!("{title}: {failure}")).at(document.kind_location()));
    }
    ensure!(asked > 0, "the files hold no resource, composite or typed object");
    Ok(())
}

fn explain(token: &str, source: Source, flags: &Flags) -> Result<()> {
    let profiles = [("DoProvider", source.provider), ("DoProviderConfig", source.provider_config)];
    let profile =
        profiles.into_iter().find_map(|(kind, name)| Some(json!({"kind": kind, "name": name?})));
    let request = json!({"type": token, "package": source.package, "providerRef": profile});
    match flags.connect()?.explain(&request)? {
        Ok(answer) => output::print(show::inputs(&answer)),
        Err(failure) => bail!("{failure}"),
    }
}
