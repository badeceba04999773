//! `DoCompositeDefinition`, its revisions, and `DoComposite`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DeletionPolicy, Json, NameRef, ProviderRef, Reference, ValueFrom, is_default};

/// A group of resources, as a template.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoCompositeDefinition")]
#[kube(shortname = "docd", status = "DefinitionStatus")]
#[kube(doc = "A template for a group of DoResources.")]
#[kube(printcolumn = r#"{"name":"COMPOSITES","type":"integer","jsonPath":".status.composites"}"#)]
#[kube(
    printcolumn = r#"{"name":"SERVED","type":"string","jsonPath":".status.conditions[?(@.type=='APIServed')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"REASON","type":"string","jsonPath":".status.conditions[?(@.type=='APIServed')].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(oldSelf.api) || has(self.api)",
    "message": "spec.api cannot be removed once set; delete the definition instead"
}]))]
pub struct DoCompositeDefinitionSpec {
    /// The resources of each composite.
    #[schemars(length(min = 1))]
    pub resources: Vec<ResourceTemplate>,
    /// What each composite shows in `status.outputs`. Each value is text with expressions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: BTreeMap<String, String>,
    /// The Secret that each composite writes in its namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub connection_secret: Option<SecretTemplate>,
    /// A kind of its own under which to serve the template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api: Option<CompositeApi>,
}

/// A Secret made from the outputs of a composite's resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretTemplate {
    /// Its name. It may use `params` and `self`.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Its keys. Each value is text with expressions, which give secret outputs their real values.
    pub data: BTreeMap<String, String>,
}

/// One resource of a composite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceTemplate {
    /// Its name within the composite: a DNS label.
    #[schemars(regex(pattern = r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
    pub name: String,
    /// The name that it had before. A composite that has a resource of that name keeps it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub renamed_from: String,
    /// The Pulumi type token. Changing it replaces the resource, once that is approved.
    #[serde(rename = "type")]
    #[schemars(length(min = 1))]
    pub token: String,
    /// The provider's package.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: String,
    /// The profile that supplies the package and credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_ref: Option<ProviderRef>,
    /// Whether deleting the child deletes the resource.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The inputs. Strings may hold `${params.<path>}`, `${self.name}`, `${self.namespace}`,
    /// `${resources.<name>.id}` and `${resources.<name>.outputs.<path>}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub properties: Option<Json>,
    /// Inputs that only a create sets. They may use `params` and `self`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub init_provider: Option<Json>,
    /// Inputs taken from other resources. A `from.name` is that of another template, or else of a
    /// `DoResource` in the namespace, and may then use `params` and `self`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<Reference>,
    /// Inputs taken from Secrets. Their names and keys may use `params` and `self`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values_from: Vec<ValueFrom>,
    /// The id of an existing resource to adopt. It may use `params` and `self`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub external_name: String,
}

/// A generated kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.kind == oldSelf.kind", "message": "spec.api.kind is immutable"},
    {
        "rule": "has(self.plural) == has(oldSelf.plural) && (!has(self.plural) || self.plural == oldSelf.plural)",
        "message": "spec.api.plural is immutable"
    },
    {
        "rule": "has(self.group) == has(oldSelf.group) && (!has(self.group) || self.group == oldSelf.group)",
        "message": "spec.api.group is immutable"
    }
]))]
pub struct CompositeApi {
    /// Its API group. Any but the default, `typed.do.pulumi.com`, must be allowed at installation.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(
        pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$"
    ))]
    pub group: String,
    /// Its name.
    #[schemars(regex(pattern = r"^[A-Z][A-Za-z0-9]*$"))]
    pub kind: String,
    /// Its plural, if English spelling does not give it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plural: String,
    /// The version that is stored. The default is `v1alpha1`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(regex(pattern = r"^v[0-9]+((alpha|beta)[0-9]+)?$"))]
    pub version: String,
    /// Older versions that are still served, with the same schema.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub deprecated_versions: Vec<String>,
    /// The OpenAPI schema of the parameters, which become the kind's spec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters_schema: Option<Json>,
}

/// How much the definition is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefinitionStatus {
    /// How many composites name it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub composites: i32,
    /// The served versions of its kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_versions: Vec<ApiVersionStatus>,
    /// What the controller last found.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// One served version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApiVersionStatus {
    /// The version.
    pub name: String,
    /// Whether it is deprecated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deprecated: bool,
    /// How many objects were last written in it.
    pub objects: i32,
}

/// A definition as it once was.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoCompositeDefinitionRevision")]
#[kube(shortname = "docdrev")]
#[kube(doc = "An immutable snapshot of a DoCompositeDefinition.")]
#[kube(printcolumn = r#"{"name":"DEFINITION","type":"string","jsonPath":".spec.definitionName"}"#)]
#[kube(printcolumn = r#"{"name":"REVISION","type":"integer","jsonPath":".spec.revision"}"#)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "revisions are immutable"}
]))]
pub struct DoCompositeDefinitionRevisionSpec {
    /// The definition's name.
    #[schemars(length(min = 1))]
    pub definition_name: String,
    /// The snapshot's number, counted from 1.
    #[schemars(range(min = 1))]
    pub revision: i64,
    /// The definition's spec.
    pub definition: DoCompositeDefinitionSpec,
}

/// One use of a definition.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "do.pulumi.com", version = "v1alpha1", kind = "DoComposite")]
#[kube(shortname = "docomp", namespaced, status = "CompositeStatus")]
#[kube(doc = "A group of DoResources made from a definition.")]
#[kube(printcolumn = r#"{"name":"DEFINITION","type":"string","jsonPath":".spec.definition"}"#)]
#[kube(printcolumn = r#"{"name":"RESOURCES","type":"string","jsonPath":".status.readyResources"}"#)]
#[kube(
    printcolumn = r#"{"name":"READY","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"SYNCED","type":"string","jsonPath":".status.conditions[?(@.type=='Synced')].status"}"#
)]
#[kube(printcolumn = r#"{"name":"AGE","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct DoCompositeSpec {
    /// The definition's name.
    #[schemars(length(min = 1))]
    pub definition: String,
    /// The values of `${params}`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Option<Json>,
    /// Whether to follow the definition, or stay on the revision first used.
    #[serde(default)]
    pub update_policy: UpdatePolicy,
    /// The revision to use, whatever the update policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision_ref: Option<NameRef>,
}

/// When a composite moves to a new revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants would turn the schema's enum into a oneOf")]
pub enum UpdatePolicy {
    #[default]
    Automatic,
    Manual,
}

/// How far the composite's resources are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompositeStatus {
    /// One entry for each template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<ChildStatus>,
    /// The definition's outputs, with `[secret]` in place of secret values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Option<Json>,
    /// The name of the connection Secret that was last written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub connection_secret: String,
    /// Ready and wanted resources, as in `2/3`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_resources: String,
    /// The revision in use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
    /// The last generation that was rendered and applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// What the controller last found.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// One resource of a composite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChildStatus {
    /// The template's name.
    pub name: String,
    /// The object's name.
    pub resource_name: String,
    /// Whether it is ready.
    pub ready: bool,
    /// The provider's id for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: String,
}
