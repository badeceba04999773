//! Reads and writes of one kind's objects.

use kube::{
    Api, Client, Resource,
    api::{
        DeleteParams, GetParams, ListParams, PatchParams, PostParams, Preconditions, VersionMatch,
    },
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{ApiError, Key, Kind, Object, Scope, parse};
use crate::watch::Cache;

const PAGE_SIZE: u32 = 500;

type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub(crate) enum Patch<'a> {
    /// Forced server-side apply under this manager.
    Apply(&'a str, &'a Value),
    /// The same, but a field that another manager has set differently is a conflict.
    ApplyUnforced(&'a str, &'a Value),
    /// Forced server-side apply to the status subresource.
    ApplyStatus(&'a str, &'a Value),
    Merge(&'a Value),
    /// JSON patch of the status subresource.
    Status(&'a Value),
}

pub(crate) enum Deletion {
    Gone,
    Terminating,
}

/// The objects of one kind, read from a [`Cache`] if it has one. Cheap to clone.
///
/// Every write made through it reaches its cache at once, so a read never returns something older
/// than our own last write, however far the watch lags.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    kind: Kind,
    cache: Option<Cache>,
    manager: Option<&'static str>,
    dry_run: bool,
}

impl Objects {
    /// Objects that are always read from the server.
    pub fn new(client: Client, kind: Kind) -> Self {
        Self { client, kind, cache: None, manager: None, dry_run: false }
    }

    /// Objects that are read from `cache`, and written with `client`.
    pub fn cached(client: Client, cache: &Cache) -> Self {
        Self { cache: Some(cache.clone()), ..Self::new(client, cache.kind().clone()) }
    }

    /// The objects of a typed resource, always read from the server.
    pub fn of<K: Resource<DynamicType = (), Scope: Scope>>(client: Client) -> Self {
        Self::new(client, Kind::of::<K>())
    }

    /// The same objects, written with another client.
    #[must_use]
    pub fn with_client(self, client: Client) -> Self {
        Self { client, ..self }
    }

    /// Sets the field manager of writes other than applies. The default is the user agent's name.
    #[must_use]
    pub fn managed_by(mut self, manager: &'static str) -> Self {
        self.manager = Some(manager);
        self
    }

    /// The same objects, but the server only rehearses each write, and no cache is used.
    #[must_use]
    pub fn dry_run(self) -> Self {
        Self { cache: None, dry_run: true, ..self }
    }

    /// Their kind.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// One object, from the cache if there is one that covers it and has synced.
    ///
    /// A cache miss does not prove absence: the object may be new, or outside the cache's filter.
    ///
    /// # Errors
    /// If it has to ask the server, and that fails.
    pub async fn get(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        match &self.cache {
            Some(cache) if cache.answers_for(key) => Ok(cache.get(key)),
            _ => self.get_live(key).await,
        }
    }

    /// One object, from the server. `None` is confirmed absence.
    ///
    /// # Errors
    /// If the request fails.
    pub async fn get_live(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        let request = self.kind.requests(key.namespace()).get(key.name(), &GetParams::default());
        match self.fetch(&self.action("read", key), request).await {
            Err(error) if error.is_not_found() => Ok(None),
            answer => answer.map(|(object, _)| Some(object)),
        }
    }

    /// The objects that match a label selector, from the server and in its order. Without a
    /// namespace it lists all of them; an empty selector matches everything.
    ///
    /// # Errors
    /// If any page fails. It never returns part of a list.
    pub async fn list_live(
        &self,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Object>, ApiError> {
        let requests = self.kind.requests(namespace);
        self.list(ListParams::default().labels(selector), |params| requests.list(params)).await
    }

    /// Like [`list_live`](Self::list_live), but each object has only its kind and metadata.
    ///
    /// # Errors
    /// If any page fails.
    pub async fn list_metadata(
        &self,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<Object>, ApiError> {
        let (requests, params) = (self.kind.requests(namespace), ListParams::default());
        let listed = self.list(params.labels(selector), |params| requests.list_metadata(params));
        let of_our_kind = |object: Object| {
            let mut value = object.into_value();
            crate::json::set(&mut value, &["apiVersion"], self.kind.api_version().into());
            crate::json::set(&mut value, &["kind"], self.kind.name().into());
            Object::new(value)
        };
        Ok(listed.await?.into_iter().map(of_our_kind).collect())
    }

    /// The version of `object` before this one. `None` if there was none, or the server has
    /// forgotten it.
    pub(crate) async fn previous(&self, object: &Object) -> Result<Option<Object>, ApiError> {
        let Ok(version @ 2..) = object.resource_version().parse::<u128>() else { return Ok(None) };
        let params = ListParams::default()
            .fields(&format!("metadata.name={}", object.name()))
            .at(&(version - 1).to_string())
            .matching(VersionMatch::Exact);
        let requests = self.kind.requests(object.namespace());
        match self.list(params, |params| requests.list(params)).await {
            Err(error) if matches!(error.code(), Some(400 | 410 | 422)) => Ok(None),
            found => Ok(found?.into_iter().find(|earlier| earlier.uid() == object.uid())),
        }
    }

    async fn list(
        &self,
        params: ListParams,
        request: impl Fn(&ListParams) -> Request,
    ) -> Result<Vec<Object>, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }

        let action = format!("list {}", self.kind);
        let unreadable = |error| ApiError::other(&action, &error);
        let mut params = params.limit(PAGE_SIZE);
        let mut objects = Vec::new();
        loop {
            let text = self.send(&action, request(&params)).await?;
            let page: Page<'_> = serde_json::from_str(&text).map_err(unreadable)?;
            for item in page.items.unwrap_or_default() {
                objects.push(parse::object(item.get(), &self.kind).map_err(unreadable)?);
            }
            match page.metadata["continue"].as_str() {
                Some(token) if !token.is_empty() => params = params.continue_token(token),
                _ => return Ok(objects),
            }
        }
    }

    /// Creates an object.
    ///
    /// # Errors
    /// If the request fails; a conflict if the name is taken.
    pub async fn create(&self, manifest: &Value) -> Result<Object, ApiError> {
        let key = Key::of(manifest);
        let params = self.post_params();
        let body = manifest.to_string().into_bytes();
        self.write("create", &key, self.kind.requests(key.namespace()).create(&params, body)).await
    }

    /// Merge-patches `object`, provided that it has not changed since it was read.
    ///
    /// # Errors
    /// If the request fails; a conflict if the object has changed or been replaced.
    pub async fn update(&self, object: &Object, mut patch: Value) -> Result<Object, ApiError> {
        let preconditions = [("uid", object.uid()), ("resourceVersion", object.resource_version())];
        for (field, value) in preconditions {
            crate::json::set(&mut patch, &["metadata", field], value.into());
        }
        self.patch(&object.key(), Patch::Merge(&patch)).await
    }

    /// Replaces an object with an edited copy, provided that it has not changed since the copy was
    /// read. Unlike a merge patch, this can store `null` and drop fields that it cannot name.
    ///
    /// # Errors
    /// If the request fails; a conflict if the object has changed or been replaced.
    pub async fn replace(&self, edited: &Value) -> Result<Object, ApiError> {
        let key = Key::of(edited);
        let params = self.post_params();
        let body = edited.to_string().into_bytes();
        let request = self.kind.requests(key.namespace()).replace(key.name(), &params, body);
        self.write("update", &key, request).await
    }

    /// Deletes `object`, provided that it has not changed since it was read. Its dependents are
    /// collected in the background. An object that is already gone counts as deleted. If `object`
    /// has no `resourceVersion`, only its UID must match.
    ///
    /// # Errors
    /// If the request fails; a conflict if the object has changed or been replaced.
    pub async fn delete(&self, object: &Object) -> Result<(), ApiError> {
        self.delete_unchanged(object).await.map(drop)
    }

    pub(crate) async fn delete_unchanged(&self, object: &Object) -> Result<Deletion, ApiError> {
        let params = DeleteParams { dry_run: self.dry_run, ..DeleteParams::background() };
        let params = params.preconditions(Preconditions {
            uid: Some(object.uid().to_owned()),
            resource_version: Some(object.resource_version().to_owned()).filter(|v| !v.is_empty()),
        });
        let request = self.kind.requests(object.namespace()).delete(object.name(), &params);
        match self.write("delete", &object.key(), request).await {
            Ok(answer) if answer.is_terminating() && !is_released(&answer) => {
                return Ok(Deletion::Terminating);
            }
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.forget(object),
        }
        Ok(Deletion::Gone)
    }

    pub(crate) async fn patch(&self, key: &Key, patch: Patch<'_>) -> Result<Object, ApiError> {
        use kube::api::Patch::{Apply, Merge};

        let requests = self.kind.requests(key.namespace());
        let common = PatchParams { dry_run: self.dry_run, ..PatchParams::default() };
        let params = PatchParams { field_manager: self.manager.map(Into::into), ..common.clone() };
        // An apply refuses unknown fields anyway. Validation would parse it a second time, only to
        // look for repeated keys, which a `Value` cannot have.
        let applying = |manager: &str| {
            PatchParams { field_manager: Some(manager.into()), ..common }.validation_ignore()
        };
        let (verb, request) = match patch {
            Patch::Apply(manager, body) => {
                ("apply", requests.patch(key.name(), &applying(manager).force(), &Apply(body)))
            }
            Patch::ApplyUnforced(manager, body) => {
                ("patch", requests.patch(key.name(), &applying(manager), &Apply(body)))
            }
            Patch::ApplyStatus(manager, body) => {
                let params = applying(manager).force();
                let request =
                    requests.patch_subresource("status", key.name(), &params, &Apply(body));
                ("patch the status of", request)
            }
            Patch::Merge(body) => ("patch", requests.patch(key.name(), &params, &Merge(body))),
            Patch::Status(operations) => {
                let request =
                    requests.patch_subresource("status", key.name(), &params, &Merge(operations));
                ("write the status of", request.map(as_json_patch))
            }
        };
        self.write(verb, key, request).await
    }

    /// After a guarded write to `object` failed: its newer state, or `None` if it is gone or
    /// replaced. If staleness was not the cause, the error stands.
    pub(crate) async fn reread(
        &self,
        object: &Object,
        error: ApiError,
    ) -> Result<Option<Object>, ApiError> {
        if !error.may_be_stale() {
            return Err(error);
        }
        match self.get_live(&object.key()).await?.filter(|live| live.uid() == object.uid()) {
            Some(live) if live.resource_version() == object.resource_version() => Err(error),
            Some(live) => Ok(Some(live)),
            None => {
                self.forget(object);
                Ok(None)
            }
        }
    }

    /// Whether the server confirms that it serves no version of this kind.
    pub(crate) async fn kind_is_gone(&self) -> Result<bool, ApiError> {
        Ok(Kind::discover(&self.client, &self.kind.group_kind(), None).await?.is_none())
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// Whether [`get`](Self::get) answers from the cache.
    pub(crate) fn is_cached(&self, key: &Key) -> bool {
        self.cache.as_ref().is_some_and(|cache| cache.answers_for(key))
    }

    /// Hides `object` from the cache until the watch reports it gone.
    pub(crate) fn forget(&self, object: &Object) {
        if let Some(cache) = &self.cache {
            cache.forget(object);
        }
    }

    async fn write(&self, verb: &str, key: &Key, request: Request) -> Result<Object, ApiError> {
        let pending = self.cache.as_ref().and_then(|cache| cache.begin_write(key));
        let (answer, json) = self.fetch(&self.action(verb, key), request).await?;
        if is_released(&answer) {
            self.forget(&answer);
        } else if let Some(pending) = pending
            && !answer.uid().is_empty()
        {
            pending.finish(&answer, &json);
        }
        Ok(answer)
    }

    async fn fetch(&self, action: &str, request: Request) -> Result<(Object, String), ApiError> {
        let json = self.send(action, request).await?;
        let object = parse::object(&json, &self.kind).map_err(|e| ApiError::other(action, &e))?;
        Ok((object, json))
    }

    async fn send(&self, action: &str, request: Request) -> Result<String, ApiError> {
        let request = request.map_err(|error| ApiError::other(action, &error))?;
        self.client.request_text(request).await.map_err(|error| ApiError::from_kube(action, error))
    }

    fn post_params(&self) -> PostParams {
        PostParams { field_manager: self.manager.map(Into::into), dry_run: self.dry_run }
    }

    fn action(&self, verb: &str, key: &Key) -> String {
        format!("{verb} {} {key}", self.kind.name())
    }
}

/// Each object is addressed by its own key, so the namespace of the `Api` plays no part.
impl<K: Resource<DynamicType = (), Scope: Scope>> From<Api<K>> for Objects {
    fn from(api: Api<K>) -> Self {
        Self::of::<K>(api.into_client())
    }
}

impl std::fmt::Debug for Objects {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Objects").field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// Whether nothing holds a terminating object any longer, so that the server has removed it.
fn is_released(object: &Object) -> bool {
    object.is_terminating()
        && object["metadata"]["deletionGracePeriodSeconds"] == 0
        && object.finalizers().next().is_none()
}

fn as_json_patch(mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
    let json_patch = http::HeaderValue::from_static("application/json-patch+json");
    request.headers_mut().insert(http::header::CONTENT_TYPE, json_patch);
    request
}
