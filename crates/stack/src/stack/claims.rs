//! Which other Stacks act on the same Pulumi stack.

use reconcile_core::{fingerprint::Fingerprint, object::Object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Pass,
    phase::{Obstacle, Stall},
    prerequisites::source_of,
};
use crate::{
    api::{Hold, Location, kinds, names::REQUEST_ANNOTATION},
    workspace::location::is_same,
};

/// What one Stack does with a Pulumi stack.
struct Claim {
    stack: Object,
    /// Where its spec points, and where its last update acted.
    location: Option<Location>,
    deployed: Option<Location>,
}

impl Claim {
    fn of(stack: Object) -> Self {
        let read = |location: &Value| Location::deserialize(location).ok();
        let status = &stack["status"];
        Self {
            location: read(&status["location"]),
            deployed: read(&status["deployed"]["location"]),
            stack,
        }
    }

    fn updates(&self) -> bool {
        self.stack["spec"]["preview"] != true
    }

    /// Empty for the whole stack.
    fn targets(&self) -> &[Value] {
        let spec = &self.stack["spec"];
        let listed = spec["updateTemplate"]["spec"]["target"].as_array();
        listed.or(spec["targets"].as_array()).map_or(&[], Vec::as_slice)
    }

    /// One that has targets may go with one that has none, as its prerequisite.
    fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.targets(), other.targets());
        ours.is_empty() && theirs.is_empty() || ours.iter().any(|urn| theirs.contains(urn))
    }

    /// Whether it will not run until the user says so.
    fn has_yielded(&self) -> bool {
        let conflict = Option::<Hold>::deserialize(&self.stack["status"]["conflict"]);
        conflict.ok().flatten().is_some_and(|hold| hold.is_untouched(&self.stack))
    }

    /// Whether its spec would have it update the stack at `place`.
    fn wants(&self, place: Option<&Location>) -> bool {
        self.updates() && may_be_same(self.location.as_ref(), place)
    }

    /// Whether it would miss the resources in the stack at `place`.
    fn stays_on(&self, place: Option<&Location>) -> bool {
        !self.stack.is_terminating() && (self.holds(place) || self.wants(place))
    }

    /// Whether it has updated the stack at `place`, or is doing so.
    fn holds(&self, place: Option<&Location>) -> bool {
        let running = self.stack["status"]["currentUpdate"]["purpose"] == "Sync";
        self.deployed.is_some() && may_be_same(self.deployed.as_ref(), place)
            || running && self.wants(place)
    }

    /// Whether `other` must leave the stack to this one: that has it already, or else is older.
    fn outranks(&self, other: &Self) -> bool {
        let place = other.location.as_ref();
        let rank = |claim: &Self| {
            let created = claim.stack["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
            (!claim.holds(place), created, claim.stack.key())
        };
        (self.holds(place) || self.wants(place) && !self.has_yielded())
            && other.updates()
            && self.overlaps(other)
            && rank(self) < rank(other)
    }
}

/// Only Stacks that share a [term](terms) are compared, so where it cannot be told, their specs say so.
fn may_be_same(a: Option<&Location>, b: Option<&Location>) -> bool {
    a.zip(b).and_then(|(a, b)| is_same(a, b)).unwrap_or(true)
}

/// The index terms under which others that may act on the same stack find this one.
pub fn terms(stack: &Object) -> Vec<String> {
    let claim = Claim::of(stack.clone());
    let found = [claim.location, claim.deployed].into_iter().flatten();
    let declared = declared(stack, stack["status"]["projectInfo"]["name"].as_str());
    found.filter_map(|location| location.identity).chain(declared).collect()
}

/// Terms for a Stack whose location is not known: it has yet to run, or an earlier operator ran it.
/// Specs that share one are all but certain to name the same stack.
fn declared(stack: &Object, project: Option<&str>) -> Vec<String> {
    let spec = &stack["spec"];
    let text = |field: &str| spec[field].as_str().unwrap_or_default();
    let (name, backend) = (text("stack"), text("backend"));
    let source = json!([source_of(stack), spec["repoDir"], spec["fluxSource"]["dir"]]);
    let in_bucket = backend.starts_with("s3://") || backend.starts_with("gs://");
    // A self-managed backend calls every organization `organization`.
    let in_cloud = name.matches('/').count() == 2 && !name.starts_with("organization/");
    let scopes = if in_cloud {
        vec![Value::Null]
    } else if in_bucket && !backend.contains("endpoint=") {
        project.map(Value::from).into_iter().chain([source]).collect()
    } else {
        let access = ["accessTokenSecret", "envRefs", "envs", "envSecrets", "workspaceTemplate"];
        vec![json!([stack.namespace(), source, access.map(|field| &spec[field])])]
    };
    let term = |scope| Fingerprint::default().with("", &json!([name, backend, scope])).name("spec");
    scopes.into_iter().map(term).collect()
}

