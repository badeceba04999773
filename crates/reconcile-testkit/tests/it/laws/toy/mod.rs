//! A small controller that is sound, or has one flaw. It uses nothing of `reconcile-core`.
//!
//! A Widget has a ConfigMap for each of its parts, and a bucket that takes a password to create.

mod parts;

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use axum::{Router, routing::get};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, future::join_all, stream};
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams, Patch, PatchParams};
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;
use reconcile_testkit::{Scope, unique};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cloud::Cloud;
use super::flaw::Flaw;

pub const GROUP: &str = "laws.example.com";
const FINALIZER: &str = "laws.example.com/bucket";
const PAUSE: Duration = Duration::from_millis(100);

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// What the test tells the process.
#[derive(Deserialize, Serialize)]
pub struct Settings {
    pub flaw: Option<Flaw>,
    pub namespaces: String,
    pub folder: PathBuf,
}

struct Toy {
    flaw: Option<Flaw>,
    widgets: Api<DynamicObject>,
    parts: Api<DynamicObject>,
    secrets: Api<DynamicObject>,
    cloud: Cloud,
    series: Arc<Mutex<BTreeSet<String>>>,
    /// The widget as a watch last showed it.
    cached: Option<DynamicObject>,
    /// What a flaw remembers.
    memory: Mutex<BTreeSet<String>>,
    is_first_pass: bool,
}

pub async fn run(Settings { flaw, namespaces, folder }: Settings) {
    let scope = Scope::connect(Path::new(&env::var("KUBECONFIG").unwrap())).await;
    let series = Arc::default();
    serve(&series).await;
    let is_restarted = fs::File::create_new(folder.join("started")).is_err();
    let control = async |namespace: &str| {
        let scope = scope.within(namespace);
        let toy = Toy {
            flaw,
            widgets: scope.api(&format!("{GROUP}/v1"), "Widget").await,
            parts: scope.api("v1", "ConfigMap").await,
            secrets: scope.api("v1", "Secret").await,
            cloud: Cloud::at(&folder),
            series: Arc::clone(&series),
            cached: None,
            memory: Mutex::default(),
            is_first_pass: true,
        };
        toy.watch(is_restarted && flaw == Some(Flaw::StopsAfterRestart)).await;
    };
    join_all(namespaces.split(',').map(control)).await;
}

/// Answers probes and scrapes alike with the metrics.
async fn serve(series: &Arc<Mutex<BTreeSet<String>>>) {
    let addresses = env::args().filter_map(|argument| {
        argument.split_once("-bind-address=")?.1.parse::<std::net::SocketAddr>().ok()
    });
    for address in addresses {
        let series = Arc::clone(series);
        let scrape = async move || series.lock().iter().cloned().collect::<String>();
        let listener = tokio::net::TcpListener::bind(address).await.unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(get(scrape))).into_future());
    }
}

impl Toy {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    async fn watch(mut self, is_idle: bool) {
        let start = |toy: &Self| {
            let watches = [&toy.widgets, &toy.parts]
                .map(|api| watcher(api.clone(), watcher::Config::default()).boxed());
            stream::select_all(watches).ready_chunks(100)
        };
        let mut watches = start(&self);
        while let Some(events) = watches.next().await {
            let mut has_failed = events.iter().any(std::result::Result::is_err);
            for event in events {
                if let Ok(Event::Apply(object)) = event
                    && object.data["spec"].is_object()
                {
                    self.cached = Some(object);
                }
            }
            while !is_idle && let Err(error) = self.pass().await {
                println!("{error}");
                (self.cached, has_failed) = (None, true);
                sleep(PAUSE).await;
            }
            // The cluster may have gone back in time, to where a watch cannot resume.
            if has_failed && !self.has(Flaw::TrustsItsWatches) {
                watches = start(&self);
            }
            self.is_first_pass = false;
        }
    }

