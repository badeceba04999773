//! Reading the Secrets, ConfigMaps and Flux sources that a spec names.
//!
//! None of them is cached. Each is read from the server when it is needed, and a metadata feed,
//! started on first use, says when to read it again.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use parking_lot::Mutex;
use reconcile_core::{
    object::{GroupKind, Key, Kind, Object, Objects},
    watch::{Feed, Notice},
};

use crate::{api::KeySelector, error::Halt, readers::Readers};

/// Whether an object could have this name. Names come from specs, and go into request paths.
pub fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
    (1..=253).contains(&text.len()) && !text.starts_with('.') && text.bytes().all(allowed)
}

pub struct Feeds {
    client: Client,
    namespaces: Vec<String>,
    audience: Vec<Readers>,
    running: Mutex<HashMap<Kind, Vec<Feed>>>,
}

impl Feeds {
    /// Feeds over `namespaces`, or over the cluster if there are none, that wake `audience`.
    pub fn new(client: Client, namespaces: &[String], audience: Vec<Readers>) -> Self {
        Self { client, namespaces: namespaces.to_vec(), audience, running: Mutex::default() }
    }

    /// The kind with this `apiVersion` and name, if the server has one.
    pub async fn kind(&self, api_version: &str, name: &str) -> Result<Kind, Halt<String>> {
        let same = |kind: &&Kind| kind.api_version() == api_version && kind.name() == name;
        if let Some(kind) = self.running.lock().keys().find(same) {
            return Ok(kind.clone());
        }
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let found = Kind::discover(&self.client, &GroupKind::new(group, name), Some(version)).await;
        let found = found.map_err(Halt::of_request)?.filter(Kind::is_namespaced);
        found.ok_or_else(|| {
            Halt::Blocked(format!("the cluster has no namespaced kind {name} in {api_version}"))
        })
    }

    /// Returns once every later change to an object of `kind` will be reported.
    pub async fn follow(&self, kind: &Kind) -> Result<(), Halt<String>> {
        let feeds =
            self.running.lock().entry(kind.clone()).or_insert_with(|| self.start(kind)).clone();
        for feed in feeds {
            feed.started().await.map_err(Halt::of_request)?;
        }
        Ok(())
    }

    fn start(&self, kind: &Kind) -> Vec<Feed> {
        let (audience, watched) = (self.audience.clone(), kind.clone());
        let handler = move |notice: Notice<'_>| {
            for readers in &audience {
                match notice {
                    Notice::Changed(object) => readers.changed(&watched, object.key()),
                    _ => readers.all_changed(&watched),
                }
            }
        };
        if self.namespaces.is_empty() {
            return vec![Feed::start(self.client.clone(), kind.clone(), handler)];
        }
        let start = |ns: &String| {
            Feed::start_in(self.client.clone(), kind.clone(), Some(ns), handler.clone())
        };
        self.namespaces.iter().map(start).collect()
    }
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Secret,
    ConfigMap,
}

impl Holder {
    pub fn kind(self) -> Kind {
        match self {
            Self::Secret => Kind::of::<Secret>(),
            Self::ConfigMap => Kind::of::<ConfigMap>(),
        }
    }
}

/// One pass's reads in one object's namespace. Each object is read once. No message quotes a value.
pub struct Lookup<'a> {
    feeds: &'a Feeds,
    reader: Key,
    readers: Option<&'a Readers>,
    seen: HashMap<(Kind, String), Option<Object>>,
}

impl<'a> Lookup<'a> {
    /// With `readers`, the reader is woken when anything that it read changes.
    pub fn new(feeds: &'a Feeds, reader: Key, readers: Option<&'a Readers>) -> Self {
        Self { feeds, reader, readers, seen: HashMap::new() }
    }

    /// Has the reader woken when an object changes that it reads some other way.
    pub fn note(&self, kind: &Kind, name: &str) -> Key {
        let key = Key::new(self.reader.namespace(), name);
        if let Some(readers) = self.readers {
            readers.note(&self.reader, kind, &key);
        }
        key
    }

    pub async fn object(
        &mut self,
        kind: &Kind,
        name: &str,
    ) -> Result<Option<Object>, Halt<String>> {
        if !is_name(name) {
            return Err(Halt::Blocked(format!("{name:?} cannot be the name of a {}", kind.name())));
        }
        let entry = (kind.clone(), name.to_owned());
        if let Some(known) = self.seen.get(&entry) {
            return Ok(known.clone());
        }
        let key = self.note(kind, name);
        if self.readers.is_some() {
            self.feeds.follow(kind).await?;
        }
        let objects = Objects::new(self.feeds.client.clone(), kind.clone());
        let found = objects.get_live(&key).await.map_err(Halt::of_request)?;
        self.seen.insert(entry, found.clone());
        Ok(found)
    }

    /// Every entry that is text. If the object is `optional` and missing, there are none.
    pub async fn entries(
        &mut self,
        holder: Holder,
        name: &str,
        optional: bool,
    ) -> Result<BTreeMap<String, String>, Halt<String>> {
        let Some(object) = self.object(&holder.kind(), name).await? else {
            let missing = Halt::Blocked(format!("{holder:?} {name:?} does not exist"));
            return if optional { Ok(BTreeMap::new()) } else { Err(missing) };
        };
        let text = |key: &str| match holder {
            Holder::Secret => String::from_utf8(object.secret_entry(key)?).ok(),
            Holder::ConfigMap => object["data"][key].as_str().map(str::to_owned),
        };
        let data = object["data"].as_object().into_iter().flatten();
        Ok(data.filter_map(|(key, _)| Some((key.clone(), text(key)?))).collect())
    }

    /// One value. `None` if it is optional and missing.
    pub async fn value(
        &mut self,
        holder: Holder,
        selector: &KeySelector,
    ) -> Result<Option<String>, Halt<String>> {
        let KeySelector { name, key, optional } = selector;
        match self.entries(holder, name, *optional).await?.remove(key) {
            None if !optional => Err(Halt::Blocked(format!(
                "{holder:?} {name:?} has no key {key:?} that holds text"
            ))),
            value => Ok(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_steer_a_request() {
        assert!(is_name("db-login.v2"));
        for text in ["", "..", "../../other/secrets/x", "a?watch=1", "a%2Fb", "a b"] {
            assert!(!is_name(text), "{text}");
        }
    }
}
