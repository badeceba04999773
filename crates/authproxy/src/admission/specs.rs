//! The defaulting and validating webhooks of AuthProxyWorkload.

use kube::core::{
    Status,
    response::{StatusCause, StatusDetails},
};
use operator_shell::webhook::{Request, Verdict};
use reconcile_core::object::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{AuthProxyWorkloadSpec, GROUP},
    caches::Caches,
    inject::{self, Refusal},
    proxy::Proxy,
    select::Selection,
    validate::{self, FieldError},
    view,
};

const MAX_WARNINGS: usize = 5;

/// Leaves out the status, which may be huge.
#[derive(Deserialize)]
struct Submitted {
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    spec: Value,
}

impl Submitted {
    fn name(&self) -> &str {
        view::read::<view::Metadata<'_>>(&self.metadata).name
    }

    fn typed_spec(&self) -> serde_json::Result<AuthProxyWorkloadSpec> {
        Option::deserialize(&self.spec).map(Option::unwrap_or_default)
    }

    fn faults(&self, request: &Request) -> serde_json::Result<Vec<FieldError>> {
        let old = request.old_object::<Self>()?;
        if old.as_ref().is_some_and(|old| old.spec == self.spec) {
            return Ok(Vec::new());
        }
        // An unreadable old spec never selected anything, so there is nothing that must not change.
        let old = old.and_then(|old| old.typed_spec().ok());
        Ok(validate::faults(self.name(), &self.typed_spec()?, old.as_ref()))
    }
}

/// The schema supplies the defaults for absent fields, which leaves only an empty `rolloutStrategy`.
pub(super) fn default(request: &Request) -> serde_json::Result<Verdict> {
    const STRATEGY: &str = "/authProxyContainer/rolloutStrategy";
    let mut submitted: Submitted = request.object()?;
    let mut patch = Vec::new();
    if let Some(strategy) = submitted.spec.pointer_mut(STRATEGY).filter(|strategy| **strategy == "")
    {
        *strategy = "Workload".into();
        patch.push(json!({"op": "replace", "path": format!("/spec{STRATEGY}"), "value": strategy}));
    }
    // The schema check comes before the validating webhook, and would report only the faults that it knows.
    let faults = submitted.faults(request).unwrap_or_default();
    let fails_schema = faults.iter().any(|fault| fault.fails_schema);
    Ok(if fails_schema { refuse(submitted.name(), &faults) } else { Verdict::patch(&patch) })
}

pub(super) fn validate(caches: &Caches, request: &Request) -> serde_json::Result<Verdict> {
    let submitted: Submitted = request.object()?;
    let faults = submitted.faults(request)?;
    if !faults.is_empty() {
        return Ok(refuse(submitted.name(), &faults));
    }
    let object = json!({"kind": "AuthProxyWorkload", "metadata": submitted.metadata, "spec": submitted.spec});
    let proxy = Proxy::read(&Object::new(object));
    if !request.dry_run {
        caches.proxies.expect(&request.namespace, &proxy);
    }
    Ok(Verdict::allow().warn(clashes(caches, &request.namespace, &proxy)))
}

/// Clashes are warnings, not faults: moving a port from one object to another must be possible in either order.
fn clashes(caches: &Caches, namespace: &str, proxy: &Proxy) -> Vec<String> {
    if let Err(refusal) = inject::lay_out(&[proxy], &[]) {
        return vec![format!("every selected pod will be refused: {refusal}")];
    }
    let rules_out = |named: &Selection, other: &Selection| {
        let known = named.name.as_ref().filter(|_| named.kind == other.kind);
        let known = known.and_then(|name| caches.members.get(namespace, &named.kind, name));
        known.is_some_and(|member| !member.matches(other))
    };
    let others = caches.proxies.get(namespace);
    let neighbours = others.iter().filter(|other| {
        let selections = proxy.selection.as_ref().zip(other.selection.as_ref());
        proxy.may_share_pods_with(other)
            && !selections.is_some_and(|(a, b)| rules_out(a, b) || rules_out(b, a))
    });
    let conflicts = neighbours.flat_map(|other| match inject::lay_out(&[proxy, other], &[]) {
        Err(Refusal::Conflicts(conflicts)) => conflicts,
        _ => Vec::new(),
    });
    let between_both = conflicts.filter(|conflict| !conflict.is_internal());
    between_both
        .take(MAX_WARNINGS)
        .map(|conflict| format!("{conflict}; a pod that both select will be refused"))
        .collect()
}

/// Answers as the API server does for an invalid object.
fn refuse(name: &str, faults: &[FieldError]) -> Verdict {
    let listed: Vec<_> = faults.iter().map(FieldError::to_string).collect();
    let message = format!("AuthProxyWorkload.{GROUP} {name:?} is invalid: [{}]", listed.join(", "));
    let cause = |fault: &FieldError| StatusCause {
        reason: "FieldValueInvalid".into(),
        message: fault.message.clone(),
        field: fault.path.clone(),
    };
    Verdict::deny(Status::failure(&message, "Invalid").with_code(422).with_details(StatusDetails {
        name: name.into(),
        group: GROUP.into(),
        kind: "AuthProxyWorkload".into(),
        uid: String::new(),
        causes: faults.iter().map(cause).collect(),
        retry_after_seconds: 0,
    }))
}
