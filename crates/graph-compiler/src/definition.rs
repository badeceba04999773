//! The `spec` of a ResourceGraphDefinition.
//!
//! Doc comments here become the descriptions in the CRD. Fields are declared in the order in which
//! [`DefinitionSpec::hash`] digests them. As in kro, an empty list and an absent one are the same.

use std::collections::BTreeMap;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{Gvk, Rollout, compile::entry, diagnostic::Report};

const DEFAULT_GROUP: &str = "kro.run";
const VERSION: &str = "^v[0-9]+(alpha[0-9]+|beta[0-9]+)?$";
const NAMESPACE: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(crate) const ACCOUNT_NAME: &str =
    r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

/// A new kind, and the resources that each of its instances stands for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DefinitionSpec {
    /// The kind to create: its names, its `spec` fields and its `status` fields.
    pub schema: InstanceSchema,
    /// What each instance creates or reads. Expressions decide the order; position only breaks ties.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
    /// How a new revision reaches the instances.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The ServiceAccount that reads and writes the instances' resources, in place of the controller. Once accepted, it
    /// applies to every revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(ACCOUNT_NAME), length(max = 253))]
    pub service_account_name: Option<String>,
    /// The namespace of that ServiceAccount. By default, each instance uses the one in its own namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(NAMESPACE), length(max = 63))]
    pub service_account_namespace: Option<String>,
}

/// The kind that a definition creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = keeps_its_version()))]
#[non_exhaustive]
pub struct InstanceSchema {
    /// The kind's name, such as `WebApp`. Cannot be changed.
    #[schemars(pattern("^[A-Z][a-zA-Z0-9]{0,62}$"))]
    #[schemars(extend("x-kubernetes-validations" = immutable("kind")))]
    pub kind: String,
    /// The kind's version, without a group, such as `v1alpha1`. To change it, list the old one in `previousVersions`.
    #[schemars(pattern(VERSION), length(max = 63))]
    pub api_version: String,
    /// The kind's API group. Cannot be changed.
    #[serde(default = "default_group", deserialize_with = "null_as_default_group")]
    #[schemars(extend("x-kubernetes-validations" = immutable("group")))]
    pub group: String,
    /// The fields of an instance's `spec`, in SimpleSchema, such as `replicas: integer | default=1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub spec: Option<Value>,
    /// Named SimpleSchema types for use in `spec`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub types: Option<Value>,
    /// The fields of an instance's `status`, each an expression. Their types are inferred.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub status: Option<Value>,
    /// Whether instances live in a namespace. Cannot be changed.
    #[serde(default, deserialize_with = "null_as_empty")]
    #[schemars(schema_with = "scope")]
    pub scope: Scope,
    /// Columns for `kubectl get`, in place of State, Ready and Age.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub additional_printer_columns: Vec<PrinterColumn>,
    /// Abbreviations of the kind for kubectl.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "name_set")]
    pub short_names: Vec<String>,
    /// Groups of kinds that this one joins in kubectl, such as `all`.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "name_set")]
    pub categories: Vec<String>,
    /// Labels and annotations for the generated CRD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<CrdMetadata>,
    /// Older versions of the kind that are still served.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub previous_versions: Vec<PreviousVersion>,
}

/// An older version of the kind. Nothing is converted, so it must accept all that the newest stores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PreviousVersion {
    /// The version, without a group.
    #[schemars(pattern(VERSION), length(max = 63))]
    pub api_version: String,
    /// Whether the API server warns those who use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<bool>,
    /// The fields of its `spec`, in SimpleSchema. By default, those of the newest version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub spec: Option<Value>,
}

/// Where instances live.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// In a namespace.
    #[default]
    Namespaced,
    /// Outside any namespace.
    Cluster,
}

/// A column that `kubectl get` shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PrinterColumn {
    /// The column's heading.
    pub name: String,
    /// One of `string`, `integer`, `number`, `boolean` and `date`.
    pub r#type: String,
    /// An OpenAPI format that refines the type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// What the column shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Above 0, the column appears only with `-o wide`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Where the value is in an instance, such as `.spec.replicas`.
    pub json_path: String,
}

/// Labels and annotations for the generated CRD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CrdMetadata {
    /// Labels for the CRD.
    #[serde(
        default,
        deserialize_with = "null_as_empty",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the CRD.
    #[serde(
        default,
        deserialize_with = "null_as_empty",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub annotations: BTreeMap<String, String>,
}

