//! The keys of one priority, arranged so that groups take turns.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

/// Keys that one cause may hold up together, such as those of one namespace. See
/// [`Queue::fair`](super::Queue::fair).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Group {
    name: u64,
    part: u64,
}

impl Group {
    /// The group with this name.
    pub fn of(name: impl Hash) -> Self {
        Self { name: digest(name), part: 0 }
    }

    /// One part of it. The parts divide the group's share among them.
    #[must_use]
    pub fn part(self, name: impl Hash) -> Self {
        Self { part: digest(name), ..self }
    }
}

/// Keyed, so that nobody can choose a name that falls into another's group.
fn digest(name: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(name)
}

/// The group of each key that is being worked on.
#[derive(Default)]
pub(super) struct Load(Vec<Group>);

impl Load {
    pub fn total(&self) -> usize {
        self.0.len()
    }

    pub fn start(&mut self, group: Group) {
        self.0.push(group);
    }

    pub fn end(&mut self, group: Group) {
        if let Some(at) = self.0.iter().position(|running| *running == group) {
            self.0.swap_remove(at);
        }
    }

    fn of_group(&self, name: u64) -> usize {
        self.0.iter().filter(|running| running.name == name).count()
    }

    fn of_part(&self, group: Group) -> usize {
        self.0.iter().filter(|running| **running == group).count()
    }
}

/// Whose keys a worker may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entitled {
    Anyone,
    /// A part that has no worker.
    IdlePart,
    /// A group that has no worker.
    IdleGroup,
}

/// Members in the order of their next turn.
struct Round<T> {
    order: BTreeMap<u64, u64>,
    members: HashMap<u64, (u64, T)>,
}

impl<T> Default for Round<T> {
    fn default() -> Self {
        Self { order: BTreeMap::new(), members: HashMap::new() }
    }
}

impl<T: Default> Round<T> {
    fn join(&mut self, name: u64) -> &mut T {
        let member = self.members.entry(name).or_insert_with(|| {
            let turn = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
            self.order.insert(turn, name);
            (turn, T::default())
        });
        &mut member.1
    }

    fn leave(&mut self, name: u64) -> Option<T> {
        let (turn, member) = self.members.remove(&name)?;
        self.order.remove(&turn);
        Some(member)
    }

    fn send_to_back(&mut self, name: u64) {
        if let Some(member) = self.leave(name) {
            *self.join(name) = member;
        }
    }

    fn in_turn(&self) -> impl Iterator<Item = (u64, &T)> {
        self.order.values().filter_map(|name| Some((*name, &self.members.get(name)?.1)))
    }
}

/// The first of those with the fewest workers. It stops at an idle one, so it looks at no more
/// candidates than there are workers.
fn least_busy<T>(candidates: impl Iterator<Item = (usize, T)>) -> Option<(usize, T)> {
    let mut best: Option<(usize, T)> = None;
    for (workers, candidate) in candidates {
        if best.as_ref().is_none_or(|(fewest, _)| workers < *fewest) {
            best = Some((workers, candidate));
        }
        if workers == 0 {
            break;
        }
    }
    best
}

/// Groups, their parts, and each part's keys by ticket.
pub(super) struct Lane<K> {
    groups: Round<Round<BTreeMap<u64, K>>>,
    length: usize,
}

impl<K> Lane<K> {
    pub fn new() -> Self {
        Self { groups: Round::default(), length: 0 }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn insert(&mut self, group: Group, ticket: u64, key: K) {
        self.groups.join(group.name).join(group.part).insert(ticket, key);
        self.length += 1;
    }

    pub fn remove(&mut self, group: Group, ticket: u64) -> Option<K> {
        let (_, parts) = self.groups.members.get_mut(&group.name)?;
        let (_, keys) = parts.members.get_mut(&group.part)?;
        let key = keys.remove(&ticket)?;
        if keys.is_empty() {
            parts.leave(group.part);
        }
        if parts.members.is_empty() {
            self.groups.leave(group.name);
        }
        self.length -= 1;
        Some(key)
    }

    /// Takes the oldest key of the least busy part of the least busy group.
    pub fn take(&mut self, load: &Load, entitled: Entitled) -> Option<(Group, K)> {
        let candidates = self.groups.in_turn().filter_map(|(name, parts)| {
            let parts = parts.in_turn().map(|(part, keys)| (Group { name, part }, keys));
            let (in_part, (group, keys)) =
                least_busy(parts.map(|part| (load.of_part(part.0), part)))?;
            let in_group = load.of_group(name);
            let may_start = match entitled {
                Entitled::Anyone => true,
                Entitled::IdlePart => in_part == 0,
                Entitled::IdleGroup => in_group == 0,
            };
            may_start.then_some((in_group, (group, *keys.first_key_value()?.0)))
        });
        let (_, (group, ticket)) = least_busy(candidates)?;
        self.groups.send_to_back(group.name);
        self.groups.join(group.name).send_to_back(group.part);
        Some((group, self.remove(group, ticket)?))
    }

    #[cfg(test)]
    pub fn remembered(&self) -> usize {
        self.groups.members.len() + self.groups.order.len()
    }
}
