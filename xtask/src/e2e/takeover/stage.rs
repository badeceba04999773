//! A control plane on which the two operators take turns.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kube::api::{Patch, PatchParams};
use reconcile_testkit::{Cluster, Controller, Options, User};
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use super::{Plan, manifests};
use crate::controller;
use crate::peer::cloud_sql::{Installation, WEBHOOK_URL};
use crate::peer::doplane::Cloud;
use crate::peer::kro;

/// Longer than kro's wait between passes.
const CALM: Duration = Duration::from_secs(15);
const PATIENCE: Duration = Duration::from_mins(5);

#[derive(Clone, Copy)]
pub enum Side {
    Upstream,
    Ours,
}

/// What an operator needs beside a control plane.
enum Setting {
    Bare,
    Webhooks(Installation),
    Cloud(Cloud),
}

pub struct Stage<'a> {
    plan: &'a Plan,
    operator: Option<Controller>,
    setting: Setting,
    /// The UIDs of what is there before the examples are.
    furniture: HashSet<String>,
    user: User,
    cluster: Cluster,
}

impl<'a> Stage<'a> {
    pub async fn new(plan: &'a Plan) -> Result<Self> {
        let mut options = Options::default();
        // The usual range, in which an example chooses an address.
        options.api_server_args.push("--service-cluster-ip-range=10.96.0.0/12".into());
        let cluster = Cluster::start_with(options).await;
        let setting = match plan.peer.controller.as_str() {
            "authproxy" => {
                controller::install_crds(&cluster, &plan.ours).await?;
                Setting::Webhooks(Installation::new(&cluster, &plan.ours).await?)
            }
            "doresource" => Setting::Cloud(Cloud::new()?),
            _ => Setting::Bare,
        };
        let user = cluster.admin_user("operator").await;
        Ok(Self { plan, operator: None, setting, furniture: HashSet::new(), user, cluster })
    }

    /// Stops the operator that is running, installs this side's CRDs, and starts its operator.
    pub async fn run(&mut self, side: Side) -> Result<()> {
        let Plan { peer, ours, upstream } = self.plan;
        let is_first = self.operator.is_none();
        if let Some(mut operator) = self.operator.take() {
            operator.assert_running();
            operator.stop().await;
        }
        match side {
            Side::Ours => controller::install_crds(&self.cluster, ours).await?,
            Side::Upstream => {
                for crd in manifests(&upstream.join("crds"))? {
                    self.cluster.install_crd(crd).await;
                }
            }
        }
        let (user, webhook) = (&self.user, format!("--webhook-url={WEBHOOK_URL}"));
        let theirs = &peer.program;
        self.operator = Some(match (side, &self.setting) {
            (Side::Ours, Setting::Bare) => Controller::start(ours, user, &[]).await,
            (Side::Ours, Setting::Webhooks(_)) => Controller::start(ours, user, &[&webhook]).await,
            (Side::Ours, Setting::Cloud(it)) => it.start_ours(ours, user).await,
            (Side::Upstream, Setting::Bare) => kro::start_tuned(theirs, user, kro::WORKERS).await,
            (Side::Upstream, Setting::Webhooks(it)) => it.start(theirs, user).await,
            (Side::Upstream, Setting::Cloud(it)) => it.start_upstream(theirs, user).await,
        });
        if is_first {
            self.furniture = self.settled().await?.uids();
        }
        Ok(())
    }

    pub async fn apply(&self, objects: &[Value]) {
        for object in objects {
            let applied = self.cluster.apply(object.clone()).await;
            // So that its first pods come before whatever is applied next.
            if applied["kind"] == "Deployment" {
                let [namespace, name] = ["namespace", "name"]
                    .map(|it| applied["metadata"][it].as_str().unwrap_or_default());
                let has_pods = |it: &Value| it["status"]["replicas"].is_number();
                self.cluster
                    .within(namespace)
                    .wait_for("apps/v1", "Deployment", name, has_pods)
                    .await;
            }
        }
    }

    /// Deletes these, and waits until they are gone.
    pub async fn delete(&self, objects: impl Iterator<Item = &Value>) {
        for object in objects {
            let text = |path: &str| object.pointer(path).and_then(Value::as_str);
            let scope = self.cluster.within(text("/metadata/namespace").unwrap_or("default"));
            let [version, kind, name] =
                ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).unwrap_or_default());
            if kind == "DoComposite" {
                // As the migration page asks: doplane would not remove our finalizer.
                let released = serde_json::json!({"metadata": {"finalizers": null}});
                scope.patch(version, kind, name, released).await;
            }
            scope.delete(version, kind, name).await;
            scope.wait_until_gone(version, kind, name).await;
        }
    }

    /// The cluster, once no content has changed for a while. kro never stops writing to some of its
    /// examples, so its silence cannot be waited for.
    pub async fn settled(&self) -> Result<Snapshot> {
        let (mut last, mut since) = (BTreeMap::new(), Instant::now());
        self.until("the cluster to settle", |snapshot| {
            let essence = snapshot.essence();
            if essence != last {
                (last, since) = (essence, Instant::now());
            }
            since.elapsed() > CALM
        })
        .await
    }

    pub async fn until(
        &self,
        what: &str,
        mut done: impl FnMut(&Snapshot) -> bool,
    ) -> Result<Snapshot> {
        let started = Instant::now();
        loop {
            self.run_pods().await;
            let external = match &self.setting {
                Setting::Cloud(cloud) => cloud.objects()?,
                _ => Vec::new(),
            };
            let snapshot = Snapshot::take(&self.cluster, external, &self.furniture).await;
            if done(&snapshot) {
                return Ok(snapshot);
            }
            if started.elapsed() > PATIENCE {
                let log = self.operator.as_ref().map(|it| it.log()).unwrap_or_default();
                let mut tail: Vec<_> = log.lines().rev().take(20).collect();
                tail.reverse();
                bail!("waited {PATIENCE:?} for {what}; the operator said:\n{}", tail.join("\n"));
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    pub async fn require_quiet(&self, period: Duration) -> Result<()> {
        let mark = self.cluster.audit().settle(&self.user).await;
        tokio::time::sleep(period).await;
        let writes = self.cluster.audit().since(mark).await.by(&self.user).mutating();
        ensure!(writes.is_empty(), "it goes on writing: {writes}");
        Ok(())
    }

    /// There is no node, so each new pod is reported as ready, or as finished if it is a Job's.
    async fn run_pods(&self) {
        let pods = self.cluster.list("v1", "Pod").await;
        for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Pending") {
            let status = if pod["spec"]["restartPolicy"] == "Always" {
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
            } else {
                json!({"phase": "Succeeded"})
            };
            let [namespace, name] =
                ["namespace", "name"].map(|it| pod["metadata"][it].as_str().unwrap_or_default());
            let api = self.cluster.within(namespace).api("v1", "Pod").await;
            // It may be gone by now, and otherwise is tried again.
            let _ = api
                .patch_status(
                    name,
                    &PatchParams::default(),
                    &Patch::Merge(json!({"status": status})),
                )
                .await;
        }
    }
}