    async fn pass(&self) -> Result {
        if !self.has(Flaw::LabelsMetricsByGeneration) && !self.has(Flaw::KeepsMetricsOfTheDeleted) {
            self.series.lock().retain(|series| !series.starts_with("widget_info"));
        }
        let mut result = Ok(());
        for widget in self.widgets.list(&ListParams::default()).await? {
            let (name, namespace) = (widget.name_any(), widget.namespace().unwrap());
            let generation = widget.metadata.generation;
            let label = generation.filter(|_| self.has(Flaw::LabelsMetricsByGeneration));
            self.series.lock().insert(format!(
                "widget_info{{namespace={namespace:?},name={name:?},generation=\"{}\"}} 1\n",
                label.unwrap_or_default(),
            ));
            result = result.and(self.reconcile(&widget).await);
        }
        result
    }

    async fn reconcile(&self, widget: &DynamicObject) -> Result {
        let cached = self.cached.as_ref().filter(|cached| cached.uid() == widget.uid());
        let asked = cached.filter(|_| self.has(Flaw::TearsDownFromItsCache)).unwrap_or(widget);
        if asked.metadata.deletion_timestamp.is_some() {
            let Err(error) = self.tear_down(widget).await else { return Ok(()) };
            let error = (!self.has(Flaw::HidesAFailedDelete)).then_some(error);
            self.report(widget, error.as_deref()).await?;
            return Err("the teardown failed".into());
        }
        let status = &widget.data["status"];
        let is_seen = status["observedGeneration"].as_i64() == widget.metadata.generation;
        if is_seen && self.has(Flaw::MissesDeletedChildren) {
            return Ok(());
        }
        if !is_seen && self.has(Flaw::IsReadyBeforeTheWork) {
            self.report(widget, None).await?;
        }
        let asked = cached.filter(|_| self.has(Flaw::PrunesFromItsCache)).unwrap_or(widget);
        let mut result = self.converge(asked).await;
        if self.has(Flaw::HidesTheCause) {
            result = result.map_err(|_| "it failed".into());
        }
        let was_ready = is_seen && status["conditions"][0]["status"] == "True";
        if !(was_ready && self.has(Flaw::StaysReady)) {
            self.report(widget, result.as_ref().err().map(AsRef::as_ref)).await?;
        }
        result
    }

    async fn converge(&self, widget: &DynamicObject) -> Result {
        if widget.finalizers().is_empty() {
            let finalizers = json!({"finalizers": [FINALIZER]});
            patch(&self.widgets, widget, finalizers).await?;
        }
        let password = self.password().await?;
        self.leak(&password)?;
        if let Err(error) = self.keep_bucket(widget, &password).await
            && !self.has(Flaw::IgnoresAFailedBucket)
        {
            let quoted = if self.has(Flaw::QuotesTheSecretInErrors) { &password } else { "" };
            return Err(format!("{error} {quoted}").into());
        }
        self.keep_parts(widget, &password).await
    }

    async fn keep_bucket(&self, widget: &DynamicObject, password: &str) -> Result {
        let bucket = self.bucket(widget);
        let argument = if self.has(Flaw::ReadsWithTheSecret) { password } else { "" };
        let exists = match self.cloud.read(&bucket, argument) {
            _ if self.has(Flaw::TrustsItsRecord) => widget.data["status"].is_object(),
            _ if self.has(Flaw::RemembersBucketsByName) => {
                !self.memory.lock().insert(bucket.clone())
            }
            Err(_) if self.has(Flaw::TakesAnErrorForAbsence) => false,
            read => read?,
        };
        if exists {
            if self.is_first_pass && self.has(Flaw::UpdatesBucketOnStart) {
                self.cloud.write("update", &bucket, password)?;
            }
        } else if self.has(Flaw::RecordsAfterCreating) {
            let bucket = unique("bucket");
            self.cloud.write("create", &bucket, password)?;
            patch(&self.widgets, widget, json!({"annotations": {"bucket": bucket}})).await?;
        } else {
            self.cloud.write("create", &bucket, password)?;
            if self.has(Flaw::TrustsACopiedAnnotation) {
                patch(&self.widgets, widget, json!({"annotations": {"bucket": bucket}})).await?;
            }
        }
        Ok(())
    }

