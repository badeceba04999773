//! What every step of a Stack's pass may read.

use reconcile_core::{
    driver::Context,
    object::{Key, Object},
};

use crate::{api::Stack, shared::Shared, update::facts};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub shared: &'a Shared,
    pub pass: &'a Context,
    pub stack: &'a Stack,
}

impl Scope<'_> {
    /// Another Stack, from the cache. A change to it wakes this one.
    pub fn other_stack(self, key: &Key) -> Option<Object> {
        self.pass.read_cached(&self.shared.stacks.cache, key)
    }

    pub fn own_updates(self) -> Vec<Object> {
        self.shared.updates.cache.indexed(&facts::of_stack(self.stack.uid())).collect()
    }
}
