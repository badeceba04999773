//! Warm plugins, one for each package, set of credentials and setup.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::{Plugin, Settings};
use crate::protocol::{Code, Credentials, Failure, Setup};

/// Beyond this many, the plugin that has waited longest for a call is retired.
const MAX_WARM: usize = 16;
/// Ends slow leaks, and lets an unpinned package move on.
const MAX_AGE: Duration = Duration::from_hours(6);
const LOAD_TIMEOUT: Duration = Duration::from_mins(30);
/// Each run of the CLI starts its own language host and providers.
const MAX_CLI_RUNS: usize = 4;

type Loading = Shared<BoxFuture<'static, Result<Arc<Plugin>, Failure>>>;
type Slots = HashMap<(String, BTreeMap<String, String>, String), Slot>;

struct Slot {
    plugin: Loading,
    born: Instant,
    used: Instant,
    /// The suspect plugin that this one replaced, while calls still keep it running.
    predecessor: Weak<Plugin>,
}

pub struct Pool {
    pub settings: Arc<Settings>,
    pub cli_runs: Semaphore,
    slots: Mutex<Slots>,
    stopping: TaskTracker,
}

impl Pool {
    pub fn new(settings: Settings) -> Self {
        let (slots, stopping) = Default::default();
        Self { settings: settings.into(), cli_runs: Semaphore::new(MAX_CLI_RUNS), slots, stopping }
    }

    /// Callers share one start and its failure. A download goes on when they give up waiting.
    pub async fn get(
        &self,
        package: &str,
        credentials: &Credentials,
        setup: &Setup,
    ) -> Result<Arc<Plugin>, Failure> {
        let loading = {
            let (mut slots, now) = (self.slots.lock(), Instant::now());
            slots.retain(|_, slot| slot.is_usable());
            let start = |predecessor| Slot {
                plugin: self.load(package.into(), credentials.clone(), setup.clone()),
                born: now,
                used: now,
                predecessor,
            };
            let slot = slots
                .entry((
                    package.into(),
                    credentials.0.clone(),
                    serde_json::json!(setup).to_string(),
                ))
                .or_insert_with(|| start(Weak::new()));
            if let Some(predecessor) = slot.give_way() {
                *slot = start(predecessor);
            }
            slot.used = now;
            let loading = slot.plugin.clone();
            if slots.len() > MAX_WARM {
                let oldest = slots.values().map(|slot| slot.used).min();
                slots.retain(|_, slot| Some(slot.used) != oldest);
            }
            loading
        };
        loading.await
    }

    fn load(&self, package: String, credentials: Credentials, setup: Setup) -> Loading {
        let (settings, stopping) = (self.settings.clone(), self.stopping.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            timeout(LOAD_TIMEOUT, Plugin::load(settings, &package, &credentials, setup, stopping))
                .await
        }));
        let unfinished =
            || Failure::new(Code::PluginInstallFailed, "the plugin's installation did not end");
        task.map(move |loaded| {
            loaded.ok().and_then(Result::ok).ok_or_else(unfinished)?.map(Arc::new)
        })
        .boxed()
        .shared()
    }

    /// Retires idle, old and dead plugins, for ever.
    pub async fn retire_unused(&self) {
        let idle = self.settings.idle;
        loop {
            sleep((idle / 4).clamp(Duration::from_millis(100), Duration::from_secs(30))).await;
            self.slots.lock().retain(|_, slot| {
                if slot.is_busy() {
                    slot.used = Instant::now();
                }
                slot.is_usable() && (slot.is_busy() || slot.used.elapsed() < idle)
            });
        }
    }

    /// Stops every plugin. No call may be under way.
    pub async fn close(&self) {
        self.slots.lock().clear();
        self.stopping.close();
        self.stopping.wait().await;
    }
}

impl Slot {
    /// If its plugin is to be replaced, the one that will linger. A slow call keeps a process
    /// running, so only one may linger at a time.
    fn give_way(&self) -> Option<Weak<Plugin>> {
        let plugin = self.plugin.peek()?.as_ref().ok().filter(|plugin| plugin.is_suspect())?;
        if self.is_busy() {
            (self.predecessor.strong_count() == 0).then(|| Arc::downgrade(plugin))
        } else {
            Some(self.predecessor.clone())
        }
    }

    fn is_usable(&self) -> bool {
        // A result is only seen by polling, and every caller may have given up.
        if self.plugin.peek().is_none() {
            self.plugin.clone().now_or_never();
        }
        let loaded = self.plugin.peek();
        self.born.elapsed() < MAX_AGE
            && loaded.is_none_or(|it| it.as_ref().is_ok_and(|it| it.is_usable()))
    }

    fn is_busy(&self) -> bool {
        self.plugin.peek().is_none_or(|it| it.as_ref().is_ok_and(|it| Arc::strong_count(it) > 1))
    }
}
