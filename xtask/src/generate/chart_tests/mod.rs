//! The charts under real helm. graph-instance's stands for the library chart.

mod gitops;
mod install;
mod render;

use std::path::PathBuf;
use std::process::Command;

use reconcile_testkit::tools::{self, Tool};
use serde_json::Value;
use tempfile::TempDir;

use crate::workspace;

/// Helm with a home of its own, and no cluster unless one is named.
struct Helm {
    home: TempDir,
    kubeconfig: PathBuf,
}

impl Helm {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        Self { kubeconfig: home.path().join("no-cluster"), home }
    }

    /// Runs helm at the root of the checkout. `Err` holds what it printed on failure.
    fn run(&self, line: &str, values: &Value) -> Result<String, String> {
        let mut helm = Command::new(tools::path(Tool::HELM).unwrap());
        helm.current_dir(workspace::root()).env_clear().args(line.split_whitespace());
        helm.env("HOME", self.home.path()).env("KUBECONFIG", &self.kubeconfig);
        if !values.is_null() {
            let file = self.home.path().join("values.json");
            std::fs::write(&file, values.to_string()).unwrap();
            helm.arg("--values").arg(file);
        }
        let output = helm.output().unwrap();
        let (out, errors) = (String::from_utf8(output.stdout), String::from_utf8(output.stderr));
        if output.status.success() {
            Ok(out.unwrap())
        } else {
            Err(out.unwrap() + &errors.unwrap())
        }
    }
}

/// Values that turn on every optional object.
fn everything() -> Value {
    serde_json::json!({
        "rbac": {"mode": "aggregation"},
        "config": {"metricsSecure": true},
        "deployment": {"replicaCount": 2},
        "shards": [
            {"name": "blue", "namespaces": ["a", "b"]},
            {"name": "green", "labelSelector": "shard in (x,y)"},
        ],
        "networkPolicy": {"enabled": true, "metricsFrom": [{"namespaceSelector": {}}]},
        "metrics": {
            "serviceMonitor": {"enabled": true},
            "prometheusRule": {"enabled": true},
            "dashboard": {"enabled": true},
        },
    })
}
