//! What the reconciler of resources keeps, for all objects and for each.

use std::sync::Arc;

use reconcile_core::{
    driver::{self, Handle, Target},
    pace::{Limiter, Timer},
};

use crate::shared::Shared;

pub type Pass = driver::Pass<Resources>;

pub struct Resources {
    pub shared: Arc<Shared>,
    pub handle: Handle,
    /// A hung plugin holds only so many workers, and so delays no other tenant or provider.
    pub lanes: Limiter<Target>,
    /// Held from looking for a resource's manager until becoming it.
    pub claims: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct State {
    /// When the resource is next read.
    pub poll: Timer,
    pub findings: Findings,
}

/// What a pass has found, beside how it ended. Its report takes this out.
#[derive(Default)]
pub struct Findings {
    /// Whether nothing that the spec asks for is known to be missing.
    pub is_complete: bool,
    /// Whether the stored record was read.
    pub has_record: bool,
}
