//! What tells one proxy from another when their generations are equal, as after an AuthProxyWorkload is created again.
//!
//! A pod records the digest of each spec that it was injected from. The container itself would not do, since other
//! webhooks edit it and our releases differ in its details. For pods without digests, see `takeover`.

use reconcile_core::fingerprint::Fingerprint;
use serde_json::{Value, json};

use crate::{
    api::{AuthProxyWorkloadSpec, ProxyContainer, RefreshStrategy},
    view::Texts,
};

/// A pod's annotation: `v1:`, then `CONTAINER=DIGEST` for each proxy, separated by commas.
pub(super) const ANNOTATION: &str = "fixpoint.dev/proxies";
const VERSION: &str = "v1:";

/// Of all in `spec` that shapes the proxy. It is a stored format: another result rolls every workload.
pub(crate) fn of_spec(spec: &AuthProxyWorkloadSpec) -> String {
    let settings = spec.settings();
    let settings = ProxyContainer {
        rollout_strategy: None,
        refresh_strategy: settings.refresh_strategy.filter(|it| *it != RefreshStrategy::Background),
        ..settings.clone()
    };
    short(&json!([spec.instances, settings]))
}

/// The digest that a pod with these `annotations` records for one of its containers.
pub(crate) fn recorded<'a>(annotations: &Texts<'a>, container: &str) -> Option<&'a str> {
    entries(annotations).find_map(|(name, digest)| (name == container).then_some(digest))
}

/// The containers that it records, each with its digest.
pub(super) fn entries<'a>(annotations: &Texts<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let entries = annotations.get(ANNOTATION).and_then(|text| text.strip_prefix(VERSION));
    entries.unwrap_or_default().split(',').filter_map(|entry| entry.split_once('='))
}

pub(super) fn record<'a>(entries: impl Iterator<Item = (&'a String, &'a String)>) -> String {
    let entries: Vec<_> = entries.map(|(name, digest)| format!("{name}={digest}")).collect();
    format!("{VERSION}{}", entries.join(","))
}

pub(crate) fn short(value: &Value) -> String {
    Fingerprint::default().with("proxy", value).name("")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::Proxy;

    #[test]
    fn a_digest_never_changes_and_ignores_what_does_not_reach_the_pod() {
        let digest = |changes: Value| Proxy::example("db", &changes).digest;
        assert_eq!(digest(json!({})), "hfx8vm4sgnks");
        let defaults = json!({"rolloutStrategy": "Workload", "refreshStrategy": "background"});
        assert_eq!(digest(json!({"authProxyContainer": defaults})), digest(json!({})));
        assert_eq!(digest(json!({"workloadSelector": {"name": "other"}})), digest(json!({})));
        assert_ne!(digest(json!({"authProxyContainer": {"quiet": true}})), digest(json!({})));
    }
}
