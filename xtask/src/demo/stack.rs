//! A real Pulumi stack that runs when an input changes, and at no other time.

use anyhow::{Context, Result, ensure};
use pulumi_testkit::Pulumi;
use reconcile_testkit::{Controller, Scope, User, condition};
use serde_json::{Value, json};

use super::failures::{Absence, ENDLESS_RERUNS, NEVER_FORGOTTEN};
use super::{Demo, Shown, step};

const V1: &str = "pulumi.com/v1";
const AUTO: &str = "auto.pulumi.com/v1alpha1";
const RESYNCS: u64 = 3;

pub async fn play(demo: &Demo) -> Result<Shown> {
    let (mut controller, user) = demo
        .start_with_pulumi("stack", Pulumi::install_with_kubernetes, |command, folder| {
            command.args(["--workspace-mode=local", "--workspace-root"]);
            command.arg(folder.join("workspaces"));
        })
        .await?;
    let infra = demo.namespace("infra").await;

    step(
        "Creating a Program with one Deployment, and a Stack that takes its image from a ConfigMap.",
    );
    infra.apply(settings("web:1")).await;
    infra.apply(program()).await;
    let kubeconfig = json!({"type": "Literal", "literal": {"value": demo.cluster.kubeconfig()}});
    let spec = json!({
        "stack": "dev", "programRef": {"name": "web"}, "envRefs": {"KUBECONFIG": kubeconfig},
        "configRef": {"image": {"name": "settings", "key": "image"}},
        "continueResyncOnCommitMatch": true, "resyncFrequencySeconds": 0,
        "retryMaxBackoffDurationSeconds": 2,
    });
    infra
        .apply(
            json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": "web"}, "spec": spec}),
        )
        .await;
    let first = show_run_after(&infra, 0).await?;
    println!("  outputs {}", first["status"]["outputs"]);

    let reruns = provoke_reruns(demo, &infra, (&mut controller, &user), &first).await?;
    let absences = vec![reruns, lose_the_deployment(&infra).await?];
    Ok(Shown { controller, absences })
}

async fn provoke_reruns(
    demo: &Demo,
    infra: &Scope,
    (controller, user): (&mut Controller, &User),
    first: &Value,
) -> Result<Absence> {
    ENDLESS_RERUNS.announce();
    step(&format!(
        "This Stack asks for a resync each minute. Backdating its last run, {RESYNCS} times, to save waiting."
    ));
    let secrets = infra.list("v1", "Secret").await.len();
    let (mut stack, mut unready) = (first.clone(), 0);
    for _ in 0..RESYNCS {
        let since = condition(&stack, "Ready")["lastTransitionTime"].clone();
        backdate(infra).await;
        stack = show_run_after(infra, runs(&stack)).await?;
        unready += usize::from(condition(&stack, "Ready")["lastTransitionTime"] != since);
    }

    step("Turning the resync off.");
    infra.patch(V1, "Stack", "web", json!({"spec": {"continueResyncOnCommitMatch": false}})).await;
    let before = runs(&show_run_after(infra, runs(&stack)).await?);

    step("Backdating it again, labelling it, and killing and restarting the controller.");
    let mark = demo.cluster.audit().settle(user).await;
    backdate(infra).await;
    infra.patch(V1, "Stack", "web", json!({"metadata": {"labels": {"team": "web"}}})).await;
    controller.restart();
    controller.wait_until_ready().await;
    let rest = demo.rest(user, mark).await;
    let unasked = runs(&infra.get(V1, "Stack", "web").await) - before;
    ENDLESS_RERUNS.rule_out(
        &format!("In {RESYNCS} resyncs and a restart"),
        &[
            (unready, "spells of unreadiness"),
            (infra.list("v1", "Secret").await.len().saturating_sub(secrets), "new Secrets"),
            (unasked.try_into()?, "unasked runs"),
            (rest.mutating().len(), "writes at rest"),
        ],
    )
}

