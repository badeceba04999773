//! One generated kind, and what its instances should run.

use std::sync::Arc;

use parking_lot::Mutex;
use reconcile_core::{
    driver::{self, Kinds},
    object::{ApiError, Key, Kind, Object},
};

use crate::{account::NamedAccount, compiler::Program, metrics::KindMetrics, rollout::Policy};

pub type Served = driver::Served<GeneratedKind>;

#[derive(Clone, PartialEq)]
pub struct CompiledRevision {
    pub program: Arc<Program>,
    pub number: i64,
    /// The GraphRevision's key and UID.
    pub source: (Key, String),
}

/// A definition's revisions, and the terms on which its instances run them.
#[derive(Clone, PartialEq)]
pub struct Offer {
    pub newest: CompiledRevision,
    pub policy: Policy,
    /// It is the newest revision's, so that neither a pin nor a refused edit can widen the rights.
    pub account: Option<NamedAccount>,
    /// Whether the CRD keeps the controller's own status fields: the revisions, and the receipts.
    pub has_room: bool,
    pub definition_name: String,
    pub definition_uid: String,
}

/// What instances should run. Deletion works in every case.
#[derive(Clone, PartialEq)]
pub enum DesiredRevision {
    Offered(Arc<Offer>),
    /// Instances report why there is no usable revision.
    Invalid(String),
    /// Instances are left as they are: the definition is gone, or its revision is on the way.
    Absent,
}

impl DesiredRevision {
    pub fn offer(&self) -> Option<&Offer> {
        if let Self::Offered(offer) = self { Some(offer) } else { None }
    }

    /// Whether the two differ at most in what a new instance gets.
    fn is_alike(&self, other: &Self) -> bool {
        match (self.offer(), other.offer()) {
            (Some(ours), Some(theirs)) => {
                ours.policy.is_alike(&theirs.policy)
                    && *ours == Offer { policy: ours.policy.clone(), ..theirs.clone() }
            }
            _ => self == other,
        }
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
    if desired.lock().is_alike(&to) {
        *desired.lock() = to;
        return Ok(());
    }
    if to.offer().is_some() && *listed_under.lock() != crd.generation() {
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

/// Whether instances of `crd` can hold status fields that it does not declare.
pub fn has_room(crd: &Object) -> bool {
    const KEYWORD: &str =
        "/schema/openAPIV3Schema/properties/status/x-kubernetes-preserve-unknown-fields";
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions.all(|version| version.pointer(KEYWORD) == Some(&true.into()))
}
