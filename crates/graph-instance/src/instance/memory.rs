//! What is kept about an instance between passes. Losing it costs requests, never correctness.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reconcile_core::{
    apply::Receipts,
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
