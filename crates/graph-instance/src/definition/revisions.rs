//! A definition's GraphRevisions.

use graph_compiler::revision_name;
use reconcile_core::{
    finalize,
    object::{ApiError, Object},
    status::{Conditions, Truth},
};
use serde_json::json;

use super::{Definitions, Error};
use crate::{
    api::GraphStatus,
    compiler::{self, Program},
    names::{FINALIZER, VERSION, label, label_value},
    sources::{newest_revision, revision_number},
};

impl Definitions {
    /// Makes sure that the newest revision matches the definition, and returns its number.
    pub(super) async fn issue_revision(
        &self,
        definition: &Object,
        program: &Program,
    ) -> Result<i64, ApiError> {
        let revisions = self.sources.revisions_of(definition.name());
        let hash = program.spec.hash();
        // The snapshot is hashed afresh: its label may come from another release, or be missing.
        let matches = |revision: &&Object| {
            let snapshot = compiler::parse(revision, &revision["spec"]["snapshot"]["spec"]);
            snapshot.is_ok_and(|spec| spec.hash() == hash)
        };
        if let Some(newest) = newest_revision(definition, &revisions).filter(matches) {
            return Ok(revision_number(newest));
        }
        let last_issued = definition["status"]["lastIssuedRevision"].as_i64().unwrap_or_default();
        let number =
            revisions.first().map_or(0, revision_number).max(last_issued).saturating_add(1);
        let manifest = json!({
            "apiVersion": self.revisions.kind().api_version(),
            "kind": self.revisions.kind().name(),
            "metadata": {
                "name": revision_name(definition.name(), number),
                "labels": {
                    label::OWNED: "true",
                    label::VERSION: VERSION,
                    label::DEFINITION_NAME: label_value(definition.name()),
                    label::REVISION_HASH: hash,
                },
                "finalizers": [FINALIZER],
                "ownerReferences": [definition.controller_reference()],
            },
            "spec": {
                "revision": number,
                "snapshot": {
                    "name": definition.name(),
                    "generation": definition.generation(),
                    "spec": definition["spec"],
                },
            },
        });
        // The name is deterministic, so a stale cache gives a conflict and not a duplicate.
        self.revisions.create(&manifest).await?;
        self.metrics.revision_issued(revisions.is_empty());
        Ok(number)
    }

    /// Claims the revisions of an earlier definition of the same name.
    pub(super) async fn adopt_revisions(&self, definition: &Object) -> Result<(), ApiError> {
        for revision in self.live_revisions(definition.name()) {
            if !revision.is_controlled_by(definition) {
                let patch =
                    json!({"metadata": {"ownerReferences": [definition.controller_reference()]}});
                self.revisions.update(&revision, patch).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn trim_revisions(&self, name: &str) -> Result<(), ApiError> {
        let revisions = self.live_revisions(name);
        for expired in self.retention.expired(&revisions, |_| None, |_| false) {
            self.revisions.delete(expired).await?;
            self.metrics.revision_collected();
        }
        Ok(())
    }

    /// Gives a status to each revision that is not yet known to compile.
    pub(super) async fn verify_revisions(&self, name: &str) -> Result<(), Error> {
        for revision in self.live_revisions(name) {
            let mut conditions = Conditions::of(&revision);
            if conditions.keep("GraphVerified") && conditions.holds("GraphVerified") {
                continue;
            }
            let mut report = GraphStatus::default();
            match self
                .compiler
                .compile(name, &revision, &revision["spec"]["snapshot"]["spec"])
                .await?
            {
                Ok(program) => {
                    report = GraphStatus::of(&program.graph);
                    conditions.set(
                        "GraphVerified",
                        Truth::True,
                        "Verified",
                        "the snapshot compiles",
                    );
                }
                Err(why) => {
                    conditions.set("GraphVerified", Truth::False, "InvalidGraph", &why.message);
                }
            }
            conditions.summarize("Ready", "Ready");
            report.conditions = conditions.into_vec();
            self.laws.report(&self.revisions, &revision, json!(report)).await?;
        }
        Ok(())
    }

    /// A revision holds nothing outside itself, so its finalizer can always go.
    pub(super) async fn release_deleted_revisions(&self, name: &str) -> Result<(), ApiError> {
        for revision in self.sources.revisions_of(name).iter().filter(|r| r.is_terminating()) {
            finalize::remove(&self.revisions, revision, FINALIZER).await?;
        }
        Ok(())
    }

    fn live_revisions(&self, name: &str) -> Vec<Object> {
        self.sources.revisions_of(name).into_iter().filter(|r| !r.is_terminating()).collect()
    }
}
