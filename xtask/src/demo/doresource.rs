//! Resources that cannot be read back, with a secret that is gone by the time they are deleted.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use pulumi_testkit::Pulumi;
use reconcile_testkit::Controller;
use serde_json::{Value, json};

use super::{Demo, step};
use crate::controller;

const API: &str = "do.pulumi.com/v1alpha1";
const KIND: &str = "DoResource";
const NAMES: [&str; 3] = ["network", "database", "app"];

pub async fn play(demo: &Demo) -> Result<Controller> {
    let pulumi = Pulumi::install();
    let program = controller::build("doresource", "dev")?;
    controller::install_crds(&demo.cluster, &program).await?;
    let (user, cloud) =
        (demo.cluster.admin_user("doresource").await, pulumi.scratch().join("cloud"));
    let mut command = Command::new(program);
    command
        .envs(pulumi.env())
        .env("FIXTURE_DIR", &cloud)
        .args(["--runner-mode=exec", "--metrics-secure=false"]);
    command.arg("--runner-work-dir").arg(pulumi.scratch().join("runners"));
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;
    let ns = demo.namespace("cloud").await;
    let calls = || -> Vec<Value> {
        let log = fs::read_to_string(cloud.join("calls.jsonl")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    };

    step(
        "Creating three resources, each referring to the last. Their provider cannot read any back.",
    );
    ns.create(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "hunter22"}})).await;
    for (at, name) in NAMES.iter().enumerate() {
        let refer =
            |source| json!({"toPath": "value", "from": {"name": source, "fieldPath": "status.id"}});
        let spec = json!({
            "type": "fixture:index:Unreadable",
            "package": "fixture@1.0.0",
            "properties": {"name": name},
            "references": Vec::from_iter(NAMES[..at].last().map(refer)),
            "valuesFrom": [{"toPath": "password", "secretKeyRef": {"name": "login", "key": "password"}}],
        });
        ns.create(
            json!({"apiVersion": API, "kind": KIND, "metadata": {"name": name}, "spec": spec}),
        )
        .await;
    }
    for name in NAMES {
        let resource = ns.wait_for_condition(API, KIND, name, "Ready", "True").await;
        ensure!(!resource.to_string().contains("hunter22"), "{name} shows its password");
        let status = &resource["status"];
        println!(
            "  {name}: id {}, echo of its password {}",
            status["id"], status["outputs"]["echo"]
        );
    }

    let made = calls().len();
    demo.show_rest(&user).await?;
    println!("  {} provider calls", calls().len() - made);
    ensure!(calls().len() == made, "the provider was called at rest");

    step("Deleting the Secret, and then all three at once. The provider receives:");
    ns.delete("v1", "Secret", "login").await;
    for name in NAMES {
        ns.delete(API, KIND, name).await;
    }
    ns.wait_until_gone(API, KIND, NAMES[0]).await;
    let teardown = calls().split_off(made);
    for call in &teardown {
        println!(
            "  {} {} with the private state {}",
            call["call"], call["name"], call["state"]["__meta"]
        );
    }
    let in_reverse = teardown.iter().map(|call| &call["name"]).eq(NAMES.into_iter().rev());
    ensure!(
        in_reverse && teardown.iter().all(|call| call["call"] == "delete"),
        "teardown was not three deletes in reverse order"
    );
    Ok(controller)
}
