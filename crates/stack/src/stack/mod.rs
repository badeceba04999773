//! Stacks: each decides when a run is due, and has it done through a Workspace and an Update.
//!
//! A pass observes (`runs`, `inputs`), decides (`due`, `decide`, `prerequisites`, `claims`, `holds`),
//! acts (`runs`, `destroy`, `restore`, `mirror`), reports (`phase`), and last of all trims the `history`.

mod absorb;
mod claims;
mod decide;
mod destroy;
mod due;
mod history;
mod holds;
mod inputs;
mod manifests;
mod mirror;
mod phase;
mod prerequisites;
mod restore;
mod runs;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use decide::Step;
use kube::Client;
use operator_shell::Next;
use phase::{Obstacle, Phase, Stall, Waiting};
use reconcile_core::{
    apply::Receipts,
    events::Events,
    finalize,
    object::{Key, Object},
    pace::LoopGuard,
    status::Conditions,
};
use tokio::time::Instant;

use crate::{
    Error,
    api::{CurrentUpdate, ReclaimPolicy, StackSpec, StackStatus, names},
    children::Children,
    clock,
    context::{Context, Memos, part},
    error::{Explain, Halt},
    events::Reason,
    lookup::Lookup,
    readers::Readers,
};

/// How soon an obstacle that no watch would report as gone is looked at again.
const RECHECK: Duration = Duration::from_secs(30);

/// The terms by which Stacks are found in their cache.
pub fn terms(stack: &Object) -> Vec<String> {
    let needs = prerequisites::names(stack).map(|name| prerequisites::needed(&stack.sibling(name)));
    needs.chain(claims::terms(stack)).collect()
}

pub struct Controller {
    cx: Arc<Context>,
    events: Events,
    readers: Readers,
    memos: Memos<Memo>,
}

#[derive(Default)]
struct Memo {
    poll: Option<inputs::Poll>,
    guard: LoopGuard,
    /// The due run, and the prerequisites whose age has been judged for it.
    aged: (Option<CurrentUpdate>, BTreeSet<String>),
    next_sweep: Option<Instant>,
    /// Why, and when, restoring the outputs Secret last failed.
    restore: Option<(String, Instant)>,
}

struct Pass<'a> {
    controller: &'a Controller,
    stack: &'a Object,
    spec: StackSpec,
    status: StackStatus,
    lookup: Lookup<'a>,
    memo: &'a mut Memo,
    /// Those that exist, by name.
    prerequisites: BTreeMap<String, Object>,
    /// Published once the status is written.
    events: Vec<(Reason, String)>,
    wake: Option<Duration>,
}

enum Verdict {
    Stays(Phase),
    /// Nothing is due, and the last run succeeded.
    Synced,
    Released,
}

impl Controller {
    pub fn new(cx: Arc<Context>, client: Client, readers: Readers) -> Self {
        Self {
            cx,
            events: Events::new(client, "stack-controller"),
            readers,
            memos: Memos::default(),
        }
    }

    pub async fn reconcile(self: Arc<Self>, key: Key) -> Result<Next, Error> {
        self.readers.restart(&key);
        let stack = self.cx.stacks.cache.get(&key);
        let mut memo = self.memos.take(&key, stack.as_ref().map(Object::uid));
        let stack = match stack {
            Some(stack) if !stack.is_terminating() => {
                finalize::add(&self.cx.stacks.objects, &stack, names::FINALIZER).await?
            }
            stack => stack.filter(|stack| stack.has_finalizer(names::FINALIZER)),
        };
        let Some(stack) = stack else { return Ok(Next::Done) };
        let pass = Pass {
            controller: &self,
            spec: part(&stack, "spec")?,
            status: part(&stack, "status")?,
            lookup: Lookup::new(&self.cx.feeds, key, Some(&self.readers)),
            stack: &stack,
            memo: &mut memo,
            prerequisites: BTreeMap::new(),
            events: Vec::new(),
            wake: None,
        };
        let next = Box::pin(pass.run()).await;
        self.memos.put(&stack, memo);
        next
    }
}

