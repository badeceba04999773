//! Objects and worlds for unit tests.

use serde_json::{Value, json, value::to_raw_value};

use super::{
    checks::Finding,
    document::Document,
    identity::{Kind, Time},
    world::{Thresholds, World},
};

/// An object in the namespace `test`, whose UID is its name. `kind` is as in `apps/v1 Deployment`.
#[expect(clippy::needless_pass_by_value, reason = "callers write it in place")]
pub fn object(kind: &str, name: &str, rest: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let metadata = json!({"namespace": "test", "name": name, "uid": name});
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), &rest)
}

/// An object that belongs to the one called `owner`.
pub fn child(kind: &str, name: &str, owner_kind: &str) -> Value {
    let (api_version, owner_kind) = owner_kind.split_once(' ').unwrap();
    let owner =
        json!({"apiVersion": api_version, "kind": owner_kind, "name": "owner", "uid": "owner"});
    object(kind, name, json!({"metadata": {"ownerReferences": [owner]}}))
}

pub fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn kind_of(object: &Value) -> Kind {
    Kind::new(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap())
}

pub fn with_document<T>(object: &Value, then: impl FnOnce(&Document) -> T) -> T {
    then(&Document::parse(&kind_of(object), &to_raw_value(object).unwrap()).unwrap())
}

/// A world that has listed each kind, and is watching it.
#[derive(Default)]
pub struct Staged(pub World);

pub fn world_of(objects: &[Value]) -> Staged {
    let mut world = Staged::default();
    for object in objects {
        world.put(object, 0);
    }
    world
}

impl Staged {
    fn shelf(&mut self, object: &Value) -> usize {
        let kind = kind_of(object);
        self.0.shelves().iter().position(|shelf| shelf.kind == kind).unwrap_or_else(|| {
            let index = self.0.add_shelf(kind);
            self.0.end_list(index, 0);
            self.0.shelf(index).begin_watch();
            index
        })
    }

    pub fn put(&mut self, object: &Value, now: Time) {
        let index = self.shelf(object);
        self.0.put(index, &to_raw_value(object).unwrap(), now);
    }

    pub fn delete(&mut self, object: &Value, now: Time) {
        let index = self.shelf(object);
        self.0.delete(index, &to_raw_value(object).unwrap(), now);
    }

    pub fn findings(&self, now: Time) -> Vec<Finding> {
        self.0.findings(Thresholds { stuck_after: 300, pile_size: 50 }, now).0
    }
}
