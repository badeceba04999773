//! Compiles a ResourceGraphDefinition into an executable graph.

mod api_outline;
mod definition;
mod diagnostic;
mod path;
mod revision;

pub use api_outline::*;
pub use definition::{
    CrdMetadata, DefinitionSpec, ExternalRef, ExternalRefMetadata, InstanceSchema, LabelRequirement, LabelSelector,
    PrinterColumn, Resource, Scope,
};
pub use diagnostic::{Cause, Diagnostic, Diagnostics};
pub use path::{Path, Segment};
pub use revision::revision_name;
