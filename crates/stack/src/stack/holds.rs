//! Stalls that only the user lifts, because going on might destroy or duplicate resources.

use reconcile_core::{driver::Stop, object::Object};

use super::conditions::Reason;
use crate::{
    api::{Hold, Location, StackStatus, names::REQUEST_ANNOTATION, request_of},
    workspace::location::is_same,
};

impl Hold {
    pub(super) fn new(stack: &Object, subject: String) -> Self {
        let generation = stack.generation().unwrap_or_default();
        Self { subject, generation, reconcile_request: request_of(stack).to_owned() }
    }

    /// Whether a run has been requested since.
    pub(super) fn is_answered(&self, stack: &Object) -> bool {
        request_of(stack) != self.reconcile_request
    }

    /// Whether there has been neither a request nor an edit since.
    pub(super) fn is_untouched(&self, stack: &Object) -> bool {
        !self.is_answered(stack) && stack.generation() == Some(self.generation)
    }
}

/// # Errors
/// If its settings lead away from what it deployed, and no request has confirmed that since.
pub fn check_move(stack: &Object, status: &mut StackStatus) -> Result<(), Stop<Reason>> {
    let earlier = status.moved.take();
    let Some((deployed, found)) = status.deployed.as_ref().zip(status.location.as_ref()) else {
        return Ok(());
    };
    let name = |place: &Location| place.stack.rsplit('/').next().map(str::to_owned);
    let was = &deployed.location;
    if is_same(was, found).unwrap_or_else(|| name(was) == name(found)) {
        return Ok(());
    }
    let subject = found.identity.clone().unwrap_or_default();
    let earlier = earlier.filter(|hold| hold.subject == subject);
    if status.moved.insert(earlier.unwrap_or_else(|| Hold::new(stack, subject))).is_answered(stack)
    {
        return Ok(());
    }
    let message = format!(
        "its stack, project or backend is no longer that of the Pulumi stack {:?} that it deployed. \
         Put it back. Or, to go on with the other stack and leave the first one's resources \
         unmanaged, change the annotation {REQUEST_ANNOTATION}",
        was.stack
    );
    Err(Stop::Stalled(Reason::StackMoved, message))
}

#[cfg(test)]
mod tests {
    use reconcile_core::fingerprint::Fingerprint;
    use serde_json::json;

    use super::*;
    use crate::api::Deployed;

    fn stack(request: &str) -> Object {
        Object::new(
            json!({"metadata": {"generation": 1, "annotations": {REQUEST_ANNOTATION: request}}}),
        )
    }

    fn place(name: &str) -> Location {
        let identity = Some(Fingerprint::default().with("stack", &json!(name)).to_string());
        Location { stack: name.into(), identity, ..Location::default() }
    }

    fn deployed(location: Location) -> StackStatus {
        let deployed = Some(Deployed { location, ..Deployed::default() });
        StackStatus { deployed, ..StackStatus::default() }
    }

    fn runs(status: &mut StackStatus, name: &str, request: &str) -> bool {
        status.location = Some(place(name));
        check_move(&stack(request), status).is_ok()
    }

    #[test]
    fn a_move_waits_for_a_request_that_follows_its_stall() {
        let status = &mut deployed(place("dev"));
        assert!(!runs(status, "dve", "1") && !runs(status, "dve", "1"));
        assert!(runs(status, "dev", "1") && status.moved.is_none());
        assert!(!runs(status, "dve", "2"));
        assert!(!runs(status, "prod", "3"), "that request was for another move");
        assert!(runs(status, "prod", "4") && runs(status, "prod", "4"));
    }

    #[test]
    fn a_first_run_and_a_take_over_are_no_move() {
        assert!(runs(&mut StackStatus::default(), "dev", ""));
        let adopted = &mut deployed(Location { identity: None, ..place("dev") });
        assert!(runs(adopted, "dev", "") && runs(adopted, "acme/shop/dev", ""));
        assert!(!runs(adopted, "dve", ""));
    }
}
