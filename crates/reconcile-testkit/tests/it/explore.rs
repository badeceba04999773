//! The crash explorer, on a small controller that is sound or has one flaw.

use std::cell::RefCell;
use std::io::Write;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Config, ResourceExt};
use reconcile_testkit::explore::{Failure, Report, Run, Scenario};
use reconcile_testkit::{Cluster, DEADLINE, Mark, Scope, unique};
use serde_json::json;

const FLAW: &str = "TOY_CONTROLLER_FLAW";
const DIARY: &str = "TOY_DIARY";
const HOST: &str = "explore::a_sound_controller_survives_every_fault_under_its_own_name";

/// For each order, it makes a file and a receipt, and then marks the order as done.
async fn controller(flaw: &str) {
    let mut config = Config::infer().await.unwrap();
    (config.proxy_url, config.default_retry) = (None, false);
    let api = Api::<ConfigMap>::default_namespaced(Client::try_from(config).unwrap());
    let mut orders = watcher(api.clone(), watcher::Config::default().labels("order")).boxed();
    while let Some(event) = orders.next().await {
        if let Err(error) = &event {
            record(&format!("watch: {error}"));
        }
        let order = match event {
            Ok(Event::InitApply(_)) if flaw == "misses-lists" => continue,
            Ok(Event::InitApply(order)) if flaw == "rewrites" => {
                let nothing = Patch::Merge(json!({}));
                api.patch(&order.name_any(), &PatchParams::default(), &nothing).await.unwrap();
                order
            }
            Ok(Event::Apply(order) | Event::InitApply(order)) => order,
            _ => continue,
        };
        while let Err(error) = fulfil(&api, &order.name_any(), flaw).await {
            match error {
                kube::Error::Api(status) => record(&status.code.to_string()),
                _ => record("no answer"),
            }
            if flaw == "restless" {
                fidget(&api).await;
            }
        }
    }
}

async fn fidget(api: &Api<ConfigMap>) {
    loop {
        let _ = api.patch("receipt", &PatchParams::default(), &Patch::Merge(json!({}))).await;
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Tells the test what the controller has suffered.
fn record(what: &str) {
    if let Ok(path) = env::var(DIARY) {
        let mut diary = fs::File::options().create(true).append(true).open(path).unwrap();
        diary.write_all(format!("{what}\n").as_bytes()).unwrap();
    }
}

async fn fulfil(api: &Api<ConfigMap>, name: &str, flaw: &str) -> kube::Result<()> {
    let order = api.get(name).await?;
    if order.annotations().contains_key("done") {
        return Ok(());
    }
    let (file, mut metadata) = match flaw {
        "repeats" => (unique("file"), json!({"generateName": "receipt-"})),
        "varies" => (order.uid().unwrap(), json!({"name": unique("receipt")})),
        _ => (order.uid().unwrap(), json!({"name": "receipt"})),
    };
    fs::write(Path::new(&env::var("TOY_FOLDER").unwrap()).join(file), "").unwrap();
    metadata["annotations"] = json!({"for": order.uid()});
    let receipt = serde_json::from_value(json!({"metadata": metadata})).unwrap();
    match api.create(&PostParams::default(), &receipt).await {
        Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => {}
        result => drop(result?),
    }
    let done = json!({"resourceVersion": order.resource_version(), "annotations": {"done": "yes"}});
    let done = Patch::Merge(json!({"metadata": done}));
    api.patch(name, &PatchParams::default(), &done).await.map(drop)
}

/// The controller is this test binary, run again.
fn toy<'a>(flaw: &'a str, diary: Option<&'a Path>) -> Scenario<'a> {
    let command = move |run: &Run| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", HOST, "--nocapture"]);
        command.env(FLAW, flaw).env("TOY_FOLDER", run.folder());
        command.envs(diary.map(|diary| (DIARY, diary)));
        command
    };
    Scenario::new("toy", command)
        .outside(|run| json!({"files": run.folder().read_dir().unwrap().count()}))
}

async fn order(scope: &Scope) {
    let metadata = json!({"name": "order", "labels": {"order": ""}});
    scope.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).await;
    scope
        .wait_for("v1", "ConfigMap", "order", |it| it["metadata"]["annotations"]["done"] == "yes")
        .await;
}

/// Only the time to settle is short, as a failing run uses all of it.
async fn flawed(flaw: &str, points: &str) -> Report {
    toy(flaw, None)
        .step("order", async |run| order(&run.with_deadline(DEADLINE)).await)
        .deadline(Duration::from_secs(4))
        .points(points)
        .parallel(4)
        .try_explore(&Cluster::shared().await)
        .await
}

async fn refusal(exploration: impl Future<Output = Report>) -> String {
    *AssertUnwindSafe(exploration).catch_unwind().await.unwrap_err().downcast().unwrap()
}

