//! Private, durable documents: one for each resource, in Secrets of the controller's namespace.
//!
//! They have no owner and are not in the resource's namespace, so neither foreground deletion nor
//! namespace deletion removes one before the finalizer has used it. A document is found by its
//! resource's namespace and name, which a restore keeps. It is gzipped JSON. One too large for a
//! Secret continues in further Secrets, which are written before the first and under new
//! names, so that a crash leaves either the old document or the new.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, ResourceExt, api::ObjectMeta};
use reconcile_core::object::{ApiError, Key, Object, Objects};
use serde_json::json;

use crate::{
    api::names,
    reason::{Reason, Result, Stop, StopExt},
    values::short_hash,
};

/// The format of the Secrets and of the document in them.
pub const VERSION: i32 = 1;
const PART_BYTES: usize = 768 * 1024;
const MAX_BYTES: usize = 48 * 1024 * 1024;
/// On every Secret of a document: the name of its first.
const DOCUMENT: &str = "fixpoint.dev/state";
/// On a document that records nothing external, and may go once its resource has.
const EMPTY: &str = "fixpoint.dev/state-empty";
/// A digest of the type and id of the resource that the document's object manages, or empty.
const MANAGES: &str = "fixpoint.dev/manages";
/// Its value while there are several, as during a replacement.
const SEVERAL: &str = "several";
const RESOURCE: &str = "fixpoint.dev/resource";

#[derive(Clone)]
pub struct Store {
    secrets: Objects,
    namespace: String,
}

/// A document's first Secret as last seen, which a write must still find unchanged.
pub type Head = Object;

/// Whether a document was written before an object had to prove that a resource is its own.
pub fn predates_ownership(head: &Head) -> bool {
    head.label(MANAGES).is_none()
}

fn further_parts(head: &Head) -> Vec<String> {
    let list = head.secret_entry("parts").unwrap_or_default();
    String::from_utf8_lossy(&list).split_whitespace().map(Into::into).collect()
}

impl Store {
    pub fn new(client: Client, namespace: &str) -> Self {
        let secrets = Objects::of::<Secret>(client).managed_by(names::FIELD_MANAGER);
        Self { secrets, namespace: namespace.to_owned() }
    }

    pub async fn load(&self, resource: &Key) -> Result<Option<(Head, Vec<u8>)>> {
        let name = name_of(resource);
        let Some(head) = self.get(&name).await? else { return Ok(None) };
        let damaged = |problem: &str| {
            Reason::StateUnavailable
                .stop(format!("the state in Secret {}/{name} {problem}", self.namespace))
        };
        if head.secret_entry("version") != Some(VERSION.to_string().into_bytes()) {
            return Err(damaged("is in a format that this release does not know"));
        }
        let mut packed = head.secret_entry("state").unwrap_or_default();
        for part in further_parts(&head) {
            let secret =
                self.get(&part).await?.ok_or_else(|| damaged(&format!("lacks its part {part}")))?;
            packed.extend(secret.secret_entry("state").unwrap_or_default());
        }
        let mut document = Vec::new();
        let mut reader = GzDecoder::new(&packed[..]).take(MAX_BYTES as u64 + 1);
        reader.read_to_end(&mut document).map_err(|_| damaged("is damaged"))?;
        Ok(Some((head, document)))
    }

