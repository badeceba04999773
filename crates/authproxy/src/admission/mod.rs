//! The three webhooks. Their names and paths are the Cloud SQL Auth Proxy Operator's, so that they replace its own.

mod pods;
mod specs;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use operator_shell::webhook::{Phase, Webhook};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{api::GROUP, inject::Defaults, proxy::Proxy, world::World};

const PREFIX: &str = "cloud-sql-proxy-operator";
/// How long an admitted AuthProxyWorkload is waited for. It never arrives if a later step refuses it.
const EXPECTED_FOR: Duration = Duration::from_secs(5);
/// Lets metadata, and above all the finalizer, be edited while the controller is down.
const SPEC_CHANGES: &str = "oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec";

/// A generation and a digest. An object that is created again repeats its generations.
type Version = (i64, String);

pub(crate) struct Admission {
    world: Arc<World>,
    defaults: Defaults,
    /// By namespace and name, what this replica has admitted lately.
    expected: Mutex<HashMap<(String, String), (Version, Instant)>>,
}

impl Admission {
    pub fn webhooks(
        world: Arc<World>,
        defaults: Defaults,
        excluded_namespaces: &[String],
    ) -> Vec<Webhook> {
        let injector = Arc::new(Self { world, defaults, expected: Mutex::default() });
        let validator = Arc::clone(&injector);

        let mut pods =
            settings("pods.proxy.cloudsql.google.com", "Ignore", "", "pods", &["CREATE"]);
        if !excluded_namespaces.is_empty() {
            let rule = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": excluded_namespaces});
            pods["namespaceSelector"] = json!({"matchExpressions": [rule]});
        }
        let specs = |name: &str| {
            let mut specs =
                settings(name, "Fail", GROUP, "authproxyworkloads", &["CREATE", "UPDATE"]);
            specs["matchConditions"] =
                json!([{"name": "spec-changes", "expression": SPEC_CHANGES}]);
            specs
        };
        vec![
            Webhook::new(
                Phase::Mutating,
                format!("{PREFIX}-mutating-core-webhook-configuration"),
                "/mutate-pods",
                pods,
                move |request| {
                    let injector = Arc::clone(&injector);
                    async move { injector.inject(&request).await }
                },
            ),
            Webhook::new(
                Phase::Mutating,
                format!("{PREFIX}-mutating-webhook-configuration"),
                "/mutate-cloudsql-cloud-google-com-v1-authproxyworkload",
                specs("mauthproxyworkload.kb.io"),
                |request| async move { specs::default(&request) },
            ),
            Webhook::new(
                Phase::Validating,
                format!("{PREFIX}-validating-webhook-configuration"),
                "/validate-cloudsql-cloud-google-com-v1-authproxyworkload",
                specs("vauthproxyworkload.kb.io"),
                move |request| std::future::ready(validator.validate(&request)),
            ),
        ]
    }

    fn expect(&self, namespace: &str, proxy: &Proxy) {
        let mut expected = self.expected.lock();
        expected.retain(|_, (_, since)| since.elapsed() < EXPECTED_FOR);
        let version = (proxy.generation, proxy.digest.clone());
        expected.insert((namespace.into(), proxy.name.clone()), (version, Instant::now()));
    }

    /// Whether an AuthProxyWorkload that was admitted in `namespace` has yet to reach the cache.
    fn awaits_change_in(&self, namespace: &str) -> bool {
        let mut expected = self.expected.lock();
        expected.retain(|(namespace, name), ((generation, digest), since)| {
            let arrived = || {
                self.world.proxies(namespace).iter().any(|proxy| {
                    (&proxy.name, proxy.generation, &proxy.digest) == (name, *generation, digest)
                })
            };
            since.elapsed() < EXPECTED_FOR && !arrived()
        });
        expected.keys().any(|(expected_in, _)| expected_in == namespace)
    }
}

fn settings(
    name: &str,
    failure_policy: &str,
    group: &str,
    resource: &str,
    operations: &[&str],
) -> Value {
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": failure_policy,
        "timeoutSeconds": 10,
        "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": operations}],
    })
}
