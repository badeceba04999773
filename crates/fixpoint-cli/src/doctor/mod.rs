//! `fixpoint doctor`: watches any cluster, and reports what its operators get wrong.
//!
//! [`cluster`] feeds each version of each object to the [`world`], which keeps an [`observation`]
//! of it. The [`checks`] turn those into a [`diagnosis`].

#![expect(clippy::similar_names, reason = "nobody takes `shelf` for `self`")]

mod applyset;
mod checks;
mod cluster;
mod coverage;
mod diagnosis;
mod document;
#[cfg(test)]
mod fixtures;
mod identity;
mod observation;
mod progress;
mod raw;
mod session;
mod table;
mod world;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};

use self::{
    progress::Progress,
    session::{Outcome, Session},
    world::Thresholds,
};
use crate::{
    connection::Connection,
    output,
    report::{Finding, Report, Severity},
};

pub const EXIT_CODES: &str = "Exit codes:
  0  No findings
  1  There are findings
  2  The command could not run, could read nothing, or lost the cluster";

#[derive(clap::Args)]
pub struct Command {
    /// How long to watch, once everything is listed. With 0, loops are not looked for
    #[arg(long = "for", value_name = "DURATION", default_value = "30s", value_parser = crate::duration::parse)]
    duration: Duration,
    /// The namespace to examine [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Examine every namespace, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The format of the report
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// How long past its grace period a deletion may wait for a finalizer
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::duration::parse)]
    stuck_after: Duration,
    /// How many generated objects under one owner are a pile, beyond those that its spec retains
    #[arg(long, value_name = "COUNT", default_value_t = 50, value_parser = clap::value_parser!(u32).range(2..))]
    pile_size: u32,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A table, then the evidence and advice for each finding
    #[default]
    Table,
    /// One versioned document
    Json,
}

impl Command {
    pub fn run(self, report: &mut Report) -> Result<()> {
        allow_many_connections();
        // kube would retry an aggregated API that is down for many minutes.
        let retries = false;
        let Connection { client, url, runtime, .. } =
            Connection::open(self.kubeconfig.as_deref(), self.context.as_deref(), retries)?;
        let namespace = match self.namespace {
            None if !self.all_namespaces => Some(
                namespace(client.default_namespace())
                    .context("cannot use the context's namespace")?,
            ),
            chosen => chosen,
        };
        let thresholds = Thresholds {
            stuck_after: session::seconds(self.stuck_after),
            pile_size: self.pile_size,
        };
        let progress = Progress::new();
        let session = Session { namespace, duration: self.duration, thresholds, report, progress };
        let outcome = runtime.block_on(session.run(client));
        // A name lookup that hangs must not hold up the report.
        runtime.shutdown_background();
        let Outcome { diagnosis, lost_contact } =
            outcome.with_context(|| format!("cannot examine the cluster at {url}"))?;

        for warning in diagnosis.warnings() {
            report.add(&Finding::new(Severity::Warning, warning));
        }
        ensure!(diagnosis.kinds > 0, "no kind could be read from the cluster at {url}");
        output::print(match self.output {
            Format::Table => table::render(&diagnosis),
            Format::Json => diagnosis.json()?,
        })?;
        report.count_errors(diagnosis.findings.len());
        ensure!(!lost_contact, "lost the cluster at {url}; the report covers only the time before");
        Ok(())
    }
}

/// Each kind's watch has a connection, and a cluster can have more kinds than the usual soft limit.
fn allow_many_connections() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
        // macOS grants no more.
        const WANTED: u64 = 10_240;
        let Rlimit { current, maximum } = getrlimit(Nofile);
        if current.is_some_and(|current| current < WANTED) {
            // If this fails, the kinds that find no room are reported.
            _ = setrlimit(
                Nofile,
                Rlimit { current: Some(maximum.unwrap_or(WANTED).min(WANTED)), maximum },
            );
        }
    }
}

/// It becomes part of a URL's path.
fn namespace(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    ensure!(
        (1..=63).contains(&text.len()) && text.chars().all(is_allowed),
        "a namespace's name is 1 to 63 lower-case letters, digits and dashes"
    );
    Ok(text.to_owned())
}
