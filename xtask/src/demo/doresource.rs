//! Resources that cannot be read back, with a secret that is gone by the time they are deleted.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use pulumi_testkit::Pulumi;
use serde_json::{Value, json};

use super::failures::STUCK_DELETION;
use super::{Demo, Shown, step};

const API: &str = "do.pulumi.com/v1alpha1";
const KIND: &str = "DoResource";
const NAMES: [&str; 3] = ["network", "database", "app"];
/// A deletion that takes longer counts as stuck.
const PATIENCE: Duration = Duration::from_mins(1);

pub async fn play(demo: &Demo) -> Result<Shown> {
    let cloud = demo.folder("doresource").join("cloud");
    let (controller, user) = demo
        .start_with_pulumi("doresource", Pulumi::install, |command, folder| {
            command.env("FIXTURE_DIR", &cloud).arg("--runner-mode=exec");
            command.arg("--runner-work-dir").arg(folder.join("runners"));
        })
        .await?;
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
    println!("  the provider got {} calls", calls().len() - made);
    ensure!(calls().len() == made, "the provider was called at rest");

    STUCK_DELETION.announce();
    step("Deleting the Secret, and then all three at once. The provider receives:");
    ns.delete("v1", "Secret", "login").await;
    for name in NAMES {
        ns.delete(API, KIND, name).await;
    }
    let _ = tokio::time::timeout(PATIENCE, ns.wait_until_gone(API, KIND, NAMES[0])).await;
    let teardown = calls().split_off(made);
    for call in &teardown {
        let [verb, name, state] = [&call["call"], &call["name"], &call["state"]["__meta"]]
            .map(|text| text.as_str().unwrap_or_default());
        println!("  {verb} {name}, with the recorded state {state}");
    }
    let (deletes, others): (Vec<_>, Vec<_>) =
        teardown.iter().partition(|call| call["call"] == "delete");
    let absence = STUCK_DELETION.rule_out(
        &format!("Of {} unreadable resources whose Secret was gone", NAMES.len()),
        &[
            (ns.list(API, KIND).await.len(), "stuck"),
            (fs::read_dir(cloud.join("objects"))?.count(), "left in the cloud"),
            (others.len(), "reads"),
        ],
    )?;
    ensure!(
        deletes.iter().map(|call| &call["name"]).eq(NAMES.into_iter().rev()),
        "the dependents were not deleted first"
    );
    Ok(Shown { controller, absences: vec![absence] })
}
