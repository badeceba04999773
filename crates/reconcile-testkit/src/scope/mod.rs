//! Reads and writes objects of any kind as JSON values.

mod everything;
mod setup;
mod waits;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{ApiResource, DynamicObject, GroupVersion, Request};
use kube::{Api, Client, Config, discovery};
use serde_json::Value;
pub use setup::{crd, parse_yaml};
use tokio::sync::Mutex;
pub use waits::condition;

use crate::{DEADLINE, OrFail, eventually_within};

/// A client, and the namespace that it works in, if any.
///
/// Kinds are named by `apiVersion` and `kind`; one that is not served yet is waited for.
/// Cluster-scoped kinds ignore the namespace. Without a namespace, lists span the cluster and
/// everything else goes to `default`. A method panics when the server refuses; the `try_` ones
/// return the refusal.
#[derive(Clone)]
pub struct Scope {
    client: Client,
    pub(crate) namespace: Option<String>,
    manager: String,
    deadline: Duration,
    kinds: Arc<Mutex<HashMap<(String, String), Kind>>>,
}

#[derive(Clone)]
struct Kind {
    resource: ApiResource,
    namespaced: bool,
}

impl Scope {
    /// A cluster-wide scope on `client`.
    pub fn new(client: Client) -> Self {
        let manager = "testkit".to_owned();
        Self { client, namespace: None, manager, deadline: DEADLINE, kinds: Arc::default() }
    }

    /// A cluster-wide scope on the current context of a kubeconfig file.
    pub async fn connect(kubeconfig: &Path) -> Self {
        let file = Kubeconfig::read_from(kubeconfig).or_fail("read the kubeconfig");
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.or_fail("load the kubeconfig");
        if config.cluster_url.host() == Some("127.0.0.1") {
            config.proxy_url = None;
        }
        Self::new(config.try_into().or_fail("build a client"))
    }

