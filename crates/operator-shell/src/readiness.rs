//! What `/readyz` reports.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

#[derive(Debug, Clone, Default)]
pub(crate) struct Readiness(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    gates: BTreeMap<String, bool>,
    has_been_ready: bool,
}

/// One thing that must hold before the replica is ready, such as a synced cache. It starts closed, and keeps its state
/// when dropped.
#[derive(Debug, Clone)]
#[must_use = "the replica is not ready until the gate is opened"]
pub struct ReadinessGate {
    name: String,
    readiness: Readiness,
}

impl Readiness {
    pub fn gate(&self, name: String) -> ReadinessGate {
        let gate = ReadinessGate { name, readiness: self.clone() };
        gate.set(false);
        gate
    }

    pub fn has_been_ready(&self) -> bool {
        self.0.lock().has_been_ready
    }

    /// What the replica still waits for. Until the first gate is made, that is the controller itself.
    pub fn waiting_for(&self) -> Vec<String> {
        let gates = &self.0.lock().gates;
        if gates.is_empty() {
            return vec!["start-up".into()];
        }
        gates.iter().filter(|(_, open)| !**open).map(|(name, _)| name.clone()).collect()
    }
}

impl ReadinessGate {
    /// Says that the condition holds.
    pub fn open(&self) {
        self.set(true);
    }

    /// Says whether the condition holds.
    pub fn set(&self, open: bool) {
        let mut state = self.readiness.0.lock();
        state.gates.insert(self.name.clone(), open);
        state.has_been_ready |= state.gates.values().all(|open| *open);
    }
}
