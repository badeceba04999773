//! `cargo xtask demo`: the controllers on a local control plane, with their requests counted.
//!
//! A scene is an `async fn(&Demo) -> Result<Shown>` listed in [`SCENES`]. It provokes a
//! [failure](failures) of the operator that its controller replaces, and fails if that happens.

mod authproxy;
mod doresource;
mod failures;
mod graph_instance;
mod stack;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use failures::Absence;
use futures::future::LocalBoxFuture;
use pulumi_testkit::Pulumi;
use reconcile_testkit::tools::{self, Tool};
use reconcile_testkit::{Cluster, Controller, Mark, Requests, Scope, User};
use serde_json::json;

use crate::console::with_heartbeat;
use crate::controller;

const REST: Duration = Duration::from_secs(10);

struct Scene {
    name: &'static str,
    play: for<'a> fn(&'a Demo) -> LocalBoxFuture<'a, Result<Shown>>,
}

/// Those that need no Pulumi come first, as building it takes minutes.
const SCENES: &[Scene] = &[
    Scene { name: "graph-instance", play: |demo| Box::pin(graph_instance::play(demo)) },
    Scene { name: "authproxy", play: |demo| Box::pin(authproxy::play(demo)) },
    Scene { name: "doresource", play: |demo| Box::pin(doresource::play(demo)) },
    Scene { name: "stack", play: |demo| Box::pin(stack::play(demo)) },
];

/// What a scene leaves.
pub struct Shown {
    /// Still running, for `--keep`.
    controller: Controller,
    absences: Vec<Absence>,
}

#[derive(clap::Args)]
pub struct Args {
    /// Show one controller [default: all; doresource and stack build Pulumi the first time]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(SCENES.iter().map(|scene| scene.name)))]
    controller: Option<String>,
    /// Leave everything running until Ctrl-C, to explore with kubectl
    #[arg(long)]
    keep: bool,
}

/// The stage that all scenes share.
pub struct Demo {
    pub cluster: Cluster,
}

pub fn run(args: &Args) -> Result<()> {
    println!("Getting etcd, Kubernetes and helm. The first run downloads them.");
    let programs = with_heartbeat("downloading", || tools::install(Tool::STANDARD))?;
    tokio::runtime::Runtime::new()?.block_on(async {
        println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback.");
        let demo = Demo { cluster: Cluster::start().await };
        let chosen =
            |scene: &&Scene| args.controller.as_ref().is_none_or(|name| name == scene.name);
        let (mut running, mut absences) = (Vec::new(), Vec::new());
        for scene in SCENES.iter().filter(chosen) {
            println!("\n== {} ==", scene.name);
            let shown = (scene.play)(&demo).await?;
            running.push(shown.controller);
            absences.extend(shown.absences);
        }
        if running.len() > 1 {
            println!("\n== {} upstream failures, provoked and counted ==", absences.len());
            for absence in absences {
                println!("\n{absence}");
            }
        }
        if args.keep {
            let quoted =
                |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
            println!("\nIt all keeps running until Ctrl-C. In another terminal:\n");
            println!(
                "  export KUBECONFIG={} PATH={}:\"$PATH\"",
                quoted(demo.cluster.kubeconfig()),
                quoted(&programs)
            );
            println!("  kubectl get all,secrets --all-namespaces");
            tokio::signal::ctrl_c().await?;
        }
        Ok(())
    })
}

impl Demo {
    /// Builds a controller, installs its CRDs, and runs it as a user of its own.
    pub async fn start(&self, name: &str, flags: &[&str]) -> Result<(Controller, User)> {
        self.start_with(name, |command| _ = command.args(flags)).await
    }

    /// [`start`](Self::start), with Pulumi at hand. `adjust` gets a folder for the scene's files.
    pub async fn start_with_pulumi(
        &self,
        name: &str,
        install: fn() -> Pulumi,
        adjust: impl FnOnce(&mut Command, &Path),
    ) -> Result<(Controller, User)> {
        let folder = self.folder(name);
        fs::create_dir(&folder)?;
        println!("Getting Pulumi. The first run builds it, which takes a quarter of an hour.");
        let pulumi = with_heartbeat("building Pulumi", install);
        self.start_with(name, |command| {
            command.envs(pulumi.env()).env("PULUMI_HOME", folder.join("home"));
            command.env("PULUMI_BACKEND_URL", format!("file://{}", folder.display()));
            adjust(command, &folder);
        })
        .await
    }

    /// It lies in the cluster's folder, which goes however the demo ends.
    pub fn folder(&self, name: &str) -> PathBuf {
        self.cluster.kubeconfig().with_file_name(name)
    }

    async fn start_with(
        &self,
        name: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<(Controller, User)> {
        println!("Building {name}-controller, and starting it.");
        let program = with_heartbeat("building", || controller::build(name, "dev"))?;
        controller::install_crds(&self.cluster, &program).await?;
        let (user, mut command) = (self.cluster.admin_user(name).await, Command::new(program));
        adjust(&mut command);
        let mut controller = Controller::spawn(command, &user);
        controller.wait_until_ready().await;
        Ok((controller, user))
    }

    /// Creates a namespace with exactly this name.
    pub async fn namespace(&self, name: &str) -> Scope {
        self.cluster
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        let scope = self.cluster.within(name);
        scope.wait_until_exists("v1", "ServiceAccount", "default").await;
        scope
    }

    /// Lets the controller settle, and then [rest](Self::rest). Fails on any write.
    pub async fn show_rest(&self, user: &User) -> Result<()> {
        let mark = self.cluster.audit().settle(user).await;
        step("Changing nothing.");
        let writes = self.rest(user, mark).await.mutating();
        ensure!(writes.is_empty(), "the controller is not quiet: {writes}");
        Ok(())
    }

    /// Waits ten seconds, and shows and returns the controller's requests since `mark`.
    pub async fn rest(&self, user: &User, mark: Mark) -> Requests {
        println!("  watching the API server's audit log for {} seconds", REST.as_secs());
        tokio::time::sleep(REST).await;
        let requests = self.cluster.audit().since(mark).await.by(user);
        show_requests(&requests);
        requests
    }
}

/// Announces what happens next.
pub fn step(text: &str) {
    println!("\n{text}");
}

pub fn show_requests(requests: &Requests) {
    let writes = requests.mutating().len();
    println!("  the controller sent {writes} writes and {} reads", requests.len() - writes);
}
