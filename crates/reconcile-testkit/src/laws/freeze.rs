//! An admission policy that refuses the controller's writes to all but the object itself.

use kube::api::PostParams;
use serde_json::{Value, json};

use super::Run;
use super::object::Id;
use crate::{OrFail, eventually};

/// What the server answers.
pub(super) const REFUSAL: &str = "frozen by the law check";
const API: &str = "admissionregistration.k8s.io/v1";
/// The policy refuses this name to everyone, which shows when it is in force.
const PROBE: &str = "law-probe";

pub(super) async fn freeze(run: &Run<'_>) {
    for object in policy(run).await {
        run.scope.apply(object).await;
    }
    wait_until(run, true).await;
}

pub(super) async fn thaw(run: &Run<'_>) {
    for object in policy(run).await {
        Id::of(&object).delete(&run.scope).await;
    }
    wait_until(run, false).await;
}

async fn policy(run: &Run<'_>) -> [Value; 2] {
    let (name, (_, plural)) = (run.scope.name(), run.id.resource(&run.scope).await);
    // A controller may also act as an account of the namespace.
    let allowed = format!(
        "object.metadata.name != {PROBE:?} && (request.userInfo.username != {:?} \
         && !request.userInfo.username.startsWith('system:serviceaccount:{name}:') \
         || request.resource.resource in ['events', 'leases'] \
         || request.resource.resource == {plural:?} && object.metadata.name == {:?})",
        run.user.name(),
        run.id.name,
    );
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [{
                "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"],
                "operations": ["CREATE", "UPDATE"], "scope": "Namespaced",
            }],
        },
        "validations": [{"expression": allowed, "message": REFUSAL, "reason": "Forbidden"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(
        |(kind, spec)| json!({"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}),
    )
}

async fn wait_until(run: &Run<'_>, frozen: bool) {
    let maps = run.scope.api("v1", "ConfigMap").await;
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PROBE}});
    let probe = serde_json::from_value(probe).or_fail("build a probe");
    let dry_run = PostParams { dry_run: true, field_manager: None };
    eventually("the server to notice the admission policy", || async {
        match maps.create(&dry_run, &probe).await {
            Ok(_) if !frozen => Ok(()),
            Err(error) if frozen && error.to_string().contains(REFUSAL) => Ok(()),
            answer => Err(format!("{answer:?}")),
        }
    })
    .await;
}
