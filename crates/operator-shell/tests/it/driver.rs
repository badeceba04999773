//! What the driver does for a reconciler. The example operator's tests check the nine laws on it.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use operator_shell::{Scope, Shell};
use parking_lot::Mutex;
use reconcile_core::{
    driver::{self, Kinds, Next, Pass, Reconciler, Stop},
    object::{Kind, Object},
    pace::Backoff,
};
use reconcile_testkit::{condition, crd, eventually};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::Setting;

const GROUP: &str = "driver.example.com";
const API: &str = "driver.example.com/v1";
const FINALIZER: &str = "example.com/widget";

#[derive(Clone, Debug, Default, Deserialize, Serialize, kube::CustomResource)]
#[kube(
    group = "driver.example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    schema = "disabled"
)]
#[serde(default)]
struct Spec {
    /// Each child's name, and the Secret whose size it gives, if any.
    children: BTreeMap<String, String>,
    padding: usize,
    /// A mistake for the reconciler to make.
    slip: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Status {
    padding: String,
    #[serde(flatten)]
    common: driver::Status,
}

#[derive(Clone, Default)]
struct Widgets {
    cleaned: Arc<Mutex<Vec<String>>>,
}

impl Reconciler for Widgets {
    type Kind = Widget;
    type Status = Status;
    type Reason = &'static str;
    type State = ();

    async fn apply(
        &self,
        widget: Widget,
        pass: &mut Pass<Self>,
    ) -> Result<Next, Stop<&'static str>> {
        for (name, secret) in &widget.spec.children {
            let mut child = ConfigMap::default();
            child.metadata.name = Some(name.clone());
            if !secret.is_empty() {
                let secret = pass.require::<Secret>(secret).await?;
                child.metadata.annotations = secret.metadata.annotations;
                let keys = secret.data.unwrap_or_default().len();
                child.annotations_mut().insert("keys".into(), keys.to_string());
            }
            match widget.spec.slip.as_str() {
                "ignore a failed apply" => {
                    child.labels_mut().insert("not a key".into(), String::new());
                    let _ = pass.apply(&child).await;
                }
                "ignore a failed read" => drop(pass.read::<Secret>("a/b").await),
                "apply twice" => {
                    pass.apply(&child).await?;
                    child.immutable = Some(false);
                    pass.apply(&child).await?;
                }
                "panic" => panic!("hunter2"),
                _ => drop(pass.apply(&child).await?),
            }
        }
        if widget.spec.slip == "wait" {
            pass.prune_while_waiting();
            return Err(Stop::Waiting("Starting", String::new()));
        }
        pass.status.padding = "x".repeat(widget.spec.padding);
        Ok(Next::Done)
    }

    async fn clean_up(&self, pass: &mut Pass<Self>) -> Result<(), Stop<&'static str>> {
        if pass.object().label("stuck").is_some() {
            return Err(Stop::Stalled("InUse", "remove the label".into()));
        }
        self.cleaned.lock().push(pass.object().name().to_owned());
        Ok(())
    }
}

struct Bench {
    setting: Setting,
    widgets: Widgets,
    shell: Shell,
}

impl Bench {
    async fn start() -> Self {
        let setting = Setting::new().await;
        setting.install_crd(crd(GROUP, "Widget")).await;
        let shell = setting.shell(&format!("--watch-namespaces={}", setting.name())).await;
        let widgets = Widgets::default();
        let controller = shell.controller("widget", widgets.clone());
        tokio::spawn(controller.owns::<ConfigMap>().finalizer(FINALIZER).run());
        Self { setting, widgets, shell }
    }

    /// Gives the Widget this spec, and returns its Ready condition once that has this reason.
    async fn reaches(&self, spec: Value, reason: &str) -> Value {
        let widget =
            json!({"apiVersion": API, "kind": "Widget", "metadata": {"name": "w"}, "spec": spec});
        self.setting.apply(widget).await;
        self.shows(reason).await
    }

    async fn shows(&self, reason: &str) -> Value {
        let shown = self.setting.wait_for(API, "Widget", "w", |widget| {
            let ready = condition(widget, "Ready");
            ready["reason"] == reason
                && ready["observedGeneration"] == widget["metadata"]["generation"]
        });
        condition(&shown.await, "Ready").clone()
    }

    async fn has(&self, child: &str) -> bool {
        self.setting.find("v1", "ConfigMap", child).await.is_some()
    }
}

