//! Makes the controllers, and runs them.

use std::sync::Arc;

use operator_shell::Shell;
use reconcile_core::driver::{BoxError, Handle};

use crate::{
    api::ProviderKind, composite, definition, flags::Flags, preview, profile, resource,
    runners::sweep, shared::Shared, typed,
};

/// Reconciles all kinds until shutdown.
pub async fn control(shell: Shell, flags: Flags) -> Result<(), BoxError> {
    let shared = &Arc::new(Shared::new(&shell, flags)?);
    let caches = &shared.caches;
    let resource_queue = Handle::first_come(&caches.resources);
    let definition_queue = Handle::new(&caches.definitions);

    let resources = resource::controller(shared, &resource_queue);
    let providers = profile::controller(shared, ProviderKind::DoProvider);
    let configs = profile::controller(shared, ProviderKind::DoProviderConfig);
    let definitions = definition::controller(shared, &definition_queue);
    let composites = composite::controller(shared);
    let typed = typed::controller(shared, definition_queue);
    let previews = preview::controller(shared);
    let sweeper = shared
        .runners
        .pods
        .as_ref()
        .map(|pods| sweep::controller(&shell, &shared.flags, &pods.cache));

    // A pass reads more caches than wake it.
    if shell.unless_shutdown(caches.ready()).await.is_some() {
        tokio::try_join!(
            resources.run(),
            providers.run(),
            configs.run(),
            definitions.run(),
            composites.run(),
            typed.run(),
            previews.run(),
            async { if let Some(sweeper) = sweeper { sweeper.run().await } else { Ok(()) } },
            async {
                Ok(shell.unless_shutdown(resource::queue_leftovers(shared, &resource_queue)).await)
            },
        )?;
    }
    Ok(())
}
