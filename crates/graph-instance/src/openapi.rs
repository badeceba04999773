//! A server's OpenAPI documents. The core group's has megabytes, of which a kind needs a sliver.

use std::collections::HashMap;

use futures::AsyncReadExt;
use kube::Client;
use reconcile_core::object::{ApiError, Kind};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

/// The documents that have been fetched, as text, by API version.
#[derive(Default)]
pub struct Documents(HashMap<String, Vec<u8>>);

impl Documents {
    /// A document with only the schemas that `kind` needs.
    pub async fn excerpt(&mut self, client: &Client, kind: &Kind) -> Result<Value, ApiError> {
        let action = format!("read the schema of {kind}");
        let text = match self.0.remove(kind.api_version()) {
            Some(text) => text,
            None => fetch(client, kind).await.map_err(|error| ApiError::new(&action, &error))?,
        };
        let excerpt = excerpt(&text, kind.name());
        self.0.insert(kind.api_version().to_owned(), text);
        excerpt.map_err(|error| ApiError::new(&action, &kube::Error::SerdeError(error)))
    }
}

/// Into one buffer: kube's own methods hold a body twice.
async fn fetch(client: &Client, kind: &Kind) -> kube::Result<Vec<u8>> {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let request = http::Request::get(format!("/openapi/v3/{root}/{}", kind.api_version()));
    let request = request.body(Vec::new()).map_err(kube::Error::HttpError)?;
    let (mut body, mut text) = (Box::pin(client.request_stream(request).await?), Vec::new());
    body.read_to_end(&mut text).await.map_err(kube::Error::ReadEvents)?;
    Ok(text)
}

fn excerpt(text: &[u8], kind: &str) -> serde_json::Result<Value> {
    #[derive(Deserialize)]
    struct Document<'a> {
        #[serde(borrow)]
        components: Components<'a>,
    }
    #[derive(Deserialize)]
    struct Components<'a> {
        #[serde(borrow, default)]
        schemas: HashMap<String, &'a RawValue>,
    }
    #[derive(Deserialize)]
    struct Tags {
        #[serde(rename = "x-kubernetes-group-version-kind")]
        kinds: Vec<Value>,
    }

    let mut unread = serde_json::from_slice::<Document<'_>>(text)?.components.schemas;
    let describes_kind = |schema: &RawValue| {
        let tags = serde_json::from_str::<Tags>(schema.get());
        tags.is_ok_and(|tags| tags.kinds.iter().any(|tag| tag["kind"] == kind))
    };
    let roots = unread.iter().filter(|(_, schema)| describes_kind(schema));
    let mut wanted: Vec<String> = roots.map(|(name, _)| name.clone()).collect();
    let mut schemas = Map::new();
    while let Some(name) = wanted.pop() {
        if let Some(schema) = unread.remove(&name) {
            let schema = serde_json::from_str(schema.get())?;
            add_references(&schema, &mut wanted);
            schemas.insert(name, schema);
        }
    }
    let mut document = json!({"components": {}});
    document["components"]["schemas"] = schemas.into();
    Ok(document)
}

fn add_references(schema: &Value, names: &mut Vec<String>) {
    let target = schema["$ref"].as_str().and_then(|target| target.rsplit('/').next());
    names.extend(target.map(str::to_owned));
    let fields = schema.as_object().into_iter().flat_map(Map::values);
    for part in fields.chain(schema.as_array().into_iter().flatten()) {
        add_references(part, names);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_has_all_that_the_kind_refers_to_and_no_more() {
        let to = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
        let root = |kind: &str, part: Value| json!({"x-kubernetes-group-version-kind": [{"kind": kind}], "properties": {"$ref": part}});
        let schemas = json!({
            "v1.Tree": root("Tree", json!({"allOf": [to("v1.Branch"), to("v1.Missing")]})),
            "v1.Branch": {"items": to("v1.Branch"), "additionalProperties": to("v1.Leaf")},
            "v1.Leaf": {"type": "string"},
            "v1.Rock": root("Rock", to("v1.Grain")),
            "v1.Grain": {"x-kubernetes-group-version-kind": "odd"},
        });
        let text = json!({"paths": {"/": {}}, "components": {"schemas": schemas}}).to_string();
        let of = |kind| excerpt(text.as_bytes(), kind).unwrap()["components"]["schemas"].take();

        let mut tree = schemas.as_object().unwrap().clone();
        tree.retain(|name, _| name != "v1.Rock" && name != "v1.Grain");
        assert_eq!(of("Tree"), Value::Object(tree));
        assert_eq!(of("Cloud"), json!({}));
        assert!(excerpt(&text.as_bytes()[..40], "Tree").is_err());
    }
}
