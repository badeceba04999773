//! What the controller would do, or is waiting for, worked out with its own decisions.
//!
//! Nothing here changes a cluster. Writes are sent only as dry runs.

mod changes;
mod fields;
mod installed;
mod refusal;
mod tree;

use graph_compiler::{Node, Reference};
use kube::Client;
use reconcile_core::{
    object::{ApiError, Key, Kind, Object, Objects},
    prune::{ApplySet, Inventory, Member},
};

pub use self::{
    changes::{Action, Change, Subject, changes},
    fields::FieldChange,
    installed::{Installed, Revision},
    refusal::{Findings, check},
    tree::{Branch, Health, Leaf, tree},
};
use crate::children::plan::{State, Walk};
pub use crate::{
    children::parent::is_suspended,
    rollout::{ROLLED_OUT, Stage},
};

/// Reads what a reference asks for, and tells the walk.
async fn read(client: &Client, node: &Node, wanted: &Reference, walk: &mut Walk) -> Vec<Object> {
    let objects =
        Objects::new(client.clone(), walk.planner.program.nodes[node.index()].kind.clone());
    let (found, key) = match wanted {
        Reference::Named { namespace, name } => {
            let key = Key::new(namespace.as_deref(), name);
            (objects.get_live(&key).await.map(Vec::from_iter), Some(key))
        }
        Reference::Selected { namespace, selector } => {
            (objects.list_live(namespace.as_deref(), &selector.to_string()).await, None)
        }
    };
    let state = match (&found, key) {
        (Err(error), _) => State::failed(node, error),
        (Ok(found), Some(key)) if found.is_empty() => State::missing(node, &key),
        _ => State::Observed,
    };
    let found = found.unwrap_or_default();
    walk.planner.observe(node.index(), &found, state);
    found
}

/// The metadata of the instance's present children.
async fn members(
    client: &Client,
    set: &ApplySet,
    instance: &Object,
    walk: &Walk,
) -> Result<Vec<Member>, ApiError> {
    let (inventory, mut kinds) = (Inventory::salvage(instance), Vec::new());
    for wanted in inventory.kinds() {
        let mut known = walk.planner.program.nodes.iter().map(|facts| &facts.kind);
        let kind = match known.find(|kind| kind.group_kind() == *wanted) {
            Some(kind) => Some(kind.clone()),
            None => Kind::discover(client, wanted, None).await?,
        };
        kinds.extend(kind.map(|kind| Objects::new(client.clone(), kind)));
    }
    let mut members = set.list(&kinds, &inventory).await?;
    members.retain(|member| set.has_member(&member.object));
    Ok(members)
}
