//! The secret that keys fingerprints, kept in a Secret so that replicas, shards and restarts agree on them.

use std::time::Duration;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams},
};
use reconcile_core::{fingerprint::Key, pace::Backoff};

use crate::error::{BoxError, Chain};

/// The entry's name is the format's version.
const ENTRY: &str = "key.v1";
const RETRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));

/// Waits out an unreachable API server. It never replaces a Secret that it cannot read a key from.
pub(crate) async fn load(client: Client, name: &str) -> Result<Key, BoxError> {
    let api = Api::default_namespaced(client);
    let fresh = Key::generate()?;
    let mut failures = 0;
    loop {
        match get_or_create(&api, name, &fresh).await {
            Ok(secret) => {
                let bytes = secret.data.unwrap_or_default().remove(ENTRY);
                let key = bytes.and_then(|bytes| Key::from_bytes(&bytes.0).ok());
                return Ok(key.ok_or(format!(
                    "it has no 32-byte entry {ENTRY}; delete it to have a new key made"
                ))?);
            }
            // Forbidden, refused by an admission policy, or (outside a cluster) in a namespace that does not exist.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 404 | 422) => {
                tracing::warn!(
                    secret = name,
                    error = status.message,
                    "using a fingerprint key for this process only: a restart or failover will repeat some applies"
                );
                return Ok(fresh);
            }
            Err(error) => {
                if failures == 0 {
                    tracing::warn!(secret = name, error = %Chain(&error), "waiting for the fingerprint key");
                }
                failures += 1;
                tokio::time::sleep(RETRIES.delay(failures)).await;
            }
        }
    }
}

async fn get_or_create(api: &Api<Secret>, name: &str, key: &Key) -> kube::Result<Secret> {
    if let Some(secret) = api.get_opt(name).await? {
        return Ok(secret);
    }
    // An apply, because RBAC can confine that to one name. Immutable, so that of two racing replicas one is refused.
    let secret = Secret {
        metadata: ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() },
        immutable: Some(true),
        data: Some([(ENTRY.to_owned(), ByteString(key.as_bytes().to_vec()))].into()),
        ..Secret::default()
    };
    match api.patch(name, &PatchParams::apply("fixpoint"), &Patch::Apply(secret)).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 409 | 422) => {
            api.get_opt(name).await?.ok_or(kube::Error::Api(status))
        }
        result => result,
    }
}