    /// The underlying client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The name of the namespace that it works in.
    pub fn name(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// The same client in an existing namespace.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    /// The same scope, writing as another field manager than `testkit`.
    #[must_use]
    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.to_owned(), ..self.clone() }
    }

    /// The same scope, whose waits last `deadline` instead of [`DEADLINE`].
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// kube's own `Api` for a kind, for whatever the other methods lack.
    pub async fn api(&self, api_version: &str, kind: &str) -> Api<DynamicObject> {
        let Kind { resource, namespaced } = self.kind(api_version, kind).await;
        match &self.namespace {
            Some(name) if namespaced => Api::namespaced_with(self.client(), name, &resource),
            _ => Api::all_with(self.client(), &resource),
        }
    }

    /// Applies `object` server-side, forcing conflicts, and returns the result.
    /// A namespace in the object wins over the scope's.
    pub async fn apply(&self, object: Value) -> Value {
        let what = format!("apply {} {}", object["kind"], object["metadata"]["name"]);
        self.try_apply(object).await.or_fail(what)
    }

    /// [`apply`](Self::apply) for an object that may be refused.
    ///
    /// # Errors
    /// The server's refusal.
    pub async fn try_apply(&self, object: Value) -> kube::Result<Value> {
        let name = text(&object, "/metadata/name");
        let params = PatchParams::apply(&self.manager).force();
        let collection = self.collection_of(&object).await;
        self.send(collection.patch(name, &params, &Patch::Apply(&object))).await
    }

    /// Creates `object` with a POST, as most controllers do, and returns the result.
    pub async fn create(&self, object: Value) -> Value {
        let what = format!("create {} {}", object["kind"], object["metadata"]["name"]);
        self.try_create(object).await.or_fail(what)
    }

    /// [`create`](Self::create) for an object that may be refused.
    ///
    /// # Errors
    /// The server's refusal.
    pub async fn try_create(&self, object: Value) -> kube::Result<Value> {
        let params = PostParams { dry_run: false, field_manager: Some(self.manager.clone()) };
        let collection = self.collection_of(&object).await;
        self.send(collection.create(&params, object.to_string().into_bytes())).await
    }

    /// An object that must exist.
    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> Value {
        self.try_get(api_version, kind, name).await.or_fail(format_args!("get {kind} {name}"))
    }

    /// An object, or `None` if it does not exist.
    pub async fn find(&self, api_version: &str, kind: &str, name: &str) -> Option<Value> {
        found(self.try_get(api_version, kind, name).await)
            .or_fail(format_args!("get {kind} {name}"))
    }

    /// [`get`](Self::get) for a read that may be refused.
    ///
    /// # Errors
    /// The server's refusal, which includes 404.
    pub async fn try_get(&self, api_version: &str, kind: &str, name: &str) -> kube::Result<Value> {
        let collection = self.collection(api_version, kind, Some(self.name())).await;
        self.send(collection.get(name, &GetParams::default())).await
    }

    /// All objects of a kind.
    pub async fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.list_labelled(api_version, kind, "").await
    }

    /// The objects of a kind that match a label selector.
    pub async fn list_labelled(&self, api_version: &str, kind: &str, selector: &str) -> Vec<Value> {
        let collection = self.collection(api_version, kind, self.namespace.as_deref()).await;
        let list = self.send(collection.list(&ListParams::default().labels(selector))).await;
        items(list.or_fail(format_args!("list {kind}")), api_version, kind)
    }

    /// Sends a JSON merge patch, and returns the result.
    pub async fn patch(&self, api_version: &str, kind: &str, name: &str, patch: Value) -> Value {
        let collection = self.collection(api_version, kind, Some(self.name())).await;
        let request = collection.patch(name, &self.merge_params(), &Patch::Merge(patch));
        self.send(request).await.or_fail(format_args!("patch {kind} {name}"))
    }

    /// Merges `status` into the status subresource. Pass what goes under the `status` key.
    pub async fn patch_status(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        status: Value,
    ) -> Value {
        let collection = self.collection(api_version, kind, Some(self.name())).await;
        let patch = Patch::Merge(Value::from_iter([("status", status)]));
        let request = collection.patch_subresource("status", name, &self.merge_params(), &patch);
        self.send(request).await.or_fail(format_args!("patch the status of {kind} {name}"))
    }

    /// Asks for an existing object's deletion, with its dependents in the background.
    /// [`wait_until_gone`](Self::wait_until_gone) waits for it.
    pub async fn delete(&self, api_version: &str, kind: &str, name: &str) {
        let collection = self.collection(api_version, kind, Some(self.name())).await;
        let request = collection.delete(name, &DeleteParams::background());
        self.send(request).await.or_fail(format_args!("delete {kind} {name}"));
    }

    fn merge_params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.manager.clone()), ..PatchParams::default() }
    }

    pub(crate) async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Value> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        match self.client.request(request.clone()).await {
            // The server closes a connection after 90 idle seconds, perhaps just as it is reused.
            Err(kube::Error::Service(_)) if request.method() == http::Method::GET => {
                self.client.request(request).await
            }
            answer => answer,
        }
    }

    async fn collection_of(&self, object: &Value) -> Request {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.name());
        self.collection(text(object, "/apiVersion"), text(object, "/kind"), Some(namespace)).await
    }

    async fn collection(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Request {
        let Kind { resource, namespaced } = self.kind(api_version, kind).await;
        let namespace = namespace.filter(|_| namespaced);
        Request::new(<DynamicObject as kube::Resource>::url_path(&resource, namespace))
    }

    async fn kind(&self, api_version: &str, kind: &str) -> Kind {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = self.kinds.lock().await.get(&key) {
            return known.clone();
        }
        let gvk = api_version.parse::<GroupVersion>().or_fail("read an apiVersion").with_kind(kind);
        let what = format!("{api_version} {kind} to be served");
        let discover = || discovery::pinned_kind(&self.client, &gvk);
        let (resource, capabilities) = eventually_within(self.deadline, &what, discover).await;
        let kind =
            Kind { resource, namespaced: capabilities.scope == discovery::Scope::Namespaced };
        self.kinds.lock().await.insert(key, kind.clone());
        kind
    }
}

pub(crate) fn items(mut list: Value, api_version: &str, kind: &str) -> Vec<Value> {
    let Value::Array(mut items) = list["items"].take() else { return Vec::new() };
    // Built-in kinds leave these out of a list's items.
    for item in &mut items {
        item["apiVersion"] = api_version.into();
        item["kind"] = kind.into();
    }
    items
}

pub(crate) fn found<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        result => result.map(Some),
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    let value = object.pointer(pointer).and_then(Value::as_str);
    value.unwrap_or_else(|| panic!("there is no string at {pointer} in {object}"))
}