#[tokio::test]
async fn an_input_wakes_its_reader_when_it_arrives_and_when_it_changes() {
    let bench = Bench::start().await;
    let ready = bench.reaches(json!({"children": {"a": "login"}}), "InputMissing").await;
    assert_eq!(ready["message"], format!("Secret {}/login does not exist", bench.setting.name()));
    for (data, keys) in [(json!({"a": ""}), "1"), (json!({"a": "", "b": ""}), "2")] {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": data});
        bench.setting.apply(secret).await;
        let counts = |child: &Value| child["metadata"]["annotations"]["keys"] == keys;
        bench.setting.wait_for("v1", "ConfigMap", "a", counts).await;
    }
    bench.shows("Reconciled").await;
    bench.shell.stop().await;
}

#[tokio::test]
async fn only_a_pass_that_reaches_its_end_prunes() {
    let bench = Bench::start().await;
    bench.reaches(json!({"children": {"a": "", "z": ""}}), "Reconciled").await;
    for (spec, reason) in [
        (json!({"children": {"a": "typo"}}), "InputMissing"),
        (json!({"children": {"a": "../x"}}), "Invalid"),
        (json!({"children": {"a/b": ""}}), "Invalid"),
        (json!({"children": {"Capital": ""}}), "RequestFailed"),
        (json!({"children": {"": ""}}), "ApplyFailed"),
        (json!({"children": {"a": ""}, "slip": "ignore a failed apply"}), "Failed"),
        (json!({"children": {"a": ""}, "slip": "ignore a failed read"}), "Failed"),
        (json!({"children": {"a": ""}, "slip": "apply twice"}), "ApplyFailed"),
        (json!({"children": {"a": ""}, "slip": "panic"}), "Failed"),
    ] {
        let ready = bench.reaches(spec, reason).await;
        assert!(ready["status"] == "False" && !ready.to_string().contains("hunter2"), "{ready}");
        assert!(bench.has("a").await && bench.has("z").await, "{reason}");
    }
    bench.reaches(json!({"children": {"a": ""}}), "Reconciled").await;
    assert!(bench.has("a").await && !bench.has("z").await);
    bench.reaches(json!({"children": {"b": ""}, "slip": "wait"}), "Starting").await;
    assert!(bench.has("b").await && !bench.has("a").await);
    bench.shell.stop().await;
}

#[tokio::test]
async fn a_child_that_copies_a_secrets_annotations_does_not_get_kubectls_copy_of_it() {
    let bench = Bench::start().await;
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "team": "a"});
    let metadata = json!({"name": "login", "annotations": annotations});
    bench.setting.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await;
    bench.reaches(json!({"children": {"a": "login"}}), "Reconciled").await;
    let child = bench.setting.get("v1", "ConfigMap", "a").await;
    assert!(
        child["metadata"]["annotations"]["team"] == "a" && !child.to_string().contains("hunter2")
    );
    bench.shell.stop().await;
}

#[tokio::test]
async fn a_spec_that_does_not_fit_is_named_without_its_value_and_can_still_be_deleted() {
    let bench = Bench::start().await;
    let ready = bench.reaches(json!({"padding": "hunter2"}), "Invalid").await;
    let message = ready["message"].as_str().unwrap();
    assert!(message.ends_with("at spec.padding") && !message.contains("hunter2"), "{message}");
    bench.setting.delete(API, "Widget", "w").await;
    bench.setting.wait_until_gone(API, "Widget", "w").await;
    assert_eq!(*bench.widgets.cleaned.lock(), ["w"]);
    bench.shell.stop().await;
}

#[tokio::test]
async fn ready_does_not_stand_when_the_status_is_too_large() {
    let bench = Bench::start().await;
    bench.reaches(json!({"padding": 1}), "Reconciled").await;
    let ready = bench.reaches(json!({"padding": 600_000}), "StatusRefused").await;
    assert_eq!(ready["status"], "False");
    bench.shell.stop().await;
}

#[tokio::test]
async fn a_status_that_cannot_be_read_is_not_overwritten() {
    let bench = Bench::start().await;
    bench.reaches(json!({}), "Reconciled").await;
    bench.setting.patch_status(API, "Widget", "w", json!({"padding": 7})).await;
    eventually("a Warning", || async {
        let events = bench.setting.list("v1", "Event").await;
        events.iter().any(|event| event["reason"] == "StatusUnreadable").then_some(()).ok_or("none")
    })
    .await;
    assert_eq!(bench.setting.get(API, "Widget", "w").await["status"]["padding"], 7);
    bench.shell.stop().await;
}

