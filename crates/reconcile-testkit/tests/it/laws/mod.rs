//! Each check passes a sound controller, and names the breach of a broken one.

mod cloud;
mod toy;

use std::env;
use std::panic::AssertUnwindSafe;
use std::process::Command;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use reconcile_testkit::laws::{Law, Subject, Trial};
use reconcile_testkit::{Cluster, crd};
use serde_json::json;
use toy::{Flaw, GROUP, Settings};

const SETTINGS: &str = "TOY_WIDGET_SETTINGS";
const HOST: &str = "laws::a_sound_controller_keeps_every_law";

/// The controller is this test binary, run again. It takes the flags after `--` for more filters.
fn bare(flaw: Option<Flaw>) -> Subject {
    let command = move |trial: &Trial| {
        let (namespace, folder) = (trial.namespace().to_owned(), trial.folder().to_owned());
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", HOST, "--nocapture", "--"]);
        command.env(SETTINGS, json!(Settings { flaw, namespace, folder }).to_string());
        command
    };
    let widget = |edit: usize| {
        json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": "Widget", "metadata": {"name": "w"},
            "spec": {"parts": ["frame", format!("wheel-{edit}")]},
        })
    };
    Subject::new(command, widget).given(crd(GROUP, "Widget")).edits(8)
}

fn subject(flaw: Option<Flaw>) -> Subject {
    bare(flaw).secret("login", "password").external(cloud::external())
}

