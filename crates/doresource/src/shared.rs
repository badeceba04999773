//! What all reconcilers share.

use std::sync::Arc;

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{Controller, Handle, Kinds, Reconciler},
    events::Events,
};

use crate::{
    api::names, binding::Binder, caches::Caches, flags::Flags, runners::Runners, schemas::Schemas,
    secrets::Secrets, store::Store, typed::registry::Api,
};

pub struct Shared {
    pub shell: Shell,
    pub flags: Flags,
    pub caches: Caches,
    /// The typed APIs, each under its `Kind.group`.
    pub typed: Kinds<Api>,
    pub binder: Binder,
    pub secrets: Arc<Secrets>,
    pub store: Store,
    pub runners: Runners,
    pub schemas: Schemas,
}

impl Shared {
    /// A controller with the settings that all of ours have.
    pub fn controller<R: Reconciler>(
        &self,
        name: &'static str,
        reconciler: R,
        handle: &Handle,
        scope: Scope,
    ) -> Controller<R> {
        self.shell
            .controller_for(name, reconciler, handle, scope)
            .concurrency(16)
            .events(Events::new(self.shell.unfenced_client(), names::DOPLANE))
            // References and parents wait for a status, so it must not be held back.
            .unguarded_status()
            // `--cascade=orphan` is about objects. What becomes of a resource is for its policy to say.
            .clean_up_orphans()
    }
}
