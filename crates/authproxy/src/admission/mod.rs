//! The three webhooks. Their names and paths are the Cloud SQL Auth Proxy Operator's, so that they replace its own.

mod pods;
mod specs;

use std::{future::ready, sync::Arc};

use operator_shell::webhook::{Phase, Verdict, Webhook};
use serde_json::{Value, json};

use self::pods::Injector;
use crate::{api::GROUP, caches::Caches, inject::Defaults};

const PREFIX: &str = "cloud-sql-proxy-operator";
/// Lets metadata, and above all the finalizer, be edited while the controller is down.
const SPEC_CHANGES: &str = "oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec";

pub(crate) fn webhooks(
    caches: Arc<Caches>,
    defaults: Defaults,
    excluded: &[String],
) -> Vec<Webhook> {
    let injector = Arc::new(Injector { caches: Arc::clone(&caches), defaults });
    let mut pods = settings("pods.proxy.cloudsql.google.com", "Ignore", "", "pods", &["CREATE"]);
    if !excluded.is_empty() {
        let rule =
            json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": excluded});
        pods["namespaceSelector"] = json!({"matchExpressions": [rule]});
    }
    let specs = |name: &str| {
        let mut specs = settings(name, "Fail", GROUP, "authproxyworkloads", &["CREATE", "UPDATE"]);
        specs["matchConditions"] = json!([{"name": "spec-changes", "expression": SPEC_CHANGES}]);
        specs
    };
    let unreadable =
        |error| Verdict::fail(format!("the object is not an AuthProxyWorkload: {error}"));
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
            move |request| ready(specs::default(&request).unwrap_or_else(unreadable)),
        ),
        Webhook::new(
            Phase::Validating,
            format!("{PREFIX}-validating-webhook-configuration"),
            "/validate-cloudsql-cloud-google-com-v1-authproxyworkload",
            specs("vauthproxyworkload.kb.io"),
            move |request| ready(specs::validate(&caches, &request).unwrap_or_else(unreadable)),
        ),
    ]
}

fn settings(name: &str, on_failure: &str, group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": on_failure,
        "timeoutSeconds": 10,
        "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": verbs}],
    })
}