/// Checks `law` on each flaw at once, and expects each violation to hold the words beside it.
async fn catches(law: Law, flaws: &[(Flaw, &[&str])]) {
    let cluster = Cluster::shared().await;
    let check = async |&(flaw, words): &(Flaw, &[&str])| {
        let mut subject = subject(Some(flaw)).exploring(|scenario| {
            scenario.generated("bucket-[a-z]{8}").points("laws:create:kill-before:patch:widgets:2")
        });
        // Such a flaw shows only by using up the patience.
        if words.contains(&WAITED) || law == Law::CrashAnywhere {
            subject = subject.patience(Duration::from_secs(10));
        }
        match subject.check(&cluster, law).await {
            Ok(evidence) => Some(format!("{flaw:?} was missed: {evidence}")),
            Err(violation) => {
                let text = violation.to_string();
                println!("{flaw:?}: {text}");
                let lacking = words.iter().find(|words| !text.contains(**words))?;
                Some(format!("{flaw:?}: {lacking:?} is not in: {text}\n{}", violation.log))
            }
        }
    };
    let wrong: Vec<_> = join_all(flaws.iter().map(check)).await.into_iter().flatten().collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

const WAITED: &str = "(waited 10s)";

#[tokio::test]
async fn a_sound_controller_keeps_every_law() {
    if let Ok(settings) = env::var(SETTINGS) {
        return toy::run(serde_json::from_str(&settings).unwrap()).await;
    }
    let cluster = Cluster::shared().await;
    let subject = subject(None).exploring(|scenario| {
        scenario.points("laws:create:kill-before:patch:widgets,laws:delete:kill-after").parallel(4)
    });
    let check = async |&law: &Law| match subject.check(&cluster, law).await {
        Ok(evidence) => evidence.to_string(),
        Err(violation) => panic!("{violation}\n{}", violation.log),
    };
    let evidence = join_all(Law::ALL.iter().map(check)).await.join("\n");
    println!("{evidence}");
    // A check that skipped a part would pass too.
    for tried in [
        "2 look-alikes and 1 namesake",
        "Secret login deleted and the external system unreadable",
        "2 child objects and 1 external thing came back, and 2 outages",
        "4 of ",
    ] {
        assert!(evidence.contains(tried), "{tried:?} is not in:\n{evidence}");
    }
}

#[tokio::test]
async fn law_1_catches_needless_writes() {
    let flaws: &[(_, &[_])] = &[
        (
            Flaw::RestampsStatus,
            &["law 1 (quiet) is broken", "at rest, with no input changed", "w/status"],
        ),
        (Flaw::RewritesStatusOnStart, &["after a restart, with no input changed", "w/status"]),
        (Flaw::UpdatesBucketOnStart, &["after a restart", "the external system got [\"update"]),
        (Flaw::StopsAfterRestart, &["after the silence and an edit", "is not ready", WAITED]),
    ];
    catches(Law::Quiet, flaws).await;
}

#[tokio::test]
async fn law_2_catches_growth() {
    let flaws: &[(_, &[_])] = &[
        (Flaw::ListsEveryPartEver, &["kept growing", "bytes in status.parts of Widget w"]),
        (Flaw::LeavesARecordOfEachEdit, &["objects of kind ConfigMap: [7, 9, 11]"]),
        (Flaw::LabelsMetricsByGeneration, &["series of the metric widget_info: [5, 7, 9]"]),
        (Flaw::KeepsMetricsOfTheDeleted, &["the metrics still have widget_info", WAITED]),
    ];
    catches(Law::Bounded, flaws).await;
}

#[tokio::test]
async fn law_3_catches_a_stranger_s_object_being_taken() {
    let flaws: &[(_, &[_])] = &[
        (Flaw::PrunesByLabel, &["after an edit, ConfigMap frame-copy was deleted"]),
        (Flaw::PrunesByName, &["was to be pruned, ConfigMap wheel-0 was deleted"]),
        (Flaw::AdoptsByLabel, &["ConfigMap frame-copy was adopted"]),
        (Flaw::TearsDownByLabel, &["the parent was deleted, ConfigMap frame-copy was deleted"]),
    ];
    catches(Law::OwnOnly, flaws).await;
}

#[tokio::test]
async fn law_4_catches_a_teardown_that_sticks_or_lies() {
    let flaws: &[(_, &[_])] = &[
        (Flaw::DeletesWithTheSecret, &["Secret login deleted", "is stuck", "not found", WAITED]),
        (Flaw::ReadsBeforeDeleting, &["is stuck", "\"message\":\"unreadable\"", WAITED]),
        (Flaw::IgnoresAFailedDelete, &["is unreachable, Widget w went and left"]),
        (Flaw::HidesAFailedDelete, &["neither its status nor a Warning says why", WAITED]),
        (Flaw::DeletesAnotherBucket, &["restarted, Widget w went and left"]),
    ];
    catches(Law::AlwaysDeletable, flaws).await;
}

#[tokio::test]
async fn law_5_catches_absence_that_is_missed_or_imagined() {
    let flaws: &[(_, &[_])] = &[
        (
            Flaw::MissesDeletedChildren,
            &["ConfigMap frame was deleted, it is still missing", WAITED],
        ),
        (Flaw::TrustsItsRecord, &["was removed", "the external things are []", WAITED]),
        (Flaw::TakesAnErrorForAbsence, &["was unreadable", "more creates"]),
    ];
    catches(Law::ForgetsWhatIsGone, flaws).await;
}

#[tokio::test]
async fn law_6_catches_a_leak_in_each_place() {
    let flaws: &[(_, &[_])] = &[
        (Flaw::AnnotatesWithAHash, &["SHA-256 hash shows in the metadata of ConfigMap frame"]),
        (Flaw::QuotesTheSecretInErrors, &["the secret shows in the status of Widget w"]),
        (Flaw::LogsTheSecret, &["the secret in base64 shows in the log"]),
        (Flaw::LabelsMetricsWithTheSecret, &["the secret shows in the metrics"]),
        (Flaw::PassesTheSecretAsAnArgument, &["the secret shows in a command line: sh -c"]),
        (Flaw::ReadsWithTheSecret, &["an external call that is no create or update: read"]),
    ];
    catches(Law::SecretsStayInSecrets, flaws).await;
}

#[tokio::test]
async fn law_7_catches_a_create_that_a_crash_repeats() {
    let words = &["laws:create:kill-before", "/things: expected 1, found 2"];
    catches(Law::CrashAnywhere, &[(Flaw::RecordsAfterCreating, words)]).await;
}

#[tokio::test]
async fn a_check_that_could_not_fail_is_refused() {
    let (subject, cluster) = (bare(None).without_probes(), Cluster::shared().await);
    let check = AssertUnwindSafe(subject.check(&cluster, Law::SecretsStayInSecrets));
    let panic = check.catch_unwind().await.unwrap_err();
    assert!(panic.downcast_ref::<&str>().unwrap().starts_with("law 6 needs a secret"));
}
