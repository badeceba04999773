//! Wires the caches to the webhooks and the reconciler, and runs them.

use std::{sync::Arc, time::Duration};

use futures::TryFutureExt;
use operator_shell::{Shell, webhook};
use reconcile_core::driver::BoxError;

use crate::{
    admission,
    api::Placement,
    caches::Caches,
    flags::Flags,
    inject::{self, Defaults},
    reconcile,
};

/// Runs the controller until shutdown. It serves and acts only once every cache has been filled.
pub(crate) async fn control(shell: Shell, flags: Flags) -> Result<(), BoxError> {
    let caches = Arc::new(Caches::new(&shell));
    let _listeners = caches.listen();
    let controller = reconcile::controller(&shell, &caches, &flags)?;

    let start = futures::future::join(caches.ready(), default_placement(&shell));
    let Some(((), placement)) = shell.unless_shutdown(start).await else { return Ok(()) };
    let defaults = Defaults { placement, requested_image: flags.default_proxy_image.clone() };
    let webhooks = admission::webhooks(caches, defaults, &flags.excluded_namespaces());
    // In this order, so that the webhooks' readiness gate exists before the controller's opens.
    tokio::try_join!(
        webhook::serve(&shell, &flags.webhook, webhooks).err_into(),
        controller.run()
    )?;
    Ok(())
}

async fn default_placement(shell: &Shell) -> Placement {
    loop {
        match shell.client().apiserver_version().await {
            Ok(version) => return inject::default_placement(&version.git_version),
            Err(error) => tracing::warn!(%error, "cannot read the API server's version; retrying"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
