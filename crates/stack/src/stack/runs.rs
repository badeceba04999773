//! Starting a Stack's runs, and taking in those that have finished.

use reconcile_core::{
    apply::Receipts,
    driver::{Context, Error, Stop},
    object::{Decode, Object},
    pace::Priority,
};
use serde_json::Value;

use super::{
    absorb::{Finished, absorb, note_deployed},
    conditions::{Reason, invalid, summary},
    decide::{self, Order},
    due::Inputs,
    history, manifests, restore,
    scope::Scope,
    takeover,
};
use crate::{
    api::{
        CurrentUpdate, Purpose, Stack, StackStatus, Update, UpdateStatus, UpdateType,
        WorkspaceStatus, has_changes,
    },
    children::{self, is_owned_by},
    clock,
    events::Event,
    lookup,
    outputs::Outputs,
    stop::if_refused,
    update::facts,
    workspace::state::readiness,
};

/// Changed inputs beyond this many are not listed.
const INPUTS_LISTED: usize = 20;

/// Absorbs whatever has finished, and returns the run in progress.
pub async fn settle(
    cx: Scope<'_>,
    status: &mut StackStatus,
    restore: &mut restore::LastFailure,
) -> Result<Option<CurrentUpdate>, Error> {
    let (stack, updates) = (cx.stack, &cx.shared.updates);
    loop {
        let (run, update) = if let Some(run) = status.current_update.clone() {
            let update = updates.confirmed(&stack.sibling(&run.name)).await?;
            // The garbage collector takes a deleted Stack out of its Updates' owners.
            let disowned =
                |it: &Object| stack.is_terminating() && facts::run_of(it).as_ref() == Some(&run);
            let update = update.filter(|update| is_owned_by(update, stack) || disowned(update));
            (run, update)
        } else {
            // It was created, but the status that would have said so was never written.
            let next = stack.sibling(&manifests::next_update(stack, status));
            let update = updates.cache.get(&next).filter(|update| is_owned_by(update, stack));
            let Some(run) = update.as_ref().and_then(facts::run_of) else { return Ok(None) };
            (run, update)
        };
        let finished = match &update {
            Some(update) if facts::is_complete(update) => finished(cx, update).await?,
            Some(update) => {
                if !facts::is_started(update) && Some(run.generation) != stack.generation() {
                    updates.wake(update.key(), Priority::Fresh);
                }
                return Ok(Some(status.current_update.insert(run).clone()));
            }
            None => Finished::lost(&run.name, presumed_kind(stack, &run)),
        };
        announce(cx.pass, &run, &finished);
        // Applying a reclaimed Workspace again for each run is no fight.
        cx.pass.guard().clear();
        if run.purpose == Purpose::RestoreOutputs {
            *restore = restore::failure_of(&finished.status);
        }
        note_deployed(status, stack.uid(), &run, &finished);
        absorb(status, run, finished, clock::now());
    }
}

fn presumed_kind(stack: &Stack, run: &CurrentUpdate) -> UpdateType {
    if stack.is_terminating() && Some(run.generation) == stack.generation() {
        UpdateType::Destroy
    } else if matches!(run.purpose, Purpose::DriftCheck | Purpose::RestoreOutputs) {
        UpdateType::Refresh
    } else if stack.spec.preview || run.purpose == Purpose::Plan {
        UpdateType::Preview
    } else {
        UpdateType::Up
    }
}

async fn finished(cx: Scope<'_>, update: &Object) -> Result<Finished, Error> {
    let (spec, mut status) = (Update::decode(update)?.spec, update.status::<UpdateStatus>()?);
    status.failure = status.failure.or_else(|| takeover::failure(update));
    status.outputs = status.outputs.filter(|name| !name.is_empty());
    let secret = match &status.outputs {
        Some(name) => lookup::live(&cx.shared.secrets, &update.sibling(name)).await?,
        None => None,
    };
    let outputs = secret.as_ref().map(Outputs::from_secret);
    let refreshed = spec.refresh || spec.kind == UpdateType::Destroy;
    let started = (status.failure.as_ref())
        .is_none_or(|failure| status.agent.is_some() && !failure.reason.is_refusal());
    let uid = update.uid().to_owned();
    Ok(Finished { uid, kind: spec.kind, refreshed, started, status, outputs })
}

