//! One generated kind, and what its instances should run.

use std::sync::Arc;

use parking_lot::Mutex;
use reconcile_core::{
    driver::{self, Kinds},
    object::{ApiError, Key, Kind, Object},
};

use crate::{compiler::Program, metrics::KindMetrics};

pub type Served = driver::Served<GeneratedKind>;

#[derive(PartialEq)]
pub struct CompiledRevision {
    pub program: Arc<Program>,
    pub number: i64,
    /// The GraphRevision's key and UID.
    pub source: (Key, String),
    pub definition_name: String,
    pub definition_uid: String,
}

/// What instances should run. Deletion works in every case.
#[derive(Clone, PartialEq)]
pub enum DesiredRevision {
    Compiled(Arc<CompiledRevision>),
    /// Instances report why there is no usable revision.
    Invalid(String),
    /// Instances are left as they are: the definition is gone, or its revision is on the way.
    Absent,
}

impl DesiredRevision {
    pub fn compiled(&self) -> Option<&CompiledRevision> {
        if let Self::Compiled(revision) = self { Some(revision) } else { None }
    }
}

pub struct GeneratedKind {
    /// The definition's name, as the CRD's label has it.
    pub owner: String,
    pub metrics: KindMetrics,
    pub crd_uid: String,
    /// The generation of the CRD under which the instances were last listed.
    listed_under: Mutex<Option<i64>>,
    desired: Mutex<DesiredRevision>,
}

impl GeneratedKind {
    pub fn new(crd: &Object, owner: String, metrics: KindMetrics) -> Self {
        let (crd_uid, listed_under) = (crd.uid().to_owned(), Mutex::new(crd.generation()));
        Self { owner, metrics, crd_uid, listed_under, desired: Mutex::new(DesiredRevision::Absent) }
    }

    pub fn desired(&self) -> DesiredRevision {
        self.desired.lock().clone()
    }
}

/// Changes what the instances of `served` should run, and has them all reconciled if that differs.
///
/// It first reads them again if `crd` has changed. Without the defaults that it adds, a new revision
/// would render and prune wrongly.
pub async fn switch(
    kinds: &Kinds<GeneratedKind>,
    served: &Served,
    to: DesiredRevision,
    crd: &Object,
) -> Result<(), ApiError> {
    let GeneratedKind { desired, listed_under, .. } = &*served.data;
    if *desired.lock() == to {
        return Ok(());
    }
    if to.compiled().is_some() && *listed_under.lock() != crd.generation() {
        // Nor may the old revision see them without the fields that it drops.
        *desired.lock() = DesiredRevision::Absent;
        served.cache.refresh().await?;
        *listed_under.lock() = crd.generation();
    }
    *desired.lock() = to;
    kinds.wake_all(served);
    Ok(())
}

/// The kind that `crd` serves, once it is established.
pub fn established_kind(crd: &Object) -> Option<Kind> {
    Kind::stored_by(crd).filter(|_| crd.is_true("Established"))
}
