//! What all reconcilers share.

use operator_shell::{Scope, Shell};
use reconcile_core::{
    driver::{BoxError, Controller, Handle, Kinds, Reconciler},
    events::Events,
    pace::Backoff,
};

use crate::{
    api::names,
    binding::Binder,
    caches::Caches,
    flags::{Flags, NamespaceMode},
    runners::Runners,
    schemas::Schemas,
    secrets::Secrets,
    store::Store,
    typed::registry::Api,
};

pub struct Shared {
    pub shell: Shell,
    pub flags: Flags,
    pub caches: Caches,
    /// The typed APIs, each under its `Kind.group`.
    pub typed: Kinds<Api>,
    pub binder: Binder,
    pub store: Store,
    pub runners: Runners,
    pub schemas: Schemas,
    pub composite_queue: Handle,
}

impl Shared {
    pub fn new(shell: &Shell, flags: Flags) -> Result<Self, BoxError> {
        let runner_namespace =
            flags.runner_namespace.clone().unwrap_or_else(|| shell.namespace().to_owned());
        // Where runners may be. Empty means anywhere.
        let homes = match (flags.runner_namespace_mode, shell.shard().namespaces()) {
            (NamespaceMode::Operator, _) => vec![runner_namespace.clone()],
            (NamespaceMode::Resource, []) => Vec::new(),
            (NamespaceMode::Resource, tenants) => {
                [tenants, std::slice::from_ref(&runner_namespace)].concat()
            }
        };
        let runners = Runners::new(shell, &flags, &runner_namespace, &homes)?;
        let caches = Caches::new(shell, &runner_namespace, &homes);
        let secrets = Secrets::new(caches.secrets.clone());
        Ok(Self {
            shell: shell.clone(),
            typed: Kinds::new(Backoff::default()),
            binder: Binder {
                flags: flags.clone(),
                runner_namespace,
                caches: caches.clone(),
                secrets,
            },
            store: Store::new(shell.client(), shell.namespace()),
            schemas: Schemas::default(),
            composite_queue: Handle::new(&caches.composites),
            flags,
            caches,
            runners,
        })
    }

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