#[tokio::test]
async fn a_sound_controller_survives_every_fault_under_its_own_name() {
    if let Ok(flaw) = env::var(FLAW) {
        return controller(&flaw).await;
    }
    let cluster = Cluster::shared().await;
    let user = cluster.user("toy").await;
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]});
    cluster.grant(&user, json!([rule])).await;
    let diary = tempfile::NamedTempFile::new().unwrap();
    let scenario = toy("none", Some(diary.path())).step("order", async |run| order(run).await);
    let report = scenario.user(&user).points("all").parallel(4).try_explore(&cluster).await;
    assert_eq!((report.writes, report.points, report.passed.len()), (2, 14, 14), "{report}");

    let requests = cluster.audit().since(Mark::START).await.by(&user);
    let answered = |verb, code| requests.verb(verb).matching(|it| it.code == Some(code)).len();
    assert_eq!((answered("create", 201), answered("patch", 409)), (15, 1), "{requests}");
    // One watch for each run, and another after each of four kills and two expiries.
    assert_eq!(requests.verb("watch").len(), 15 + 4 + 2, "{requests}");

    let diary = fs::read_to_string(diary).unwrap();
    let suffered = |what| diary.lines().filter(|line| line.contains(what)).count();
    let counts = ["409", "429", "500", "no answer", "Expired"].map(suffered);
    assert_eq!(counts, [1, 2, 2, 2, 2], "{diary}");
}

#[tokio::test]
async fn a_delayed_watch_holds_events_back() {
    let waits = RefCell::new(Vec::new());
    let timed = async |run: &Run| {
        let start = Instant::now();
        order(run).await;
        waits.borrow_mut().push(start.elapsed());
    };
    let scenario = toy("none", None).step("order", timed).points("toy:order:delay-watch");
    scenario.explore(&Cluster::shared().await).await;
    let [_undisturbed, delayed] = waits.take()[..] else { panic!("not two runs") };
    assert!(delayed >= Duration::from_secs(1), "{delayed:?}");
}

#[tokio::test]
async fn a_write_after_a_restart_is_caught() {
    let scenario = toy("rewrites", None).step("order", async |run| order(run).await);
    let cluster = Cluster::shared().await;
    let message = refusal(scenario.quiet_restart("again").try_explore(&cluster)).await;
    let expected = "toy fails with no fault, in again: the controller wrote after a restart";
    assert!(message.starts_with(expected), "{message}");
}

#[tokio::test]
async fn a_repeated_create_is_caught_with_its_difference_and_how_to_replay_it() {
    let report = flawed("repeats", "toy:order:kill-after").await;
    let point = "toy:order:kill-after:create:configmaps:1";
    assert_eq!(report.passed, ["toy:order:kill-after:patch:configmaps:1"], "{report}");
    let expected = format!(
        "==== {point} ====
In order, the state differs from the undisturbed run's:
  ConfigMap <namespace>/receipt-<generated> (2) is extra
  the outside world /files: expected 1, found 2
To replay it, run this test with FIXPOINT_EXPLORE={point}
"
    );
    let text = report.to_string();
    assert!(text.starts_with(&expected), "{text}");
    for words in ["THE FAULT, kill-after", "restarted after signal: 9", "FIXPOINT_EXPLORE_SEED="] {
        assert!(text.contains(words), "{words:?} is not in {text}");
    }
}

#[tokio::test]
async fn each_fault_at_a_write_exposes_a_repeated_create() {
    let report = flawed("repeats", "toy:order::patch").await;
    let mut failed: Vec<_> = report.failures.iter().map(|it| it.point.split(':').nth(2)).collect();
    failed.sort_unstable();
    // After the other two, the order is done.
    assert_eq!(failed, ["429", "500", "conflict", "kill-before"].map(Some), "{report}");
}

#[tokio::test]
async fn a_missed_event_is_caught() {
    let report = toy("misses-lists", None)
        .step("order", async |run| order(run).await)
        .deadline(Duration::from_secs(4))
        .points("toy:order:expire-watch:added")
        .try_explore(&Cluster::shared().await)
        .await;
    let [Failure { problem, .. }] = &report.failures[..] else { panic!("{report}") };
    assert!(problem.starts_with("the step failed: waited 4s for ConfigMap order"), "{report}");
}

#[tokio::test]
async fn writes_that_never_stop_are_caught_though_they_change_nothing() {
    let report = flawed("restless", "toy:order:lose-response:patch").await;
    let [Failure { problem, .. }] = &report.failures[..] else { panic!("{report}") };
    assert_eq!(problem, "the controller does not stop writing");
}

#[tokio::test]
async fn a_fault_that_never_fires_is_no_pass() {
    let message = refusal(flawed("none", "toy:order:500:patch:configmaps:9")).await;
    assert!(message.starts_with("no fault fired"), "{message}");
    assert!(message.contains("0 failed, 1 never fired, 0 passed"), "{message}");
}

#[tokio::test]
async fn a_scenario_that_varies_by_itself_blames_no_fault() {
    let message = refusal(flawed("varies", "toy:order:delay-watch")).await;
    assert!(message.starts_with("toy is not repeatable"), "{message}");
}
