//! A chart, installed with helm.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use reconcile_testkit::{Metrics, Scope, parse_yaml};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Bed, Previous, eventually, items, name_of, promql};

/// A release in a namespace of its own, whose name it shares. For our charts it is `restricted`.
pub struct Release<'a> {
    pub(super) bed: &'a Bed,
    pub ns: Scope,
    pub(super) controller: &'static str,
    pub(super) chart: PathBuf,
    /// The values that name its image, as `KEY=VALUE`.
    pub(super) image: Vec<String>,
}

impl Bed {
    /// Installs `charts/CONTROLLER` with our image and `values`, and waits until its pods are ready.
    pub async fn install(&self, controller: &'static str, values: Value) -> Release<'_> {
        let chart = self.settings.charts.join(controller);
        self.install_from(controller, chart, controller.into(), values).await
    }

    /// [`install`](Self::install) with an earlier release's chart and image.
    pub async fn install_previous(
        &self,
        previous: &Previous,
        controller: &'static str,
        values: Value,
    ) -> Release<'_> {
        let chart = previous.folder.join("charts").join(controller);
        self.install_from(controller, chart, previous.image(controller), values).await
    }

    /// [`install`](Self::install) from the archive that `helm package` makes.
    pub async fn install_packaged(&self, controller: &'static str, folder: &Path) -> Release<'_> {
        run(self
            .helm()
            .arg("package")
            .arg(self.settings.charts.join(controller))
            .current_dir(folder))
        .await;
        let archive = folder.join(format!("{controller}-{}.tgz", env!("CARGO_PKG_VERSION")));
        self.install_from(controller, archive, controller.into(), json!({})).await
    }

    async fn install_from(
        &self,
        controller: &'static str,
        chart: PathBuf,
        image: String,
        values: Value,
    ) -> Release<'_> {
        let (ns, image) = (self.restricted_namespace("system").await, self.image_values(&image));
        Release { bed: self, ns, controller, chart, image }.install(&values).await
    }

    fn image_values(&self, name: &str) -> Vec<String> {
        let (registry, tag) = (&self.settings.registry, &self.settings.tag);
        vec![format!("image.repository={registry}/{name}"), format!("image.tag={tag}")]
    }

    pub(super) fn helm(&self) -> Command {
        let mut helm = Command::new(&self.settings.helm);
        // These would override the kubeconfig, and could lead to another cluster.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_"))
        {
            helm.env_remove(name);
        }
        helm.arg("--kubeconfig").arg(&self.settings.kubeconfig).kill_on_drop(true);
        helm
    }

    /// Uninstalls a release if it is there, and waits until its pods are gone.
    pub(super) async fn uninstall(&self, name: &str) {
        run(self.helm().args(["uninstall", name, "--namespace", name, "--ignore-not-found"])).await;
        let ns = self.within(name);
        eventually("the release's pods to go", || async {
            let pods = ns.list("v1", "Pod").await;
            pods.first().map_or(Ok(()), |pod| Err(pod["status"].to_string()))
        })
        .await;
    }
}

