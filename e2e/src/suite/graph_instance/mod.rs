//! `charts/graph-instance`, driven with the definition in `site.yaml`.

mod availability;
mod install;
mod rollout;
pub mod takeover;
mod telemetry;

use reconcile_testkit::{Scope, condition};
use serde_json::{Value, json};

use crate::harness::{Bed, Scenario, scenario};

pub const SCENARIOS: &[Scenario] = &[
    scenario!(install::serves_with_unrestricted_rbac),
    scenario!(install::serves_with_aggregated_rbac),
    scenario!(install::upgrade_and_uninstall_lose_nothing),
    scenario!(install::a_packaged_chart_installs),
    scenario!(rollout::an_autoscalers_count_survives_and_a_bad_image_halts),
    scenario!(rollout::a_graph_works_with_aggregated_rbac),
    scenario!(telemetry::a_collector_gets_a_reconcile_with_its_requests),
    scenario!(telemetry::alerts_and_dashboard_read_real_metrics),
    scenario!(availability::a_standby_finishes_a_crashed_leaders_rollout, needs_node),
    scenario!(availability::two_shards_split_the_work, needs_node),
    scenario!(availability::outlasts_a_minute_without_the_api_server, stops_api_server),
];

const CONTROLLER: &str = "graph-instance";
const LEASE: &str = "controller.kro.run";
const API: &str = "e2e.fixpoint.dev/v1alpha1";
const DEFINITION: (&str, &str, &str) = ("kro.run/v1alpha1", "ResourceGraphDefinition", "e2e-site");
/// An instance and its children, which share its name.
const PARTS: [(&str, &str); 4] =
    [(API, "Site"), ("apps/v1", "Deployment"), ("v1", "Service"), ("v1", "ConfigMap")];

/// Installs the controller, and waits until a site has rolled out.
pub async fn serve_one(bed: &Bed) -> Site {
    bed.install(CONTROLLER, json!({})).await;
    Site::running(bed).await
}

async fn define_sites(bed: &Bed) {
    bed.apply_yaml(include_str!("site.yaml")).await;
    let (api_version, kind, name) = DEFINITION;
    bed.wait_for(api_version, kind, name, |definition| definition["status"]["state"] == "Active")
        .await;
}

/// An instance of the definition.
pub struct Site {
    ns: Scope,
    name: &'static str,
}

impl Site {
    /// Creates it with the message `one`.
    async fn create(bed: &Bed, ns: &Scope, name: &'static str) -> Self {
        ns.apply(json!({
            "apiVersion": API, "kind": "Site", "metadata": {"name": name},
            "spec": {"image": bed.image("fixture"), "message": "one"},
        }))
        .await;
        Self { ns: ns.clone(), name }
    }

    /// Defines sites, and waits until one in a new namespace has rolled out.
    async fn running(bed: &Bed) -> Self {
        define_sites(bed).await;
        let site = Self::create(bed, &bed.restricted_namespace("sites").await, "shop").await;
        site.wait_until_serving("one").await;
        site
    }

    async fn edit(&self, spec: Value) {
        self.ns.patch(API, "Site", self.name, json!({"spec": spec})).await;
    }

    pub async fn roll_out(&self, message: &str) {
        self.edit(json!({"message": message})).await;
        self.wait_until_serving(message).await;
    }

    async fn wait_until_serving(&self, message: &str) {
        let serving = |site: &Value| {
            site["status"]["serving"] == message && condition(site, "Ready")["status"] == "True"
        };
        self.ns.wait_for(API, "Site", self.name, serving).await;
    }

    async fn assert_answers(&self, bed: &Bed, message: &str) {
        bed.assert_answers(&self.ns, &format!("http://{}", self.name), message).await;
    }

    /// The UIDs of the definition, the instance and its children, none of which may be terminating.
    async fn identities(&self) -> Vec<String> {
        let own = PARTS.map(|(api_version, kind)| (api_version, kind, self.name));
        let mut identities = Vec::new();
        for (api_version, kind, name) in [DEFINITION].into_iter().chain(own) {
            let metadata = &self.ns.get(api_version, kind, name).await["metadata"];
            assert!(metadata["deletionTimestamp"].is_null(), "{kind} {name} is being deleted");
            identities.push(format!("{kind} {}", metadata["uid"]));
        }
        identities
    }
}