fn announce(pass: &Context, run: &CurrentUpdate, Finished { kind, status, .. }: &Finished) {
    let changes = summary(&status.changes);
    if status.failure.is_some() {
        let message = status.message.as_deref().unwrap_or_default();
        Event::StackUpdateFailure.announce(pass, format!("{kind} failed: {message}"));
    } else if run.purpose == Purpose::Sync {
        Event::StackCreated.announce(pass, format!("{kind} succeeded: {changes}"));
    } else if run.purpose == Purpose::DriftCheck && has_changes(&status.changes) {
        Event::DriftDetected.announce(pass, changes);
    }
    for warning in &status.warnings {
        Event::PulumiWarning.announce(pass, warning);
    }
}

/// What the status is to say of the run that carries out `order`.
pub fn describe(
    stack: &Object,
    status: &StackStatus,
    order: &Order,
    inputs: &Inputs,
) -> CurrentUpdate {
    CurrentUpdate {
        name: manifests::next_update(stack, status),
        generation: inputs.generation,
        reconcile_request: inputs.request.clone(),
        commit: inputs.revision.clone(),
        purpose: order.purpose,
        fingerprint: Some(inputs.fingerprint().to_string()),
        changed_inputs: order.changed.iter().take(INPUTS_LISTED).cloned().collect(),
    }
}

/// Applies the Workspace, and stops until that is ready.
pub async fn ready_workspace(
    Scope { shared, pass, stack }: Scope<'_>,
    status: &mut StackStatus,
    manifest: Value,
) -> Result<(Object, WorkspaceStatus), Stop<Reason>> {
    let workspaces = shared.workspaces.cache.objects();
    // So that its changes wake the Stack.
    pass.read_cached(&shared.workspaces.cache, &stack.key());
    let mut receipts = Receipts::parse(status.workspace_receipt.as_deref().unwrap_or_default());
    let workspace = children::apply(pass, &workspaces, manifest, Some(&mut receipts)).await;
    let workspace = workspace.map_err(refused)?;
    status.workspace_receipt = Some(receipts.to_string());
    readiness(&workspace).map_err(decide::behind_workspace)?;
    let prepared = workspace.status()?;
    Ok((workspace, prepared))
}

/// Creates the Update for `run`.
pub async fn create(
    cx: Scope<'_>,
    status: &mut StackStatus,
    pause: &mut history::Pause,
    workspace: &Object,
    (order, run): (&Order, &CurrentUpdate),
) -> Result<(), Stop<Reason>> {
    let update = manifests::update(cx.stack, &cx.stack.spec, status, workspace, (order, run));
    let update = update.map_err(invalid)?;
    history::sweep(cx, status, pause, true).await?;
    // A lagging cache could ask for an Update that has already run and been pruned.
    let progress = |stack: &Object| {
        let StackStatus { run_count, last_update, current_update, .. } = stack.status().ok()?;
        let names = (last_update.map(|last| last.name), current_update.map(|run| run.name));
        Some((stack.generation(), run_count, names))
    };
    cx.pass.confirm_with(|ours, live| progress(ours) == progress(live)).await?;
    // On a conflict the watch is about to show the Update, and the next pass adopts it.
    let created = cx.shared.updates.cache.objects().create(&update).await;
    created.map_err(|error| refused(error.into()))?;
    Event::StackUpdateDetected.announce(cx.pass, order.cause.to_string());
    status.current_update = Some(run.clone());
    Ok(())
}

fn refused(error: Error) -> Stop<Reason> {
    match error {
        Error::Api(error) if error.is_namespace_terminating() => decide::namespace_terminating(),
        error => if_refused(error).map_reason(|()| Reason::SpecInvalid),
    }
}

pub fn in_progress(cx: Scope<'_>, run: &CurrentUpdate) -> Stop<Reason> {
    let update = cx.shared.updates.cache.get(&cx.stack.sibling(&run.name));
    let started = update.as_ref().filter(|update| facts::is_started(update));
    let trouble = started.and_then(|update| update.find_condition("Progressing"));
    let message = match trouble.map_or("", |condition| condition.message) {
        "" => format!("Update {} is in progress", run.name),
        trouble => format!("Update {} has started, but {trouble}", run.name),
    };
    Stop::Waiting(Reason::StackProcessing, message)
}
