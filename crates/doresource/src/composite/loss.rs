//! The children that a revision would cost, and whether that has been approved.

use reconcile_core::object::Object;

use super::content;
use crate::{
    api::{DoResourceSpec, ResourceView, names, view},
    children::edit::{self, Child},
    provider::Provider,
    reason::{Cause, Reason, Result},
    resource::{annotations, graph, ledger::Ledger, validate},
    shared::Shared,
    store::Store,
    values::{self, Path},
};

/// Whether the child's type differs from the one wanted, so that it must go and be made anew.
pub fn is_retyped(live: &Object, wanted: &Child) -> bool {
    live.name() == wanted.name && view::<ResourceView<'_>>(live).token != wanted.view().token
}

/// Whether deleting the child could delete a resource. Its status may not say, as after a restore.
pub async fn may_have_resource(store: &Store, child: &Object) -> Result<bool> {
    let is_adopting = annotations::external_name(child).is_some() && edit::failure(child).is_none();
    Ok(graph::may_exist(child)
        || is_adopting
        || Ledger::load(store, child).await?.may_own_resource())
}

/// Fails unless each child that `wanted` would delete has no resource, is unprotected, or is
/// approved. The approval names the revision, since a definition's edit makes no new generation.
pub async fn require_approval(
    store: &Store,
    composite: &Object,
    (revision, digest): (&str, &str),
    live: &[Object],
    wanted: &[Child],
) -> Result {
    let mut lost = Vec::new();
    let is_protected = |it: &Object| view::<ResourceView<'_>>(it).protect != Some(false);
    for child in live.iter().filter(|it| !it.is_terminating() && is_protected(it)) {
        let is_kept = wanted.iter().any(|it| it.name == child.name() && !is_retyped(child, it));
        if !is_kept && may_have_resource(store, child).await? {
            lost.push(child.name());
        }
    }
    if lost.is_empty() || content::is_approved(composite, revision, digest) {
        return Ok(());
    }
    let is_spent =
        annotations::approval(composite).is_some_and(|it| it.ends_with(&format!(".{revision}")));
    let fresh = if is_spent { format!(".{digest}") } else { String::new() };
    Err(Reason::RemovalRequired.stop(format!(
        "the revision {revision} is not applied, as it would delete {}. To keep a renamed resource, give its template renamedFrom. To go ahead, set the annotation {} to GENERATION{fresh}.{revision}, with this object's metadata.generation",
        lost.join(", "),
        names::APPROVE_REPLACEMENT,
    )))
}

/// Fails if a sibling refers to a child whose type changes. The old child would wait for the
/// sibling to move, and the sibling for a new child of the same name.
pub fn require_unreferenced(retyped: &Child, wanted: &[Child]) -> Result<(), Cause> {
    let refers = |sibling: &&Child| sibling.view().sources().any(|it| it == retyped.name);
    let Some(sibling) = wanted.iter().find(refers) else { return Ok(()) };
    Err(Reason::RevisionInvalid.because(format!(
        "the revision is not applied, as the type of {} cannot change while {} refers to it. Give the template with the new type a new name, without renamedFrom",
        retyped.name, sibling.name
    )))
}

/// Fails if the new form of a child could not be created, as far as its schema tells.
pub async fn validate(shared: &Shared, namespace: &str, child: &Child) -> Result {
    let check = async {
        let fields = child.spec.iter().chain(&child.optional).filter(|(_, value)| !value.is_null());
        let spec: DoResourceSpec =
            serde_json::from_value(fields.map(|(key, value)| (key, value.clone())).collect())
                .map_err(|error| Reason::InvalidSpec.because(error))?;
        let binding = shared.binder.bind_resource(namespace, &spec).await?;
        let mut schema = Provider::new(shared, binding, &spec.token).resource_schema().await?;
        // The values of references are not known yet.
        let mut inputs = values::object_of(spec.init_provider.as_ref()).unwrap_or_default();
        inputs.extend(values::object_of(spec.properties.as_ref()).unwrap_or_default());
        let secrets = spec.values_from.iter().map(|it| &it.to_path);
        let paths = spec.references.iter().map(|it| &it.to_path).chain(secrets);
        for path in paths.filter_map(|it| it.parse::<Path>().ok()) {
            let name = path.first_key().unwrap_or_default();
            schema.required_inputs.retain(|required| required != name);
            inputs.insert(name.to_owned(), serde_json::Value::Null);
        }
        Ok(validate::require_valid(&schema, &inputs.into())?)
    };
    let named = |stop| Cause::of(&stop).reason.stop(format!("{}: {stop}", child.name));
    check.await.map_err(named)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_child_that_a_sibling_refers_to_keeps_its_type() {
        let named = |name: &str| Child { name: name.into(), ..Child::default() };
        let mut wanted = [named("x"), named("y")];
        wanted[1].spec.insert("references".into(), json!([{"from": {"name": "x"}}]));
        let refusal = require_unreferenced(&wanted[0], &wanted).unwrap_err();
        assert!(refusal.message.contains("of x cannot change while y refers"), "{refusal}");
        assert_eq!(require_unreferenced(&wanted[1], &wanted), Ok(()));
    }
}
