//! The kinds of `do.pulumi.com/v1alpha1`. Doc comments here are the descriptions in the CRDs.

mod composite;
pub(crate) mod names;
mod preview;
mod provider;
mod resource;
mod views;

use std::borrow::Cow;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use composite::*;
pub use preview::*;
pub use provider::*;
pub use resource::*;
pub(crate) use views::*;

/// The CRDs of all kinds.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds = vec![
        DoCompositeDefinitionRevision::crd(),
        DoCompositeDefinition::crd(),
        DoComposite::crd(),
        DoPreview::crd(),
        DoProviderConfig::crd(),
        DoProvider::crd(),
        DoResource::crd(),
        DoUsage::crd(),
    ];
    let versions = crds.iter_mut().flat_map(|crd| &mut crd.spec.versions);
    for root in versions.filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        root.required = None;
        drop_nulls(root);
    }
    crds
}

/// Makes the server drop a `null` field, as it does for doplane. A stored one would satisfy the
/// `has()` of a validation rule.
fn drop_nulls(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(drop_nulls);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        drop_nulls(item);
    }
}

/// Any JSON, which the API server stores without looking inside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Json(pub Value);

impl JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

/// Names an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    /// The object's name.
    #[schemars(length(min = 1))]
    pub name: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
