//! Reconciles GraphRevisions: says whether each compiles, and lets deleted ones go.

use std::sync::Arc;

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Error, Next, Pass, Reconciler, Stop},
    object::{DecodeError, Object},
    status::Truth,
};

use crate::{
    api::{CompileStatus, RevisionView},
    compiler::{Compiler, Owner},
    flags::Flags,
    names::FINALIZER,
    serving::Serving,
};

pub const VERIFIED: &str = "GraphVerified";

pub struct Revisions(Arc<Compiler>);

pub fn controller(shell: &Shell, flags: &Flags, serving: &Serving) -> Controller<Revisions> {
    let revisions = Revisions(Arc::clone(&serving.compiler));
    shell
        .controller_for(
            "graphrevision",
            revisions,
            &serving.sources.revision_handle,
            Scope::Cluster,
        )
        .concurrency(flags.definition_workers)
        // Its definition's pass says when to verify one.
        .trigger(|change| change.object().is_terminating())
        // A revision holds nothing outside itself, so its finalizer can always go.
        .finalizer_on_demand(FINALIZER)
        .confirm_deletion_on_demand()
        .clean_up_orphans()
}

impl Reconciler for Revisions {
    type Kind = Object;
    type Status = CompileStatus;
    type Reason = &'static str;
    type State = ();

    async fn apply(
        &self,
        revision: Object,
        pass: &mut Pass<Self>,
    ) -> Result<Next, Stop<Self::Reason>> {
        let definition = <RevisionView>::of(&revision).snapshot.name;
        match self
            .0
            .compile(&Owner::Definition(definition.to_owned()), &revision)
            .await
            .map_err(Error::other)?
        {
            Ok(program) => pass.status = CompileStatus::of(&program.graph),
            Err(rejection) => return Err(Stop::Stalled("InvalidGraph", rejection.message)),
        }
        Ok(Next::Done)
    }

    async fn report(&self, pass: &mut Pass<Self>, stop: Option<&Stop<Self::Reason>>) {
        let (truth, reason, message) = match stop {
            None => (Truth::True, "Verified", "the snapshot compiles"),
            Some(Stop::Stalled(reason, why)) => (Truth::False, *reason, why.as_str()),
            Some(_) => return pass.keep_status(),
        };
        pass.conditions.set(VERIFIED, truth, reason, message);
        pass.conditions.summarize("Ready", "Ready");
    }

    /// All of it follows from the snapshot.
    fn read_status(_: &Object) -> Result<CompileStatus, DecodeError> {
        Ok(CompileStatus::default())
    }
}
