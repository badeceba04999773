//! Reconciles ResourceGraphDefinitions: compile, install the CRD, issue a revision, roll it
//! out, report.
//!
//! The revision comes last, so instances never run a graph whose CRD was refused.

mod crd;
mod fleet;
mod history;
mod report;
mod review;
mod rollout;
mod versions;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Next, Pass, Reconciler, Stop, Target},
    history::Retention,
    object::{DecodeError, Object},
    pace::Priority,
    status::Truth,
};

pub use self::review::Review;
use self::{fleet::Fleet, report::Reason};
use crate::{
    account::NamedAccount,
    api::{CompileStatus, DefinitionStatus},
    children::Alarm,
    compiler::{Owner, Program},
    flags::Flags,
    names::{FINALIZER, gate},
    rollout::{Policy, ROLLED_OUT, Stage},
    serving::{Health, Serving},
};

#[derive(Default)]
pub struct State {
    /// While there is a rollout to lead or to count, or a revision that is kept for its instances.
    fleet: Option<Fleet>,
    /// When the counts in the status last changed.
    counted: Option<Instant>,
    /// A generation of the CRD, and when it was first seen.
    crd_seen: Option<(Option<i64>, Instant)>,
    alarm: Alarm,
}

pub struct Definitions {
    shell: Shell,
    serving: Arc<Serving>,
    retention: Retention,
    compares_conservatively: bool,
    allow_crd_deletion: bool,
}

pub fn controller(shell: &Shell, flags: &Flags, serving: &Arc<Serving>) -> Controller<Definitions> {
    let definitions = Definitions {
        shell: shell.clone(),
        serving: Arc::clone(serving),
        retention: Retention::newest(flags.max_revisions.into()),
        compares_conservatively: shell.feature_enabled(gate::CONSERVATIVE_CRDS),
        allow_crd_deletion: flags.allow_crd_deletion,
    };
    let handle = &serving.sources.wake.handle;
    shell
        .controller_for("resourcegraphdefinition", definitions, handle, Scope::Cluster)
        .concurrency(flags.definition_workers)
        .finalizer(FINALIZER)
        // Unless CRDs may be deleted, a deletion removes nothing, so the server is asked nothing.
        .confirm_deletion_on_demand()
        .clean_up_orphans()
}

impl Reconciler for Definitions {
    /// The compiler decodes it, so that a malformed one is reported as invalid.
    type Kind = Object;
    type Status = DefinitionStatus;
    type Reason = Reason;
    type State = State;

    async fn apply(&self, definition: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let (Serving { sources, metrics, .. }, name) = (&*self.serving, definition.name());
        let fleet = pass.state.fleet.take();
        let program = self.compile(&definition, pass).await?;

        let installed = crd::install(sources, pass, &program, self.compares_conservatively).await;
        if !report::crd(&mut pass.conditions, installed.as_ref().err()) {
            pass.keep_status();
        }
        let crd = match installed {
            Ok(crd) => crd,
            Err(stop) => {
                if !stop.is_retried() {
                    history::adopt(sources, &definition).await?;
                }
                // The edit that is refused may be waiting for just this.
                if let (Stop::Stalled(Reason::VersionRemovalBlocked, _), Some(crd)) =
                    (&stop, crd::of(sources, &definition).first())
                {
                    versions::migrate(&pass.context, crd, &mut pass.state.crd_seen).await?;
                }
                return Err(stop);
            }
        };

        let issued = history::issue(sources, metrics, &definition).await;
        let health = self.serving.health(name);
        if !report::revision(&mut pass.conditions, &issued, health.clone()) {
            pass.keep_status();
        }
        let issued = issued?;
        pass.status.last_issued_revision = pass.status.last_issued_revision.max(Some(issued));
        history::adopt(sources, &definition).await?;
        history::verify(sources, name);
        if let Some(account) = NamedAccount::of(&definition).and_then(|named| named.shared())
            && !account.exists(pass).await?
        {
            report::no_account(&mut pass.conditions, &account);
        }
        if health == Health::Running(issued) {
            self.roll_out(pass, &program, &crd, fleet).await?;
        }
        let migrated = versions::migrate(&pass.context, &crd, &mut pass.state.crd_seen).await;
        migrated.inspect_err(|error| report::migration_failed(&mut pass.conditions, error))?;
        Ok(Next::Done)
    }

    /// Instances are not waited for: they go on being finalized for as long as their CRD exists.
    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<Reason>> {
        if self.allow_crd_deletion && pass.orphaning().await? != Some(true) {
            pass.confirm_deletion().await?;
            crd::delete(&self.serving.sources, pass.object()).await?;
        }
        Ok(())
    }

