//! Reconciles Graphs. Each is its own definition and its only instance, and acts as a ServiceAccount.

mod report;

use std::{collections::BTreeSet, sync::Arc};

use graph_compiler::GraphSpec;
use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Handle, Next, Pass, Reconciler, Stop, Target},
    object::{DecodeError, GroupKind, Key, Kind, Object},
    pace::Backoff,
};
use serde::Deserialize;

use crate::{
    account::Account,
    api::{Graph, GraphStatus},
    children::{Access, Alarm, Assignment, Children, LastWalk, Reason, Removal},
    compiler::{Owner, parse},
    flags::Flags,
    names::{GRAPH_FINALIZER, annotation, manager},
    serving::{GRAPHS, Serving},
};

pub struct Graphs {
    serving: Arc<Serving>,
    children: Arc<Children>,
}

#[derive(Default)]
pub struct State {
    last_walk: LastWalk,
    alarm: Alarm,
}

pub fn handle(shell: &Shell, flags: &Flags) -> Handle {
    let cache = shell.watch_shard(Kind::of::<Graph>()).managed_by(manager::OTHER).build();
    Handle::with_backoff(&cache, Backoff::new(flags.first_retry, flags.longest_retry))
}

pub fn controller(
    shell: &Shell,
    flags: &Flags,
    handle: &Handle,
    (serving, children): (&Arc<Serving>, &Arc<Children>),
) -> Controller<Graphs> {
    let graphs = Graphs { serving: Arc::clone(serving), children: Arc::clone(children) };
    (children.wire(shell, shell.controller_for("graph", graphs, handle, Scope::Shard)))
        .concurrency(flags.graph_workers)
        .finalizer_on_demand(GRAPH_FINALIZER)
}

impl Reconciler for Graphs {
    /// The compiler decodes it, so that a malformed one is reported as invalid.
    type Kind = Object;
    type Status = GraphStatus;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, graph: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let Pass { context, state, status, conditions } = pass;
        // A `kubectl replace` may have wiped the finalizer, and left a spec that goes no further.
        if status.applied_service_account.is_some() {
            context.add_finalizer().await?;
        }
        let compiler = &self.serving.compiler;
        let program = match compiler
            .compile(&Owner::Graph(graph.key()), &graph)
            .await
            .map_err(Error::other)?
        {
            Ok(program) => program,
            Err(rejection) => {
                if rejection.lacks_kind {
                    context.requeue_after(compiler.retry_missing_after());
                }
                return Err(Stop::Stalled(Reason::NoGraph, rejection.message));
            }
        };
        report::accepted(conditions, &program.graph);
        let account = named_account(&graph);
        let made = status.managed_resources.iter().filter_map(|it| {
            Some((Key::new(it.namespace.as_deref(), &it.name), it.uid.as_deref()?))
        });
        let assignment = Assignment {
            program: &program,
            access: Access::of(self.children.accounts.require(context, &account).await?),
            labels: &[],
            recursive: self.serving.recursive_nodes(&program, GRAPHS),
            source: None,
            revision_hash: None,
            made: &made.collect::<Vec<_>>(),
            has_receipts_in_status: false,
        };
        let templated = || templated_kinds(&graph, status);
        let (findings, outcome) =
            self.children.converge(context, &assignment, templated, &mut state.last_walk).await?;
        drop(assignment);
        report::record(status, &findings, &account);
        outcome
    }

    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        let graph = pass.object();
        let compiled = self.serving.compiler.compile(&Owner::Graph(graph.key()), graph).await;
        let programs = Vec::from_iter(compiled.ok().and_then(Result::ok));
        let recorded = pass.status.applied_service_account.as_deref();
        let recorded =
            recorded.or(graph.annotation(annotation::APPLIED_AS)).and_then(Account::of_user);
        // The record can be edited, or copied from another namespace.
        let recorded = recorded.filter(|account| Some(account.namespace()) == graph.namespace());
        // If that account has lost its rights, an edit of the spec can still name one that has them.
        let mut accounts: Vec<Account> =
            recorded.into_iter().chain([named_account(graph)]).collect();
        accounts.dedup();
        let mut outcome = Ok(());
        for account in accounts {
            let tear_down = async {
                let access = Access::of(self.children.accounts.act_as(&account).await?);
                let templated = &|| templated_kinds(graph, &pass.status);
                let removal =
                    Removal { programs: &programs, access, templated, finalizer: GRAPH_FINALIZER };
                self.children.tear_down(pass, removal).await
            };
            outcome = tear_down.await;
            if matches!(outcome, Ok(()) | Err(Stop::Waiting(..))) {
                break;
            }
        }
        outcome.map_err(|stop| stop.map_reason(|_| Reason::UnderDeletion))
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        self.children.schedule(pass, stop);
        let cause = stop.map(|stop| (Reason::of(stop, pass.object()), stop.to_string()));
        let reason = report::conclude(&mut pass.conditions, cause.as_ref());
        pass.state.alarm.sound_for(&pass.context, stop, reason);
    }

    async fn forget(&self, target: &Target) -> Result<(), Error> {
        self.serving.compiler.forget(&Owner::Graph(target.key.clone()));
        Ok(())
    }

    /// The annotations hold all that a damaged status would lose.
    fn read_status(graph: &Object) -> Result<GraphStatus, DecodeError> {
        Ok(graph.status().unwrap_or_default())
    }
}

fn named_account(graph: &Object) -> Account {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct View {
        service_account_name: String,
    }
    let name = graph.spec::<View>().unwrap_or_default().service_account_name;
    Account::new(
        graph.namespace().unwrap_or_default(),
        if name.is_empty() { "default" } else { &name },
    )
}

/// The kinds that the Graph makes, or is known to have made.
fn templated_kinds(graph: &Object, status: &GraphStatus) -> BTreeSet<GroupKind> {
    let resources = parse::<GraphSpec>(graph).map(|spec| spec.resources()).unwrap_or_default();
    let templates = resources.into_iter().filter_map(|it| graph_compiler::Gvk::of(&it.template?));
    let made = status
        .managed_resources
        .iter()
        .map(|it| GroupKind::of_api_version(&it.api_version, &it.kind));
    templates.map(|gvk| GroupKind::new(&gvk.group, &gvk.kind)).chain(made).collect()
}
