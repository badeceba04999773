//! The labels and annotations that every child carries.

use std::{cell::LazyCell, sync::Arc};

use graph_compiler::{EVERY_ITEM, Evaluation, Graph, Instructions, Node, Path, Segment};
use reconcile_core::{
    apply::{self, Step},
    object::{GroupKind, Key, Kind, Object},
    prune::{ADOPT_ANNOTATION, ApplySet, DELETION_POLICY_ANNOTATION, Parent},
};
use serde_json::Value;

use super::{
    nesting::Nesting,
    parent::{as_input, marks_a_parent},
};
use crate::{
    kinds::kind_of,
    names::{TOOL, VERSION, annotation, label, label_value, manager},
};

/// What a released child loses, so that nothing mistakes it for a member.
const MEMBER_LABELS: [&str; 12] = [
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

/// The set of an instance's children. `graphs` add the policies in their templates, which a child may
/// not have been given yet.
pub fn set_of<'a>(instance: &Object, graphs: impl IntoIterator<Item = &'a Arc<Graph>>) -> ApplySet {
    let kept = graphs.into_iter().flat_map(|graph| kept_nodes(instance, graph)).collect();
    ApplySet::of(instance, manager::CHILDREN)
        .with_member_labels(MEMBER_LABELS)
        .with_member_annotations([annotation::APPLY_ORDER, annotation::NESTING])
        .with_policy_annotation(annotation::DELETION_POLICY)
        .keeping(label::NODE_ID, kept)
        .traced_by(instance_of)
}

/// A policy that cannot be worked out from the instance alone counts once a child has it.
fn kept_nodes(instance: &Object, graph: &Arc<Graph>) -> Vec<String> {
    let evaluation = LazyCell::new(|| Evaluation::new(Arc::clone(graph), as_input(instance)));
    let is_kept = |node: &&Node| {
        let keys = [annotation::DELETION_POLICY, DELETION_POLICY_ANNOTATION].into_iter();
        let mut policies = keys
            .filter(|key| node.names_annotation(key))
            .filter_map(|key| evaluation.annotation(node, key));
        policies.any(|policy| policy != "Delete")
    };
    graph
        .nodes()
        .iter()
        .filter(|node| node.makes_objects())
        .filter(is_kept)
        .map(|node| label_value(node.id()))
        .collect()
}

/// The instance that a child's labels name.
fn instance_of(child: &Object) -> Option<Parent> {
    let group = child.label(label::INSTANCE_GROUP).unwrap_or("kro.run");
    let kind = GroupKind::new(group, child.label(label::INSTANCE_KIND)?);
    let key = Key::new(child.label(label::INSTANCE_NAMESPACE), child.label(label::INSTANCE_NAME)?);
    Some(Parent::new(kind, key, child.label(label::INSTANCE_ID)?))
}

/// Tells children that are instances how deep they are.
pub fn nest(manifests: &mut [Value], nesting: Nesting) {
    for manifest in manifests {
        merge(manifest, "annotations", [(annotation::NESTING, nesting.to_string())]);
    }
}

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
        // Adopting is the author's to ask for, and not that of a user whose annotations are copied.
        if let Some(Value::Object(annotations)) = manifest.pointer_mut("/metadata/annotations")
            && !node.names_annotation(ADOPT_ANNOTATION)
        {
            annotations.remove(ADOPT_ANNOTATION);
        }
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
    let (set, child) = (set_of(instance, None), kind_of(node.kind()));
    manifests
        .iter_mut()
        .try_for_each(|manifest| apply::prepare(manifest, &child, Some(&set)).map(drop))
}

/// The paths that only a create sets, in the form in which the object is sent.
pub fn initial_fields(instructions: &Instructions, kind: &Kind) -> Vec<Vec<Step>> {
    let is_secret = kind.group().is_empty() && kind.name() == "Secret";
    let step = |(depth, segment): (usize, &Segment)| match segment {
        Segment::Index(at) => Step::Item(*at),
        Segment::Key(key) if **key == *EVERY_ITEM => Step::Items,
        Segment::Key(key) if is_secret && depth == 0 && **key == *"stringData" => {
            Step::Field("data".into())
        }
        Segment::Key(key) => Step::Field(key.to_string()),
    };
    let steps = |path: &Path| path.segments().iter().enumerate().map(step).collect();
    instructions.initial_fields.iter().map(steps).collect()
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
        map.retain(|key, _| !marks_a_parent(key) && key != annotation::NESTING);
        map.extend(entries.into_iter().map(|(key, value)| (key.to_owned(), value.into())));
    }
}
