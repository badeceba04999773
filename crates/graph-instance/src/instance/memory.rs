//! What is kept about an instance between passes. Losing it costs requests, never correctness.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reconcile_core::{
    apply::Receipts,
    finalize,
    object::{ApiError, Kind, Object},
    pace::LoopGuard,
    watch::Cache,
};

use super::{children::Subscription, references::Lease};
use crate::metrics::conditions::Exported;

/// The watches that an instance needs. Each stops once no instance holds it.
#[derive(Default)]
pub struct Holdings {
    pub caches: HashMap<Kind, Arc<Cache>>,
    pub subscriptions: Vec<Subscription>,
    pub references: Vec<Lease>,
    /// On objects that have a child's name, and are in no set.
    pub strangers: Vec<Lease>,
    pub exported: Option<Exported>,
    /// Why members that were listed could vanish unnoticed.
    pub unwatched: Option<ApiError>,
}

pub struct Memory {
    uid: Box<str>,
    pub guard: LoopGuard,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The generation and revision of the last pass.
    wish: (Option<i64>, i64),
    /// Receipts that the instance's annotation may lack.
    unsaved: Receipts,
    holdings: Holdings,
    /// The memory that the last pass needed.
    bytes: usize,
    /// Whether its deletion asks for the children to stay, once that is known.
    orphans: Option<bool>,
}

impl Memory {
    pub fn new(instance: &Object) -> Self {
        Self { uid: instance.uid().into(), guard: LoopGuard::default(), state: Mutex::default() }
    }

    pub fn is_of(&self, instance: &Object) -> bool {
        *self.uid == *instance.uid()
    }

    /// An edit to the instance or its definition never waits behind an old loop.
    pub(super) fn begin(&self, instance: &Object, revision: i64) {
        let wish = (instance.generation(), revision);
        if std::mem::replace(&mut self.state.lock().wish, wish) != wish {
            self.guard.clear();
        }
    }

    /// Notes a version of the instance. The garbage collector removes the finalizer of
    /// `--cascade=orphan` sooner than a pass may get its turn.
    pub fn saw(&self, instance: &Object) {
        if !instance.is_terminating() {
            // A restore of etcd can undo a deletion.
            self.state.lock().orphans = None;
        } else if instance.has_finalizer(finalize::ORPHAN) {
            self.note_orphans(true);
        }
    }

    pub(super) fn orphans(&self) -> Option<bool> {
        self.state.lock().orphans
    }

    /// A yes stands.
    pub(super) fn note_orphans(&self, asked: bool) {
        let orphans = &mut self.state.lock().orphans;
        *orphans = (*orphans).max(Some(asked));
    }

    pub(super) fn bytes_needed(&self) -> usize {
        self.state.lock().bytes
    }

    pub(super) fn needed(&self, bytes: usize) {
        self.state.lock().bytes = bytes;
    }

    pub(super) fn unsaved(&self) -> Receipts {
        self.state.lock().unsaved.clone()
    }

    pub(super) fn earned(&self, receipts: &Receipts) {
        self.state.lock().unsaved.clone_from(receipts);
    }

    /// Notes that `receipts` are in the annotation, as far as they fit.
    pub(super) fn saved(&self, receipts: &Receipts) {
        self.state.lock().unsaved = receipts.iter().skip(Receipts::MAX_STORED).collect();
    }

    /// Lets go of the last pass's watches only now, so that those still needed never stop.
    pub(super) fn hold(&self, holdings: Holdings) {
        let released = std::mem::replace(&mut self.state.lock().holdings, holdings);
        drop(released);
    }
}
