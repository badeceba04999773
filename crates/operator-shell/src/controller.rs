//! Runs the core's driver on this process's clients, leadership and workers.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use kube::{Client, Resource};
use reconcile_core::{
    driver::{
        BoxError, Controller, Handle, Metrics, Reconcile, Reconciler, Runtime, Target, Watches,
    },
    fingerprint,
    object::{self, Kind, Object},
    pace::Queue,
};

use crate::{Laws, ReadinessGate, Scope, Shell};

impl Shell {
    /// A controller for the objects of `R::Kind` in this replica's shard. `name` labels its logs,
    /// metrics and Events, and must be unique in the process. The replica is not ready until the
    /// controller runs and its caches have synced.
    pub fn controller<R>(&self, name: &'static str, reconciler: R) -> Controller<R>
    where
        R: Reconciler<Kind: Resource<DynamicType = (), Scope: object::Scope>>,
    {
        let kind = Kind::of::<R::Kind>();
        if !kind.is_namespaced() && !self.shard().namespaces().is_empty() {
            tracing::warn!(
                "no {kind} is reconciled: --watch-namespaces leaves out cluster-scoped objects"
            );
        }
        let cache = self.watch_shard(kind).build();
        self.controller_for(name, reconciler, &Handle::new(&cache), Scope::Shard)
    }

    /// Like [`controller`](Self::controller), for the objects of a handle that others share. Under
    /// [`Scope::Cluster`], the cluster's leader reconciles them all, whatever its shard.
    pub fn controller_for<R: Reconciler>(
        &self,
        name: &'static str,
        reconciler: R,
        handle: &Handle,
        scope: Scope,
    ) -> Controller<R> {
        let (metrics, synced) = (self.laws(name), self.readiness_gate(name));
        let runtime = Hosted { shell: self.clone(), name, scope, metrics, synced };
        Controller::new(name, reconciler, handle, Arc::new(runtime))
    }
}

struct Hosted {
    shell: Shell,
    name: &'static str,
    scope: Scope,
    metrics: Laws,
    synced: ReadinessGate,
}

impl Runtime for Hosted {
    fn client(&self) -> Client {
        self.shell.client_for(self.scope)
    }

    fn watches(&self) -> Watches {
        self.shell.watches(self.scope).clone()
    }

    fn metrics(&self) -> &dyn Metrics {
        &self.metrics
    }

    fn in_shard(&self, object: &Object) -> bool {
        self.scope == Scope::Cluster || self.shell.shard().contains(object)
    }

    fn is_leading(&self) -> bool {
        self.shell.leadership(self.scope).is_leading()
    }

    fn fingerprint_key(&self) -> BoxFuture<'_, Result<fingerprint::Key, BoxError>> {
        async { Ok(self.shell.fingerprint_key().await?) }.boxed()
    }

    fn run<'a>(
        &'a self,
        synced: BoxFuture<'a, Result<(), BoxError>>,
        queue: Queue<Target>,
        concurrency: usize,
        reconcile: Reconcile,
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        let worker = self.shell.worker(self.name, queue).scope(self.scope).concurrency(concurrency);
        async move {
            let Some(synced) = self.shell.unless_shutdown(synced).await else { return Ok(()) };
            synced?;
            self.synced.open();
            worker.run(move |target| reconcile(target)).await;
            Ok(())
        }
        .boxed()
    }
}
