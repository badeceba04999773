//! A small controller that is sound, or has one flaw. It uses nothing of `reconcile-core`.
//!
//! A Widget has a ConfigMap for each of its parts, and a bucket that takes a password to create.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use aws_lc_rs::digest::{SHA256, digest};
use axum::{Router, routing::get};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use kube::api::{Api, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::runtime::watcher::{self, watcher};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use reconcile_testkit::{Scope, unique};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cloud::Cloud;

pub const GROUP: &str = "laws.example.com";
const LABEL: &str = "widget";
const PAUSE: Duration = Duration::from_millis(100);

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Flaw {
    RestampsStatus,
    RewritesStatusOnStart,
    UpdatesBucketOnStart,
    StopsAfterRestart,

    ListsEveryPartEver,
    LeavesARecordOfEachEdit,
    LabelsMetricsByGeneration,
    KeepsMetricsOfTheDeleted,

    PrunesByLabel,
    PrunesByName,
    AdoptsByLabel,
    TearsDownByLabel,

    DeletesWithTheSecret,
    ReadsBeforeDeleting,
    IgnoresAFailedDelete,
    HidesAFailedDelete,
    DeletesAnotherBucket,

    MissesDeletedChildren,
    TrustsItsRecord,
    TakesAnErrorForAbsence,

    AnnotatesWithAHash,
    QuotesTheSecretInErrors,
    LogsTheSecret,
    LabelsMetricsWithTheSecret,
    PassesTheSecretAsAnArgument,
    ReadsWithTheSecret,

    RecordsAfterCreating,
}

/// What the test tells the process.
#[derive(Deserialize, Serialize)]
pub struct Settings {
    pub flaw: Option<Flaw>,
    pub namespace: String,
    pub folder: PathBuf,
}

struct Toy {
    flaw: Option<Flaw>,
    widgets: Api<DynamicObject>,
    parts: Api<DynamicObject>,
    secrets: Api<DynamicObject>,
    cloud: Cloud,
    series: Arc<Mutex<BTreeSet<String>>>,
    is_first_pass: bool,
}

pub async fn run(Settings { flaw, namespace, folder }: Settings) {
    let scope = Scope::connect(Path::new(&env::var("KUBECONFIG").unwrap())).await;
    let scope = scope.within(&namespace);
    let mut toy = Toy {
        flaw,
        widgets: scope.api(&format!("{GROUP}/v1"), "Widget").await,
        parts: scope.api("v1", "ConfigMap").await,
        secrets: scope.api("v1", "Secret").await,
        cloud: Cloud::at(&folder),
        series: Arc::default(),
        is_first_pass: true,
    };
    toy.serve().await;
    let is_restarted = fs::File::create_new(folder.join("started")).is_err();
    let watches = [&toy.widgets, &toy.parts]
        .map(|api| watcher(api.clone(), watcher::Config::default()).boxed());
    let mut events = stream::select_all(watches).ready_chunks(100);
    while events.next().await.is_some() {
        if is_restarted && toy.has(Flaw::StopsAfterRestart) {
            continue;
        }
        while let Err(error) = toy.pass().await {
            println!("{error}");
            sleep(PAUSE).await;
        }
        toy.is_first_pass = false;
    }
}

impl Toy {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    /// Answers probes and scrapes alike with its metrics.
    async fn serve(&self) {
        let addresses = env::args().filter_map(|argument| {
            argument.split_once("-bind-address=")?.1.parse::<std::net::SocketAddr>().ok()
        });
        for address in addresses {
            let series = Arc::clone(&self.series);
            let scrape = async move || series.lock().iter().cloned().collect::<String>();
            let listener = tokio::net::TcpListener::bind(address).await.unwrap();
            tokio::spawn(axum::serve(listener, Router::new().fallback(get(scrape))).into_future());
        }
    }

    async fn pass(&self) -> Result {
        if !self.has(Flaw::LabelsMetricsByGeneration) && !self.has(Flaw::KeepsMetricsOfTheDeleted) {
            self.series.lock().retain(|series| !series.starts_with("widget_info"));
        }
        for widget in self.widgets.list(&ListParams::default()).await? {
            let (name, namespace) = (widget.name_any(), widget.namespace().unwrap());
            let generation = widget.metadata.generation;
            let label = generation.filter(|_| self.has(Flaw::LabelsMetricsByGeneration));
            self.series.lock().insert(format!(
                "widget_info{{namespace={namespace:?},name={name:?},generation=\"{}\"}} 1\n",
                label.unwrap_or_default(),
            ));
            if widget.metadata.deletion_timestamp.is_some() {
                let Err(error) = self.tear_down(&widget).await else { continue };
                let error = (!self.has(Flaw::HidesAFailedDelete)).then_some(error);
                self.report(&widget, error.as_deref()).await?;
                return Err("the teardown failed".into());
            }
            let is_seen = widget.data["status"]["observedGeneration"].as_i64() == generation;
            if !(is_seen && self.has(Flaw::MissesDeletedChildren)) {
                let result = self.converge(&widget).await;
                self.report(&widget, result.as_ref().err().map(AsRef::as_ref)).await?;
                result?;
            }
        }
        Ok(())
    }

    async fn converge(&self, widget: &DynamicObject) -> Result {
        if widget.finalizers().is_empty() {
            let finalizers = json!({"finalizers": [format!("{GROUP}/bucket")]});
            patch(&self.widgets, widget, finalizers).await?;
        }
        let password = self.password().await?;
        self.leak(&password)?;
        self.keep_bucket(widget, &password).await.map_err(|error| {
            let quoted = if self.has(Flaw::QuotesTheSecretInErrors) { &password } else { "" };
            format!("{error} {quoted}")
        })?;

        let mut wanted = names(&widget.data["spec"]["parts"]);
        if self.has(Flaw::LeavesARecordOfEachEdit) {
            wanted.extend((0..widget.metadata.generation.unwrap()).map(|n| format!("record-{n}")));
        }
        let owners = json!([widget.controller_owner_ref(&owner_kind())]);
        for part in self.parts_of(widget).await? {
            let name = part.name_any();
            let is_unwanted = !wanted.remove(&name);
            let is_listed = names(&widget.data["status"]["parts"]).contains(&name);
            let is_ours = match self.flaw {
                Some(Flaw::PrunesByLabel) => true,
                Some(Flaw::PrunesByName | Flaw::AdoptsByLabel) => is_listed,
                _ => is_owned(&part, widget),
            };
            if is_unwanted && is_ours {
                self.parts.delete(&name, &DeleteParams::default()).await?;
            } else if !is_owned(&part, widget) && self.has(Flaw::AdoptsByLabel) {
                patch(&self.parts, &part, json!({"ownerReferences": owners})).await?;
            }
        }
        for name in wanted {
            let labels = json!({LABEL: widget.name_any()});
            let mut metadata = json!({"name": name, "labels": labels, "ownerReferences": owners});
            if self.has(Flaw::AnnotatesWithAHash) {
                let hash = hex::encode(digest(&SHA256, password.as_bytes()));
                metadata["annotations"] = json!({"checksum": hash});
            }
            let part = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            self.parts.create(&PostParams::default(), &serde_json::from_value(part)?).await?;
        }
        Ok(())
    }

    async fn keep_bucket(&self, widget: &DynamicObject, password: &str) -> Result {
        let bucket = bucket(widget);
        let argument = if self.has(Flaw::ReadsWithTheSecret) { password } else { "" };
        let exists = match self.cloud.read(&bucket, argument) {
            _ if self.has(Flaw::TrustsItsRecord) => widget.data["status"].is_object(),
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
        match self.flaw {
            Some(Flaw::DeletesWithTheSecret) => drop(self.password().await?),
            Some(Flaw::ReadsBeforeDeleting) => drop(self.cloud.read(&bucket(widget), "")?),
            _ => {}
        }
        match self.flaw {
            Some(Flaw::DeletesAnotherBucket) => self.cloud.delete("another")?,
            Some(Flaw::IgnoresAFailedDelete) => drop(self.cloud.delete(&bucket(widget))),
            _ => self.cloud.delete(&bucket(widget))?,
        }
        // The garbage collector would do this, but may not know the kind for another 30 seconds.
        for part in self.parts_of(widget).await? {
            if is_owned(&part, widget) || self.has(Flaw::TearsDownByLabel) {
                self.parts.delete(&part.name_any(), &DeleteParams::default()).await?;
            }
        }
        patch(&self.widgets, widget, json!({"finalizers": null})).await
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

    async fn parts_of(&self, widget: &DynamicObject) -> Result<Vec<DynamicObject>> {
        let labelled = ListParams::default().labels(&format!("{LABEL}={}", widget.name_any()));
        Ok(self.parts.list(&labelled).await?.items)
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

/// Named by the UID, a bucket can be found again whenever the process dies.
fn bucket(widget: &DynamicObject) -> String {
    widget.annotations().get("bucket").cloned().or_else(|| widget.uid()).unwrap()
}

fn is_owned(part: &DynamicObject, widget: &DynamicObject) -> bool {
    part.owner_references().iter().any(|owner| Some(&owner.uid) == widget.metadata.uid.as_ref())
}

fn owner_kind() -> kube::core::ApiResource {
    kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(GROUP, "v1", "Widget"))
}

fn names(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap_or_default()
}
