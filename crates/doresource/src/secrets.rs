//! Reading the Secrets that objects name. The watch keeps only their identities.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use reconcile_core::{
    object::{ApiError, Key, Object},
    watch::Cache,
};
use serde_json::{Value, json};

use crate::{
    api::names,
    reason::{Cause, Reason},
};

/// Credentials are read for every operation, so the Secrets last read are kept while unchanged.
const REMEMBERED: usize = 128;
const REMEMBERED_BYTES: usize = 64 * 1024;

pub struct Secrets {
    cache: Cache,
    recent: Mutex<HashMap<Key, Object>>,
}

impl Secrets {
    pub fn new(cache: Cache) -> Self {
        Self { cache, recent: Mutex::default() }
    }

    /// The Secret's resource version, as far as the watch knows.
    pub fn version(&self, key: &Key) -> Option<String> {
        self.cache.get(key).map(|secret| secret.resource_version().to_owned())
    }

    /// The whole Secret. `None` is confirmed absence.
    pub async fn read(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        let known = self.recent.lock().get(key).cloned();
        if let Some(known) =
            known.filter(|k| Some(k.resource_version()) == self.version(key).as_deref())
        {
            return Ok(Some(known));
        }
        let live = self.cache.objects().get_live(key).await?;
        let mut recent = self.recent.lock();
        if recent.len() >= REMEMBERED {
            recent.clear();
        }
        match live.as_ref().filter(|secret| (***secret).to_string().len() <= REMEMBERED_BYTES) {
            Some(secret) => recent.insert(key.clone(), secret.clone()),
            None => recent.remove(key),
        };
        Ok(live)
    }
}

/// Keeps a Secret's identity only. Its annotations can hold a copy of its data.
pub fn keep_identity(secret: &mut Value) {
    let kept = ["name", "namespace", "uid", "resourceVersion"];
    let metadata: Value =
        kept.iter().map(|field| (*field, secret["metadata"][field].take())).collect();
    *secret = json!({"metadata": metadata});
}

/// A Secret's data, decoded.
pub fn data(secret: &Object) -> BTreeMap<String, Vec<u8>> {
    let keys = secret["data"].as_object().into_iter().flat_map(|data| data.keys());
    keys.map(|key| (key.clone(), secret.secret_entry(key).unwrap_or_default())).collect()
}

/// Refuses a Secret that an object in the namespace `tenant` may not name.
pub fn check_access(secret: &Object, tenant: &str, needs_grant: bool) -> Result<(), Cause> {
    let mut grants = secret.annotation(names::GRANTED_TO).unwrap_or_default().split(',');
    let problem =
        if secret["type"].as_str().is_some_and(|t| t.starts_with(names::PRIVATE_SECRET_TYPES)) {
            "belongs to the controller".to_owned()
        } else if needs_grant
            && secret.namespace() != Some(tenant)
            && !grants.any(|grant| ["*", tenant].contains(&grant.trim()))
        {
            format!("does not list the namespace {tenant} in its annotation {}", names::GRANTED_TO)
        } else {
            return Ok(());
        };
    Err(Reason::SecretNotAllowed.because(format!("Secret {} {problem}", secret.key())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_are_needed_only_across_namespaces_and_never_open_our_own_secrets() {
        let secret = |kind, grant| {
            let metadata = json!({"namespace": "ops", "annotations": {names::GRANTED_TO: grant}});
            Object::new(json!({"type": kind, "metadata": metadata}))
        };
        assert!(check_access(&secret("Opaque", "a, b"), "b", true).is_ok());
        assert!(check_access(&secret("Opaque", "a, b"), "c", true).is_err());
        assert!(check_access(&secret("Opaque", ""), "ops", true).is_ok());
        assert!(check_access(&secret("Opaque", ""), "c", false).is_ok());
        assert!(check_access(&secret(names::STATE_SECRET_TYPE, "*"), "ops", false).is_err());
    }
}
