//! Reading inputs. A change to whatever a pass has read wakes its object, and so does the arrival
//! of one that was missing.

use std::sync::Arc;

use kube::Resource;
use serde::de::DeserializeOwned;

use super::{Context, Error, Query, Reader, Reference};
use crate::{
    object::{Key, Kind, Object, Scope},
    watch::Cache,
};

impl Context {
    /// Reads an input from the server: one in the object's namespace, or a cluster-scoped one.
    /// `None` is confirmed absence. It needs the rights to get, list and watch the kind.
    ///
    /// # Errors
    /// If the name is no name, or the input cannot be watched, read or decoded.
    pub async fn read<K>(&self, name: &str) -> Result<Option<K>, Error>
    where
        K: Resource<DynamicType = (), Scope: Scope> + DeserializeOwned,
    {
        self.read_at(self.near::<K>(name)).await
    }

    /// Like [`read`](Self::read), for an input that must exist.
    ///
    /// # Errors
    /// Also [`Error::Missing`].
    pub async fn require<K>(&self, name: &str) -> Result<K, Error>
    where
        K: Resource<DynamicType = (), Scope: Scope> + DeserializeOwned,
    {
        let missing = || Error::Missing(format!("{} {}", K::kind(&()), self.near::<K>(name)));
        self.read(name).await?.ok_or_else(missing)
    }

    /// Like [`read`](Self::read), at a [`Key`] or an `ObjectRef`. The controller's rights decide
    /// what it can see, so do not let an object name a namespace that its author may not read.
    ///
    /// # Errors
    /// As for `read`.
    pub async fn read_at<K>(&self, key: impl Into<Key>) -> Result<Option<K>, Error>
    where
        K: Resource<DynamicType = (), Scope: Scope> + DeserializeOwned,
    {
        let found = self.read_object(&Kind::of::<K>(), &key.into()).await?;
        let parsed = found.as_ref().map(Object::parse).transpose().map_err(Error::from);
        parsed.inspect_err(|error| self.note_failure(error))
    }

    /// Like [`read_at`](Self::read_at), for any kind. A pass reads each object once, and keeps none
    /// afterwards. The watch of the kind holds no objects, and lasts as long as the process.
    ///
    /// # Errors
    /// As for `read`.
    pub async fn read_object(&self, kind: &Kind, key: &Key) -> Result<Option<Object>, Error> {
        self.read_live(kind, key).await.inspect_err(|error| self.note_failure(error))
    }

    async fn read_live(&self, kind: &Kind, key: &Key) -> Result<Option<Object>, Error> {
        if !key.is_addressable() {
            let (kind, name) = (kind.name().to_owned(), key.name().to_owned());
            return Err(Error::InvalidName { kind, name });
        }
        if kind.is_namespaced() && key.namespace().is_none() {
            return Err(Error::other(format!("cannot read {kind} {key}: it needs a namespace")));
        }
        let entry = (kind.clone(), key.clone());
        if let Some(known) = self.progress.lock().read.get(&entry) {
            return Ok(known.clone());
        }
        let input = self.watches().pinned_input(kind);
        input.started().await?;
        self.subscribe(input.topic(key));
        let found = input.objects.get_live(key).await?;
        self.progress.lock().read.insert(entry, found.clone());
        Ok(found)
    }

    /// Reads an input from a cache of your own, of which there must be one for its kind. A miss
    /// does not prove absence.
    pub fn read_cached(&self, cache: &Cache, key: &Key) -> Option<Object> {
        self.subscribe(self.watches().follow(cache, key));
        cache.get(key)
    }

    /// Refers to an input that many objects share, or that a selector finds. Its answer is kept in
    /// memory until it changes, and [`confirm`](Self::confirm) checks it, so
    /// [read](Reference::read) it. The watch of the kind stops when nothing refers to it.
    pub fn refer(&self, kind: &Kind, query: Query) -> Arc<Reference> {
        self.refer_as(None, kind, query)
    }

    /// Like [`refer`](Self::refer), but `reader` reads it, and so sees only what it may. The
    /// controller still watches the kind.
    pub fn refer_as(&self, reader: Option<&Reader>, kind: &Kind, query: Query) -> Arc<Reference> {
        let reference = self.watch_as(reader, kind, query);
        self.progress.lock().inputs.push(Arc::clone(&reference));
        reference
    }

    /// Like [`refer`](Self::refer), for something that is only waited for. No decision rests on it,
    /// so it need not be read.
    pub fn watch(&self, kind: &Kind, query: Query) -> Arc<Reference> {
        self.watch_as(None, kind, query)
    }

    /// Like [`watch`](Self::watch), for `reader` to read.
    pub fn watch_as(&self, reader: Option<&Reader>, kind: &Kind, query: Query) -> Arc<Reference> {
        let reference = Arc::new(Reference::new(self.watches().input(kind), query, reader));
        self.subscribe(reference.topic());
        self.progress.lock().held.references.push(Arc::clone(&reference));
        reference
    }

    /// Whether the pass has [referred](Self::refer) to `object` by name.
    pub fn refers_to(&self, object: &Object) -> bool {
        self.progress.lock().inputs.iter().any(|reference| reference.names(object))
    }

    fn near<K: Resource<Scope: Scope>>(&self, name: &str) -> Key {
        Key::new(self.object.namespace().filter(|_| K::Scope::NAMESPACED), name)
    }
}
