//! A Graph's status. No I/O.

use std::collections::HashSet;

use reconcile_core::{
    object::Object,
    prune::ADOPTED_ANNOTATION,
    status::{Conditions, Truth},
};

use crate::{
    account::Account,
    api::{GraphStatus, ManagedResource},
    children::{Findings, Reason},
    names::label,
};

const ACCEPTED: &str = "Accepted";
const CONVERGED: &str = "ResourcesConverged";
/// The inventory in the annotations is what finds children, so this list may be cut.
const MOST_LISTED: usize = 1000;

pub fn accepted(conditions: &mut Conditions, graph: &graph_compiler::Graph) {
    let warnings = graph.warnings().map(|all| format!(", with warnings: {all}"));
    let message =
        format!("its {} nodes compile{}", graph.nodes().len(), warnings.unwrap_or_default());
    conditions.set(ACCEPTED, Truth::True, "Compiled", &message);
}

/// Sets the conditions from how the pass ended, and returns the reason.
pub fn conclude(conditions: &mut Conditions, cause: Option<&(Reason, String)>) -> &'static str {
    let (kind, truth, reason) = match cause.map(|(reason, _)| reason) {
        None => (CONVERGED, Truth::True, "Applied"),
        Some(Reason::NoGraph) => (ACCEPTED, Truth::False, "InvalidGraph"),
        Some(Reason::NoAccount) => (CONVERGED, Truth::False, "AccountUnavailable"),
        Some(Reason::Suspended) => (CONVERGED, Truth::False, "ReconciliationSuspended"),
        Some(Reason::NotReady | Reason::ResourceDeleting) => {
            (CONVERGED, Truth::False, "WaitingForReadiness")
        }
        Some(Reason::DataPending) => (CONVERGED, Truth::False, "DataPending"),
        Some(Reason::UnderDeletion) => (CONVERGED, Truth::False, "UnderDeletion"),
        Some(Reason::Unmanaged | Reason::ExpressionFailed | Reason::ResourceFailed) => {
            (CONVERGED, Truth::False, "ApplyFailed")
        }
    };
    let message = cause.map_or("every node is applied and ready", |(_, why)| why);
    if conditions.current().is_empty() && !conditions.keep(ACCEPTED) {
        conditions.set(ACCEPTED, Truth::Unknown, "AwaitingReconciliation", "");
    }
    conditions.set(CONVERGED, Truth::Unknown, "AwaitingReconciliation", "");
    conditions.set(kind, truth, reason, message);
    conditions.set(
        "Ready",
        truth,
        if cause.is_some() { reason } else { "Ready" },
        cause.map_or("", |_| message),
    );
    reason
}

/// Until a walk is complete, the objects that it did not reach stay listed.
pub fn record(status: &mut GraphStatus, findings: &Findings, account: &Account) {
    let mut listed: Vec<ManagedResource> = findings.children.iter().map(entry).collect();
    if !findings.is_complete {
        let identity =
            |it: &ManagedResource| (it.kind.clone(), it.namespace.clone(), it.name.clone());
        let reached: HashSet<_> = listed.iter().map(identity).collect();
        let nodes: HashSet<String> = listed.iter().map(|it| it.node_id.clone()).collect();
        let earlier = std::mem::take(&mut status.managed_resources).into_iter();
        listed.extend(
            earlier.filter(|it| !reached.contains(&identity(it)) && !nodes.contains(&it.node_id)),
        );
    }
    listed.truncate(MOST_LISTED);
    status.managed_resources = listed;
    status.contributions = findings.ledger.patches.iter().cloned().collect();
    status.finished_jobs = findings.ledger.finished_text();
    status.applied_service_account = Some(account.user());
}

fn entry(child: &Object) -> ManagedResource {
    ManagedResource {
        node_id: child.label(label::NODE_ID).unwrap_or_default().to_owned(),
        api_version: child["apiVersion"].as_str().unwrap_or_default().to_owned(),
        kind: child.kind_name().to_owned(),
        namespace: child.namespace().map(str::to_owned),
        name: child.name().to_owned(),
        // The UID is taken as proof that the Graph made it.
        uid: child.annotation(ADOPTED_ANNOTATION).is_none().then(|| child.uid().to_owned()),
    }
}
