//! What was read in full, and so where the absence of an object means something.

use std::collections::BTreeSet;

use super::identity::{Kind, Time};

/// What a run set out to read.
#[derive(Default)]
pub struct Survey {
    /// `None` is the whole cluster.
    pub namespace: Option<String>,
    /// The API versions that would not say what they serve.
    pub undiscovered: Vec<String>,
    pub started: Time,
}

pub struct Coverage<'a> {
    pub survey: &'a Survey,
    /// Those with a gap.
    pub unread_kinds: BTreeSet<&'a Kind>,
}

impl Coverage<'_> {
    /// Whether such an object would have been seen. A kind that is not served has none.
    pub fn includes(&self, kind: &Kind, namespace: &str) -> bool {
        let Survey { namespace: examined, undiscovered, .. } = self.survey;
        examined.as_deref().is_none_or(|examined| examined == namespace)
            && !self.unread_kinds.contains(kind)
            && !undiscovered.iter().any(|version| Kind::new(version, &kind.name) == *kind)
    }

    pub fn is_complete(&self) -> bool {
        let Survey { namespace, undiscovered, .. } = self.survey;
        namespace.is_none() && undiscovered.is_empty() && self.unread_kinds.is_empty()
    }
}
