//! The AuthProxyWorkloads, parsed once for the many pods that they are checked against.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use operator_shell::Shell;
use parking_lot::{Mutex, RwLock};
use reconcile_core::{
    object::{ApiError, Kind},
    watch::{Cache, Change, drop_managed_fields},
};

use crate::{
    api::{AuthProxyWorkload, FIELD_MANAGER},
    proxy::Proxy,
};

/// How long an admitted AuthProxyWorkload is waited for. It never arrives if a later step refuses it.
const EXPECTED_FOR: Duration = Duration::from_secs(5);

/// The AuthProxyWorkloads of one namespace, sorted by name.
pub(crate) type Proxies = Arc<[Arc<Proxy>]>;
/// A generation and a digest. An object that is created again repeats its generations.
type Version = (i64, String);

pub(crate) struct ProxyCache {
    pub cache: Cache,
    by_namespace: Arc<RwLock<HashMap<String, Proxies>>>,
    /// By namespace and name, what this replica has admitted lately.
    expected: Mutex<HashMap<(String, String), (Version, Instant)>>,
}

impl ProxyCache {
    pub fn new(shell: &Shell) -> Self {
        let by_namespace = Arc::default();
        let parsed = Arc::clone(&by_namespace);
        let watch = (shell.watch(Kind::of::<AuthProxyWorkload>()))
            // The status that our predecessor left can take a megabyte.
            .page_size(20)
            .trim(drop_managed_fields)
            .managed_by(FIELD_MANAGER)
            // Ahead of every listener, so that no pass begins before changes to its pods would wake it again.
            .on_change(move |change| record(&parsed, change));
        Self { cache: watch.build(), by_namespace, expected: Mutex::default() }
    }

    pub fn get(&self, namespace: &str) -> Proxies {
        self.by_namespace.read().get(namespace).cloned().unwrap_or_default()
    }

    /// As the server has them.
    pub async fn get_live(&self, namespace: &str) -> Result<Proxies, ApiError> {
        let objects = self.cache.objects().list_live(Some(namespace), "").await?;
        Ok(objects.iter().map(Proxy::read).map(Arc::new).collect())
    }

    pub fn any(&self, wanted: impl Fn(&Proxy) -> bool) -> bool {
        self.by_namespace.read().values().flat_map(|all| all.iter()).any(|proxy| wanted(proxy))
    }

    /// Notes that `proxy` has been admitted.
    pub fn expect(&self, namespace: &str, proxy: &Proxy) {
        let mut expected = self.expected.lock();
        expected.retain(|_, (_, since)| since.elapsed() < EXPECTED_FOR);
        let version = (proxy.generation, proxy.digest.clone());
        expected.insert((namespace.into(), proxy.name.clone()), (version, Instant::now()));
    }

    /// Whether one that was admitted in `namespace` has yet to reach the cache.
    pub fn awaits_change_in(&self, namespace: &str) -> bool {
        let mut expected = self.expected.lock();
        expected.retain(|(namespace, name), ((generation, digest), since)| {
            let is_it = |it: &Arc<Proxy>| {
                (&it.name, it.generation, &it.digest) == (name, *generation, digest)
            };
            since.elapsed() < EXPECTED_FOR && !self.get(namespace).iter().any(is_it)
        });
        expected.keys().any(|(expected_in, _)| expected_in == namespace)
    }
}

fn record(by_namespace: &RwLock<HashMap<String, Proxies>>, change: &Change<'_>) {
    let (object, after) = (change.object(), change.after().map(Proxy::read).map(Arc::new));
    let (namespace, mut all) = (object.namespace().unwrap_or_default(), by_namespace.write());
    let known = all.remove(namespace).unwrap_or_default();
    let others = known.iter().filter(|proxy| proxy.name != object.name());
    let mut proxies: Vec<_> = others.cloned().chain(after).collect();
    proxies.sort_by(|a, b| a.name.cmp(&b.name));
    if !proxies.is_empty() {
        all.insert(namespace.into(), proxies.into());
    }
}
