//! How to run doplane and doresource alike: providers as local processes, on the fixture's cloud.
//!
//! doplane has no settings to tune. Its Jobs would need its runner image, so they are not used.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use pulumi_testkit::Pulumi;
use reconcile_testkit::{Controller, User};
use serde_json::{Value, json};

/// The kind of what [`Cloud::objects`] returns.
pub const EXTERNAL: &str = "External";

/// doplane gives each command an empty home. This links the plugin into it, as its runner image does.
/// It also asks for the formats that were the defaults in doplane's Pulumi, 3.250.
const CLI_WITH_PLUGIN: &str = r#"#!/bin/sh
plugin="$PULUMI_HOME/plugins/resource-fixture-v1.0.0"
mkdir -p "$plugin" && ln -sf "$(command -v pulumi-resource-fixture)" "$plugin/" || exit
case "$*" in "do "*" --input-file "*) set -- "$@" --input=pcl ;; esac
case "$1" in do) set -- "$@" --output=json ;; esac
exec env --default-signal=INT pulumi "$@"
"#;

pub struct Cloud {
    pulumi: Pulumi,
}

impl Cloud {
    pub fn new() -> Result<Self> {
        let cloud = Self { pulumi: Pulumi::install() };
        fs::write(cloud.cli(), CLI_WITH_PLUGIN)?;
        fs::set_permissions(cloud.cli(), Permissions::from_mode(0o755))?;
        Ok(cloud)
    }

    pub async fn start_upstream(&self, program: &Path, user: &User) -> Controller {
        let mut command = Command::new(program);
        command.args(["--zap-devel=false", "--zap-log-level=error"]);
        command.arg("--pulumi-bin").arg(self.cli()).env("TMPDIR", self.pulumi.scratch());
        self.start(command, user).await
    }

    pub async fn start_ours(&self, program: &Path, user: &User) -> Controller {
        let mut command = Command::new(program);
        command.arg("--runner-work-dir").arg(self.pulumi.scratch().join("runners"));
        self.start(command, user).await
    }

    async fn start(&self, mut command: Command, user: &User) -> Controller {
        command.envs(self.pulumi.env()).env("FIXTURE_DIR", self.folder());
        command.args(["--runner-mode=exec", "--metrics-secure=false"]);
        let mut controller = Controller::spawn(command, user);
        controller.wait_until_ready().await;
        controller
    }

    /// What exists in the cloud, in the shape of Kubernetes objects. Each says how often it has
    /// been created, updated or deleted.
    pub fn objects(&self) -> Result<Vec<Value>> {
        let Ok(files) = self.folder().join("objects").read_dir() else { return Ok(Vec::new()) };
        let calls = fs::read_to_string(self.folder().join("calls.jsonl"))?;
        let changes: Vec<Value> = (calls.lines().filter_map(|line| line.parse().ok()))
            .filter(|it: &Value| ["create", "update", "delete"].iter().any(|c| it["call"] == *c))
            .collect();
        // One may be deleted between the listing and the reading.
        let contents = files.filter_map(|file| fs::read(file.ok()?.path()).ok());
        let object = |content: Vec<u8>| {
            let state: Value = serde_json::from_slice(&content)?;
            let changes = changes.iter().filter(|it| it["name"] == state["name"]).count();
            let metadata = json!({"name": state["name"], "uid": state["arn"]});
            Ok(json!({"kind": EXTERNAL, "metadata": metadata, "state": state, "changes": changes}))
        };
        contents.map(object).collect()
    }

    fn cli(&self) -> PathBuf {
        self.pulumi.scratch().join("pulumi-with-plugin")
    }

    fn folder(&self) -> PathBuf {
        self.pulumi.scratch().join("cloud")
    }
}
