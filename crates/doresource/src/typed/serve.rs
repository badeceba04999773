//! Creating and updating generated CRDs, and never anyone else's.

use doresource_runner::protocol::ResourceSchema;
use kube::Client;
use reconcile_core::{
    object::{ApiError, Key, Kind, Object, Objects},
    watch::Cache,
};
use serde_json::{Value, json};

use super::{crd, registry::Source};
use crate::{
    api::names,
    openapi,
    reason::{Reason, Result, StopExt},
};

/// The CRD that serves a provider's type.
pub fn crd_of(crds: &Cache, token: &str) -> Option<Object> {
    let source = Some(Source::Resource(token.to_owned()));
    let named = |kind: String| crds.get(&Key::new(None, &crd::resource_crd_name(&kind)));
    crd::kinds_for(token).into_iter().filter_map(named).find(|crd| Source::of(crd) == source)
}

/// Serves a provider's type under the kind that it has, or else the first that is free.
pub async fn serve_type(
    client: &Client,
    crds: &Cache,
    token: &str,
    schema: &ResourceSchema,
) -> Result {
    let known = crd_of(crds, token).and_then(|crd| Kind::stored_by(&crd));
    let kinds = known.map_or_else(|| crd::kinds_for(token).into(), |it| vec![it.name().to_owned()]);
    let mut outcome = Ok(());
    for kind in kinds {
        outcome = serve(client, crds, &crd::for_resource(token, &kind, schema)).await;
        if !outcome.as_ref().is_err_and(|stop| stop.is(Reason::CRDConflict)) {
            break;
        }
    }
    outcome
}

pub async fn serve(client: &Client, crds: &Cache, wanted: &Value) -> Result {
    let key = Key::of(wanted);
    let owner = &wanted["metadata"]["annotations"][names::CRD_OWNER];
    if crds.get(&key).is_some_and(|live| is_current(&live, wanted)) {
        return Ok(());
    }
    let refused = |error: ApiError| match error.code() {
        Some(400 | 422) => Reason::InvalidSchema.stop(error),
        _ => error.into(),
    };
    let Some(mut live) = crds.objects().get_live(&key).await? else {
        return crds.objects().create(wanted).await.map(drop).map_err(refused);
    };
    if live.label(names::MANAGED_BY) != Some(names::DOPLANE) {
        return Err(
            Reason::CRDConflict.stop(format!("the CRD {key} exists, and was not generated"))
        );
    }
    if let Some(other) =
        live.annotation(names::CRD_OWNER).filter(|other| !other.is_empty() && owner != other)
    {
        return Err(Reason::CRDConflict.stop(format!("the CRD {key} already serves {other}")));
    }
    if is_current(&live, wanted) {
        return Ok(());
    }
    if let Some(trimmed) = drop_stored_versions(client, &crds.objects(), &live, wanted).await? {
        live = trimmed;
    }
    let mut edited = live.into_value();
    edited["spec"] = wanted["spec"].clone();
    edited["metadata"]["annotations"][names::CRD_OWNER] = owner.clone();
    crds.objects().replace(&edited).await.map(drop).map_err(refused)
}

/// How many objects the CRD has in all namespaces, by the server's word.
pub async fn count_objects(client: &Client, crd: &Object) -> Result<usize> {
    match Objects::new(client.clone(), stored_kind(crd)?).list_live(None, "").await {
        Ok(objects) => Ok(objects.len()),
        // A CRD whose names were refused has never served anything.
        Err(error) if error.is_not_found() && !crd.is_true("Established") => Ok(0),
        Err(error) => Err(error.into()),
    }
}

fn stored_kind(crd: &Object) -> Result<Kind> {
    Kind::stored_by(crd).ok_or_else(|| Reason::CRDConflict.stop(format!("{crd} stores no version")))
}

/// The server keeps a version that objects may be stored in, until it is told that none is.
async fn drop_stored_versions(
    client: &Client,
    crds: &Objects,
    live: &Object,
    wanted: &Value,
) -> Result<Option<Object>> {
    let is_kept = |name: &&Value| versions(wanted).iter().any(|version| version["name"] == **name);
    let stored = live["status"]["storedVersions"].as_array().into_iter().flatten();
    let dropped: Vec<_> = stored.filter(|name| !is_kept(name)).filter_map(Value::as_str).collect();
    if dropped.is_empty() {
        return Ok(None);
    }
    let objects = count_objects(client, live).await?;
    if objects > 0 {
        let message = format!(
            "{objects} objects may be stored as {}; keep it in deprecatedVersions",
            dropped.join(", ")
        );
        return Err(Reason::StoredVersionInUse.stop(message));
    }
    // The storage version must be among the stored ones, so it moves first.
    let mut both = versions(wanted).to_vec();
    for mut leaving in versions(live).iter().filter(|it| !is_kept(&&it["name"])).cloned() {
        leaving["storage"] = false.into();
        both.push(leaving);
    }
    let moved = crds.update(live, json!({"spec": {"versions": both}})).await?;
    let mut status = moved["status"].clone();
    status["storedVersions"] = json!([stored_kind(&moved)?.version()]);
    let written = reconcile_core::status::write(crds, &moved, status).await;
    written.map_err(|error| Reason::RequestFailed.stop(error))?;
    Ok(crds.get_live(&live.key()).await?)
}

fn versions(crd: &Value) -> &[Value] {
    crd["spec"]["versions"].as_array().map_or(&[], Vec::as_slice)
}

fn is_current(live: &Object, wanted: &Value) -> bool {
    let essence = |crd: &Value| {
        let mut versions = versions(crd).to_vec();
        for schema in
            versions.iter_mut().filter_map(|version| version.pointer_mut("/schema/openAPIV3Schema"))
        {
            *schema = openapi::canonical(schema);
        }
        json!([versions, crd["spec"]["names"], crd["metadata"]["annotations"][names::CRD_OWNER]])
    };
    essence(live) == essence(wanted)
}
