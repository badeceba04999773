//! Law 7: the subject's life, as a scenario for the crash explorer.

use serde_json::json;

use super::object::{Id, is_owned_by};
use super::{Canary, Subject, Trial, Verdict};
use crate::Cluster;
use crate::explore::{Run, Scenario};

pub(super) async fn check(subject: &Subject, cluster: &Cluster) -> Verdict {
    let _turn = subject.turn(true).await;
    let (id, canary) = (Id::of(&(subject.manifest)(0)), Canary::new());
    let trial = |run: &Run| Trial::new(subject, run.name(), run.folder());
    let controller = |run: &Run| {
        let mut command = (subject.command)(&trial(run));
        if subject.probes {
            command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
        }
        command
    };
    let edit = async |run: &Run, edit: usize| {
        run.apply((subject.manifest)(edit)).await;
        run.wait_for(&id.api_version, &id.kind, &id.name, &*subject.is_ready).await;
    };
    // The explorer starts the controller before the first step.
    for crd in subject.given.iter().filter(|given| given["kind"] == "CustomResourceDefinition") {
        cluster.install_crd(crd.clone()).await;
    }
    let mut scenario = Scenario::new("laws", controller)
        .deadline(subject.patience)
        .parallel(subject.concurrent.into())
        .step("create", async |run| {
            subject.install(run, &canary).await;
            edit(run, 0).await;
        })
        .step("edit", async |run| edit(run, 1).await)
        .step("delete", async |run| delete(run, &id).await);
    if let Some(external) = &subject.external {
        scenario = scenario.outside(move |run| {
            let trial = trial(run);
            json!({"things": external.things(&trial).len(), "creates": external.creates(&trial)})
        });
    }

    let report = (subject.exploring)(scenario).try_explore(cluster).await;
    if !report.failures.is_empty() {
        return Err(report.to_string());
    }
    if report.points == 0 {
        return Ok(report.to_string());
    }
    Ok(format!(
        "{} of {} possible faults were tried, and did no harm",
        report.passed.len(),
        report.points
    ))
}

/// Waits for the garbage collector too, so that how soon it comes makes no difference between runs.
async fn delete(run: &Run, id: &Id) {
    let parent = run.get(&id.api_version, &id.kind, &id.name).await;
    let mut doomed = run.everything().await;
    doomed.retain(|object| is_owned_by(object, &parent));
    id.delete(run).await;
    for id in std::iter::once(&parent).chain(&doomed).map(Id::of) {
        run.wait_until_gone(&id.api_version, &id.kind, &id.name).await;
    }
}
