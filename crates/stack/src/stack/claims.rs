//! Which other Stacks act on the same Pulumi stack.

use std::collections::BTreeSet;

use reconcile_core::{driver::Stop, fingerprint::Fingerprint, object::Object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    conditions::Reason,
    prerequisites::{source_of, spec_of},
    scope::Scope,
};
use crate::{
    api::{
        Hold, Location, Purpose, StackSpec, StackStatus, StackSummary, names::REQUEST_ANNOTATION,
    },
    workspace::location::is_same,
};

/// What one Stack does with a Pulumi stack.
pub struct Claim {
    stack: Object,
    pub spec: StackSpec,
    status: StackSummary,
}

impl Claim {
    pub fn of(stack: Object) -> Self {
        Self { spec: spec_of(&stack), status: stack.status().unwrap_or_default(), stack }
    }

    /// The index terms under which others that may act on the same stack find this one.
    pub fn terms(&self) -> Vec<String> {
        let StackSummary { location, deployed, project_info, .. } = &self.status;
        let found = location.iter().chain(deployed.as_ref().map(|it| &it.location));
        let declared = declared(&self.stack, project_info.as_ref().map(|it| it.name.as_str()));
        found.filter_map(|location| location.identity.clone()).chain(declared).collect()
    }

    /// Empty for the whole stack.
    fn targets(&self) -> Vec<String> {
        let template = self.spec.update_template.as_ref().map(|it| &it["spec"]["target"]);
        let listed = template.and_then(|listed| Vec::deserialize(listed).ok());
        listed.unwrap_or_else(|| self.spec.targets.clone())
    }

    /// One that has targets may go with one that has none, as its prerequisite.
    fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.targets(), other.targets());
        ours.is_empty() && theirs.is_empty() || ours.iter().any(|urn| theirs.contains(urn))
    }

    /// Whether it will not run until the user says so.
    fn has_yielded(&self) -> bool {
        self.status.conflict.as_ref().is_some_and(|hold| hold.is_untouched(&self.stack))
    }

    /// Whether its spec would have it update the stack at `place`.
    fn wants(&self, place: Option<&Location>) -> bool {
        !self.spec.preview && may_be_same(self.status.location.as_ref(), place)
    }

    /// Whether it would miss the resources in the stack at `place`.
    fn stays_on(&self, place: Option<&Location>) -> bool {
        !self.stack.is_terminating() && (self.holds(place) || self.wants(place))
    }

    /// Whether it has updated the stack at `place`, or is doing so.
    fn holds(&self, place: Option<&Location>) -> bool {
        let StackSummary { deployed, current_update, .. } = &self.status;
        let running = current_update.as_ref().is_some_and(|run| run.purpose == Purpose::Sync);
        deployed.as_ref().is_some_and(|it| may_be_same(Some(&it.location), place))
            || running && self.wants(place)
    }

    /// Whether `other` must leave the stack to this one: that has it already, or else is older.
    fn outranks(&self, other: &Self) -> bool {
        let place = other.status.location.as_ref();
        let rank = |claim: &Self| (!claim.holds(place), claim.stack.created(), claim.stack.key());
        (self.holds(place) || self.wants(place) && !self.has_yielded())
            && !other.spec.preview
            && self.overlaps(other)
            && rank(self) < rank(other)
    }
}

/// Only Stacks that share a [term](Claim::terms) are compared, so where it cannot be told, their specs say so.
fn may_be_same(a: Option<&Location>, b: Option<&Location>) -> bool {
    a.zip(b).and_then(|(a, b)| is_same(a, b)).unwrap_or(true)
}

