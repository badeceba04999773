//! The upstream operator's own chart, and passing a release between it and ours.

use std::path::PathBuf;

use reconcile_testkit::{Mark, Request, parse_yaml};
use serde_json::Value;

use super::{Bed, Release, name_of, release::run};

impl Bed {
    pub fn has_peer(&self) -> bool {
        self.settings.peer_chart.is_some()
    }

    /// Installs the operator that `controller` replaces, and waits until its pods are ready.
    pub async fn install_peer(&self, controller: &'static str, values: Value) -> Release<'_> {
        let (ns, (chart, image)) = (self.namespace("system").await, self.peer());
        Release { bed: self, ns, controller, chart, image }.install(&values).await
    }

    fn peer(&self) -> (PathBuf, Vec<String>) {
        let chart = self.settings.peer_chart.clone().expect("this suite needs a peer");
        (chart, self.settings.peer_values.clone())
    }
}

impl Release<'_> {
    pub async fn apply_our_crds(&self) {
        let folder = self.bed.settings.charts.join(self.controller).join("files/crds");
        for file in folder.read_dir().expect("the chart's CRDs").flatten() {
            let text = std::fs::read_to_string(file.path()).expect("a CRD");
            self.bed.install_crd(parse_yaml(&text).remove(0)).await;
        }
    }

    pub async fn upgrade_to_peer(&mut self, values: Value) {
        (self.chart, self.image) = self.bed.peer();
        self.upgrade(values).await;
    }

    /// `helm rollback` to the revision before.
    pub async fn roll_back(&self) {
        let name = self.ns.name();
        run(self.bed.helm().args(["rollback", name, "--namespace", name])).await;
        self.wait_until_rolled_out().await;
    }

    /// Since `start`, the Lease has passed to the present leader, which wrote nothing before it had
    /// the Lease, and its predecessor nothing afterwards.
    pub async fn assert_took_over(&self, lease: &str, start: Mark) {
        let (leader, user) = (self.leader(lease).await, self.user().await);
        let is_claim = |request: &Request| {
            request.name == lease
                && matches!(&*request.verb, "create" | "update" | "patch")
                && request.code.is_some_and(|code| code < 300)
        };
        // Any replica may make the shared key as it starts, and one that stops leading says so.
        let is_work =
            |request: &Request| request.is_mutating() && request.namespace != self.ns.name();
        let requests = self.bed.node().audit().since(start).await.by(user);
        let requests = requests.matching(|request| is_claim(request) || is_work(request));
        let first = requests.iter().position(|request| request.pod == name_of(&leader));
        let term = &requests[first.expect("a request of the leader's")..];
        assert!(is_claim(&term[0]), "it wrote before it led: {requests}");
        assert!(term.iter().all(|it| it.pod == term[0].pod), "two pods acted at once: {requests}");
    }
}
