//! The testkit's law checks. `explore` has law 7.

use std::process::Command;

use pulumi_testkit::Pulumi;
use reconcile_testkit::{
    Cluster,
    laws::{Accident, External, Law, Subject, Trial},
};
use serde_json::json;

use crate::{
    cloud::Cloud,
    world::{EXTERNAL_NAME, PACKAGE, RESOURCE, install_crds, object, password_from},
};

const OUTAGE: &str = "the service is down";

fn cloud(trial: &Trial) -> Cloud {
    Cloud(trial.folder().to_owned())
}

fn outage(calls: &'static [&str]) -> impl Fn(&Trial, bool) {
    move |trial, on| {
        for file in calls.iter().map(|call| format!("all.fail-{call}")) {
            if on { cloud(trial).steer(&file, OUTAGE) } else { cloud(trial).release(&file) }
        }
    }
}

fn subject(pulumi: &Pulumi) -> Subject {
    let env = pulumi.env();
    let controller = move |trial: &Trial| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_doresource-controller"));
        command.envs(&env).env("FIXTURE_DIR", trial.folder());
        command.args([
            "--runner-mode=exec",
            "--metrics-secure=false",
            "--creation-grace-period=0s",
        ]);
        command.arg("--runner-work-dir").arg(trial.folder().join("runners"));
        command.args(["--watch-namespaces", &trial.namespaces()]);
        command
    };
    let manifest = |edit: usize| {
        let spec = json!({
            "type": "fixture:index:Item",
            "package": PACKAGE,
            "properties": {"value": format!("edit-{edit:02}")},
            "valuesFrom": password_from("login"),
        });
        object(RESOURCE, "item", &spec)
    };
    // Without arguments: Pulumi's protocol sends the recorded inputs with each read and delete.
    let journal = |trial: &Trial| {
        let calls = cloud(trial).calls().into_iter();
        let line = |verb: &str, id| {
            ["create", "read", "update", "delete"].contains(&verb).then(|| format!("{verb} {id}"))
        };
        calls.filter_map(|call| line(call["call"].as_str()?, call["id"].clone())).collect()
    };
    let external = External::new(|trial| cloud(trial).ids(), |trial, id| cloud(trial).remove(id))
        .journal(journal)
        .unreadable(outage(&["read", "import"]))
        .unreachable(outage(&["read", "import", "create", "update", "delete"]))
        .outage_says(OUTAGE);
    let unnamed = json!({"metadata": {"annotations": {EXTERNAL_NAME: null}}});
    Subject::new(controller, manifest)
        .secret("login", "password")
        .external(external)
        .children(|_| false)
        .edits(8)
        .typo(|it| it["spec"]["properties"]["sise"] = 1.into(), "sise")
        .may_stop(Accident::COPIES, "is managed by DoResource", Some(unnamed))
        .concurrent(4)
}

#[tokio::test]
async fn a_resource_obeys_the_laws() {
    let (pulumi, cluster) = (Pulumi::install(), Cluster::start().await);
    install_crds(&cluster).await;
    // So that its garbage collector knows our kinds.
    cluster.restart_controller_manager();
    let laws: Vec<_> = Law::ALL.iter().copied().filter(|law| *law != Law::CrashAnywhere).collect();
    subject(&pulumi).assert(&cluster, laws).await;
}
