//! Stacks: each decides when a run is due, and has it done through a Workspace and an Update.
//!
//! A pass observes (`runs`, `inputs`, `paths`), decides (`due`, `decide`, `prerequisites`, `claims`, `holds`),
//! acts (`runs`, `destroy`, `restore`, `mirror`), reports (`conditions`), and then trims the `history`.

mod absorb;
mod claims;
mod conditions;
mod decide;
mod destroy;
mod due;
mod history;
mod holds;
mod inputs;
mod manifests;
mod mirror;
mod paths;
mod prerequisites;
mod restore;
mod runs;
mod scope;
mod takeover;

use std::sync::Arc;

use conditions::{RECHECK, Reason, invalid, suspended};
use decide::{Order, Step};
use due::Inputs;
use reconcile_core::{
    driver::{Error, Next, Pass, Reconciler, Stop},
    finalize::FOREGROUND,
    object::{Decode, Object},
};
use scope::Scope;

use crate::{
    api::{
        CurrentUpdate, LastUpdate, Purpose, ReclaimPolicy, Stack, StackStatus, UpdateType,
        request_of,
    },
    clock,
    events::Event,
    shared::Shared,
    stop::{Explain, keep_status_if_failed},
};

/// The terms by which Stacks are found in their cache.
pub fn terms(stack: &Object) -> Vec<String> {
    let claim = claims::Claim::of(stack.clone());
    let needs = claim.spec.prerequisites.iter();
    needs.map(|it| prerequisites::needed(&stack.sibling(&it.name))).chain(claim.terms()).collect()
}

pub struct Stacks(pub Arc<Shared>);

#[derive(Default)]
pub struct State {
    poll: Option<inputs::Poll>,
    comparisons: paths::Comparisons,
    judged: prerequisites::Judged,
    pause: history::Pause,
    restore: restore::LastFailure,
}

impl Reconciler for Stacks {
    type Kind = Stack;
    type Status = StackStatus;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, stack: Stack, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let cx = Scope { shared: &self.0, pass: &pass.context, stack: &stack };
        let synced = sync(cx, &mut pass.status, &mut pass.state).await.unless_failed()?;
        let mirrored = mirror::write(cx, &mut pass.status).await.unless_failed()?;
        synced?;
        mirrored.stall_about(Reason::SpecInvalid, "writeOutputsToSecret")?;
        Ok(Next::Done)
    }

    /// Its Updates are released by their own reconciler, once the Stack is gone.
    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        let stack = Stack::decode(pass.object())?;
        let cx = Scope { shared: &self.0, pass: &pass.context, stack: &stack };
        tear_down(cx, &mut pass.status, &mut pass.state).await.map_err(|stop| match stop {
            Stop::Stalled(reason, why) if reason != Reason::NamespaceTerminating => {
                let advice =
                    "To delete this Stack without a destroy, set destroyOnFinalize to false";
                Stop::Stalled(reason, format!("{why}. {advice}"))
            }
            other => other,
        })
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        if keep_status_if_failed(pass, stop) {
            return;
        }
        let stack = pass.context.object();
        if let Some(Stop::Stalled(reason, message)) = stop {
            if *reason != Reason::UpdateFailed {
                pass.requeue_after(RECHECK);
            }
            let is_new = stack.find_condition("Stalled").is_none_or(|old| old.message != message);
            if *reason == Reason::SpecInvalid && is_new {
                Event::StackConfigInvalid.announce(pass, message);
            }
        }
        pass.status.observed_generation = stack.generation().unwrap_or_default();
        request_of(stack).clone_into(&mut pass.status.observed_reconcile_request);
        conditions::write(stop, &pass.status, &mut pass.conditions);
    }

    async fn reported(&self, pass: &mut Pass<Self>, _: bool) -> Result<(), Error> {
        let stack = Stack::decode(pass.object())?;
        let cx = Scope { shared: &self.0, pass: &pass.context, stack: &stack };
        history::sweep(cx, &pass.status, &mut pass.state.pause, false).await
    }
}

