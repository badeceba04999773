//! `cargo xtask demo`: the controllers on a local control plane, with their requests counted.
//!
//! A scene is an `async fn(&Demo) -> Result<Controller>` listed in [`SCENES`]. It checks what it
//! shows, and fails if that is not so.

mod authproxy;
mod doresource;
mod graph_instance;
mod stack;

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;
use reconcile_testkit::tools::{self, Tool};
use reconcile_testkit::{Cluster, Controller, Requests, Scope, User};
use serde_json::json;

use crate::controller;

const REST: Duration = Duration::from_secs(10);

struct Scene {
    name: &'static str,
    /// Whether it first builds Go programs, which takes minutes. Such a scene runs only by name.
    slow: bool,
    play: for<'a> fn(&'a Demo) -> LocalBoxFuture<'a, Result<Controller>>,
}

const SCENES: &[Scene] = &[
    Scene {
        name: "graph-instance",
        slow: false,
        play: |demo| Box::pin(graph_instance::play(demo)),
    },
    Scene { name: "authproxy", slow: false, play: |demo| Box::pin(authproxy::play(demo)) },
    Scene { name: "stack", slow: true, play: |demo| Box::pin(stack::play(demo)) },
    Scene { name: "doresource", slow: true, play: |demo| Box::pin(doresource::play(demo)) },
];

#[derive(clap::Args)]
pub struct Args {
    /// Show one controller [default: those that need no Pulumi]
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
    let programs = tools::install(Tool::STANDARD)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback.");
        let demo = Demo { cluster: Cluster::start().await };
        let chosen = |scene: &&Scene| {
            args.controller.as_ref().map_or(!scene.slow, |name| name == scene.name)
        };
        let mut running = Vec::new();
        for scene in SCENES.iter().filter(chosen) {
            println!("\n== {} ==", scene.name);
            running.push((scene.play)(&demo).await?);
        }
        for scene in SCENES.iter().filter(|scene| args.controller.is_none() && scene.slow) {
            println!(
                "\n`cargo xtask demo {}` shows that controller, after building Pulumi.",
                scene.name
            );
        }
        if args.keep {
            let quoted = |path: &std::path::Path| {
                format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
            };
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
        let program = controller::build(name, "dev")?;
        controller::install_crds(&self.cluster, &program).await?;
        let user = self.cluster.admin_user(name).await;
        Ok((Controller::start(program, &user, flags).await, user))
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

    /// Lets the controller settle, then counts its requests for ten seconds. Fails on any write.
    pub async fn show_rest(&self, user: &User) -> Result<()> {
        let audit = self.cluster.audit();
        let mark = audit.settle(user).await;
        step(&format!(
            "Counting its requests at rest for {} seconds, in the audit log.",
            REST.as_secs()
        ));
        tokio::time::sleep(REST).await;
        let requests = audit.since(mark).await.by(user);
        show_requests(&requests);
        ensure!(
            requests.mutating().is_empty(),
            "the controller is not quiet: {}",
            requests.mutating()
        );
        Ok(())
    }
}

/// Announces what happens next.
pub fn step(text: &str) {
    println!("\n{text}");
}

pub fn show_requests(requests: &Requests) {
    let writes = requests.mutating().len();
    println!("  {writes} writes, {} reads", requests.len() - writes);
}
