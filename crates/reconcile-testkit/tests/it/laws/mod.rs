//! Each check passes a sound controller, and names the breach of a broken one.

mod cloud;
mod flaw;
mod toy;

use std::env;
use std::panic::AssertUnwindSafe;
use std::process::Command;
use std::time::Duration;

use flaw::Flaw;
use futures::FutureExt;
use futures::future::join_all;
use reconcile_testkit::laws::{Accident, Evidence, Law, Subject, Trial, Violation};
use reconcile_testkit::{Cluster, crd};
use serde_json::json;
use toy::{GROUP, Settings};

const SETTINGS: &str = "TOY_WIDGET_SETTINGS";
const HOST: &str = "laws::a_sound_controller_keeps_every_law";

/// The controller is this test binary, run again. It takes the flags after `--` for more filters.
fn bare(flaw: Option<Flaw>) -> Subject {
    let command = move |trial: &Trial| {
        let (namespaces, folder) = (trial.namespaces(), trial.folder().to_owned());
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", HOST, "--nocapture", "--"]);
        command.env(SETTINGS, json!(Settings { flaw, namespaces, folder }).to_string());
        command
    };
    let widget = |edit: usize| {
        json!({
            "apiVersion": format!("{GROUP}/v1"), "kind": "Widget", "metadata": {"name": "w"},
            "spec": {"parts": ["frame", format!("wheel-{edit}")], "paint": format!("coat-{edit}")},
        })
    };
    Subject::new(command, widget).given(crd(GROUP, "Widget")).edits(8)
}

fn subject(flaw: Option<Flaw>) -> Subject {
    bare(flaw)
        .secret("login", "password")
        .external(cloud::external())
        .typo(|widget| widget["spec"] = json!({"prats": widget["spec"]["parts"]}), "spec.parts")
        .may_stop(&[Accident::CopyRenamed], "frame is someone else's", None)
}

/// Checks `law` on each flaw at once, and expects each violation to hold the words beside it.
async fn catches(law: Law, flaws: &[(Flaw, &[&str])]) {
    let cluster = Cluster::shared().await;
    let check = async |&(flaw, words): &(Flaw, &[&str])| {
        let mut subject = impatient(flaw, words).exploring(|scenario| {
            scenario.generated("bucket-[a-z]{8}").points("laws:create:kill-before:patch:widgets:2")
        });
        if law == Law::CrashAnywhere {
            subject = subject.patience(SHORT_PATIENCE);
        }
        lacking(flaw, words, subject.check(&cluster, law).await)
    };
    assert_none(join_all(flaws.iter().map(check)).await);
}

/// Some flaws show only by using up the patience.
fn impatient(flaw: Flaw, words: &[&str]) -> Subject {
    let subject = subject(Some(flaw));
    if words.contains(&WAITED) { subject.patience(SHORT_PATIENCE) } else { subject }
}

/// Complains unless the outcome is a violation that holds all of `words`.
fn lacking(flaw: Flaw, words: &[&str], outcome: Result<Evidence, Violation>) -> Option<String> {
    match outcome {
        Ok(evidence) => Some(format!("{flaw:?} was missed: {evidence}")),
        Err(violation) => {
            let text = violation.to_string();
            println!("{flaw:?}: {text}");
            let lacking = words.iter().find(|words| !text.contains(**words))?;
            Some(format!("{flaw:?}: {lacking:?} is not in: {text}\n{}", violation.log))
        }
    }
}

fn assert_none(complaints: Vec<Option<String>>) {
    let complaints: Vec<_> = complaints.into_iter().flatten().collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
}

const SHORT_PATIENCE: Duration = Duration::from_secs(10);
const WAITED: &str = "(waited 10s)";

