//! Reconciles instances: chooses each one's revision, brings its children in line, and reports.

mod report;

use std::{sync::Arc, time::Duration};

use graph_compiler::Strategy;
use operator_shell::{Scope, Shell};
use reconcile_core::{
    apply::Receipts,
    driver::{self, Context, Controller, Error, Next, Pass, Reconciler, Stop},
    object::Object,
    status::Budget,
};

pub use self::report::Phase;
use self::report::{Revisions, Status};
use crate::{
    account::Account,
    children::{
        Access, Alarm, Assignment, Children, Findings, LastWalk, Reason, Removal, Source,
        is_child_failure, summarize,
    },
    compiler::off_runtime,
    flags::Flags,
    names::{FINALIZER, annotation, gate, label, label_value},
    rollout::{self, Marks},
    serving::{CompiledRevision, DesiredRevision, Offer, Served, Serving},
};

/// The most that an instance's status may take. Receipts take up to 118 KiB of it.
const STATUS_BYTES: usize = 384 * 1024;

pub struct Instances {
    serving: Arc<Serving>,
    children: Arc<Children>,
    condition_events: bool,
    condition_metrics: bool,
}

#[derive(Default)]
pub struct State {
    /// The revision that was last run.
    revision: i64,
    /// Whether the graph has conditions of its own, if there is a graph.
    has_author_conditions: Option<bool>,
    last_walk: LastWalk,
    alarm: Alarm,
    /// These three are kept from a walk until it is reported.
    findings: Option<Box<Findings>>,
    revisions: Option<Revisions>,
    /// Unless they have gone into an annotation.
    receipts: Option<Receipts>,
}

pub fn controller(
    shell: &Shell,
    flags: &Flags,
    serving: &Arc<Serving>,
    children: &Arc<Children>,
) -> Controller<Instances> {
    let instances = Instances {
        serving: Arc::clone(serving),
        children: Arc::clone(children),
        condition_events: shell.feature_enabled(gate::CONDITION_EVENTS),
        condition_metrics: shell.feature_enabled(gate::CONDITION_METRICS),
    };
    let controller =
        shell.controller_for("instance", instances, serving.kinds.handle(), Scope::Shard);
    (children.wire(shell, controller))
        .concurrency(flags.instance_workers)
        .finalizer_on_demand(FINALIZER)
        .status_budget(Budget::new(STATUS_BYTES))
}

impl Reconciler for Instances {
    type Kind = Object;
    type Status = Status;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, instance: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        // It is read once, so that a pass does not mix two revisions.
        let served = self.serving.kinds.of(pass).ok_or(Error::Superseded)?;
        (pass.state.has_author_conditions, pass.state.findings, pass.state.revisions) =
            (None, None, None);
        pass.state.receipts = None;
        let stop = match served.data.desired() {
            DesiredRevision::Offered(offer) => {
                match self.serving.revision_for(&offer, &instance).await? {
                    Ok(revision) => {
                        served.data.metrics.resolution(true);
                        return self.converge(&served, &offer, &revision, pass).await;
                    }
                    Err(rejection) => {
                        if rejection.lacks_kind {
                            pass.requeue_after(self.serving.compiler.retry_missing_after());
                        }
                        Err(Stop::Stalled(Reason::NoGraph, rejection.message))
                    }
                }
            }
            DesiredRevision::Invalid(why) => Err(Stop::Stalled(Reason::NoGraph, why)),
            DesiredRevision::Absent => {
                pass.keep_status();
                Ok(Next::Done)
            }
        };
        if stop.is_err() {
            served.data.metrics.resolution(false);
        }
        // A `kubectl replace` may have wiped the finalizer.
        if report::was_walked(&instance) {
            pass.add_finalizer().await?;
        }
        stop
    }

    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        let served = self.serving.kinds.of(pass).ok_or(Error::Superseded)?;
        let (instance, mut programs) = (pass.object(), Vec::new());
        let account = if let DesiredRevision::Offered(offer) = served.data.desired() {
            if let Ok(Ok(own)) = self.serving.revision_for(&offer, instance).await {
                programs.push(own.program);
            }
            if offer.policy.choose(&Marks::of(instance)) != Ok(offer.policy.newest) {
                programs.push(Arc::clone(&offer.newest.program));
            }
            offer.account.as_ref().map(|account| account.for_instance(instance))
        } else {
            instance.annotation(annotation::APPLIED_AS).and_then(Account::of_user)
        };
        pass.state.has_author_conditions =
            programs.first().map(|it| it.graph.has_author_conditions());
        let access = match account {
            Some(account) => {
                Access::of(self.children.accounts.act_as(&account).await.map_err(under_deletion)?)
            }
            None => Access::default(),
        };
        let templated = &|| self.serving.sources.templated_kinds(&served.data.owner);
        let removal = Removal { programs: &programs, access, templated, finalizer: FINALIZER };
        self.children.tear_down(pass, removal).await
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Reason>>) {
        self.children.schedule(pass, stop);
        let (instance, authored) = (pass.object().clone(), pass.state.has_author_conditions);
        let cause = stop.map(|stop| (Reason::of(stop, &instance), stop.to_string()));
        let reason = cause.as_ref().map(|(reason, _)| driver::Reason::name(reason));
        pass.state.alarm.sound_for(&pass.context, stop, &reason.unwrap_or_default());
        // The author's fields may be what was too large, or did not fit the CRD.
        let is_refused = matches!(stop, Some(Stop::Failed(Error::Status(_))));
        let stored = if is_refused { Status::default() } else { std::mem::take(&mut pass.status) };
        let (findings, revisions) = (pass.state.findings.take(), pass.state.revisions);
        let receipts = pass.state.receipts.as_ref().map(Receipts::to_string);
        pass.status = off_runtime(move || {
            let (evaluation, ledger, _share) = match findings {
                Some(found) => (found.evaluation, Some(found.ledger), Some(found.share)),
                None => (None, None, None),
            };
            stored
                .next(&instance, cause, evaluation, authored)
                .with_records(&instance, revisions, ledger, receipts)
        })
        .await;
        if self.condition_events {
            for (level, reason, message) in pass.status.transitions(pass.object()) {
                pass.announce(level, reason, message);
            }
        }
    }

    async fn reported(&self, pass: &mut Pass<Self>, changed: bool) -> Result<(), Error> {
        if let Some(receipts) = pass.state.receipts.take() {
            pass.state.last_walk.saved(&receipts);
        }
        let Some(served) = self.serving.kinds.of(pass) else { return Ok(()) };
        let (status, metrics) = (std::mem::take(&mut pass.status), &served.data.metrics);
        let before = Phase::of(pass.object());
        if before != Some(status.phase) {
            metrics.state_changed(before.map_or("", Phase::as_str), status.phase.as_str());
        }
        for fault in status.faults.iter().filter(|_| changed) {
            tracing::warn!(fault, "the instance is in error");
        }
        if self.condition_metrics {
            pass.keep(metrics.conditions(pass.object().key(), status.conditions));
        }
        // For a moment after a CRD first makes room for them, the server still drops these fields.
        if pass.state.revisions.take().is_some()
            && Marks::of(pass.object()).target.is_none()
            && served
                .cache
                .get(&pass.object().key())
                .is_some_and(|it| Marks::of(&it).target.is_none())
        {
            pass.requeue_after(Duration::from_secs(1));
        }
        Ok(())
    }

    fn finished(&self, pass: &Pass<Self>, stop: Option<&Stop<Reason>>, took: Duration) {
        // As in kro, the error metric does not count children's failures.
        let failed = stop.is_some_and(|stop| stop.is_retried() && !is_child_failure(stop));
        if let Some(served) = self.serving.kinds.of(pass) {
            served.data.metrics.reconciled(took, failed);
        }
    }
}