/// Terms for a Stack whose location is not known: it has yet to run, or an earlier operator ran it.
/// Specs that share one are all but certain to name the same stack.
fn declared(stack: &Object, project: Option<&str>) -> Vec<String> {
    let spec = spec_of(stack);
    let (name, backend, flux) = (&spec.stack, &spec.backend, spec.flux_source.as_ref());
    let source = json!([source_of(stack, &spec), spec.repo_dir, flux.map(|flux| &flux.dir)]);
    let in_bucket = backend.starts_with("s3://") || backend.starts_with("gs://");
    // A self-managed backend calls every organization `organization`.
    let in_cloud = name.matches('/').count() == 2 && !name.starts_with("organization/");
    let scopes = if in_cloud {
        vec![Value::Null]
    } else if in_bucket && !backend.contains("endpoint=") {
        project.map(Value::from).into_iter().chain([source]).collect()
    } else {
        let env = (spec.env_refs, spec.envs, spec.env_secrets);
        vec![json!([
            stack.namespace(),
            source,
            spec.access_token_secret,
            env,
            spec.workspace_template
        ])]
    };
    let term = |scope| Fingerprint::default().with("", &json!([name, backend, scope])).name("spec");
    scopes.into_iter().map(term).collect()
}

/// # Errors
/// If another Stack has the better claim to the stack that this one would update, or had.
pub fn check(
    cx: Scope<'_>,
    status: &mut StackStatus,
    project: Option<&str>,
) -> Result<(), Stop<Reason>> {
    let mut own = Claim::of(cx.stack.object.clone());
    (own.status.location, own.status.deployed) = (status.location.clone(), status.deployed.clone());
    let place = own.status.location.as_ref();
    let better = others(cx, place, project).into_iter().filter(|other| other.outranks(&own));
    let Some(other) = better.min_by_key(|other| !other.holds(place)) else {
        return check_yielded(status, "take the stack over, with whatever resources are in it");
    };
    if other.holds(place) {
        status.conflict = Some(Hold::new(cx.stack, other.stack.key().to_string()));
    }
    let message = format!(
        "Stack {} already updates the Pulumi stack {:?} in the same backend. Change `stack`, \
         set `preview`, give each its own `targets`, or delete this Stack. To hand the stack \
         over, set destroyOnFinalize to false on the other before you delete that",
        other.stack.key(),
        own.spec.stack
    );
    Err(Stop::Stalled(Reason::StackConflict, message))
}

/// # Errors
/// If the stack at `place` is, or was, also that of a Stack that stays.
pub fn check_sole_owner(
    cx: Scope<'_>,
    status: &mut StackStatus,
    place: &Location,
) -> Result<(), Stop<Reason>> {
    let Some(other) = heir(cx, status, place) else {
        return check_yielded(status, "destroy everything in the stack");
    };
    let message = format!(
        "a destroy would take the resources of Stack {other} too, which updates the same Pulumi \
         stack or waits to. To destroy them, delete that as well, then change this Stack's \
         annotation {REQUEST_ANNOTATION}"
    );
    status.conflict = Some(Hold::new(cx.stack, other));
    Err(Stop::Stalled(Reason::StackConflict, message))
}

/// A Stack that stays, and has the stack at `place` or waits for it.
pub fn heir(cx: Scope<'_>, status: &StackStatus, place: &Location) -> Option<String> {
    let project = status.project_info.as_ref().map(|project| project.name.as_str());
    let heir = others(cx, Some(place), project).into_iter().find(|it| it.stays_on(Some(place)))?;
    Some(heir.stack.key().to_string())
}

/// The other Stack may be gone only to be made again, so its going asks for nothing.
fn check_yielded(status: &StackStatus, action: &str) -> Result<(), Stop<Reason>> {
    let Some(Hold { subject, .. }) = &status.conflict else { return Ok(()) };
    let message = format!(
        "Stack {subject} had the same Pulumi stack, and has let go. To {action}, edit this \
         Stack or change its annotation {REQUEST_ANNOTATION}"
    );
    Err(Stop::Stalled(Reason::StackConflict, message))
}

