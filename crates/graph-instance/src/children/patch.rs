//! A Graph's `patch` nodes, which set fields on objects that are not its children.

use graph_compiler::{Node, Purpose};
use reconcile_core::{
    apply::{self, Receipt, Receipts},
    driver::{Context, Error, Query},
    fingerprint::Fingerprint,
    object::{GroupKind, Key, Kind, Object, Objects},
};
use serde_json::{Value, json};

use super::{
    Access, Assignment,
    plan::{State, Walk},
};
use crate::{api::Contribution, compiler::NodeFacts};

/// Each takes some 120 bytes of an annotation, and those that they replace as many again.
pub const MOST_PATCHES: usize = 300;
const MANAGER_PREFIX: &str = "kro-graphengine.patch.";

/// How the field managers of a Graph's patches begin. It depends on the Graph's name and not its
/// UID, so that a restored Graph still owns its fields, and a copy owns none.
pub fn manager_prefix(graph: &Object) -> String {
    let digest = Fingerprint::default().with("graph", &graph.key().to_string().into()).name("");
    format!("{MANAGER_PREFIX}{digest}.")
}

fn manager(graph: &Object, node: &Node) -> String {
    manager_prefix(graph) + &Fingerprint::default().with("node", &json!(node.id())).name("")
}

/// Whether `entry` is a patch of `object`.
pub fn is_of(entry: &Contribution, object: &Object) -> bool {
    GroupKind::of_api_version(&entry.api_version, &entry.kind) == object.group_kind()
        && (&*entry.namespace, &*entry.name)
            == (object.namespace().unwrap_or_default(), object.name())
}

/// The entry that must be on record before `fields` are set.
pub fn entry(graph: &Object, node: &Node, fields: &Value) -> Contribution {
    let (gvk, key) = (&node.kind().gvk, Key::of(fields));
    Contribution {
        api_version: gvk.api_version(),
        kind: gvk.kind.clone(),
        namespace: key.namespace().unwrap_or_default().to_owned(),
        name: key.name().to_owned(),
        subresource: fields.get("status").map(|_| "status".to_owned()).unwrap_or_default(),
        field_manager: manager(graph, node),
    }
}

/// Sets `fields`, unless a receipt shows that they are set. `None` if their object does not exist.
pub async fn apply(
    context: &Context,
    access: &Access,
    (entry, facts): (&Contribution, &NodeFacts),
    fields: &Value,
    known: &Receipts,
) -> Result<Option<(Object, Receipt)>, Error> {
    let watched = access.watch(context, &facts.kind, Query::Named(Key::of(fields)));
    let Some(target) = watched.read().await?.pop() else { return Ok(None) };
    let objects = access.through(Objects::new(context.client(), facts.kind.clone()));
    let contribution = contribution(entry, &objects, &target).confidential(facts.confidential);
    let applier = context.applier().await?;
    if let Some(receipt) = contribution.proven(applier, fields, known) {
        return Ok(Some((target, receipt)));
    }
    let subject = format!("the patch {} of {target}", entry.field_manager);
    if let Err(fight) = context.guard().admit(&subject, fields, Vec::new) {
        context.metrics().slowed(&fight);
        context.requeue_after(fight.retry_after);
        return Err(Error::Fight(fight));
    }
    let sent = contribution.apply(applier, fields).await;
    let receipt = sent.inspect_err(|_| context.guard().refund(&subject))?;
    Ok(Some((target, receipt)))
}

/// Takes back the recorded patches that no node wants, or could still want.
pub async fn withdraw_unwanted(
    context: &Context,
    walk: &mut Walk,
    assignment: &Assignment<'_>,
) -> Result<(), Error> {
    if walk.fatal.is_some() || walk.ledger.patches.is_subset(&walk.patches) {
        return Ok(());
    }
    let nodes = assignment.program.graph.nodes().iter().filter(|it| it.purpose() == Purpose::Patch);
    let states: Vec<(String, &State)> = nodes
        .map(|node| (manager(context.object(), node), &walk.planner.states[node.index()]))
        .collect();
    // A renamed node may have failed just because its old name still owns the fields.
    let has_had_its_turn = |state: &State| state.is_settled() || matches!(state, State::Failed(_));
    let is_unwanted = |entry: &&Contribution| match states
        .iter()
        .find(|(manager, _)| *manager == entry.field_manager)
    {
        Some((_, state)) => state.is_settled(),
        None => states.iter().all(|(_, state)| has_had_its_turn(state)),
    };
    let unwanted = walk.ledger.patches.difference(&walk.patches).filter(is_unwanted);
    let unwanted: Vec<Contribution> = unwanted.cloned().collect();
    if !unwanted.is_empty() {
        assignment.confirm(context).await?;
    }
    for entry in unwanted {
        match withdraw(context, &assignment.access, &entry).await {
            Ok(()) => drop(walk.ledger.patches.remove(&entry)),
            Err(error) => walk.prune_failures.push(error.to_string()),
        }
    }
    Ok(())
}

/// Gives up the fields of one patch, from its entry alone.
pub async fn withdraw(
    context: &Context,
    access: &Access,
    entry: &Contribution,
) -> Result<(), Error> {
    let (key, client) = (Key::new(Some(&entry.namespace), &entry.name), context.client());
    // An entry can be edited, so it must not be able to name just anyone's fields.
    if !entry.field_manager.starts_with(MANAGER_PREFIX) || !key.is_addressable() {
        return Ok(());
    }
    let wanted = GroupKind::of_api_version(&entry.api_version, &entry.kind);
    let Some(kind) = Kind::discover(&client, &wanted, None).await? else { return Ok(()) };
    let objects = access.through(Objects::new(client.clone(), kind));
    let target = match objects.get_live(&key).await {
        // The account's rights go with its namespace, and so does all that it patched there.
        Err(error) if error.code() == Some(403) && is_leaving(context, &entry.namespace).await => {
            None
        }
        found => found?,
    };
    match target {
        Some(target) => Ok(contribution(entry, &objects, &target).withdraw().await?),
        None => Ok(()),
    }
}

/// Whether `namespace` is the Graph's own, and is being deleted.
async fn is_leaving(context: &Context, namespace: &str) -> bool {
    let namespaces = Objects::of::<k8s_openapi::api::core::v1::Namespace>(context.client());
    context.object().namespace() == Some(namespace)
        && matches!(namespaces.get_live(&Key::new(None, namespace)).await, Ok(Some(it)) if it.is_terminating())
}

fn contribution<'a>(
    entry: &'a Contribution,
    objects: &'a Objects,
    target: &'a Object,
) -> apply::Contribution<'a> {
    apply::Contribution::new(objects, target, &entry.field_manager)
        .to_status(entry.subresource == "status")
}
