//! Edits a pod and records each edit as a JSON patch operation, so that the patch touches nothing else.

use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub(crate) enum Operation {
    Add { path: String, value: Value },
    Replace { path: String, value: Value },
    Remove { path: String },
}

/// One object in the pod, such as its spec or a container.
pub(super) struct Editor<'a> {
    object: &'a mut Map<String, Value>,
    path: String,
    patch: &'a mut Vec<Operation>,
}

impl<'a> Editor<'a> {
    pub fn new(object: &'a mut Value, at: String, patch: &'a mut Vec<Operation>) -> Option<Self> {
        Some(Self { object: object.as_object_mut()?, path: at, patch })
    }

    pub fn items(&self, list: &str) -> &[Value] {
        self.object.get(list).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn position(&self, list: &str, name: &str) -> Option<usize> {
        self.items(list).iter().position(|item| item["name"] == name)
    }

    pub fn item(&mut self, list: &str, index: usize) -> Option<Editor<'_>> {
        let path = format!("{}/{list}/{index}", self.path);
        Editor::new(self.object.get_mut(list)?.get_mut(index)?, path, self.patch)
    }

    /// Inserts at `index`, or at the end if the list is shorter.
    pub fn insert(&mut self, list: &str, index: usize, item: Value) {
        let Some(Value::Array(items)) = self.object.get_mut(list) else {
            return self.add_field(list, json!([item]));
        };
        let index = index.min(items.len());
        let path = format!("{}/{list}/{index}", self.path);
        self.patch.push(Operation::Add { path, value: item.clone() });
        items.insert(index, item);
    }

    pub fn remove(&mut self, list: &str, index: usize) {
        if let Some(Value::Array(items)) = self.object.get_mut(list) {
            items.remove(index);
            self.patch.push(Operation::Remove { path: format!("{}/{list}/{index}", self.path) });
        }
    }

    /// Appends `item`, unless the list has items of that name. Those are replaced, unless `satisfies` accepts them.
    pub fn put(&mut self, list: &str, item: &Value, satisfies: impl Fn(&Value) -> bool) {
        let mut found = false;
        let items = self.object.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for (index, existing) in
            items.enumerate().filter(|(_, existing)| existing["name"] == item["name"])
        {
            found = true;
            if !satisfies(existing) {
                existing.clone_from(item);
                let path = format!("{}/{list}/{index}", self.path);
                self.patch.push(Operation::Replace { path, value: item.clone() });
            }
        }
        if !found {
            self.insert(list, usize::MAX, item.clone());
        }
    }

    /// Makes `item` the only one of its name, at `index`.
    pub fn put_at(&mut self, list: &str, index: usize, item: &Value) {
        let in_place = self.items(list).get(index) == Some(item);
        for at in (0..self.items(list).len()).rev() {
            if self.items(list)[at]["name"] == item["name"] && !(in_place && at == index) {
                self.remove(list, at);
            }
        }
        if !in_place {
            self.insert(list, index, item.clone());
        }
    }

    /// Sets one key of the map in `field`.
    pub fn set(&mut self, field: &str, key: &str, value: &str) {
        let Some(Value::Object(map)) = self.object.get_mut(field) else {
            return self.add_field(field, json!({key: value}));
        };
        if map.insert(key.into(), value.into()).is_none_or(|old| old != value) {
            let path =
                format!("{}/{field}/{}", self.path, key.replace('~', "~0").replace('/', "~1"));
            self.patch.push(Operation::Add { path, value: value.into() });
        }
    }

    fn add_field(&mut self, field: &str, value: Value) {
        let path = format!("{}/{field}", self.path);
        self.patch.push(Operation::Add { path, value: value.clone() });
        self.object.insert(field.into(), value);
    }
}
