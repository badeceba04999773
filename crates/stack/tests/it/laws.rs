//! The testkit's law checks. `explore` has law 7.

use std::{fs, path::PathBuf, process::Command, thread};

use pulumi_testkit::Pulumi;
use reconcile_testkit::{
    Cluster, DEADLINE,
    laws::{Accident, External, Law, Subject, Trial},
};
use serde_json::{Value, json};
use stack_agent::LocalAgent;

use crate::rig::{PROGRAM, V1, secret_ref};

const OUTAGE: &str = "the service is down";

fn object(trial: &Trial, id: &str) -> PathBuf {
    trial.folder().join(format!("objects/{id}.json"))
}

/// Each create gives a new id, so one that was destroyed and made again shows.
fn ids(trial: &Trial) -> Vec<String> {
    let files = fs::read_dir(trial.folder().join("objects")).into_iter().flatten().flatten();
    files.map(|file| file.path().file_stem().unwrap().display().to_string()).collect()
}

/// Without arguments: Pulumi's protocol sends the recorded inputs with each read and delete.
fn journal(trial: &Trial) -> Vec<String> {
    let calls = fs::read_to_string(trial.folder().join("calls.jsonl")).unwrap_or_default();
    let verb = |line| Some(serde_json::from_str::<Value>(line).ok()?["call"].as_str()?.to_owned());
    let verbs = calls.lines().filter_map(verb);
    verbs.filter(|verb| ["create", "read", "update", "delete"].contains(&verb.as_str())).collect()
}

fn outage(calls: &'static [&str]) -> impl Fn(&Trial, bool) {
    move |trial, on| {
        if !on {
            await_run(trial);
        }
        for file in calls.iter().map(|call| trial.folder().join(format!("all.fail-{call}"))) {
            if on { fs::write(file, OUTAGE) } else { fs::remove_file(file) }.unwrap();
        }
    }
}

/// A run that began in an outage must meet it, however slowly the CLI starts.
fn await_run(trial: &Trial) {
    let folder = trial.folder().join("workspaces").join(trial.namespace()).join("dev");
    let wait = async {
        let agent = LocalAgent::attach(&folder).ok()??;
        let run = agent.client().info().await.ok()?.active_run?;
        agent.client().wait(&run).await.ok()
    };
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::scope(|scope| drop(scope.spawn(|| runtime().block_on(wait))));
}

/// `more` is added to the Stack's spec.
fn subject(pulumi: &Pulumi, more: Value) -> Subject {
    let env = pulumi.env();
    let controller = move |trial: &Trial| {
        let mut command = Command::new(PROGRAM);
        command.envs(&env).env("FIXTURE_DIR", trial.folder());
        command.env("PULUMI_BACKEND_URL", format!("file://{}", trial.folder().display()));
        command.args(["--workspace-mode=local", "--metrics-secure=false"]);
        command.args(["--watch-namespaces", &trial.namespaces()]);
        command.arg("--workspace-root").arg(trial.folder().join("workspaces"));
        command
    };
    let manifest = move |edit: usize| {
        let spec = json!({
            "stack": "dev", "programRef": {"name": "app"}, "config": {"value": format!("edit-{edit:02}")},
            "writeOutputsToSecret": {"name": "outputs"}, "destroyOnFinalize": true, "historyLimit": 2,
            "retryMaxBackoffDurationSeconds": 3, "retryLimit": 100,
        });
        let spec = crate::rig::with(&spec, &more);
        json!({"apiVersion": V1, "kind": "Stack", "metadata": {"name": "dev"}, "spec": spec})
    };
    let properties = json!({"value": "${value}", "password": "${password}"});
    let program = json!({
        "configuration": {"value": {"type": "String"}, "password": {"default": "none"}},
        "resources": {"item": {"type": "fixture:index:Item", "properties": properties}},
        "outputs": {"id": "${item.id}"},
    });
    let external = External::new(ids, |trial, id| fs::remove_file(object(trial, id)).unwrap())
        .journal(journal)
        .unreadable(outage(&["read"]))
        .unreachable(outage(&["read", "create", "update", "delete"]))
        .outage_says(OUTAGE);
    Subject::new(controller, manifest)
        .given(json!({"apiVersion": V1, "kind": "Program", "metadata": {"name": "app"}, "program": program}))
        .secret("login", "password")
        .external(external)
        .edits(8)
        .typo(|stack| stack["spec"]["programRef"]["name"] = "ap".into(), r#"no Program "ap""#)
        .may_stop(Accident::COPIES, "already updates the Pulumi stack", None)
        // One step may span several runs of the CLI.
        .patience(3 * DEADLINE)
        .concurrent(4)
}

async fn cluster() -> Cluster {
    let cluster = Cluster::start().await;
    for crd in stack::crds() {
        cluster.install_crd(json!(crd)).await;
    }
    // So that its garbage collector knows our kinds.
    cluster.restart_controller_manager();
    cluster
}

/// Both outputs Secrets are kept in place. A Workspace is made again only for the next run.
#[tokio::test]
async fn a_stack_is_quiet_bounded_deletable_discreet_and_truthful() {
    use Law::{AlwaysDeletable, Bounded, ForgetsWhatIsGone, Quiet, SecretsStayInSecrets};
    let (pulumi, cluster) = (Pulumi::install(), cluster().await);
    let of = |more| subject(&pulumi, more).children(|child| child["kind"] == "Secret");
    // A secret costs a run of the CLI in each workspace, so only the laws about it have one.
    let secret = of(json!({"secretsRef": {"password": secret_ref("login", "password")}}));
    secret.assert(&cluster, [Quiet, AlwaysDeletable, SecretsStayInSecrets]).await;
    of(json!({})).assert(&cluster, [Bounded, ForgetsWhatIsGone, Law::TrueStatus]).await;
}

/// The children are what has a fixed name. Updates and their Secrets are records of past runs.
#[tokio::test]
async fn a_stack_owns_only_its_own_and_survives_accidents() {
    let (pulumi, cluster) = (Pulumi::install(), cluster().await);
    let is_child =
        |child: &Value| child["kind"] == "Workspace" || child["metadata"]["name"] == "outputs";
    let subject = subject(&pulumi, json!({})).children(is_child);
    subject.assert(&cluster, [Law::OwnOnly, Law::SurvivesAccidents]).await;
}
