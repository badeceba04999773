//! How a pass over an instance ends. No I/O.

use reconcile_core::{
    driver::{self, Error, Next, Stop},
    object::Object,
};

use super::plan::State;

const CAUSES_NAMED: usize = 5;

/// What keeps an instance from being ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its own metadata cannot be written.
    Unmanaged,
    NoGraph,
    NoAccount,
    Suspended,
    ExpressionFailed,
    ResourceFailed,
    ResourceDeleting,
    NotReady,
    /// All that exists is ready, but lacks a field that is read.
    DataPending,
    UnderDeletion,
}

impl driver::Reason for Reason {}

impl Reason {
    /// The stop's own, or what a failed step of the driver means for `instance`.
    pub fn of(stop: &Stop<Self>, instance: &Object) -> Self {
        match stop.own_reason() {
            Some(reason) => *reason,
            None if matches!(stop, Stop::Failed(Error::Status(_))) => Self::ResourceFailed,
            None if instance.is_terminating() => Self::UnderDeletion,
            None => Self::Unmanaged,
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::ExpressionFailed | Self::ResourceFailed)
    }
}

/// Whether all that is to be retried is a child, or the status that is projected from the children.
/// A CRD that has just been updated can lag behind its revision.
pub fn is_child_failure(stop: &Stop<Reason>) -> bool {
    stop.is_retried()
        && matches!(stop, Stop::Retry(Reason::ResourceFailed, _) | Stop::Failed(Error::Status(_)))
}

/// The end of a pass that left its nodes in `states`. `fatal` is the expression that ended the walk.
pub fn of_walk(
    states: Vec<State>,
    fatal: Option<String>,
    prune_failures: Vec<String>,
    fights: Vec<String>,
) -> Result<Next, Stop<Reason>> {
    let (mut failed, mut deleting, mut waiting) = (Vec::new(), Vec::new(), fights);
    let is_pending = |state: &State| matches!(state, State::Pending(_));
    let lacks_only_data = waiting.is_empty()
        && states.iter().any(is_pending)
        && !states.iter().any(|state| matches!(state, State::NotReady(_)));
    let mut immutable = 0;
    for state in states {
        match state {
            // These lead, since they come with a remedy.
            State::Immutable(why) => {
                failed.insert(immutable, why);
                immutable += 1;
            }
            State::Failed(why) => failed.push(why),
            State::Deleting(why) => deleting.push(why),
            State::NotReady(why) | State::Pending(why) => waiting.push(why),
            _ => {}
        }
    }
    failed.extend(prune_failures);
    Err(match fatal {
        // It gives the same result until an input changes.
        Some(fatal) if failed.is_empty() => Stop::Stalled(Reason::ExpressionFailed, fatal),
        Some(fatal) => {
            Stop::Retry(Reason::ExpressionFailed, summarize([vec![fatal], failed].concat()))
        }
        None if !failed.is_empty() => Stop::Retry(Reason::ResourceFailed, summarize(failed)),
        None if !deleting.is_empty() => {
            Stop::Waiting(Reason::ResourceDeleting, summarize([deleting, waiting].concat()))
        }
        None if lacks_only_data => Stop::Waiting(Reason::DataPending, summarize(waiting)),
        None if !waiting.is_empty() => Stop::Waiting(Reason::NotReady, summarize(waiting)),
        None => return Ok(Next::Done),
    })
}

/// Joins the first few causes, and counts the rest.
pub fn summarize(mut causes: Vec<String>) -> String {
    if causes.len() > CAUSES_NAMED {
        let more = format!("and {} more", causes.len() - CAUSES_NAMED);
        causes.splice(CAUSES_NAMED.., [more]);
    }
    causes.join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_causes_are_named_and_only_failed_requests_are_retried() {
        let (wait, fail) = (|| State::NotReady("w".into()), || State::Failed("f".into()));
        let gone = State::Deleting("d".into());
        for (states, fatal, ending) in [
            (vec![State::Ready, State::Skipped], None, "Ok(Done)"),
            (vec![wait(); 7], None, r#"Err(Waiting(NotReady, "w; w; w; w; w; and 2 more"))"#),
            (vec![wait(), gone], None, r#"Err(Waiting(ResourceDeleting, "d; w"))"#),
            (vec![wait(), fail()], None, r#"Err(Retry(ResourceFailed, "f"))"#),
            (vec![wait()], Some("x"), r#"Err(Stalled(ExpressionFailed, "x"))"#),
            (vec![fail()], Some("x"), r#"Err(Retry(ExpressionFailed, "x; f"))"#),
        ] {
            let found = of_walk(states, fatal.map(Into::into), Vec::new(), Vec::new());
            assert_eq!(format!("{found:?}"), ending);
        }
    }
}