impl Release<'_> {
    pub(super) async fn install(self, values: &Value) -> Self {
        self.claim_crds(values).await;
        self.bed.created.borrow_mut().releases.push(self.ns.name().to_owned());
        self.helm(&["install"], values).await;
        self.wait_until_rolled_out().await;
        self
    }

    /// Upgrades to `values` (the earlier ones do not carry over), and waits until the old pods are gone.
    pub async fn upgrade(&self, values: Value) {
        self.helm(&["upgrade"], &values).await;
        self.wait_until_rolled_out().await;
    }

    /// [`upgrade`](Self::upgrade) from an earlier release to our chart and image.
    pub async fn upgrade_to_current(&mut self, values: Value) {
        self.upgrade_to_current_with(values, &[]).await;
    }

    /// The same, with more of helm's flags.
    pub async fn upgrade_to_current_with(&mut self, values: Value, flags: &[&str]) {
        self.chart = self.bed.settings.charts.join(self.controller);
        self.image = self.bed.image_values(self.controller);
        self.claim_crds(&values).await;
        self.helm(&[&["upgrade"], flags].concat(), &values).await;
        self.wait_until_rolled_out().await;
    }

    pub async fn uninstall(&self) {
        self.bed.uninstall(self.ns.name()).await;
    }

    /// Installs it again under the same name, after [`uninstall`](Self::uninstall).
    pub async fn reinstall(&self) {
        self.helm(&["install"], &json!({})).await;
        self.wait_until_rolled_out().await;
    }

    pub async fn pods(&self) -> Vec<Value> {
        self.ns.list("v1", "Pod").await
    }

    /// The name under which the audit log and RBAC know the controller.
    pub async fn user(&self) -> String {
        let account = &self.pods().await[0]["spec"]["serviceAccountName"];
        format!(
            "system:serviceaccount:{}:{}",
            self.ns.name(),
            account.as_str().expect("an account")
        )
    }

    /// Waits until one of the present pods holds `lease`, and returns it.
    pub async fn leader(&self, lease: &str) -> Value {
        eventually("a leader", || async {
            let lease =
                self.ns.find("coordination.k8s.io/v1", "Lease", lease).await.unwrap_or_default();
            let holder = lease["spec"]["holderIdentity"].as_str().and_then(|id| id.split_once('_'));
            // The identity begins with the host name, which is the pod's name cut to 63 characters.
            let holds =
                |pod: &Value| holder.is_some_and(|(host, _)| name_of(pod).starts_with(host));
            self.pods().await.into_iter().find(holds).ok_or_else(|| lease["spec"].to_string())
        })
        .await
    }

    /// Scrapes a pod's `metrics` port through the API server.
    pub async fn scrape(&self, pod: &Value) -> Metrics {
        let mut ports = items(&pod["spec"]["containers"]).iter().flat_map(|c| items(&c["ports"]));
        let port =
            &ports.find(|port| port["name"] == "metrics").expect("a metrics port")["containerPort"];
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}:{port}/proxy/metrics",
            self.ns.name(),
            name_of(pod)
        );
        let request = http::Request::get(path).body(Vec::new()).expect("a valid request");
        Metrics::parse(&self.ns.client().request_text(request).await.expect("a scrape"))
    }

    /// The metrics that the chart's alert rules and dashboard read.
    pub async fn metrics_in_use(&self) -> BTreeSet<String> {
        let on = json!({"enabled": true});
        let values =
            json!({"metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on}});
        let [mut alerts, dashboard] = promql::metrics_used(&self.render(&values).await);
        assert!(
            !alerts.is_empty() && !dashboard.is_empty(),
            "alerts: {alerts:?}, dashboard: {dashboard:?}"
        );
        alerts.extend(dashboard);
        alerts
    }

    async fn claim_crds(&self, values: &Value) {
        let objects = self.render(values).await;
        for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            self.bed.claim_crd(name_of(crd)).await;
        }
    }

    async fn render(&self, values: &Value) -> Vec<Value> {
        parse_yaml(&self.helm(&["template", "--include-crds"], values).await)
    }

    async fn helm(&self, command: &[&str], values: &Value) -> String {
        let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
        file.write_all(values.to_string().as_bytes()).expect("room for the values");
        let name = self.ns.name();
        let mut helm = self.bed.helm();
        helm.args(command)
            .arg(name)
            .arg(&self.chart)
            .args(["--namespace", name])
            .arg("--values")
            .arg(file.path());
        run(helm.args(self.image.iter().map(|value| format!("--set-string={value}")))).await
    }

    pub(super) async fn wait_until_rolled_out(&self) {
        let deployments = self.ns.list("apps/v1", "Deployment").await;
        assert!(!deployments.is_empty(), "the chart made no Deployment");
        for deployment in deployments {
            let rolled_out = |deployment: &Value| {
                let status = &deployment["status"];
                status["observedGeneration"] == deployment["metadata"]["generation"]
                    && ["replicas", "updatedReplicas", "readyReplicas"]
                        .iter()
                        .all(|count| status[count] == deployment["spec"]["replicas"])
            };
            self.ns.wait_for("apps/v1", "Deployment", name_of(&deployment), rolled_out).await;
        }
        eventually("the old pods to go", || async {
            let pods = self.pods().await;
            let leaving = pods.iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_string());
            leaving.map_or(Ok(()), |pod| Err(name_of(pod).to_owned()))
        })
        .await;
    }
}

pub(super) async fn run(helm: &mut Command) -> String {
    let output = helm.output().await.expect("helm to start");
    assert!(
        output.status.success(),
        "{:?}: {}",
        helm.as_std(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
