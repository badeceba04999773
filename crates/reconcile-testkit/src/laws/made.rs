//! What the controller has created, going by the audit log.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::history::collection;
use crate::scope::{found, items};
use crate::{Mark, OrFail, Requests, Scope};

/// The names that were created in each collection, up to a point in the log.
#[derive(Clone)]
pub(super) struct Made {
    pub read_to: Mark,
    names: BTreeMap<String, BTreeSet<String>>,
}

impl Made {
    pub fn since(mark: Mark) -> Self {
        Self { read_to: mark, names: BTreeMap::new() }
    }

    pub fn add(&mut self, requests: &Requests, read_to: Mark) {
        for request in requests.mutating().iter() {
            if request.code == Some(201)
                && request.subresource.is_empty()
                && request.resource != "events"
            {
                self.names.entry(collection(request)).or_default().insert(request.name.clone());
            }
        }
        self.read_to = read_to;
    }

    /// The objects that have those names now.
    pub async fn existing(&self, scope: &Scope) -> Vec<Value> {
        let mut objects = Vec::new();
        for (url, names) in &self.names {
            let request = http::Request::get(url).body(Vec::new()).or_fail("build a list request");
            let list = found(scope.send(Ok(request)).await);
            let Some(list) = list.or_fail(format_args!("list {url}")) else { continue };
            let text = |field: &str| list[field].as_str().unwrap_or_default().to_owned();
            let (api_version, kind) = (text("apiVersion"), text("kind"));
            let listed = items(list, &api_version, kind.strip_suffix("List").unwrap_or(&kind));
            objects.extend(listed.into_iter().filter(|object| {
                let metadata = &object["metadata"];
                // The audit log may lack a name that the server chose.
                names.contains(metadata["name"].as_str().unwrap_or_default())
                    || metadata["generateName"].is_string() && names.contains("")
            }));
        }
        objects
    }
}
