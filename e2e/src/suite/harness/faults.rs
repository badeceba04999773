//! What the Kubernetes API cannot do: crash a container, stop the API server, read the audit log.

use std::path::PathBuf;
use std::process::Command;

use kube::Client;
use reconcile_testkit::{Audit, Scope};
use serde_json::Value;

use super::{PATIENCE, eventually, items};

/// The kubelet runs the API server only while this file is there.
const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const PARKED_MANIFEST: &str = "/run/kube-apiserver.yaml";

#[derive(clap::Args)]
#[group(requires_all = ["exec", "audit_log"])]
pub(super) struct NodeAccess {
    /// The words that run a command on the node
    #[arg(long = "node-exec")]
    exec: Vec<String>,
    #[arg(long, required = false)]
    audit_log: PathBuf,
}

pub struct Node<'a> {
    access: &'a NodeAccess,
    client: Client,
}

/// The API server is stopped until this is ended or dropped.
pub struct Outage<'a>(&'a Node<'a>);

impl<'a> Node<'a> {
    pub(super) fn new(access: &'a NodeAccess, client: Client) -> Self {
        Self { access, client }
    }

    pub fn audit(&self) -> Audit {
        Audit::new(self.access.audit_log.clone(), self.client.clone()).with_deadline(PATIENCE)
    }

    /// Sends SIGKILL to a pod's containers. Even a forced deletion would send SIGTERM first.
    pub fn crash(&self, pod: &Value) {
        for id in container_ids(pod) {
            assert!(self.exec(&[
                "ctr",
                "--namespace=k8s.io",
                "tasks",
                "kill",
                "--signal=SIGKILL",
                id
            ]));
        }
    }

    /// The sum over the processes that a pod has now, in MB.
    pub fn peak_megabytes(&self, pod: &Value) -> f64 {
        let peak = |process: &str| {
            let status = self.output(&["cat", &format!("/proc/{process}/status")]);
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
            let kibibytes = line.and_then(|it| it.trim_end_matches("kB").trim().parse().ok());
            kibibytes.map(|it: f64| it * 1024.0 / 1e6).expect("a process's peak memory")
        };
        let in_container = |id| {
            let table = self.output(&["ctr", "--namespace=k8s.io", "tasks", "ps", id]);
            let processes = table.lines().skip(1).filter_map(|row| row.split_whitespace().next());
            processes.map(peak).sum::<f64>()
        };
        container_ids(pod).map(in_container).sum()
    }

    /// What a command prints on the node.
    pub fn output(&self, command: &[&str]) -> String {
        let output = self.command(command).output().expect("access to the node");
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub async fn stop_api_server(&self) -> Outage<'_> {
        assert!(self.exec(&["mv", MANIFEST, PARKED_MANIFEST]));
        let outage = Outage(self);
        self.wait_until_ready_is(false).await;
        outage
    }

    async fn wait_until_ready_is(&self, expected: bool) {
        eventually("the API server to stop or start", || async {
            let request = http::Request::get("/readyz").body(Vec::new()).expect("a valid request");
            match self.client.request_text(request).await {
                Ok(_) if expected => Ok(()),
                // A server that answers with an error is still there.
                Err(error) if !expected && !matches!(error, kube::Error::Api(_)) => Ok(()),
                answer => Err(format!("{answer:?}")),
            }
        })
        .await;
    }

    fn exec(&self, command: &[&str]) -> bool {
        self.command(command).status().is_ok_and(|status| status.success())
    }

    fn command(&self, command: &[&str]) -> Command {
        let mut exec = Command::new(&self.access.exec[0]);
        exec.args(&self.access.exec[1..]).args(command);
        exec
    }
}

fn container_ids(pod: &Value) -> impl Iterator<Item = &str> {
    items(&pod["status"]["containerStatuses"]).iter().map(|container| {
        let id = container["containerID"].as_str().and_then(|id| id.strip_prefix("containerd://"));
        id.expect("a running container")
    })
}

impl Outage<'_> {
    /// Starts the API server, and waits until it is ready.
    pub async fn end(self) {
        let node = self.0;
        drop(self);
        node.wait_until_ready_is(true).await;
        // Kubernetes' own clients back off for up to two minutes. A restart saves that wait.
        let system = Scope::new(node.client.clone()).within("kube-system");
        let clients = "component in (kube-controller-manager, kube-scheduler)";
        for pod in system.list_labelled("v1", "Pod", clients).await {
            node.crash(&pod);
        }
        assert!(node.exec(&["systemctl", "restart", "kubelet"]));
    }
}

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        self.0.exec(&["mv", PARKED_MANIFEST, MANIFEST]);
    }
}
