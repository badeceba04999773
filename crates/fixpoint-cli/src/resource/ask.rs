//! Asking the controller: a `DoPreview` is created, awaited and deleted.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use graph_compiler::Gvk;
use http::{Request, header::CONTENT_TYPE};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use reconcile_core::{
    object::{GroupKind, Key, Kind, Object, Objects, names},
    status::Truth,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::connection::Connection;

const GROUP: &str = "do.pulumi.com";
/// Strict, as kubectl is: the server would drop a misspelt field, and the diff would show its default.
const DRY_RUN: &str = "dryRun=All&fieldValidation=Strict";
const POLL: Duration = Duration::from_millis(250);
const CLEAN_UP: Duration = Duration::from_secs(10);

/// A preview's status.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub resources: Vec<Plan>,
    pub inputs: Vec<Input>,
    pub omitted: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub name: String,
    #[serde(rename = "type")]
    pub token: String,
    pub action: String,
    pub message: String,
    pub changes: Vec<Change>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Change {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub replaces: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Input {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    pub secret: bool,
    pub description: String,
}

/// An answer, or what is wrong with the question.
type Outcome = Result<Answer, String>;

pub struct Controller {
    connection: Connection,
    namespace: String,
    patience: Duration,
}

impl Controller {
    pub fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        namespace: Option<&str>,
        patience: Duration,
    ) -> Result<Self> {
        let connection = Connection::open(kubeconfig, context, true)?;
        let namespace = namespace.unwrap_or(connection.client.default_namespace()).to_owned();
        Ok(Self { connection, namespace, patience })
    }

    /// The kind, unless it cannot be one of the controller's. Whether a custom kind is a typed one,
    /// only the controller can say.
    pub fn kind_if_served(&self, gvk: &Gvk) -> Result<Option<Kind>> {
        let is_built_in = !gvk.group.contains('.') || gvk.group.ends_with(".k8s.io");
        if is_built_in
            || (gvk.group == GROUP && !["DoResource", "DoComposite"].contains(&gvk.kind.as_str()))
        {
            return Ok(None);
        }
        let wanted = GroupKind::new(&gvk.group, &gvk.kind);
        let found =
            self.wait(Kind::discover(&self.connection.client, &wanted, Some(&gvk.version)))??;
        let found = found
            .with_context(|| format!("the cluster does not serve {wanted} in {}", gvk.version))?;
        Ok(Some(found).filter(Kind::is_namespaced))
    }

    pub fn diff(&self, kind: Kind, manifest: &Value) -> Result<Outcome> {
        let given = Object::new(manifest.clone());
        let key = Key::new(Some(given.namespace().unwrap_or(&self.namespace)), given.name());
        if !names::is_dns_subdomain(key.name()) || !key.namespace().is_some_and(names::is_dns_label)
        {
            return Ok(Err("its name or namespace is missing or malformed".to_owned()));
        }
        let stored = match self.wait(self.dry_run(kind, &key, &given))?? {
            Ok(stored) => stored,
            Err(refusal) => return Ok(Err(refusal)),
        };
        // A shard may select by labels.
        let metadata = json!({"namespace": key.namespace(), "labels": given.labels()});
        self.ask(metadata, &json!({"diff": stored}))
    }

    pub fn explain(&self, request: &Value) -> Result<Outcome> {
        self.ask(json!({"namespace": self.namespace}), &json!({"explain": request}))
    }

    /// The object with the defaults of its kind, or why the server would refuse it.
    async fn dry_run(
        &self,
        kind: Kind,
        key: &Key,
        given: &Object,
    ) -> Result<Result<Value, String>> {
        let client = &self.connection.client;
        let gvk = GroupVersionKind::gvk(kind.group(), kind.version(), kind.name());
        let resource = ApiResource::from_gvk_with_plural(&gvk, kind.plural());
        let namespace = key.namespace().unwrap_or_default();
        let all = DynamicObject::url_path(&resource, Some(namespace));
        let objects = Objects::new(client.clone(), kind);
        let mut object =
            DynamicObject::new(key.name(), &resource).data(json!({"spec": given["spec"]}));
        loop {
            let request = if let Some(live) = objects.get_live(key).await? {
                object.metadata = live.parse::<DynamicObject>()?.metadata;
                Request::put(format!("{all}/{}?{DRY_RUN}", key.name()))
            } else {
                Request::post(format!("{all}?{DRY_RUN}"))
            };
            let request = request.header(CONTENT_TYPE, "application/json");
            let request = request.body(serde_json::to_vec(&object)?)?;
            return match client.request::<DynamicObject>(request).await {
                Ok(stored) => {
                    let metadata = json!({"name": key.name(), "annotations": given.annotations()});
                    let (version, kind, spec) =
                        (resource.api_version, resource.kind, &stored.data["spec"]);
                    Ok(Ok(
                        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}),
                    ))
                }
                Err(kube::Error::Api(status)) if status.code == 409 => {
                    sleep(POLL).await;
                    continue;
                }
                Err(kube::Error::Api(status)) if [400, 422].contains(&status.code) => {
                    Ok(Err(status.message))
                }
                Err(error) => Err(anyhow!("cannot try {} {key}: {error}", resource.kind)),
            };
        }
    }

    fn ask(&self, mut metadata: Value, spec: &Value) -> Result<Outcome> {
        let kind = Kind::new(GROUP, "v1alpha1", "DoPreview", "dopreviews", true);
        let name = format!(
            "fixpoint-{:x}-{:x}",
            jiff::Timestamp::now().as_nanosecond(),
            std::process::id()
        );
        metadata["name"] = name.into();
        let question = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec});
        let previews = Objects::new(self.connection.client.clone(), kind);
        let created = self.wait(previews.create(&question))?.map_err(|error| {
            let hint = if error.is_not_found() {
                "; is doresource installed, and does the namespace exist?"
            } else {
                ""
            };
            anyhow!("{error}{hint}")
        })?;
        let answered = self.wait(async {
            loop {
                let live =
                    previews.get_live(&created.key()).await?.context("the question was deleted")?;
                match live.find_condition("Ready") {
                    Some(ready) if ready.status == Truth::True => {
                        return anyhow::Ok(Ok(live.status()?));
                    }
                    Some(ready) => return Ok(Err(format!("{}: {}", ready.reason, ready.message))),
                    None => sleep(POLL).await,
                }
            }
        });
        // Whatever its status has become. The controller deletes one that is left.
        let identity =
            json!({"namespace": created.namespace(), "name": created.name(), "uid": created.uid()});
        let created = Object::new(json!({"metadata": identity}));
        _ = self
            .connection
            .runtime
            .block_on(async { timeout(CLEAN_UP, previews.delete(&created)).await });
        answered
            .context("the doresource controller has not answered; does it watch this namespace?")?
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let done = self.connection.runtime.block_on(async { timeout(self.patience, work).await });
        done.map_err(|_| {
            anyhow!(
                "nothing came from {} in {} seconds",
                self.connection.url,
                self.patience.as_secs()
            )
        })
    }
}