impl Pass<'_> {
    /// # Errors
    /// If another Stack has the better claim to the stack that this one would update, or had.
    pub(super) fn check_claim(&mut self, project: Option<&str>) -> Result<(), Obstacle> {
        let own = Claim {
            stack: self.stack.clone(),
            location: self.status.location.clone(),
            deployed: self.status.deployed.as_ref().map(|deployed| deployed.location.clone()),
        };
        let others = self.others(own.location.as_ref(), project);
        let place = own.location.as_ref();
        let better = others.iter().filter(|other| other.outranks(&own));
        let Some(other) = better.min_by_key(|other| !other.holds(place)) else {
            return self.check_yielded("take the stack over, with whatever resources are in it");
        };
        if other.holds(place) {
            self.status.conflict = Some(Hold::new(self.stack, other.stack.key().to_string()));
        }
        let message = format!(
            "Stack {} already updates the Pulumi stack {:?} in the same backend. Change `stack`, \
             set `preview`, give each its own `targets`, or delete this Stack. To hand the stack \
             over, set destroyOnFinalize to false on the other before you delete that",
            other.stack.key(),
            self.spec.stack
        );
        Err(Obstacle(Stall::StackConflict, message))
    }

    /// # Errors
    /// If the stack at `place` is, or was, also that of a Stack that stays.
    pub(super) fn check_sole_owner(&mut self, place: &Location) -> Result<(), Obstacle> {
        let Some(other) = self.heir(place) else {
            return self.check_yielded("destroy everything in the stack");
        };
        let message = format!(
            "a destroy would take the resources of Stack {other} too, which updates the same Pulumi \
             stack or waits to. To destroy them, delete that as well, then change this Stack's \
             annotation {REQUEST_ANNOTATION}"
        );
        self.status.conflict = Some(Hold::new(self.stack, other));
        Err(Obstacle(Stall::StackConflict, message))
    }

    /// A Stack that stays, and has the stack at `place` or waits for it.
    pub(super) fn heir(&self, place: &Location) -> Option<String> {
        let project = self.status.project_info.as_ref().map(|project| project.name.as_str());
        let others = self.others(Some(place), project);
        let heir = others.iter().find(|other| other.stays_on(Some(place)))?;
        Some(heir.stack.key().to_string())
    }

    /// The other Stack may be gone only to be made again, so its going asks for nothing.
    fn check_yielded(&self, action: &str) -> Result<(), Obstacle> {
        let Some(Hold { subject, .. }) = &self.status.conflict else { return Ok(()) };
        let message = format!(
            "Stack {subject} had the same Pulumi stack, and has let go. To {action}, edit this \
             Stack or change its annotation {REQUEST_ANNOTATION}"
        );
        Err(Obstacle(Stall::StackConflict, message))
    }

    /// A change to any of them wakes this Stack.
    fn others(&self, place: Option<&Location>, project: Option<&str>) -> Vec<Claim> {
        let cache = &self.cx().stacks.cache;
        let identity = place.and_then(|place| place.identity.clone());
        let terms = identity.into_iter().chain(declared(self.stack, project));
        let mut keys: Vec<_> = terms.flat_map(|term| cache.indexed_keys(&term)).collect();
        keys.sort();
        keys.dedup();
        keys.retain(|key| *key != self.stack.key());
        for key in &keys {
            self.controller.readers.note(&self.stack.key(), &kinds::stack(), key);
        }
        keys.iter().filter_map(|key| cache.get(key)).map(Claim::of).collect()
    }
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
        let place = claim(2030, json!({}), "a", true).location;
        let spares = |spec, at, deployed| claim(2031, spec, at, deployed).stays_on(place.as_ref());
        assert!(spares(json!({}), "a", false) && !spares(json!({}), "b", true));
        let preview = || json!({"preview": true});
        assert!(spares(preview(), "a", true) && !spares(preview(), "a", false));
    }
}
