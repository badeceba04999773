//! `site-controller`: a small, complete operator. `docs/tutorial.md` walks through it.

mod api;
mod buckets;
mod site;

use std::{process::ExitCode, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::CustomResourceExt;
use operator_shell::{Operator, Shell};
use reconcile_core::object::{Kind, Object, Objects};
use reconcile_core::pace::{LoopGuard, Queue};
use reconcile_core::{apply::Applier, prune::PART_OF_LABEL};

use crate::{api::Site, buckets::Buckets, site::Sites};

fn main() -> ExitCode {
    Operator::new("site", env!("CARGO_PKG_VERSION")).crds(|| vec![Site::crd()]).run(control)
}

async fn control(shell: Shell, buckets: Buckets) -> anyhow::Result<()> {
    let (ready, queue) = (shell.readiness_gate("caches"), Queue::default());
    let cache = shell.watch_shard(Kind::of::<Site>()).waking(&queue).start();
    let by_set = |page: &Object| Vec::from_iter(page.label(PART_OF_LABEL).map(Into::into));
    let pages = shell.watch(Kind::of::<ConfigMap>()).labels(PART_OF_LABEL).index(by_set);
    let sites = Sites {
        pages: pages.waking_owner(&cache, &queue).start(),
        secrets: Objects::new(shell.client(), Kind::of::<Secret>()),
        applier: Applier::new(site::MANAGER, shell.fingerprint_key().await?),
        guard: LoopGuard::default(),
        laws: shell.laws("site"),
        buckets,
        cache,
    };
    sites.cache.ready().await;
    sites.pages.ready().await;
    ready.open();
    shell.worker("site", queue).concurrency(8).run_with(Arc::new(sites), Sites::reconcile).await;
    Ok(())
}
