//! A definition, an instance, and a Secret that only looks like one of its children.

use anyhow::{Result, ensure};
use reconcile_testkit::Controller;
use serde_json::json;

use super::{Demo, show_requests, step};

const API: &str = "kro.run/v1alpha1";

pub async fn play(demo: &Demo) -> Result<Controller> {
    let (mut controller, user) = demo.start("graph-instance", &[]).await?;
    let (shop, audit) = (demo.namespace("shop").await, demo.cluster.audit());

    step("Applying a ResourceGraphDefinition: a Website is a Secret, a Deployment and a Service.");
    shop.apply_yaml(include_str!("website.yaml")).await;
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

    step(
        "Another controller makes a Secret with all of a child's labels, as External Secrets does.",
    );
    let labels = shop.get("v1", "Secret", "front-login").await["metadata"]["labels"].clone();
    let copy = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "copy", "labels": labels}});
    let copy = shop.as_manager("another-controller").create(copy).await;
    println!("  Secret copy, UID {}", copy["metadata"]["uid"]);

    step("Scaling the Website, which makes the controller prune what it no longer wants.");
    let mark = audit.settle(&user).await;
    shop.apply(website(2)).await;
    shop.wait_for_condition(API, "Website", "front", "Ready", "True").await;
    let mark_after = audit.settle(&user).await;
    show_requests(&audit.since(mark).await.by(&user));
    let survivor = shop.get("v1", "Secret", "copy").await;
    ensure!(survivor["metadata"]["uid"] == copy["metadata"]["uid"], "the copy was replaced");
    println!(
        "  Secret copy, UID {}: untouched, since the controller never applied it",
        survivor["metadata"]["uid"]
    );

    step("Killing the controller and starting it again.");
    controller.restart();
    controller.wait_until_ready().await;
    audit.settle(&user).await;
    let restart = audit.since(mark_after).await.by(&user);
    show_requests(&restart);
    ensure!(restart.mutating().is_empty(), "the restart was not quiet: {}", restart.mutating());

    demo.show_rest(&user).await?;
    Ok(controller)
}
