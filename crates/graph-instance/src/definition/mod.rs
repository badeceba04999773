//! Reconciles ResourceGraphDefinitions: compile, install the CRD, issue a revision, report.
//!
//! The revision comes last, so instances never run a graph whose CRD was refused.

mod crd;
mod report;
mod revisions;

use std::{sync::Arc, time::Instant};

use operator_shell::{Laws, Next, Scope, Shell};
use reconcile_core::{
    finalize,
    history::Retention,
    object::{ApiError, Object, Objects},
    pace::{Priority, Queue},
    status,
};

use self::{crd::Installation, report::Findings};
use crate::{
    compiler::Compiler,
    flags::Flags,
    kinds::ResolveError,
    metrics::Metrics,
    names::{FINALIZER, gate, manager},
    serving::Serving,
    sources::{Sources, Wake, declares},
};

pub const CONTROLLER: &str = "resourcegraphdefinition";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Resolve(#[from] ResolveError),
    #[error(transparent)]
    Status(#[from] status::Error),
}

pub struct Definitions {
    sources: Arc<Sources>,
    compiler: Arc<Compiler>,
    serving: Arc<Serving>,
    metrics: Arc<Metrics>,
    laws: Laws,
    objects: Objects,
    revisions: Objects,
    crds: Objects,
    retention: Retention,
    queue: Queue<String>,
    allow_crd_deletion: bool,
    compares_conservatively: bool,
}

impl Definitions {
    pub fn new(
        shell: &Shell,
        flags: &Flags,
        sources: Arc<Sources>,
        compiler: Arc<Compiler>,
        serving: Arc<Serving>,
        metrics: Arc<Metrics>,
        wake: &Wake,
    ) -> Self {
        let client = shell.client_for(Scope::Cluster);
        let writer = |cache| Objects::cached(client.clone(), cache).managed_by(manager::OTHER);
        Self {
            objects: writer(&sources.definitions),
            revisions: writer(&sources.revisions),
            crds: writer(&sources.crds),
            laws: shell.laws(CONTROLLER),
            retention: Retention::newest(flags.max_revisions.into()),
            allow_crd_deletion: flags.allow_crd_deletion,
            compares_conservatively: shell.feature_enabled(gate::CONSERVATIVE_CRDS),
            queue: wake.definitions.clone(),
            sources,
            compiler,
            serving,
            metrics,
        }
    }

    pub async fn reconcile(self: Arc<Self>, name: String) -> Result<Next, Error> {
        let name = name.as_str();
        self.release_deleted_revisions(name).await?;
        let Some(definition) = self.sources.definition(name) else {
            self.compiler.forget(name);
            self.wake_heirs(name);
            return Ok(Next::Done);
        };
        if definition.is_terminating() {
            self.finalize(&definition).await?;
            return Ok(Next::Done);
        }
        let Some(definition) = finalize::add(&self.objects, &definition, FINALIZER).await? else {
            return Ok(Next::Done);
        };

        let mut findings = Findings::default();
        let result = self.advance(&definition, &mut findings).await;
        if let Some(status) = report::status(&definition, &findings) {
            let state = status.state.clone();
            self.laws.report(&self.objects, &definition, serde_json::json!(status)).await?;
            self.metrics.definition_state(name, definition["status"]["state"].as_str(), &state);
        }
        result
    }

    /// Takes the definition as far as it can go, noting in `findings` how each step went.
    async fn advance(&self, definition: &Object, findings: &mut Findings) -> Result<Next, Error> {
        let name = definition.name();
        let program = match self.compiler.compile(name, definition, &definition["spec"]).await {
            Ok(Ok(program)) => program,
            Ok(Err(rejection)) => {
                findings.graph = Some(Err(rejection.message));
                // A definition that was recreated invalid still serves its last good revision.
                self.adopt_revisions(definition).await?;
                let retry = rejection.lacks_kind.then(|| self.compiler.retry_missing_after());
                return Ok(retry.into());
            }
            Err(error) => {
                findings.lookup_failure = Some(error.to_string());
                return Err(error.into());
            }
        };
        findings.graph = Some(Ok(Arc::clone(&program)));

        let installation = self.install_crd(definition, &program).await;
        findings.crd = Some(match &installation {
            Ok(installation) => installation.clone(),
            // The server writes to a CRD after each edit, so losing that race is no verdict.
            Err(error) if error.is_conflict() => Installation::Pending,
            Err(error) => Installation::Refused(error.to_string()),
        });
        if installation? != Installation::Established {
            self.adopt_revisions(definition).await?;
            return Ok(Next::Done);
        }

        let revision = self.issue_revision(definition, &program).await;
        findings.revision = Some(revision.clone());
        findings.health = Some(self.serving.health(name));
        revision?;
        self.adopt_revisions(definition).await?;
        self.trim_revisions(name).await?;
        self.verify_revisions(name).await?;
        Ok(Next::Done)
    }

    /// The definitions that want the CRD of a deleted one can now be told how to get it.
    fn wake_heirs(&self, name: &str) {
        for crd in self.sources.crds_of(name) {
            for heir in self.sources.wanting(crd.name()).into_iter().filter(|heir| heir != name) {
                self.queue.add(heir, Priority::Background);
            }
        }
    }

    /// Instances are not waited for: they go on being finalized for as long as their CRD exists.
    async fn finalize(&self, definition: &Object) -> Result<(), ApiError> {
        if !definition.has_finalizer(FINALIZER) {
            return Ok(());
        }
        let started = Instant::now();
        if self.allow_crd_deletion {
            if finalize::confirm(&self.objects, definition).await?.is_none() {
                return Ok(());
            }
            let crds = self.sources.crds_of(definition.name());
            for crd in crds.iter().filter(|crd| declares(definition, crd) && !crd.is_terminating())
            {
                self.crds.delete(crd).await?;
            }
        }
        finalize::remove(&self.objects, definition, FINALIZER).await?;
        self.metrics.definition_deleted(started.elapsed());
        Ok(())
    }
}
