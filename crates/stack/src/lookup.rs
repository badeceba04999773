//! Reading the Secrets, ConfigMaps and Flux sources that a spec names.
//!
//! None is cached. No message quotes a value.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use reconcile_core::{
    driver::{Context, Error, Stop},
    object::{Key, Kind, Object, Objects},
};

use crate::{
    api::KeySelector,
    stop::{if_refused, stall},
};

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Secret,
    ConfigMap,
}

pub async fn object(pass: &Context, kind: &Kind, name: &str) -> Result<Option<Object>, Stop<()>> {
    // Even an optional reference must not pass over a name that can never exist.
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
        return Err(stall(format!("{name:?} cannot be the name of a {}", kind.name())));
    }
    pass.read_object(kind, &pass.object().sibling(name)).await.map_err(if_refused)
}

/// Reads an object from the server without watching it. One with an impossible name does not exist.
pub async fn live(objects: &Objects, key: &Key) -> Result<Option<Object>, Error> {
    if key.is_addressable() { Ok(objects.get_live(key).await?) } else { Ok(None) }
}

pub async fn secret(pass: &Context, name: &str) -> Result<Option<Object>, Stop<()>> {
    object(pass, &Kind::of::<Secret>(), name).await
}

/// Every entry of a Secret that is text.
pub fn texts(secret: &Object) -> BTreeMap<String, String> {
    let data = secret.parse::<Secret>().unwrap_or_default().data.into_iter().flatten();
    data.filter_map(|(key, bytes)| Some((key, String::from_utf8(bytes.0).ok()?))).collect()
}

/// Every entry that is text. If the object is `optional` and missing, there are none.
pub async fn entries(
    pass: &Context,
    holder: Holder,
    name: &str,
    optional: bool,
) -> Result<BTreeMap<String, String>, Stop<()>> {
    let kind =
        if holder == Holder::Secret { Kind::of::<Secret>() } else { Kind::of::<ConfigMap>() };
    match object(pass, &kind, name).await? {
        Some(found) if holder == Holder::Secret => Ok(texts(&found)),
        Some(found) => Ok(found.parse::<ConfigMap>()?.data.unwrap_or_default()),
        None if optional => Ok(BTreeMap::new()),
        None => Err(stall(format!("{holder:?} {name:?} does not exist"))),
    }
}

/// One value. `None` if it is optional and missing.
pub async fn value(
    pass: &Context,
    holder: Holder,
    KeySelector { name, key, optional }: &KeySelector,
) -> Result<Option<String>, Stop<()>> {
    let value = entries(pass, holder, name, *optional).await?.remove(key);
    if value.is_none() && !optional {
        return Err(stall(format!("{holder:?} {name:?} has no key {key:?} that holds text")));
    }
    Ok(value)
}
