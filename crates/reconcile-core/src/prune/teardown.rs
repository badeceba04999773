//! Removing many members, each before what it depends on.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};

use super::{ApplySet, Member, Outcome, Verdict};
use crate::object::{ApiError, Object};

const CONCURRENT_REQUESTS: usize = 16;

/// How far a teardown got.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Teardown {
    /// What happened to each object that was reached.
    pub outcomes: Vec<(Object, Outcome)>,
    /// The removals that failed.
    pub failures: Vec<ApiError>,
}

impl Teardown {
    /// The members whose disappearance the next step waits for.
    pub fn lingering(&self) -> impl Iterator<Item = &Object> {
        self.outcomes.iter().filter(|(_, outcome)| outcome.lingers()).map(|(object, _)| object)
    }

    /// Whether no member is left, so that the parent's finalizer may go.
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty() && self.lingering().next().is_none()
    }
}

impl ApplySet {
    /// Removes `members` in waves, highest `order` first. A wave starts only when the one before it
    /// has vanished, so this stops at the first that lingers or fails: call it again, with a fresh
    /// list, when a member changes.
    pub async fn tear_down(
        &self,
        members: Vec<Member>,
        order: impl Fn(&Object) -> u32,
    ) -> Teardown {
        self.tear_down_graph(members, order, |later, earlier| later > earlier).await
    }

    /// Removes `members`, which `group` sorts into groups. `needs(a, b)` says that group `b` must
    /// stay until group `a` has vanished, so a member that lingers or fails holds back only what it
    /// needs. Call it again, with a fresh list, when a member changes.
    ///
    /// A Namespace that holds a member which is to be kept is kept too.
    pub async fn tear_down_graph<G: Ord>(
        &self,
        members: Vec<Member>,
        group: impl Fn(&Object) -> G,
        needs: impl Fn(&G, &G) -> bool,
    ) -> Teardown {
        let mut teardown = Teardown::default();
        let members = self.release_shelters(members, &mut teardown).await;
        if !teardown.is_complete() {
            return teardown;
        }
        let mut groups: BTreeMap<G, Vec<Member>> = BTreeMap::new();
        for member in members {
            groups.entry(group(&member.object)).or_default().push(member);
        }
        let (names, groups): (Vec<G>, Vec<Vec<Member>>) = groups.into_iter().unzip();
        let mut order = Order::new(names.len(), |a, b| a != b && needs(&names[a], &names[b]));
        loop {
            let wave = order.next_wave(teardown.is_complete());
            if wave.is_empty() {
                return teardown;
            }
            let members: Vec<(usize, &Member)> =
                wave.iter().flat_map(|&at| groups[at].iter().map(move |m| (at, m))).collect();
            let removals: Vec<_> =
                members.iter().map(|(_, m)| self.remove(&m.objects, &m.object)).collect();
            let results: Vec<Result<Outcome, ApiError>> =
                stream::iter(removals).buffered(CONCURRENT_REQUESTS).collect().await;
            let mut remaining = HashSet::new();
            for ((at, member), result) in members.into_iter().zip(results) {
                if result.as_ref().map_or(true, |outcome| outcome.lingers()) {
                    remaining.insert(at);
                }
                teardown.note(member, result);
            }
            wave.into_iter().filter(|at| !remaining.contains(at)).for_each(|at| order.vanished(at));
        }
    }

    /// Releases the Namespaces whose deletion would take a kept member along, and returns the rest.
    /// They go first, since a released member no longer shows why.
    async fn release_shelters(&self, members: Vec<Member>, teardown: &mut Teardown) -> Vec<Member> {
        let kept = members.iter().filter(|member| self.outlives_membership(&member.object));
        let needed: HashSet<String> =
            kept.filter_map(|member| member.object.namespace().map(str::to_owned)).collect();
        let (shelters, rest): (Vec<Member>, Vec<Member>) =
            members.into_iter().partition(|member| {
                member.object.is_namespace()
                    && needed.contains(member.object.name())
                    && self.judge(&member.object) == Verdict::Delete
            });
        for shelter in &shelters {
            teardown.note(shelter, self.release(&shelter.objects, &shelter.object).await);
        }
        rest
    }
}

impl Teardown {
    fn note(&mut self, member: &Member, result: Result<Outcome, ApiError>) {
        match result {
            Ok(outcome) => self.outcomes.push((member.object.clone(), outcome)),
            Err(error) => self.failures.push(error),
        }
    }
}

/// Which groups may go next.
struct Order<N> {
    needs: N,
    /// For each group, how many others still need it. `None` once it has had its turn.
    needed_by: Vec<Option<usize>>,
}

impl<N: Fn(usize, usize) -> bool> Order<N> {
    fn new(count: usize, needs: N) -> Self {
        let needed_by = (0..count).map(|b| Some((0..count).filter(|&a| needs(a, b)).count()));
        Self { needed_by: needed_by.collect(), needs }
    }

    /// If nothing is waited for and yet nothing is free, the rest need each other, and go together.
    fn next_wave(&mut self, nothing_lingers: bool) -> Vec<usize> {
        let all = || 0..self.needed_by.len();
        let mut wave: Vec<usize> = all().filter(|&at| self.needed_by[at] == Some(0)).collect();
        if wave.is_empty() && nothing_lingers {
            wave = all().filter(|&at| self.needed_by[at].is_some()).collect();
        }
        for &at in &wave {
            self.needed_by[at] = None;
        }
        wave
    }

    fn vanished(&mut self, group: usize) {
        for (other, count) in self.needed_by.iter_mut().enumerate() {
            if let Some(count) = count.as_mut().filter(|_| (self.needs)(group, other)) {
                *count = count.saturating_sub(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_that_lingers_holds_back_only_what_it_needs() {
        let mut order = Order::new(4, |a, b| [(0, 1), (2, 3)].contains(&(a, b)));
        assert_eq!(order.next_wave(true), [0, 2]);
        order.vanished(2);
        assert_eq!(order.next_wave(false), [3]);
        order.vanished(3);
        assert!(order.next_wave(false).is_empty());
    }

    #[test]
    fn groups_that_need_each_other_are_not_left_behind() {
        let mut order = Order::new(2, |a, b| a != b);
        assert_eq!(order.next_wave(true), [0, 1]);
        assert!(order.next_wave(true).is_empty());
    }
}
