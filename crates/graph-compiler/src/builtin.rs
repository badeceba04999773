//! The kinds built into Kubernetes, for use without a cluster.

use std::io::BufReader;

use flate2::bufread::GzDecoder;
use graph_cel::Schema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Catalog, Gvk, KindInfo};

/// Written from a real API server by the test `builtin::the_data_file_matches_the_api_server`.
const DATA: &[u8] = include_bytes!("../data/kubernetes.json.gz");

#[derive(Default, Deserialize)]
struct Data {
    kinds: Vec<Kind>,
    /// OpenAPI components, cut down to the keywords that give shape.
    schemas: Map<String, Value>,
}

#[derive(Deserialize)]
struct Kind {
    group: String,
    version: String,
    name: String,
    plural: String,
    namespaced: bool,
    schema: String,
}

impl Catalog {
    /// The kinds that a Kubernetes 1.34 API server serves by default.
    ///
    /// Each call unpacks them anew, and nothing stays in memory once the catalog is dropped. The linker leaves
    /// the data out of a program that never calls this.
    pub fn builtin() -> Self {
        let Data { kinds, schemas } =
            serde_json::from_reader(BufReader::new(GzDecoder::new(DATA))).unwrap_or_default();
        // Read as properties of one object, the kinds share what they have in common.
        let references: Map<_, _> = kinds
            .iter()
            .map(|kind| (kind.schema.clone(), json!({ "$ref": kind.schema })))
            .collect();
        let all = Schema::from_openapi_with(
            &json!({ "type": "object", "properties": references }),
            &schemas,
        );
        let describe = |Kind { group, version, name, plural, namespaced, schema }| {
            let schema = all.property(&schema)?.clone();
            Some(KindInfo { gvk: Gvk { group, version, kind: name }, plural, namespaced, schema })
        };
        kinds.into_iter().filter_map(describe).collect()
    }
}
