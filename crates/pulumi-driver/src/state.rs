//! The little that is read from a stack's exported state.

use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde_json::Value;

/// A secret on a longer line of an export is not looked at.
const MAX_LINE_BYTES: u64 = 4 << 20;

/// What failed or killed operations have left unfinished in a stack's state, by URN.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unsettled {
    /// Creates that were cut short. A refresh does not settle them, and the resources may exist.
    pub pending_creates: Vec<String>,
    /// Those of them under whose URN the state has a resource: made since, or about to be replaced.
    pub pending_but_present: Vec<String>,
    /// Resources that were deleted to be replaced, and never created again. A refresh skips them.
    pub pending_replacements: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Export {
    deployment: Option<Deployment>,
}

impl Export {
    pub(crate) fn is_empty(&self) -> bool {
        let is_empty =
            |it: &Deployment| it.resources.is_empty() && it.pending_operations.is_empty();
        self.deployment.as_ref().is_none_or(is_empty)
    }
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
    #[serde(default)]
    custom: bool,
    #[serde(default)]
    r#type: String,
}

impl Resource {
    /// Components and providers exist in the state only.
    fn is_external(&self) -> bool {
        self.custom && !self.r#type.starts_with("pulumi:providers:")
    }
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
        let creates = creates.map(|pending| pending.resource).filter(Resource::is_external);
        let pending_creates: Vec<_> = creates.map(|resource| resource.urn).collect();
        let urns = |fits: &dyn Fn(&Resource) -> bool| {
            resources.iter().filter(|it| fits(it)).map(|it| it.urn.clone()).collect()
        };
        Self {
            pending_but_present: urns(&|it| {
                !it.pending_replacement && pending_creates.contains(&it.urn)
            }),
            pending_replacements: urns(&|it| it.pending_replacement),
            pending_creates,
        }
    }
}

/// The secrets in an export that shows them. The CLI puts each on a line of its own, as JSON within
/// a JSON string, so a state of any size or depth can be read line by line.
pub(crate) fn secrets(mut export: impl BufRead) -> io::Result<Vec<Value>> {
    let (mut found, mut line) = (Vec::new(), Vec::new());
    while (&mut export).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if let Some(rest) = line.trim_ascii().strip_prefix(br#""plaintext":"#)
            && let Ok(text) =
                serde_json::from_slice::<String>(rest.strip_suffix(b",").unwrap_or(rest))
        {
            found.push(serde_json::from_str(&text).unwrap_or(Value::String(text)));
        }
        line.clear();
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_create_outside_the_state_can_be_pending() {
        let pending = |urn, kind, custom| json!({"type": "creating", "resource": {"urn": urn, "type": kind, "custom": custom}});
        let export = json!({"deployment": {"resources": [{"urn": "again"}], "pending_operations": [
            pending("cut", "a:b:C", true),
            pending("again", "a:b:C", true),
            pending("component", "a:b:C", false),
            pending("provider", "pulumi:providers:a", true),
        ]}});
        let unsettled = Unsettled::from(Export::deserialize(export).unwrap());
        assert_eq!(unsettled.pending_creates, ["cut", "again"]);
        assert_eq!(unsettled.pending_but_present, ["again"]);
    }
}
