//! What the Cloud SQL Auth Proxy Operator leaves behind: pods that record no digest, and a status that forgets nothing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    api::{AuthProxyWorkloadStatus, Placement},
    inject::{
        self,
        container::{self, FLAG_PREFIX},
        digest::short,
    },
    proxy::Proxy,
    view,
};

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

/// Whether a status of ours lists `workload`. One that stopped matching before we came is left as it was found, and our
/// predecessor's status lists those too.
pub(crate) fn was_selected_since(status: &AuthProxyWorkloadStatus, workload: &str) -> bool {
    status.observed_generation.is_some()
        && status.workload_status.iter().any(|it| it.name == workload)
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
    pub fn of(container: &view::Container<'_>) -> Self {
        let image = container.image.split('@').next().unwrap_or_default();
        let (mut listeners, mut flags, mut offers) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for argument in &container.args {
            let (connection, query) = argument.split_once('?').unwrap_or((argument, ""));
            let options = query.split('&').filter(|option| !option.ends_with("=false"));
            let (ports, options): (Vec<_>, Vec<_>) =
                options.partition(|it| it.starts_with("port="));
            offers.extend(ports.iter().map(|port| format!("{connection}?{port}")));
            listeners.insert((connection, options));
        }
        for &view::Variable { name, value } in &container.env {
            match name.strip_prefix(FLAG_PREFIX) {
                Some(flag) if INCIDENTAL_FLAGS.contains(&flag) => {}
                Some(flag) => flags.extend([(flag, value)]),
                None => offers.extend([name.to_owned()]),
            }
        }
        Self { settings: short(&json!([image.rsplit('/').next(), listeners, flags])), offers }
    }

    /// What `proxy` asks of its container, unless it fits in no pod.
    pub fn wanted(proxy: &Proxy, default_image: &str) -> Option<Self> {
        let layout = inject::lay_out(&[proxy], &[]).ok()?;
        let slot = layout.slots.first()?;
        let pod_context = container::PodContext::default();
        let built = container::build(slot, default_image, Placement::Container, &pod_context);
        let ports = slot.listeners.iter().filter_map(|(instance, _)| {
            Some(format!("{}?port={}", instance.connection_string, instance.port?))
        });
        let names = slot.variables.iter().map(|(name, _)| (*name).to_owned());
        let offers = ports.chain(names.filter(|name| !name.starts_with(FLAG_PREFIX))).collect();
        Some(Self { offers, ..Self::of(&view::read(&built)) })
    }

    pub fn satisfies(&self, wanted: &Self) -> bool {
        self.settings == wanted.settings && self.offers.is_superset(&wanted.offers)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_signature_sees_settings_but_not_mirrors_chosen_ports_or_neighbours() {
        let running = Signature::of(&view::read(&json!({
            "image": "mirror.example.com/proxy:1@sha256:0", "args": ["p:r:i?port=5003&private-ip=false"],
            "env": [{"name": "CSQL_PROXY_HTTP_PORT", "value": "9803"}, {"name": "DB_PORT"}, {"name": "OTHER_PORT"}],
        })));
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