#[tokio::test]
async fn a_sound_controller_keeps_every_law() {
    if let Ok(settings) = env::var(SETTINGS) {
        return toy::run(serde_json::from_str(&settings).unwrap()).await;
    }
    let cluster = Cluster::start().await;
    let subject = subject(None).concurrent(12).exploring(|scenario| {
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
        "3 conflicting objects stayed untouched; a stale deletionTimestamp and a stale spec",
        "13 accidents lost and leaked nothing",
        "after a copy under another name, it stopped",
        "unreachable, while an edit was refused, while a child was missing, while a child was term",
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
        (Flaw::OverwritesANamesake, &["with no labels, ConfigMap frame was overwritten"]),
        (Flaw::TakesFromAnotherController, &["another controller, ConfigMap frame was adopted"]),
        (Flaw::TakesLabelsForProof, &["with its labels, ConfigMap wheel-0 was adopted"]),
        (Flaw::IsReadyBesideANamesake, &["is ready, though ConfigMap frame is not its own"]),
        (Flaw::TearsDownFromItsCache, &["showed a deletionTimestamp", "ConfigMap frame and"]),
        (Flaw::PrunesFromItsCache, &["had been undone, ConfigMap wheel-1 was lost"]),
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
async fn law_8_catches_a_loss_or_a_leak_in_each_accident() {
    use Accident as A;
    let cluster = Cluster::start().await;
    let catches = async |&(accident, flaw, words): &(_, _, &[_])| {
        lacking(flaw, words, impatient(flaw, words).stage(&cluster, accident).await)
    };
    let leaked = &["something leaked", WAITED];
    let lost = &["was deleted, the external thing", "was lost"];
    let cases: &[(_, _, &[_])] = &[
        (A::Replace, Flaw::RecordsAfterCreating, leaked),
        (A::ReplaceWithEdit, Flaw::PrunesByAnAnnotation, leaked),
        (A::OlderExport, Flaw::PrunesByAnAnnotation, leaked),
        (A::Recreate, Flaw::RemembersBucketsByName, &["something is missing", WAITED]),
        (A::Orphan, Flaw::TearsDownByLabel, &["orphan, ConfigMap frame and ConfigMap wheel-1 was"]),
        (A::CopyRenamed, Flaw::TrustsACopiedAnnotation, lost),
        (A::CopyElsewhere, Flaw::TrustsACopiedAnnotation, lost),
        (A::Typo, Flaw::TakesATypoForNoParts, &["prats", "ConfigMap wheel-1 was lost"]),
        (A::ExportParentFirst, Flaw::NamesBucketsByUid, leaked),
        (A::ExportParentLast, Flaw::DisownsRestoredParts, leaked),
        (A::BackupParentFirst, Flaw::NamesBucketsByUid, leaked),
        (A::BackupParentLast, Flaw::KeepsRestoredFields, &["a field leaked", "coat-1"]),
    ];
    let mut wrong = join_all(cases.iter().map(catches)).await;
    wrong.push(catches(&(A::EtcdRestore, Flaw::TrustsItsWatches, &["of etcd", WAITED])).await);
    assert_none(wrong);
}

#[tokio::test]
async fn law_9_catches_a_status_that_lies_or_hides_the_cause() {
    let flaws: &[(_, &[_])] = &[
        (Flaw::IgnoresAFailedBucket, &["is unreachable, Widget w was ready"]),
        (Flaw::IsReadyBeforeTheWork, &["is unreachable, Widget w was ready"]),
        (Flaw::HidesTheCause, &["no condition says \"unreachable\"", WAITED]),
        (Flaw::IgnoresARefusedPart, &["by an admission policy, Widget w was ready"]),
        (Flaw::StaysReady, &["ConfigMap frame deleted", "is still ready", WAITED]),
        (Flaw::CountsATerminatingPart, &["terminating, Widget w is still ready", WAITED]),
    ];
    catches(Law::TrueStatus, flaws).await;
}

#[tokio::test]
async fn a_check_that_could_not_fail_is_refused() {
    let (subject, cluster) = (bare(None).without_probes(), Cluster::shared().await);
    let check = AssertUnwindSafe(subject.check(&cluster, Law::SecretsStayInSecrets));
    let panic = check.catch_unwind().await.unwrap_err();
    assert!(panic.downcast_ref::<&str>().unwrap().starts_with("law 6 needs a secret"));
}
