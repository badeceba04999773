//! Makes the controllers, and runs them.

use std::sync::Arc;

use operator_shell::Shell;
use reconcile_core::{
    driver::{BoxError, Handle, Kinds},
    pace::Backoff,
};

use crate::{
    api::ProviderKind,
    binding::Binder,
    caches::Caches,
    composite, definition,
    flags::{Flags, NamespaceMode},
    profile, resource,
    runners::{Runners, sweep},
    schemas::Schemas,
    secrets::Secrets,
    shared::Shared,
    store::Store,
    typed,
};

/// Reconciles all kinds until shutdown.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), BoxError> {
    let shared = &Arc::new(assemble(&shell, flags)?);
    let caches = &shared.caches;
    let resource_queue = Handle::first_come(&caches.resources);
    let definition_queue = Handle::new(&caches.definitions);

    let resources = resource::controller(shared, &resource_queue);
    let providers = profile::controller(shared, ProviderKind::DoProvider);
    let configs = profile::controller(shared, ProviderKind::DoProviderConfig);
    let definitions = definition::controller(shared, &definition_queue);
    let composites = composite::controller(shared);
    let typed = typed::controller(shared, definition_queue);
    let sweeper = shared.runners.pod_cache().map(|pods| sweep::controller(&shell, pods));

    // A pass reads more caches than wake it.
    if shell.unless_shutdown(caches.ready()).await.is_some() {
        tokio::try_join!(
            resources.run(),
            providers.run(),
            configs.run(),
            definitions.run(),
            composites.run(),
            typed.run(),
            async { if let Some(sweeper) = sweeper { sweeper.run().await } else { Ok(()) } },
            async {
                Ok(shell.unless_shutdown(resource::queue_leftovers(shared, &resource_queue)).await)
            },
        )?;
    }
    Ok(())
}

fn assemble(shell: &Shell, flags: Flags) -> Result<Shared, BoxError> {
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
    let secrets = Arc::new(Secrets::new(caches.secrets.clone()));
    Ok(Shared {
        shell: shell.clone(),
        typed: Kinds::new(Backoff::default()),
        binder: Binder {
            flags: flags.clone(),
            runner_namespace,
            caches: caches.clone(),
            secrets: Arc::clone(&secrets),
        },
        store: Store::new(shell.client(), shell.namespace()),
        schemas: Schemas::default(),
        flags,
        caches,
        secrets,
        runners,
    })
}
