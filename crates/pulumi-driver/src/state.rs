//! The little that is read from a stack's exported state.

use serde::Deserialize;

/// What failed or killed operations have left unfinished in a stack's state, by URN.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unsettled {
    /// Creates that were cut short. A refresh does not settle them, and the resources may exist.
    pub pending_creates: Vec<String>,
    /// Resources that were deleted to be replaced, and never created again. A refresh skips them.
    pub pending_replacements: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Export {
    deployment: Option<Deployment>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Deployment {
    resources: Vec<Resource>,
    pending_operations: Vec<Pending>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    urn: String,
    #[serde(default)]
    pending_replacement: bool,
}

#[derive(Deserialize)]
struct Pending {
    r#type: String,
    resource: Resource,
}

impl From<Export> for Unsettled {
    fn from(export: Export) -> Self {
        let Deployment { resources, pending_operations } = export.deployment.unwrap_or_default();
        let creates = pending_operations.into_iter().filter(|pending| pending.r#type == "creating");
        let replacements = resources.into_iter().filter(|resource| resource.pending_replacement);
        Self {
            pending_creates: creates.map(|pending| pending.resource.urn).collect(),
            pending_replacements: replacements.map(|resource| resource.urn).collect(),
        }
    }
}
