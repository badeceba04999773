//! Reconciles ResourceGraphDefinitions: compile, install the CRD, issue a revision, report.
//!
//! The revision comes last, so instances never run a graph whose CRD was refused.

mod crd;
mod history;
mod report;

use std::{sync::Arc, time::Duration};

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Next, Pass, Reconciler, Stop, Target},
    history::Retention,
    object::{DecodeError, Object},
    pace::Priority,
};

use self::report::Reason;
use crate::{
    api::{DefinitionStatus, GraphStatus},
    compiler::Program,
    flags::Flags,
    names::{FINALIZER, gate},
    serving::Serving,
};

pub struct Definitions {
    serving: Arc<Serving>,
    retention: Retention,
    compares_conservatively: bool,
    allow_crd_deletion: bool,
}

pub fn controller(shell: &Shell, flags: &Flags, serving: &Arc<Serving>) -> Controller<Definitions> {
    let definitions = Definitions {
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
    type State = ();

    async fn apply(&self, definition: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<Reason>> {
        let (Serving { sources, metrics, .. }, name) = (&*self.serving, definition.name());
        let program = self.compile(&definition, pass).await?;

        let installed =
            crd::install(sources, &definition, &program, self.compares_conservatively).await;
        if !report::crd(&mut pass.conditions, installed.as_ref().err()) {
            pass.keep_status();
        }
        if let Err(stop) = installed {
            if !stop.is_retried() {
                history::adopt(sources, &definition).await?;
            }
            return Err(stop);
        }

        let issued = history::issue(sources, metrics, &definition, &program).await;
        if !report::revision(&mut pass.conditions, &issued, self.serving.health(name)) {
            pass.keep_status();
        }
        pass.status.last_issued_revision = pass.status.last_issued_revision.max(Some(issued?));
        history::adopt(sources, &definition).await?;
        history::trim(sources, metrics, name, &self.retention).await?;
        history::verify(sources, name);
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
        self.serving.compiler.forget(name);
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
    async fn compile(
        &self,
        definition: &Object,
        pass: &mut Pass<Self>,
    ) -> Result<Arc<Program>, Stop<Reason>> {
        let compiler = &self.serving.compiler;
        match compiler.compile(definition.name(), definition).await {
            Ok(Ok(program)) => {
                report::accepted(&mut pass.conditions, &program.graph);
                pass.status.graph = GraphStatus::of(&program.graph);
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
