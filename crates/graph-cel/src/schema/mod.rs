//! The part of an OpenAPI schema that gives values their types.

mod build;
pub(crate) mod escape;

use std::sync::Arc;

use serde_json::{Map, Value};

/// The shape of a JSON value, without descriptions, defaults or constraints.
///
/// Cloning copies a pointer, and every use of one `$ref` shares one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema(Arc<Node>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Node {
    kind: SchemaKind,
    preserves_unknown: bool,
    list_type: ListType,
    /// Sorted by name.
    properties: Box<[(Box<str>, Schema)]>,
    /// The items of an array or the values of a map.
    element: Option<Schema>,
}

/// What a [`Schema`] describes: its `type` and `format` together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SchemaKind {
    /// Any JSON value.
    #[default]
    Any,
    /// `true` or `false`.
    Boolean,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// A string with no format that CEL knows.
    String,
    /// A base64 string (format `byte`).
    Bytes,
    /// A string with format `date`.
    Date,
    /// A string with format `date-time`.
    DateTime,
    /// A string with format `duration`.
    Duration,
    /// An integer or a string.
    IntOrString,
    /// A resource quantity: a number or a string.
    Quantity,
    /// A list of [`Schema::items`].
    Array,
    /// An object with any keys, whose values are [`Schema::additional_properties`].
    Map,
    /// An object with named properties.
    Object,
}

/// How a list compares and concatenates (`x-kubernetes-list-type`).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ListType {
    /// An ordinary list.
    #[default]
    Atomic,
    /// Distinct elements in no particular order.
    Set,
    /// Objects identified by these properties, in no particular order.
    Map(Box<[String]>),
}

impl Schema {
    /// Reads a self-contained OpenAPI v3 schema, such as a CRD's.
    ///
    /// It never fails: whatever is malformed or absurdly deep becomes [`SchemaKind::Any`].
    pub fn from_openapi(schema: &Value) -> Self {
        Self::from_openapi_with(schema, &Map::new())
    }

    /// Reads a schema whose `$ref`s name entries of `components` (`components.schemas` of an
    /// OpenAPI document) by their last path segment.
    ///
    /// A reference that is missing, or that recurs inside its own target, becomes
    /// [`SchemaKind::Any`].
    pub fn from_openapi_with(schema: &Value, components: &Map<String, Value>) -> Self {
        build::build(schema, components)
    }

    /// The schema of any value.
    pub fn any() -> Self {
        Self(Arc::default())
    }

    /// What the schema describes.
    pub fn kind(&self) -> SchemaKind {
        self.0.kind
    }

    /// The declared property with this JSON name.
    pub fn property(&self, name: &str) -> Option<&Schema> {
        let properties = &self.0.properties;
        let index = properties.binary_search_by(|(known, _)| (**known).cmp(name)).ok()?;
        Some(&properties[index].1)
    }

    /// The declared properties, sorted by name.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &Schema)> {
        self.0.properties.iter().map(|(name, schema)| (&**name, schema))
    }

    /// The names of the declared properties, sorted.
    pub fn property_names(&self) -> impl Iterator<Item = &str> {
        self.properties().map(|(name, _)| name)
    }

    /// The elements of an [`Array`](SchemaKind::Array); `None` for any other kind.
    pub fn items(&self) -> Option<&Schema> {
        self.0.element.as_ref().filter(|_| self.kind() == SchemaKind::Array)
    }

    /// The values of a [`Map`](SchemaKind::Map); `None` for any other kind.
    pub fn additional_properties(&self) -> Option<&Schema> {
        self.0.element.as_ref().filter(|_| self.kind() == SchemaKind::Map)
    }

    /// Whether undeclared properties of any shape are allowed: true for [`SchemaKind::Any`], and
    /// for objects that preserve unknown fields or declare no property at all.
    pub fn allows_unknown_fields(&self) -> bool {
        match self.kind() {
            SchemaKind::Any => true,
            SchemaKind::Object => self.0.preserves_unknown || self.0.properties.is_empty(),
            _ => false,
        }
    }

    /// How an array compares and concatenates.
    pub fn list_type(&self) -> &ListType {
        &self.0.list_type
    }

    /// A list of values with this schema.
    #[must_use]
    pub fn in_list(&self) -> Self {
        let element = Some(self.clone());
        Self(Arc::new(Node { kind: SchemaKind::Array, element, ..Node::default() }))
    }

    /// A copy of this object with a property added or replaced.
    #[must_use]
    pub fn with_property(&self, name: &str, schema: Schema) -> Self {
        self.replace_property(name, Some(schema))
    }

    /// A copy of this object without the property.
    #[must_use]
    pub fn without_property(&self, name: &str) -> Self {
        self.replace_property(name, None)
    }

    fn replace_property(&self, name: &str, schema: Option<Schema>) -> Self {
        let others = self.0.properties.iter().filter(|(known, _)| **known != *name).cloned();
        let mut properties: Box<[_]> =
            others.chain(schema.map(|schema| (name.into(), schema))).collect();
        properties.sort_by(|a, b| a.0.cmp(&b.0));
        Self(Arc::new(Node { properties, ..Node::clone(&self.0) }))
    }

    /// The schema of the value under `key`, in an object or a map.
    pub fn member(&self, key: &str) -> Option<&Schema> {
        self.additional_properties().or_else(|| self.field(key))
    }

    /// The property with this JSON name, which an inferred status declares in its escaped form.
    pub(crate) fn field(&self, name: &str) -> Option<&Schema> {
        self.property(name).or_else(|| self.property(&escape::escape(name)?))
    }
}