impl<'a> Pass<'a> {
    fn cx(&self) -> &'a Context {
        &self.controller.cx
    }

    fn wake_after(&mut self, delay: Option<Duration>) {
        self.wake = clock::sooner(self.wake, delay);
    }

    fn children<'p>(&'p self, receipts: &'p mut Receipts) -> Children<'p> {
        let Context { applier, stacks, .. } = self.cx();
        Children {
            owner: self.stack,
            applier,
            laws: &stacks.laws,
            guard: &self.memo.guard,
            receipts,
        }
    }

    async fn run(mut self) -> Result<Next, Error> {
        let verdict = self.advance().await.unblocked()?;
        let verdict = verdict.unwrap_or_else(|obstacle| Verdict::Stays(Phase::Stalled(obstacle)));
        let mut phase = match verdict {
            Verdict::Stays(Phase::Stalled(Obstacle(stall, why)))
                if self.stack.is_terminating() && stall != Stall::NamespaceTerminating =>
            {
                let advice =
                    "To delete this Stack without a destroy, set destroyOnFinalize to false";
                Phase::Stalled(Obstacle(stall, format!("{why}. {advice}")))
            }
            Verdict::Released => return self.release().await,
            Verdict::Stays(phase) => phase,
            Verdict::Synced => {
                self.reclaim_workspace().await?;
                Phase::Ready
            }
        };
        if !self.stack.is_terminating()
            && let Err(why) = self.mirror_outputs().await.unblocked()?
            && phase == Phase::Ready
        {
            phase = Phase::Stalled(Obstacle::invalid(format!("writeOutputsToSecret: {why}")));
        }
        self.report(&phase).await?;
        self.sweep(None).await?;
        Ok(Next::from(self.wake))
    }

    async fn advance(&mut self) -> Result<Verdict, Halt<Obstacle>> {
        self.status.conflict.take_if(|hold| !hold.is_untouched(self.stack));
        self.adopt_outputs_secret();
        self.adopt_deployment();
        let running = self.settle_runs().await?;
        // What it has just absorbed may be an earlier operator's run too.
        self.adopt_deployment();
        if let Some(run) = running {
            return Ok(Verdict::Stays(self.running(&run)));
        }
        if self.stack.is_terminating() && self.is_released().await? {
            return Ok(Verdict::Released);
        }
        // Until this goes, the garbage collector would delete any Workspace made for the destroy.
        if self.stack.has_finalizer(finalize::FOREGROUND) {
            let message = "waiting for its dependents to be collected".to_owned();
            return Ok(Verdict::Stays(Phase::Reconciling(Waiting::StackProcessing, message)));
        }
        let (inputs, source) = self.inputs().await?;
        if let Some(last) = &mut self.status.last_update {
            inputs.complete(last);
        }
        let step = decide::decide(self.stack, &self.spec, &self.status, &inputs, clock::now());
        let order = match step {
            Step::Rest(phase, wait) => {
                self.status.plan = None;
                self.memo.aged = Default::default();
                self.wake_after(wait);
                if phase != Phase::Ready {
                    return Ok(Verdict::Stays(phase));
                }
                let project = self.status.project_info.as_ref().map(|it| it.name.clone());
                self.check_claim(project.as_deref()).map_err(Halt::Blocked)?;
                let Some(order) = self.lost_outputs().await? else { return Ok(Verdict::Synced) };
                order
            }
            Step::AwaitApproval(phase) => return Ok(Verdict::Stays(phase)),
            Step::Run(order) => order,
        };
        self.status.plan = self.status.plan.take().filter(|_| order.plan.is_some());
        if self.stack.is_terminating() {
            return Ok(Verdict::Stays(self.destroy(&order, &inputs, source).await?));
        }
        let workspace = manifests::workspace(self.stack, &self.spec, &source.unwrap_or_default());
        let workspace = workspace.map_err(|fault| Halt::Blocked(Obstacle::invalid(fault)))?;
        Ok(Verdict::Stays(self.start(&order, &inputs, workspace).await?))
    }

    async fn reclaim_workspace(&mut self) -> Result<(), Error> {
        let workspaces = &self.cx().workspaces;
        if self.spec.workspace_reclaim_policy == Some(ReclaimPolicy::Delete)
            && let Some(workspace) = workspaces.cache.get(&self.stack.key())
            && workspace.is_controlled_by(self.stack)
            && !workspace.is_terminating()
        {
            self.cx().stacks.confirm_spec(self.stack).await?;
            workspaces.objects.delete(&workspace).await?;
            self.events
                .push((Reason::WorkspaceDeleted, "workspaceReclaimPolicy is Delete".to_owned()));
        }
        Ok(())
    }

    /// Its Updates are released by their own controller, once the Stack is gone.
    async fn release(mut self) -> Result<Next, Error> {
        finalize::remove(&self.cx().stacks.objects, self.stack, names::FINALIZER).await?;
        self.publish().await;
        Ok(Next::Done)
    }

    async fn report(&mut self, phase: &Phase) -> Result<(), Error> {
        if let Phase::Stalled(Obstacle(stall, message)) = phase {
            self.wake_after((*stall != Stall::UpdateFailed).then_some(RECHECK));
            if *stall == Stall::SpecInvalid
                && self.stack.condition("Stalled")["message"] != **message
            {
                self.events.push((Reason::StackConfigInvalid, message.clone()));
            }
        }
        self.status.observed_generation = self.stack.generation().unwrap_or_default();
        let request = self.stack.annotation(names::REQUEST_ANNOTATION).unwrap_or_default();
        request.clone_into(&mut self.status.observed_reconcile_request);
        self.status.drift =
            self.status.drift.take().filter(|_| self.spec.drift_detection.is_some());
        let mut conditions = Conditions::of(self.stack);
        phase.write(&mut conditions);
        phase::write_findings(&self.status, &mut conditions);
        self.cx().stacks.report(self.stack, &self.status, Some(conditions)).await?;
        self.publish().await;
        Ok(())
    }

    async fn publish(&mut self) {
        for (reason, note) in std::mem::take(&mut self.events) {
            reason.publish(&self.controller.events, self.stack, &note).await;
        }
    }
}