    async fn report(&self, pass: &mut Pass<Self>, _: Option<&Stop<Reason>>) {
        match report::complete(pass.object(), &pass.conditions) {
            Some((conditions, state)) => {
                pass.state.alarm.sound(&pass.context, report::failure(&conditions));
                (pass.conditions, pass.status.state) = (conditions, state.to_owned());
            }
            None => pass.keep_status(),
        }
    }

    async fn reported(&self, pass: &mut Pass<Self>, _: bool) -> Result<(), Error> {
        let (name, before) = (pass.object().name(), DefinitionStatus::stored(pass.object()).state);
        self.serving.metrics.definition_state(name, &before, &pass.status.state);
        Ok(())
    }

    fn finished(&self, pass: &Pass<Self>, stop: Option<&Stop<Reason>>, took: Duration) {
        if pass.object().is_terminating() && stop.is_none() {
            self.serving.metrics.definition_deleted(took);
        }
    }

    async fn forget(&self, target: &Target) -> Result<(), Error> {
        let (name, sources) = (target.key.name(), &self.serving.sources);
        self.serving.compiler.forget(&Owner::Definition(name.to_owned()));
        // The definitions that want its CRD can now be told how to get it.
        for heir in sources.crds_of(name).iter().flat_map(|crd| sources.wanting(crd.name())) {
            sources.wake.handle.wake(heir, Priority::Background);
        }
        Ok(())
    }

    fn read_status(definition: &Object) -> Result<DefinitionStatus, DecodeError> {
        Ok(DefinitionStatus::stored(definition))
    }
}

impl Definitions {
    /// Also deletes the old revisions that no instance needs.
    async fn roll_out(
        &self,
        pass: &mut Pass<Self>,
        program: &Program,
        crd: &Object,
        fleet: Option<Fleet>,
    ) -> Result<(), Error> {
        let (Serving { sources, metrics, .. }, definition) =
            (&*self.serving, pass.object().clone());
        let name = definition.name();
        let policy = Policy::of(&definition, &sources.revisions_of(name));
        let (policy, served) =
            policy.zip(self.serving.kinds.get(crd.name())).ok_or(Error::Superseded)?;
        let is_idle = |status: &DefinitionStatus| {
            policy.rollout.is_none()
                && status.rollout.is_none()
                && (status.last_rolled_out_revision == Some(policy.newest)
                    || !program.graph.reports_revisions())
                && !history::is_long(sources, name, &self.retention)
        };
        if is_idle(&pass.status) {
            if program.graph.reports_revisions() {
                rollout::report_complete(&mut pass.conditions, policy.newest);
            }
            return Ok(());
        }
        let fleet = fleet.filter(|fleet| fleet.is_of(&served));
        let mut fleet =
            fleet.unwrap_or_else(|| Fleet::watch(&self.shell, &self.serving, &served, pass));
        let led = rollout::lead(pass, &policy, &mut fleet, program.graph.reports_revisions()).await;
        pass.state.fleet = Some(fleet);
        let in_use = led.inspect_err(|error| {
            pass.conditions.set(
                ROLLED_OUT,
                Truth::False,
                Stage::NotStarted.as_str(),
                &error.to_string(),
            );
        })?;
        history::trim(sources, metrics, name, &self.retention, &in_use).await?;
        pass.state.fleet.take_if(|_| is_idle(&pass.status));
        Ok(())
    }

    async fn compile(
        &self,
        definition: &Object,
        pass: &mut Pass<Self>,
    ) -> Result<Arc<Program>, Stop<Reason>> {
        let compiler = &self.serving.compiler;
        match compiler.compile(&Owner::Definition(definition.name().to_owned()), definition).await {
            Ok(Ok(program)) => {
                report::accepted(&mut pass.conditions, &program.graph);
                pass.status.graph = CompileStatus::of(&program.graph);
                Ok(program)
            }
            Ok(Err(rejection)) => {
                report::rejected(&mut pass.conditions, &rejection.message);
                // A definition that was recreated invalid still serves its last good revision.
                history::adopt(&self.serving.sources, definition).await?;
                if rejection.lacks_kind {
                    pass.requeue_after(compiler.retry_missing_after());
                }
                Err(Stop::Stalled(Reason::InvalidGraph, rejection.message))
            }
            Err(error) => {
                // An API that is unreachable for now does not make an accepted definition invalid.
                if !report::is_accepted(definition) {
                    report::rejected(&mut pass.conditions, &error.to_string());
                }
                Err(Error::other(error).into())
            }
        }
    }
}
