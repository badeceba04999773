//! The little of a package's schema that the controller needs. Field names are Pulumi's, so the
//! types read straight from a schema document.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A package, and at most one of its types.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PackageSchema {
    /// The package's name.
    pub name: String,
    /// The version that runs.
    pub version: String,
    /// The type asked for, unless the package has no such type.
    pub resource: Option<ResourceSchema>,
}

/// One resource type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceSchema {
    /// Its inputs.
    pub input_properties: BTreeMap<String, PropertySchema>,
    /// The inputs that must be given.
    pub required_inputs: Vec<String>,
    /// Its outputs.
    pub properties: BTreeMap<String, PropertySchema>,
    /// Whether it is a component.
    pub is_component: bool,
}

/// One property's type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PropertySchema {
    /// `string`, `boolean`, `integer`, `number`, `array` or `object`; empty if not given.
    #[serde(rename = "type")]
    pub kind: String,
    /// A named type.
    #[serde(rename = "$ref")]
    pub reference: Option<String>,
    /// An array's items.
    pub items: Option<Box<PropertySchema>>,
    /// A map's values.
    pub additional_properties: Option<Box<PropertySchema>>,
    /// The members of a union.
    pub one_of: Vec<PropertySchema>,
    /// Whether its value is always secret.
    pub secret: bool,
    /// The only value that it may have, which SDKs fill in.
    #[serde(rename = "const")]
    pub constant: Option<serde_json::Value>,
}

/// The inputs of a type, for people to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// Sorted by path.
    pub inputs: Vec<Input>,
    /// How many were left out, the most deeply nested first.
    pub omitted: usize,
}

/// One input, or one field inside an input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// Such as `rules[].port`.
    pub path: String,
    /// Such as `[]string`.
    pub kind: String,
    /// Whether it must be given, if what holds it is.
    pub required: bool,
    /// Whether its value is always secret.
    pub secret: bool,
    /// The start of its description.
    pub description: String,
}
