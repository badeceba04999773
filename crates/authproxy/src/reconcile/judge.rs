//! Whether a pod runs the proxy that is asked for. Pure.

use crate::{
    kind::Kind,
    member::{Injected, Member, Provenance},
    proxy::Proxy,
    stamp::Stamp,
    takeover::Signature,
};

/// How one pod compares with the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodState {
    Current,
    /// It differs only in its default image, and no upgrade has been asked for.
    OtherImage,
    Outdated,
    Missing,
}

/// The proxy that pods should have.
pub(super) struct Target<'a> {
    pub proxy: &'a Proxy,
    pub stamp: Stamp<'a>,
    upgrading: bool,
    /// What a container without a digest must run, where its stamp proves nothing.
    signature: Option<Signature>,
}

impl<'a> Target<'a> {
    pub fn new(proxy: &'a Proxy, default_image: &'a str, upgrading: bool) -> Self {
        let signature = Signature::wanted(proxy, default_image);
        Self { proxy, stamp: proxy.stamp(default_image), upgrading, signature }
    }

    pub fn judge(&self, pod: &Member) -> PodState {
        let Some(container) = pod.proxy(self.proxy) else { return PodState::Missing };
        let Some(stamp) = self.stamp_of(pod) else { return PodState::Outdated };
        let as_specified = match &container.provenance {
            Provenance::Digest(digest) => **digest == self.proxy.digest,
            Provenance::Signature(found) => {
                let shown = || self.signature.as_ref().is_some_and(|it| found.satisfies(it));
                self.accepts(stamp) && (self.stamp_proves_it(pod) || shown())
            }
        };
        match as_specified {
            true if stamp.default_image == self.stamp.default_image => PodState::Current,
            true if !self.upgrading => PodState::OtherImage,
            _ => PodState::Outdated,
        }
    }

    /// Whether the stamp alone may fail to roll `pod`. A template can have it from an earlier AuthProxyWorkload of this
    /// name, or from a copy or a restore. A pod that merely missed injection is worth a rollout only if it is not
    /// `among_current` ones.
    pub fn outlasts_stamp(&self, pod: &Member, among_current: bool) -> bool {
        match self.judge(pod) {
            PodState::Outdated => {
                let ours = |it: &Injected| matches!(it.provenance, Provenance::Digest(_));
                self.has_stamp(pod) || pod.proxy(self.proxy).is_some_and(ours)
            }
            PodState::Missing => {
                self.has_stamp(pod) && (pod.predates(self.proxy) || !among_current)
            }
            PodState::Current | PodState::OtherImage => false,
        }
    }

    pub fn has_stamp(&self, pod: &Member) -> bool {
        self.stamp_of(pod).is_some_and(|stamp| self.accepts(stamp))
    }

    /// Whether `pod` is from an earlier AuthProxyWorkload, and may differ in what a signature leaves out.
    pub fn is_unproven(&self, pod: &Member) -> bool {
        pod.proxy(self.proxy).is_some_and(|it| matches!(it.provenance, Provenance::Signature(_)))
            && !self.stamp_proves_it(pod)
    }

    pub fn accepts(&self, stamp: Stamp<'_>) -> bool {
        stamp == self.stamp
            || (!self.upgrading
                && Stamp { default_image: self.stamp.default_image, ..stamp } == self.stamp)
    }

    fn stamp_of<'p>(&self, pod: &'p Member) -> Option<Stamp<'p>> {
        pod.pod.as_ref()?.stamps.get(&self.proxy.name)
    }

    /// Our predecessor restamped pods that were selected directly, without changing what they run.
    fn stamp_proves_it(&self, pod: &Member) -> bool {
        self.proxy.selection.as_ref().is_some_and(|selection| selection.kind != Kind::Pod)
            && pod.pod.as_ref().is_some_and(|pod| pod.created >= self.proxy.created)
    }
}