/// One node of the graph: an object to create, a collection of them, or existing objects to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = exactly_one("template", "externalRef")))]
#[non_exhaustive]
pub struct Resource {
    /// The name by which expressions refer to this resource, in lower camel case.
    pub id: String,
    /// The object to create. String values may hold `${...}` expressions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "free_form")]
    pub template: Option<Value>,
    /// Existing objects to read and watch. They are never written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_ref: Option<ExternalRef>,
    /// Expressions over the live object that must all hold before its dependents are created.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub ready_when: Vec<String>,
    /// Expressions that must all hold, or this resource and its dependents are left out.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub include_when: Vec<String>,
    /// Repeats the template. Each entry maps one iterator name to a list; several entries give every combination.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "dimensions")]
    pub for_each: Vec<BTreeMap<String, String>>,
}

/// Existing objects, by name or by labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExternalRef {
    /// The objects' group and version, such as `apps/v1`.
    pub api_version: String,
    /// The objects' kind.
    pub kind: String,
    /// Which objects are meant. Values may hold `${...}` expressions.
    #[serde(deserialize_with = "null_as_empty")]
    pub metadata: ExternalRefMetadata,
}

/// Which existing objects are meant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = exactly_one("name", "selector")))]
#[non_exhaustive]
pub struct ExternalRefMetadata {
    /// The name of one object. The instance waits until it exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// Where to look. Without it, a name is looked for in the instance's namespace and a selector in all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Labels that select a list of objects, which may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

/// Selects the objects that meet every requirement. An empty selector selects all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
#[non_exhaustive]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(
        default,
        deserialize_with = "null_as_empty",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Vec<LabelRequirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LabelRequirement {
    /// The label's key.
    pub key: String,
    /// One of `In`, `NotIn`, `Exists` and `DoesNotExist`.
    pub operator: String,
    /// The values for `In` and `NotIn`.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
}

impl DefinitionSpec {
    /// The kinds that [`compile`](crate::compile) will look for in its catalog, sorted, each once.
    ///
    /// A resource with a malformed `apiVersion` or `kind` adds nothing; compiling reports it. Nor does one whose CRD is
    /// among the resources.
    pub fn required_kinds(&self) -> Vec<Gvk> {
        entry::required_kinds(&entry::of_definition(self, &mut Report::default()))
    }

    /// The kind of this definition's instances.
    pub fn instance_gvk(&self) -> Gvk {
        let schema = &self.schema;
        let group = if schema.group.is_empty() { DEFAULT_GROUP } else { &schema.group };
        Gvk::new(group, &schema.api_version, &schema.kind)
    }
}

impl PrinterColumn {
    /// As Go writes it.
    pub(crate) fn without_empty_fields(&self) -> Self {
        let mut column = self.clone();
        column.format.take_if(|format| format.is_empty());
        column.description.take_if(|description| description.is_empty());
        column.priority.take_if(|priority| *priority == 0);
        column
    }
}

impl Resource {
    pub(crate) fn gvk(&self) -> Option<Gvk> {
        match (&self.template, &self.external_ref) {
            (Some(template), _) => Gvk::of(template),
            (None, Some(reference)) => Gvk::parse(&reference.api_version, &reference.kind),
            (None, None) => None,
        }
    }
}

/// The API server drops a null such as `readyWhen:` with nothing after it; files read offline must agree.
pub(crate) fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn null_as_default_group<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_else(default_group))
}

fn default_group() -> String {
    DEFAULT_GROUP.to_owned()
}

fn immutable(field: &str) -> Value {
    serde_json::json!([{ "rule": "self == oldSelf", "message": format!("{field} is immutable") }])
}

fn keeps_its_version() -> Value {
    serde_json::json!([{
        "rule": "self.apiVersion == oldSelf.apiVersion || (has(self.previousVersions) && \
                 self.previousVersions.exists(it, it.apiVersion == oldSelf.apiVersion))",
        "message": "apiVersion is immutable, unless previousVersions lists the old one",
    }])
}

fn exactly_one(first: &str, second: &str) -> Value {
    serde_json::json!([{
        "rule": format!("has(self.{first}) != has(self.{second})"),
        "message": format!("exactly one of {first} or {second} must be provided"),
    }])
}

pub(crate) fn free_form(_: &mut SchemaGenerator) -> schemars::Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}

fn scope(_: &mut SchemaGenerator) -> schemars::Schema {
    json_schema!({ "type": "string", "enum": ["Namespaced", "Cluster"], "x-kubernetes-validations": immutable("scope") })
}

fn name_set(_: &mut SchemaGenerator) -> schemars::Schema {
    json_schema!({
        "type": "array",
        "maxItems": 32,
        "x-kubernetes-list-type": "set",
        "items": { "type": "string", "maxLength": 63, "pattern": "^[a-z]([-a-z0-9]*[a-z0-9])?$" },
    })
}

pub(crate) fn dimensions(_: &mut SchemaGenerator) -> schemars::Schema {
    json_schema!({
        "type": "array",
        "items": {
            "type": "object",
            "minProperties": 1,
            "maxProperties": 1,
            "additionalProperties": { "type": "string" },
        },
    })
}
