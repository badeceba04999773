//! Owner references.

use serde_json::{Value, json};

use super::{Key, Kind, Object};

impl Object {
    /// `metadata.ownerReferences`.
    pub fn owners(&self) -> impl Iterator<Item = &Value> {
        self.metadata_list("ownerReferences").iter()
    }

    /// The owner reference marked as the controller.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().find(|owner| owner["controller"] == true)
    }

    /// Whether this very `owner`, and not another of its name, is the controller.
    pub fn is_controlled_by(&self, owner: &Self) -> bool {
        self.controller().is_some_and(|reference| reference["uid"] == owner.uid())
    }

    /// The key and UID of its first owner of this kind, in any version.
    pub fn owner_of_kind(&self, kind: &Kind) -> Option<(Key, &str)> {
        let reference = self.owners().find(|reference| {
            let api_version = reference["apiVersion"].as_str().unwrap_or_default();
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            reference["kind"] == kind.name() && group == kind.group()
        })?;
        let namespace = self.namespace().filter(|_| kind.is_namespaced());
        Some((Key::new(namespace, reference["name"].as_str()?), reference["uid"].as_str()?))
    }

    /// The owner reference that makes this object another's controller.
    pub fn controller_reference(&self) -> Value {
        json!({
            "apiVersion": self["apiVersion"],
            "kind": self["kind"],
            "name": self.name(),
            "uid": self.uid(),
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{Node, Pod};

    use super::*;

    #[test]
    fn an_owner_is_found_by_group_and_kind_and_in_its_own_scope() {
        let owner = |api_version, kind, uid| {
            let metadata = json!({"name": "a", "uid": uid});
            Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
        };
        let (lookalike, node) = (owner("example.com/v1", "Pod", "1"), owner("v1", "Node", "2"));
        let references = [lookalike.controller_reference(), node.controller_reference()];
        let child =
            Object::new(json!({"metadata": {"namespace": "ns", "ownerReferences": references}}));
        assert_eq!(child.owner_of_kind(&Kind::of::<Node>()), Some((Key::new(None, "a"), "2")));
        assert_eq!(child.owner_of_kind(&Kind::of::<Pod>()), None);
        assert!(child.is_controlled_by(&lookalike));
        assert!(!child.is_controlled_by(&owner("example.com/v1", "Pod", "3")));
    }
}