#[tokio::test]
async fn a_clean_up_that_stops_keeps_the_finalizer_and_says_why() {
    let bench = Bench::start().await;
    bench.reaches(json!({}), "Reconciled").await;
    let label = |value: Value| json!({"metadata": {"labels": {"stuck": value}}});
    bench.setting.patch(API, "Widget", "w", label(json!("yes"))).await;
    bench.setting.delete(API, "Widget", "w").await;
    assert_eq!(bench.shows("InUse").await["message"], "remove the label");
    bench.setting.patch(API, "Widget", "w", label(Value::Null)).await;
    bench.setting.wait_until_gone(API, "Widget", "w").await;
    bench.shell.stop().await;
}

/// Reports the data that its object's kind is served with.
struct Echo(Kinds<&'static str>);

impl Reconciler for Echo {
    type Kind = Object;
    type Status = driver::Status;
    type Reason = &'static str;
    type State = ();

    async fn apply(&self, _: Object, pass: &mut Pass<Self>) -> Result<Next, Stop<&'static str>> {
        Err(Stop::Waiting(*self.0.of(pass).unwrap().data, String::new()))
    }
}

#[tokio::test]
async fn kinds_can_be_served_and_replaced_while_the_controller_runs() {
    let setting = Setting::new().await;
    let shell = setting.shell(&format!("--watch-namespaces={}", setting.name())).await;
    let kinds = Kinds::new(Backoff::default());
    tokio::spawn(
        shell.controller_for("echo", Echo(kinds.clone()), kinds.handle(), Scope::Shard).run(),
    );
    let kind = Kind::stored_by(&setting.install_crd(crd(GROUP, "Gadget")).await).unwrap();
    setting.apply(json!({"apiVersion": API, "kind": "Gadget", "metadata": {"name": "g"}})).await;
    for data in ["First", "Second"] {
        kinds.serve("gadgets", shell.watch_shard(kind.clone()), data);
        setting.wait_for(API, "Gadget", "g", |it| condition(it, "Ready")["reason"] == data).await;
    }
    kinds.withdraw("gadgets");
    assert!(kinds.all().is_empty());
    shell.stop().await;
}

#[tokio::test]
async fn a_crd_that_cannot_hold_the_status_gets_a_warning_with_the_remedy() {
    let setting = Setting::new().await;
    let shell = setting.shell(&format!("--watch-namespaces={}", setting.name())).await;
    let kinds = Kinds::new(Backoff::default());
    tokio::spawn(
        shell.controller_for("echo", Echo(kinds.clone()), kinds.handle(), Scope::Shard).run(),
    );
    let closed = json!({"type": "object", "properties": {"status": {"type": "object"}}});
    for (name, field, value, remedy) in [
        ("Narrow", "schema", json!({"openAPIV3Schema": closed}), "serde(flatten)"),
        ("Plain", "subresources", json!({}), "status subresource"),
    ] {
        let mut definition = crd(GROUP, name);
        definition["spec"]["versions"][0][field] = value;
        let kind = Kind::stored_by(&setting.install_crd(definition).await).unwrap();
        kinds.serve(name, shell.watch_shard(kind), "Waiting");
        setting.apply(json!({"apiVersion": API, "kind": name, "metadata": {"name": "x"}})).await;
        eventually(remedy, || async {
            let events = setting.list("v1", "Event").await;
            events
                .iter()
                .any(|event| event["message"].to_string().contains(remedy))
                .then_some(())
                .ok_or("none")
        })
        .await;
    }
    shell.stop().await;
}

#[tokio::test]
async fn a_lost_finalizer_is_put_back_whatever_the_trigger() {
    let setting = Setting::new().await;
    setting.install_crd(crd(GROUP, "Widget")).await;
    let shell = setting.shell(&format!("--watch-namespaces={}", setting.name())).await;
    let controller = shell.controller("widget", Widgets::default()).finalizer(FINALIZER);
    tokio::spawn(controller.trigger(|change| change.before().is_none()).run());
    let widget =
        json!({"apiVersion": API, "kind": "Widget", "metadata": {"name": "w"}, "spec": {}});
    setting.apply(widget).await;
    setting.wait_for_condition(API, "Widget", "w", "Ready", "True").await;
    setting.patch(API, "Widget", "w", json!({"metadata": {"finalizers": null}})).await;
    setting.wait_for(API, "Widget", "w", |it| it["metadata"]["finalizers"][0] == FINALIZER).await;
    shell.stop().await;
}
