//! Law 7 under the crash explorer. `cargo xtask explore doresource` runs every point.

use std::process::Command;

use pulumi_testkit::Pulumi;
use reconcile_testkit::{
    Cluster,
    explore::{Run, Scenario},
};
use serde_json::{Value, json};

use crate::{
    cloud::Cloud,
    world::{API, PACKAGE, RESOURCE, install_crds, object, of_type, resource, secret},
};

#[tokio::test]
async fn resources_and_composites_survive_faults() {
    let (pulumi, cluster) = (Pulumi::install(), Cluster::start().await);
    install_crds(&cluster).await;
    // So that its garbage collector knows our kinds.
    cluster.restart_controller_manager();
    one_resource(&pulumi).sample(4).parallel(4).explore(&cluster).await;
    composite(&pulumi).sample(1).explore(&cluster).await;
}

fn scenario<'a>(name: &str, pulumi: &'a Pulumi) -> Scenario<'a> {
    let controller = |run: &Run| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
        command.envs(pulumi.env()).arg("--runner-work-dir").arg(run.folder().join("runners"));
        command.args(["--runner-mode=exec", "--health-probe-bind-address=0"]);
        command.args(["--creation-grace-period=0s", "--watch-namespaces", run.name()]);
        command
    };
    Scenario::new(name, controller)
        // Compressed. The later steps work only if it is right.
        .ignore("Secret", "/data/state")
        .generated("do-state-[0-9a-f]+")
        .generated("do-id-[0-9a-f]+")
        // The end of an id, which the provider picks at random.
        .generated("item-[a-z0-9]{6}")
        .outside(|run| {
            let cloud = Cloud(run.folder().to_owned());
            let objects: Vec<_> = cloud.ids().iter().map(|id| cloud.object(id)).collect();
            json!({"objects": objects, "creates": cloud.count("create")})
        })
}

async fn configure(run: &Run) {
    run.apply(secret("cloud", &json!({"FIXTURE_DIR": run.folder()}))).await;
    let spec = json!({"package": PACKAGE, "credentialsSecretRef": {"name": "cloud"}});
    run.apply(object("DoProviderConfig", "cloud", &spec)).await;
    run.wait_for_condition(API, "DoProviderConfig", "cloud", "Ready", "True").await;
}

fn one_resource(pulumi: &Pulumi) -> Scenario<'_> {
    let specify = async |run: &Run, key: &str, value: &str| {
        let spec = json!({
            "protect": false,
            "properties": {"name": "item", "key": key, "value": value},
        });
        run.apply(resource("Item", "a", spec)).await;
        run.wait_for_condition(API, RESOURCE, "a", "Synced", "True").await;
    };
    scenario("resource", pulumi)
        .step("create", async move |run| {
            configure(run).await;
            specify(run, "first", "one").await;
        })
        .step("update", async move |run| specify(run, "first", "two").await)
        .step("replace", async move |run| specify(run, "second", "two").await)
        .quiet_restart("restart")
        .step("delete", async |run| {
            run.delete(API, RESOURCE, "a").await;
            run.wait_until_gone(API, RESOURCE, "a").await;
        })
}

fn composite(pulumi: &Pulumi) -> Scenario<'_> {
    const COMPOSITE: &str = "DoComposite";
    let specify = async |run: &Run, value: &str| {
        let spec = json!({"definition": run.name(), "parameters": {"value": value}});
        run.apply(object(COMPOSITE, "site", &spec)).await;
        let shows = |child: &Value| child["status"]["outputs"]["value"] == value;
        run.wait_for(API, RESOURCE, "site-a", shows).await;
        run.wait_for_condition(API, COMPOSITE, "site", "Ready", "True").await;
    };
    scenario("composite", pulumi)
        .step("create", async move |run| {
            configure(run).await;
            let properties = json!({"name": "item", "value": "${params.value}"});
            let resources = [of_type("Item", json!({"name": "a", "properties": properties}))];
            run.apply(object(
                "DoCompositeDefinition",
                run.name(),
                &json!({"resources": resources}),
            ))
            .await;
            specify(run, "one").await;
        })
        .step("update", async move |run| specify(run, "two").await)
        .quiet_restart("restart")
        .step("delete", async |run| {
            run.delete(API, COMPOSITE, "site").await;
            run.wait_until_gone(API, COMPOSITE, "site").await;
            run.wait_until_gone(API, RESOURCE, "site-a").await;
        })
}
