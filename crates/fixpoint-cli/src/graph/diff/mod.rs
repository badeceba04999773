//! `fixpoint graph diff`: what applying the files would do to the instances' children.

mod accounts;
mod edits;
mod summary;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use graph_instance::preview::{self, Action, Change, Installed, Subject};
use kube::Client;
use reconcile_core::object::Object;
use serde::Serialize;
use serde_json::json;

use self::{accounts::Accounts, edits::Edit};
use super::{Inputs, Listing, cluster::Cluster, library::Library, revisions::Revisions, validate};
use crate::{output, report::Report};

pub const EXIT_CODES: &str = "Exit codes:
  0  No child would change
  1  The edit would be refused, or would make an instance fail
  2  The command could not run
  3  Children would be created, changed or released, or may be
  4  Children would be deleted or recreated";

const CONCURRENT_INSTANCES: usize = 8;

/// What an edit would do for one instance.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Effect {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    /// The revision that it would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<i64>,
    /// Whether it would not run the newest, or nothing at all.
    is_held: bool,
    changes: Vec<Change>,
}

pub fn run(
    inputs: &Inputs,
    namespace: Option<&str>,
    format: Listing,
    report: &mut Report,
) -> Result<()> {
    let library = Library::load_with(inputs, Some(inputs.cluster.target.connect()?), report)?;
    let Some(cluster) = &library.cluster else { return Ok(()) };
    if library.graphs().next().is_some() {
        bail!("diff works on definitions and their instances, not on Graphs");
    }
    for definition in library.chosen() {
        validate::against(cluster, definition, &inputs.settings, report)?;
    }
    let edits = edits::gather(&library, cluster, namespace.unwrap_or(cluster.namespace()), report)?;
    if report.errors() > 0 {
        return Ok(());
    }
    let mut effects = Vec::new();
    for edit in &edits {
        effects.extend(rehearse(cluster, edit, inputs, report)?);
    }
    let actions = || effects.iter().flat_map(|effect| &effect.changes).map(|change| change.action);
    match actions().min() {
        Some(Action::Fail) => report.count_errors(1),
        Some(Action::Delete | Action::Recreate) => report.conclude(4),
        Some(_) => report.conclude(3),
        None => {}
    }
    output::print(match format {
        Listing::Text => summary::text(&effects),
        Listing::Json => format!("{:#}\n", json!({"version": 1, "instances": effects})),
    })
}

fn rehearse(
    cluster: &Cluster,
    edit: &Edit<'_>,
    inputs: &Inputs,
    report: &mut Report,
) -> Result<Vec<Effect>> {
    let mut revisions = Revisions::new(cluster, &edit.after, inputs.settings.options());
    if let Some(definition) = edit.definition {
        revisions.set_newest(&definition.graph);
    }
    // A value from a Secret can outlast the revision that put it there.
    let mut earlier = Vec::new();
    for revision in edit.before.iter().flat_map(Installed::revisions) {
        earlier.extend(revisions.graph(revision.number)?.ok());
    }
    let (mut plans, mut accounts) = (Vec::new(), Accounts::default());
    for instance in &edit.instances {
        let then = edit.after.final_revision_of(instance);
        let graph = match &then {
            Ok(number) => revisions.graph(*number)?,
            Err(why) => Err(why.clone()),
        };
        let actor = match edit.after.account_of(instance) {
            Some(account) => accounts.actor(cluster, account, report)?,
            None => Ok(None),
        };
        plans.push((instance, then.ok(), graph.and_then(|graph| Ok((graph, actor?)))));
    }
    let (client, newest, earlier) = (cluster.client(), revisions.newest(), &earlier[..]);
    let one = |(instance, revision, plan): (&Object, _, Result<(_, Option<Client>), String>)| {
        let (instance, kind) = (instance.clone(), &edit.kind);
        async move {
            let is_suspended = preview::is_suspended(&instance);
            let changes = match plan {
                _ if is_suspended => Vec::new(),
                Ok((graph, actor)) => {
                    let subject = Subject {
                        instance: &instance,
                        kind,
                        graph: &graph,
                        earlier,
                        account: actor.as_ref(),
                    };
                    cluster.in_time(preview::changes(client, subject)).await?
                }
                Err(why) => vec![Change::failure(why)],
            };
            anyhow::Ok(Effect {
                kind: kind.group_kind().to_string(),
                namespace: instance.namespace().map(str::to_owned),
                name: instance.name().to_owned(),
                is_held: is_suspended || revision != newest,
                revision,
                changes,
            })
        }
    };
    cluster.block_on(stream::iter(plans).map(one).buffered(CONCURRENT_INSTANCES).try_collect())
}
