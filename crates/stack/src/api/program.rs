//! A Pulumi YAML program, kept in the cluster.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema;

/// The sections of a Pulumi YAML program. They are passed to Pulumi untouched.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only a schema: the body is never interpreted")]
pub struct ProgramBody {
    /// The configuration that the program takes, by key: `type` and `default`.
    #[schemars(default, schema_with = "schema::map")]
    configuration: Value,
    /// The resources, by name: `type`, `properties`, `options` and `get`.
    #[schemars(default, schema_with = "schema::resources")]
    resources: Value,
    /// Intermediate values, by name.
    #[schemars(default, schema_with = "schema::map")]
    variables: Value,
    /// The stack's outputs, by name.
    #[schemars(default, schema_with = "schema::map")]
    outputs: Value,
    /// The packages that it uses, by name.
    #[schemars(default, schema_with = "schema::map")]
    packages: Value,
}

/// The program as an artifact.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProgramStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The project file that the program makes.
    pub artifact: Option<Artifact>,
}

/// A revision of a project, as Flux describes one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Artifact {
    /// Its file name.
    pub path: String,
    /// What a Workspace's `flux.url` calls it. Nothing is served there: the controller hands the
    /// program to the agent.
    pub url: String,
    /// The Program's generation.
    pub revision: String,
    /// Its checksum, as `sha256:<hex>`.
    pub digest: String,
    /// Its length in bytes.
    pub size: Option<i64>,
    /// When this revision was first seen.
    #[schemars(schema_with = "schema::time")]
    pub last_update_time: Option<Timestamp>,
    /// Not used.
    pub metadata: Option<BTreeMap<String, String>>,
}
