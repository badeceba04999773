//! What a workload's next pod will take, where a full quota keeps the server from saying.

use serde_json::{Value, json};

use super::Limits;
use crate::{proxy::Proxy, view};

impl Limits {
    /// The spec of a running pod, without the container of `proxy` or else `with` its present resources.
    pub fn estimate(&self, running: &Value, proxy: &Proxy, with: bool) -> Value {
        let mut spec = running.clone();
        for list in ["initContainers", "containers"] {
            if let Some(Value::Array(containers)) = spec.get_mut(list) {
                containers.retain(|container| container["name"] != proxy.container_name);
            }
        }
        let settings = proxy.spec.settings();
        let asked = match (&settings.container, &settings.resources) {
            (Some(container), _) => container["resources"].clone(),
            (None, Some(resources)) => resources.clone(),
            (None, None) => self.fit(&view::read(&spec), 1, |_| false),
        };
        if with && let Some(Value::Array(containers)) = spec.get_mut("containers") {
            containers.push(json!({"resources": self.with_defaults(&asked)}));
        }
        spec
    }

    /// As the server fills them in: a request falls back on the stated limit, and then on a range's default.
    fn with_defaults(&self, asked: &Value) -> Value {
        let mut filled = json!({"requests": {}, "limits": {}});
        let ranges = self.ranges.iter().filter(|range| range.type_ == "Container");
        let defaults = ranges.flat_map(|range| {
            [("requests", json!(range.default_request)), ("limits", json!(range.default))]
        });
        let stated = [("requests", "limits"), ("requests", "requests"), ("limits", "limits")];
        for (list, amounts) in defaults.chain(stated.map(|(to, from)| (to, asked[from].clone()))) {
            for (resource, amount) in amounts.as_object().into_iter().flatten() {
                // A whole number is a quantity too.
                filled[list][resource] =
                    if amount.is_number() { amount.to_string().into() } else { amount.clone() };
            }
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use super::{super::total, *};

    #[test]
    fn the_proxy_is_exchanged_and_gets_the_defaults() {
        let taking = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        let running = json!({"initContainers": [taking("csql-ns-db", "9")], "containers": [taking("app", "1")]});
        let range =
            json!({"type": "Container", "default": {"cpu": "4"}, "defaultRequest": {"cpu": "3"}});
        let limits =
            Limits { ranges: vec![serde_json::from_value(range).unwrap()], quotas: vec![] };
        for (resources, with, expected) in [
            (json!(null), true, [2000, 4000]),
            (json!({}), true, [4000, 4000]),
            (json!({"limits": {"cpu": 2}}), true, [3000, 2000]),
            (json!(null), false, [1000, 0]),
        ] {
            let proxy =
                Proxy::example("db", &json!({"authProxyContainer": {"resources": resources}}));
            let spec = limits.estimate(&running, &proxy, with);
            assert_eq!(
                ["requests", "limits"].map(|list| total(&view::read(&spec), list, "cpu")),
                expected,
                "{resources}"
            );
        }
    }
}
