//! The list of scenarios.

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;

use super::{Bench, authproxy, doctor, doresource, graph_instance, soak, stack, stack_commit};
use crate::peer::Peer;

type Play = for<'a> fn(&'a Bench) -> LocalBoxFuture<'a, Result<()>>;

pub struct Scenario {
    pub name: &'static str,
    pub play: Play,
    /// Its size, against the one that `play` states.
    pub scale: f64,
    compares: bool,
    /// It runs only when it is named in full.
    long: bool,
}

/// The one scenario that takes a peer's image.
pub const STACK_PODS: &str = "stack-pods";

const ALL: &[Scenario] = &[
    new("graph-instance-fleet", |it| Box::pin(graph_instance::fleet(it))).with_peer(),
    new("graph-instance-collection", |it| Box::pin(graph_instance::collection(it))).with_peer(),
    new("graph-instance-chain", |it| Box::pin(graph_instance::chain(it))).with_peer(),
    new("graph-instance-tuning", |it| Box::pin(graph_instance::tuning(it))).with_peer().long(),
    new("graph-instance-growth", |it| Box::pin(graph_instance::growth(it))),
    new("graph-instance-rollout", |it| Box::pin(graph_instance::rollout(it))),
    new("graph-instance-neighbours", |it| Box::pin(graph_instance::neighbours(it))),
    new("graph-instance-unrelated", |it| Box::pin(graph_instance::unrelated(it))),
    new("graph-instance-soak", |it| Box::pin(soak::graph_instance(it))).long(),
    new("authproxy-webhook", |it| Box::pin(authproxy::webhook(it))).with_peer(),
    new("authproxy-memory", |it| Box::pin(authproxy::memory(it))).with_peer(),
    new("authproxy-churn", |it| Box::pin(authproxy::churn(it))).with_peer(),
    new("authproxy-soak", |it| Box::pin(soak::authproxy(it))).long(),
    new("stack-latency", |it| Box::pin(stack::latency(it))),
    new("stack-commit", |it| Box::pin(stack_commit::typescript(it))),
    new("stack-idle", |it| Box::pin(stack::idle(it))),
    new(STACK_PODS, |it| Box::pin(async { it.on_kind("stack", 5) })).long(),
    new("stack-soak", |it| Box::pin(soak::stack(it))).long(),
    new("doresource-fleet", |it| Box::pin(doresource::fleet(it))).with_peer(),
    new("doresource-warm", |it| Box::pin(doresource::warm(it))),
    new("doresource-memory", |it| Box::pin(doresource::memory(it))),
    new("doresource-pool", |it| Box::pin(async { it.on_kind("doresource", 200) })),
    new("doresource-pool-fixture", |it| Box::pin(async { it.on_kind("doresource", 200) })),
    new("doresource-soak", |it| Box::pin(soak::doresource(it))).long(),
    new("doctor-memory", |it| Box::pin(doctor::memory(it))),
    new("idle", |it| Box::pin(soak::idle(it))),
];

const fn new(name: &'static str, play: Play) -> Scenario {
    Scenario { name, play, scale: 1.0, compares: false, long: false }
}

impl Scenario {
    const fn with_peer(self) -> Self {
        Self { compares: true, ..self }
    }

    const fn long(self) -> Self {
        Self { long: true, ..self }
    }

    pub fn takes(&self, peer: &Peer) -> bool {
        self.compares && self.name.starts_with(&peer.controller)
    }
}

/// The scenario of this name, or else the short ones whose names start with it.
pub fn choose(wanted: Option<&str>) -> Result<Vec<&'static Scenario>> {
    let wanted = wanted.unwrap_or_default();
    let chosen = match ALL.iter().find(|it| it.name == wanted) {
        Some(named) => vec![named],
        None => ALL.iter().filter(|it| !it.long && it.name.starts_with(wanted)).collect(),
    };
    let names: Vec<_> = ALL.iter().map(|it| it.name).collect();
    ensure!(!chosen.is_empty(), "there is no scenario {wanted:?}; there are: {}", names.join(", "));
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(wanted: &str) -> Vec<&'static str> {
        choose(Some(wanted)).unwrap().iter().map(|it| it.name).collect()
    }

    #[test]
    fn a_long_scenario_runs_only_by_its_full_name() {
        assert!(names("stack").contains(&"stack-idle") && !names("stack").contains(&"stack-soak"));
        assert_eq!(names("stack-soak"), ["stack-soak"]);
        assert!(choose(Some("stack-s")).is_err_and(|it| it.to_string().contains("stack-soak")));
    }
}
