//! The labels and annotations that every child carries.

use graph_compiler::Node;
use reconcile_core::{
    apply,
    object::{Kind, Object},
    prune::ApplySet,
};
use serde_json::Value;

use super::parent::marks_a_parent;
use crate::{
    kinds::kind_of,
    names::{TOOL, VERSION, annotation, label, label_value, manager},
};

/// What a released child loses, so that nothing mistakes it for a member.
pub const MEMBER_LABELS: [&str; 12] = [
    label::OWNED,
    label::VERSION,
    label::INSTANCE_ID,
    label::INSTANCE_NAME,
    label::INSTANCE_NAMESPACE,
    label::INSTANCE_GROUP,
    label::INSTANCE_VERSION,
    label::INSTANCE_KIND,
    label::NODE_ID,
    label::COLLECTION_INDEX,
    label::COLLECTION_SIZE,
    label::MANAGED_BY,
];

/// Marks the rendered objects of `node` as children of `instance`, which is of kind `kind`.
pub fn stamp(manifests: &mut [Value], node: &Node, instance: &Object, kind: &Kind) {
    let mut shared = vec![
        (label::OWNED, "true".to_owned()),
        (label::VERSION, VERSION.to_owned()),
        (label::MANAGED_BY, TOOL.to_owned()),
        (label::INSTANCE_ID, instance.uid().to_owned()),
        (label::INSTANCE_NAME, label_value(instance.name())),
        (label::INSTANCE_GROUP, label_value(kind.group())),
        (label::INSTANCE_VERSION, kind.version().to_owned()),
        (label::INSTANCE_KIND, kind.name().to_owned()),
        (label::NODE_ID, label_value(node.id())),
    ];
    shared.extend(instance.namespace().map(|name| (label::INSTANCE_NAMESPACE, name.to_owned())));
    if node.is_collection() {
        shared.push((label::COLLECTION_SIZE, manifests.len().to_string()));
    }
    for (index, manifest) in manifests.iter_mut().enumerate() {
        let position = node.is_collection().then(|| (label::COLLECTION_INDEX, index.to_string()));
        merge(manifest, "labels", shared.iter().cloned().chain(position));
        merge(manifest, "annotations", [(annotation::APPLY_ORDER, node.apply_order().to_string())]);
    }
}

/// Gives the rendered objects of `node` the form in which the controller first applies them for
/// `instance`, which is of kind `kind`. It makes no request.
///
/// # Errors
/// If an object could not be applied, such as a Secret whose `stringData` holds a number.
pub fn prepare_children(
    manifests: &mut [Value],
    node: &Node,
    instance: &Object,
    kind: &Kind,
) -> Result<(), apply::Error> {
    stamp(manifests, node, instance, kind);
    let (set, child) = (ApplySet::of(instance, manager::CHILDREN), kind_of(node.kind()));
    manifests
        .iter_mut()
        .try_for_each(|manifest| apply::prepare(manifest, &child, Some(&set)).map(drop))
}

/// Keeps the version label that a child already has, so that an upgrade rewrites nothing.
pub fn keep_version(manifest: &mut Value, live: &Object) {
    if let Some(version) = live.label(label::VERSION) {
        merge(manifest, "labels", [(label::VERSION, version.to_owned())]);
    }
}

fn merge(
    manifest: &mut Value,
    field: &str,
    entries: impl IntoIterator<Item = (&'static str, String)>,
) {
    let Some(Value::Object(metadata)) = manifest.get_mut("metadata") else { return };
    let map = metadata.entry(field).or_insert(Value::Null);
    if map.is_null() {
        *map = Value::Object(serde_json::Map::new());
    }
    // Any other shape is left for the server to refuse, with the field's name.
    if let Value::Object(map) = map {
        // Copied from the instance, these would make a child that is itself an instance fight us.
        map.retain(|key, _| !marks_a_parent(key));
        map.extend(entries.into_iter().map(|(key, value)| (key.to_owned(), value.into())));
    }
}
