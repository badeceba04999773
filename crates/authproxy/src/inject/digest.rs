//! What tells one proxy from another when their generations are equal, as after an AuthProxyWorkload is created again.
//!
//! A pod records the digest of each spec that it was injected from. The container itself would not do, since other
//! webhooks edit it and our releases differ in its details. A pod from before there were digests has a [`Signature`].

use std::collections::BTreeSet;

use reconcile_core::fingerprint::Fingerprint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    container::{self, FLAG_PREFIX},
    layout::Seat,
};
use crate::{
    api::{AuthProxyWorkloadSpec, Placement, ProxyContainer, RefreshStrategy},
    json::{array, text},
    proxy::Proxy,
};

/// A pod's annotation: `v1:`, then `CONTAINER=DIGEST` for each proxy, separated by commas.
pub(super) const ANNOTATION: &str = "fixpoint.dev/proxies";
const VERSION: &str = "v1:";
/// Flags that depend on the pod, or on the release that injected it.
const INCIDENTAL_FLAGS: [&str; 9] = [
    "HTTP_PORT",
    "HTTP_ADDRESS",
    "HEALTH_CHECK",
    "EXIT_ZERO_ON_SIGTERM",
    "QUITQUITQUIT",
    "ADMIN_PORT",
    "USER_AGENT",
    "STRUCTURED_LOGS",
    "QUIT_URLS",
];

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

/// The digest that `pod` records for one of its containers.
pub(crate) fn recorded<'a>(pod: &'a Value, container: &str) -> Option<&'a str> {
    entries(pod).find_map(|(name, digest)| (name == container).then_some(digest))
}

/// The containers that `pod` records, each with its digest.
pub(super) fn entries(pod: &Value) -> impl Iterator<Item = (&str, &str)> {
    let entries = text(&pod["metadata"]["annotations"][ANNOTATION]).strip_prefix(VERSION);
    entries.unwrap_or_default().split(',').filter_map(|entry| entry.split_once('='))
}

pub(super) fn record(seats: &[Seat<'_>]) -> String {
    let entry = |seat: &Seat<'_>| format!("{}={}", seat.proxy.container_name, seat.proxy.digest);
    format!("{VERSION}{}", seats.iter().map(entry).collect::<Vec<_>>().join(","))
}

fn short(value: &Value) -> String {
    Fingerprint::default().with("proxy", value).name("")
}

/// What a proxy container runs, without what a registry mirror, a resource policy or its neighbours would change.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Signature {
    /// A digest of its image, listeners and flags.
    settings: String,
    /// Its listeners' ports and its other variables' names, which a spec asks for only in part.
    offers: BTreeSet<String>,
}

impl Signature {
    pub fn of(container: &Value) -> Self {
        let image = text(&container["image"]).split('@').next().unwrap_or_default();
        let (mut listeners, mut flags, mut offers) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for argument in array(&container["args"]).iter().map(text) {
            let (connection, query) = argument.split_once('?').unwrap_or((argument, ""));
            let options = query.split('&').filter(|option| !option.ends_with("=false"));
            let (ports, options): (Vec<_>, Vec<_>) =
                options.partition(|it| it.starts_with("port="));
            offers.extend(ports.iter().map(|port| format!("{connection}?{port}")));
            listeners.insert((connection, options));
        }
        for variable in array(&container["env"]) {
            let name = text(&variable["name"]);
            match name.strip_prefix(FLAG_PREFIX) {
                Some(flag) if INCIDENTAL_FLAGS.contains(&flag) => {}
                Some(flag) => flags.extend([(flag, text(&variable["value"]))]),
                None => offers.extend([name.to_owned()]),
            }
        }
        Self { settings: short(&json!([image.rsplit('/').next(), listeners, flags])), offers }
    }

    /// What `proxy` asks of its container, unless it fits in no pod.
    pub fn wanted(proxy: &Proxy, default_image: &str) -> Option<Self> {
        let layout = super::lay_out(&[proxy], &[]).ok()?;
        let seat = layout.seats.first()?;
        let surroundings = container::Surroundings::default();
        let built = container::build(seat, default_image, Placement::Container, &surroundings);
        let ports = seat.listeners.iter().filter_map(|(instance, _)| {
            Some(format!("{}?port={}", instance.connection_string, instance.port?))
        });
        let names = seat.variables.iter().map(|(name, _)| (*name).to_owned());
        let offers = ports.chain(names.filter(|name| !name.starts_with(FLAG_PREFIX))).collect();
        Some(Self { offers, ..Self::of(&built) })
    }

    pub fn satisfies(&self, wanted: &Self) -> bool {
        self.settings == wanted.settings && self.offers.is_superset(&wanted.offers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_never_changes_and_ignores_what_does_not_reach_the_pod() {
        let digest = |changes: Value| Proxy::example("db", &changes).digest;
        assert_eq!(digest(json!({})), "hfx8vm4sgnks");
        let defaults = json!({"rolloutStrategy": "Workload", "refreshStrategy": "background"});
        assert_eq!(digest(json!({"authProxyContainer": defaults})), digest(json!({})));
        assert_eq!(digest(json!({"workloadSelector": {"name": "other"}})), digest(json!({})));
        assert_ne!(digest(json!({"authProxyContainer": {"quiet": true}})), digest(json!({})));
    }

    #[test]
    fn a_signature_sees_settings_but_not_mirrors_chosen_ports_or_neighbours() {
        let running = Signature::of(&json!({
            "image": "mirror.example.com/proxy:1@sha256:0", "args": ["p:r:i?port=5003&private-ip=false"],
            "env": [{"name": "CSQL_PROXY_HTTP_PORT", "value": "9803"}, {"name": "DB_PORT"}, {"name": "OTHER_PORT"}],
        }));
        let listing = |changes: Value| {
            let mut instance = json!({"connectionString": "p:r:i", "portEnvName": "DB_PORT"});
            json_patch::merge(&mut instance, &changes);
            json!({"instances": [instance]})
        };
        for (changes, same) in [
            (json!({}), true),
            (listing(json!({"port": 5003})), true),
            (listing(json!({"port": 5004})), false),
            (listing(json!({"connectionString": "p:r:j"})), false),
            (listing(json!({"privateIP": true})), false),
            (listing(json!({"hostEnvName": "DB_HOST"})), false),
            (json!({"authProxyContainer": {"image": "proxy:2"}}), false),
            (
                json!({"authProxyContainer": {"authentication": {"impersonationChain": ["a"]}}}),
                false,
            ),
        ] {
            let wanted = Signature::wanted(&Proxy::example("db", &changes), "gcr.io/proxy:1");
            assert_eq!(running.satisfies(&wanted.unwrap()), same, "{changes}");
        }
    }
}
