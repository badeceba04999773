//! Children that are CRDs. Deleting one deletes every object of its kind, whoever made it.

use graph_compiler::KRO_DELETION_POLICY_ANNOTATION;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use reconcile_core::{
    object::{ApiError, Kind, Object, Objects},
    prune::{ApplySet, DELETION_POLICY_ANNOTATION, Verdict},
};

/// Whether `child` is a CRD that must stay, since objects of its kind are not the instance's to
/// delete, or cannot be listed. A deletion policy of `Delete` overrides that.
pub async fn is_in_use(client: &Client, set: &ApplySet, child: &Object) -> Result<bool, ApiError> {
    let crds = Objects::of::<CustomResourceDefinition>(client.clone());
    let is_asked = [DELETION_POLICY_ANNOTATION, KRO_DELETION_POLICY_ANNOTATION]
        .iter()
        .any(|key| child.annotation(key) == Some("Delete"));
    if child.group_kind() != crds.kind().group_kind()
        || is_asked
        || set.judge(child) != Verdict::Delete
    {
        return Ok(false);
    }
    let Some(kind) = crds.get_live(&child.key()).await?.and_then(|crd| Kind::stored_by(&crd))
    else {
        return Ok(false);
    };
    let stays = |it: &Object| {
        matches!(set.judge(it), Verdict::Spare | Verdict::Release) && !it.is_terminating()
    };
    match Objects::new(client.clone(), kind).list_metadata(None, "").await {
        Ok(objects) => Ok(objects.iter().any(stays)),
        Err(error) if error.is_not_found() => Ok(false),
        Err(error) if error.code() == Some(403) => Ok(true),
        Err(error) => Err(error),
    }
}