async fn lose_the_deployment(infra: &Scope) -> Result<Absence> {
    NEVER_FORGOTTEN.announce();
    step("Deleting the Deployment behind Pulumi's back, and changing the image in the ConfigMap.");
    infra.delete("apps/v1", "Deployment", "web").await;
    infra.wait_until_gone("apps/v1", "Deployment", "web").await;
    let before = runs(&infra.get(V1, "Stack", "web").await);
    infra.apply(settings("web:2")).await;
    // The first run finds the Deployment gone. Its retry refreshes, and must not fail too.
    let decided = |stack: &Value| runs(stack) > before && is_ready(stack) || has_failed(stack);
    let mut stack = infra.wait_for(V1, "Stack", "web", decided).await;
    if has_failed(&stack) {
        show_last_run(infra, &stack).await?;
        println!("  the retry refreshes first, and so forgets what is gone");
        let name = stack["status"]["lastUpdate"]["name"].take();
        let retried = |stack: &Value| stack["status"]["lastUpdate"]["name"] != name;
        stack = infra.wait_for(V1, "Stack", "web", retried).await;
    }
    show_last_run(infra, &stack).await?;
    let web = infra.find("apps/v1", "Deployment", "web").await.unwrap_or_default();
    let image = &web["spec"]["template"]["spec"]["containers"][0]["image"];
    println!("  the Deployment's image is {image}");
    let updates = infra.list(AUTO, "Update").await;
    let failed = updates.iter().filter(|run| condition(run, "Failed")["status"] == "True").count();
    NEVER_FORGOTTEN.rule_out(
        "After the one run that found it gone",
        &[
            (failed.saturating_sub(1), "more failed runs"),
            (usize::from(image != "web:2"), "missing Deployments"),
        ],
    )
}

fn settings(image: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"image": image}})
}

fn program() -> Value {
    // There is no node, so Pulumi must not wait for pods.
    let annotations = json!({"pulumi.com/skipAwait": "true"});
    let labels = json!({"app": "web"});
    let containers = json!([{"name": "web", "image": "${image}"}]);
    let properties = json!({
        "metadata": {"name": "web", "namespace": "infra", "annotations": annotations},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        },
    });
    json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "web"}, "program": {
        "configuration": {"image": {"type": "String"}},
        "resources": {"web": {"type": "kubernetes:apps/v1:Deployment", "properties": properties}},
        "outputs": {"name": "${web.metadata.name}", "password": {"fn::secret": "not shown"}},
    }})
}

/// Makes every timer that counts from the last run due.
async fn backdate(infra: &Scope) {
    let long_ago = json!({"lastUpdate": {"lastResyncTime": "2020-01-01T00:00:00Z"}});
    infra.patch_status(V1, "Stack", "web", long_ago).await;
}

/// Waits until the Stack is at rest with more than `before` runs, shows the last, and returns it.
async fn show_run_after(infra: &Scope, before: u64) -> Result<Value> {
    let done = |stack: &Value| runs(stack) > before && is_ready(stack) || has_failed(stack);
    let stack = infra.wait_for(V1, "Stack", "web", done).await;
    show_last_run(infra, &stack).await?;
    ensure!(!has_failed(&stack), "the run failed: {}", stack["status"]["lastUpdate"]["message"]);
    Ok(stack)
}

async fn show_last_run(infra: &Scope, stack: &Value) -> Result<()> {
    let last = &stack["status"]["lastUpdate"];
    let update = infra.get(AUTO, "Update", last["name"].as_str().context("no run is named")?).await;
    let result = if has_failed(stack) {
        let urn = last["failure"]["resource"].as_str().unwrap_or_default();
        format!("fails on {urn}")
    } else {
        format!("succeeds with {}", update["status"]["changes"])
    };
    println!("  run {}, for {}, {result}", runs(stack), update["spec"]["message"]);
    Ok(())
}

fn runs(stack: &Value) -> u64 {
    stack["status"]["runCount"].as_u64().unwrap_or_default()
}

fn has_failed(stack: &Value) -> bool {
    stack["status"]["lastUpdate"]["state"] == "failed"
}

fn is_ready(stack: &Value) -> bool {
    let ready = condition(stack, "Ready");
    ready["status"] == "True"
        && ready["observedGeneration"] == stack["metadata"]["generation"]
        && stack["status"]["currentUpdate"].is_null()
}
