//! An object and all that owns it: what selectors are matched against.

use std::{collections::VecDeque, sync::Arc};

use crate::{
    kind::Kind,
    member::{Member, Owner},
    proxy::Proxy,
    select::Selection,
};

/// The most owners that are looked up for one pod. Knative, the deepest chain in common use, has five.
const MAX_OWNERS: usize = 32;

/// Built by asking for the [`next_owner`](Self::next_owner) and handing back what was [`found`](Self::found), so that
/// the caller chooses between a cache and the server. No owner is asked for twice, so cycles end.
#[derive(Debug)]
pub(crate) struct Lineage {
    /// The object first. The flag says that the way to the member leads through a custom kind.
    members: Vec<(Arc<Member>, bool)>,
    waiting: VecDeque<(Owner, bool)>,
    asked: Vec<(Kind, String)>,
    through_custom: bool,
    follow_custom: bool,
}

impl Lineage {
    /// Owners of custom kinds are followed only if one of `proxies` selects such a kind.
    pub fn of(member: Arc<Member>, proxies: &[Arc<Proxy>]) -> Self {
        let mut lineage = Self {
            members: Vec::new(),
            waiting: VecDeque::new(),
            asked: vec![(member.kind.clone(), member.name.clone())],
            through_custom: false,
            follow_custom: proxies.iter().any(|proxy| proxy.selects_custom_kind()),
        };
        lineage.found(member);
        lineage
    }

    pub fn next_owner(&mut self) -> Option<Owner> {
        while self.asked.len() <= MAX_OWNERS {
            let (owner, through_custom) = self.waiting.pop_front()?;
            let identity = (owner.kind.clone(), owner.name.clone());
            if !self.asked.contains(&identity) && (self.follow_custom || !owner.kind.is_custom()) {
                self.asked.push(identity);
                self.through_custom = through_custom;
                return Some(owner);
            }
        }
        None
    }

    /// Adds the owner that was last asked for.
    pub fn found(&mut self, member: Arc<Member>) {
        let through_custom = self.through_custom || member.kind.is_custom();
        self.waiting.extend(
            member.owners.iter().take(MAX_OWNERS).map(|owner| (owner.clone(), through_custom)),
        );
        self.members.push((member, self.through_custom));
    }

    /// Walks to the end with `find`.
    pub fn complete(mut self, mut find: impl FnMut(&Owner) -> Option<Arc<Member>>) -> Self {
        while let Some(owner) = self.next_owner() {
            if let Some(member) = find(&owner) {
                self.found(member);
            }
        }
        self
    }

    /// The nearest member of `kind`.
    pub fn nearest(&self, kind: &Kind) -> Option<&Arc<Member>> {
        self.members.iter().map(|(member, _)| member).find(|member| member.kind == *kind)
    }

    /// A selector of a built-in kind does not see through custom kinds, so that what it matches never depends on
    /// whether some other AuthProxyWorkload has them followed.
    pub fn is_selected_by(&self, selection: &Selection) -> bool {
        let sees = |through_custom: bool| !through_custom || selection.kind.is_custom();
        self.members.iter().any(|(member, custom)| sees(*custom) && member.matches(selection))
    }

    /// Like [`is_selected_by`](Self::is_selected_by), for a pod that the object has yet to create.
    pub fn future_pods_are_selected_by(&self, selection: &Selection) -> bool {
        let makes_one = |(workload, _): &(Arc<Member>, bool)| {
            let Some(template) = &workload.template else { return false };
            let between = |kind| selection.matches(&kind, "", &template.intermediate_labels);
            selection.matches(&Kind::Pod, "", &template.labels)
                || workload.kind.intermediate().is_some_and(between)
        };
        self.is_selected_by(selection) || self.members.first().is_some_and(makes_one)
    }
}

#[cfg(test)]
mod tests {
    use reconcile_core::object::Object;
    use serde_json::{Value, json};

    use super::*;

    fn member(kind: &str, name: &str, owners: &[(&str, &str, &str)]) -> Arc<Member> {
        let owners: Value = owners
            .iter()
            .map(|(api, kind, name)| json!({"apiVersion": api, "kind": kind, "name": name}))
            .collect();
        let object = json!({"metadata": {"name": name, "ownerReferences": owners}});
        Arc::new(Member::summarise(&Kind::parse(kind).unwrap(), &Object::new(object)))
    }

    fn selecting(kind: &str, name: &str) -> Arc<Proxy> {
        Arc::new(Proxy::example("db", &json!({"workloadSelector": {"kind": kind, "name": name}})))
    }

    fn selected(known: &[Arc<Member>], proxies: &[Arc<Proxy>]) -> Vec<bool> {
        let find = |owner: &Owner| {
            known.iter().find(|it| (&it.kind, &it.name) == (&owner.kind, &owner.name)).cloned()
        };
        let lineage = Lineage::of(Arc::clone(&known[0]), proxies).complete(find);
        proxies.iter().map(|it| lineage.is_selected_by(it.selection.as_ref().unwrap())).collect()
    }

    #[test]
    fn a_cycle_of_owners_ends() {
        let known = [
            member("Pod", "p", &[("apps/v1", "ReplicaSet", "r")]),
            member("ReplicaSet", "r", &[("apps/v1", "Deployment", "d")]),
            member("Deployment", "d", &[("apps/v1", "ReplicaSet", "r"), ("v1", "Pod", "p")]),
        ];
        assert_eq!(
            selected(&known, &[selecting("Deployment.v1.apps", "d"), selecting("Job", "d")]),
            [true, false]
        );
    }

    #[test]
    fn an_endless_chain_ends() {
        let mut asked = 0;
        Lineage::of(member("Pod", "p", &[("batch/v1", "Job", "j")]), &[]).complete(|owner| {
            asked += 1;
            Some(member("Job", &owner.name, &[("batch/v1", "Job", &format!("j{asked}"))]))
        });
        assert_eq!(asked, MAX_OWNERS);
    }

    #[test]
    fn only_a_custom_selector_sees_through_custom_kinds() {
        let known = [
            member("Pod", "p", &[("a.io/v1", "Revision", "r")]),
            member("Revision.a.io", "r", &[("a.io/v1", "Service", "s"), ("batch/v1", "Job", "j")]),
            member("Service.a.io", "s", &[]),
            member("Job", "j", &[]),
        ];
        assert_eq!(
            selected(&known, &[selecting("Service.a.io", "s"), selecting("Job", "j")]),
            [true, false]
        );
    }
}
