//! A real Pulumi stack that runs when an input changes, and at no other time.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pulumi_testkit::Pulumi;
use reconcile_testkit::{Controller, Scope, condition};
use serde_json::{Value, json};

use super::{Demo, show_requests, step};
use crate::controller;

const V1: &str = "pulumi.com/v1";

pub async fn play(demo: &Demo) -> Result<Controller> {
    let program = controller::build("stack", "dev")?;
    controller::install_crds(&demo.cluster, &program).await?;
    // The cluster's folder goes however the demo ends, and an agent ends with its folder.
    let folder = demo.cluster.kubeconfig().with_file_name("stack");
    fs::create_dir(&folder)?;
    let mut command = Command::new(program);
    command.envs(Pulumi::install().env()).env("PULUMI_HOME", folder.join("home"));
    command.args(["--workspace-mode=local", "--workspace-root"]).arg(folder.join("workspaces"));
    let user = demo.cluster.admin_user("stack").await;
    let mut controller = Controller::spawn(command, &user);
    controller.wait_until_ready().await;
    let (ns, audit, file) =
        (demo.namespace("infra").await, demo.cluster.audit(), folder.join("database"));

    step(
        "Creating a Program whose one resource is a file, and a Stack that takes its size from a ConfigMap.",
    );
    ns.apply(settings("small")).await;
    let properties = json!({"path": file, "value": "${size}"});
    ns.apply(json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "db"}, "program": {
        "configuration": {"size": {"type": "String"}},
        "resources": {"database": {"type": "fixture:index:Thing", "properties": properties}},
        "outputs": {"size": "${database.value}", "password": {"fn::secret": "not shown"}},
    }}))
    .await;
    ns.apply(json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": "db"}, "spec": {
        "stack": "dev", "backend": format!("file://{}", folder.display()), "programRef": {"name": "db"},
        "configRef": {"size": {"name": "settings", "key": "size"}},
        "retryMaxBackoffDurationSeconds": 2,
    }}))
    .await;
    show_success(&ns, "small").await?;

    step("Deleting the file behind Pulumi's back, and changing the ConfigMap.");
    fs::remove_file(&file)?;
    ns.apply(settings("large")).await;
    let failed = ns
        .wait_for(V1, "Stack", "db", |stack| stack["status"]["lastUpdate"]["state"] == "failed")
        .await;
    let last = &failed["status"]["lastUpdate"];
    println!("  a run for {} fails on {}", last["changedInputs"], last["failure"]["resource"]);
    step("The retry refreshes, forgets what is gone, and makes it again.");
    show_success(&ns, "large").await?;
    ensure!(fs::read_to_string(&file)? == "large", "the file was not recreated");

    step("Killing the controller, starting it again, and labelling the Stack.");
    let mark = audit.settle(&user).await;
    controller.restart();
    controller.wait_until_ready().await;
    ns.patch(V1, "Stack", "db", json!({"metadata": {"labels": {"team": "data"}}})).await;
    audit.settle(&user).await;
    let requests = audit.since(mark).await.by(&user);
    show_requests(&requests);
    ensure!(requests.mutating().is_empty(), "that caused writes: {}", requests.mutating());

    demo.show_rest(&user).await?;
    Ok(controller)
}

fn settings(size: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"size": size}})
}

async fn show_success(ns: &Scope, size: &str) -> Result<()> {
    let done = |stack: &Value| {
        stack["status"]["outputs"]["size"] == size && condition(stack, "Ready")["status"] == "True"
    };
    let status = ns.wait_for(V1, "Stack", "db", done).await["status"].take();
    let name = status["lastUpdate"]["name"].as_str().context("no Update is named")?;
    let update = ns.get("auto.pulumi.com/v1alpha1", "Update", name).await;
    println!("  Update {name}, {}: {}", update["spec"]["message"], update["status"]["changes"]);
    println!("  Ready, with outputs {}", status["outputs"]);
    Ok(())
}
