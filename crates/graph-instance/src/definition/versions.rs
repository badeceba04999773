//! Moves the stored instances of a kind to its newest version.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use reconcile_core::{
    driver::{Context, Error},
    object::{ApiError, Kind, Object, Objects},
};
use serde_json::{Value, json};

use super::review::stored_versions;
use crate::names::manager;

/// Each API server stores in the new version only once it has seen the CRD change.
const SERVERS_CATCH_UP: Duration = Duration::from_secs(5);
const CONCURRENT_WRITES: usize = 8;

/// Rewrites every instance if some may be stored in an older version, and then records that none
/// is. `seen` is when this generation of the CRD was first seen.
pub async fn migrate(
    context: &Context,
    crd: &Object,
    seen: &mut Option<(Option<i64>, Instant)>,
) -> Result<(), Error> {
    let kind = Kind::stored_by(crd)
        .filter(|kind| stored_versions(crd).iter().any(|it| it != kind.version()));
    let Some(kind) = kind else { return Ok(()) };
    seen.take_if(|(generation, _)| *generation != crd.generation());
    let (_, since) = seen.get_or_insert_with(|| (crd.generation(), Instant::now()));
    if let Some(wait) = SERVERS_CATCH_UP.checked_sub(since.elapsed()) {
        context.requeue_after(wait);
        return Ok(());
    }
    let objects = Objects::new(context.client(), kind.clone()).managed_by(manager::OTHER);
    rewrite(&objects, objects.list_metadata(None, "").await?).await?;
    let patch = json!({
        "metadata": {"resourceVersion": crd.resource_version()},
        "status": {"storedVersions": [kind.version()]},
    });
    let crds: Api<CustomResourceDefinition> = Api::all(context.client());
    crds.patch_status(crd.name(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    tracing::info!(%kind, "the stored instances are migrated");
    Ok(())
}

/// Before a version goes, takes it out of the instances' `managedFields`. The server would refuse
/// every later apply to an object that still names it there.
pub async fn forget_older(context: &Context, crd: &Object) -> Result<(), ApiError> {
    let Some(kind) = Kind::stored_by(crd) else { return Ok(()) };
    let objects = Objects::new(context.client(), kind).managed_by(manager::OTHER);
    let mut instances = objects.list_metadata(None, "").await?;
    instances.retain(|instance| restated(instance, objects.kind()).is_some());
    rewrite(&objects, instances).await
}

/// The server stores an object anew, even for an empty patch, if its stored version is not the newest.
async fn rewrite(objects: &Objects, instances: Vec<Object>) -> Result<(), ApiError> {
    let one = |mut instance: Object| async move {
        for _ in 0..3 {
            let entries = restated(&instance, objects.kind());
            let patch =
                entries.map_or_else(|| json!({}), |it| json!({"metadata": {"managedFields": it}}));
            match objects.update(&instance, patch).await {
                Err(error) if error.is_conflict() => match objects.get_live(&instance.key()).await?
                {
                    Some(newer) => instance = newer,
                    None => break,
                },
                Err(error) if !error.is_not_found() => return Err(error),
                _ => break,
            }
        }
        // Whoever won each conflict has stored it in the newest version too.
        Ok(())
    };
    stream::iter(instances).map(one).buffer_unordered(CONCURRENT_WRITES).try_collect().await
}

/// The instance's `managedFields` in the version of `kind`, unless they are. No field is converted.
fn restated(instance: &Object, kind: &Kind) -> Option<Vec<Value>> {
    let mut entries = instance["metadata"]["managedFields"].as_array()?.clone();
    let older = entries.iter_mut().filter(|entry| entry["apiVersion"] != kind.api_version());
    let count = older.map(|entry| entry["apiVersion"] = kind.api_version().into()).count();
    (count > 0).then_some(entries)
}