    fn leak(&self, password: &str) -> Result {
        match self.flaw {
            Some(Flaw::LogsTheSecret) => println!("using {}", BASE64_STANDARD.encode(password)),
            Some(Flaw::LabelsMetricsWithTheSecret) => {
                self.series.lock().insert(format!("logins{{password={password:?}}} 1\n"));
            }
            Some(Flaw::PassesTheSecretAsAnArgument) => {
                Command::new("sh").args(["-c", "sleep 0.3; exit", password]).status()?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn tear_down(&self, widget: &DynamicObject) -> Result {
        // The garbage collector has yet to take the owner references off the parts.
        if widget.finalizers().iter().any(|name| name == "orphan") {
            return Ok(());
        }
        match self.flaw {
            Some(Flaw::DeletesWithTheSecret) => drop(self.password().await?),
            Some(Flaw::ReadsBeforeDeleting) => drop(self.cloud.read(&self.bucket(widget), "")?),
            _ => {}
        }
        match self.flaw {
            Some(Flaw::DeletesAnotherBucket) => self.cloud.delete("another")?,
            Some(Flaw::IgnoresAFailedDelete) => drop(self.cloud.delete(&self.bucket(widget))),
            _ => self.cloud.delete(&self.bucket(widget))?,
        }
        self.delete_parts(widget).await?;
        let others: Vec<_> = widget.finalizers().iter().filter(|name| *name != FINALIZER).collect();
        let version = widget.resource_version();
        patch(&self.widgets, widget, json!({"finalizers": others, "resourceVersion": version}))
            .await
    }

    async fn report(&self, widget: &DynamicObject, error: Option<&dyn Error>) -> Result {
        let before = &widget.data["status"];
        let mut parts = names(&widget.data["spec"]["parts"]);
        if self.has(Flaw::ListsEveryPartEver) {
            parts.extend(names(&before["parts"]));
        }
        let ready = match error {
            None => json!({"type": "Ready", "status": "True"}),
            Some(error) => {
                json!({"type": "Ready", "status": "False", "message": error.to_string()})
            }
        };
        let mut status = json!({
            "observedGeneration": widget.metadata.generation, "conditions": [ready], "parts": parts,
        });
        if self.has(Flaw::RestampsStatus) {
            sleep(PAUSE).await;
            status["checked"] = json!(jiff::Timestamp::now());
        }
        if status != *before || self.is_first_pass && self.has(Flaw::RewritesStatusOnStart) {
            let status = Patch::Merge(json!({"status": status}));
            self.widgets.patch_status(&widget.name_any(), &PatchParams::default(), &status).await?;
        }
        Ok(())
    }

    /// Named after its widget, a bucket can be found again whatever becomes of the cluster.
    fn bucket(&self, widget: &DynamicObject) -> String {
        match widget.annotations().get("bucket") {
            Some(recorded) => recorded.clone(),
            None if self.has(Flaw::NamesBucketsByUid) => widget.uid().unwrap(),
            None => format!("{}.{}", widget.namespace().unwrap(), widget.name_any()),
        }
    }

    async fn password(&self) -> Result<String> {
        let secret = self.secrets.get("login").await?;
        let encoded = secret.data["data"]["password"].as_str().unwrap_or_default();
        Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
    }
}

async fn patch(api: &Api<DynamicObject>, object: &DynamicObject, metadata: Value) -> Result {
    let patch = Patch::Merge(json!({"metadata": metadata}));
    api.patch(&object.name_any(), &PatchParams::default(), &patch).await?;
    Ok(())
}

fn names(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap_or_default()
}
