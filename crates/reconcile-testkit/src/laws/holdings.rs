//! All that a controller keeps for an object at one moment, and what has become of it since.

use serde_json::Value;

use super::object::{Id, is_terminating, uid};
use super::{Run, Verdict};

#[derive(Clone, Debug, Default)]
pub(super) struct Holdings {
    pub children: Vec<Value>,
    pub things: Vec<String>,
    pub effects: Vec<String>,
    /// The external system's journal.
    calls: Vec<String>,
}

impl Holdings {
    pub async fn of(run: &Run<'_>) -> Self {
        let mut effects = Vec::new();
        if let Some(name_effects) = &run.subject.effects {
            for input in run.local_inputs() {
                effects
                    .extend(Id::of(input).find(&run.scope).await.iter().flat_map(&**name_effects));
            }
        }
        Self { children: run.children().await, things: run.things(), effects, calls: run.calls() }
    }

    pub fn is_empty(&self) -> bool {
        self.names().is_empty()
    }

    pub fn names(&self) -> Vec<String> {
        let children = self.children.iter().map(|child| Id::of(child).to_string());
        let things = self.things.iter().map(|id| format!("the external thing {id}"));
        children.chain(things).chain(self.effects.iter().cloned()).collect()
    }

    pub fn counts(&self) -> [usize; 3] {
        [self.children.len(), self.things.len(), self.effects.len()]
    }

    pub fn only_children(&self) -> Self {
        Self { children: self.children.clone(), ..Self::default() }
    }

    /// Overlooks the deletes that the external system has received so far.
    pub fn overlook_calls(&mut self, run: &Run<'_>) {
        self.calls = run.calls();
    }

    /// The part of it that `later` has too, and that was not deleted and made again in between.
    pub fn surviving(&self, later: &Self) -> Self {
        let mut kept = later.clone();
        kept.children.retain(|child| {
            !is_terminating(child) && self.children.iter().any(|known| uid(known) == uid(child))
        });
        let calls = later.calls.get(self.calls.len()..).unwrap_or_default();
        kept.things.retain(|id| {
            let deletes = |call: &String| call.starts_with("delete") && mentions(call, id);
            self.things.contains(id) && !calls.iter().any(deletes)
        });
        kept.effects.retain(|effect| self.effects.contains(effect));
        kept
    }

    /// Fails if any of it has been destroyed.
    pub async fn intact(&self, run: &Run<'_>, when: &str) -> Verdict<()> {
        let kept = self.surviving(&Self::of(run).await).names();
        let mut lost = self.names();
        lost.retain(|name| !kept.contains(name));
        if lost.is_empty() {
            Ok(())
        } else {
            Err(format!("{when}, {} was lost", lost.join(" and ")))
        }
    }
}

/// Whether `id` is in `call`, other than as a part of a longer id.
fn mentions(call: &str, id: &str) -> bool {
    let continues = |c: char| c.is_alphanumeric() || "-_".contains(c);
    call.match_indices(id).any(|(at, _)| {
        !call[..at].ends_with(continues) && !call[at + id.len()..].starts_with(continues)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thing_that_was_deleted_and_made_again_has_not_survived() {
        let holding = |calls: &[&str]| Holdings {
            things: vec!["db".to_owned()],
            calls: calls.iter().map(ToString::to_string).collect(),
            ..Holdings::default()
        };
        let survives = |calls| !holding(&["delete db"]).surviving(&holding(calls)).is_empty();
        assert!(survives(&["delete db", "delete db-copy", "update db"]));
        assert!(!survives(&["delete db", r#"delete {"id":"db"}"#, "create db"]));
    }
}
