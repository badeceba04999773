//! Describes a controller, and runs it.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use kube::Resource;
use tokio::sync::OnceCell;

use super::{BoxError, Handle, Reconciler, Runtime, Target, Watches, cycle::Driver};
use crate::{
    apply::Applier,
    events::Events,
    object::{Kind, Object, Scope},
    status::{self, Budget},
    watch::{Cache, Change, Listener},
};

/// A [`Reconciler`] with its wiring. `operator-shell` makes one with `Shell::controller`.
///
/// Make all the controllers of a process before running any, or waiting for any of their caches:
/// a handler that is added later misses the first list.
#[must_use = "a controller does nothing until it is run"]
pub struct Controller<R> {
    reconciler: R,
    settings: Settings,
    owned: Vec<Kind>,
    caches: Vec<Cache>,
    listeners: Vec<Listener>,
    concurrency: usize,
}

#[expect(clippy::struct_excessive_bools, reason = "each is one independent option")]
pub(super) struct Settings {
    pub runtime: Arc<dyn Runtime>,
    pub handle: Handle,
    pub watches: Watches,
    pub events: Events,
    pub owned: Vec<Arc<Cache>>,
    pub field_manager: &'static str,
    applier: OnceCell<Applier>,
    pub stores_receipts: bool,
    pub finalizer: Option<&'static str>,
    pub adds_finalizer: bool,
    pub confirms_deletion: bool,
    pub cleans_up_orphans: bool,
    cleans_up_always: bool,
    pub status_manager: Option<&'static str>,
    pub status_budget: Budget,
    pub guards_status: bool,
    pub rest: Option<Duration>,
}

impl Settings {
    /// An object that is being deleted, and that we do not hold, needs nothing more from us.
    pub fn attends_to(&self, object: &Object) -> bool {
        !object.is_terminating()
            || self.cleans_up_always
            || self.finalizer.is_some_and(|finalizer| object.has_finalizer(finalizer))
    }

    /// The key is loaded on first use, since a controller that applies nothing may not read it.
    pub async fn applier(&self) -> Result<&Applier, BoxError> {
        let load = || async {
            Ok(Applier::new(self.field_manager, self.runtime.fingerprint_key().await?))
        };
        self.applier.get_or_try_init(load).await
    }
}

impl<R: Reconciler> Controller<R> {
    /// A controller for the objects of `handle`. `name` is the source of its Events, and the field
    /// manager of its applies.
    pub fn new(
        name: &'static str,
        reconciler: R,
        handle: &Handle,
        runtime: Arc<dyn Runtime>,
    ) -> Self {
        let leadership = Arc::downgrade(&runtime);
        handle.set_leadership(move || leadership.upgrade().is_some_and(|it| it.is_leading()));
        let settings = Settings {
            handle: handle.clone(),
            watches: runtime.watches(),
            events: Events::new(runtime.client(), name),
            runtime,
            owned: Vec::new(),
            field_manager: name,
            applier: OnceCell::new(),
            stores_receipts: true,
            finalizer: None,
            adds_finalizer: false,
            confirms_deletion: true,
            cleans_up_orphans: false,
            cleans_up_always: false,
            status_manager: None,
            status_budget: Budget::new(status::MAX_BYTES),
            guards_status: true,
            rest: None,
        };
        let (owned, caches, listeners) = Default::default();
        Self { reconciler, settings, owned, caches, listeners, concurrency: 8 }
    }

    /// Names a kind that passes [apply](super::Context::apply). Its children are watched and pruned.
    /// A kind that you stop applying must stay named until they have been.
    pub fn owns<K: Resource<DynamicType = (), Scope: Scope>>(mut self) -> Self {
        if !self.owned.contains(&Kind::of::<K>()) {
            self.owned.push(Kind::of::<K>());
        }
        self
    }

