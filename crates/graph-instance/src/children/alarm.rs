//! Events for an object that fails.

use std::hash::{DefaultHasher, Hash, Hasher};

use reconcile_core::driver::{Context, Level, Stop};

/// However its cause varies or flaps, a generation gets no more than this.
const EVENTS_PER_GENERATION: u8 = 5;

#[derive(Default)]
pub struct Alarm {
    generation: Option<i64>,
    sent: u8,
    /// A hash of the cause that stands.
    last: Option<u64>,
}

impl Alarm {
    /// Like [`sound`](Self::sound), for any end of a pass but a wait.
    pub fn sound_for<R>(&mut self, context: &Context, stop: Option<&Stop<R>>, reason: &str) {
        let failure = stop.filter(|stop| !matches!(stop, Stop::Waiting(..)));
        self.sound(context, failure.map(|stop| (reason, stop.to_string())));
    }

    /// Announces a failure, given as reason and message, if it is new. An Event is sent only with a
    /// change of status, so a restart repeats none.
    pub fn sound(&mut self, context: &Context, failure: Option<(&str, String)>) {
        if self.admits(context.object().generation(), failure.as_ref())
            && let Some((reason, message)) = failure
        {
            context.announce(Level::Warning, reason, message);
        }
    }

    fn admits(&mut self, generation: Option<i64>, failure: Option<impl Hash>) -> bool {
        if self.generation != generation {
            *self = Self { generation, ..Self::default() };
        }
        let cause = failure.map(|failure| {
            let mut hasher = DefaultHasher::new();
            failure.hash(&mut hasher);
            hasher.finish()
        });
        let is_new = std::mem::replace(&mut self.last, cause) != cause && cause.is_some();
        let is_admitted = is_new && self.sent < EVENTS_PER_GENERATION;
        self.sent += u8::from(is_admitted);
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_announced_once_and_a_generation_only_a_few_times() {
        let mut alarm = Alarm::default();
        assert_eq!(
            [Some(0), Some(0), None].map(|it| alarm.admits(Some(1), it)),
            [true, false, false]
        );
        assert_eq!((0..100).filter(|cause| alarm.admits(Some(1), Some(cause))).count(), 4);
        assert!(alarm.admits(Some(2), Some(99)));
    }
}
