//! A definition, an instance, and a Secret that only looks like one of its children.

use anyhow::{Result, ensure};
use serde_json::json;

use super::failures::DELETED_LOOKALIKE;
use super::{Demo, Shown, show_requests, step};

const API: &str = "kro.run/v1alpha1";
const PART_OF: &str = "applyset.kubernetes.io/part-of";
const EDITS: u32 = 10;

pub async fn play(demo: &Demo) -> Result<Shown> {
    let (mut controller, user) = demo.start("graph-instance", &[]).await?;
    let (shop, audit) = (demo.namespace("shop").await, demo.cluster.audit());

    step("Applying a ResourceGraphDefinition: a Website is a Secret, a Deployment and a Service.");
    shop.apply_yaml(include_str!("../../../examples/graph-instance/website.yaml")).await;
    let definition =
        shop.wait_for_condition(API, "ResourceGraphDefinition", "website", "Ready", "True").await;
    println!(
        "  state {}, order {}",
        definition["status"]["state"], definition["status"]["topologicalOrder"]
    );

    step("Creating the Website shop/front.");
    let mark = audit.settle(&user).await;
    let website = |replicas: u32| json!({"apiVersion": API, "kind": "Website", "metadata": {"name": "front"}, "spec": {"replicas": replicas}});
    shop.apply(website(1)).await;
    let front = shop.wait_for_condition(API, "Website", "front", "Ready", "True").await;
    for (api, kind, name) in [
        ("v1", "Secret", "front-login"),
        ("apps/v1", "Deployment", "front"),
        ("v1", "Service", "front"),
    ] {
        shop.get(api, kind, name).await;
        println!("  {kind} {name}");
    }
    println!("  state {}, address {}", front["status"]["state"], front["status"]["address"]);
    audit.settle(&user).await;
    show_requests(&audit.since(mark).await.by(&user));

    DELETED_LOOKALIKE.announce();
    step(
        "Another controller makes a Secret with all of a child's labels, as External Secrets does.",
    );
    let labels = shop.get("v1", "Secret", "front-login").await["metadata"]["labels"].clone();
    let copy = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "copy", "labels": labels}});
    let copy = shop.as_manager("another-controller").create(copy).await;
    let set = &copy["metadata"]["labels"][PART_OF];
    ensure!(set.is_string(), "the child lacks the label that pruning goes by: {copy}");
    println!("  Secret copy, with {PART_OF}={set}");

    step(&format!(
        "Scaling the Website {EDITS} times. Each time, the controller looks for what to prune."
    ));
    let start = audit.settle(&user).await;
    for replicas in (1..=EDITS).map(|edit| 1 + edit % 2) {
        shop.apply(website(replicas)).await;
        shop.wait_for_condition(API, "Website", "front", "Ready", "True").await;
    }
    let mark = audit.settle(&user).await;
    show_requests(&audit.since(start).await.by(&user));

    step("Killing the controller and starting it again.");
    controller.restart();
    controller.wait_until_ready().await;
    let writes = demo.rest(&user, mark).await.mutating();
    ensure!(writes.is_empty(), "the restart was not quiet: {writes}");

    let now = shop.find("v1", "Secret", "copy").await;
    let requests = audit.since(start).await.by(&user).resource("secrets");
    let deletes = requests.matching(|request| request.verb.starts_with("delete"));
    let absence = DELETED_LOOKALIKE.rule_out(
        &format!("In {EDITS} edits and a restart"),
        &[
            (deletes.len(), "Secrets deleted"),
            (usize::from(now != Some(copy)), "changes to the copy"),
        ],
    )?;
    Ok(Shown { controller, absences: vec![absence] })
}