    /// Replaces the document that was loaded as `head`, or creates one if there was none.
    pub async fn save(
        &self,
        resource: &Key,
        head: Option<&Head>,
        document: &[u8],
        empty: bool,
        (token, managed): (&str, &[&str]),
    ) -> Result<Head> {
        let name = name_of(resource);
        let packed = pack(document)?;
        let mut chunks = packed.chunks(PART_BYTES);
        let first = chunks.next().unwrap_or_default();
        let mut parts = Vec::new();
        for chunk in chunks {
            let part = format!("{name}-{:016x}", fastrand::u64(..));
            let secret = json!(self.secret(resource, &part, chunk));
            self.secrets.create(&secret).await.map_err(unavailable)?;
            parts.push(part);
        }
        let mut secret = self.secret(resource, &name, first);
        let label = match managed {
            [] => String::new(),
            [id] => digest(token, id),
            _ => SEVERAL.into(),
        };
        secret.labels_mut().extend([(EMPTY.into(), empty.to_string()), (MANAGES.into(), label)]);
        let entries = [("version", VERSION.to_string()), ("parts", parts.join(" "))];
        let entries = entries.map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes())));
        secret.data.get_or_insert_default().extend(entries);
        let saved = match head {
            Some(head) => self.secrets.update(head, json!(secret)).await,
            None => self.secrets.create(&json!(secret)).await,
        };
        let saved = saved.map_err(unavailable)?;
        if !parts.is_empty() || head.is_some_and(|old| !further_parts(old).is_empty()) {
            self.remove_parts(&name, &parts).await?;
        }
        Ok(saved)
    }

    /// Deletes a document that records nothing external. Any other is the only record of a
    /// resource whose finalizer was removed by hand, and is kept for a restore.
    pub async fn remove_if_empty(&self, resource: &Key) -> Result {
        let name = name_of(resource);
        if let Some(head) = self.get(&name).await?.filter(|head| head.label(EMPTY) == Some("true"))
        {
            self.secrets.delete(&head).await?;
            self.remove_parts(&name, &[]).await?;
        }
        Ok(())
    }

    /// The resources whose documents are empty. A crash may have left some without their resource.
    pub async fn empty_documents(&self) -> Result<Vec<Key>> {
        self.select(&format!("{EMPTY}=true")).await
    }

    /// The resources whose documents may say that they manage something of this type and id.
    pub async fn managers(&self, token: &str, id: &str) -> Result<Vec<Key>> {
        let labelled = format!("{MANAGES} in ({}, {SEVERAL})", digest(token, id));
        // An older document gets the label at its next save, so those are looked for first.
        let older = self.select(&format!("{EMPTY}=false,!{MANAGES}")).await?;
        Ok([older, self.select(&labelled).await?].concat())
    }

    async fn select(&self, selector: &str) -> Result<Vec<Key>> {
        let heads = self.secrets.list_live(Some(&self.namespace), selector).await?;
        let resources = heads.iter().filter_map(|head| head.annotation(RESOURCE)?.split_once('/'));
        Ok(resources.map(|(namespace, name)| Key::new(Some(namespace), name)).collect())
    }

    async fn remove_parts(&self, name: &str, keep: &[String]) -> Result {
        let selector = format!("{DOCUMENT}={name},!{EMPTY}");
        for part in self.secrets.list_live(Some(&self.namespace), &selector).await? {
            if part["type"] == names::STATE_SECRET_TYPE
                && !keep.iter().any(|kept| kept == part.name())
            {
                self.secrets.delete(&part).await?;
            }
        }
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<Object>> {
        self.secrets.get_live(&Key::new(Some(&self.namespace), name)).await.map_err(unavailable)
    }

    fn secret(&self, resource: &Key, name: &str, chunk: &[u8]) -> Secret {
        Secret {
            type_: Some(names::STATE_SECRET_TYPE.into()),
            metadata: ObjectMeta {
                namespace: Some(self.namespace.clone()),
                name: Some(name.into()),
                labels: Some([(DOCUMENT.into(), name_of(resource))].into()),
                annotations: Some([(RESOURCE.into(), resource.to_string())].into()),
                ..ObjectMeta::default()
            },
            data: Some([("state".into(), ByteString(chunk.into()))].into()),
            ..Secret::default()
        }
    }
}

fn name_of(resource: &Key) -> String {
    format!("do-state-{}", short_hash(resource.to_string(), 32))
}

fn digest(token: &str, id: &str) -> String {
    format!("do-id-{}", short_hash(format!("{token} {id}"), 32))
}

fn pack(document: &[u8]) -> Result<Vec<u8>> {
    if document.len() > MAX_BYTES {
        let message =
            format!("the state takes {} bytes, over the limit of {MAX_BYTES}", document.len());
        return Err(Reason::StateUnavailable.stop(message));
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder
        .write_all(document)
        .and_then(|()| encoder.finish())
        .map_err(|e| Reason::StateUnavailable.stop(e))
}

fn unavailable(error: ApiError) -> Stop {
    Stop::from(error).during(Reason::StateUnavailable)
}