    /// Wakes the objects that `affected` names for each change in `cache`, and waits for the cache
    /// before the first pass. An input that a pass [reads](super::Context::read) needs no such call.
    pub fn watches<T>(
        self,
        cache: &Cache,
        affected: impl Fn(&Change<'_>) -> T + Send + Sync + 'static,
    ) -> Self
    where
        T: IntoIterator<Item: Into<Target>>,
    {
        let handle = self.settings.handle.clone();
        self.on_change(cache, move |change| {
            affected(change).into_iter().for_each(|it| handle.wake(it, change.priority()));
        })
    }

    /// Like [`watches`](Self::watches), for a handler that uses [`Handle`]s itself. It must not block.
    pub fn on_change(
        mut self,
        cache: &Cache,
        handler: impl Fn(&Change<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.listeners.push(cache.listen(handler));
        self.caches.push(cache.clone());
        self
    }

    /// Says which changes to an object call for a pass over it. By default, all but
    /// [our own](Change::is_only_ours). An object that goes, or loses the finalizer, is woken anyway.
    pub fn trigger(self, wakes: impl Fn(&Change<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.settings.handle.set_trigger(Arc::new(wakes));
        self
    }

    /// Puts this finalizer on each object before its first pass, and takes it off after
    /// [`Reconciler::clean_up`].
    pub fn finalizer(self, name: &'static str) -> Self {
        let mut controller = self.finalizer_on_demand(name);
        controller.settings.adds_finalizer = true;
        controller
    }

    /// Like [`finalizer`](Self::finalizer), but an object gets it only when a pass
    /// [asks](super::Context::add_finalizer), or from its creator.
    pub fn finalizer_on_demand(mut self, name: &'static str) -> Self {
        self.settings.handle.set_finalizer(name);
        (self.settings.finalizer, self.settings.adds_finalizer) = (Some(name), false);
        self
    }

    /// Spares the read that confirms a deletion before each [`Reconciler::clean_up`], for one that
    /// often only waits. It must then [confirm](super::Context::confirm_deletion) before it deletes
    /// anything by itself.
    pub fn confirm_deletion_on_demand(mut self) -> Self {
        self.settings.confirms_deletion = false;
        self
    }

    /// Calls [`Reconciler::clean_up`] under `--cascade=orphan` too. It must then
    /// [ask](super::Context::orphaning) before it deletes anything.
    pub fn clean_up_orphans(mut self) -> Self {
        self.settings.cleans_up_orphans = true;
        self
    }

    /// Calls [`Reconciler::clean_up`] also for an object that only others' finalizers hold.
    pub fn clean_up_without_finalizer(mut self) -> Self {
        self.settings.cleans_up_always = true;
        self
    }

    /// Sets how many objects are reconciled at once. The default is 8.
    pub fn concurrency(mut self, passes: usize) -> Self {
        self.concurrency = passes;
        self
    }

    /// Sets the field manager of applies. It is the proof that a child is ours, so never change it.
    pub fn field_manager(mut self, name: &'static str) -> Self {
        self.settings.field_manager = name;
        self
    }

    /// Leaves receipts to the reconciler, which passes them to
    /// [`Apply::unless`](crate::apply::Apply::unless). `status.receipts` is then not touched.
    pub fn own_receipts(mut self) -> Self {
        self.settings.stores_receipts = false;
        self
    }

    /// Sets the field manager of status writes.
    pub fn status_manager(mut self, name: &'static str) -> Self {
        self.settings.status_manager = Some(name);
        self
    }

    /// Sets the limit on the size of a status. The default is [`status::MAX_BYTES`].
    pub fn status_budget(mut self, budget: Budget) -> Self {
        self.settings.status_budget = budget;
        self
    }

    /// Keeps the loop guard off status writes, for a reconciler whose status is the record that its
    /// next step waits for.
    pub fn unguarded_status(mut self) -> Self {
        self.settings.guards_status = false;
        self
    }

    /// Gives an object no pass for this long after its status is written, so that any amount of
    /// churn costs one write in that time. This takes the place of the loop guard on its status.
    pub fn rest_after_status(mut self, rest: Duration) -> Self {
        self.settings.rest = Some(rest);
        self.unguarded_status()
    }

    /// Sends Events as another source, or with another client.
    pub fn events(mut self, events: Events) -> Self {
        self.settings.events = events;
        self
    }

    /// Reads and applies through other watches than those of the process, which cover its shard's
    /// namespaces.
    pub fn with_watches(mut self, watches: Watches) -> Self {
        self.settings.watches = watches;
        self
    }

    /// Starts the caches, waits for them, and reconciles until shutdown.
    ///
    /// # Errors
    /// If the controller owns a kind, and the key of receipts cannot be loaded.
    pub async fn run(self) -> Result<(), BoxError> {
        let Self { reconciler, mut settings, owned, mut caches, listeners, concurrency } = self;
        settings.owned = owned.iter().map(|kind| settings.watches.members(kind)).collect();
        caches.extend(settings.owned.iter().map(|cache| Cache::clone(cache)));
        // A kind that comes and goes must not hold up the rest.
        caches.extend(settings.handle.source("").map(|source| source.cache.clone()));
        caches.iter().for_each(Cache::start);

        let settings = Arc::new(settings);
        let synced = async {
            if !settings.owned.is_empty() {
                settings.applier().await?;
            }
            for cache in &caches {
                cache.ready().await;
            }
            Ok(())
        };
        let driver = Arc::new(Driver { reconciler, settings: Arc::clone(&settings) });
        let reconcile = Arc::new(move |target| {
            let driver = Arc::clone(&driver);
            async move { driver.reconcile(target).await }.boxed()
        });
        let queue = settings.handle.queue().clone();
        let ended = settings.runtime.run(synced.boxed(), queue, concurrency, reconcile).await;
        drop(listeners);
        ended
    }
}

impl<R> std::fmt::Debug for Controller<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Controller").finish_non_exhaustive()
    }
}