async fn sync(
    cx: Scope<'_>,
    status: &mut StackStatus,
    state: &mut State,
) -> Result<(), Stop<Reason>> {
    let (stack, spec) = (cx.stack, &cx.stack.spec);
    if let Some(run) = observe_runs(cx, status, state).await? {
        let is_routine = decide::is_routine(stack, status, &run);
        return if is_routine { Ok(()) } else { Err(runs::in_progress(cx, &run)) };
    }
    if spec.suspend {
        // It was made for another generation, and so can never run.
        status.plan = None;
        if status.last_update.as_ref().is_some_and(LastUpdate::succeeded) {
            reclaim_workspace(cx).await?;
        }
        return Err(suspended("no run starts until suspend is set to false"));
    }
    let found = prerequisites::find(cx).await?;
    let (mut inputs, mut source) = inputs::read(cx, status, &found, &mut state.poll).await?;
    let newest = inputs.revision.clone();
    paths::pass_over(cx, status, &mut inputs, &mut state.comparisons).await?;
    let mut order = due_order(cx, status, state, &inputs)?;
    if order.is_none() {
        let project = status.project_info.as_ref().map(|project| project.name.clone());
        claims::check(cx, status, project.as_deref())?;
        order = restore::order(cx, status, &state.restore).await?;
    }
    let Some(order) = order else { return Ok(reclaim_workspace(cx).await?) };
    if paths::takes_newest(&order) {
        inputs.revision.clone_from(&newest);
    } else if inputs.revision != newest {
        source["git"]["ref"] = inputs.revision.as_str().into();
    }
    let run = runs::describe(stack, status, &order, &inputs);
    let is_routine = decide::is_routine(stack, status, &run);
    let started = async {
        let manifest = manifests::workspace(stack, spec, &source).map_err(invalid)?;
        if order.kind != UpdateType::Refresh {
            let unaffected = paths::unaffected(cx, &found, &newest, &mut state.comparisons).await?;
            prerequisites::wait(cx, &found, &run, (&newest, &unaffected), &mut state.judged)
                .await?;
        }
        let (workspace, prepared) = runs::ready_workspace(cx, status, manifest).await?;
        status.location = prepared.location_of(&spec.stack).or(status.location.take());
        claims::check(cx, status, prepared.project_info.as_ref().map(|it| it.name.as_str()))?;
        if !spec.preview {
            holds::check_move(stack, status)?;
        }
        runs::create(cx, status, &mut state.pause, &workspace, (&order, &run)).await?;
        Err(runs::in_progress(cx, &run))
    };
    match started.await {
        Err(Stop::Waiting(..)) if is_routine => Ok(()),
        outcome => outcome,
    }
}

/// `Ok` lets the Stack go.
async fn tear_down(
    cx: Scope<'_>,
    status: &mut StackStatus,
    state: &mut State,
) -> Result<(), Stop<Reason>> {
    if let Some(run) = observe_runs(cx, status, state).await? {
        return Err(runs::in_progress(cx, &run));
    }
    if destroy::is_released(cx, status).await? {
        return Ok(());
    }
    if cx.stack.spec.suspend {
        return Err(suspended(
            "its destroy waits until suspend is set to false. To delete this Stack without a \
             destroy, set destroyOnFinalize to false",
        ));
    }
    // Until this goes, the garbage collector would delete any Workspace made for the destroy.
    if cx.stack.has_finalizer(FOREGROUND) {
        let message = "waiting for its dependents to be collected".to_owned();
        return Err(Stop::Waiting(Reason::StackProcessing, message));
    }
    // A destroy that does not run the program depends on neither source nor config.
    let (mut inputs, mut source) = (Inputs::of_metadata(cx.stack), None);
    if cx.stack.spec.run_program {
        let read = inputs::read(cx, status, &prerequisites::Found::new(), &mut state.poll).await?;
        (inputs, source) = (read.0, Some(read.1));
    }
    // Only a destroy that has succeeded leaves nothing due, and that releases the Stack.
    let order = due_order(cx, status, state, &inputs)?.ok_or(Stop::Superseded)?;
    let run = runs::describe(cx.stack, status, &order, &inputs);
    let workspace = destroy::workspace(cx, status, &run, source).await?;
    runs::create(cx, status, &mut state.pause, &workspace, (&order, &run)).await?;
    Err(runs::in_progress(cx, &run))
}

/// Brings the status up to date with the runs, and returns the one in progress.
async fn observe_runs(
    cx: Scope<'_>,
    status: &mut StackStatus,
    state: &mut State,
) -> Result<Option<CurrentUpdate>, Error> {
    status.conflict.take_if(|hold| !hold.is_untouched(cx.stack));
    takeover::adopt(cx, status);
    let running = runs::settle(cx, status, &mut state.restore).await?;
    // What it has just absorbed may be an earlier operator's run too.
    takeover::adopt(cx, status);
    status.drift.take_if(|_| cx.stack.spec.drift_detection.is_none());
    Ok(running)
}

/// `None` if no run is due, and the last one succeeded.
fn due_order(
    cx: Scope<'_>,
    status: &mut StackStatus,
    state: &mut State,
    inputs: &Inputs,
) -> Result<Option<Order>, Stop<Reason>> {
    if let Some(last) = &mut status.last_update {
        inputs.complete(last);
    }
    match decide::decide(cx.stack, &cx.stack.spec, status, inputs, clock::now()) {
        Step::Rest(wait) => {
            (status.plan, state.judged) = Default::default();
            if let Some(wait) = wait {
                cx.pass.requeue_after(wait);
            }
            decide::check_last_run(&cx.stack.spec, status).map(|()| None)
        }
        Step::AwaitApproval(message, wait) => {
            if let Some(wait) = wait {
                cx.pass.requeue_after(wait);
            }
            Err(Stop::Waiting(Reason::AwaitingApproval, message))
        }
        Step::Run(order) => {
            status.plan.take_if(|_| order.plan.is_none() && order.purpose != Purpose::DriftCheck);
            Ok(Some(order))
        }
    }
}

async fn reclaim_workspace(Scope { shared, pass, stack }: Scope<'_>) -> Result<(), Error> {
    if stack.spec.workspace_reclaim_policy == Some(ReclaimPolicy::Delete)
        && let Some(workspace) = shared.workspaces.cache.get(&stack.key())
        && workspace.is_controlled_by(stack)
        && !workspace.is_terminating()
    {
        pass.delete(&shared.workspaces.cache.objects(), &workspace).await?;
        Event::WorkspaceDeleted.publish(pass, "workspaceReclaimPolicy is Delete").await;
    }
    Ok(())
}
