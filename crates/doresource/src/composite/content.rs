//! Ties a pin or an approval to what its revision held. A definition that is deleted and made
//! again counts its revisions anew, so a name alone may come to mean other templates.

use reconcile_core::object::Object;
use serde_json::{Map, Value};

use crate::{
    api::names,
    reason::{Cause, Reason},
    resource::annotations,
};

/// Whether the annotation `key` ties `subject` to other content than `digest`.
fn differs(composite: &Object, key: &str, subject: &str, digest: &str) -> bool {
    let tie = composite.annotation(key).and_then(|text| text.rsplit_once(' '));
    tie.is_some_and(|(tied, then)| tied == subject && then != digest)
}

fn approval_of<'a>(composite: &'a Object, revision: &str) -> Option<&'a str> {
    annotations::approval(composite).filter(|it| it.ends_with(&format!(".{revision}")))
}

/// Whether the composite's approval is for this revision as it is now.
pub fn is_approved(composite: &Object, revision: &str, digest: &str) -> bool {
    approval_of(composite, revision)
        .is_some_and(|it| !differs(composite, names::APPROVED_CONTENT, it, digest))
}

/// The annotations to write before the revision is applied. Fails if a pinned one has changed.
pub fn due(
    composite: &Object,
    revision: &str,
    digest: &str,
    is_pinned: bool,
) -> Result<Map<String, Value>, Cause> {
    if is_pinned && differs(composite, names::PINNED_CONTENT, revision, digest) {
        return Err(Reason::RevisionInvalid.because(format!(
            "the revision {revision} has been made again with other templates, and is not applied. To accept them, remove the annotation {} from DoComposite {}",
            names::PINNED_CONTENT,
            composite.name()
        )));
    }
    let given = composite.annotation(names::APPROVE_REPLACEMENT);
    let kept = composite
        .annotation(names::APPROVED_CONTENT)
        .filter(|tie| tie.rsplit_once(' ').map(|(tied, _)| tied) == given);
    let approved = kept
        .map(str::to_owned)
        .or_else(|| approval_of(composite, revision).map(|it| format!("{it} {digest}")));
    let pinned = is_pinned.then(|| format!("{revision} {digest}"));
    Ok([(names::APPROVED_CONTENT, approved), (names::PINNED_CONTENT, pinned)]
        .into_iter()
        .filter(|(key, value)| composite.annotation(key) != value.as_deref())
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pin_and_an_approval_do_not_pass_to_another_revision_of_the_same_name() {
        let composite = |mut annotations: Value, approval: &str| {
            annotations[names::APPROVE_REPLACEMENT] = approval.into();
            Object::new(json!({"metadata": {"generation": 1, "annotations": annotations}}))
        };
        let ties = json!(due(&composite(json!({}), "1.a-v2"), "a-v2", "old", true).unwrap());
        let bound = composite(ties.clone(), "1.a-v2");
        assert!(due(&bound, "a-v2", "old", true).unwrap().is_empty());
        assert!(is_approved(&bound, "a-v2", "old") && !is_approved(&bound, "a-v2", "new"));
        assert!(is_approved(&composite(ties, "1.2.a-v2"), "a-v2", "new"));
        assert_eq!(due(&bound, "a-v2", "new", true).unwrap_err().reason, Reason::RevisionInvalid);
        assert!(!due(&bound, "a-v1", "new", false).unwrap().contains_key(names::APPROVED_CONTENT));
    }
}