impl Instances {
    async fn converge(
        &self,
        served: &Served,
        offer: &Offer,
        revision: &CompiledRevision,
        pass: &mut Pass<Self>,
    ) -> Result<Next, Stop<Reason>> {
        let (Pass { context, state, .. }, program) = (pass, &revision.program);
        state.has_author_conditions = Some(program.graph.has_author_conditions());
        // An edit to the definition never waits behind an old loop.
        if std::mem::replace(&mut state.revision, revision.number) != revision.number {
            context.guard().clear();
        }
        let reports_revisions = offer.has_room && program.graph.reports_revisions();
        let assignment = Assignment {
            program,
            access: self.access(offer, context).await?,
            labels: &[
                (label::DEFINITION_ID, &offer.definition_uid),
                (label::DEFINITION_NAME, &label_value(&offer.definition_name)),
            ],
            recursive: self.serving.recursive_nodes(program, &served.name),
            source: Some(Source {
                revisions: self.serving.sources.revisions.objects(),
                key: &revision.source.0,
                uid: &revision.source.1,
            }),
            revision_hash: offer
                .policy
                .hash_to_record(revision.number, &Marks::of(context.object()))
                .filter(|_| reports_revisions),
            made: &[],
            has_receipts_in_status: offer.has_room,
        };
        let templated = || self.serving.sources.templated_kinds(&served.data.owner);
        let (mut findings, mut outcome) =
            self.children.converge(context, &assignment, templated, &mut state.last_walk).await?;

        let children = std::mem::take(&mut findings.children);
        let is_moving = Marks::of(context.object()).applied.is_some_and(|it| it != revision.number);
        let mut lagging = Vec::new();
        if is_moving && offer.policy.strategy() == Strategy::Progressive {
            lagging.extend(children.iter().filter_map(rollout::unsettled));
        }
        if reports_revisions {
            let is_applied = findings.is_complete && lagging.is_empty();
            state.revisions = Some(Revisions { target: revision.number, is_applied });
        }
        if outcome.is_ok() && !lagging.is_empty() {
            outcome = Err(Stop::Waiting(Reason::NotReady, summarize(lagging)));
        }
        state.receipts = offer.has_room.then(|| std::mem::take(&mut findings.receipts));
        state.findings = Some(Box::new(findings));
        outcome
    }

    async fn access(&self, offer: &Offer, context: &mut Context) -> Result<Access, Stop<Reason>> {
        let Some(account) = &offer.account else { return Ok(Access::default()) };
        let reader =
            self.children.accounts.require(context, &account.for_instance(context.object())).await;
        if reader.is_err() && report::was_walked(context.object()) {
            context.add_finalizer().await?;
        }
        Ok(Access::of(reader?))
    }
}

fn under_deletion(stop: Stop<Reason>) -> Stop<Reason> {
    stop.map_reason(|_| Reason::UnderDeletion)
}