fn others(cx: Scope<'_>, place: Option<&Location>, project: Option<&str>) -> Vec<Claim> {
    let identity = place.and_then(|place| place.identity.clone());
    let terms = identity.into_iter().chain(declared(cx.stack, project));
    let mut keys: BTreeSet<_> =
        terms.flat_map(|it| cx.shared.stacks.cache.indexed_keys(&it)).collect();
    keys.remove(&cx.stack.key());
    keys.iter().filter_map(|key| cx.other_stack(key)).map(Claim::of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(year: u32, spec: Value, place: &str, deployed: bool) -> Claim {
        let identity = Fingerprint::default().with("stack", &json!(place)).to_string();
        let location = json!({"identity": identity});
        let mut stack = json!({
            "metadata": {"name": year.to_string(), "creationTimestamp": format!("{year}-01-01T00:00:00Z")},
            "status": {"location": location, "deployed": deployed.then(|| json!({"location": location}))},
        });
        stack["spec"] = spec;
        Claim::of(Object::new(stack))
    }

    #[test]
    fn the_one_that_has_the_stack_keeps_it_and_otherwise_the_older() {
        let of = |year, deployed| claim(year, json!({}), "a", deployed);
        for deployed in [false, true] {
            assert!(of(2030, deployed).outranks(&of(2031, deployed)));
            assert!(!of(2031, deployed).outranks(&of(2030, deployed)));
        }
        assert!(of(2031, true).outranks(&of(2030, false)));
        assert!(!of(2030, true).outranks(&claim(2031, json!({}), "b", false)));
    }

    #[test]
    fn previews_and_separate_targets_are_no_conflict() {
        let conflict = |a, b| claim(2030, a, "a", true).outranks(&claim(2031, b, "a", false));
        let targets = |urns: &[&str]| json!({"targets": urns});
        assert!(conflict(json!({"preview": true}), json!({})), "what it deployed is still its own");
        let previewer = claim(2030, json!({"preview": true}), "a", false);
        assert!(!previewer.outranks(&claim(2031, json!({}), "a", false)));
        assert!(!conflict(json!({}), json!({"preview": true})));
        assert!(
            !conflict(targets(&["x"]), targets(&["y"])) && !conflict(targets(&["x"]), json!({}))
        );
        assert!(conflict(targets(&["x", "y"]), targets(&["y"])));
    }

    #[test]
    fn across_namespaces_specs_agree_only_on_what_means_the_same_everywhere() {
        let agree = |spec: Value| {
            let of = |ns| Object::new(json!({"metadata": {"namespace": ns}, "spec": spec}));
            declared(&of("live"), Some("shop"))[0] == declared(&of("trial"), Some("shop"))[0]
        };
        assert!(agree(json!({"stack": "acme/shop/dev"})));
        assert!(agree(json!({"stack": "dev", "backend": "s3://state"})));
        assert!(
            !agree(json!({"stack": "dev"})) && !agree(json!({"stack": "organization/shop/dev"}))
        );
        assert!(!agree(json!({"stack": "dev", "backend": "azblob://state"})));
    }

    #[test]
    fn one_that_has_yielded_does_not_outrank_a_holder_that_is_made_again() {
        let outranks = |generation| {
            let metadata =
                json!({"creationTimestamp": "2030-01-01T00:00:00Z", "generation": generation});
            let status = json!({"conflict": {"subject": "ns/holder", "generation": 1}});
            let copy = Claim::of(Object::new(json!({"metadata": metadata, "status": status})));
            copy.outranks(&claim(2031, json!({}), "a", false))
        };
        assert!(!outranks(1) && outranks(2));
    }

    #[test]
    fn a_destroy_spares_the_stack_of_one_that_waits_for_it() {
        let place = claim(2030, json!({}), "a", true).status.location;
        let spares = |spec, at, deployed| claim(2031, spec, at, deployed).stays_on(place.as_ref());
        assert!(spares(json!({}), "a", false) && !spares(json!({}), "b", true));
        let preview = || json!({"preview": true});
        assert!(spares(preview(), "a", true) && !spares(preview(), "a", false));
    }
}
